"""CVAT's XML for images: skeletons, or else bare points, and polylines as curves."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from aamkit.core.curves import curve_names
from aamkit.core.errors import LabelError
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.types import Array
from aamkit.io.labels import records, shapes
from aamkit.io.labels.records import CORNER, DECIMALS, Reading, Record, as_points, as_size, at, kept
from aamkit.io.labels.shapes import Shape
from aamkit.io.labels.source import Source, number, xml_text
from aamkit.io.table import format_number

SKETCH_MARGIN, SKETCH_SIZE = 10, 80  # CVAT draws a skeleton's template on a square of 100.
LIKELIHOOD = "likelihood"
PATH = "path"  # An image's name must be the task's. aamkit adds where the image lies, which CVAT passes over.
MEND = "group each object's"


def recognises(source: Source) -> bool:
    return source.xml.tag == "annotations"


def read(source: Source) -> Reading:
    """`extra["cvat"]` keeps the task's description, the image's id, name and other shapes, and the object's own."""
    kinds = sorted({skeleton.get("label", "") for skeleton in source.xml.iterfind("image/skeleton")})
    declared = list(source.xml.iterfind("meta//label"))
    parts = {tuple(_text(label, "name") for label in declared if _text(label, "parent") == kind) for kind in kinds}
    if len(parts) > 1:
        raise LabelError(f"it has skeletons with different points ({listed(kinds)}): export one kind at a time")
    if not kinds and any(source.xml.find(f"image/{tag}") is not None for tag in ("points", "polyline")):
        return Reading(_records(source, _bare_points), from_one=True)
    kinds = kinds[:1] or [_text(label, "name") for label in declared if _text(label, "type") == "skeleton"][:1]
    names = [_text(label, "name") for label in declared if _text(label, "parent") in kinds]
    sketch = "".join(_text(label, "svg") for label in declared if _text(label, "name") in kinds)
    return Reading(_records(source, _skeletons), names, _edges(sketch, names))


def read_polygons(source: Source) -> Reading:
    def objects(image: Element) -> list[dict[str, Any]]:
        return [shapes.polygons(group) for group in shapes.grouped(map(_shape, image.findall("polygon")))]

    return Reading(_records(source, objects))


def write(labels: Labels, path: Path) -> str:
    """CVAT puts an image whose name it does not know on the frame of its id, so only CVAT's own ids are written."""
    root, kind = Element("annotations"), records.category(labels)
    SubElement(root, "version").text = "1.1"
    meta = kept(labels, "cvat", "meta")
    known = {_text(label, "name") for label in meta.iter("label")} if meta is not None else set()
    bare = any(label.extra["cvat"].get("bare") for label in labels if "cvat" in label.extra)
    run = kept(labels, "cvat", "run")
    own_task = meta is not None and (bare or known >= {labels.names[index] for index in labels.fixed})
    root.append(deepcopy(meta) if own_task else _meta(labels, kind))
    for index, (every, objects) in enumerate(records.per_image(labels)):
        place = records.relative_image(every[0], path)
        stated = {"id": str(-1 - index), "name": every[0].extra.get("name", place)} | kept(every, "cvat", "image", {})
        image = SubElement(root, "image", stated | {PATH: place})
        if size := records.known_size(every[0]):
            image.attrib |= {"width": str(size[0]), "height": str(size[1])}
        others, placed = kept(every, "cvat", "others", []), [label for label in objects if not label.empty]
        last = max((int(each.get("group_id", 0)) for each in [*others, *_own_elements(every)]), default=0)
        for group, label in enumerate(placed, last + 1):
            image.extend(_elements(label, labels, kind, bare, run, str(group) if len(placed) > 1 else None))
        image.extend(deepcopy(others))
    return xml_text(root)


def _own_elements(objects: list[Label]) -> list[Element]:
    return [element for label in objects for element in kept([label], "cvat", "own", ())]


def _meta(labels: Labels, kind: str) -> Element:
    meta, fixed = Element("meta"), [labels.names[index] for index in labels.fixed]
    declared = SubElement(SubElement(meta, "task"), "labels")
    entries = [{"name": kind, "type": "skeleton", "svg": _sketch(labels.in_order(fixed))}] if fixed else []
    entries += [{"name": name, "type": "points", "parent": kind} for name in fixed]
    entries += [{"name": name, "type": "polyline"} for name in curve_names(labels.curves)]
    for entry in entries:
        element = SubElement(declared, "label")
        for key, value in (entry | {"attributes": ""}).items():
            SubElement(element, key).text = str(value)
    return meta


