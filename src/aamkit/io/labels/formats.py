"""The table of formats, and telling which one a file has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aamkit.core.errors import LabelError, OptionError
from aamkit.core.labels import Labels
from aamkit.core.types import PathName
from aamkit.io.labels import asf, coco, cvat, deeplabcut, dlib, labelme, ljson, plain, pts, tps
from aamkit.io.labels.records import Reading
from aamkit.io.labels.source import Source


@dataclass(frozen=True)
class Format:
    """One kind of label file.

    Attributes:
        recognises: Tells it from the formats after it that share its extension.
        write: Gives the text of the file that is to stand at a path.
        folder: Whether each image has a file of its own.
        drops: What its writer has no place for.
    """

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Source], Reading]
    write: Callable[[Labels, Path], str] | None = None
    recognises: Callable[[Source], bool] = lambda source: True
    read_polygons: Callable[[Source], Reading] | None = None
    folder: bool = False
    drops: tuple[str, ...] = ()


TABLES = (".csv", ".tsv", ".txt", ".xls")  # ImageJ gives its tab-separated text the last of these.
BARE = ("names", "edges", "boxes")
FORMATS = {
    entry.name: entry
    for entry in (
        Format("coco", (".json",), coco.read, coco.write, coco.recognises, coco.read_polygons),
        Format(
            "labelme",
            (".json",),
            labelme.read,
            labelme.write,
            labelme.recognises,
            labelme.read_polygons,
            True,
            ("spacing",),
        ),
        Format("ljson", (".ljson", ".json"), ljson.read, None, ljson.recognises, folder=True),
        Format("tps-curves", (".tps",), partial(tps.read, curves=True), None, tps.has_only_curves),
        Format("tps", (".tps",), tps.read, tps.write, drops=(*BARE, "unequal spacing")),
        Format("pts", (".pts",), pts.read, pts.write, folder=True, drops=(*BARE, "spacing", "images without points")),
        Format("asf", (".asf",), asf.read, folder=True),
        Format(
            "dlib",
            (".xml",),
            dlib.read,
            dlib.write,
            dlib.recognises,
            drops=("edges", "spacing", "fractions of a pixel"),
        ),
        Format(
            "cvat", (".xml",), cvat.read, cvat.write, cvat.recognises, cvat.read_polygons, drops=("boxes", "spacing")
        ),
        Format(
            "dlc", TABLES, deeplabcut.read, deeplabcut.write, deeplabcut.recognises, drops=("edges", "boxes", "spacing")
        ),
        Format("csv", TABLES, plain.read, plain.write, drops=("edges",)),
    )
}
WRITERS = [name for name, entry in FORMATS.items() if entry.write]
WRITTEN_AS = {".json": "coco", ".tps": "tps", ".pts": "pts", ".xml": "dlib", ".csv": "csv"}
DEEPLABCUT_NAME = "collecteddata"


def named_format(name: str) -> Format:
    """The format that a user asks for."""
    if name.lower() not in FORMATS:
        raise OptionError(f"there is no label format {name!r}: choose one of {', '.join(FORMATS)}")
    return FORMATS[name.lower()]


def input_format(source: Source) -> Format | None:
    """The format of a file, by its extension and then its content. Text under another name may still be TPS."""
    suffix = source.path.suffix.lower()
    if suffix in (".txt", "") and source.data.lstrip()[:3].upper() == b"LM=":
        suffix = ".tps"
    return next((entry for entry in FORMATS.values() if suffix in entry.suffixes and entry.recognises(source)), None)


def output_format(path: PathName, format: str | None = None) -> Format:
    """The format to write: the one asked for, or the usual one for the path's extension."""
    suffix = Path(path).suffix.lower()
    if format is None and suffix == ".csv" and Path(path).name.lower().startswith(DEEPLABCUT_NAME):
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
