"""A project: its images, its store, and the label file that follows the store."""

import math
import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from aamkit.core.errors import AamkitError, ImageError, LabelError, OptionError
from aamkit.core.frames import stored_file
from aamkit.core.labels import Labels, listed
from aamkit.io.images import is_image
from aamkit.io.labels import output_format
from aamkit.io.output import check_output
from aamkit.io.video import is_video
from aamkit.labelling.catalogue import Catalogue, media_in
from aamkit.labelling.importing import by_key, is_fitted, matched, new_schema, updated
from aamkit.labelling.labelfile import LabelFile, rewrite
from aamkit.labelling.records import Edit, Record
from aamkit.labelling.snapshot import Scales, Snapshot
from aamkit.labelling.store import Store
from aamkit.labelling.worker import Chore, Worker

RETRY_SECONDS = 5.0


class Project:
    """The store is the truth. The label file is rewritten from it after each change, in the background; if another
    program has changed the file, its changes are taken in first. The caller holds the file's lock.

    Attributes:
        file: The label file.
        folder: Holds the store, and copies of the label file as other programs left it.
        exports: Where exports go.
        problem: Why the label file cannot be brought up to date.
        note: Something about the label file that the user should be told once.
    """

    def __init__(self, file: LabelFile, sources: Sequence[Path] = (), landmarks: Labels | None = None) -> None:
        """`sources` are images, videos, folders and other label files. `landmarks` are those of a new project."""
        path = Path(os.path.abspath(file.path))  # noqa: PTH100 - a link keeps its own name
        self.folder = path.with_name(f"{path.name}.aamkit")
        self.catalogue = Catalogue(path.parent.resolve())
        self.exports = self.catalogue.root / f"{path.stem}-export"
        self.problem = self.note = self._left_out = ""
        self._worker, self._chore = Worker(niceness=0), Chore(self._follow)

        if lost := [source for source in sources if not stored_file(source).exists()]:
            raise ImageError(f"{listed(lost)} does not exist: check the path")
        others = [each for each in sources if each.is_file() and not is_image(each) and not is_video(each)]
        imported = [each for each in others if not (path.exists() and each.samefile(path))]
        self._add(media := [source for source in sources if source not in others])
        if not self.folder.exists():  # Refuse before anything is made.
            check_output(path, [*media, *imported] if not path.is_dir() else (), force=True)
            if not (self.catalogue.entries or imported or file.files):
                raise ImageError(f"there are no images or videos in {listed(sources) or path}: give their folder")
        self.store = Store(self.folder / "work.sqlite")
        try:
            self._open(replace(file, path=path), media, imported, landmarks)
        except BaseException:
            self.store.close()
            if not self.store.revision:
                self.store.path.unlink()
                if not any(self.folder.iterdir()):
                    self.folder.rmdir()
            raise
        self._chore.wake()

    def _open(self, file: LabelFile, media: list[Path], imported: list[Path], landmarks: Labels | None) -> None:
        store, notes = self.store, self.store.notes
        if not media:
            self._add(media := [path for path in map(self.catalogue.path, notes.sources) if stored_file(path).exists()])
        nearby = media[0].absolute() if len(media) == 1 and media[0].is_dir() else None
        file = replace(file, written_as=notes.format, nearby=nearby)
        self.file = replace(file, written_as=file.own_format(bool(self.catalogue.videos)))
        self.catalogue = self.catalogue.including(store.records)
        moved = any(
            r.accepted and not stored_file(self.catalogue.path(key)).exists() for key, r in store.records.items()
        )
        if moved or self.file.digest() != notes.digest:
            self._take_in()
        for path in imported:
            self._import(replace(file, path=path, format=None))
        if landmarks is not None and not store.notes.schema.landmarks:
            store.apply(Edit({}, structs.replace(new_schema(landmarks), revision=store.notes.schema.revision)))
        store.note(format=self.file.written_as, sources=tuple(map(self.catalogue.key, media)) or notes.sources)

    def edit(self, edit: Edit) -> int:
        """Save a change from the page, and give the new revision."""
        for key in edit.records:
            self.catalogue.check(key)
        revision = self.store.apply(edit)
        self._chore.wake()
        return revision

    def snapshot(self) -> Snapshot:
        with self.store.lock:
            return Snapshot(self.catalogue, self.store.notes.schema, self.store.texts, self.store.changed)

    @property
    def behind(self) -> bool:
        """Whether the label file lacks a change. It is first written when an image is accepted."""
        notes, records = self.store.notes, self.store.records
        if self.store.changed <= notes.written or not notes.schema.landmarks:
            return False
        return bool(notes.digest) or any(record.accepted for record in records.values())

    @property
    def origin(self) -> LabelFile | None:
        """The file that holds what aamkit does not model, such as specimens' IDs."""
        if not self.store.notes.origin:
            return None
        first = replace(self.file, path=self.catalogue.path(self.store.notes.origin), format=None)
        return self.file if self.store.notes.digest else first

    def wait(self) -> None:
        """Return once the label file is up to date, or `problem` says why not."""
        self._chore.wake()
        self._chore.wait()

    def close(self) -> None:
        try:
            self.wait()
        finally:
            self._worker.close()
            self.store.close()

    def _add(self, sources: Sequence[Path]) -> None:
        found = [(self.catalogue.key(path), video) for each in sources for path, video in media_in(each, self.exports)]
        self.catalogue = self.catalogue.including([k for k, video in found if not video], [k for k, v in found if v])

    def _follow(self) -> None:
        try:
            while self.behind:
                snapshot, notes = self.snapshot(), self.store.notes
                if not (
                    result := self._worker.run(rewrite, self.file, notes.digest, snapshot, self.origin, notes.imports)
                ):
                    self._take_in()
                    continue
                self.store.note(digest=result[0], written=snapshot.revision, written_schema=snapshot.schema)
                if result[1] != self._left_out:
                    self._left_out, self.note = result[1], result[1] and f"{result[1]} The project keeps them."
            self.problem = ""
        except AamkitError as error:
            self.problem = str(error)
            retry = threading.Timer(RETRY_SECONDS, self._chore.wake)
            retry.daemon = True
            retry.start()

    def _take_in(self) -> None:
        """Adopt the label file as it is now, except for images whose changes have not reached it yet."""
        digest, store = self.file.digest(), self.store
        labels = self.file.read() if digest else Labels((), ())
        if any(map(is_fitted, labels)):
            raise OptionError(
                f"{self.file.path.name} holds a model's fits, which nobody has checked: give it as an input, and "
                "another file as -o"
            )
        if digest:
            self.file.back_up(self.folder)
        drops = output_format(self.file.path, self.file.written_as).drops
        tolerance = 0.51 if "fractions of a pixel" in drops else 0.006
        with store.lock:
            notes, schema = store.notes, None
            labels, known = matched(labels, notes.written_schema, notes.schema) or (
                labels,
                new_schema(labels, notes.schema),
            )
            if known not in (notes.written_schema, notes.schema) and known.landmarks:
                schema = known
            images, negatives = by_key(labels, self.catalogue), self._negatives(labels)
            self.catalogue = self.catalogue.including(images)
            scales, records = Scales(self.catalogue, store.records), {}
            for key in (key for key in {**store.records, **images} if store[key].changed <= notes.written):
                record = updated(store[key], images.get(key, []), known.ids, tolerance)
                stated, used = next((x.spacing for x in images.get(key, ())), None), scales.of(key)[0]
                if stated and not (used and math.isclose(stated.x, used.x, rel_tol=1e-4)):
                    record = structs.replace(record, spacing=stated, ruler=None)
                if negatives or self.file.written_as == "coco":
                    record = structs.replace(record, negatives=negatives.get(key, ()))
                if record != store[key] or key not in store.records:
                    records[key] = record
            if dropped := sum(record.accepted is None and bool(store[key].accepted) for key, record in records.items()):
                self.note = (
                    f"{dropped} accepted images are no longer in {self.file.path.name}, so they are back in progress."
                )
            level = {"written": store.revision + 1} if store.changed <= notes.written and (records or schema) else {}
            origin = self.catalogue.key(self.file.path) if digest else ""
            news = {"digest": digest, "written_schema": known, "origin": origin, "imports": notes.imports + 1}
            store.apply(Edit(records, schema), **news, **level)

    def _import(self, file: LabelFile) -> None:
        """Add another file's labels for the images that the project has no record of. So none comes back."""
        store, labels = self.store, file.read()
        if all(key in store.records for key in by_key(labels, self.catalogue)):
            return
        known = store.notes.schema
        if known.landmarks and not matched(labels, known):
            raise LabelError(f"{file.path} has other landmarks than {self.file.path.name}: start another project")
        labels, schema = matched(labels, known) or (labels, new_schema(labels, known))
        images, negatives = by_key(labels, self.catalogue), self._negatives(labels)
        self.catalogue = self.catalogue.including(images)
        records = {
            key: updated(
                Record(negatives=negatives.get(key, ()), spacing=own[0].spacing if own else None), own, schema.ids
            )
            for key, own in images.items()
            if key not in store.records
        }
        fitted = any(map(is_fitted, labels))
        origin = store.notes.origin or ("" if fitted else self.catalogue.key(file.path))
        store.apply(Edit(records, None if schema is known else schema), origin=origin)

    def _negatives(self, labels: Labels) -> dict[str, tuple[tuple[float, float, float, float], ...]]:
        boxes: dict[str, tuple[tuple[float, float, float, float], ...]] = {}
        for image, (left, top, width, height) in labels.negatives:
            key = self.catalogue.key(Path(str(image)))
            boxes[key] = (*boxes.get(key, ()), (float(left), float(top), float(width), float(height)))
        return boxes
