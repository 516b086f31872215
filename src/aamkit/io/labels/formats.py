"""The table of formats, and telling which one a file has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aamkit.core.errors import LabelError, OptionError
from aamkit.core.labels import Labels
from aamkit.core.types import PathName
from aamkit.io.labels import (
    asf,
    coco,
    cvat,
    deeplabcut,
    dlib,
    imagej,
    labelme,
    labelstudio,
    ljson,
    openface,
    plain,
    pts,
    sleap,
    stereomorph,
    tps,
    via,
    yolo,
)
from aamkit.io.labels.records import Files, Reading
from aamkit.io.labels.source import Source


@dataclass(frozen=True, kw_only=True)
class Format:
    """One kind of label file.

    Attributes:
        recognises: Tells it from the formats after it that share its extension.
        write: Gives the text of the file that is to stand at a path, or several files.
        folder: Whether each image has a file of its own.
        joins: Whether the files of a folder belong together, though one may name several images.
        names_frames: Whether it can name these labels' frames of videos, which then need no image files.
        drops: What its writer has no place for.
    """

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Source], Reading]
    write: Callable[[Labels, Path], str | Files] | None = None
    recognises: Callable[[Source], bool] = lambda source: True
    read_polygons: Callable[[Source], Reading] | None = None
    folder: bool = False
    joins: bool = False
    names_frames: Callable[[Labels], bool] = lambda labels: False
    drops: tuple[str, ...] = ()


def _of(module: object, name: str, *suffixes: str, **traits: object) -> Format:
    """A format whose module has `read`, and perhaps `write`, `recognises`, `read_polygons` and `names_frames`."""
    parts = ("read", "write", "recognises", "read_polygons", "names_frames")
    functions = {part: getattr(module, part) for part in parts if hasattr(module, part)}
    return Format(name=name, suffixes=suffixes, **functions | traits)  # type: ignore[arg-type]


TABLES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods")  # ImageJ calls its tab-separated text .xls.
NEGATIVES, CURVES = "regions that are not the object", "which points form curves"
BARE = ("names", "edges", "boxes", NEGATIVES)
FORMATS = {
    entry.name: entry
    for entry in (
        _of(coco, "coco", ".json", names_frames=lambda labels: True),
        _of(labelme, "labelme", ".json", folder=True, drops=("spacing", NEGATIVES)),
        _of(ljson, "ljson", ".ljson", ".json", folder=True),
        _of(labelstudio, "label-studio", ".json"),
        _of(tps, "tps-curves", ".tps", read=partial(tps.read, curves=True), write=None, recognises=tps.has_curves),
        _of(tps, "tps", ".tps", drops=(*BARE, "unequal spacing")),
        _of(pts, "pts", ".pts", folder=True, drops=(*BARE, "spacing", "images without points", CURVES)),
        _of(asf, "asf", ".asf", folder=True),
        _of(dlib, "dlib", ".xml", drops=("edges", "spacing", "fractions of a pixel", CURVES, NEGATIVES)),
        _of(cvat, "cvat", ".xml", drops=("boxes", "spacing", NEGATIVES)),
        _of(sleap, "sleap", ".slp", names_frames=lambda labels: True, drops=("boxes", "spacing", CURVES, NEGATIVES)),
        _of(imagej, "roi", ".roi", ".zip", folder=True),
        _of(stereomorph, "stereomorph", ".txt", folder=True),
        _of(yolo, "yolo", ".yaml", ".yml", ".txt", joins=True, drops=("spacing", NEGATIVES)),
        _of(via, "via", ".json", ".csv"),
        _of(openface, "openface", ".csv", folder=True),
        _of(deeplabcut, "dlc", *TABLES, joins=True, drops=("edges", "boxes", "spacing", CURVES, NEGATIVES)),
        _of(plain, "csv", *TABLES, joins=True, names_frames=lambda labels: True, drops=("edges", CURVES, NEGATIVES)),
    )
}
WRITERS = [name for name, entry in FORMATS.items() if entry.write]
WRITTEN_AS = {".json": "coco", ".tps": "tps", ".pts": "pts", ".xml": "dlib", ".csv": "csv"}
WRITTEN_AS |= {".slp": "sleap", ".yaml": "yolo"}


def named_format(name: str) -> Format:
    """The format that a user asks for."""
    if name.lower() not in FORMATS:
        raise OptionError(f"there is no label format {name!r}: choose one of {', '.join(FORMATS)}")
    return FORMATS[name.lower()]


def input_format(source: Source) -> Format | None:
    """The format of a file, by its extension and then its content. Text under another name may still be TPS."""
    suffix = source.path.suffix.lower()
    if suffix in (".txt", "") and source.data.removeprefix(b"\xef\xbb\xbf").lstrip()[:3].upper() == b"LM=":
        suffix = ".tps"
    if not source.data.strip():
        return FORMATS["yolo"] if suffix == ".txt" and yolo.recognises(source) else None
    return next((entry for entry in FORMATS.values() if suffix in entry.suffixes and entry.recognises(source)), None)


def unread(path: Path) -> str:
    """Why a file of no known format is not read, and what to give instead."""
    if path.suffix.lower() in (".h5", ".hdf5"):
        table = path.with_suffix(".csv")
        if table.is_file():
            return f"HDF5 files are not read: give {table.name}, the CSV beside it"
        return "HDF5 files are not read: give the CSV that DeepLabCut saves beside its .h5, or SLEAP's .slp or .csv"
    return f"its format is not read. Labels may be: {', '.join(FORMATS)}. Name an unrecognised one with --format"


def output_format(path: PathName, format: str | None = None) -> Format:
    """The format to write: the one asked for, or the usual one for the path's extension."""
    suffix = Path(path).suffix.lower()
    if format is None and deeplabcut.is_collected(Path(path)):
        format = "dlc"
    if format is None and suffix not in WRITTEN_AS:
        raise LabelError(
            f"{path} does not say which format to write: end it with one of {', '.join(WRITTEN_AS)}, "
            f"or name a format ({', '.join(WRITERS)})"
        )
    entry = named_format(format or WRITTEN_AS[suffix])
    if entry.write is None:
        raise OptionError(f"{entry.name} is only read: write one of {', '.join(WRITERS)}")
    return entry
