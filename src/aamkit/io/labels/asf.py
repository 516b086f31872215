"""The .asf files of DTU's AAM-API, one for each image, in fractions of its width and height."""

import os
from pathlib import PureWindowsPath

from aamkit.core.errors import LabelError
from aamkit.io.labels.records import Reading, Record, as_points, at
from aamkit.io.labels.source import Source, numbers

COLUMNS = 7  # Path, type, x, y, point, joined from, joined to. Some files add three of their own.


def read(source: Source) -> Reading:
    lines = [(line_number, line.strip()) for line_number, line in source.lines if not line.lstrip().startswith("#")]
    if not lines or not lines[0][1].isdecimal():
        raise LabelError("an .asf file starts with its number of points: check the file, or give its --format")
    count, rows = int(lines[0][1]), []
    for line_number, line in lines[1 : count + 1]:
        with at(f"line {line_number}"):
            if len(line.split()) < COLUMNS:
                raise LabelError(f"a point has at least {COLUMNS} columns: correct it, or the count of {count} above")
            rows.append(numbers(line))
    rest = [line for _, line in lines[count + 1 :]]
    if len(rows) < count or len(rest) > 1:
        raise LabelError(f"it announces {count} points, and {len(lines) - 1} lines follow: correct the count")
    order = {row[4]: index for index, row in enumerate(rows)}
    edges = [(index, order[row[6]]) for index, row in enumerate(rows) if order.get(row[6], index) != index]
    points = as_points([row[2:4] for row in rows])
    # Collections have been converted to another image format without a change to these lines.
    renamed = rest and PureWindowsPath(rest[0]).stem != source.path.stem
    image = rest[0] if renamed or (rest and os.path.isfile(source.path.parent / rest[0])) else None  # noqa: PTH113
    return Reading([Record(image, "", points, axes="fractions")], edges=edges)
