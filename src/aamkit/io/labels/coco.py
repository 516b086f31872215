"""COCO keypoints, and COCO's polygons."""

import heapq
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Label, Labels, Spacing, listed
from aamkit.io.labels import records
from aamkit.io.labels.records import CORNER, HIDDEN, Reading, Record, as_box, as_points, as_size, at, kept
from aamkit.io.labels.source import Source

# aamkit's own keys, which other tools pass over. The first is MMPose's name.
SCORES, UNKNOWN, INDIVIDUAL, CURVES, NEGATIVES = "keypoint_scores", "unknown", "individual", "curves", "negatives"
REWRITTEN = ("keypoints", "num_keypoints", "bbox", SCORES, UNKNOWN, INDIVIDUAL)

Entry = dict[str, Any]


def recognises(source: Source) -> bool:
    return isinstance(source.json, dict) and "images" in source.json


def read(source: Source) -> Reading:
    """`extra["coco"]` keeps the rest of the document, the image's entry, its other annotations and the object's own."""
    notes = source.json.get("annotations") or []
    used = {str(note.get("category_id")) for note in notes if note.get("keypoints")}
    kinds = [kind for kind in source.json.get("categories") or () if kind.get("keypoints")]
    kinds = [kind for kind in kinds if str(kind.get("id")) in used] or kinds[:1]
    if any(kind["keypoints"] != kinds[0]["keypoints"] for kind in kinds):
        which = listed(kind.get("name") for kind in kinds)
        raise LabelError(f"the categories {which} have different keypoints: export one kind of object at a time")
    kind, categories = kinds[0] if kinds else {}, {str(kind.get("id")): kind.get("name") for kind in kinds}
    names = [str(name).strip() for name in kind.get("keypoints", ())]

    def record(image: Record, note: Entry) -> Record:
        flat = note.get("keypoints") or []
        if len(flat) % 3:
            raise LabelError(f"its {len(flat)} keypoint values are not triples of x, y and v: export it again")
        values = np.array(flat, float).reshape(-1, 3)
        own = {**image.extra["coco"], "note": {key: value for key, value in note.items() if key not in REWRITTEN}}
        hidden = values[:, 2] == HIDDEN
        return replace(
            image,
            points=as_points(np.where(values[:, 2:] > 0, values[:, :2], np.nan).tolist()),
            box=as_box(note["bbox"]) if note.get("bbox") else None,
            extra={"coco": own, "category": categories.get(str(note.get("category_id")), kind.get("name"))},
            likelihood=np.array(note[SCORES], float).reshape(len(values)) if note.get(SCORES) else None,
            occluded=hidden if hidden.any() else None,
            unknown=np.isin(names, note[UNKNOWN]) if note.get(UNKNOWN) and len(values) else None,
            individual=None if note.get(INDIVIDUAL) is None else str(note[INDIVIDUAL]),
        )

    with at("skeleton"):
        edges = _edges(kind)
        curves = records.as_curves(kind.get(CURVES) or ())
    with at(NEGATIVES):
        regions = source.json.get(NEGATIVES) or ()
        negatives = [Record(each["file_name"].strip(), NEGATIVES, box=as_box(each["bbox"])) for each in regions]
    found = _records(source, lambda note: not used or str(note.get("category_id")) in used, record)
    return Reading(found, names, edges, curves, negatives)


def read_polygons(source: Source) -> Reading:
    """With one category each annotation is an object; with several, an image's annotations are the parts of one."""

    def record(image: Record, note: Entry) -> Record:
        if isinstance(note.get("segmentation"), dict):
            raise LabelError("its mask is run-length coded: export polygons, or the masks as images")
        rings = [np.array(ring, float).reshape(-1, 2) - CORNER for ring in note.get("segmentation") or ()]
        return replace(image, extra={"polygons": [(str(note.get("category_id")), ring) for ring in rings]})

    found = _records(source, lambda note: True, record)
    if len({str(note.get("category_id")) for note in source.json.get("annotations") or ()}) < 2:
        return Reading(found)
    images: dict[str | None, Record] = {}
    for part in found:
        whole = images.setdefault(part.image, replace(part, extra={"polygons": []}))
        whole.extra["polygons"].extend(part.extra.get("polygons", ()))
    return Reading(list(images.values()))


def write(labels: Labels, path: Path) -> str:
    """What came from a COCO file keeps its ids and other keys. Of several files, the first gives the document."""
    document = kept(labels, "coco", "document", {"info": {}})
    categories = _categories(labels, document.get("categories") or [])
    images, notes, others = dict[int, Entry](), list[tuple[Entry, Entry]](), list[tuple[Entry, Entry]]()
    for objects in labels.by_image().values():
        image = _image(objects, path)
        images |= {id(label): image for label in objects}
        if kept(objects, "coco", "document") is document:
            others += [(image, dict(note)) for note in kept(objects, "coco", "others", ())]
    ours = {kind["name"]: kind["id"] for kind in reversed(categories) if kind.get("keypoints") == labels.names}
    for label in labels:
        if label.box or not label.empty or "note" in label.extra.get("coco", ()):
            note = _annotation(label, labels.names)
            if note.get("category_id") not in ours.values() or kept([label], "coco", "document") is not document:
                note["category_id"] = ours.get(label.extra.get("category"), list(ours.values())[-1])
            notes.append((images[id(label)], note))
    entries = list({id(image): image for image in images.values()}.values())
    _number(entries, kept(labels, "coco", "last image", 0))
    _number([note for _, note in [*others, *notes]], kept(labels, "coco", "last note", 0))
    annotations = [{"id": note["id"]} | note | {"image_id": image["id"]} for image, note in [*notes, *others]]
    written = document | {"images": entries, "annotations": annotations, "categories": categories}
    if labels.negatives:
        regions = (Label(image, np.empty((0, 2)), box) for image, box in labels.negatives)
        written[NEGATIVES] = [{"file_name": records.relative_image(each, path), "bbox": each.box} for each in regions]
    return json.dumps(written, default=lambda value: value.item()) + "\n"


