"""The model file: frozen dataclasses as one safetensors file.

Arrays are stored under their dotted paths. Everything else is JSON in the header's one entry. Reading follows the type
hints of the class that the caller names, so a file can only choose among the classes listed there, and runs no code.
"""

import json
import math
import types
import typing
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from aamkit.core.checks import require
from aamkit.core.errors import ModelError
from aamkit.core.limits import check_limit
from aamkit.core.types import Array, PathName

FORMAT_VERSION = 1
HEADER_KEY = "aamkit"
# Far above any model that training makes.
MAX_MODEL_BYTES = 1_000_000_000

Saved = TypeVar("Saved")


def to_bytes(value: object) -> bytes:
    """The file's content for a dataclass. An object that is reached twice is stored once."""
    arrays: dict[str, Array] = {}
    paths: dict[int, str] = {}

    def flatten(value: Any, path: str) -> object:
        if isinstance(value, tuple):
            return [flatten(item, f"{path}.{i}") for i, item in enumerate(value)]
        if not isinstance(value, np.ndarray) and not is_dataclass(value):
            return value.item() if isinstance(value, np.generic) else value
        if paths.setdefault(id(value), path) != path:
            return {"same": paths[id(value)]}
        if isinstance(value, np.ndarray):
            arrays[path] = np.asarray(value, order="C")
            return {"array": path}
        parts = {f.name: flatten(getattr(value, f.name), f"{path}.{f.name}") for f in fields(value) if f.init}
        return {"class": type(value).__name__, "fields": parts}

    header = json.dumps({"version": FORMAT_VERSION, "model": flatten(value, "model")}, separators=(",", ":"))
    return safetensors.numpy.save(arrays, {HEADER_KEY: header})


def read_bytes(path: PathName) -> bytes:
    """The content of a model file that is within the limit."""
    try:
        check_limit(Path(path).stat().st_size, MAX_MODEL_BYTES, f"{path}: the size in bytes", "it is not a model")
        if not Path(path).is_file():
            raise ModelError(f"{path} is not a file: give the model that `aamkit train` wrote")
        return Path(path).read_bytes()
    except OSError as error:
        raise ModelError(f"{path} cannot be read ({error.strerror}): check the path") from error


def from_bytes(kind: type[Saved], data: bytes, name: object) -> Saved:
    """The dataclass that `to_bytes` stored. `name` stands for the file in messages."""
    try:
        arrays = safetensors.numpy.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        header = json.loads(metadata[HEADER_KEY])
        newer = header["version"] > FORMAT_VERSION
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        ours = f'"{HEADER_KEY}"'.encode() in data[:64]
        cause = "is cut short or damaged: copy or train it again" if ours else "is not an aamkit model: check the path"
        raise ModelError(f"{name} {cause}") from error
    if newer:
        raise ModelError(
            f"{name} has format version {header['version']}, newer than this aamkit's {FORMAT_VERSION}: upgrade it"
        )
    try:
        return typing.cast(Saved, _rebuild(kind, header["model"], "model", {}, arrays))
    except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"{name} is damaged ({error}): copy or train it again") from error


@cache
def _hints(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind) if field.init}


def _rebuild(hint: Any, node: Any, path: str, built: dict[str, Any], arrays: dict[str, Array]) -> Any:
    """The value of a node of the header, which must be of the hinted type."""
    choices = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    for choice in choices:
        origin, parts = typing.get_origin(choice), typing.get_args(choice)
        if origin is tuple and isinstance(node, list):
            items = enumerate(zip(parts[:1] * len(node) if parts[-1] is ... else parts, node, strict=True))
            return tuple(_rebuild(part, item, f"{path}.{i}", built, arrays) for i, (part, item) in items)
        if isinstance(node, dict):
            if "same" in node and type(built[node["same"]]) is (np.ndarray if choice == Array else choice):
                return built[node["same"]]
            if choice == Array and "array" in node:
                return built.setdefault(path, np.require(arrays.pop(node["array"]), requirements=("A", "W")))
            if is_dataclass(choice) and isinstance(choice, type) and node.get("class") == choice.__name__:
                hints = _hints(choice)
                values = {k: _rebuild(hints[k], v, f"{path}.{k}", built, arrays) for k, v in node["fields"].items()}
                return built.setdefault(path, choice(**values))
        elif choice is float and type(node) in (int, float):
            require(not math.isnan(node), f"{path} is not a number")
            return float(node)
        elif type(node) is choice or (origin is typing.Literal and node in parts):
            require(choice is not int or abs(node) < 2**31, f"{path} is too large")
            return node
    raise ValueError(f"{path} is of the wrong type")
