"""aamkit train"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from typer import Argument, Option

from aamkit.cli import options
from aamkit.cli.console import counted, echo, progress_bar
from aamkit.core.errors import OptionError

if TYPE_CHECKING:
    from aamkit.fitters import MethodName

NUMBERS = {int: "a whole number", float: "a number"}


def train(
    label_files: Annotated[list[Path], Argument(metavar="LABELS...", help="Label files; later ones win.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="The model file to write.")] = None,
    images: options.Images = None,
    format: options.Format = None,
    y_up: options.YUp = False,
    preview: Annotated[
        Path | None, Option("--preview", metavar="PNG", help="Draw the labels on a contact sheet. Needs no -o.")
    ] = None,
    method: Annotated[
        Literal["cascade", "asm", "aam", "regression", "ftsm"], Option("--method", help="How to fit.")
    ] = "cascade",
    preset: Annotated[
        Literal["fast", "default", "accurate", "deep"], Option("--preset", help="The balance of speed and accuracy.")
    ] = "default",
    weights: Annotated[
        str | None, Option("--weights", metavar="FOLDER", help="For --preset deep, in place of the model hub's.")
    ] = None,
    option: Annotated[
        list[str] | None, Option("--option", metavar="NAME=VALUE", help="An option of the method. May be repeated.")
    ] = None,
    rotation: Annotated[
        float | None,
        Option(
            "--rotation",
            min=0,
            max=180,
            metavar="DEGREES",
            help="Turns to cope with; by default, the labels' and more.",
        ),
    ] = None,
    mirror: Annotated[
        bool | None, Option("--mirror/--no-mirror", help="Also find the mirror image; on if the labels mix both sides.")
    ] = None,
    colour: Annotated[
        bool, Option("--colour/--no-colour", help="Use colour where it is far better than brightness.")
    ] = True,
    texture: Annotated[
        Literal["normalised", "intensity", "rgb", "gradient"],
        Option("--texture", help="What the appearance model sees."),
    ] = "normalised",
    wavelet_ratio: Annotated[
        float | None, Option("--wavelet-ratio", metavar="N", help="Keep one in N wavelet coefficients of the texture.")
    ] = None,
    shape3d: Annotated[bool, Option("--shape3d", help="Learn a 3D shape too, so that fits have a pose.")] = False,
    flip_depth: Annotated[
        bool, Option("--flip-depth", help="Take the object's middle to be farther than its rim.")
    ] = False,
    obj: Annotated[Path | None, Option("--obj", metavar="FILE", help="Write the 3D shape as a Wavefront OBJ.")] = None,
    groups: options.Groups = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    force: options.Force = False,
) -> None:
    """Learn a model from labelled images."""
    import aamkit
    from aamkit.io.output import check_outputs, locked
    from aamkit.training.description import describe_training
    from aamkit.training.readings import as_images_show
    from aamkit.workflows.projects import project_files, read_projects, subjects

    if not output and not preview:
        raise OptionError("the model has no name: add -o, as in -o model.aam")
    if (flip_depth or obj) and not (shape3d and output):
        raise OptionError("--flip-depth and --obj apply to a 3D shape: add --shape3d and -o")
    own_options = _method_options(method, [*(option or ()), *([] if weights is None else [f"weights={weights}"])])
    records = read_projects(label_files, images, format, y_up)
    with locked(output, preview, obj):
        check_outputs([output, preview, obj], project_files(label_files, records, format), force)
        labels = records.labelled()
        labels.require_images()
        if len(labels) < len(records):
            echo(f"{len(labels):,} of {counted(len(records), 'record')} have points; the others are left out.")
        if preview:
            aamkit.write_image(preview, aamkit.contact_sheet(labels := as_images_show(labels)), overlay=True)
            echo(f"Wrote {preview}. If the points miss their objects there, the labels were misread.")
        if not output:
            return
        with progress_bar() as progress:
            model = aamkit.train(
                labels,
                method=method,
                preset=preset,
                rotation=rotation,
                mirror=mirror,
                colour=colour,
                texture=texture,
                wavelet_ratio=wavelet_ratio,
                shape3d=shape3d,
                flip_depth=flip_depth,
                groups=subjects(labels, groups) if groups else None,
                seed=seed,
                jobs=jobs,
                progress=progress,
                **own_options,
            )
        model.save(output)
        if obj and model.structure:
            model.structure.write_obj(obj)
    echo(describe_training(model, labels))
    echo(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB){f' and {obj}' if obj else ''}.")


def _method_options(method: "MethodName", assignments: Iterable[str]) -> dict[str, Any]:
    """`name=value` texts as values of the types that the method's options have."""
    from aamkit.fitters import METHODS
    from aamkit.training.options import method_options

    hints = get_type_hints(METHODS[method].options)
    texts = {name.replace("-", "_"): text for name, _, text in (each.partition("=") for each in assignments)}
    values = {name: _typed(name, text, hints[name]) if name in hints else text for name, text in texts.items()}
    method_options(method, values)
    return values


def _typed(name: str, text: str, hint: Any) -> Any:
    choices: dict[str, Any] = {}
    numbers = []
    for kind in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
        if kind is str:
            return text
        values = {bool: (True, False), NoneType: (None,)}.get(kind) or get_args(kind)
        choices |= {str(value).lower(): value for value in values}
        numbers += [kind] * (kind in NUMBERS)
    if text.lower() in choices:
        return choices[text.lower()]
    for kind in numbers:
        with suppress(ValueError):
            return kind(text)
    raise OptionError(
        f"{name} cannot be {text!r}: give {' or '.join([*(NUMBERS[kind] for kind in numbers), *choices])}"
    )
