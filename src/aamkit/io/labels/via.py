"""The VGG Image Annotator, versions 1 and 2: its project, and its annotations as JSON or CSV."""

import json
import re
from typing import Any

from aamkit.core.errors import LabelError
from aamkit.io.labels import shapes
from aamkit.io.labels.columns import LANDMARK_HEADERS, header_key
from aamkit.io.labels.plain import OBJECT_HEADERS
from aamkit.io.labels.records import Reading, Record, as_points, at
from aamkit.io.labels.shapes import Shape
from aamkit.io.labels.sheet import any_sheet
from aamkit.io.labels.source import Source

PROJECT, SHAPE, ATTRIBUTES = "_via_img_metadata", "shape_attributes", "region_attributes"
KINDS = {
    "point": "point",
    "rect": "box",
    "polyline": "line",
    "polygon": "polygon",
    "circle": "other",
    "ellipse": "other",
}

Entry = dict[str, Any]


def recognises(source: Source) -> bool:
    if source.path.suffix.lower() != ".json":
        return bool(re.search(rb"(?i)region.shape.attributes", source.data[:4096]))
    entries = source.json.get(PROJECT, source.json) if isinstance(source.json, dict) else {}
    return isinstance(entries, dict) and any(isinstance(each, dict) and "regions" in each for each in entries.values())


def read_polygons(source: Source) -> Reading:
    return read(source, None)


def read(source: Source, mend: str | None = "add an attribute named object that tells the objects apart") -> Reading:
    images = _from_json(source) if source.data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") else _from_table(source)
    name, group = _naming_attributes([region for _, regions in images for region in regions])
    found = []
    for index, (image, regions) in enumerate(images, 1):
        with at(where := f"image {index}"):
            drawn = [_shape(region, name, group) for region in regions]
            for number, line in enumerate((i for i, s in enumerate(drawn) if s.kind == "line" and not s.name), 1):
                drawn[line] = Shape("line", f"curve{number}", drawn[line].points, drawn[line].group)
            found += [Record(image, where, **fields) for fields in shapes.objects(drawn, mend)]
    return Reading(found, from_one=True)


def _from_json(source: Source) -> list[tuple[str, list[Entry]]]:
    entries = [(each["filename"], each["regions"]) for each in source.json.get(PROJECT, source.json).values()]
    return [(name.strip(), list(each.values()) if isinstance(each, dict) else each) for name, each in entries]


def _from_table(source: Source) -> list[tuple[str, list[Entry]]]:
    sheet = any_sheet(source.tables, lambda cells: "regionshapeattributes" in map(header_key, cells))
    keys, images = [header_key(cell) for cell in sheet.rows[0].cells], dict[str, list[tuple[int, Entry]]]()
    for line, cells in sheet.body(sheet.rows[0]):
        with at(f"line {line}"):
            row = dict(zip(keys, cells, strict=False))
            if not (text := row["regionshapeattributes"]):
                continue
            region = {SHAPE: json.loads(text), ATTRIBUTES: json.loads(row["regionattributes"] or "{}")}
            regions = images.setdefault(row["filename"], [])
            if region[SHAPE]:
                regions.append((int(float(row["regionid"])), region))
            if len({number for number, _ in regions}) < len(regions):
                raise LabelError(f"two regions of {row['filename']} have the same region_id: export it again")
    return [(name, [each for _, each in sorted(regions, key=lambda pair: pair[0])]) for name, regions in images.items()]


def _text(region: Entry, attribute: str | None) -> str:
    """An attribute's value. That of check boxes is the ones that are ticked."""
    value = (region.get(ATTRIBUTES) or {}).get(attribute)
    if value is None:
        return ""
    return " ".join(key for key in value if value[key]) if isinstance(value, dict) else str(value).strip()


def _naming_attributes(regions: list[Entry]) -> tuple[str | None, str | None]:
    """The attribute that names the landmarks, which differs among the points, and the one that names their object."""
    marks = [region for region in regions if "cx" in region[SHAPE] and len(region[SHAPE]) <= 3] or regions
    keys = list(dict.fromkeys(key for mark in marks for key in mark.get(ATTRIBUTES) or ()))
    group = next((key for key in keys if header_key(key) in (*OBJECT_HEADERS, "group", "groupid")), None)
    values = {key: [_text(mark, key) for mark in marks] for key in keys if key != group}
    varied = [key for key, each in values.items() if len(set(each)) > 1 and 2 * each.count("") < len(each)]
    usual = (*LANDMARK_HEADERS, "name", "label")
    return max(varied, key=lambda key: (header_key(key) in usual, len(set(values[key]))), default=None), group


def _shape(region: Entry, name: str | None, group: str | None) -> Shape:
    shape = region[SHAPE]
    kind = shapes.kind_of(shape["name"], KINDS)
    if kind == "point":
        points = [(shape["cx"], shape["cy"])]
    elif kind == "box":
        points = [(shape["x"], shape["y"]), (shape["x"] + shape["width"], shape["y"] + shape["height"])]
    else:
        points = list(zip(shape.get("all_points_x", ()), shape.get("all_points_y", ()), strict=True))
    return Shape(kind, _text(region, name), as_points(points), _text(region, group))
