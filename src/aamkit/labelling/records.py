"""What a project stores, which is also what its page sends. `page/types.js` states the same for the browser.

Points are kept by a landmark's id, not by its place in a list. So adding, renaming or removing a landmark changes
only the schema, and a landmark without an entry is unknown in that image, which is not the same as hidden.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from aamkit.core.curves import Curve
from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels, Spacing
from aamkit.core.limits import MAX_COORDINATE, MAX_LANDMARKS
from aamkit.core.types import Array

Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
XY = tuple[Coordinate, Coordinate]
Region = tuple[Coordinate, Coordinate, Coordinate, Coordinate]


class Point(Struct, frozen=True, omit_defaults=True, gc=False):
    """A landmark in one object: pinned or hidden by a person, or proposed by a model."""

    at: XY | None
    state: Literal["pinned", "proposed", "hidden"]
    likelihood: float | None = None
    radius: float | None = None
    occluded: bool = False


class Instance(Struct, frozen=True, omit_defaults=True):
    """One object.

    Attributes:
        points: By their landmarks' ids.
        mirrored: Whether it is the mirror image of the model's object.
        confidence: Of its last fit.
        individual: The name that a person gave it, which is the same in every frame.
        tracked: If it comes from a track: its frame's time, its status and the name of its track.
    """

    points: dict[str, Point]
    mirrored: bool = False
    confidence: float | None = None
    individual: str | None = None
    tracked: tuple[float, str, str] | None = None

    def array(self, ids: Sequence[str], states: Sequence[str] = ("pinned", "proposed")) -> Array:
        """(L, 2) the points of these landmarks that are in one of the states, and NaN for the others."""
        points = map(self.points.get, ids)
        places = [p.at if p and p.at and p.state in states else (math.nan, math.nan) for p in points]
        return np.array(places, float).reshape(-1, 2)

    def without_proposals(self) -> "Instance":
        """Only what a person has placed, hidden or accepted."""
        kept = {id: p for id, p in self.points.items() if p.state != "proposed"}
        points = {id: Point(p.at, p.state, occluded=p.occluded) for id, p in kept.items()}
        return Instance(points, self.mirrored, individual=self.individual)

    @property
    def likelihoods(self) -> list[float]:
        """Of the proposed points."""
        return [point.likelihood or 0.0 for point in self.points.values() if point.state == "proposed"]


class Ruler(Struct, frozen=True):
    """Two points of an image, and the real distance between them."""

    ends: tuple[XY, XY]
    length: Annotated[float, Meta(ge=1e-12, le=1e12)]
    unit: Annotated[str, Meta(min_length=1, max_length=16)]

    def __post_init__(self) -> None:
        if math.dist(*self.ends) < 0.5:
            raise LabelError("the ends of the ruler are the same point")

    @property
    def spacing(self) -> Spacing:
        side = self.length / math.dist(*self.ends)
        return Spacing(side, side, self.unit)


class Record(Struct, frozen=True):
    """The work on one image. Times are revisions of the store, which sets them.

    Attributes:
        accepted: The labels. These alone are trained on, and written to the label file.
        draft: Objects that are being worked on, proposals included.
        skipped: Whether the image is passed over.
        negatives: Boxes that were marked as not being the object.
        ruler: The scale that was measured here.
        spacing: The scale that a label file gave.
        revision: When anything last changed.
        changed: When something last changed that belongs in the label file.
        labelled: When the image was accepted.
        measured: When it got its ruler.
    """

    accepted: tuple[Instance, ...] | None = None
    draft: tuple[Instance, ...] | None = None
    skipped: bool = False
    negatives: tuple[Region, ...] = ()
    ruler: Ruler | None = None
    spacing: Spacing | None = None
    revision: int = 0
    changed: int = 0
    labelled: int = 0
    measured: int = 0

    @property
    def done(self) -> bool:
        return self.accepted is not None or self.skipped

    def after(self, old: "Record", now: int) -> "Record":
        """This record as it is stored in place of another."""
        accepted = self.accepted and tuple(each.without_proposals() for each in self.accepted)
        same = (accepted, self.negatives, self.ruler) == (old.accepted, old.negatives, old.ruler)
        return replace(
            self,
            accepted=accepted,
            skipped=self.skipped and accepted is None,
            revision=now,
            changed=old.changed if same else now,
            labelled=0 if accepted is None else old.labelled or now,
            measured=(old.measured or now) if self.ruler else 0,
        )


class Landmark(Struct, frozen=True):
    id: Annotated[str, Meta(pattern=r"^[0-9a-z]{1,16}$")]
    name: Annotated[str, Meta(min_length=1)]


class Line(Struct, frozen=True):
    """Landmarks that are joined in order. Those of a `curve` are also spaced evenly along it."""

    ids: Annotated[tuple[str, ...], Meta(min_length=2)]
    closed: bool = False
    curve: bool = False
    name: str = ""


class Schema(Struct, frozen=True, dict=True):
    """The landmarks of a project. Until they are `given`, each click on the image makes another."""

    landmarks: Annotated[tuple[Landmark, ...], Meta(max_length=MAX_LANDMARKS)] = ()
    lines: tuple[Line, ...] = ()
    given: bool = False
    revision: int = 0

    def __post_init__(self) -> None:
        if len(self.id_set) < len(self.ids) or not all(set(line.ids) <= self.id_set for line in self.lines):
            raise LabelError("the landmarks and their lines do not agree")
        self.blank()

    @cached_property
    def id_set(self) -> frozenset[str]:
        return frozenset(self.ids)

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return tuple(landmark.id for landmark in self.landmarks)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(landmark.name for landmark in self.landmarks)

    def blank(self) -> Labels:
        """Labels with these landmarks, edges and curves, and no images."""
        index = {id: i for i, id in enumerate(self.ids)}
        runs = [Curve(tuple(map(index.__getitem__, line.ids)), line.closed, line.name) for line in self.lines]
        edges = {frozenset(edge): edge for run in runs for edge in run.edges}
        curves = tuple(run for run, line in zip(runs, self.lines, strict=True) if line.curve)
        return Labels((), self.names, tuple(edges.values()), curves)

    def only(self, ids: Sequence[str]) -> "Schema":
        """The schema without its other landmarks."""
        lines = [replace(line, ids=tuple(id for id in line.ids if id in ids)) for line in self.lines]
        landmarks = tuple(landmark for landmark in self.landmarks if landmark.id in ids)
        return replace(self, landmarks=landmarks, lines=tuple(line for line in lines if len(line.ids) > 1))


class Edit(Struct, frozen=True):
    """New records by their images' keys, and perhaps a new schema. Each names the revision that it replaces."""

    records: dict[str, Record]
    schema: Schema | None = None


def schema_of(labels: Labels, ids: Sequence[str]) -> Schema:
    """The landmarks of labels, with their edges strung together into lines."""
    lines = [Line(tuple(ids[i] for i in curve.indices), curve.closed, True, curve.name) for curve in labels.curves]
    curved = {frozenset(edge) for curve in labels.curves for edge in curve.edges}
    runs: list[list[int]] = []
    for a, b in (edge for edge in labels.edges if frozenset(edge) not in curved):
        if runs and runs[-1][-1] == a and runs[-1][0] != a and b not in runs[-1][1:]:
            runs[-1].append(b)
        else:
            runs.append([a, b])
    for run in runs:
        closed = run[0] == run[-1]
        if all(a != b for a, b in pairwise(run)):
            lines.append(Line(tuple(ids[i] for i in run[: len(run) - closed]), closed))
    return Schema(tuple(map(Landmark, ids, labels.names)), tuple(lines), given=bool(ids))
