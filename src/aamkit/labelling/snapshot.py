"""A project at one moment, and the `Labels` that it stands for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitError
from aamkit.core.labels import Label, Labels, Negative, Spacing
from aamkit.core.types import Box
from aamkit.io.images import Header, read_header
from aamkit.labelling.catalogue import Catalogue
from aamkit.labelling.records import Instance, Record, Schema
from aamkit.labelling.store import BLANK, decoded
from aamkit.shape.procrustes import bounding_box

# A box marked "not this" that overlaps an accepted object by this share of their union was a bad fit to that object.
SAME_PLACE = 0.4


@dataclass(frozen=True)
class Scales:
    """The size of a pixel in each image.

    An image's own ruler comes first, then what its label or its file states, and then the last ruler before it in
    the order of the files. Images are offered out of order, so one that comes before every ruler takes the first,
    unless it had been accepted by the time that was measured.
    """

    catalogue: Catalogue
    records: Mapping[str, Record]

    def of(self, key: str) -> tuple[Spacing | None, str | None]:
        """An image's spacing, and the key of the image whose ruler gave it."""
        record, header = self.records.get(key, BLANK), header_of(self.catalogue.path(key))
        if not record.ruler and (stated := record.spacing or (header and header.spacing)):
            return stated, None
        place = self.catalogue.position(key)
        rulers = [each for each in self._rulers if each[0][0] == place[0]] or self._rulers
        if not rulers:
            return None, None
        where, source, spacing = next((each for each in reversed(rulers) if each[0] <= place), rulers[0])
        too_late = where[0] > place[0] and 0 < record.labelled < self.records[source].measured
        return (None, None) if too_late else (spacing, source)

    @cached_property
    def _rulers(self) -> list[tuple[tuple[int, int], str, Spacing]]:
        return sorted(
            (self.catalogue.position(key), key, r.ruler.spacing) for key, r in self.records.items() if r.ruler
        )


@dataclass(frozen=True)
class Snapshot:
    """What another process needs to know of a project. `revision` is the store's."""

    catalogue: Catalogue
    schema: Schema
    texts: dict[str, bytes]
    revision: int

    @cached_property
    def records(self) -> dict[str, Record]:
        """In the order of the files."""
        return decoded({key: self.texts[key] for key in sorted(self.texts, key=self.catalogue.position)})

    @cached_property
    def accepted(self) -> dict[str, tuple[Instance, ...]]:
        return {key: record.accepted for key, record in self.records.items() if record.accepted is not None}

    @cached_property
    def scales(self) -> Scales:
        return Scales(self.catalogue, self.records)

    def negatives(self, key: str) -> list[Box]:
        record, ids = self.records.get(key, BLANK), self.schema.ids
        boxes = [bounding_box(each.array(ids)) for each in record.accepted or ()] if record.negatives else []
        return [box for box in record.negatives if not any(_overlap(box, other) > SAME_PLACE for other in boxes)]

    def labels(self, objects: Mapping[str, Sequence[Instance]], originals: Labels | None = None) -> Labels:
        """Labels for these images' objects, with an empty one for an image that has none.

        The images of `originals` come first, in their order, and what aamkit does not model is carried over.
        """
        earlier: dict[str, list[Label]] = {}
        for label in originals or ():
            earlier.setdefault(self.catalogue.key(Path(str(label.image))), []).append(label)
        items = []
        for key in (key for key in {**earlier, **objects} if key in objects):
            path, ids = self.catalogue.path(key), self.schema.ids
            header = header_of(path)
            blank = Label(path, np.full((len(ids), 2), np.nan), None, self.scales.of(key)[0], header and header.size)
            placed = [label for each in objects[key] if not (label := _label(blank, each, ids)).empty]
            items += _carried_over(placed, earlier.get(key, []), blank) or [blank]
        negatives = [Negative(self.catalogue.path(key), box) for key in self.records for box in self.negatives(key)]
        own = self.schema.blank()
        fields = {"names": own.names, "edges": own.edges, "curves": own.curves, "negatives": tuple(negatives)}
        return replace(originals or own, items=tuple(items), **fields)  # type: ignore[arg-type]


def header_of(path: Path) -> Header | None:
    """An image's size and spacing, or None if it cannot be read just now."""
    with suppress(AamkitError):
        return _header(path)
    return None


_header = lru_cache(100_000)(read_header)


def _label(blank: Label, instance: Instance, ids: Sequence[str]) -> Label:
    points = [instance.points.get(id) for id in ids]
    unknown, occluded = np.array([not p for p in points]), np.array([bool(p and p.occluded) for p in points])
    fitted = any(point and point.state == "proposed" for point in points)
    return replace(
        blank,
        points=instance.array(ids),
        unknown=unknown if unknown.any() else None,
        occluded=occluded if occluded.any() else None,
        likelihood=np.array([point and point.likelihood for point in points], float) if fitted else None,
        extra={"score": instance.confidence or 0.0} if fitted else {},
        individual=instance.individual,
    )


def _carried_over(placed: list[Label], earlier: list[Label], blank: Label) -> list[Label]:
    """An image's labels, each with the ID and box of the nearest earlier one, or of one that awaited its points."""
    centres = [
        [np.nanmean(x.points, 0) if not x.empty else np.full(2, np.inf) for x in side] for side in (placed, earlier)
    ]
    pairs = sorted(
        (float(np.hypot(*(a - b))), j, i) for i, a in enumerate(centres[0]) for j, b in enumerate(centres[1])
    )
    heirs: dict[int, int] = {}
    for _, j, i in pairs:
        if j not in heirs and i not in heirs.values():
            heirs[j] = i
    labels = []
    for j, old in enumerate(earlier):
        if j in heirs or old.empty or not (placed or j):
            new = placed[heirs[j]] if j in heirs else blank
            box = old.box if old.box and (new.empty or _overlap(old.box, bounding_box(new.points))) else None
            box = box if old.empty or not new.empty else None
            individual = old.individual if new.empty else new.individual
            labels.append(replace(new, extra={**old.extra, **new.extra}, box=box, individual=individual))
    return labels + [label for i, label in enumerate(placed) if i not in heirs.values()]


def _overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    width, height = (max(min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]), 0.0) for i in (0, 1))
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height or 1.0)
