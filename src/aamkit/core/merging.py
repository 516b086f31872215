"""Joining two labellings of one image, in which some labels are corrections and others are new objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from aamkit.core.types import Array

if TYPE_CHECKING:
    from aamkit.core.labels import Label

# Two equal shapes overlap this much when one has moved by 40 % of its width. Neighbours that touch overlap less.
SAME_OBJECT = 0.75
THINNEST = 0.15  # Points in a line count as a band this thick, for their length.
UNMOVED = 0.05  # Of an object's size.
OF_THE_POINTS = ("score", "traces", "readings")  # What a label's `extra` holds that is untrue of other points.


def corrected(old: list["Label"], new: list["Label"]) -> list["Label"]:
    """One image's objects after a later set has labelled it.

    A new object takes the place, and the record, of the old one that it lies on, or else of one that awaits its points.
    """
    objects, placed = list(old), [label for label in new if not label.empty]
    matches = _same_objects([label.points for label in old], [label.points for label in placed])
    for index, label in enumerate(placed):
        waiting = [i for i, other in enumerate(objects) if other.empty and _may_fill(label, other)]
        waiting.sort(key=lambda i: objects[i].extra.get("id") != label.extra.get("id"))
        place = matches.get(index, waiting[0] if waiting else len(objects))
        if place < len(objects):
            before = objects[place]
            extra = {key: value for key, value in before.extra.items() if key not in OF_THE_POINTS} | dict(label.extra)
            label = replace(label, extra=extra, individual=label.individual or before.individual)
            if label.unknown is not None and not before.empty:  # A file that lacks a landmark does not remove it.
                points = np.where(label.unknown[:, None], before.points, label.points)
                unknown = None if before.unknown is None else label.unknown & before.unknown
                label = replace(label, points=points, unknown=unknown)
        objects[place : place + 1] = [replace(label, spacing=label.spacing or old[0].spacing)]
    return objects


def _may_fill(label: "Label", waiting: "Label") -> bool:
    if waiting.box is None:
        return True
    offset = np.nanmean(label.points, axis=0) - waiting.box[:2]
    return bool(((offset >= 0) & (offset <= waiting.box[2:])).all())


def _same_objects(old: Sequence[Array], new: Sequence[Array]) -> dict[int, int]:
    """For each new (L, 2) shape that lies on an old one, that one's index. The closest pairs are made first."""
    pairs = sorted((-_overlap(a, b), i, j) for i, a in enumerate(new) for j, b in enumerate(old))
    matches: dict[int, int] = {}
    for overlap, i, j in pairs:
        if -overlap >= SAME_OBJECT and i not in matches and j not in matches.values():
            matches[i] = j
    return matches


def _overlap(first: Array, second: Array) -> float:
    """The Bhattacharyya coefficient of the two clouds of points, which ignores their order.

    One stray point changes a cloud much, so the share of the points that have not moved counts too.
    """
    moves = np.linalg.norm(first - second, axis=1)
    shared = ~np.isnan(moves)
    clouds = [shape[shared if shared.sum() > 1 else ~np.isnan(shape).any(axis=1)] for shape in (first, second)]
    if not all(map(len, clouds)):
        return 0.0
    size = max(1.0, *(float(np.ptp(cloud, axis=0).max()) for cloud in clouds))
    a, b = (np.cov(cloud.T, bias=True) + (THINNEST * size / 2) ** 2 * np.eye(2) for cloud in clouds)
    offset, mean = clouds[0].mean(axis=0) - clouds[1].mean(axis=0), (a + b) / 2
    likeness = (np.linalg.det(a) * np.linalg.det(b)) ** 0.25 / np.linalg.det(mean) ** 0.5
    unmoved = (moves < UNMOVED * size).sum() / max(shared.sum(), 1)
    return float(likeness * np.exp(-offset @ np.linalg.solve(mean, offset) / 8) + (unmoved > 0.5) * unmoved)
