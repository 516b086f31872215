"""Plain CSV: a row for each object (wide) or for each point (long, as ImageJ's tables are)."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels, Spacing
from aamkit.core.limits import check_points
from aamkit.core.types import Array
from aamkit.io.images import SUFFIXES
from aamkit.io.labels.records import Reading, Record, as_box, as_points, at, by_name, relative_image
from aamkit.io.labels.sheet import Row, coordinate_columns
from aamkit.io.labels.source import Source, number
from aamkit.io.table import format_row

# Headers, best first, in lower case and without spaces or punctuation.
IMAGE_HEADERS = ("image", "imagename", "imagefile", "imagepath", "file", "filename", "path", "img", "photo")
SPECIMEN_HEADERS = ("imageid", "specimen", "specimenid", "sample", "sampleid", "frame")
LANDMARK_HEADERS = ("landmark", "landmarkid", "lm", "point", "pointid", "keypoint", "bodypart", "part", "coordid")
OBJECT_HEADERS = ("object", "objectid", "individual", "instance", "animal")
BOX_HEADERS = ("box_left", "box_top", "box_width", "box_height")
SPACING_HEADERS = ("pixel_width", "pixel_height", "unit")
IMAGE_NAME = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::.*)?", re.IGNORECASE)  # ImageJ adds :ROI.


def read(source: Source) -> Reading:
    header = source.sheet.rows[0]
    rows = source.sheet.body(header)
    keys = [_key(cell) for cell in header.cells]
    with at(f"line {header.line}"):
        landmarks = _landmarks(header.cells, fitted="found" in keys)
    check_points(len(rows), len(landmarks))
    coordinates = [column for pair in landmarks.values() for column in pair]
    points = cell_points(source.sheet.ungrouped(rows, coordinates))
    others = sorted(set(range(len(rows[0].cells) if rows else 0)).difference(coordinates))
    image = _column(keys, IMAGE_HEADERS)
    if image is None:
        image = next((c for c in others if any(IMAGE_NAME.fullmatch(row.cells[c]) for row in rows[:20])), None)
    if image is None:
        image = _column(keys, SPECIMEN_HEADERS)
    if list(landmarks) == [""]:
        return _long(keys, rows, points, image)
    if image is None:
        image = _column(keys, ("id", "name", "label"))
    if image is None and len(rows) > 1 and not others:
        raise LabelError("no column names the images: add one, headed image")
    return Reading(_wide(keys, rows, points, others[0] if image is None and others else image), list(landmarks))


def write(labels: Labels, path: Path) -> str:
    boxes, spacings = any(label.box for label in labels), any(label.spacing for label in labels)
    coordinates = [f"{name}_{axis}" for name in labels.names for axis in "xy"]
    lines = [format_row(["image", *coordinates, *BOX_HEADERS * boxes, *SPACING_HEADERS * spacings])]
    for label in labels:
        box, spacing = label.box or (None,) * 4, label.spacing or (None,) * 3
        cells = [relative_image(label, path), *label.points.ravel().tolist(), *box * boxes, *spacing * spacings]
        lines.append(format_row(cells))
    return "".join(lines)


def cell_points(rows: Sequence[Row]) -> list[Array]:
    """Each row of x, y, x, y... as (L, 2)."""
    shapes = []
    for line, cells in rows:
        with at(f"line {line}"):
            shapes.append(as_points(np.reshape([number(cell) for cell in cells], (-1, 2)).tolist()))
    return shapes


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def _column(keys: list[str], headers: Sequence[str]) -> int | None:
    return next((keys.index(key) for key in map(_key, headers) if key in keys), None)


def _landmarks(header: list[str], fitted: bool) -> dict[str, tuple[int, int]]:
    """The x and y column of each landmark. Only in aamkit's own results is a z known to go with pixels."""
    landmarks, keys = {}, set(map(_key, header))
    for name, axes in coordinate_columns(header).items():
        if set(axes) == {"z"} or (name and {_key(name) + "w", _key(name) + "width"} & keys):  # As box_x with box_w.
            continue
        if "z" in axes and not fitted:
            raise LabelError("these points are 3D, with a z column: remove it if x and y are pixels in the images")
        if len(axes.get("x", ())) != 1 or len(axes.get("y", ())) != 1:
            column = header[next(iter(axes.values()))[0]]
            raise LabelError(f"the column {column!r} is repeated or has no partner: give each landmark one x and one y")
        landmarks[name] = axes["x"][0], axes["y"][0]
    if not landmarks:
        raise LabelError("no columns hold landmarks: head them as nose_x,nose_y, or keep DeepLabCut's own layout")
    # Beside plain x and y, a single other pair such as x_mm and y_mm is no object; several make x and y its centre.
    if "" in landmarks and (len(landmarks) <= 2 or keys.intersection(LANDMARK_HEADERS)):
        return {"": landmarks[""]}
    return {name: columns for name, columns in landmarks.items() if name}


def _wide(keys: list[str], rows: list[Row], shapes: list[Array], image: int | None) -> list[Record]:
    box_columns, spacing_columns = (
        [keys.index(key) for key in map(_key, headers) if key in keys] for headers in (BOX_HEADERS, SPACING_HEADERS)
    )
    records = []
    for (line, cells), points in zip(rows, shapes, strict=True):
        with at(where := f"line {line}"):
            name = None if image is None else cells[image]
            if np.isnan(points).all() and is_remark(name or ""):
                continue
            box = as_box(number(cells[c]) for c in box_columns) if len(box_columns) == 4 else None
            spacing = None
            if len(spacing_columns) == 3 and cells[spacing_columns[0]]:
                x, y, unit = (cells[c] for c in spacing_columns)
                spacing = Spacing(number(x), number(y), unit)
            records.append(Record(name, where, points, box, spacing))
    return records


def is_remark(name: str) -> bool:
    """Whether a row that has no coordinates is a footnote, and not an image that awaits its points."""
    return not IMAGE_NAME.fullmatch(name) and (" " in name or not re.match(r"[./\\]*\w", name))


def _long(keys: list[str], rows: list[Row], points: list[Array], image: int | None) -> Reading:
    free = [key if column != image else "" for column, key in enumerate(keys)]
    landmark, instance = _column(free, (*LANDMARK_HEADERS, "name")), _column(free, (*OBJECT_HEADERS, "slice"))
    if image is None and (column := _column(free, ("id",))) is not None:
        image = column if len({row.cells[column] for row in rows}) < len(rows) else None  # Else it numbers the rows.
    objects: dict[tuple[str | None, str], list[tuple[Row, Array]]] = {}
    for row, point in zip(rows, points, strict=True):
        if np.isnan(point).all() and not any(row.cells[1:]) and is_remark(row.cells[0]):
            continue
        name = None if image is None else row.cells[image]
        if name and (match := IMAGE_NAME.fullmatch(name)):
            name = match[1]
        objects.setdefault((name, "" if instance is None else row.cells[instance]), []).append((row, point[0]))
    if instance is not None and keys[instance] == "slice" and len(objects) > len({name for name, _ in objects}):
        raise LabelError("the points lie on several slices of a stack: save each slice as an image, and name it here")
    records = []
    for (name, _), members in objects.items():
        with at(where := f"line {members[0][0].line}"):
            if landmark is None:
                records.append(Record(name, where, np.array([point for _, point in members])))
            else:
                named = ((row.cells[landmark], point) for row, point in members)
                records.append(Record(name, where, by_name(named, "tell objects apart in a column headed object")))
    return Reading(records)
