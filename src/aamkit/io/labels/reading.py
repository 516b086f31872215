"""From a label file, or a folder of them, to `Labels` in aamkit's frame."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from aamkit.core.errors import ImageError, LabelError, OptionError, VideoError
from aamkit.core.frames import frame_reference
from aamkit.core.labels import Label, Labels, Negative, listed, only_numbers
from aamkit.core.types import PathName
from aamkit.io.images import Header, read_header, walk
from aamkit.io.labels import deeplabcut, yolo
from aamkit.io.labels.axes import to_pixels
from aamkit.io.labels.formats import FORMATS, Format, input_format, named_format, unread
from aamkit.io.labels.landmarks import common_landmarks
from aamkit.io.labels.naming import find_images
from aamkit.io.labels.placement import check_placement
from aamkit.io.labels.records import Reading, Record, at, image_path, kept
from aamkit.io.labels.source import Source

# Which files of a folder are its labels, if it holds several kinds.
FOLDER_SUFFIXES = [".pts", ".asf", ".ljson", ".roi", ".json", ".tps", ".xml", ".csv", ".tsv", ".txt", ".xls"]
FOLDER_SUFFIXES += [".slp", ".xlsx", ".ods", ".zip", ".h5"]
NOT_LABELS = re.compile(r"(?i)(readme|licen[cs]e|credits?|notes|classes|.*_of_details)\.(txt|json)|.*-sliders\.csv")
LONGEST_PATH = 1024


def read_labels(
    path: PathName, images: PathName | None = None, format: str | None = None, y_up: bool = False
) -> Labels:
    """Read a label file, or a folder that has one for each image.

    Args:
        path: The file or folder.
        images: The folder in or below which the images lie, if they are not found beside the labels; or the video,
            for labels on its frames.
        format: Its name, where extension and content do not tell.
        y_up: For a plain table whose y is measured up from the image's lower edge.

    Returns:
        A label for each object, and one without points for each image that awaits them. An image that is not found
        is an error only where its size is needed; `Labels.require_images` lists those.

    Example:
        >>> test = aamkit.read_labels("test.json")
        >>> test.names == labels.names
        True
    """

    def read(entry: Format, source: Source) -> Reading:
        reading = entry.read(source)
        if y_up and entry.name not in ("csv", "tps", "tps-curves"):
            raise OptionError(f"{entry.name} files fix which way y points: leave out --y-up, which is for plain CSV")
        return replace(reading, records=[replace(r, axes="y up") for r in reading.records]) if y_up else reading

    return _assemble(Path(path), images, format, read)


def read_polygons(path: PathName, images: PathName | None = None, format: str | None = None) -> Labels:
    """Labels without landmarks, each with `extra["polygons"]`: pairs of a class name and (K, 2) corners."""

    def read(entry: Format, source: Source) -> Reading:
        if entry.read_polygons is None:
            raise LabelError(f"{entry.name} files hold no polygons: give masks, or polygons from LabelMe, CVAT or COCO")
        return entry.read_polygons(source)

    return _assemble(Path(path), images, format, read)


def read_predictions(path: Path) -> Labels:
    """A table whose rows are the frames of a video, without that video. Each label has `extra["frame"]`."""
    with at(f"{path} is not a table as `fit` or `track` writes it"):
        entry = input_format(source := Source(path))
        if not (reading := entry and entry.read(source)) or any(record.frame is None for record in reading.records):
            raise LabelError("nor are its rows the frames of a video: give one, or a model")
        return common_landmarks([replace(r, extra={"frame": r.frame}) for r in reading.records], reading)


def holds_polygons(path: PathName, format: str | None = None) -> bool:
    """Whether a label file, or any in a folder, has a polygon."""
    for source in map(Source, label_files(path, format)):
        with at(source.path):
            entry = named_format(format) if format else input_format(source)
            if (
                entry
                and entry.read_polygons
                and any(r.extra.get("polygons") for r in entry.read_polygons(source).records)
            ):
                return True
    return False


def label_files(path: PathName, format: str | None = None) -> list[Path]:
    """The file itself, or the files of a folder that would be read as its labels."""
    if not (path := deeplabcut.project_of(Path(path))).is_dir():
        return [path]
    files = [file for file in walk(path) if not NOT_LABELS.fullmatch(file.name)]
    for name, project_files in (("dlc", deeplabcut.project_files), ("yolo", yolo.project_files)):
        if format in (None, name) and (chosen := project_files(path, files)):
            return chosen
    for suffix in FOLDER_SUFFIXES if format is None else named_format(format).suffixes:
        if chosen := [file for file in files if file.suffix.lower() == suffix]:
            return chosen
    return []


def input_files(paths: Iterable[PathName], labels: Labels, format: str | None = None) -> list[Path]:
    """All the files that labels were read from, which no output may replace."""
    named = (label.extra.get("mask") or kept([label], "yolo", "file") for label in labels)
    return [*(file for path in paths for file in label_files(path, format)), *filter(None, named)]


def _assemble(
    path: Path, images: PathName | None, format: str | None, read: Callable[[Format, Source], Reading]
) -> Labels:
    if not (path.is_dir() or path.is_file()):
        raise LabelError(f"{path} does not exist: check the path")
    if images is not None and not Path(images).exists():
        raise ImageError(f"{images} does not exist: give the folder that holds the images, or their video")
    readings = _readings(path := deeplabcut.project_of(path), format, read)
    with at(path):
        entries = [(file, _placed(r, file, path)) for file, reading in readings.items() for r in reading.records]
        if not (records := [record for _, record in entries]):
            raise LabelError("it holds no labels: check that it is the right file")
        labels = common_landmarks(records, _declarations(readings), format == "tps-curves")
        regions = [(file, record) for file, reading in readings.items() for record in reading.negatives]
        found = find_images([*entries, *regions], path, None if images is None else Path(images))
        negatives = [
            Negative(place, r.box) for place, (_, r) in zip(found[len(records) :], regions, strict=True) if r.box
        ]
        pairs = zip(labels, found, strict=False)
        items = tuple(replace(label, image=image, extra={**label.extra, "located": image}) for label, image in pairs)
        labels = replace(labels, items=items, negatives=tuple(negatives))
        rounded = not any((2 * label.points % 1 > 0).any() for label in labels)  # Such numbers are pixels, if few.
        labels[[not rounded and record.axes in ("pixels", "y up") for record in records]].require_pixels()
        headers = _headers(labels, [record.axes.startswith(("y up", "fractions")) for record in records])
        labels = replace(labels, items=tuple(map(_checked, records, labels, headers)))
        labels = to_pixels(records, labels, headers, path)
        labels[[not rounded and record.axes in ("table", "calibrated") for record in records]].require_pixels()
        check_placement([(label, h.size) for label, h in zip(labels, headers, strict=True) if h and not label.empty])
        return labels


def _readings(path: Path, format: str | None, read: Callable[[Format, Source], Reading]) -> dict[Path, Reading]:
    """Each file's records. Of a folder, only files that belong together are read, never train.json with test.json."""
    files, readings, whole_sets = label_files(path, format), {}, []
    asked = None if format is None else named_format(format)
    for file in files:
        with at(file):
            source = Source(file)
            entry = asked or input_format(source)
            if not source.data.strip() and entry is not FORMATS["yolo"]:
                raise LabelError("it is empty: export the labels again")
            if entry is None and len(files) == 1:
                raise LabelError(unread(file))
            if entry is None or (len(files) > 1 and not (entry.folder or entry.joins)):
                whole_sets.append(file)
                continue
            reading = read(entry, source)
        if len(files) > 1 and entry.name == "csv" and len({record.image for record in reading.records}) > 1:
            whole_sets.append(file)
        else:
            readings[file] = _by_name(reading) if len(files) > 1 else reading
    if not readings:
        if whole_sets:
            raise LabelError(f"{path} holds several label files ({listed(whole_sets)}): name the file to read")
        raise LabelError(
            f"{path} holds no label files: name one, or make one from masks with `aamkit convert --points`"
        )
    return readings


