"""Taking up a results table again. Each row's fingerprint says which model and options, and which image, it is of."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from aamkit.core.errors import OutputError
from aamkit.core.frames import stored_file
from aamkit.model import Model
from aamkit.workflows.sources import Job
from aamkit.workflows.table import Row

BLOCK = 1 << 20


def run_fingerprint(model: Model, *options: object) -> str:
    """The first half of every row's fingerprint: a checksum of the model, and of options with a full `repr`."""
    return f"{zlib.crc32(repr(options).encode(errors='replace'), zlib.crc32(model.to_bytes())):08x}"


def job_fingerprint(job: Job) -> str:
    """The second half: a checksum of the image's labels and its file. For a frame, the video's size and date serve."""
    checksum, file = 0, stored_file(job.path)
    for label in job.objects:
        checksum = zlib.crc32(label.points.tobytes() + ascii((label.box, label.spacing)).encode(), checksum)
    with suppress(OSError):  # An image that cannot be read is reported when it is fitted.
        if file != job.path:
            checksum = zlib.crc32(b"%d %d" % (file.stat().st_size, file.stat().st_mtime_ns), checksum)
        elif file.is_file():
            with file.open("rb", buffering=0) as stream:
                for block in iter(partial(stream.read, BLOCK), b""):
                    checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def finished_rows(
    path: Path, rows: dict[str, list[Row]], jobs: Sequence[Job], run: str, has_pictures: Callable[[Job], bool]
) -> dict[str, list[Row]]:
    """The rows, by image, that need no fitting again. Those of images that are gone, or not in `jobs`, are among them.

    Args:
        path: The table.
        rows: All that it holds.
        jobs: The batch that is to go on from it.
        run: The batch's `run_fingerprint`.
        has_pictures: Whether all the pictures that are asked for of an image exist.
    """
    if any(not row.notes["fingerprint"].startswith(run) for each in rows.values() for row in each):
        raise _refusal(path, "another model or other options")
    ours = [job for job in jobs if job.name in rows]
    if rows and not ours:
        raise _refusal(path, f"other images ({next(iter(rows))} is not in this batch)")
    finished, last = dict(rows), next(reversed(rows), None)
    for job in ours:
        notes = rows[job.name][0].notes
        then, now = stored_file(path.resolve().parent / notes["path"]), stored_file(job.path)
        if not now.exists():
            continue
        same = notes["fingerprint"] == f"{run}-{job_fingerprint(job)}"
        moved = not then.exists() or not then.samefile(now)
        if moved and not same and then.exists():
            raise _refusal(path, f"other images (its {job.name} is {notes['path']})")
        if moved or not same or not has_pictures(job) or job.name == last:  # A crash may have cut the last one short.
            del finished[job.name]
    return finished


def _refusal(path: Path, what: str) -> OutputError:
    return OutputError(
        f"{path} holds the results of {what}: choose another name, or start again with --force in place of --resume"
    )
