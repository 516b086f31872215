"""Fitting a batch of images to files. The table grows row by row, and every other file is made from it at the end."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aamkit.core.errors import AamkitError, AamkitWarning, OutputError
from aamkit.core.fit import Fit
from aamkit.core.labels import Label, Labels
from aamkit.core.types import Progress
from aamkit.io.images import load_image, write_image
from aamkit.io.labels import write_labels
from aamkit.model import Model
from aamkit.morphometrics.analysis import analyse_shapes, write_shapes
from aamkit.workflows.images import fit_unlabelled, manual
from aamkit.workflows.outputs import Outputs
from aamkit.workflows.parallel import run_each
from aamkit.workflows.pictures import Pictures, picture_stems
from aamkit.workflows.resume import finished_rows
from aamkit.workflows.sources import Batch, Job
from aamkit.workflows.table import Columns, Row, read_results, results_table, without_unsure


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """What a batch gave.

    Attributes:
        labels: Every object in order: manual points as they were, fitted ones, and none where it was not found.
        names: Each label's image, as the table names it.
        fits: The model's fit, as rounded in the table, by the index of its label.
        failures: Why each image that could not be fitted could not, by its name.
        resumed: How many images an earlier run had done.
    """

    labels: Labels
    names: tuple[str, ...]
    fits: dict[int, Fit]
    failures: dict[str, str]
    resumed: int

    def least_confident(self, count: int) -> list[int]:
        """The indices of the fits to check first. Of equally confident ones, those with wider radii come first."""

        def trust(index: int) -> tuple[bool, float, float]:
            fit = self.fits[index]
            return fit.found, fit.confidence, -float(np.nan_to_num(fit.radius).mean())

        return sorted(self.fits, key=trust)[:count]

    def __repr__(self) -> str:
        found = sum(fit.found for fit in self.fits.values())
        return f"<Outcome: {found} found, {len(self.fits) - found} not found, {len(self.failures)} failed>"


def fit_batch(
    model: Model,
    batch: Batch,
    outputs: Outputs,
    *,
    every: bool = False,
    max_radius: float | None = None,
    resume: bool = False,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Fit what has no points yet, and write the results. A bad image gives an AamkitWarning, and the batch goes on.

    Args:
        model: What to look for.
        batch: From `gather`.
        outputs: What to write.
        every: Keep every instance in an image, not only the best.
        max_radius: Write points whose radius is above this many pixels as missing.
        resume: Keep the rows that the table has, if they are this model's, and fit the other images.
        force: Replace earlier results.
        jobs: The number of threads; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        progress: Told how far the work is.
    """
    outputs.check(batch, resume, force)
    spaced = any(label.spacing for label in batch.labels)
    columns = Columns(model.names, pose=model.structure is not None, mirrored=model.mirror, spacing=spaced)
    task = partial(_fit_job, every=every, max_radius=max_radius)
    done: dict[str, list[Row]] = {}
    if resume and outputs.table.exists():
        rows = read_results(outputs.table, columns)
        done = finished_rows(outputs.table, rows, batch.jobs, lambda job: task(model, (job, "")))

    stems = picture_stems([job.name for job in batch.jobs])
    pictures = [each._replace(folder=each.folder.absolute()) for each in outputs.pictures]
    to_do = [(job, stem) for job, stem in zip(batch.jobs, stems, strict=True) if job.name not in done]
    failures, written = {}, bool(done)
    try:
        with (
            results_table(outputs.table, columns, _lines(done, list(done))) as append,
            closing(run_each(partial(task, pictures=pictures), model, to_do, jobs, scheduler)) as results,
        ):
            for count, ((job, _), result) in enumerate(zip(to_do, results, strict=True), 1):
                if isinstance(result, OutputError):
                    raise result
                if isinstance(result, AamkitError):
                    failures[job.name] = str(result) if job.name in str(result) else f"{job.name}: {result}"
                    warnings.warn(failures[job.name], AamkitWarning, stacklevel=2)
                else:
                    append("".join(columns.line([job.name], fit) for fit in result))
                    written = True
                if progress:
                    progress("Fitting", count / len(to_do))
        rows = read_results(outputs.table, columns) if written else {}
        if done:
            _put_in_order(outputs, columns, rows, batch)
        outcome = _outcome(batch, rows, failures, len(batch.jobs) - len(to_do))
        if written:
            _write_files(model, batch, outputs, outcome, force)
    except BaseException as error:
        if written:
            error.add_note(f"The results so far are in {outputs.table}: add --resume to go on from there.")
        raise
    return outcome


def _fit_job(
    model: Model, item: tuple[Job, str], every: bool, max_radius: float | None, pictures: Sequence[Pictures] = ()
) -> list[Fit]:
    job, stem = item
    fits = [manual(label) for label in job.objects]
    if every or pictures or any(label.empty for label in job.objects):
        image = load_image(job.path)
        fits = fit_unlabelled(model, image, job.objects, every)
        for folder, draw, suffix in pictures:
            write_image(folder / (stem + suffix), draw(image, fits))
    spacings = [label.spacing for label in job.objects] + [job.objects[0].spacing] * (len(fits) - len(job.objects))
    return [replace(without_unsure(fit, max_radius), spacing=each) for fit, each in zip(fits, spacings, strict=True)]


def _lines(rows: dict[str, list[Row]], names: list[str]) -> Iterator[str]:
    return (row.line for name in names for row in rows[name])


def _put_in_order(outputs: Outputs, columns: Columns, rows: dict[str, list[Row]], batch: Batch) -> None:
    """Move the rows of images that were tried again to where one run would have put them."""
    places = {job.name: place for place, job in enumerate(batch.jobs)}
    names = sorted(rows, key=lambda name: places.get(name, -1))
    if names != list(rows):
        with results_table(outputs.table, columns, _lines(rows, names)) as append:
            append("")


def _outcome(batch: Batch, rows: dict[str, list[Row]], failures: dict[str, str], resumed: int) -> Outcome:
    items: list[Label] = []
    names, fits, totals, seen = [], {}, Counter(batch.names), Counter[str]()
    for index, (name, label) in enumerate(zip(batch.names, batch.labels, strict=True)):
        seen[name] += 1
        if name not in rows and index < batch.records:
            items.append(label)
            names.append(name)
        # An image's last label is followed by the further instances that were found in it.
        own = rows.get(name, [])[seen[name] - 1 : seen[name] if seen[name] < totals[name] else None]
        for extra, (fit, _) in enumerate(own):
            result = Label(label.image, label.points, spacing=label.spacing, size=label.size) if extra else label
            if extra or label.empty:
                fits[len(items)] = fit
                points = fit.points if fit.found else np.full_like(fit.points, np.nan)
                result = replace(result, points=points, extra={**result.extra, "score": fit.confidence})
            items.append(result)
            names.append(name)
    return Outcome(replace(batch.labels, items=tuple(items)), tuple(names), fits, failures, resumed)


def _write_files(model: Model, batch: Batch, outputs: Outputs, outcome: Outcome, force: bool) -> None:
    if outputs.shapes:
        write_shapes(outputs.shapes, model, analyse_shapes(model, outcome.labels)._replace(names=outcome.names))
    if outputs.labels:
        write_labels(outcome.labels, outputs.labels, outputs.format, inputs=batch.inputs, force=force)
    if worst := outcome.least_confident(outputs.worst):
        items = tuple(replace(outcome.labels[index], points=outcome.fits[index].points) for index in worst)
        write_labels(replace(outcome.labels, items=items), *outputs.corrections, inputs=batch.inputs)
