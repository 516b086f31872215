"""LabelMe's JSON, one file for each image. Shapes with the same `group_id` are one object."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.labels import Labels
from aamkit.core.types import Array
from aamkit.io.labels import records
from aamkit.io.labels.records import CORNER, DECIMALS, Reading, Record, as_box, as_points, as_size, at, by_name
from aamkit.io.labels.source import Source

# LabelMe keeps keys that it does not know. These hold the landmarks' order and edges, for which it has no place.
NAMES, EDGES = "landmarkNames", "landmarkEdges"

Shapes = list[dict[str, Any]]


def recognises(source: Source) -> bool:
    return isinstance(source.json, dict) and "shapes" in source.json


def read(source: Source) -> Reading:
    def fields(shapes: Shapes) -> dict[str, Any]:
        named = ((label, points.reshape(2)) for label, points in _of_type(shapes, "point"))
        corners = [points for _, points in _of_type(shapes, "rectangle")]
        box = as_box([*corners[0].min(axis=0), *np.ptp(corners[0], axis=0)]) if len(corners) == 1 else None
        return {"points": by_name(named, "each object its own group_id"), "box": box}

    found = _records(source, fields)
    if any(record.points for record in found) and not source.json.get(NAMES):
        found = [record for record in found if record.points]
    edges = [(int(a), int(b)) for a, b in source.json.get(EDGES, ())]
    return Reading(found, [str(name) for name in source.json.get(NAMES, ())], edges)


def read_polygons(source: Source) -> Reading:
    return Reading(_records(source, lambda shapes: {"extra": {"polygons": _of_type(shapes, "polygon")}}))


def write(labels: Labels, path: Path) -> str:
    [(first, objects)] = records.per_image(labels)
    shapes: Shapes = []
    for index, label in enumerate(objects, 1):
        drawn = [(labels.names[i], "point", label.points[i : i + 1]) for i in label.present.nonzero()[0]]
        if label.box:
            drawn.append(("box", "rectangle", np.reshape(label.box, (2, 2)).cumsum(axis=0)))
        for name, kind, points in drawn:
            shape = {"label": name, "points": np.round(points + CORNER, DECIMALS).tolist(), "shape_type": kind}
            shapes.append(shape | {"group_id": index if len(objects) > 1 else None, "description": "", "flags": {}})
    width, height = records.known_size(first) or (None, None)
    image = {"imagePath": records.relative_image(first, path), "imageData": None}
    size = {"imageHeight": height, "imageWidth": width}
    document: dict[str, Any] = {"version": "5.0.1", "flags": {}, "shapes": shapes, **image, **size}
    return json.dumps(document | {NAMES: labels.names, EDGES: labels.edges}, indent=2, default=int) + "\n"


def _of_type(shapes: Shapes, kind: str) -> list[tuple[str, Array]]:
    chosen = (shape for shape in shapes if (shape.get("shape_type") or "polygon").strip().lower() == kind)
    return [(str(shape["label"]), as_points(shape["points"]) - CORNER) for shape in chosen]


def _records(source: Source, fields: Callable[[Shapes], dict[str, Any]]) -> list[Record]:
    groups: dict[str, Shapes] = {}
    for shape in source.json["shapes"]:
        groups.setdefault("" if shape.get("group_id") is None else f"group {shape['group_id']}", []).append(shape)
    image = (source.json.get("imagePath") or "").strip() or None
    size = as_size(source.json.get("imageWidth"), source.json.get("imageHeight"))
    found = []
    for where, shapes in (groups or {"": []}).items():
        with at(where or "shapes"):
            found.append(Record(image, where, size=size, **fields(shapes)))
    return found
