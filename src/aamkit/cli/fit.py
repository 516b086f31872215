"""aamkit fit"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from aamkit.cli import options
from aamkit.cli.console import FAILED, counted, echo, note, progress_bar, show_table
from aamkit.core.errors import OptionError

if TYPE_CHECKING:
    from aamkit.workflows.outcome import Outcome

TO_CHECK = 5


def fit(
    model_file: options.ModelFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .csv table, or a label file (.tps, .json, .xml).")
    ],
    sources: Annotated[
        list[Path] | None, Argument(metavar="IMAGES", help="Images, folders, or a label file to fill in.")
    ] = None,
    to: Annotated[
        str | None, Option("--to", metavar="NAME", help="The label format to write, if the extension does not say.")
    ] = None,
    pick: Annotated[
        Literal["best", "left", "right", "top", "bottom", "largest"] | None,
        Option("--pick", help="Which of several objects to take; by default, the one that the labels showed."),
    ] = None,
    count: Annotated[
        int | None,
        Option("--count", min=1, max=10_000, metavar="N", help="Write N objects an image, in reading order."),
    ] = None,
    every: Annotated[bool, Option("--all", help="Write every object in an image, in reading order.")] = False,
    boxes: Annotated[
        Path | None,
        Option("--boxes", metavar="LABELS", help="Start from this label file's boxes instead of searching."),
    ] = None,
    max_radius: options.MaxRadius = None,
    min_likelihood: options.MinLikelihood = None,
    spacing: options.PixelSpacing = None,
    measures: Annotated[
        list[str] | None,
        Option(
            "--measure",
            metavar="NAME=KIND:A,B",
            help="Add a column: NAME=distance:a,b, angle:a,b,c, ratio:a,b,c,d or area:a..z. May be repeated.",
        ),
    ] = None,
    worst: Annotated[
        int,
        Option(
            "--worst",
            min=0,
            metavar="N",
            show_default=False,
            help="Write the N fits with the least likely points as labels to correct.",
        ),
    ] = 0,
    worst_to: Annotated[
        Path | None, Option("--worst-to", metavar="FILE", help="Their file; by default the output's name with -worst.")
    ] = None,
    shapes: Annotated[
        Path | None, Option("--shapes", metavar="CSV", help="Write Procrustes coordinates, sizes and mode scores.")
    ] = None,
    report: Annotated[
        Path | None,
        Option("--report", metavar="HTML", help="Write a page with a gallery, the shapes and the outliers."),
    ] = None,
    overlays: Annotated[
        Path | None, Option("--overlays", metavar="DIR", help="Write each image with its fit drawn on it.")
    ] = None,
    masks: Annotated[
        Path | None, Option("--masks", metavar="DIR", help="Write a mask of each closed outline for each image.")
    ] = None,
    images: options.Images = None,
    format: options.Format = None,
    y_up: options.YUp = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    resume: Annotated[
        bool, Option("--resume", help="Keep the table's rows, and fit the images that are new or changed.")
    ] = False,
    force: options.Force = False,
) -> None:
    """Find the object in images and place its landmarks.

    Given a label file, it fits the records that have no points yet, and keeps the others as they are.
    """
    from aamkit import Outputs, fit_batch, gather, load
    from aamkit.core.labels import listed
    from aamkit.workflows import pictures
    from aamkit.workflows.outputs import Page

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"{report}: a report is a web page, so end its name with .html")
    model = load(model_file)
    batch = gather(model, sources or (), boxes=boxes, spacing=spacing, images=images, format=format, y_up=y_up)
    batch = replace(batch, inputs=(*batch.inputs, model_file))
    folders = pictures.masks(model, masks) if masks else []
    if overlays:
        from aamkit.report.batch import overlays as drawn

        folders.append(drawn(model, overlays))
    outputs = Outputs(output, to, shapes, worst, worst_to, tuple(folders))
    with progress_bar() as progress:
        if report:
            from aamkit import write_batch_report

            page = partial(write_batch_report, title=output.name, jobs=jobs, progress=progress)
            outputs = replace(outputs, report=Page(report, page))
        outcome = fit_batch(
            model,
            batch,
            outputs,
            pick=pick,
            count=count,
            every=every,
            max_radius=max_radius,
            min_likelihood=min_likelihood,
            measures=measures or (),
            resume=resume,
            force=force,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    if len(outcome.failures) < len(batch.jobs):
        written = [path for path in outputs.files(batch) if outcome.fits or path != outputs.corrections[0]]
        _summarise(outcome, written + [each.folder for each in folders])
    if failures := outcome.failures:
        note(f"Error: {len(failures)} of {counted(len(batch.jobs), 'image')} failed: {listed(failures)}")
        raise Exit(FAILED)


def _summarise(outcome: "Outcome", written: list[Path]) -> None:
    from aamkit.core.labels import listed

    fits, found, kept = outcome.fits, outcome.found, len(outcome.manual)
    if outcome.resumed:
        echo(f"Resumed after {counted(outcome.resumed, 'image')}.")
    if fits:
        counts = [f"Found {counted(found, 'object')} in {counted(len({outcome.names[i] for i in fits}), 'image')}"]
        counts += [f"{len(fits) - found} not found"] * (found < len(fits))
        echo("; ".join(counts + [f"kept {counted(kept, 'manual record')}"] * bool(kept)) + ".")
    else:
        echo("Every record has points already, and they are kept. To fit them afresh, give their images instead.")
    if outcome.contested and outcome.choice.rule != "best":
        images = f"{counted(len(outcome.contested), 'image')} ({listed(outcome.contested)})"
        echo(f"Another object was as good in {images}. Took {outcome.choice}.")
    echo(f"Wrote {', '.join(map(str, written))}.")
    if fits:
        echo()
        rows = []
        for index in outcome.least_confident(TO_CHECK):
            (point, likelihood), fit = outcome.least_likely(index), fits[index]
            figures = [point, f"{likelihood:.3f}", f"{fit.confidence:.3f}"] if fit.found else ["", "", "not found"]
            rows.append([outcome.title(index), *figures])
        show_table(["Check first", "least likely point", "likelihood", "confidence"], rows)
