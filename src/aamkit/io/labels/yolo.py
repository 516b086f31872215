"""Ultralytics' pose format: a data.yaml, and for images/NAME.jpg a file labels/NAME.txt with a row for each object.

A row is a class, a box's centre and size, and the points, all in fractions of the image from its corner.
"""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Label, Labels, listed, numbered_names, only_numbers
from aamkit.core.limits import check_points
from aamkit.io.images import image_size, is_image, walk
from aamkit.io.labels import records
from aamkit.io.labels.records import CORNER, HIDDEN, VISIBLE, Files, Reading, Record, as_box, at, image_path, kept
from aamkit.io.labels.source import Source, numbers
from aamkit.io.table import format_number

SETTINGS = (".yaml", ".yml")
SPLITS = ("train", "val")  # The test split is for scoring, and is read only if its folder is named.
IMAGES, LABELS = "images", "labels"
OPENED = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")  # Other images are converted for it.
LEADING = 5  # Numbers before the points.
DECIMALS = 9
# A row of points with their visibilities, which needs no data.yaml to be understood.
ROW = re.compile(rb"\s*\d+( +[01]\.\d+| +[01]){4}(( +[01]\.\d+| +[01]){2} +[012](\.0*)?)+ *(\r|\n|$)")
MOST_SETTINGS = 1_000_000  # Bytes.


def recognises(source: Source) -> bool:
    if source.path.suffix.lower() in SETTINGS or _settings_above(source.path) is not None:
        return True
    return bool(ROW.match(source.data)) if source.data.strip() else LABELS in source.path.absolute().parts[-3:]


