"""aamkit evaluate"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from aamkit.cli import options
from aamkit.cli.console import counted, echo, figure, progress_bar, show_table
from aamkit.core.errors import OptionError

if TYPE_CHECKING:
    from aamkit.evaluation.groups import GroupScores
    from aamkit.evaluation.scores import Evaluation

MILLIMETRES = (2.0, 2.5, 3.0, 4.0)  # Customary for cephalometric landmarks.
LANDMARKS_SHOWN, IMAGES_SHOWN, GROUPS_SHOWN, PAIRS_SHOWN = 24, 5, 12, 15


def evaluate(
    subject: Annotated[
        Path, Argument(metavar="MODEL", help="A model, or the .csv table that `aamkit track` or `aamkit fit` wrote.")
    ],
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
    groups: Annotated[
        str | None,
        Option(
            "--groups",
            metavar="PATTERN",
            help="A regular expression for the part of an image's name that names its group. Groups are compared, "
            "and with --folds each is held out whole.",
        ),
    ] = None,
    spread: Annotated[
        bool, Option("--spread", help="Spread each group over the folds instead, as suits species.")
    ] = False,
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
    """Measure the error of a model, a track or a batch against labels."""
    from aamkit import compare_groups, cross_validate, evaluate, evaluate_table, load
    from aamkit.evaluation import files
    from aamkit.io.output import check_outputs, locked
    from aamkit.morphometrics.units import with_spacing
    from aamkit.workflows.projects import project_files, read_for_model, read_projects, subjects

    if spread and not (groups and folds):
        raise OptionError("--spread applies to groups in cross-validation: add --groups and --folds, or leave it out")
    if output and output.suffix.lower() not in (".csv", ".json"):
        raise OptionError(f"{output}: an evaluation is written as .csv or .json; for a page, use `aamkit report`")
    model = None if subject.suffix.lower() == ".csv" else load(subject)
    if model is None and (folds or search):
        raise OptionError(f"--folds and --search need a model, and {subject} is a table: leave them out")
    reading = label_files, images, format, y_up
    labels = read_for_model(model, *reading)[0] if model else read_projects(*reading)
    labels = with_spacing(labels.labelled(), spacing)
    names = subjects(labels, groups) if groups else None
    with locked(output, landmarks):
        check_outputs([output, landmarks], [subject, spacing, *project_files(label_files, labels, format)], force)
        with progress_bar() as progress:
            common: dict[str, Any] = {"search": search, "between": between, "jobs": jobs, "progress": progress}
            if model is None:
                result = evaluate_table(subject, labels, between=between)
            elif folds:
                result = cross_validate(labels, folds, groups=names, spread=spread, **common, **model.recipe)
            else:
                result = evaluate(model, labels, **common)
        group_of = {label.image: name for label, name in zip(labels, names or (), strict=False)}
        compared = compare_groups(result, [group_of[label.image] for label in result.labels]) if groups else None
        distances = within or (MILLIMETRES if result.unit == "mm" else ())
        if output and output.suffix.lower() == ".json":
            files.write_summary(output, result, distances, compared)
        elif output:
            files.write_objects(output, result, compared)
        if landmarks:
            files.write_landmarks(landmarks, result)

    count, boxed = len(result.labels), sum(label.box is not None for label in result.labels)
    starts = ", ".join([f"{boxed} from their boxes"] * bool(boxed) + [f"{count - boxed} by search"] * (boxed < count))
    how = f"{f' in {folds} folds' if folds else ''}: {starts}"
    echo(f"Fitted {counted(count, 'object')}{how}.\n" if model else f"Compared {counted(count, 'label')}.\n")
    show_table(["Measure", "value"], _measures(result, distances))
    _show_details(result)
    if compared and len(compared.groups) < count:
        _show_groups(compared, result.unit)


def _measures(result: "Evaluation", distances: Sequence[float]) -> list[list[str]]:
    from aamkit.evaluation.scores import FAILURE

    unit = result.unit
    counts = {
        "Missed (left out of the means)": None if result.extras is None else result.missed,
        "Extra (found, and not labelled)": result.extras,
        "Images where `fit` takes an extra": result.passed_over or None,
        "Identity switches": result.switches,
    }
    rows = [
        [f"Mean error ({unit})", figure(result.mean)],
        [f"Median error ({unit})", figure(result.median)],
        *([name, str(count)] for name, count in counts.items() if count is not None),
        [f"Failure rate (error over {FAILURE:.0%} of size)", f"{result.failure_rate:.1%}"],
        ["Area under the error curve", f"{result.auc:.3f}"],
        ["Good / fair / misaligned", " / ".join(f"{result.share(g):.0%}" for g in ("good", "fair", "misaligned"))],
        *([f"Points within {distance:g} {unit}", f"{result.within(distance):.1%}"] for distance in distances),
        *[["Points within their radius", f"{result.coverage:.1%}"]] * (result.coverage >= 0),
        ["Shape variance, fitted over manual", figure(result.variance_ratio)],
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
    echo()
    show_table(
        ["Worst landmarks" if many else "Landmark", f"error ({unit})", "bias x", "bias y", "variance ratio"],
        ([names[i], *map(figure, [errors[i], *bias[i], ratios[i]])] for i in shown),
    )
    echo()
    show_table(
        ["Worst images", f"error ({unit})", "confidence"],
        (
            [result.title(i), figure(result.errors[i], "missed"), figure(result.fits[i].confidence)]
            for i in result.worst(IMAGES_SHOWN)
        ),
    )


def _show_groups(scores: "GroupScores", unit: str) -> None:
    many_groups, many_pairs = len(scores.groups) > GROUPS_SHOWN, len(scores.pairs) > PAIRS_SHOWN
    groups = sorted(scores.groups, key=lambda each: (-each.missed, -each.error)) if many_groups else scores.groups
    pairs = sorted(scores.pairs, key=lambda each: each.ratio) if many_pairs else scores.pairs
    echo()
    show_table(
        ["Worst groups" if many_groups else "Group", "objects", "missed", f"error ({unit})", "bias", "variance ratio"],
        ([each.name, str(each.objects), str(each.missed), *map(figure, each[3:])] for each in groups[:GROUPS_SHOWN]),
    )
    if pairs:
        rows = [[f"{each.first} to {each.second}", *map(figure, each[2:])] for each in pairs[:PAIRS_SHOWN]]
        rows += [["All pairs", "", "", figure(scores.ratio)]]
        rows += [["All pairs, less their scatter", "", "", figure(scores.corrected_ratio)]]
        echo()
        show_table(
            [f"{'Most shrunken distances' if many_pairs else 'Distance'} between means", "fitted", "manual", "ratio"],
            rows,
        )
