"""Taking up a results table again, without mixing the results of two models.

The table names no model. Instead a few of its images are fitted again, which also shows up other options and
other images of the same names.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitError, OutputError
from aamkit.core.fit import Fit
from aamkit.workflows.sources import Job
from aamkit.workflows.table import Row

# Rounding, and another processor's arithmetic, move a point by less than this many pixels; another model, by more.
SAME_PLACE = 0.02


def finished_rows(
    path: Path, rows: dict[str, list[Row]], jobs: Sequence[Job], fit: Callable[[Job], list[Fit]]
) -> dict[str, list[Row]]:
    """The rows, by image, that need no fitting again. Those of images that are not in `jobs` are among them."""
    last = next(reversed(rows), None)  # Its rows may be cut short.
    fitted = [job for job in jobs if job.name in rows and _is_plain(job, rows[job.name])]
    witnesses = [job for job in fitted if any(row.fit.found for row in rows[job.name]) and job.path.is_file()]
    ours = {job.name for job in jobs}
    others = {name: each for name, each in rows.items() if name not in ours}
    if not witnesses:
        if others:
            raise _refusal(path, f"{next(iter(others))} is not in this batch")
        return {}
    crowded = max(witnesses, key=lambda job: len(rows[job.name]))
    unsure = max(witnesses, key=lambda job: max(np.nan_to_num(row.fit.radius).max() for row in rows[job.name]))
    for job in {job.name: job for job in (witnesses[0], witnesses[-1], crowded, unsure)}.values():
        then = [row.fit for row in rows[job.name]]
        try:
            now = fit(job)[: len(then) if job.name == last else None]
        except AamkitError as error:
            raise _refusal(path, str(error)) from None
        if len(now) != len(then) or not all(map(_same, now, then)):
            raise _refusal(path, f"{job.name} now gives other points")
    return others | {job.name: rows[job.name] for job in fitted if job.name != last}


def _is_plain(job: Job, rows: list[Row]) -> bool:
    """Whether the rows are all the model's, and still asked for. Manual points may have changed, and cost nothing."""
    manual = any(not label.empty for label in job.objects) or any(np.isnan(row.fit.confidence) for row in rows)
    return not manual and len(rows) >= len(job.objects)


def _same(now: Fit, then: Fit) -> bool:
    ours, theirs = (np.column_stack([fit.points, fit.radius]) for fit in (now, then))
    return now.spacing == then.spacing and np.allclose(ours, theirs, rtol=0, atol=SAME_PLACE, equal_nan=True)


def _refusal(path: Path, sign: str) -> OutputError:
    return OutputError(
        f"{path} holds the results of another model, other options or other images ({sign}): "
        "choose another name, or start again with --force in place of --resume"
    )
