"""LabelMe's JSON, one file for each image. Shapes with the same `group_id`, or in one rectangle, are one object."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.curves import curve_names
from aamkit.core.labels import Label, Labels
from aamkit.core.types import Array
from aamkit.io.labels import records, shapes
from aamkit.io.labels.records import CORNER, DECIMALS, Reading, Record, as_points, as_size, at, kept
from aamkit.io.labels.shapes import Shape
from aamkit.io.labels.source import Source

# LabelMe keeps keys that it does not know. These hold what it has no place for.
NAMES, EDGES, CURVES, SCORE, OCCLUDED = "landmarkNames", "landmarkEdges", "landmarkCurves", "score", "occluded"
KINDS = {"point": "point", "rectangle": "box", "linestrip": "line", "polygon": "polygon"} | dict.fromkeys(
    ("line", "circle", "mask", "points", "oriented_rectangle", "rotation", "quadrilateral", "cuboid"), "other"
)

Entry = dict[str, Any]


def recognises(source: Source) -> bool:
    return isinstance(source.json, dict) and "shapes" in source.json


def read(source: Source) -> Reading:
    """`extra["labelme"]` keeps the rest of the document, the shapes that are no part of an object, and its own."""
    drawn, objects, used = _shapes(source), [], set[Shape]()
    document = {key: value for key, value in source.json.items() if key not in ("shapes", "imageData", CURVES)}
    shared: Entry = {"document": document}
    for group in shapes.grouped(drawn):
        with at(f"group {group[0].group}" if group[0].group else "shapes"):
            fields = shapes.fields(group, "each object its own group_id")
        boxes = [s for s in group if s.kind == "box" and fields["box"] and tuple(s.points.min(0)) == fields["box"][:2]]
        own = [shape for shape in group if shape.kind == "point" or shape.is_curve] + boxes[:1]
        if own:
            objects.append(fields | {"extra": own})
    found = []
    for each in objects if source.json.get(NAMES) else shapes.with_points(objects):
        used.update(each["extra"])
        entries = {(shape.kind, shape.name.strip() * (shape.kind != "box")): shape.source for shape in each["extra"]}
        found.append({**each, "extra": {"labelme": shared | {"shapes": entries, "others": []}}})
    found = found or [{"extra": {"labelme": shared | {"others": []}}}]
    found[0]["extra"]["labelme"]["others"] += [shape.source for shape in drawn if shape not in used]
    edges = [(int(a), int(b)) for a, b in source.json.get(EDGES, ())]
    names, curves = [str(name) for name in source.json.get(NAMES, ())], records.as_curves(source.json.get(CURVES, ()))
    return Reading(_records(source, found), names, edges, curves)


def read_polygons(source: Source) -> Reading:
    return Reading(_records(source, shapes.objects(_shapes(source), None)))


def write(labels: Labels, path: Path) -> str:
    [(every, objects)] = records.per_image(labels)
    others = [shape for label in every for shape in kept([label], "labelme", "others", ())]
    before = [kept([label], "labelme", "shapes", {}) for label in objects]
    groups = [next((shape.get("group_id") for shape in each.values()), None) for each in before]
    if len(objects) > 1 and len(set(groups) - {None}) < len(objects):
        last = max((shape["group_id"] for shape in others if isinstance(shape.get("group_id"), int)), default=0)
        groups = list(range(last + 1, last + 1 + len(objects)))
    drawn = []
    for label, entries, group in zip(objects, before, groups, strict=True):
        for name, kind, points, marks in _drawing(label, labels):
            stated = entries.get((KINDS[kind], name * (kind != "rectangle")), {})
            shape = {"label": name, "description": "", "flags": {}} | {k: v for k, v in stated.items() if k != SCORE}
            places = np.round(points + CORNER, DECIMALS).tolist()
            drawn.append(shape | {"points": places, "shape_type": kind, "group_id": group} | marks)
    width, height = records.known_size(every[0]) or (None, None)
    document = {"version": "5.0.1", "flags": {}} | kept(every, "labelme", "document", {}) | {"shapes": drawn + others}
    document |= {"imagePath": records.relative_image(every[0], path), "imageData": None}
    document |= {"imageHeight": height, "imageWidth": width, NAMES: labels.names, EDGES: labels.edges}
    document |= {CURVES: records.stored_curves(labels.curves)} if labels.curves else {}
    return json.dumps(document, indent=2, default=int) + "\n"


def _drawing(label: Label, labels: Labels) -> Iterator[tuple[str, str, Array, Entry]]:
    """The name, type, points and further keys of each of an object's shapes."""
    lines = {name: line for name, line in shapes.polylines(label, labels) if len(line) > 2}
    named = zip(curve_names(labels.curves), labels.curves, strict=True)
    for index in sorted(set(label.present.nonzero()[0]).difference(*(c.indices for n, c in named if n in lines))):
        marks: Entry = {OCCLUDED: True} if label.occluded is not None and label.occluded[index] else {}
        if label.likelihood is not None and np.isfinite(label.likelihood[index]):
            marks[SCORE] = round(float(label.likelihood[index]), 4)
        yield labels.names[index], "point", label.points[index : index + 1], marks
    yield from ((name, "linestrip", line, {}) for name, line in lines.items())
    if label.box:
        yield "box", "rectangle", np.reshape(label.box, (2, 2)).cumsum(axis=0), {}


def _shapes(source: Source) -> list[Shape]:
    found = []
    for index, shape in enumerate(source.json["shapes"], 1):
        with at(f"shape {index}"):
            kind = shapes.kind_of(shape.get("shape_type") or "polygon", KINDS)
            points = as_points(shape["points"] if kind != "other" else []) - CORNER
            points = points.reshape(1, 2) if kind == "point" else points
            group = "" if shape.get("group_id") is None else str(shape["group_id"])
            score, hidden = np.nan if shape.get(SCORE) is None else float(shape[SCORE]), shape.get(OCCLUDED) is True
            found.append(Shape(kind, str(shape["label"]), points, group, score, hidden, shape))
    return found


def _records(source: Source, objects: Sequence[Mapping[str, Any]]) -> list[Record]:
    image = (source.json.get("imagePath") or "").strip() or None
    size = as_size(source.json.get("imageWidth"), source.json.get("imageHeight"))
    return [Record(image, f"object {n}" * (len(objects) > 1), size=size, **each) for n, each in enumerate(objects, 1)]
