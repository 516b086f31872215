"""aamkit fit"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from aamkit.cli import options
from aamkit.cli.console import FAILED, counted, note, progress_bar, say, show_table

if TYPE_CHECKING:
    from aamkit.workflows.batch import Outcome
    from aamkit.workflows.outputs import Outputs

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
    every: Annotated[bool, Option("--all", help="Write every instance in an image, not only the best.")] = False,
    boxes: Annotated[
        Path | None,
        Option("--boxes", metavar="LABELS", help="Start from this label file's boxes instead of searching."),
    ] = None,
    max_radius: options.MaxRadius = None,
    spacing: options.PixelSpacing = None,
    worst: Annotated[
        int,
        Option(
            "--worst",
            min=0,
            metavar="N",
            show_default=False,
            help="Write the N least confident fits as labels to correct.",
        ),
    ] = 0,
    worst_to: Annotated[
        Path | None, Option("--worst-to", metavar="FILE", help="Their file; by default the output's name with -worst.")
    ] = None,
    shapes: Annotated[
        Path | None, Option("--shapes", metavar="CSV", help="Write Procrustes coordinates, sizes and mode scores.")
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
        bool, Option("--resume", help="Keep the table's rows, and fit the images that it lacks.")
    ] = False,
    force: options.Force = False,
) -> None:
    """Find the object in images and place its landmarks.

    Given a label file, it fits the records that have no points yet, and keeps the others as they are.
    """
    from aamkit import load
    from aamkit.morphometrics.units import parse_spacing
    from aamkit.workflows import pictures
    from aamkit.workflows.batch import fit_batch
    from aamkit.workflows.outputs import Outputs
    from aamkit.workflows.sources import gather

    model = load(model_file)
    pixel = parse_spacing(spacing) if spacing else None
    batch = gather(model, sources or (), boxes=boxes, spacing=pixel, images=images, format=format, y_up=y_up)
    folders = pictures.masks(model, masks) if masks else []
    if overlays:
        from aamkit.report.overlay import draw_fits

        folders.append(pictures.Pictures(overlays, partial(draw_fits, edges=model.edges), ".jpg"))
    outputs = Outputs(output, to, shapes, worst, worst_to, tuple(folders))
    with progress_bar() as progress:
        outcome = fit_batch(
            model,
            replace(batch, inputs=(*batch.inputs, model_file)),
            outputs,
            every=every,
            max_radius=max_radius,
            resume=resume,
            force=force,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    if len(outcome.failures) < len(batch.jobs):
        _summarise(outcome, outputs)
    if outcome.failures:
        from aamkit.core.labels import listed

        note(
            f"Error: {len(outcome.failures)} of {counted(len(batch.jobs), 'image')} failed: {listed(outcome.failures)}"
        )
        raise Exit(FAILED)


def _summarise(outcome: "Outcome", outputs: "Outputs") -> None:
    fits = outcome.fits
    found = sum(fit.found for fit in fits.values())
    kept = sum(not label.empty for index, label in enumerate(outcome.labels) if index not in fits)
    if outcome.resumed:
        say(f"Resumed after {counted(outcome.resumed, 'image')}.")
    if fits:
        counts = [f"Found {counted(found, 'object')} in {counted(len({outcome.names[i] for i in fits}), 'image')}"]
        counts += [f"{len(fits) - found} not found"] * (found < len(fits))
        say("; ".join(counts + [f"kept {counted(kept, 'manual record')}"] * bool(kept)) + ".")
    else:
        say("Every record has points already, and they are kept. To fit them afresh, give their images instead.")
    written = [path for path in outputs.files if fits or path != outputs.corrections[0]]
    say(f"Wrote {', '.join(map(str, [*written, *(pictures.folder for pictures in outputs.pictures)]))}.")
    if fits:
        say()
        rows = ((outcome.names[index], fits[index]) for index in outcome.least_confident(TO_CHECK))
        show_table(
            ["Least confident", "confidence"],
            ([name, f"{fit.confidence:.3f}" if fit.found else "not found"] for name, fit in rows),
        )
