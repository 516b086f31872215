"""CVAT's XML for images: skeletons, or else bare points."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels, listed
from aamkit.core.types import Array
from aamkit.io.labels import records
from aamkit.io.labels.records import CORNER, DECIMALS, Reading, Record, as_points, as_size, at, by_name
from aamkit.io.labels.source import Source, number, xml_text
from aamkit.io.table import format_number

SKETCH_MARGIN, SKETCH_SIZE = 10, 80  # CVAT draws a skeleton's template on a square of 100.


def recognises(source: Source) -> bool:
    return source.xml.tag == "annotations"


def read(source: Source) -> Reading:
    kinds = sorted({skeleton.get("label", "") for skeleton in source.xml.iterfind("image/skeleton")})
    if len(kinds) > 1:
        raise LabelError(f"it has skeletons of several kinds ({listed(kinds)}): export one kind of object at a time")
    declared = list(source.xml.iterfind("meta//label"))
    if not kinds and source.xml.find("image/points") is not None:
        return Reading(_records(source, _bare_points))
    kinds = kinds or [_text(label, "name") for label in declared if _text(label, "type") == "skeleton"][:1]
    names = [_text(label, "name") for label in declared if _text(label, "parent") in kinds]
    sketch = "".join(_text(label, "svg") for label in declared if _text(label, "name") in kinds)
    return Reading(_records(source, _skeletons), names, _edges(sketch, names))


def read_polygons(source: Source) -> Reading:
    def objects(image: Element) -> list[dict[str, Any]]:
        groups = _groups(image.findall("polygon"))
        return [{"extra": {"polygons": [(shape.get("label"), _points(shape)) for shape in group]}} for group in groups]

    return Reading(_records(source, objects))


def write(labels: Labels, path: Path) -> str:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    declared = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    kind = next(filter(None, (label.extra.get("category") for label in labels)), "object")
    fields = [{"name": kind, "type": "skeleton", "svg": _sketch(labels)}]
    for entry in fields + [{"name": name, "type": "points", "parent": kind} for name in labels.names]:
        element = SubElement(declared, "label")
        for key, value in (entry | {"attributes": ""}).items():
            SubElement(element, key).text = str(value)
    for index, (first, objects) in enumerate(records.per_image(labels)):
        image = SubElement(root, "image", id=str(index), name=records.relative_image(first, path))
        if size := records.known_size(first):
            image.attrib |= {"width": str(size[0]), "height": str(size[1])}
        for label in (label for label in objects if not label.empty):
            skeleton = SubElement(image, "skeleton", label=str(kind), source="auto", z_order="0")
            # A point that is outside still needs a place, where CVAT shows it once it is switched on.
            points = np.where(label.present[:, None], label.points, np.nanmean(label.points, axis=0)) + CORNER
            for name, point, present in zip(labels.names, points.tolist(), label.present, strict=True):
                place, outside = ",".join(format_number(value, DECIMALS) for value in point), str(int(not present))
                SubElement(skeleton, "points", label=name, source="auto", outside=outside, occluded="0", points=place)
    return xml_text(root)


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _records(source: Source, objects: Callable[[Element], list[dict[str, Any]]]) -> list[Record]:
    if source.xml.find("track") is not None:
        raise LabelError('it holds tracks in a video: export it as "CVAT for images", with the images')
    found = []
    for index, image in enumerate(source.xml.findall("image"), 1):
        with at(where := f"image {index}"):
            name, size = image.attrib["name"], as_size(image.get("width"), image.get("height"))
            found += [Record(name, where, size=size, **fields) for fields in objects(image) or [{}]]
    return found


def _points(shape: Element) -> Array:
    points = as_points([[number(value) for value in pair.split(",")] for pair in shape.attrib["points"].split(";")])
    return points + (np.nan if shape.get("outside", "0").lower() in ("1", "true") else -CORNER)


def _named(shapes: Iterable[Element]) -> dict[str, Array]:
    return by_name(((shape.attrib["label"], _points(shape).reshape(2)) for shape in shapes), "group each object's")


def _groups(shapes: Iterable[Element]) -> list[list[Element]]:
    groups: dict[str, list[Element]] = {}
    for shape in shapes:
        groups.setdefault(shape.get("group_id", "0"), []).append(shape)
    return list(groups.values())


def _skeletons(image: Element) -> list[dict[str, Any]]:
    return [
        {"points": _named(skeleton.findall("points")), "extra": {"category": skeleton.get("label")}}
        for skeleton in image.findall("skeleton")
    ]


def _bare_points(image: Element) -> list[dict[str, Any]]:
    """Single points are landmarks, named by their labels. A shape of several points is a whole object."""
    shapes = image.findall("points")
    if any(";" in shape.attrib["points"] for shape in shapes):
        if len(kinds := {shape.get("label") for shape in shapes}) > 1:
            raise LabelError(f"it has runs of points of several kinds ({listed(kinds)}): join them in one skeleton")
        return [{"points": _points(shape)} for shape in shapes]
    return [{"points": _named(group)} for group in _groups(shapes)]


def _edges(sketch: str, names: list[str]) -> list[tuple[int, int]]:
    """The lines of a skeleton's template, whose circles are its landmarks."""
    shapes = [dict(re.findall(r'data-([a-z-]{1,20})="([^"]*)"', shape)) for shape in sketch.split("<")]
    order = {name: index for index, name in enumerate(names)}
    circles = [shape for shape in shapes if "node-id" in shape]
    nodes = {circle["node-id"]: order.get(circle.get("label-name", ""), i) for i, circle in enumerate(circles)}
    lines = [(shape.get("node-from"), shape.get("node-to")) for shape in shapes]
    return [(nodes[a], nodes[b]) for a, b in lines if a in nodes and b in nodes and names]


def _sketch(labels: Labels) -> str:
    """The skeleton's template, drawn from the most complete label."""
    points = max(labels, key=lambda label: int(label.present.sum())).points
    if np.isfinite(points).any():
        points = points - np.nanmin(points, axis=0)
        points = points * SKETCH_SIZE / (np.nanmax(points) or 1)
    places = [(f"{x:.2f}", f"{y:.2f}") for x, y in np.nan_to_num(points) + SKETCH_MARGIN]
    shapes = []
    for a, b in labels.edges:
        ends = dict(zip(("x1", "y1", "x2", "y2"), places[a] + places[b], strict=True))
        data = {"data-type": "edge", "data-node-from": str(a + 1), "data-node-to": str(b + 1)}
        shapes.append(Element("line", ends | data, stroke="black"))
    for node, (name, (x, y)) in enumerate(zip(labels.names, places, strict=True), 1):
        data = {"data-type": "element node", "data-element-id": str(node), "data-node-id": str(node)}
        shapes.append(Element("circle", data | {"data-label-name": name}, r="0.75", cx=x, cy=y))
    return "".join(tostring(shape, encoding="unicode", short_empty_elements=False) for shape in shapes)
