"""ImageJ's selections: a .roi file or the ROI Manager's .zip, named after its image. They are always in pixels."""

import re
import struct
from typing import Any

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.io.images import SUFFIXES
from aamkit.io.labels import shapes
from aamkit.io.labels.cells import unpacked
from aamkit.io.labels.records import CORNER, Reading, Record
from aamkit.io.labels.shapes import Shape
from aamkit.io.labels.source import Source

AUTOMATIC_NAME = re.compile(r"[\d-]*-[\d-]*")  # The ROI Manager names a selection after its place.
KINDS: dict[str, Any] = {"POINT": "point", "RECT": "box", "POLYLINE": "line", "FREELINE": "line"}
KINDS |= dict.fromkeys(("POLYGON", "FREEHAND", "TRACED"), "polygon")


def recognises(source: Source) -> bool:
    return source.path.suffix.lower() == ".roi" or b".roi" in source.data


def read(source: Source) -> Reading:
    """A selection of several points is an object, and single points together are one. So is a lone polygon."""
    drawn = _shapes(source)
    if not any(shape.kind == "point" or shape.is_curve for shape in drawn):
        drawn = [_closed(shape, number) for number, shape in enumerate(drawn, 1)]
    runs = [shape for shape in drawn if shape.kind == "point" and len(shape.points) > 1]
    if len(runs) > 1:
        images = [run.name if run.name.lower().endswith(SUFFIXES) else None for run in runs]
        records = [
            Record(image, f"selection {number}", run.points, aliases=[run.name] * bool(run.name))
            for number, (run, image) in enumerate(zip(runs, images, strict=True), 1)
        ]
        return Reading(records, from_one=True)
    marks = [each for shape in drawn for each in _points(shape)]
    mend = "save each object as one selection of several points"
    return Reading([Record(None, "", **shapes.fields(group, mend)) for group in shapes.grouped(marks)], from_one=True)


def read_polygons(source: Source) -> Reading:
    return Reading([Record(None, "", **shapes.polygons(_shapes(source)))])


def _points(shape: Shape) -> list[Shape]:
    if shape.kind != "point" or len(shape.points) == 1:
        return [shape]
    return [Shape("point", "", point[None]) for point in shape.points]


def _closed(shape: Shape, number: int) -> Shape:
    if shape.kind != "polygon":
        return shape
    return Shape("line", f"curve{number}", np.vstack([shape.points, shape.points[:1]]))


def _shapes(source: Source) -> list[Shape]:
    from roifile import ImagejRoi

    parts = unpacked(source.data, r"(.*/)?[^./][^/]*\.roi") if source.data.startswith(b"PK") else [source.data]
    try:
        selections = [ImagejRoi.frombytes(part) for part in parts]
    except (struct.error, RuntimeError) as error:
        raise LabelError("it is damaged, or not a selection of ImageJ's: save it again") from error
    if len({(each.position, each.z_position, each.t_position) for each in selections} - {(0, 0, 0)}) > 1:
        raise LabelError("the points lie on several slices of a stack: save each slice and its selections apart")
    found, lines = [], 0
    for each in selections:
        kind: Any = "other" if each.composite else KINDS.get(each.roitype.name, "other")
        name = "" if AUTOMATIC_NAME.fullmatch(each.name) or len(selections) == 1 else each.name
        lines += kind == "line"
        # Points and lines run through the centres of pixels, and areas along their edges.
        points = (
            np.array(each.coordinates(), float) - CORNER * (kind in ("box", "polygon")) if kind != "other" else None
        )
        if points is not None and len(points):
            found.append(Shape(kind, name or f"curve{lines}" * (kind == "line"), points))
    return found
