"""The .pts files of iBUG, Cootes and OpenFace, one for each image, which count pixels from 1."""

import re
from pathlib import Path

from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels
from aamkit.io.labels.records import DECIMALS, Reading, Record, as_points, at, unlike_placeholders, without_placeholders
from aamkit.io.labels.source import Source, numbers
from aamkit.io.table import format_number

FIRST_PIXEL = 1
FACE = re.compile(r"(.+)_det_\d+")  # OpenFace numbers the faces of an image so.


def read(source: Source) -> Reading:
    if source.lines and source.lines[0][1].strip().lower() in ("point", "index"):
        raise LabelError("this is an elastix point set, not an iBUG .pts file: save its pixels as CSV, headed x,y")
    header, _, rest = source.text.partition("{")
    body, closed, _ = rest.partition("}")
    count = re.search(r"n_?points\s*:\s*(\d+)", header, re.IGNORECASE)
    if not count or not closed:
        raise LabelError("a .pts file has n_points: and then its points between { and }: check that this one is whole")
    rows = []
    for line_number, line in enumerate(body.splitlines(), header.count("\n") + 1):
        if line.strip():
            with at(f"line {line_number}"):
                rows.append(numbers(line))
    if len(rows) != int(count[1]):
        raise LabelError(f"n_points is {count[1]}, but {len(rows)} points follow: correct the count")
    face = FACE.fullmatch(source.path.stem)
    return Reading([Record(face and face[1], "", without_placeholders(as_points(rows)) - FIRST_PIXEL)])


def write(labels: Labels, path: Path) -> str:
    if len(labels) > 1:
        raise LabelError(f"a .pts file holds one object, and this image has {len(labels)}: write COCO (.json)")
    if not labels[0].present.all():
        raise LabelError("a .pts file cannot hold missing points: write COCO (.json), TPS or CSV")
    points = unlike_placeholders(labels[0].points + FIRST_PIXEL)
    rows = [" ".join(format_number(value, DECIMALS) for value in point) for point in points.tolist()]
    return "\n".join(["version: 1", f"n_points: {len(rows)}", "{", *rows, "}", ""])
