"""From a label file, or a folder of them, to `Labels` in aamkit's frame."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from aamkit.core.errors import ImageError, LabelError, OptionError
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.types import Array, PathName
from aamkit.io.images import Header, read_header, walk
from aamkit.io.labels.formats import DEEPLABCUT_NAME, FORMATS, Format, input_format, named_format
from aamkit.io.labels.landmarks import common_landmarks
from aamkit.io.labels.locate import locate
from aamkit.io.labels.placement import check_placement
from aamkit.io.labels.records import Reading, Record, at, image_path
from aamkit.io.labels.source import Source

# Which files of a folder are its labels, if it holds several kinds.
FOLDER_SUFFIXES = (".pts", ".asf", ".ljson", ".json", ".tps", ".xml", ".csv", ".tsv", ".txt", ".xls")


def read_labels(
    path: PathName, images: PathName | None = None, format: str | None = None, y_up: bool = False
) -> Labels:
    """Read a label file, or a folder that has one for each image.

    Args:
        path: The file or folder.
        images: The folder in or below which the images lie, if they are not found beside the labels.
        format: Its name, where extension and content do not tell.
        y_up: For plain CSV whose y is measured up from the image's lower edge.

    Returns:
        A label for each object, and one without points for each image that awaits them. An image that is not found
        is an error only where its size is needed; `Labels.require_images` lists those.
    """

    def read(entry: Format, source: Source) -> Reading:
        reading = entry.read(source)
        if y_up and entry.name not in ("csv", "tps", "tps-curves"):
            raise OptionError(f"{entry.name} files fix which way y points: leave out --y-up, which is for plain CSV")
        return replace(reading, records=[replace(r, frame="y up") for r in reading.records]) if y_up else reading

    return _assemble(Path(path), images, format, read)


def read_polygons(path: PathName, images: PathName | None = None, format: str | None = None) -> Labels:
    """Labels without landmarks, each with `extra["polygons"]`: pairs of a class name and (K, 2) corners."""

    def read(entry: Format, source: Source) -> Reading:
        if entry.read_polygons is None:
            raise LabelError(f"{entry.name} files hold no polygons: leave out --points, or give masks")
        return entry.read_polygons(source)

    return _assemble(Path(path), images, format, read)


def label_files(path: PathName, format: str | None = None) -> list[Path]:
    """The file itself, or the files of a folder that would be read as its labels."""
    if not Path(path).is_dir():
        return [Path(path)]
    files = list(walk(Path(path)))
    collected = [file for file in files if file.name.lower().startswith(DEEPLABCUT_NAME) and file.suffix == ".csv"]
    if collected and format in (None, "dlc"):
        return collected
    for suffix in FOLDER_SUFFIXES if format is None else named_format(format).suffixes:
        if chosen := [file for file in files if file.suffix.lower() == suffix]:
            return chosen
    return []


def _assemble(
    path: Path, images: PathName | None, format: str | None, read: Callable[[Format, Source], Reading]
) -> Labels:
    if not (path.is_dir() or path.is_file()):
        raise LabelError(f"{path} does not exist: check the path")
    if images is not None and not Path(images).is_dir():
        raise ImageError(f"{images} is not a folder: give the one that holds the images")
    readings = _readings(path, format, read)
    with at(path):
        records, wanted = [], []
        for file, reading in readings.items():
            for record in reading.records:
                where = ", ".join(filter(None, [file.relative_to(path).as_posix() * (file != path), record.where]))
                if record.image == "" or "\0" in (record.image or ""):
                    raise LabelError(f"{where}: it names no image: add the file's name (in TPS, as IMAGE=)")
                records.append(replace(record, where=where or "it"))
                wanted.append((file.parent, record.image or file.stem))
        if not records:
            raise LabelError("it holds no labels: check that it is the right file")
        declared = next((reading for reading in readings.values() if reading.names), next(iter(readings.values())))
        names, shapes = common_landmarks(records, declared.names)
        edges: dict[frozenset[int], tuple[int, int]] = {}
        for edge in declared.edges:
            edges.setdefault(frozenset(edge), edge)

        root = Path(images) if images is not None else path if path.is_dir() else path.parent
        files = locate(wanted, root, chosen=images is not None)
        labels = Labels(tuple(map(Label, files, shapes)), names, tuple(e for e in edges.values() if e[0] != e[1]))
        if any((2 * label.points % 1 > 0).any() for label in labels):  # Whole and half numbers are pixels, if few.
            labels[[record.frame != "fractions" for record in records]].require_pixels()
        relative = labels[[record.frame != "pixels" for record in records]].labelled()
        relative.require_images()
        headers = {file: read_header(file) for file in map(image_path, relative)}
        for file in set(files) - set(headers):
            with suppress(ImageError):  # It is reported when its pixels are needed, so that a batch can go on.
                headers[file] = read_header(file)
        labels = replace(labels, items=tuple(map(_label, records, files, shapes, map(headers.get, files))))
        check_placement(
            [(label, headers[file].size) for label in labels.labelled() if (file := image_path(label)) in headers]
        )
        return labels


def _readings(path: Path, format: str | None, read: Callable[[Format, Source], Reading]) -> dict[Path, Reading]:
    """Each file's records. Of a folder, only files that belong together are read, never train.json with test.json."""
    files, readings, whole_sets = label_files(path, format), {}, []
    asked = None if format is None else named_format(format)
    for file in files:
        with at(file):
            source = Source(file)
            if not source.data.strip():
                raise LabelError("it is empty: export the labels again")
            entry = asked or input_format(source)
            if entry is None and len(files) == 1:
                raise LabelError(
                    f"it is not in a known label format: if it is one of {', '.join(FORMATS)}, give --format"
                )
            if entry is None or (len(files) > 1 and not (entry.folder or entry.name in ("csv", "dlc"))):
                whole_sets.append(file)
                continue
            reading = read(entry, source)
        if len(files) > 1 and entry.name == "csv" and len({record.image for record in reading.records}) > 1:
            whole_sets.append(file)
        else:
            readings[file] = _by_name(reading) if len(files) > 1 else reading
    if not readings:
        cause = f"holds several label files ({listed(whole_sets)})" if whole_sets else "holds no label files"
        raise LabelError(f"{path} {cause}: name the file to read")
    return readings


def _by_name(reading: Reading) -> Reading:
    """Files that each declare their landmarks may do so in different orders."""
    records = [
        replace(r, points=dict(zip(reading.names, r.points, strict=True)))
        if reading.names and isinstance(r.points, np.ndarray)
        else r
        for r in reading.records
    ]
    return replace(reading, records=records)


def _label(record: Record, file: Path, points: Array, header: Header | None) -> Label:
    """The record in aamkit's frame, checked against its image."""
    label = Label(file, points, record.box, record.spacing, record.size, record.extra)
    if record.spacing and not all(0 < side < math.inf for side in record.spacing[:2]):
        raise LabelError(f"{record.where}: the size of a pixel must be a positive number: correct it")
    if header is None:
        return label
    width, height = header.size
    if record.size and record.size != header.size:
        turned = "if the labelling tool ignored its EXIF rotation, remove that tag from the image"
        raise LabelError(
            f"{record.where}: {file.name} is {width} x {height} upright, but the labels say {record.size[0]} x "
            f"{record.size[1]}: {turned if record.size == (height, width) else 'use the images that were labelled'}"
        )
    if record.frame == "y up":
        points = points * (1, -1) + (0, height)
    elif record.frame == "fractions":
        points = points * (width, height)
    return replace(label, points=points, spacing=record.spacing or header.spacing)