def _elements(label: Label, labels: Labels, kind: str, bare: bool, run: str | None, group: str | None) -> list[Element]:
    """One object's shapes, with the attributes that they were read with. Bare points are written back bare."""
    before = {(e.tag, e.get("label")): e for own in _own_elements([label]) for e in (own, *own.findall("points"))}
    group = next((e.get("group_id") for e in before.values() if e.get("group_id")), group)

    def element(tag: str, name: str, points: Array | None = None, **changed: str) -> Element:
        old = before.get((tag, name), Element(tag))
        source = {"source": "manual" if label.likelihood is None and "score" not in label.extra else "auto"}
        new = Element(tag, {"label": name} | source | {"occluded": "0", "z_order": "0"} | old.attrib | changed)
        new.extend(deepcopy(child) for child in old.findall("attribute") if child.get("name") != LIKELIHOOD)
        if points is not None:
            pairs = (",".join(format_number(value, DECIMALS) for value in pair) for pair in (points + CORNER).tolist())
            new.set("points", ";".join(pairs))
        return new

    # A point that is outside still needs a place, where CVAT shows it once it is switched on.
    places, marks = np.where(label.present[:, None], label.points, np.nanmean(label.points, axis=0)), []
    for i in labels.fixed:
        hidden, outside = label.occluded is not None and label.occluded[i], not label.present[i]
        mark = element("points", labels.names[i], places[i : i + 1], outside=f"{outside:d}", occluded=f"{hidden:d}")
        if label.likelihood is not None and np.isfinite(label.likelihood[i]):
            SubElement(mark, "attribute", name=LIKELIHOOD).text = format_number(float(label.likelihood[i]), 4)
        marks.append(mark)
    if run is not None and label.present[labels.fixed].all():
        marks = [element("points", run, label.points[labels.fixed])]
    elif bare:
        marks = [mark for mark in marks if mark.get("outside") == "0"]
    elif marks:
        skeleton = element("skeleton", label.extra.get("category") or kind)
        skeleton.extend(marks)
        marks = [skeleton]
    marks += [element("polyline", name, line) for name, line in shapes.polylines(label, labels)]
    for mark in marks if group and (bare or labels.curves) else ():
        mark.set("group_id", str(group))
    return marks


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _records(source: Source, objects: Callable[[Element], list[dict[str, Any]]]) -> list[Record]:
    if source.xml.find("track") is not None:
        raise LabelError('it holds tracks in a video: export it as "CVAT for images", with the images')
    found, meta = [], source.xml.find("meta")
    for index, image in enumerate(source.xml.findall("image"), 1):
        with at(where := f"image {index}"):
            name, size = image.attrib["name"], as_size(image.get("width"), image.get("height"))
            own = [Record(image.get(PATH, name), where, size=size, aliases=[name], **f) for f in objects(image) or [{}]]
        used = [element for record in own for element in record.extra.get("cvat", {}).get("own", ())]
        shared: dict[str, Any] = {
            "image": dict(image.attrib),
            "others": [child for child in image if child not in used],
        }
        shared |= {} if meta is None else {"meta": meta}
        found += [replace(r, extra={**r.extra, "cvat": shared | r.extra.get("cvat", {})}) for r in own]
    return found


def _shape(element: Element) -> Shape:
    pairs = [[number(value) for value in pair.split(",")] for pair in element.attrib["points"].split(";")]
    outside, hidden = (element.get(key, "0").lower() in ("1", "true") for key in ("outside", "occluded"))
    kind: Any = {"points": "point", "polyline": "line", "polygon": "polygon"}[element.tag]
    score = number(element.findtext(f"attribute[@name='{LIKELIHOOD}']", ""))
    points = as_points(pairs) + (np.nan if outside else -CORNER)
    return Shape(kind, element.attrib["label"], points, element.get("group_id", "0"), score, hidden, element)


def _curves(image: Element, group: str, alone: bool) -> list[Shape]:
    """The polylines of an object: those in its group, and all if it is alone in its image."""
    lines = (_shape(element) for element in image.findall("polyline"))
    return [line for line in lines if line.is_curve and (alone or line.group == group != "0")]


def _skeletons(image: Element) -> list[dict[str, Any]]:
    objects, skeletons = [], image.findall("skeleton")
    for skeleton in skeletons:
        lines = _curves(image, skeleton.get("group_id", "0"), len(skeletons) == 1)
        extra = {"category": skeleton.get("label"), "cvat": {"own": [skeleton, *(line.source for line in lines)]}}
        objects.append(shapes.fields([*map(_shape, skeleton.findall("points")), *lines], MEND) | {"extra": extra})
    return objects


def _bare_points(image: Element) -> list[dict[str, Any]]:
    """Single points are landmarks, named by their labels. A shape of several points is a whole object."""
    marks = [_shape(element) for element in image.findall("points")]
    if not any(len(mark.points) > 1 for mark in marks):
        groups = shapes.grouped([*marks, *_curves(image, "0", True)])
        return [
            shapes.fields(group, MEND) | {"extra": {"cvat": {"own": [shape.source for shape in group], "bare": True}}}
            for group in groups
        ]
    if len(kinds := {mark.name for mark in marks}) > 1:
        raise LabelError(f"it has runs of points of several kinds ({listed(kinds)}): join them in one skeleton")
    objects = []
    for mark in marks:
        lines = _curves(image, mark.group, len(marks) == 1)
        extra = {"own": [shape.source for shape in (mark, *lines)], "bare": True, "run": mark.name}
        objects.append(
            {"points": mark.points, "traces": shapes.fields(lines, MEND)["traces"], "extra": {"cvat": extra}}
        )
    return objects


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
