"""COCO keypoints, and COCO's polygons."""

import heapq
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Label, Labels, Spacing, listed
from aamkit.io.labels.records import Reading, Record, as_box, as_points, as_size, at, bounds, known_size, relative_image
from aamkit.io.labels.source import Source

HIDDEN, VISIBLE = 1, 2
REWRITTEN = ("id", "image_id", "category_id", "keypoints", "num_keypoints", "bbox")


def recognises(source: Source) -> bool:
    return isinstance(source.json, dict) and "images" in source.json


def read(source: Source) -> Reading:
    notes = source.json.get("annotations") or []
    used = {str(note.get("category_id")) for note in notes if note.get("keypoints")}
    kinds = [kind for kind in source.json.get("categories") or () if kind.get("keypoints")]
    kinds = [kind for kind in kinds if str(kind.get("id")) in used] or kinds[:1]
    if any(kind["keypoints"] != kinds[0]["keypoints"] for kind in kinds):
        which = listed(kind.get("name") for kind in kinds)
        raise LabelError(f"the categories {which} have different keypoints: export one kind of object at a time")
    kind = kinds[0] if kinds else {}
    others = {str(note.get("category_id")) for note in notes} - used if used else set()

    def record(image: Record, note: dict[str, Any]) -> Record:
        flat = note.get("keypoints") or []
        if len(flat) % 3:
            raise LabelError(f"its {len(flat)} keypoint values are not triples of x, y and v: export it again")
        values = np.array(flat, float).reshape(-1, 3)
        points = as_points(np.where(values[:, 2:] > 0, values[:, :2], np.nan).tolist())
        box = as_box(note["bbox"]) if note.get("bbox") else None
        kept = {key: value for key, value in note.items() if key not in REWRITTEN}
        extra = {"coco": kept, "category": kind.get("name"), "hidden": points[values[:, 2] == HIDDEN]}
        return replace(image, points=points, box=box, extra=extra)

    with at("skeleton"):
        skeleton = [(int(a), int(b)) for a, b in kind.get("skeleton") or ()]
    first = 0 if any(0 in edge for edge in skeleton) else 1
    records = _records(source, [note for note in notes if str(note.get("category_id")) not in others], record)
    names = [str(name).strip() for name in kind.get("keypoints", ())]
    return Reading(records, names, [(a - first, b - first) for a, b in skeleton])


def read_polygons(source: Source) -> Reading:
    """With one category each annotation is an object; with several, an image's annotations are the parts of one."""
    notes = source.json.get("annotations") or []

    def record(image: Record, note: dict[str, Any]) -> Record:
        if isinstance(note.get("segmentation"), dict):
            raise LabelError("its mask is run-length coded: export polygons, or the masks as images")
        rings = [np.array(ring, float).reshape(-1, 2) for ring in note.get("segmentation") or ()]
        return replace(image, extra={"polygons": [(str(note.get("category_id")), ring) for ring in rings]})

    records = _records(source, notes, record)
    if len({str(note.get("category_id")) for note in notes}) < 2:
        return Reading(records)
    images: dict[str | None, Record] = {}
    for part in records:
        whole = images.setdefault(part.image, replace(part, extra={"polygons": []}))
        whole.extra["polygons"].extend(part.extra.get("polygons", ()))
    return Reading(list(images.values()))


def write(labels: Labels, path: Path) -> str:
    images: dict[str, dict[str, Any]] = {}
    notes: list[dict[str, Any]] = []
    for label in labels:
        if (name := relative_image(label, path)) not in images:
            images[name] = {"id": len(images) + 1, "file_name": name}
            if size := known_size(label):
                images[name] |= {"width": int(size[0]), "height": int(size[1])}
            if label.spacing:
                images[name]["spacing"] = label.spacing._asdict()
        if label.box or not label.empty:
            notes.append({"id": len(notes) + 1, "image_id": images[name]["id"], "category_id": 1} | _annotation(label))
    category = next(filter(None, (label.extra.get("category") for label in labels)), "object")
    skeleton = [(a + 1, b + 1) for a, b in labels.edges]
    kind = {"id": 1, "name": category, "supercategory": category, "keypoints": labels.names, "skeleton": skeleton}
    document = {"info": {}, "images": list(images.values()), "annotations": notes, "categories": [kind]}
    return json.dumps(document, default=lambda value: value.item()) + "\n"


def _annotation(label: Label) -> dict[str, Any]:
    hidden = {(x, y) for x, y in label.extra.get("hidden", ())}
    keypoints: list[float] = []
    for (x, y), present in zip(label.points.tolist(), label.present, strict=True):
        keypoints += (x, y, HIDDEN if (x, y) in hidden else VISIBLE) if present else (0, 0, 0)
    box, score = bounds(label), {"score": label.extra["score"]} if "score" in label.extra else {}
    note = {"keypoints": keypoints, "num_keypoints": int(label.present.sum()), "bbox": box}
    return note | {"area": box[2] * box[3], "iscrowd": 0, **label.extra.get("coco", {}), **score}


def _records(
    source: Source, notes: Sequence[dict[str, Any]], record: Callable[[Record, dict[str, Any]], Record]
) -> list[Record]:
    """A record for each annotation, in their order, and one in its place for each image that has none."""
    images: dict[str, tuple[int, Record]] = {}
    for index, image in enumerate(source.json["images"]):
        with at(where := f"image {index + 1}"):
            if (key := str(image["id"])) in images:
                raise LabelError(f"its id, {key}, is also another image's: give each its own")
            size, stated = as_size(image.get("width"), image.get("height")), image.get("spacing")
            ours = isinstance(stated, dict) and set(stated) == set(Spacing._fields)
            spacing = Spacing(float(stated["x"]), float(stated["y"]), str(stated["unit"])) if ours else None
            images[key] = index, Record(image["file_name"].strip(), where, size=size, spacing=spacing)
    annotated, waiting = [], dict(images)
    for index, note in enumerate(notes):
        with at(where := f"annotation {index + 1}"):
            if (key := str(note["image_id"])) not in images:
                raise LabelError(f"no image has its image_id, {key}: add the image or remove the annotation")
            if not int(note.get("iscrowd") or 0):
                annotated.append((images[key][0], replace(record(images[key][1], note), where=where)))
                waiting.pop(key, None)
    return [entry for _, entry in heapq.merge(annotated, waiting.values(), key=lambda pair: pair[0])]
