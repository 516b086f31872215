"""Which image to offer next."""

import random
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from aamkit.core.errors import AamkitError
from aamkit.core.types import Progress
from aamkit.labelling.catalogue import joined, split
from aamkit.labelling.project import Project
from aamkit.labelling.results import Results, stretch_of
from aamkit.labelling.worker import Chore, Worker
from aamkit.tracking.picking import pick_frames

PICKED_FRAMES = 12
# Each round of scouting looks again at this many of the most doubtful images, and then at others chosen by lot.
REVISITED, SCOUTED = 6, 40


class Order:
    """After fitting the rest, the worst fit comes next. Before, the most doubtful image of those that were looked at.

    Attributes:
        doubts: For the images that were last looked at: the share of points likely to be off, or None if nothing
            was found.
        ranked: The keys of the fits, the worst first.
    """

    def __init__(self, project: Project) -> None:
        self.project, self.worker = project, Worker()
        self.doubts: dict[str, float | None] = {}
        self._picked: dict[str, list[int]] = {}
        self._random = random.Random(0)
        self._ranked: tuple[tuple[str, ...], list[str]] | None = None
        self.picking = Chore(self._pick)

    @property
    def results(self) -> Results:
        return Results(self.project.folder, self.project.store.notes.schema.ids)

    def forget_fits(self) -> None:
        self._ranked = None

    def fitted(self) -> list[str]:
        """The fits that nobody has dealt with, the worst first."""
        ids, known = self.project.store.notes.schema.ids, self._ranked
        if not known or known[0] != ids:
            entries = set(self.project.catalogue.entries)
            known = self._ranked = ids, [key for key in self.results.ranked() if split(key)[0] in entries]
        records = self.project.store.records if known[1] else {}
        done = {stretch_of(key) for key, record in records.items() if record.done or record.draft is not None}
        return [key for key in known[1] if stretch_of(key) not in done]

    def candidates(self) -> list[str]:
        """The images that are neither accepted nor skipped, and a few such frames of each video."""
        catalogue, store = self.project.catalogue, self.project.store
        keys = [key for key in catalogue.entries if key not in catalogue.videos and not store[key].done]
        for video in sorted(catalogue.videos, key=catalogue.position):
            picked = self._open(video, iter(self._picked.get(video, ())))
            keys += picked or self._open(video, self._spread(video))
            if not picked:
                self.picking.wake()
        return keys

    def to_scout(self) -> list[str]:
        keys = self.candidates()
        again = sorted((key for key in keys if key in self.doubts), key=self._doubt, reverse=True)[:REVISITED]
        others = self._random.sample(keys, min(len(keys), SCOUTED))
        mixed = [key for pair in zip(others, again, strict=False) for key in pair]
        return list(dict.fromkeys(mixed + others))

    def after(self, current: str) -> str | None:
        """The key to offer after this one. A run begins with the newest unfinished work."""
        records = self.project.store.records
        drafts = [key for key, record in records.items() if record.draft is not None and not record.skipped]
        drafts.sort(key=lambda key: -records[key].revision)
        if drafts and not current:
            return drafts[0]
        if worst := next((key for key in self.fitted() if stretch_of(key) != stretch_of(current)), None):
            return worst
        keys = [key for key in self.candidates() if key != current] or [key for key in drafts if key != current]
        return max((key for key in keys if key in self.doubts), key=self._doubt, default=keys[0] if keys else None)

    def _doubt(self, key: str) -> float:
        """An image in which nothing is found teaches most, unless the last such image really was empty."""
        if (doubt := self.doubts.get(key)) is not None:
            return doubt
        records = self.project.store.records.values()
        last = max((record for record in records if record.done), key=lambda record: record.revision, default=None)
        return 1.0 if last is None or last.accepted else 0.0

    def _open(self, video: str, frames: Iterator[int]) -> list[str]:
        keys = (joined(video, frame) for frame in frames)
        return list(islice((key for key in keys if not self.project.store[key].done), PICKED_FRAMES))

    def _spread(self, video: str) -> Iterator[int]:
        """The first frame, the middle one, the quarters and so on, which serve until frames have been picked."""
        yield 0
        try:
            frames = self.project.catalogue.frames(video)[0]
        except AamkitError:  # The page reports it, on the first frame.
            return
        for parts in (2**power for power in count(1)):
            yield from dict.fromkeys(frames * i // parts for i in range(1, parts, 2))
            if parts > frames:
                return

    def _pick(self) -> None:
        catalogue, records = self.project.catalogue, self.project.store.records
        for video in sorted(catalogue.videos, key=catalogue.position):
            known = self._picked.get(video)
            if known is None or (known and not self._open(video, iter(known))):
                done = [split(key)[1] for key, record in records.items() if record.done and split(key)[0] == video]
                try:
                    self._picked[video] = self.worker.run(_pick_frames, catalogue.path(video), done)
                except AamkitError:
                    self._picked[video] = []


def _pick_frames(video: Path, done: list[int], progress: Progress) -> list[int]:
    return pick_frames(video, PICKED_FRAMES, labelled=done)
