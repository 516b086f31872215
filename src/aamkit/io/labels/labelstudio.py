"""Label Studio's JSON and JSON-MIN exports, in percent of the image. A point's `parentID` names its object's box."""

import re
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.io.images import SUFFIXES
from aamkit.io.labels import shapes
from aamkit.io.labels.records import CORNER, Reading, Record, as_points, as_size, at
from aamkit.io.labels.shapes import Shape
from aamkit.io.labels.source import Source

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Put before the name of each uploaded file.
LOCAL_FILES = "?d="
MEND = "drag each object's points under its rectangle in the list of regions"

Entry = dict[str, Any]


def recognises(source: Source) -> bool:
    first = source.json[0] if isinstance(source.json, list) and source.json else source.json
    return isinstance(first, dict) and (isinstance(first.get("data"), dict) or "annotation_id" in first)


def read_polygons(source: Source) -> Reading:
    return read(source, None)


def read(source: Source, mend: str | None = MEND) -> Reading:
    found: dict[object, list[Record]] = {}
    for index, task in enumerate(source.json if isinstance(source.json, list) else [source.json], 1):
        with at(where := f"task {index}"):
            name, regions = _image(task.get("data", task)), _regions(task)
            size = as_size(regions[0].get("original_width"), regions[0].get("original_height")) if regions else None
            parents = {region.get("parentID") for region in regions} - {None}
            drawn = [_shape(region, size, parents) for region in regions]
            alias = [UPLOAD_PREFIX.sub("", PurePosixPath(name).name)]
            axes: Any = "pixels" if size else "fractions from corner"
            # JSON-MIN repeats a task for each of its annotations.
            found[task.get("id", index), name] = [
                Record(name, where, size=size, aliases=alias, axes=axes, **fields)
                for fields in shapes.objects(drawn, mend)
            ]
    return Reading([record for records in found.values() for record in records])


def _image(data: Entry) -> str:
    """The path in the first address that names an image."""
    for address in (value.strip() for value in data.values() if isinstance(value, str)):
        path = address.partition(LOCAL_FILES)[2] or (urlsplit(address).path if "://" in address else address)
        if path.lower().endswith(SUFFIXES):
            return unquote(path)
    raise LabelError("none of its data names an image: export a project of images as JSON")


def _regions(task: Entry) -> list[Entry]:
    """The regions of the task's ground truth, or else of its last annotation. Predictions are passed over."""
    if "data" not in task:
        values = [value for each in task.values() if isinstance(each, list) for value in each]
        return [
            value | {"value": value} for value in values if isinstance(value, dict) and {"x", "points"} & set(value)
        ]
    done = [each for each in task.get("annotations") or task.get("completions") or () if not each.get("was_cancelled")]
    done.sort(key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at") or "")))
    regions: dict[object, Entry] = {}
    for index, result in enumerate(done[-1]["result"] if done else ()):
        if {"x", "points"} & set(result.get("value", ())):  # A region's shape and its label may be two results.
            before = regions.get(key := result.get("id", index), {"value": {}})
            regions[key] = before | result | {"value": before["value"] | result["value"]}
    return list(regions.values())


def _shape(region: Entry, size: tuple[int, int] | None, parents: set[object]) -> Shape:
    value = region["value"]
    name = next((str(names[0]) for key, names in value.items() if key.endswith("labels") and names), "")
    group = region.get("parentID") or (region["id"] if region.get("id") in parents else "")
    kind: Any = "polygon" if "points" in value else "box" if "height" in value else "point"
    if "radiusX" in value or (kind == "box" and value.get("rotation")):
        kind = "other"
    percent = as_points(value.get("points") or [[value["x"], value["y"]]])
    if kind == "box":
        percent = np.vstack([percent, np.add(percent, (float(value["width"]), float(value["height"])))])
    return Shape(kind, name, percent / 100 * size - CORNER if size else percent / 100, str(group))
