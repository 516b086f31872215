"""Writing labels, tables and the model under new names. This runs in a worker process."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from aamkit.core.fit import Fit
from aamkit.core.types import Progress
from aamkit.finding.choice import reading_order
from aamkit.io.labels import output_format
from aamkit.labelling.catalogue import joined, split
from aamkit.labelling.finishing import Finishing
from aamkit.labelling.labelfile import LabelFile, originals, write_quietly
from aamkit.labelling.records import Instance
from aamkit.labelling.store import BLANK
from aamkit.workflows.table import Columns, results_table

Product = Literal["labels", "table", "model"]
Row = tuple[str, tuple[object, ...], Instance]
"""An image's key, the cells that say what the row is about, and the object."""


@dataclass(frozen=True)
class Exporting:
    """A project, ready to be exported to files whose paths begin with `stem`. The rest is as for `originals`."""

    finishing: Finishing
    stem: Path
    origin: LabelFile | None
    imports: int

    def export(self, what: Product, format: str, fits: bool, progress: Progress) -> str:
        """Write one product, after fitting what it needs, and say where it is."""
        if what == "model":
            self.finishing.model(progress).model.save(path := self._unused(self.stem.name, ".aam"))
            return f"Wrote {path}"
        failures = self.finishing.outcome(False, progress)[1] if what == "table" or fits else ""
        progress("Writing", 0.0)
        lines = [f"Wrote {path}" for path in self._tables()] if what == "table" else self._labels(format, fits)
        return "\n".join(filter(None, [*lines, failures]))

    def _labels(self, format: str, fits: bool) -> list[str]:
        """With `fits`, those of the images are added. A whole track would be too many labels, and has its table."""
        snapshot, entry = self.finishing.snapshot, output_format(self.stem, format)
        objects = (self._objects if fits else {}) | snapshot.accepted
        name = f"{self.stem.name}-{entry.name}{'-with-fits' * fits}"
        path = self._unused(name, "" if entry.folder or entry.name == "yolo" else entry.suffixes[0])
        path = path / "data.yaml" if entry.name == "yolo" else path
        labels = snapshot.labels(objects, originals(self.origin, self.imports))
        return [f"Wrote {path}", write_quietly(labels, path, entry.name)]

    @cached_property
    def _objects(self) -> dict[str, Sequence[Instance]]:
        """For each image that is not skipped, in reading order: its labels, else the work on it, else its fit."""
        snapshot, objects = self.finishing.snapshot, {}
        catalogue, ids = snapshot.catalogue, snapshot.schema.ids
        for key, fitted in self.finishing.results.each(key for key in catalogue.entries if key not in catalogue.videos):
            if not (record := snapshot.records.get(key, BLANK)).skipped:
                own = next((each for each in (record.accepted, record.draft, fitted) if each is not None), ())
                own = tuple(each for each in own if not np.isnan(each.array(ids)).all())
                objects[key] = [own[i] for i in reading_order([each.array(ids) for each in own])]
        return dict(objects)

    def _tables(self) -> Iterator[Path]:
        """One for the images, and one for each video."""
        catalogue, several = self.finishing.snapshot.catalogue, any(len(own) > 1 for own in self._objects.values())
        if self._objects:
            rows = [
                (key, (catalogue.name(key), number), each)
                for key, own in self._objects.items()
                for number, each in enumerate(own or [Instance({})], 1)
            ]
            yield self._table(f"{self.stem.name}-table", ("image", "object")[: 1 + several], rows)
        for video in sorted(catalogue.videos, key=catalogue.position):
            if first := self.finishing.results.get(joined(video, 0)):
                keys = ("frame", "time", "status", "object")[: 3 + (len(first) > 1)]
                yield self._table(f"{catalogue.path(video).stem}-track", keys, _Track(self.finishing, video))

    def _table(self, name: str, keys: tuple[str, ...], rows: Iterable[Row]) -> Path:
        """`rows` is gone through twice."""
        snapshot, path = self.finishing.snapshot, self._unused(name, ".csv")
        mirrored = spaced = False
        for key, _, each in rows:
            mirrored, spaced = mirrored or each.mirrored, spaced or bool(snapshot.scales.of(key)[0])
        columns = Columns(snapshot.schema.names, keys, mirrored=mirrored, spacing=spaced, notes=("accepted",))
        with results_table(path, columns.header) as append:
            for key, cells, each in rows:
                accepted = key in snapshot.accepted and not each.likelihoods
                fit = replace(_fit_of(each, snapshot.schema.ids, accepted), spacing=snapshot.scales.of(key)[0])
                append(columns.line(cells[: len(keys)], fit, [accepted]))
        return path

    def _unused(self, name: str, suffix: str) -> Path:
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(path for each in names if not (path := self.stem.with_name(each + suffix)).exists())


@dataclass(frozen=True)
class _Track:
    """The rows of a video, read as they are needed."""

    finishing: Finishing
    video: str

    def __iter__(self) -> Iterator[Row]:
        frames = range(self.finishing.snapshot.catalogue.frames(self.video)[0])
        for key, objects in self.finishing.results.each(joined(self.video, frame) for frame in frames):
            for each in objects or ():
                yield key, (split(key)[1], *(each.tracked or (None, None, None))), each


def _fit_of(instance: Instance, ids: Sequence[str], accepted: bool) -> Fit:
    """As in the tables of `aamkit fit`, a label has no confidence, radius or likelihood."""
    points, own = instance.array(ids), [None if accepted else instance.points.get(id) for id in ids]
    radius, likelihood = np.array([(p.radius, p.likelihood) if p else (None, None) for p in own], float).T
    confidence = np.nan if accepted else instance.confidence or 0.0
    return Fit(points, radius, likelihood, confidence, not np.isnan(points).all(), instance.mirrored)
