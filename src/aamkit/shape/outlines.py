"""Closed outlines: finding them among the edges, filling them, and comparing them."""

from collections.abc import Iterable

import numpy as np

from aamkit.core.curves import along
from aamkit.core.types import Array

DICE_ROWS = 512  # Areas are summed over this many rows, whatever the outlines' unit; the error is below 0.1 %.
DISTANCE_SAMPLES = 256


def closed_outlines(edges: Iterable[tuple[int, int]]) -> list[Array]:
    """The landmark indices round each loop of edges that has no branch, starting from its lowest."""
    neighbours: dict[int, set[int]] = {}
    for a, b in edges:
        neighbours.setdefault(a, set()).add(b)
        neighbours.setdefault(b, set()).add(a)
    outlines, seen = [], set()
    for start in sorted(neighbours):
        loop, point = [], start
        while point not in seen and len(neighbours[point]) == 2:
            seen.add(point)
            loop.append(point)
            point = min(neighbours[point] - set(loop[-2:-1]))
        if point == start and len(loop) > 2:
            outlines.append(np.array(loop))
    return outlines


def rasterise(outline: Array, size: tuple[int, int]) -> Array:
    """(H, W) bool: the pixels of an image of this width and height whose centres lie inside a (K, 2) outline.

    Missing points are passed over.
    """
    width, height = size
    corners = _present(outline)
    mask = np.zeros((height, width), bool)
    if len(corners) < 3:
        return mask
    left, top = np.ceil(corners.min(axis=0).clip(0, size)).astype(int)
    right, bottom = np.ceil(corners.max(axis=0).clip(0, size)).astype(int)
    crossings = _crossings(corners, np.arange(top, bottom))
    rows, sides = np.isfinite(crossings).nonzero()
    flips = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(flips, (rows, np.ceil(crossings[rows, sides].clip(left, right)).astype(int) - left), True)
    mask[top:bottom, left:right] = np.logical_xor.accumulate(flips, axis=1)[:, :-1]
    return mask


def dice(first: Array, second: Array) -> float:
    """Twice the area that two (K, 2) outlines share, over the sum of their areas; 0 if one has no area."""
    outlines = _present(first), _present(second)
    if min(map(len, outlines)) < 3:
        return 0.0
    heights = np.concatenate(outlines)[:, 1]
    rows = heights.min() + np.ptp(heights) * (np.arange(DICE_ROWS) + 0.5) / DICE_ROWS
    a, b = (_crossings(outline, rows) for outline in outlines)
    total = _length_inside(a) + _length_inside(b)
    return 1 - _length_inside(np.hstack([a, b])) / total if total else 0.0  # Together they bound the difference.


def outline_distance(first: Array, second: Array) -> float:
    """The mean distance from a point on either (K, 2) outline to the other outline; NaN if one has no points."""
    a, b = _present(first), _present(second)
    if not len(a) or not len(b):
        return float("nan")
    return (_mean_distance(a, b) + _mean_distance(b, a)) / 2


def _present(outline: Array) -> Array:
    return np.asarray(outline[np.isfinite(outline).all(axis=1)], float)


def _crossings(corners: Array, rows: Array) -> Array:
    """(rows, K) the x at which each side crosses each row; NaN where it does not."""
    (x0, y0), (x1, y1), y = corners.T, np.roll(corners, -1, axis=0).T, rows[:, None]
    return np.where((y0 <= y) != (y1 <= y), x0 + (y - y0) * (x1 - x0) / np.where(y0 == y1, 1, y1 - y0), np.nan)


def _length_inside(crossings: Array) -> float:
    return float(np.nansum(np.diff(np.sort(crossings, axis=1), axis=1)[:, ::2]))


def _mean_distance(source: Array, target: Array) -> float:
    offsets = along(source, np.arange(DISTANCE_SAMPLES) / DISTANCE_SAMPLES)[:, None] - target
    sides = np.roll(target, -1, axis=0) - target
    shares = (offsets * sides).sum(axis=2) / np.maximum((sides**2).sum(axis=1), np.finfo(float).eps)
    return float(np.linalg.norm(offsets - shares.clip(0, 1)[..., None] * sides, axis=2).min(axis=1).mean())
