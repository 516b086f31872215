"""aamkit convert."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aamkit.cli.console import counted, echo, note
from aamkit.cli.options import Force, Images, PixelSpacing, YUp
from aamkit.core.errors import ImageError, OptionError


def convert(
    source: Annotated[
        Path, Argument(metavar="LABELS", help="A label file or folder; with --points, masks or polygons.")
    ],
    output: Annotated[
        Path, Argument(metavar="OUT", help="A .json, .tps, .xml, .csv, .pts, .slp or .yaml file, or a folder.")
    ],
    images: Images = None,
    format: Annotated[
        str | None, Option("--format", metavar="NAME", help="The format of LABELS, if it is not recognised.")
    ] = None,
    to: Annotated[
        str | None,
        Option("--to", metavar="NAME", help="Write coco, tps, pts, dlib, cvat, labelme, dlc, csv, yolo or sleap."),
    ] = None,
    points: Annotated[
        int | None,
        Option(
            "--points",
            min=3,
            metavar="N",
            help="Turn masks or polygons into outlines of N points, or give each curve N.",
        ),
    ] = None,
    spacing: PixelSpacing = None,
    y_up: YUp = False,
    force: Force = False,
) -> None:
    """Write labels in another format, or turn masks into outlines."""
    from aamkit.io.images import is_image
    from aamkit.io.labels import (
        holds_polygons,
        input_files,
        label_files,
        output_format,
        read_labels,
        read_polygons,
        write_labels,
    )
    from aamkit.io.masks import holds_masks, read_masks
    from aamkit.io.output import check_output, locked
    from aamkit.morphometrics.units import require_one_unit, with_spacing

    written = output_format(output, to)
    inputs = label_files(source, format)
    if not written.folder:
        check_output(output, [source, *inputs], force)
    if points is None and (is_image(source) or (not inputs and holds_masks(source))):
        raise OptionError(f"{source} holds images, not labels: to turn masks into outlines, give --points")
    if points is not None and (holds_masks(source) or holds_polygons(source, format)):
        from aamkit.shape.correspondence import corresponding_outlines

        shapes = read_masks(source, images) if holds_masks(source) else read_polygons(source, images, format)
        inputs += input_files((), shapes)
        labels = corresponding_outlines(shapes, points)
    elif not (labels := read_labels(source, images, format, y_up)).names:
        mend = "to make them from its polygons, give --points" if holds_polygons(source, format) else "place some first"
        raise OptionError(f"{source} holds no landmarks: {mend}")
    elif points is not None:
        if not labels.curves:
            raise OptionError(f"{source} holds landmarks, but no polygons or curves: leave out --points")
        labels = labels.resampled(points)
    labels = with_spacing(labels, spacing)
    if written.name == "tps":
        require_one_unit(labels.labelled(), str(output))
    with locked(output):
        write_labels(labels, output, to, inputs=[*inputs, *input_files((), labels), spacing], force=force)
    try:
        labels.require_images()
    except ImageError as error:
        note(f"Warning: {error}")
    objects, landmarks = counted(len(labels.labelled()), "object"), counted(len(labels.names), "landmark")
    echo(f"Wrote {objects} with {landmarks} to {output}, as {written.name}.")
