"""Fitting a batch of images to files. The table grows row by row, and every other file is made from it at the end."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import get_args

from aamkit.core.errors import AamkitError, AamkitWarning, OptionError, OutputError
from aamkit.core.labels import listed
from aamkit.core.measures import Measure, parse_measures
from aamkit.core.types import Progress
from aamkit.finding.choice import Choice, Pick, object_numbers
from aamkit.io.images import load_image
from aamkit.io.labels import with_ids, write_labels, write_sliders
from aamkit.io.output import locked, relative_path
from aamkit.model import Model
from aamkit.morphometrics.analysis import analyse_shapes, write_shapes
from aamkit.workflows.objects import Wanted, fit_objects
from aamkit.workflows.outcome import Outcome, collect
from aamkit.workflows.outputs import Outputs
from aamkit.workflows.parallel import run_each
from aamkit.workflows.pictures import Pictures
from aamkit.workflows.resume import finished_rows, job_fingerprint, run_fingerprint
from aamkit.workflows.sources import Batch, Job
from aamkit.workflows.table import Columns, Row, read_results, results_table, without_unsure


def fit_batch(
    model: Model,
    batch: Batch,
    outputs: Outputs,
    *,
    pick: Pick | None = None,
    count: int | None = None,
    every: bool = False,
    max_radius: float | None = None,
    min_likelihood: float | None = None,
    measures: Iterable[str | Measure] = (),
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
        outputs: What to write. They are locked against other runs.
        pick: Which of the objects that are found to take: "best", "left", "right", "top", "bottom" or "largest".
            By default, the one that the model's labels showed to be meant, or else the most confident.
        count: Keep this many objects in each image, in reading order.
        every: Keep all the objects in each image, in reading order.
        max_radius: Write points whose radius is above this many pixels as missing.
        min_likelihood: Write points whose likelihood is below this as missing.
        measures: Further columns, such as "span=distance:a,b".
        resume: Keep the table's rows for images that have not changed, and fit the others.
        force: Replace earlier results.
        jobs: The number of threads; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        progress: Told how far the work is.

    Example:
        >>> batch = aamkit.gather(model, [label.image for label in labels[:3]])
        >>> aamkit.fit_batch(model, batch, aamkit.Outputs("three.tps"), force=True)
        <Outcome: 3 found, 0 not found, 0 failed>
    """
    if pick not in (None, *get_args(Pick)):
        raise OptionError(f"{pick!r} picks no object: choose from {listed(get_args(Pick))}")
    if (count is not None and count < 1) or not 0 <= (min_likelihood or 0) <= 1:
        raise OptionError("count must be 1 or more, and min_likelihood from 0 to 1")
    wanted = Wanted(Choice(pick) if pick else model.choice, count, every)
    columns = _columns(model, batch, wanted, measures)
    run = run_fingerprint(model, wanted, max_radius, min_likelihood, columns)
    pictures = tuple(each._replace(folder=each.folder.absolute()) for each in outputs.pictures)
    task = _Task(columns, wanted, max_radius, min_likelihood, pictures, outputs.table.resolve().parent, run)

    with locked(*outputs.files(batch), *(each.folder for each in pictures)):
        outputs.check(batch, resume, force)
        outputs.check_units(batch, columns.measures)
        earlier = read_results(outputs.table, columns) if resume and outputs.table.exists() else {}
        rows, failures = finished_rows(outputs.table, earlier, batch.jobs, run, task.has_pictures), {}
        to_do = [job for job in batch.jobs if job.name not in rows]
        try:
            with (
                results_table(outputs.table, columns.header, _lines(rows, list(rows))) as append,
                closing(run_each(task, model, to_do, jobs, scheduler)) as results,
            ):
                if earlier:
                    append("")  # The rows that are out of date go, even if their images now fail.
                for number, (job, result) in enumerate(zip(to_do, results, strict=True), 1):
                    if isinstance(result, OutputError):
                        raise result
                    if isinstance(result, AamkitError):
                        failures[job.name] = str(result) if job.name in str(result) else f"{job.name}: {result}"
                        warnings.warn(failures[job.name], AamkitWarning, stacklevel=2)
                    else:
                        append("".join([row.line for row in result]))
                        rows[job.name] = result
                    if progress:
                        progress("Fitting", number / len(to_do))
            _put_in_order(outputs.table, columns, rows, batch)
            outcome = collect(batch, rows, wanted.choice, failures, len(batch.jobs) - len(to_do))
            if rows:
                _write_files(model, batch, outputs, outcome, force)
        except BaseException as error:
            if rows:
                error.add_note(f"The results so far are in {outputs.table}: add --resume to go on from there.")
            raise
    for doubt in outcome.doubts:
        warnings.warn(doubt, AamkitWarning, stacklevel=2)
    return outcome


