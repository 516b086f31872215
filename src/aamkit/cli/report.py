"""aamkit report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from aamkit.cli import options
from aamkit.cli.console import echo, progress_bar
from aamkit.core.errors import OptionError


def report(
    model_file: options.ModelFile,
    output: Annotated[Path | None, Option("--output", "-o", metavar="HTML", help="The page to write.")] = None,
    label_files: Annotated[
        list[Path] | None,
        Option("--labels", metavar="LABELS", help="Labels that the model has not seen, to show its errors on."),
    ] = None,
    template: Annotated[
        Path | None, Option("--template", metavar="PNG", help="Write the picture over which a sticker is painted.")
    ] = None,
    spacing: options.PixelSpacing = None,
    images: options.Images = None,
    format: options.Format = None,
    y_up: options.YUp = False,
    jobs: options.Jobs = None,
    force: options.Force = False,
) -> None:
    """Show a model's modes and errors on one page that works offline."""
    from aamkit import evaluate, load
    from aamkit.io.output import check_outputs
    from aamkit.morphometrics.units import with_spacing
    from aamkit.report.model import write_report
    from aamkit.report.sticker import write_template
    from aamkit.workflows.projects import project_files, read_for_model

    if not output and (label_files or not template):
        raise OptionError("there is no page to write: name one with -o, such as -o report.html")
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"{output}: a report is a web page, so end its name with .html")
    if not label_files and (spacing or images or format or y_up):
        raise OptionError("--spacing, --images, --format and --y-up describe labels: add --labels, or leave them out")
    model = load(model_file)
    labels = read_for_model(model, label_files, images, format, y_up)[0] if label_files else None
    inputs = [model_file, spacing, *(() if labels is None else project_files(label_files or (), labels, format))]
    check_outputs([output, template], inputs, force)
    evaluation = None
    if labels is not None:
        labels = with_spacing(labels, spacing)
        with progress_bar() as progress:
            evaluation = evaluate(model, labels, jobs=jobs, progress=progress)
    if template:
        write_template(template, model.appearance, model.edges)
        echo(f"Wrote {template}. Paint on a new layer over it, and save that layer alone.")
    if output:
        write_report(output, model, evaluation, model_file.name)
        echo(f"Wrote {output}.")
