"""Objects from the loose shapes of a drawing tool: points, boxes, polylines and polygons."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from aamkit.core.curves import curve_names
from aamkit.core.errors import LabelError
from aamkit.core.labels import Label, Labels
from aamkit.core.types import Array
from aamkit.io.labels.records import Trace, as_box, by_name

BOX_MARGIN = 0.05  # How far outside its box a point may lie, for the box's size.


@dataclass(frozen=True, eq=False)
class Shape:
    """One thing that was drawn.

    Attributes:
        points: (K, 2) in aamkit's frame; for a box, its corners.
        group: Which object it belongs to, if the file says.
        source: The file's own entry, for its writer.
    """

    kind: Literal["point", "box", "line", "polygon", "other"]
    name: str
    points: Array
    group: str = ""
    likelihood: float = np.nan
    occluded: bool = False
    source: Any = field(default=None, repr=False)

    @property
    def is_curve(self) -> bool:
        """Whether it is a named polyline. One of two points is more likely a ruler."""
        return self.kind == "line" and bool(self.name) and len(self.points) > 2


def kind_of(stated: str, kinds: Mapping[str, str]) -> Any:
    """The kind of shape that a tool's name stands for. An unknown one might be a point, and so is not passed over."""
    if stated.strip().lower() not in kinds:
        raise LabelError(f"{stated[:40]!r} is no known type of shape: correct it to one of {', '.join(kinds)}")
    return kinds[stated.strip().lower()]


def grouped(shapes: Iterable[Shape]) -> list[list[Shape]]:
    """The shapes of each object: by their groups, or by the boxes that they lie in where a group repeats a name."""
    groups: dict[str, list[Shape]] = {}
    for shape in shapes:
        groups.setdefault(shape.group, []).append(shape)
    return [each for group in groups.values() for each in _by_boxes(group)]


def fields(shapes: Sequence[Shape], mend: str) -> dict[str, Any]:
    """One object's shapes as the fields of a `Record`. `mend` says how this format tells several objects apart."""
    marks = [shape for shape in shapes if shape.kind == "point"]
    points = np.reshape([mark.points for mark in marks], (-1, 2))
    boxes = [shape.points for shape in shapes if shape.kind == "box"]
    if len(boxes) > 1:
        boxes = [box for box in boxes if len(points) and _inside(points, box)]
    lines = by_name(((shape.name, shape.points) for shape in shapes if shape.is_curve), mend)
    closed = {name: np.array_equal(line[0], line[-1]) for name, line in lines.items()}
    likelihood, occluded = np.array([mark.likelihood for mark in marks]), np.array([mark.occluded for mark in marks])
    named = any(mark.name for mark in marks) or not marks
    return {
        "points": by_name(zip((mark.name for mark in marks), points, strict=True), mend) if named else points,
        "box": as_box([*boxes[0].min(axis=0), *np.ptp(boxes[0], axis=0)]) if len(boxes) == 1 else None,
        "traces": {name: Trace(line[: len(line) - closed[name]], closed[name]) for name, line in lines.items()},
        "likelihood": likelihood if np.isfinite(likelihood).any() else None,
        "occluded": occluded if occluded.any() else None,
    }


def polygons(shapes: Iterable[Shape]) -> dict[str, Any]:
    """One object's polygons, as the fields of a `Record`."""
    return {"extra": {"polygons": [(shape.name, shape.points) for shape in shapes if shape.kind == "polygon"]}}


def with_points(objects: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """The objects that have points or curves, if any has: the rest are other things."""
    return [each for each in objects if len(each["points"]) or each["traces"]] or objects


def objects(shapes: Iterable[Shape], mend: str | None) -> Sequence[Mapping[str, Any]]:
    """The `fields` of an image's objects, or of one that awaits its points. With no `mend`, their `polygons`."""
    groups = grouped(shapes)
    return (with_points([fields(each, mend) for each in groups]) if mend else list(map(polygons, groups))) or [{}]


def polylines(label: Label, labels: Labels) -> Iterator[tuple[str, Array]]:
    """The name and the points of each of a label's whole curves. A closed one ends where it began."""
    for name, curve in zip(curve_names(labels.curves), labels.curves, strict=True):
        if not np.isnan(line := label.points[list(curve.indices + curve.indices[: curve.closed])]).any():
            yield name, line


def _inside(points: Array, corners: Array) -> bool:
    margin = BOX_MARGIN * np.ptp(corners, axis=0)
    return not ((points < corners.min(axis=0) - margin) | (points > corners.max(axis=0) + margin)).any()


def _by_boxes(shapes: list[Shape]) -> list[list[Shape]]:
    """Share out marks among boxes, where each mark of a name must go to another box and only one way fits."""
    boxes = [shape for shape in shapes if shape.kind == "box"]
    marks = [shape for shape in shapes if shape.kind == "point" or shape.is_curve]
    names = Counter(mark.name for mark in marks)
    if len(boxes) < 2 or (marks and max(names.values()) < 2):
        return [shapes]
    objects = [[box] for box in boxes]
    for name in names:
        own = [mark for mark in marks if mark.name == name]
        fits = np.array([[_inside(mark.points, box.points) for box in boxes] for mark in own])
        places = _only_matching(fits) if name else fits.argmax(axis=1) if (fits.sum(axis=1) == 1).all() else None
        if places is None:
            if not name:
                return [shapes]
            raise LabelError(
                f"the boxes do not tell which object each of the {len(own)} points named {name!r} belongs to: "
                "group each object's points"
            )
        for mark, place in zip(own, places, strict=True):
            objects[place].append(mark)
    objects[0] += [shape for shape in shapes if shape.kind != "box" and shape not in marks]
    return [sorted(each, key=shapes.index) for each in objects]


def _only_matching(fits: Array) -> Array | None:
    """The column of each row, if there is exactly one way to give each row a column of its own that it fits."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(fits, maximize=True)
    if fits[rows, columns].sum() < len(fits):
        return None
    rewarded = fits * (len(fits) + 1.0)
    rewarded[rows, columns] -= 0.5  # Any other whole matching now scores higher.
    return np.asarray(columns) if np.array_equal(linear_sum_assignment(rewarded, maximize=True)[1], columns) else None
