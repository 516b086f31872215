"""dlib's XML, as imglab and the shape predictor's trainer use it."""

import json
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels
from aamkit.io.images import natural_key
from aamkit.io.labels import records
from aamkit.io.labels.records import Reading, Record, as_box, as_points, as_size, at, by_name
from aamkit.io.labels.source import Source, number, xml_text

BOX = ("left", "top", "width", "height")
# dlib orders parts by their names, so they are written as padded numbers, and the comment keeps the real names.
NAMES = "landmarks: "


def recognises(source: Source) -> bool:
    return source.xml.tag == "dataset"


def read(source: Source) -> Reading:
    comment = source.xml.findtext("comment", "").strip()
    names = [str(name) for name in json.loads(comment.removeprefix(NAMES))] if comment.startswith(NAMES + '["') else []
    found = []
    for index, image in enumerate(source.xml.iter("image"), 1):
        with at(where := f"image {index}"):
            name, size = _raw(image.attrib["file"]), as_size(image.get("width"), image.get("height"))
            boxes = [box for box in image.findall("box") if box.get("ignore", "0") == "0"]
            ignored = {"ignored": [box for box in image.findall("box") if box not in boxes]}
            for box in boxes:
                parts = sorted((part.attrib for part in box.findall("part")), key=lambda p: natural_key(p["name"]))
                points = as_points([(number(part["x"]), number(part["y"])) for part in parts])
                named = zip((_name(_raw(part["name"]), names) for part in parts), points, strict=True)
                edges = as_box(number(box.get(key, "")) for key in BOX)
                extra = {"dlib": ignored | {"box": box}}
                found.append(
                    Record(name, where, by_name(named, "each object its own box"), edges, size=size, extra=extra)
                )
            if not boxes:
                found.append(Record(name, where, size=size, extra={"dlib": ignored}))
    return Reading(found, names)


def write(labels: Labels, path: Path) -> str:
    root, digits = Element("dataset"), max(2, len(str(len(labels.names) - 1)))
    SubElement(root, "name").text = path.stem
    SubElement(root, "comment").text = NAMES + json.dumps(labels.names)
    images = SubElement(root, "images")
    for every, objects in records.per_image(labels):
        first = every[0]
        image = SubElement(images, "image", file=records.relative_image(first, path))
        if size := records.known_size(first):
            image.attrib |= {"width": str(size[0]), "height": str(size[1])}
        for label in objects:
            left, top, width, height = map(round, records.bounds(label))
            edges = (left, top, max(width, 1), max(height, 1))
            before = records.kept([label], "dlib", "box", Element("box"))
            box = SubElement(image, "box", before.attrib | dict(zip(BOX, map(str, edges), strict=True)))
            box.extend(child for child in before if child.tag != "part")
            for index in label.present.nonzero()[0]:
                x, y = label.points[index]
                SubElement(box, "part", name=f"{index:0{digits}}", x=str(round(x)), y=str(round(y)))
        image.extend(records.kept(every, "dlib", "ignored", ()))
    return xml_text(root)


def _raw(text: str) -> str:
    """dlib declares its files to be ISO-8859-1, but copies names into them byte for byte, which is mostly UTF-8."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _name(part: str, names: list[str]) -> str:
    if not names:
        return part
    if not part.isdecimal() or int(part) >= len(names):
        raise LabelError(f"the part {part!r} is not one of the comment's {len(names)} landmarks: correct either")
    return names[int(part)]
