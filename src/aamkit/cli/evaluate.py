"""aamkit evaluate"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from aamkit.cli import options
from aamkit.cli.console import counted, figure, progress_bar, say, show_table
from aamkit.core.errors import OptionError

if TYPE_CHECKING:
    from aamkit.evaluation.scores import Evaluation

MILLIMETRES = (2.0, 2.5, 3.0, 4.0)  # Customary for cephalometric landmarks.
LANDMARKS_SHOWN, IMAGES_SHOWN = 24, 5


def evaluate(
    model_file: options.ModelFile,
    label_files: Annotated[list[Path], Argument(metavar="LABELS...", help="Labels that the model has not seen.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write a .csv row for each object, or all as .json.")
    ] = None,
    landmarks: Annotated[
        Path | None, Option("--landmarks", metavar="CSV", help="Write each landmark's error, bias and variance ratio.")
    ] = None,
    folds: Annotated[
        int | None,
        Option("--folds", min=2, metavar="N", help="Cross-validate: train N models as MODEL was, on parts of LABELS."),
    ] = None,
    groups: options.Groups = None,
    search: Annotated[bool, Option("--search", help="Search the images even where the labels have boxes.")] = False,
    within: Annotated[
        list[float] | None,
        Option("--within", min=0, metavar="DISTANCE", help="Give the share of points this near. May be repeated."),
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        Option("--between", metavar="NAME NAME", help="Give errors in % of the distance between two landmarks."),
    ] = None,
    spacing: options.PixelSpacing = None,
    images: options.Images = None,
    format: options.Format = None,
    y_up: options.YUp = False,
    jobs: options.Jobs = None,
    force: options.Force = False,
) -> None:
    """Measure a model's error on labelled images."""
    from aamkit import load
    from aamkit.evaluation import files as score_files
    from aamkit.evaluation import fitting as evaluation
    from aamkit.io.output import check_outputs
    from aamkit.morphometrics.units import parse_spacing, with_spacing
    from aamkit.workflows.projects import project_files, read_projects, subjects

    if groups and not folds:
        raise OptionError("--groups applies to cross-validation: add --folds, or leave it out")
    if output and output.suffix.lower() not in (".csv", ".json"):
        raise OptionError(f"{output}: an evaluation is written as .csv or .json; for a page, use `aamkit report`")
    model = load(model_file)
    labels = read_projects(label_files, images, format, y_up).in_order(model.names).labelled()
    labels = with_spacing(labels, parse_spacing(spacing) if spacing else None)
    check_outputs([output, landmarks], [model_file, *project_files(label_files, labels, format)], force)
    with progress_bar() as progress:
        common: dict[str, Any] = {"search": search, "between": between, "jobs": jobs, "progress": progress}
        if folds:
            common |= {"groups": subjects(labels, groups) if groups else None, **model.recipe}
            result = evaluation.cross_validate(labels, folds, **common)
        else:
            result = evaluation.evaluate(model, labels, **common)
    distances = within or (MILLIMETRES if result.unit == "mm" else ())
    if output and output.suffix.lower() == ".json":
        score_files.write_summary(output, result, distances)
    elif output:
        score_files.write_objects(output, result)
    if landmarks:
        score_files.write_landmarks(landmarks, result)

    boxed = sum(label.box is not None for label in result.labels)
    starts = [f"{boxed} from their boxes"] * bool(boxed) + [f"{len(labels) - boxed} by search"] * (boxed < len(labels))
    say(f"Fitted {counted(len(labels), 'object')}{f' in {folds} folds' if folds else ''}: {', '.join(starts)}.\n")
    show_table(["Measure", "value"], _measures(result, distances))
    _show_details(result)


def _measures(result: "Evaluation", distances: Sequence[float]) -> list[list[str]]:
    from aamkit.evaluation.scores import FAILURE

    unit, lost = result.unit, int((~result.placed).sum())
    rows = [[f"Mean error ({unit})", figure(result.mean)], [f"Median error ({unit})", figure(result.median)]]
    rows += [["Not found (left out of the means)", str(lost)]] * bool(lost)
    rows += [
        [f"Failure rate (error over {FAILURE:.0%} of size)", f"{result.failure_rate:.1%}"],
        ["Area under the error curve", f"{result.auc:.3f}"],
        ["Good / fair / misaligned", " / ".join(f"{result.share(g):.0%}" for g in ("good", "fair", "misaligned"))],
        *([f"Points within {distance:g} {unit}", f"{result.within(distance):.1%}"] for distance in distances),
        ["Points within their radius", f"{result.coverage:.1%}"],
        ["Shape variance, fitted over manual", f"{result.variance_ratio:.2f}"],
    ]
    for number, (dice, distance) in enumerate(result.outline_means, 1):
        name = f"Outline {number}" if len(result.outlines) > 1 else "Outline"
        rows += [[f"{name}: Dice", f"{dice:.3f}"], [f"{name}: mean distance ({unit})", figure(distance)]]
    return rows


def _show_details(result: "Evaluation") -> None:
    names, errors, unit = result.labels.names, result.landmark_errors, result.unit
    many = len(names) > LANDMARKS_SHOWN
    shown = (-errors).argsort()[: LANDMARKS_SHOWN // 2].tolist() if many else range(len(names))
    bias, ratios = result.bias, result.landmark_variance_ratios
    say()
    show_table(
        ["Worst landmarks" if many else "Landmark", f"error ({unit})", "bias x", "bias y", "variance ratio"],
        ([names[i], *map(figure, [errors[i], *bias[i], ratios[i]])] for i in shown),
    )
    say()
    show_table(
        ["Worst images", f"error ({unit})", "confidence"],
        (
            [result.labels.titles[i], figure(result.errors[i], "not found"), f"{result.fits[i].confidence:.3f}"]
            for i in result.worst(IMAGES_SHOWN)
        ),
    )
