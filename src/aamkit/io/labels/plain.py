"""Plain tables: a row for each object (wide) or for each point (long, as ImageJ's tables are)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels, Spacing
from aamkit.core.limits import check_points
from aamkit.core.types import Array, Box
from aamkit.io.images import SUFFIXES
from aamkit.io.labels import columns, records
from aamkit.io.labels.cells import Row, number
from aamkit.io.labels.columns import LANDMARK_HEADERS, column, header_key
from aamkit.io.labels.records import HIDDEN, VISIBLE, Reading, Record, as_box, as_points, at, by_name, kept
from aamkit.io.labels.source import Source
from aamkit.io.table import format_row

# Headers, best first, in lower case and without spaces or punctuation.
IMAGE_HEADERS = ("image", "imagename", "imagefile", "imagepath", "file", "filename", "path", "img", "photo")
VIDEO_HEADERS = ("video", "videopath", "videofile", "videoname")
FRAME_HEADERS = ("frame", "frameidx", "frameindex", "framenumber", "frameno", "frameid")
SPECIMEN_HEADERS = ("imageid", "specimen", "specimenid", "sample", "sampleid", "frame")
INDIVIDUAL_HEADERS = ("individual", "track", "animal")
OBJECT_HEADERS = ("object", "objectid", "instance", *INDIVIDUAL_HEADERS)
BOX_HEADERS = ("box_left", "box_top", "box_width", "box_height")
SPACING_HEADERS = ("pixel_width", "pixel_height", "unit")
# ImageJ adds the name of a selection after a colon.
IMAGE_NAME = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))})(?:#\d+)?|.*\.\w+#\d+)(?::.*)?", re.IGNORECASE)


def read(source: Source) -> Reading:
    """`extra["csv"]` keeps an object's other columns, except in aamkit's own results."""
    header = source.sheet.rows[0]
    rows, keys = source.sheet.body(header), [header_key(cell) for cell in header.cells]
    fitted = {"found", "confidence"} <= set(keys)
    with at(f"line {header.line}"):
        landmarks = columns.landmark_columns(header.cells, fitted)
    check_points(len(rows), len(landmarks))
    coordinates = [index for pair in landmarks.values() for index in pair]
    shapes = np.reshape(cell_points(source.sheet.ungrouped(rows, coordinates), False), (len(rows), len(landmarks), 2))
    box = columns.box_columns(keys, landmarks)
    if corners := columns.box_corners(list(landmarks), shapes):
        names = [name for index, name in enumerate(landmarks) if index in corners]
        box = columns.BoxColumns([coordinates[2 * index + axis] for index in corners for axis in (0, 1)], True)
        landmarks, shapes = {n: c for n, c in landmarks.items() if n not in names}, np.delete(shapes, corners, axis=1)
    seen = columns.beside(keys, list(landmarks), columns.VISIBILITY, rows)
    scores = columns.beside(keys, list(landmarks), columns.LIKELIHOOD, rows)
    spacing = [index for each in SPACING_HEADERS if (index := column(keys, [each])) is not None]
    used = {*coordinates, *spacing * (len(spacing) == 3)}.union(*(each.columns for each in (seen, scores, box) if each))
    others = [index for index in range(len(rows[0].cells) if rows else 0) if index not in used]
    long = list(landmarks) == [""]
    image, frame = _image_columns(keys, rows, others, fitted, long)
    individual = column(keys, INDIVIDUAL_HEADERS + ("object",) * (frame is not None))
    carried = [i for i in others if i not in (image, frame, individual) and keys[i] and not fitted]
    imagej = long and {"X", "Y"} <= set(header.cells)
    axes: Any = "pixels" if fitted else "calibrated" if imagej else "table"
    flags = seen.values if seen else np.ones(shapes.shape[:2])
    likelihoods = scores.values.clip(0, 1) if scores else np.empty((len(rows), 0))
    occluded = (flags == HIDDEN) & (flags == VISIBLE).any()

    found = []
    for row, points, flag, hidden, likelihood in zip(rows, shapes, flags, occluded, likelihoods, strict=True):
        cells = row.cells
        with at(where := f"line {row.line}"):
            lost = (flag == 0) | (fitted and not columns.truth(cells[keys.index("found")]) > 0)
            points = np.where(lost[:, None], np.nan, records.without_placeholders(points))
            name = None if image is None else cells[image]
            remark = not any(cells[1:]) and is_remark(cells[0]) if long or frame is not None else is_remark(name or "")
            if np.isnan(points).all() and remark:
                continue
            record = Record(
                name,
                where,
                points,
                _box(cells, box),
                _spacing([cells[index] for index in spacing]),
                extra={"csv": {"columns": {header.cells[index]: cells[index] for index in carried}}},
                axes=axes,
                likelihood=likelihood if np.isfinite(likelihood).any() else None,
                occluded=hidden if hidden.any() else None,
                individual=None if individual is None else cells[individual] or None,
            )
            if frame is not None:
                at_frame = int(number(cells[frame]))
                record = (
                    replace(record, image=f"{name}#{at_frame}") if name else replace(record, image=None, frame=at_frame)
                )
            found.append((row, record))
    if long:
        return Reading(_long([key if i != image else "" for i, key in enumerate(keys)], found), from_one=imagej)
    return Reading([record for _, record in found], list(landmarks))


def write(labels: Labels, path: Path) -> str:
    boxes, spacings = any(label.box for label in labels), any(label.spacing for label in labels)
    named = any(label.individual for label in labels)
    scored = any(label.likelihood is not None for label in labels)
    flagged = any(label.occluded is not None and label.occluded.any() for label in labels)
    parts = ["x", "y", *["visibility"] * flagged, *["likelihood"] * scored]
    header = ["image", *["individual"] * named, *(f"{name}_{part}" for name in labels.names for part in parts)]
    header += [*BOX_HEADERS * boxes, *SPACING_HEADERS * spacings]
    others = dict.fromkeys(key for label in labels for key in kept([label], "csv", "columns", ()) if key not in header)
    lines = [format_row([*header, *others])]
    for label in labels:
        values = [*records.unlike_placeholders(label.points).T, *[records.visibility(label)] * flagged]
        if scored:
            values.append(np.full(len(labels.names), np.nan) if label.likelihood is None else label.likelihood)
        cells = [records.relative_image(label, path), *[label.individual] * named, *np.ravel(values, "F").tolist()]
        cells += [*(label.box or (None,) * 4) * boxes, *(label.spacing or (None,) * 3) * spacings]
        stated = kept([label], "csv", "columns", {})
        lines.append(format_row([*cells, *(_as_read(stated.get(key, "")) for key in others)]))
    return "".join(lines)


def cell_points(rows: Sequence[Row], placeholders: bool = True) -> list[Array]:
    """Each row of x, y, x, y... as (L, 2). With `placeholders`, a pair such as 0,0 is missing."""
    shapes = []
    for line, cells in rows:
        with at(f"line {line}"):
            points = as_points(np.reshape([number(cell) for cell in cells], (-1, 2)).tolist())
            shapes.append(records.without_placeholders(points) if placeholders else points)
    return shapes


def is_remark(name: str) -> bool:
    """Whether a row that has no coordinates is a footnote, and not an image that awaits its points."""
    return not IMAGE_NAME.fullmatch(name) and (" " in name or not re.match(r"[./\\]*\w", name))


def _image_columns(
    keys: list[str], rows: list[Row], others: list[int], fitted: bool, long: bool
) -> tuple[int | None, int | None]:
    """The column that names the image or the video, and the one that numbers the video's frames."""
    image = column(keys, ("path",) * fitted + IMAGE_HEADERS)
    if image is None:
        image = next((c for c in others if any(IMAGE_NAME.fullmatch(row.cells[c]) for row in rows[:20])), None)
    frame = column(keys, FRAME_HEADERS)
    numbered = frame is not None and all(re.fullmatch(r"\d+(\.0*)?|", row.cells[frame]) for row in rows[:20])
    if numbered and (image is None or not any(_is_image_name(row.cells[image]) for row in rows[:20])):
        return column(keys, VIDEO_HEADERS) if image is None else image, frame
    if image is None:
        image = column(keys, SPECIMEN_HEADERS + ("id", "name", "label") * (not long))
    if image is None and long and (index := column(keys, ("id",))) is not None:
        image = index if len({row.cells[index] for row in rows}) < len(rows) else None  # Else it numbers the rows.
    if image is None and not long and len(rows) > 1 and not others:
        raise LabelError("no column names the images: add one, headed image")
    unnamed = image is None and not long and others and (len(rows) > 1 or keys[others[0]] != "count")
    return others[0] if unnamed else image, None