def _by_name(reading: Reading) -> Reading:
    """Files that each declare their landmarks may do so in different orders, and some may lack one."""
    records = [
        replace(r, points=dict(zip(reading.names, r.points, strict=True)), declared=True)
        if reading.names and isinstance(r.points, np.ndarray) and len(r.points)
        else r
        for r in reading.records
    ]
    return replace(reading, records=records)


def _declarations(readings: dict[Path, Reading]) -> Reading:
    """The reading that declares the most landmarks. Numbered ones have no names by which a gap could be found."""
    fullest = max(readings.values(), key=lambda reading: len(reading.names))
    if fullest.names and only_numbers(fullest.names):
        counts = {len(reading.names): file.name for file, reading in readings.items() if reading.names}
        if len(counts) > 1:
            which = listed(f"{name} has {count}" for count, name in counts.items())
            raise LabelError(f"its files have different numbers of landmarks ({which}): give them all the same ones")
    return fullest


def _placed(record: Record, file: Path, path: Path) -> Record:
    """The record with its file in `where`, if there are several."""
    where = ", ".join(filter(None, [file.relative_to(path).as_posix() * (file != path), record.where])) or "it"
    if record.image == "" or "\0" in (record.image or ""):
        raise LabelError(f"{where}: it names no image: add the file's name (in TPS, as IMAGE=)")
    if len(record.image or "") > LONGEST_PATH:
        raise LabelError(f"{where}: it holds an image's pixels, not its name: save each image as a file, and name that")
    return replace(record, where=where)


def _headers(labels: Labels, needed: Sequence[bool]) -> list[Header | None]:
    """Each label's header, where its image can be read. A fault in any other is reported when its pixels are needed."""
    labels[list(needed)].labelled().require_images()
    headers: dict[Path, Header | None] = {}
    files = [label.image if isinstance(label.image, Path) else None for label in labels]
    keys = [file and (reference[0] / "#" if (reference := frame_reference(file)) else file) for file in files]
    for label, file, key, need in zip(labels, files, keys, needed, strict=True):
        if file and key and (key not in headers or (need and not headers[key])):
            headers[key] = None
            with suppress(*() if need and not label.empty else (ImageError, VideoError)):
                headers[key] = read_header(file)
    return [headers[key] if key else None for key in keys]


def _checked(record: Record, label: Label, header: Header | None) -> Label:
    """The label, with its image's spacing if it has none of its own."""
    if record.spacing and not all(0 < side < math.inf for side in record.spacing[:2]):
        raise LabelError(f"{record.where}: the size of a pixel must be a positive number: correct it")
    if header is None:
        return label
    width, height = header.size
    if record.size and record.size != header.size:
        turned = "if the labelling tool ignored its EXIF rotation, remove that tag from the image"
        raise LabelError(
            f"{record.where}: {image_path(label).name} is {width} x {height} upright, but the labels say "
            f"{record.size[0]} x {record.size[1]}: "
            f"{turned if record.size == (height, width) else 'use the images that were labelled'}"
        )
    return label if record.spacing or not header.spacing else replace(label, spacing=header.spacing)