def _edges(kind: Entry) -> list[tuple[int, int]]:
    """A category's skeleton, which counts from 1 unless it has a 0."""
    skeleton = [(int(a), int(b)) for a, b in kind.get("skeleton") or ()]
    first = 0 if any(0 in edge for edge in skeleton) else 1
    return [(a - first, b - first) for a, b in skeleton]


def _image(objects: list[Label], path: Path) -> Entry:
    """The image's entry. Beside the file that it came from, it keeps its name as that gave it."""
    image: Entry = {"id": None} | kept(objects, "coco", "image", {})
    unmoved = "file_name" in image and objects[0].extra.get("located") == objects[0].image
    if not (unmoved and kept(objects, "coco", "folder") == path.parent.resolve()):
        image["file_name"] = records.relative_image(objects[0], path)
    if size := records.known_size(objects[0]):
        image |= {"width": int(size[0]), "height": int(size[1])}
    if objects[0].spacing:
        image["spacing"] = objects[0].spacing._asdict()
    elif _spacing(image):
        del image["spacing"]
    return image


def _categories(labels: Labels, stated: list[Entry]) -> list[Entry]:
    """The stated categories, in which those of the labels have their landmarks, or else one more that has."""
    used = {label.extra["coco"]["note"].get("category_id") for label in labels if "note" in label.extra.get("coco", ())}
    chosen = [kind for kind in stated if kind.get("id") in used]
    chosen = chosen or [kind for kind in stated if kind.get("keypoints")][:1]
    if not chosen:
        name = records.category(labels)
        chosen = [{"id": _highest(stated) + 1, "name": name, "supercategory": name}]
        stated = [*stated, *chosen]
    own: Entry = {"keypoints": labels.names}
    if not labels.edges or any(_edges(kind) != list(labels.edges) for kind in chosen):
        own["skeleton"] = [(a + 1, b + 1) for a, b in labels.edges]
    own |= {CURVES: records.stored_curves(labels.curves)} if labels.curves else {}
    return [
        {"id": 1, "name": "object"} | {k: v for k, v in kind.items() if k != CURVES} | own if kind in chosen else kind
        for kind in stated
    ]


def _annotation(label: Label, names: Sequence[str]) -> Entry:
    triples = zip(label.points.tolist(), records.visibility(label).tolist(), strict=True)
    keypoints = [value for point, seen in triples for value in ((*point, seen) if seen else (0, 0, 0))]
    box = records.bounds(label)
    note = {"keypoints": keypoints, "num_keypoints": int(label.present.sum()), "bbox": box, "area": box[2] * box[3]}
    note |= {"iscrowd": 0, **kept([label], "coco", "note", {})}
    if "score" in label.extra:
        note["score"] = label.extra["score"]
    if label.likelihood is not None:
        note[SCORES] = [None if np.isnan(each) else round(each, 4) for each in label.likelihood.tolist()]
    if label.unknown is not None and label.unknown.any():
        note[UNKNOWN] = [name for name, unknown in zip(names, label.unknown, strict=True) if unknown]
    return note | ({} if label.individual is None else {INDIVIDUAL: label.individual})


def _highest(entries: Iterable[Entry]) -> int:
    return max((entry["id"] for entry in entries if isinstance(entry.get("id"), int)), default=0)


def _number(entries: list[Entry], last: int) -> None:
    """Give a new id to each entry that has none, or the same as an earlier one."""
    seen, last = {"None"}, max(last, _highest(entries))
    for entry in entries:
        if str(entry.get("id")) in seen:
            entry["id"] = last = last + 1
        seen.add(str(entry["id"]))


def _spacing(image: Entry) -> Spacing | None:
    if isinstance(stated := image.get("spacing"), dict) and set(stated) == set(Spacing._fields):
        return Spacing(float(stated["x"]), float(stated["y"]), str(stated["unit"]))
    return None


def _records(
    source: Source, wanted: Callable[[Entry], bool], record: Callable[[Record, Entry], Record]
) -> list[Record]:
    """A record for each wanted annotation, in their order, and one in its place for each image that has none."""
    notes, images = source.json.get("annotations") or [], dict[str, tuple[int, Record]]()
    shared = {
        "document": {
            key: value for key, value in source.json.items() if key not in ("images", "annotations", NEGATIVES)
        },
        "folder": source.path.parent.resolve(),
        "last image": _highest(source.json["images"]),
        "last note": _highest(notes),
    }
    for index, image in enumerate(source.json["images"]):
        with at(where := f"image {index + 1}"):
            if (key := str(image["id"])) in images:
                raise LabelError(f"its id, {key}, is also another image's: give each its own")
            size, extra = as_size(image.get("width"), image.get("height")), shared | {"image": image, "others": []}
            name = image["file_name"].strip()
            images[key] = index, Record(name, where, size=size, spacing=_spacing(image), extra={"coco": extra})
    annotated, waiting = [], dict(images)
    for index, note in enumerate(notes):
        with at(where := f"annotation {index + 1}"):
            if (key := str(note["image_id"])) not in images:
                raise LabelError(f"no image has its image_id, {key}: add the image or remove the annotation")
            if wanted(note) and not int(note.get("iscrowd") or 0):
                annotated.append((images[key][0], replace(record(images[key][1], note), where=where)))
                waiting.pop(key, None)
            else:
                images[key][1].extra["coco"]["others"].append(note)
    return [entry for _, entry in heapq.merge(annotated, waiting.values(), key=lambda pair: pair[0])]
