"""The model file: a tree of components in one safetensors file.

The header's one entry is JSON, with the format's `version`, a `checksum` and the `model`. Each component is its `kind`,
its `version`, and its entries: `settings` (plain values), `arrays` (names of tensors) and `parts` (other components).
Reading follows the type hints of the class that the caller names, so a file can only choose among the kinds that are
allowed at each place, and runs no code.
"""

import json
import math
import types
import typing
import zlib
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from aamkit.core.checks import require
from aamkit.core.component import COMPONENTS
from aamkit.core.errors import ModelError
from aamkit.core.limits import check_limit
from aamkit.core.types import Array, PathName
from aamkit.io.migration import from_version_1

FORMAT_VERSION = 2
HEADER_KEY = "aamkit"
# Far above any model that training makes.
MAX_MODEL_BYTES = 1_000_000_000

Saved = TypeVar("Saved")


class _Newer(Exception):
    """What a file holds that only a later aamkit can read."""


def to_bytes(value: object) -> bytes:
    """The file's content for a component. An object that is reached twice is stored once."""
    arrays: dict[str, Array] = {}
    paths: dict[int, str] = {}

    def flatten(value: Any, path: str) -> object:
        if type(value) is tuple:
            return [flatten(item, f"{path}.{i}") for i, item in enumerate(value)]
        if not _holds(value):
            return value.item() if isinstance(value, np.generic) else value
        first = paths.setdefault(id(value), path)
        if isinstance(value, np.ndarray):
            arrays[first] = np.asarray(value, order="C")
            return first
        if first != path:
            return {"same": first}
        kind, version, entries = COMPONENTS[type(value)]
        node: dict[str, Any] = {"kind": kind, "version": version}
        for entry, field in entries.items():
            item = getattr(value, field)
            node.setdefault(_holds(item) or "settings", {})[entry] = flatten(item, f"{path}.{entry}")
        return node

    return pack(flatten(value, "model"), arrays)


def _holds(value: object) -> str | None:
    """The section of a component in which a value is listed, unless it is a setting."""
    if type(value) is tuple:
        return _holds(value[0]) if value else None
    return "arrays" if isinstance(value, np.ndarray) else "parts" if type(value) in COMPONENTS else None


def pack(tree: object, arrays: dict[str, Array]) -> bytes:
    """A tree of components and its arrays, as a file's content."""
    header = {"version": FORMAT_VERSION, "checksum": _checksum(tree, arrays), "model": tree}
    return safetensors.numpy.save(arrays, {HEADER_KEY: json.dumps(header, separators=(",", ":"))})


def _checksum(tree: object, arrays: dict[str, Array]) -> int:
    checksum = zlib.crc32(json.dumps(tree).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].ravel().view(np.uint8).data, checksum)
    return checksum


def read_bytes(path: PathName) -> bytes:
    """The content of a model file that is within the limit."""
    try:
        check_limit(Path(path).stat().st_size, MAX_MODEL_BYTES, f"{path}: the size in bytes", "it is not a model")
        if not Path(path).is_file():
            raise ModelError(f"{path} is not a file: give the model that `aamkit train` wrote")
        return Path(path).read_bytes()
    except OSError as error:
        raise ModelError(f"{path} cannot be read ({error.strerror}): check the path") from error


def from_bytes(cls: type[Saved], data: bytes, name: object) -> Saved:
    """The component that `to_bytes` stored, in this release or an earlier one. `name` stands for it in messages."""
    try:
        arrays = safetensors.numpy.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        header = json.loads(metadata[HEADER_KEY])
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        ours = f'"{HEADER_KEY}"'.encode() in data[:64]
        cause = "is cut short or damaged: copy or train it again" if ours else "is not an aamkit model: check the path"
        raise ModelError(f"{name} {cause}") from error
    try:
        if header["version"] > FORMAT_VERSION:
            raise _Newer(f"format version {header['version']}")
        if header["version"] == 1:
            tree = from_version_1(header["model"], arrays)
        else:
            tree = header["model"]
            require(header["checksum"] == _checksum(tree, arrays), "its checksum is wrong")
        return typing.cast(Saved, _rebuild(cls, tree, "model", {}, arrays))
    except _Newer as error:
        raise ModelError(f"{name} has {error}, which is newer than this aamkit: upgrade it") from None
    except ImportError as error:
        raise ModelError(f"{name} cannot be used here, as {error}") from error
    except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"{name} is damaged ({error}): copy or train it again") from error


_hints = cache(typing.get_type_hints)


def _rebuild(hint: Any, node: Any, path: str, built: dict[str, Any], arrays: dict[str, Array]) -> Any:
    """The value of a node of the tree, which must be of the hinted type."""
    choices = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    for choice in choices:
        origin, parts = typing.get_origin(choice), typing.get_args(choice)
        if origin is tuple and isinstance(node, list):
            items = enumerate(zip(parts[:1] * len(node) if parts[-1] is ... else parts, node, strict=True))
            return tuple(_rebuild(part, item, f"{path}.{i}", built, arrays) for i, (part, item) in items)
        if choice == Array and isinstance(node, str):
            arrays[node] = np.require(arrays[node], requirements=("A", "W"))
            return arrays[node]
        if choice in COMPONENTS and isinstance(node, dict):
            if "same" in node and type(built[node["same"]]) is choice:
                return built[node["same"]]
            if node.get("kind") == COMPONENTS[choice].kind:
                return built.setdefault(path, _component(choice, node, path, built, arrays))
        elif choice is float and type(node) in (int, float):
            require(not math.isnan(node), f"{path} is not a number")
            return float(node)
        elif type(node) is choice or (origin is typing.Literal and node in parts):
            require(choice is not int or abs(node) < 2**31, f"{path} is too large")
            return node
    if isinstance(node, dict) and "kind" in node and node["kind"] not in {each.kind for each in COMPONENTS.values()}:
        raise _Newer(f"the component {node['kind']}")
    raise ValueError(f"{path} is of the wrong type")


def _component(cls: type, node: dict[str, Any], path: str, built: dict[str, Any], arrays: dict[str, Array]) -> Any:
    kind, version, entries = COMPONENTS[cls]
    if node["version"] > version:
        raise _Newer(f"version {node['version']} of the component {kind}")
    given = {**node.get("settings", {}), **node.get("arrays", {}), **node.get("parts", {})}
    if unknown := given.keys() - entries:
        raise _Newer(f"the entry {min(unknown)} in the component {kind}")
    items = ((entries[entry], item, f"{path}.{entry}") for entry, item in given.items())
    return cls(**{field: _rebuild(_hints(cls)[field], item, at, built, arrays) for field, item, at in items})