@dataclass(frozen=True)
class _Task:
    """What is done with each image, on a thread or a worker. A call gives the image's rows of the table."""

    columns: Columns
    wanted: Wanted
    max_radius: float | None
    min_likelihood: float | None
    pictures: Sequence[Pictures]
    table_folder: Path
    run: str

    def __call__(self, model: Model, job: Job) -> list[Row]:
        fingerprint = f"{self.run}-{job_fingerprint(job)}"
        fits, rivals = fit_objects(model, job.path, job.objects, self.wanted, job.records)
        if self.pictures:
            image = load_image(job.path)
            for each in self.pictures:
                each.write(job, image, fits)
        notes, lines = (rivals, _seen_from(self.table_folder, job.path.parent) + job.path.name, fingerprint), []
        for index, (fit, number) in enumerate(zip(fits, object_numbers([fit.points for fit in fits]), strict=True)):
            fit = replace(fit, spacing=job.objects[index if index < len(job.objects) else 0].spacing)
            fit = without_unsure(fit, self.max_radius, self.min_likelihood)
            lines.append(self.columns.line((job.name, number)[: len(self.columns.keys)], fit, notes))
        return [self.columns.row(line) for line in lines]

    def has_pictures(self, job: Job) -> bool:
        return all(each.path(job).is_file() for each in self.pictures)


@lru_cache(maxsize=256)
def _seen_from(table_folder: Path, folder: Path) -> str:
    """The start of an image's path from the table, with which the table reads back as labels wherever it lies."""
    return f"{relative_path(folder, table_folder)}/".removeprefix("./")


def _columns(model: Model, batch: Batch, wanted: Wanted, measures: Iterable[str | Measure]) -> Columns:
    several = wanted.every or wanted.count or len(batch.jobs) < len(batch.labels)
    columns = Columns(
        model.names,
        ("image", "object") if several else ("image",),
        pose=model.structure is not None,
        mirrored=model.mirror,
        spacing=any(label.spacing for label in batch.labels),
        notes=("rivals", "path", "fingerprint"),
    )
    return replace(columns, measures=parse_measures(measures, model.names, model.measures, columns.header))


def _lines(rows: dict[str, list[Row]], names: Iterable[str]) -> Iterator[str]:
    return (row.line for name in names for row in rows[name])


def _put_in_order(table: Path, columns: Columns, rows: dict[str, list[Row]], batch: Batch) -> None:
    """Move the rows of images that were tried again to where one run would have put them."""
    places = {job.name: place for place, job in enumerate(batch.jobs)}
    names = sorted(rows, key=lambda name: places.get(name, -1))
    if names != list(rows):
        with results_table(table, columns.header, _lines(rows, names)) as append:
            append("")


def _write_files(model: Model, batch: Batch, outputs: Outputs, outcome: Outcome, force: bool) -> None:
    if outputs.shapes:
        shapes = analyse_shapes(model, outcome.labels)
        write_shapes(outputs.shapes, model, shapes._replace(names=outcome.names), outcome.objects)
    if model.curves and outputs.label_format != "tps":  # TPS has an order of its own, and its writer adds the sliders.
        write_sliders(outputs.sliders, model.curves)
    # Identifiers are given to the whole set, so that an object has the same one in both files.
    labels, names = with_ids(outcome.labels) if outputs.worst else outcome.labels, batch.own_names or model.names
    if outputs.labels:
        write_labels(labels.in_order(names), outputs.labels, outputs.format, inputs=batch.inputs, force=force)
    if worst := outcome.least_confident(outputs.worst):
        items = tuple(replace(labels[index], points=outcome.best_points(index)) for index in worst)
        write_labels(replace(labels, items=items).in_order(names), *outputs.corrections, inputs=batch.inputs)
    if outputs.report:
        outputs.report.write(outputs.report.path, model, outcome)
