"""The model's fits to the images that nobody has labelled. They lie apart from the labels, and can be made again."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from aamkit.core.errors import OutputError
from aamkit.labelling.catalogue import split
from aamkit.labelling.records import Instance

# Neighbouring frames look alike, so each run of this many is reviewed through its worst.
STRETCH = 15


def stretch_of(key: str) -> str:
    """An image's own key, or a name that a frame shares with its neighbours."""
    entry, frame = split(key)
    return key if frame is None else f"{entry}#{frame // STRETCH}"


class Results:
    """Objects by their images' keys. An object without points is one that was not found, or is lost."""

    def __init__(self, folder: Path, ids: Sequence[str]) -> None:
        """Fits that were made for other landmarks than `ids` are not seen."""
        self.path, self._ids = folder / "fits.sqlite", " ".join(sorted(ids))

    def add(self, fits: Iterable[tuple[str, Sequence[Instance]]], revision: int) -> None:
        """Keep fits that were made from the labels of this revision of the store."""
        rows = [
            (key, stretch_of(key), _rank(objects), self._ids, revision, msgspec.json.encode(objects))
            for key, objects in fits
        ]
        with self._opened() as database:
            database.executemany("INSERT OR REPLACE INTO fits VALUES (?, ?, ?, ?, ?, ?)", rows)

    def each(self, keys: Iterable[str]) -> Iterator[tuple[str, tuple[Instance, ...] | None]]:
        """The objects of each image, or None for one that has not been fitted."""
        with self._opened() as database:
            for key in keys:
                row = database.execute(
                    "SELECT objects FROM fits WHERE key = ? AND ids = ?", (key, self._ids)
                ).fetchone()
                yield key, row and msgspec.json.decode(row[0], type=tuple[Instance, ...])

    def revision(self, key: str) -> int:
        """That of an image's fit, or -1 if it has none."""
        with self._opened() as database:
            row = database.execute("SELECT revision FROM fits WHERE key = ? AND ids = ?", (key, self._ids)).fetchone()
        return int(row[0]) if row else -1

    def get(self, key: str) -> tuple[Instance, ...] | None:
        return dict(self.each([key]))[key] if self.path.exists() else None

    def ranked(self) -> list[str]:
        """The keys, with the least likely point first, and one for each stretch of a video."""
        if not self.path.exists():
            return []
        with self._opened() as database:
            query = "SELECT key, MIN(worst) AS least FROM fits WHERE ids = ? GROUP BY stretch ORDER BY least"
            return [key for key, _ in database.execute(query, (self._ids,))]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS fits (key TEXT PRIMARY KEY, stretch, worst, ids, revision, objects)"
                )
                yield database
        except sqlite3.DatabaseError as error:
            raise OutputError(f"{self.path} cannot be used ({error}): make room on its disk, or delete it") from error


def worst(objects: Sequence[Instance]) -> float:
    """The least likelihood in an image, which is 0 if an object is missing."""
    return min((min(each.likelihoods, default=float(bool(each.points))) for each in objects), default=0.0)


def _rank(objects: Sequence[Instance]) -> float:
    """Confidence decides between equal likelihoods, which are stored to three decimals."""
    return worst(objects) + 1e-4 * min((each.confidence or 0.0 for each in objects), default=0.0)
