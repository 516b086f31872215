"""StereoMorph's shapes files, one for each image: blocks of tab-separated rows between tags."""

import re

from aamkit.core.errors import LabelError
from aamkit.core.labels import Spacing
from aamkit.core.types import Array
from aamkit.io.labels.records import Reading, Record, Trace, as_points, at, by_name
from aamkit.io.labels.source import Source, number

MATRIX = re.compile(r"<([^<>/\n]+?) type=matrix([^<>]*)>([^<]*)")


def recognises(source: Source) -> bool:
    return b"<shapes" in source.data[:1024].lower()


def read(source: Source) -> Reading:
    if "</shapes>" not in source.text.lower():
        raise LabelError("it does not end with </shapes>: check that it is whole")
    landmarks, curves = _block(source, "landmarks.pixel"), _block(source, "curves.pixel")
    if not (landmarks or curves) and _block(source, "landmarks"):
        raise LabelError("it has no landmarks.pixel, as a 3D reconstruction has none: give the 2D shapes files")
    if "type=array" in landmarks.partition(">")[0] or "type=list" in curves.partition(">")[2]:
        raise LabelError("it holds several views or frames: digitise each image by itself")
    with at("landmarks.pixel"):
        match = MATRIX.match(landmarks)
        names, points = _matrix(*match.groups()[1:]) if match else ([], as_points([]))
    with at("curves.pixel"):
        traces = {name: Trace(_matrix(traits, rows)[1]) for name, traits, rows in MATRIX.findall(curves)}
    scale, unit = (_block(source, tag).partition(">")[2].strip() for tag in ("scaling", "scaling.units"))
    spacing = Spacing(size, size, unit if unit not in ("", "NA") else "units") if (size := number(scale)) > 0 else None
    named = by_name(zip(names, points, strict=True), "each specimen its own image") if names else points
    return Reading([Record(None, "", named, spacing=spacing, traces=traces)], from_one=True)


def _block(source: Source, tag: str) -> str:
    """From a tag up to its closing one."""
    start = re.search(rf"<{re.escape(tag)}\s", source.text)
    return source.text[start.start() :].partition(f"</{tag}>")[0] if start else ""


def _matrix(traits: str, text: str) -> tuple[list[str], Array]:
    """The rows' names, if they have any, and their points."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]["colnames=TRUE" in traits :]
    if (count := re.search(r"nrow=(\d+)", traits)) and int(count[1]) != len(lines):
        raise LabelError(f"nrow is {count[1]}, but {len(lines)} rows follow: correct the count")
    columns = 3 if "ncol=3" in traits else 2
    rows = [line.rsplit(maxsplit=columns) for line in lines]
    named = "rownames=TRUE" in traits
    return [row[0] for row in rows if named], as_points([[number(cell) for cell in row[named:]] for row in rows])
