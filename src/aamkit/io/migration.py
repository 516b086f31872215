"""Opening model files of format version 1, which held the classes of that release under their own names.

This is the only place that knows those names.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from aamkit.core.checks import require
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
    "Ladder": "(merged into its fitter)",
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
    "Survey": "chamfer search",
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


def _warp(old: Entries) -> None:
    """The weights were listed for each block of 16 pixels and each landmark that moves it."""
    starts, count = old.pop("starts"), len(old["mean"])
    require(old.pop("offsets").shape[1] == 16 * (len(starts) - 1) <= 10**8 / count, "a warp is of the wrong size")
    blocks = np.zeros((len(starts) - 1, count, 16), np.float32)
    blocks[np.searchsorted(starts, np.arange(len(old["weights"])), "right") - 1, old.pop("landmarks")] = old["weights"]
    weights = blocks.mT.reshape(-1, count)
    old["corners"], old["weights"] = None, weights
    if count > 3 >= np.count_nonzero(weights, axis=1).max():
        old["corners"] = np.argsort(weights == 0, axis=1, kind="stable")[:, :3].astype(np.int32)
        old["weights"] = np.take_along_axis(weights, old["corners"], 1)


def _features(old: Entries) -> None:
    """Two tables held the points as a kernel took them."""
    (old["pixels"], _, old["kinds"]), details = old.pop("sites").T, old.pop("details")
    old["shifts"], old["weights"] = details[:, :2], details[:, 2]


def _profiles(old: Entries) -> None:
    """A profile's score was its Mahalanobis distance from a mean, which is a quadratic form with every band."""
    means, whiteners = old.pop("means").astype(float)[..., None], old.pop("whiteners").astype(float)
    form, length = whiteners.mT @ whiteners, means.shape[2]
    weights = np.zeros((*means.shape[:2], 1 + length, length), np.float32)
    weights[:, :, 0] = -2 * (form @ means)[..., 0]
    for d in range(length):
        weights[:, :, 1 + d, : length - d] = (2 if d else 1) * form.diagonal(d, 2, 3)
    old["weights"], old["bias"] = weights, (means.mT @ form @ means)[..., 0, 0].astype(np.float32)


def _classic(old: Entries) -> None:
    """The levels were a component of their own, and the settings of the search were constants."""
    if "ladder" in old:
        old |= old.pop("ladder")[1]
    if "profiles" in old:
        old["temperature"] = 3.0
    if "survey" in old:
        old["chamfer"] = old.pop("survey")
        old["chamfer"][1]["places"], old["shares"] = 3, [1.5, 0.6]
    old["clusters"] = old.pop("views")
    old["search"] = "search settings", {"stiffness": old.pop("stiffness"), "trial_levels": 2, "penalty": 0.0}


def _finder(old: Entries) -> None:
    """A search began with more sizes. They decide where a fit starts, and so where a classic fitter ends."""
    old["usual_shrinkage"] = 0.7


CHANGES: dict[str, Callable[[Entries], None]] = {
    "AamFitter": _classic,
    "AsmFitter": _classic,
    "Cascade": _cascade,
    "Coarse": _coarse,
    "Experts": _experts,
    "Features": _features,
    "Finder": _finder,
    "FtsmFitter": _classic,
    "Profiles": _profiles,
    "RegressionFitter": _classic,
    "ShapeModel": _shape,
    "Warp": _warp,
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
