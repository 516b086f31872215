"""Opening model files of format version 1, which held the classes of that release under their own names.

This is the only place that knows those names.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from aamkit.core.types import Array

Entries: TypeAlias = dict[str, Any]

KINDS = {
    "AamFitter": "aam",
    "AamOptions": "aam options",
    "AppearanceModel": "appearance",
    "AsmFitter": "asm",
    "AsmOptions": "asm options",
    "Cascade": "cascade",
    "Coarse": "coarse regressions",
    "CombinedModel": "combined model",
    "Correction": "correction",
    "Descriptor": "descriptor",
    "Experts": "experts",
    "Features": "feature points",
    "Finder": "finder",
    "FtsmFitter": "ftsm",
    "FtsmOptions": "ftsm options",
    "Ladder": "appearance levels",
    "Logistic": "logistic",
    "Measure": "feature-texture measure",
    "Model": "model",
    "Profiles": "profiles",
    "Radii": "radii",
    "RegressionFitter": "regression",
    "RegressionOptions": "regression options",
    "ShapeModel": "shape",
    "Structure": "3d shape",
    "Summary": "summary",
    "Survey": "survey",
    "Suspect": "suspect",
    "Verifier": "verifier",
    "Warp": "warp",
    "Wavelets": "wavelets",
    "Window": "window",
}


def _shape(old: Entries) -> None:
    """The basis began with four columns of pose, and ended with columns of zeros."""
    deformations = old.pop("basis")[:, 4:]
    old["deformations"] = deformations[:, deformations.any(0)]


def _coarse(old: Entries) -> None:
    """The weights' rows ran through the 16 anchors for each feature, and there were 32 outputs, used or not."""
    weights, used = old["weights"], old["moves"].any((0, 1))
    old["weights"] = weights.reshape(len(weights), -1, 16, 32).swapaxes(1, 2)[..., used]
    old["bias"], old["moves"] = old["bias"][:, used], old["moves"][..., used]


def _experts(old: Entries) -> None:
    """The output layers' bias was the first of 16 further columns."""
    heads = old.pop("heads")
    old["output_weights"], old["output_bias"] = heads[..., :-16], heads[..., -16]


def _cascade(old: Entries) -> None:
    """Experts with steps over a twentieth of the size were never run, and nor were the coarse stages before them."""
    (_, coarse), (_, experts) = old["coarse"], old["experts"]
    if skipped := int((experts["steps"][:-1] > 0.05).sum()):
        coarse |= {name: coarse[name][:0] for name in ("steps", "weights", "bias", "moves")}
        for name in ("steps", "weights", "bias", "output_weights", "output_bias"):
            experts[name] = experts[name][skipped:]


CHANGES: dict[str, Callable[[Entries], None]] = {
    "Cascade": _cascade,
    "Coarse": _coarse,
    "Experts": _experts,
    "ShapeModel": _shape,
}


def from_version_1(tree: Any, arrays: dict[str, Array]) -> Any:
    """Today's tree for one of version 1. `arrays` is changed to suit it."""
    stored, read, written = dict(arrays), dict[str, Any](), dict[int, str]()

    def resolve(node: Any, path: str) -> Any:
        if isinstance(node, list):
            return [resolve(item, f"{path}.{i}") for i, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        if "same" in node:
            return read[node["same"]]
        if "array" in node:
            return read.setdefault(path, stored[node["array"]])
        entries = {name: resolve(item, f"{path}.{name}") for name, item in node["fields"].items()}
        if change := CHANGES.get(node["class"]):
            change(entries)
        return read.setdefault(path, (KINDS[node["class"]], entries))

    def write(value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [write(item, f"{path}.{i}") for i, item in enumerate(value)]
        if isinstance(value, np.ndarray):
            arrays[path] = np.ascontiguousarray(value)
            return path
        if not isinstance(value, tuple):
            return value
        if written.setdefault(id(value), path) != path:
            return {"same": written[id(value)]}
        entries = {name: write(item, f"{path}.{name}") for name, item in value[1].items()}
        return {"kind": value[0], "version": 1, "settings": entries}

    return write(resolve(tree, "model"), "model")