def project_files(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The settings of the data set whose folder this is."""
    chosen = (file for file in files if file.parent == folder and file.suffix.lower() in SETTINGS)
    return [file for file in chosen if b"kpt_shape" in Source(file).data][:1]


def read(source: Source) -> Reading:
    """A data.yaml gives its training and validation images. A text file gives its own, by the data.yaml above it."""
    own = source.path.suffix.lower() in SETTINGS
    found: list[Record] = []
    if file := source.path if own else _settings_above(source.path):
        settings = _settings(file, Source(file).data)
    elif not source.lines or ROW.match(source.data):
        settings = {"kpt_shape": [len(source.lines[0][1].split()[LEADING:]) // 3 if source.lines else 0, 3]}
    else:
        raise LabelError("no data.yaml with kpt_shape lies above it: add one, as in `kpt_shape: [17, 2]`")
    if file and own:
        for split, image in _images(settings, file.parent):
            texts = [_swapped(image, IMAGES, LABELS).with_suffix(suffix) for suffix in (".txt", ".TXT")]
            text = next(filter(Path.is_file, texts), None)
            with at(texts[0]):
                found += _records(Source(text) if text else None, str(image.absolute()), settings, split)
    else:
        beside = _swapped(source.path.absolute(), LABELS, IMAGES).with_suffix("")
        images = (Path(f"{beside}{case(suffix)}") for suffix in OPENED for case in (str.lower, str.upper))
        found = _records(source, str(next(filter(os.path.isfile, images), beside)), settings, SPLITS[0])
    names = settings.get("kpt_names") or settings.get("node_names") or ()
    names = next(iter(names.values())) if isinstance(names, dict) else names
    edges = [(int(a), int(b)) for a, b in settings.get("edges") or ()]
    names = [str(name) for name in names] or numbered_names(settings["kpt_shape"][0])
    return Reading(found, names, edges, records.as_curves(settings.get("curves") or ()))


def write(labels: Labels, path: Path) -> Files:
    """A whole data set in the folder of `path`, with copies of the images, since Ultralytics finds labels by them."""
    import yaml

    file = path if path.suffix.lower() in SETTINGS else path / "data.yaml"
    files, splits = dict[Path, str | bytes | Path](), set()
    names = dict(zip(map(id, labels), labels.image_names, strict=True))
    # An image without objects is an example of the background, which one that awaits its points is not.
    images = [(every, objects) for every, objects in records.per_image(labels) if objects or "yolo" in every[0].extra]
    if not images:
        raise LabelError("no image has an object, so there is no set to write")
    if left_out := len(labels.by_image()) - len(images):
        warnings.warn(f"{file}: images without points are left out ({left_out})", AamkitWarning, stacklevel=2)
    for every, objects in images:
        image, split = image_path(every[0]), kept(every, "yolo", "split", SPLITS[0])
        parts = Path(names[id(every[0])]).parts  # Folders are kept, but for those of an earlier data set.
        name = Path(*(parts[-1:] if "yolo" in every[0].extra else (part for part in parts if part != IMAGES)))
        if (text := file.parent / split / LABELS / name.with_suffix(".txt")) in files:
            raise LabelError(f"two images would share {text}: rename one, or write COCO (.json)")
        copy = file.parent / split / IMAGES / (name if image.suffix.lower() in OPENED else name.with_suffix(".png"))
        if copy.resolve() != image.resolve():
            files[copy] = image
        size = every[0].size or image_size(image)
        files[text] = "".join(_row(label, size) for label in objects)
        splits.add(split)
    for split in splits:  # Ultralytics takes every image that it finds there.
        present = filter(is_image, walk(file.parent / split / IMAGES))
        if stray := [each for each in present if _swapped(each, IMAGES, LABELS).with_suffix(".txt") not in files]:
            raise LabelError(f"the set would include {listed(stray, 2)} as well: write it into a folder of its own")
    before = kept(labels, "yolo", "settings", {})
    settings = {key: value for key, value in before.items() if key not in ("path", "test", "download", "curves")}
    settings.setdefault("names", {0: records.category(labels)})
    settings |= {split: f"{split if split in splits else min(splits)}/{IMAGES}" for split in SPLITS}
    settings["kpt_shape"] = [len(labels.names), 3]
    if not only_numbers(labels.names):
        settings["kpt_names"] = {index: list(labels.names) for index in range(len(settings.get("names") or [0]))}
    settings |= {"edges": [[int(a), int(b)] for a, b in labels.edges]} if labels.edges else {}
    settings |= {"curves": records.stored_curves(labels.curves)} if labels.curves else {}
    return files | {file: yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)}


def _row(label: Label, size: tuple[int, int]) -> str:
    """Ultralytics refuses fractions outside 0 to 1, so a point beyond the image's edge is missing."""
    corners = ((np.reshape(records.bounds(label), (2, 2)).cumsum(axis=0) + CORNER) / size).clip(0, 1)
    points = (label.points + CORNER) / size
    inside = np.abs(points - 0.5).max(axis=1) <= 0.5
    if (inside != label.present).any():
        warnings.warn("points beyond their image's edge are written as missing for YOLO", AamkitWarning, stacklevel=1)
    triples = np.where(inside[:, None], np.column_stack([points, records.visibility(label)]), 0)
    values = [kept([label], "yolo", "class", 0), *corners.mean(axis=0), *np.ptp(corners, axis=0), *triples.ravel()]
    return " ".join(format_number(float(value), DECIMALS) for value in values) + "\n"


def _settings_above(file: Path) -> Path | None:
    """The data.yaml of a text file that lies in a folder `labels`."""
    folders = file.absolute().parents
    depth = next((i for i, folder in enumerate(folders[:3]) if folder.name == LABELS), None)
    for folder in folders[depth + 1 : depth + 3] if depth is not None else ():
        if found := project_files(folder, sorted(folder.glob("*.y*ml"))):
            return found[0]
    return None


@lru_cache(maxsize=1)
def _settings(file: Path, data: bytes) -> dict[str, Any]:
    import yaml

    try:
        text = Source(file).text
        if len(text) > MOST_SETTINGS or any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
            raise LabelError("it is too long for a data.yaml, or repeats parts of itself by aliases: write them out")
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise LabelError(f"line {line} of {file.name} is not valid YAML: mend it there") from None
    if not isinstance(settings, dict) or "kpt_shape" not in settings:
        raise LabelError(
            "it has no kpt_shape, so it is no YOLO pose data set. Of DeepLabCut, give the project's folder"
        )
    count, columns = map(int, settings["kpt_shape"])
    check_points(0, count)
    if columns not in (2, 3):
        raise LabelError("kpt_shape must end in 2 or 3: correct it")
    return settings | {"kpt_shape": [count, columns]}


def _images(settings: dict[str, Any], folder: Path) -> Iterator[tuple[str, Path]]:
    """Each image once, with its split. `path` is often another machine's, so the file's own folder is tried first."""
    seen, roots = set[Path](), [folder, folder / str(settings.get("path") or ".")]
    for split in SPLITS:
        stated = settings.get(split) or []
        for entry in [stated] if isinstance(stated, str) else stated:
            parts = Path(entry.replace("\\", "/")).parts  # Roboflow writes a step up too many.
            places = [root.joinpath(*parts[start:]) for start in range(max(len(parts), 1)) for root in roots]
            place = next((p for p in sorted(places, key=lambda p: ".." in p.parts) if os.path.exists(p)), None)  # noqa: PTH110
            if place is None and split == SPLITS[0]:
                raise LabelError(f"its {split} images are not in {listed([entry])}: correct that line")
            if place and place.is_file():
                images = [place.parent / line.strip() for _, line in Source(place).lines]
            else:
                images = list(filter(is_image, walk(place))) if place else []
            yield from ((split, image) for image in images if image.resolve() not in seen)
            seen.update(image.resolve() for image in images)


def _swapped(path: Path, old: str, new: str) -> Path:
    """The path with its last folder of one name changed to another."""
    parts = list(path.parts)
    if old in parts[:-1]:
        parts[len(parts) - 2 - parts[-2::-1].index(old)] = new
    return Path(*parts)


def _records(source: Source | None, image: str, settings: dict[str, Any], split: str) -> list[Record]:
    count, columns = settings["kpt_shape"]
    extra = {"settings": settings, "split": split, "file": source and source.path}
    blank, found = Record(image, "", extra={"yolo": extra}, axes="fractions from corner"), []
    for line_number, line in source.lines if source else ():
        with at(where := f"line {line_number}"):
            row = np.array(numbers(line))
            if len(row) - LEADING - count * columns not in (0, 1):  # A prediction may end with its confidence.
                raise LabelError(f"it has {len(row)} numbers, but kpt_shape asks for {LEADING + count * columns}")
            values = row[LEADING : LEADING + count * columns].reshape(count, columns)
            seen = values[:, 2] if columns == 3 else np.where((values < 0).any(axis=1), 0, VISIBLE)
            points = records.without_placeholders(np.where(seen[:, None] > 0, values[:, :2], np.nan))
            if (np.abs(points - 0.5) > 1.5).any():
                raise LabelError("its points are not fractions of the image: divide them by its width and height")
            predicted = (seen % 1 > 0).any()
            own = replace(blank, where=where, points=points, extra={"yolo": extra | {"class": int(row[0])}})
            marks = {"likelihood": seen} if predicted else {"occluded": seen == HIDDEN} if HIDDEN in seen else {}
            found.append(replace(own, box=as_box([*(row[1:3] - row[3:5] / 2), *row[3:5]]), **marks))
    return found or [blank]
