"""OpenFace's tables, one for each image or video. `x_0` and `y_0` are pixels, while `X_0` is in millimetres."""

import re
from itertools import count, takewhile

from aamkit.core.errors import LabelError
from aamkit.io.labels.plain import cell_points
from aamkit.io.labels.records import Reading, Record, at
from aamkit.io.labels.source import Source, number

FIRST_FRAME = 1
FIRST_X = re.compile(rb"(?i)\bx_0\b")
LEADING = ({"face", "confidence"}, {"frame", "timestamp", "confidence", "success"})


def recognises(source: Source) -> bool:
    start = set(re.findall(r"\w+", source.data[:1024].decode("latin-1").lower()))
    return any(words <= start for words in LEADING) and "found" not in start and bool(FIRST_X.search(source.data))


def read(source: Source) -> Reading:
    header = source.sheet.rows[0]
    cells = list(enumerate(header.cells))
    # If the headings have lost their case, the pixels are the first of two alike.
    columns = {cell.lower(): i for i, cell in reversed(cells) if cell[1:2] != "_" or header.cells.count(cell) > 1}
    columns |= {cell: index for index, cell in reversed(cells)}
    names = list(takewhile(lambda name: f"x_{name}" in columns, map(str, count())))
    if not names:
        raise LabelError("it has no columns x_0 and y_0: run OpenFace with -2Dfp")
    rows, found, image = source.sheet.body(header), [], _input(source)
    chosen = [columns[f"{axis}_{name}"] for name in names for axis in "xy"]
    for (line, row), points in zip(rows, cell_points(source.sheet.ungrouped(rows, chosen)), strict=True):
        with at(where := f"line {line}"):
            points = points[: 0 if "success" in columns and not number(row[columns["success"]]) else None]
            if "frame" in columns:
                face = row[columns["face_id"]] if "face_id" in columns else None
                frame = int(number(row[columns["frame"]])) - FIRST_FRAME
                found.append(Record(None, where, points, frame=frame, individual=face))
            else:
                found.append(Record(image, where, points))
    return Reading(found, names)


def _input(source: Source) -> str | None:
    """The image that OpenFace notes as its input. The one that it saves beside the table has the points drawn on it."""
    details = source.path.with_name(f"{source.path.stem}_of_details.txt")
    stated = re.findall(r"^Input(?: full path)?:(.+)", Source(details).text, re.MULTILINE) if details.is_file() else []
    return stated[-1].strip() if stated else None
