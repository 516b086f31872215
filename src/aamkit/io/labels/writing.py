"""From `Labels` to a label file, or to a folder with one for each image."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Label, Labels, listed, only_numbers
from aamkit.core.pixels import checked, to_bytes
from aamkit.core.types import Array, PathName
from aamkit.io.images import write_image
from aamkit.io.labels.formats import Format, output_format
from aamkit.io.labels.records import at, image_path
from aamkit.io.output import atomic, check_outputs

# Whether labels have each thing that some format has no place for.
HOLDS: dict[str, Callable[[Labels], bool]] = {
    "names": lambda labels: not only_numbers(labels.names),
    "edges": lambda labels: bool(labels.edges) and not any("tps" in label.extra for label in labels),
    "boxes": lambda labels: any(label.box for label in labels),
    "spacing": lambda labels: any(label.spacing for label in labels),
    "unequal spacing": lambda labels: any(label.spacing and label.spacing.x != label.spacing.y for label in labels),
    "images without points": lambda labels: any(label.empty for label in labels),
    "fractions of a pixel": lambda labels: bool((labels.points % 1 > 0).any()),
}


def write_labels(
    labels: Labels, path: PathName, format: str | None = None, *, inputs: Iterable[object] = (), force: bool = True
) -> None:
    """Write labels atomically, with a warning about anything that the format has no place for.

    Args:
        labels: Images that are arrays are saved too, as PNG files in a folder beside the labels.
        path: The file; or the folder, for several images in a format that gives each a file.
        format: Its name, if not the usual one for the extension.
        inputs: Files that must not be replaced. The labels' images never are.
        force: Whether files that exist already are replaced.
    """
    path, entry = Path(path), output_format(path, format)
    assert entry.write is not None
    if not labels:
        raise LabelError(f"{path} was not written, since there are no labels")
    labels, pictures = _with_files(labels, path.with_name(f"{path.stem}-images") if path.suffix else path)
    texts = {}
    for file, part in _parts(labels, path, entry).items():
        with at(file):
            texts[file] = entry.write(part, file).encode("utf-8", "surrogateescape")
    protected = [*inputs, *(label.image for label in labels if image_path(label) not in pictures)]
    check_outputs([*texts, *pictures], protected, force)
    for file, picture in pictures.items():
        write_image(file, picture)
    for file, text in texts.items():
        with atomic(file) as temporary:
            temporary.write_bytes(text)
    dropped = [thing for thing in entry.drops if HOLDS[thing](labels)]
    if entry.name != "tps" and any(label.extra["tps"].has_unread_curves for label in labels if "tps" in label.extra):
        dropped.append("TPS curves (which --format tps-curves reads as landmarks)")
    if dropped:
        message = f"{path}: the {entry.name} format has no place for {', '.join(dropped)}"
        warnings.warn(message, AamkitWarning, stacklevel=2)


def _with_files(labels: Labels, folder: Path) -> tuple[Labels, dict[Path, Array]]:
    """The labels with a path in place of each array, and the pixels to save there."""
    files: dict[int, Path] = {}
    pictures, items = {}, list(labels)
    for index, label in enumerate(labels):
        if isinstance(label.image, np.ndarray):
            file = files.setdefault(id(label.image), folder / f"{len(files):05}.png")
            image = checked(label.image)
            pictures[file] = image if image.dtype == np.uint16 else to_bytes(image)
            items[index] = replace(label, image=file, size=(image.shape[1], image.shape[0]))
    return replace(labels, items=tuple(items)), pictures


def _parts(labels: Labels, path: Path, entry: Format) -> dict[Path, Labels]:
    """The labels that go into each file. A folder mirrors the images' own, and may be the one that holds them."""
    if not entry.folder or (len(labels.by_image()) == 1 and path.suffix.lower() in entry.suffixes):
        return {path: labels}
    images = [image_path(label).absolute() for label in labels]
    beside = all(image.is_relative_to(path.absolute()) for image in images)
    parts: dict[Path, list[Label]] = {}
    for label, image, name in zip(labels, images, labels.image_names, strict=True):
        if not (label.empty and "images without points" in entry.drops):
            parts.setdefault((image if beside else path / name).with_suffix(entry.suffixes[0]), []).append(label)
    for file, part in parts.items():
        if len(sharing := dict.fromkeys(map(image_path, part))) > 1:
            raise LabelError(f"{listed(sharing)} would share {file}: rename one, or write COCO (.json)")
    return {file: replace(labels, items=tuple(part)) for file, part in parts.items()}
