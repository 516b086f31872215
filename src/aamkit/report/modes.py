"""A model's modes in the form that the report's page adds up and draws."""

from base64 import b64encode
from typing import NamedTuple

import numpy as np

from aamkit.appearance.model import LIGHTS
from aamkit.core.types import Array
from aamkit.model import Model
from aamkit.report.numbering import landmark_numbers, number_places

MOST_MODES = 8  # of each family
ROOM = 1.3  # The canvas is this many times as wide as the mean patch, for the modes to move in.
# A picture is clipped and rounded, so a mode's is the difference between two, this many standard deviations out.
PROBE = 2.0
NUMBER_HEIGHT = 0.03  # of a landmark's number, as a share of the canvas


class Family(NamedTuple):
    """Modes of one kind: the variances of all, and for the first few one standard deviation's change of parameters."""

    variances: Array
    changes: list[tuple[Array, Array]]


def families(model: Model) -> dict[str, Family]:
    """The kinds of mode that a model has, by name, with changes as shape and appearance parameters."""
    none, shape, texture = np.zeros(0), model.shape.variances, model.appearance.variances[LIGHTS:]
    both = model.combined
    found = {
        "Shape": Family(shape, [(step, none) for step in _steps(shape)]),
        "Appearance": Family(texture, [(none, np.append(np.zeros(LIGHTS), step)) for step in _steps(texture)]),
        "Combined": Family(both.variances, [both.split(step) for step in _steps(both.variances)]),
    }
    return {name: family for name, family in found.items() if family.changes}


def _steps(variances: Array) -> Array:
    return np.diag(np.sqrt(variances))[:MOST_MODES]


def page_data(model: Model, modes: dict[str, Family]) -> dict[str, object]:
    """What explore.js reads. Positions are shares of the canvas, from its middle."""
    mean = _vertices(model, np.zeros(0), np.zeros(0))
    low, high = mean[:, :2].min(axis=0), mean[:, :2].max(axis=0)
    unit = np.array([*[ROOM * (high - low).max()] * 2, 1, 1, 1])
    changes = [
        (_vertices(model, PROBE * shape, PROBE * texture) - _vertices(model, -PROBE * shape, -PROBE * texture))
        for family in modes.values()
        for shape, texture in family.changes
    ]
    mean[:, :2] -= (low + high) / 2
    index = model.appearance.warp.picture(np.arange(len(model.appearance.warp)), -1)
    a, b, c, d = (part.ravel() for part in (index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]))
    triangles = np.vstack([np.column_stack([a, b, c]), np.column_stack([b, d, c])])
    solid = model.structure and {
        "points": (model.structure.mean / (2.2 * np.linalg.norm(model.structure.mean, axis=1).max())).round(4).tolist(),
        "triangles": model.structure.triangles.tolist(),
    }
    numbers, points = landmark_numbers(model.names, model.curves), mean[-len(model.names) :, :2] / unit[0]
    places = number_places(points, numbers, NUMBER_HEIGHT)
    return {
        "numbers": [(i, numbers[i], *(place - points[i]).round(4).tolist()) for i, place in places],
        "mean": _packed(mean / unit),
        "modes": [_packed(change / (2 * PROBE * unit)) for change in changes],
        "independent": sum(len(family.changes) for name, family in modes.items() if name != "Combined"),
        "triangles": triangles[(triangles >= 0).all(axis=1)].tolist(),
        "landmarks": len(model.names),
        "edges": model.edges,
        "solid": solid,
    }


def _vertices(model: Model, shape: Array, texture: Array) -> Array:
    """(P + L, 5): the x, y and colour of each pixel of the patch, and then the x and y of each landmark."""
    appearance, points = model.appearance, model.shape.instance(shape)
    colours = appearance.picture(appearance.instance(texture))[appearance.warp.mask]
    return np.block([[appearance.warp.locate(points).T, colours], [points, np.zeros((len(points), 3))]])


def _packed(values: Array) -> str:
    return b64encode(values.astype("<f4").tobytes()).decode()