def _is_image_name(name: str) -> bool:
    """Whether a name has the extension of an image, or none."""
    return bool(IMAGE_NAME.fullmatch(name)) or not re.search(r"\.[a-z]\w{1,3}$", name, re.IGNORECASE)


def _box(cells: list[str], box: columns.BoxColumns | None) -> Box | None:
    if box is None:
        return None
    left, top, across, down = (number(cells[index]) for index in box.columns)
    return as_box([left, top, across - left * box.corners, down - top * box.corners])


def _spacing(cells: list[str]) -> Spacing | None:
    return Spacing(number(cells[0]), number(cells[1]), cells[2]) if len(cells) == 3 and cells[0] else None


def _as_read(cell: str) -> object:
    """A negative number stays a number, where other text that starts so is made safe for spreadsheets."""
    return float(cell) if re.fullmatch(r"-\d+(\.\d+)?", cell) else cell


def _long(keys: list[str], rows: list[tuple[Row, Record]]) -> list[Record]:
    """Join the records of single points into objects."""
    landmark, instance = column(keys, (*LANDMARK_HEADERS, "name")), column(keys, (*OBJECT_HEADERS, "slice"))
    objects: dict[tuple[str | None, int | None, str], list[tuple[Row, Record]]] = {}
    for row, record in rows:
        name = match[1] if (match := IMAGE_NAME.fullmatch(record.image or "")) else record.image
        objects.setdefault((name, record.frame, "" if instance is None else row.cells[instance]), []).append(
            (row, record)
        )
    if instance is not None and keys[instance] == "slice" and len(objects) > len({key[:2] for key in objects}):
        raise LabelError("the points lie on several slices of a stack: save each slice as an image, and name it here")
    joined = []
    for (name, _, _), members in objects.items():
        first, parts = members[0][1], [record for _, record in members]
        points: Any = np.concatenate([np.asarray(part.points) for part in parts])
        if landmark is not None:
            with at(first.where):
                named = zip((row.cells[landmark] for row, _ in members), points, strict=True)
                points = by_name(named, "tell objects apart in a column headed object")
        scores = np.array([np.nan if part.likelihood is None else part.likelihood[0] for part in parts])
        hidden = np.array([part.occluded is not None for part in parts])
        stated = [part.extra["csv"]["columns"] for part in parts]
        shared = {k: v for k, v in stated[0].items() if all(each[k] == v for each in stated)} if len(parts) > 1 else {}
        marks = {
            "likelihood": scores if np.isfinite(scores).any() else None,
            "occluded": hidden if hidden.any() else None,
        }
        joined.append(replace(first, image=name, points=points, extra={"csv": {"columns": shared}}, **marks))  # type: ignore[arg-type]
    return joined
