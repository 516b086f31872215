"""From `Labels` to a label file, or to a folder with one for each image."""

import shutil
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from aamkit.core.curves import Curve, sliders
from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.frames import frame_reference, stored_file
from aamkit.core.labels import Label, Labels, listed, only_numbers
from aamkit.core.pixels import checked, to_bytes
from aamkit.core.types import Array, ImageSource, PathName
from aamkit.io.images import image_size, load_image, write_image
from aamkit.io.labels import deeplabcut
from aamkit.io.labels.formats import Format, output_format
from aamkit.io.labels.records import at, image_path
from aamkit.io.labels.tps import SLIDERS_HEADER
from aamkit.io.output import atomic, check_outputs
from aamkit.io.table import write_table

# Whether labels have each thing that some format has no place for.
HOLDS: dict[str, Callable[[Labels], bool]] = {
    "names": lambda labels: not only_numbers(labels.names),
    "edges": lambda labels: bool(set(labels.edges).difference(*(curve.edges for curve in labels.curves))),
    "boxes": lambda labels: any(label.box for label in labels),
    "spacing": lambda labels: any(label.spacing for label in labels),
    "unequal spacing": lambda labels: any(label.spacing and label.spacing.x != label.spacing.y for label in labels),
    "images without points": lambda labels: any(label.empty for label in labels),
    "fractions of a pixel": lambda labels: bool((labels.points % 1 > 0).any()),
    "which points form curves": lambda labels: bool(labels.curves),
    "regions that are not the object": lambda labels: bool(labels.negatives),
}


def write_labels(
    labels: Labels, path: PathName, format: str | None = None, *, inputs: Iterable[object] = (), force: bool = True
) -> None:
    """Write labels atomically, with a warning about anything that the format has no place for.

    Args:
        labels: Images that are arrays are saved too, as PNG files in a folder beside the labels. So are a video's
            frames, if the format's tool needs files.
        path: The file; or the folder, for several images in a format that gives each a file.
        format: Its name, if not the usual one for the extension.
        inputs: Files that must not be replaced. The labels' images never are.
        force: Whether files that exist already are replaced.

    Example:
        >>> aamkit.write_labels(labels, "for-cvat.xml", format="cvat")
        >>> aamkit.read_labels("for-cvat.xml").names == labels.names
        True
    """
    path, entry = Path(path), output_format(path, format)
    assert entry.write is not None
    if not labels:
        raise LabelError(f"{path} was not written, since there are no labels")
    protected = [*inputs, *(stored_file(label.image) for label in labels if isinstance(label.image, Path))]
    labels, pictures = _with_files(labels, path, entry)
    labels, files = with_ids(labels), dict[Path, str | bytes | Path]()
    for file, part in _parts(labels, path, entry).items():
        with at(file):
            written = entry.write(part, file)
        files |= {file: written} if isinstance(written, str) else written
    for file, content in list(files.items()):
        if isinstance(content, Path) and (content in pictures or content.suffix != file.suffix):
            pictures[file] = pictures.pop(content, content)
            del files[file]
    check_outputs([*files, *pictures], protected, force)
    for file, picture in pictures.items():
        pixels = checked(load_image(picture))
        write_image(file, pixels if pixels.dtype == np.uint16 else to_bytes(pixels))
    for file, content in files.items():
        with atomic(file) as temporary:
            if isinstance(content, Path):
                shutil.copyfile(content, temporary)
            else:
                temporary.write_bytes(
                    content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
                )
    dropped = [thing for thing in entry.drops if HOLDS[thing](labels)]
    if entry.name == "tps" and any("tps" in label.extra for label in labels):  # These came from a model, if at all.
        dropped = [thing for thing in dropped if thing not in ("names", "edges")]
    if entry.name != "tps" and not labels.curves and any(x.extra["tps"].curves for x in labels if "tps" in x.extra):
        dropped.append("the TPS curves that were not read")
    if dropped:
        message = f"{path}: the {entry.name} format has no place for {', '.join(dropped)}"
        warnings.warn(message, AamkitWarning, stacklevel=2)


def write_sliders(path: PathName, curves: Sequence[Curve]) -> None:
    """Write the CSV that geomorph's `gpagen` takes as `curves`. A TPS file is given one without being asked."""
    write_table(path, [SLIDERS_HEADER, *sliders(curves)])


def with_ids(labels: Labels) -> Labels:
    """The labels with the names that formats give them, which a subset then keeps.

    `extra["id"]` is the image's name without its extension, numbered if the image has several objects, and
    `extra["name"]` is its path from the folder that all the images share.
    """
    stems = Counter(PurePosixPath(name).stem for name in set(labels.image_names))
    taken, items = {label.extra["id"] for label in labels if "id" in label.extra}, []
    for label, name, title in zip(labels, labels.image_names, labels.titles, strict=True):
        stem = PurePosixPath(name).stem if stems[PurePosixPath(name).stem] == 1 else name
        identity = stem + title.removeprefix(name).replace(" #", "_")
        while "id" not in label.extra and identity in taken:
            identity += "_"
        is_file = isinstance(label.image, Path) and not frame_reference(label.image)
        items.append(replace(label, extra={"id": identity, "name": name, **label.extra}) if is_file else label)
    return replace(labels, items=tuple(items))


def _with_files(labels: Labels, path: Path, entry: Format) -> tuple[Labels, dict[Path, ImageSource]]:
    """The labels with a path in place of each array, and of each frame unless the format can name it; and those."""
    folder = path.with_name(f"{path.stem}-images") if path.suffix else path
    if entry.name == "dlc" and path.absolute().parent.parent.name == deeplabcut.FRAMES_FOLDER:
        folder = path.parent.parent
    names_frames, videos = entry.names_frames(labels), dict[Path, str]()
    files: dict[object, Path] = {}
    pictures: dict[Path, ImageSource] = {}

    def saved(image: Path | Array) -> Path:
        if isinstance(image, np.ndarray):
            file = files.setdefault(id(image), folder / f"{len(files):05}.png")
        elif not names_frames and (reference := frame_reference(image)):
            video, stem = reference[0].resolve(), reference[0].stem
            name = videos.setdefault(video, f"{stem}-{len(videos) + 1}" if stem in videos.values() else stem)
            file = folder / name / f"img{reference[1]:06}.png"
        else:
            return image
        pictures[file] = image
        return file

    items = [
        label
        if (file := saved(label.image)) is label.image
        else replace(label, image=file, size=image_size(label.image))
        for label in labels
    ]
    negatives = [each._replace(image=saved(each.image)) for each in labels.negatives if entry.name == "coco"]
    labels = replace(labels, items=tuple(items), negatives=tuple(negatives) or labels.negatives)
    return labels, dict(sorted(pictures.items(), key=lambda pair: pair[0]))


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
