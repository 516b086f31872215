"""The project's records in SQLite. An edit is on the disk, whole, before anything learns of it."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from aamkit.core.errors import AamkitError, LabelError, OutputError
from aamkit.labelling.records import Edit, Record, Schema

VERSION = 1
BLANK = Record()


class ConflictError(AamkitError):
    """An edit that was made without seeing another."""


class HeldOut(Struct, frozen=True):
    """The held-out error with so many labels: as a share of the object's size, and in pixels."""

    labels: int
    share: float
    pixels: float


class Notes(Struct, frozen=True):
    """What a project remembers besides its records.

    Attributes:
        schema: The landmarks.
        sources: The keys of the files and folders that were last given.
        errors: The held-out errors so far.
        format: Of the label file.
        digest: Of the label file as it was last read or written; empty if there was none.
        written: The revision that the label file held then.
        written_schema: The landmarks that it held.
        origin: The key of the label file whose other contents are kept, or empty if aamkit made all of it.
        imports: How often the label file was read, because something else had written it.
    """

    schema: Schema = Schema()
    sources: tuple[str, ...] = ()
    errors: tuple[HeldOut, ...] = ()
    format: str = ""
    digest: str = ""
    written: int = 0
    written_schema: Schema = Schema()
    origin: str = ""
    imports: int = 0


class Store:
    """Records by their images' keys. `records`, `texts` and `notes` are replaced and never changed, so any thread
    may read them.

    Attributes:
        records: All of them.
        texts: The same as JSON, which can be handed to another process without holding up this one.
        notes: All else.
        revision: Counts the edits.
        changed: The last revision that the label file and the model should follow.
        time: When that was made, by the monotonic clock.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.lock, self.time = path, threading.RLock(), 0.0
        with self._reported():
            path.parent.mkdir(parents=True, exist_ok=True)
            # The default journal works on network disks, which the write-ahead log does not.
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = EXTRA")
            if (version := self._database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise LabelError(f"{path} was made by a later aamkit: upgrade it")
            if not version:
                self._database.executescript(
                    f"BEGIN; CREATE TABLE rows (key TEXT PRIMARY KEY, text); PRAGMA user_version = {VERSION}; COMMIT"
                )
            self.texts: dict[str, bytes] = dict(self._database.execute("SELECT key, text FROM rows"))
            self.notes = msgspec.json.decode(self.texts.pop("", b"{}"), type=Notes)
            self.records = decoded(self.texts)
        self.revision = max([self.notes.schema.revision, *(record.revision for record in self.records.values())])
        self.changed = max([self.notes.schema.revision, *(record.changed for record in self.records.values())])

    def __getitem__(self, key: str) -> Record:
        return self.records.get(key, BLANK)

    def apply(self, edit: Edit, **notes: Any) -> int:
        """Store an edit and changes to the notes together, or neither. Gives the new revision."""
        with self.lock:
            stale = [key for key, record in edit.records.items() if record.revision != self[key].revision]
            if stale or (edit.schema and edit.schema.revision != self.notes.schema.revision):
                raise ConflictError("this was changed elsewhere")
            now = self.revision + bool(edit.records or edit.schema)
            records = {key: record.after(self[key], now) for key, record in edit.records.items()}
            texts = {key: msgspec.json.encode(record) for key, record in records.items()}
            noted = replace(
                self.notes, **notes, **({"schema": replace(edit.schema, revision=now)} if edit.schema else {})
            )
            rows = texts if noted == self.notes else texts | {"": msgspec.json.encode(noted)}
            with self._reported(), self._database:
                self._database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", rows.items())
            self.records, self.texts, self.notes, self.revision = self.records | records, self.texts | texts, noted, now
            self.changed = max([self.changed, noted.schema.revision, *(record.changed for record in records.values())])
            self.time = time.monotonic() if self.changed == now and edit.records else self.time
            return now

    def note(self, **notes: Any) -> None:
        self.apply(Edit({}), **notes)

    def close(self) -> None:
        with self.lock:
            self._database.close()

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError, OSError) as error:
            raise OutputError(f"{self.path} cannot be written ({error}): make room on its disk, or check it") from error
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise LabelError(
                f"{self.path} is damaged ({error}): move it away, and the work goes on from the label file"
            ) from error


def decoded(texts: dict[str, bytes]) -> dict[str, Record]:
    decoder = msgspec.json.Decoder(Record)
    return {key: decoder.decode(text) for key, text in texts.items()}
