"""Images: upright, at their own depth, and checked against the limits before they are decoded.

A frame of a video, a stack or a folder, named as `clip.mp4#120`, is read like any image.
"""

import atexit
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.core.errors import ImageError, OutputError
from aamkit.core.frames import frame_reference, stored_file
from aamkit.core.labels import Spacing
from aamkit.core.pixels import checked, to_bytes
from aamkit.core.types import Array, ImageSource, PathName
from aamkit.io import bitmap, dicom, tiff
from aamkit.io.bitmap import Reduced
from aamkit.io.container import Container, first_bytes, reading
from aamkit.io.container import Header as Header
from aamkit.io.output import atomic

WRITABLE = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
# A folder's images in these formats are listed too, so that each is refused by name and none is silently left out.
UNREADABLE = (".avif", ".gif")
SUFFIXES = (*WRITABLE, *bitmap.OTHER_SUFFIXES, *dicom.SUFFIXES, *UNREADABLE)
SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "dicomdir", "__macosx", "@eadir", "$recycle.bin")
OPEN_VIDEOS = 4  # So many keep their decoder, which makes the frame after the last one cheap.


class NamedImage(NamedTuple):
    """An image's file, and the name that tells it from the others in its batch."""

    path: Path
    name: str


def read_image(path: PathName) -> Array:
    """An image as (H, W) grey or (H, W, 3) RGB, turned upright, in the file's own number type.

    A frame, such as `clip.mp4#120`, is uint8. Frames of one video are cheapest in rising order.

    Example:
        >>> aamkit.read_image(labels[0].image).dtype
        dtype('uint8')
    """
    container, frame = _locate(path)
    with reading(path):
        return container.pixels(0) if frame is None else container.frame(frame)


def load_image(source: ImageSource) -> Array:
    """The pixels of a file or a frame, or the array itself."""
    if isinstance(source, np.ndarray):
        return source
    if not isinstance(source, str | os.PathLike):
        raise ImageError(f"a {type(source).__name__} is not an image: give a path or a NumPy array")
    return read_image(source)


def read_reduced(source: ImageSource, shrink: Callable[[tuple[int, int]], float]) -> Reduced:
    """An image, made smaller where that is quicker than reading it whole.

    `shrink` says, for a width and height, how many times smaller it may be. If that is 2 or more, a JPEG is decoded
    without its colour at 1/2, 1/4 or 1/8 of its size. Anything else comes as `load_image` gives it.
    """
    if not isinstance(source, str | os.PathLike):
        pixels = checked(load_image(source))
        return Reduced(pixels, image_size(pixels))
    container, frame = _locate(source)
    with reading(source):
        if isinstance(container, bitmap.Jpeg) and frame is None and (most := shrink(container.header.size)) >= 2:
            return container.reduced(most)
        pixels = container.pixels(0) if frame is None else container.frame(frame)
    return Reduced(pixels, image_size(pixels))


def read_header(path: PathName) -> Header:
    """An image's size, spacing and orientation, without decoding it."""
    return _locate(path)[0].header


def image_size(source: ImageSource) -> tuple[int, int]:
    """The width and height of the upright image."""
    return (source.shape[1], source.shape[0]) if isinstance(source, np.ndarray) else read_header(source).size


def read_spacing(source: ImageSource) -> Spacing | None:
    """The size of a pixel, which only DICOM files and TIFFs that ImageJ calibrated are trusted to state."""
    if isinstance(source, np.ndarray) or (file := stored_file(source)).is_dir():
        return None
    return read_header(source).spacing if may_be_stack(file) else None


def imagej_scale(path: PathName) -> Spacing | None:
    """The size of a pixel in ImageJ's measurements, which follow a TIFF's resolution whoever set it."""
    container = _locate(path)[0]
    return container.imagej_scale if isinstance(container, tiff.Tiff) else None


def may_be_stack(path: Path) -> bool:
    """Whether a file is TIFF or DICOM, the image formats that can hold many frames."""
    start = first_bytes(path)
    return tiff.is_tiff(start) or dicom.is_dicom(start, path)


def open_frames(video: Path) -> Container:
    """The frames of a video, a stack or a folder, for reading in any order."""
    return _Folder(video) if video.is_dir() else _kept_open(video)


def _kept_open(video: Path) -> Container:
    if not video.exists():
        raise ImageError(f"{video} does not exist: check the path")
    with reading(video):
        status = video.stat()
        return _open_frames(video, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, os.getpid()))


@lru_cache(OPEN_VIDEOS)
def _open_frames(video: Path, _version: object) -> Container:
    if video.is_dir():
        return _Folder(video)
    if may_be_stack(video):
        return _open_image(video)
    from aamkit.io.decoding import Video

    return Video(video)


atexit.register(_open_frames.cache_clear)  # Decoders must close while their modules still exist.


def _open_image(path: Path) -> Container:
    start = first_bytes(path)
    with reading(path):
        if dicom.is_dicom(start, path):
            return dicom.Dicom(path)
        return tiff.Tiff(path) if tiff.is_tiff(start) else bitmap.open_bitmap(path, start)


def _locate(path: PathName) -> tuple[Container, int | None]:
    if reference := frame_reference(path):
        container, frame = _kept_open(reference[0]), reference[1]
        if frame >= container.count:
            raise ImageError(f"{path} does not exist: the frames are numbered from 0 to {container.count - 1}")
        if isinstance(container, _Folder):  # Its frames may differ in size.
            return _open_image(container.files[frame]), 0
        return container, frame
    container = _open_image(Path(path))
    if container.count > 1:
        raise ImageError(
            f"{path} holds {container.count} frames: track it as a video, or name one frame as {Path(path).name}#0"
        )
    return container, None


class _Folder(Container):
    def __init__(self, path: Path) -> None:
        self.files = [image.path for image in list_images(path)]
        self.count = len(self.files)

    def frame(self, index: int) -> Array:
        return to_bytes(read_image(self.files[index]))


def write_image(path: PathName, image: Array, *, overlay: bool = False) -> None:
    """Write (H, W) grey or (H, W, 3) RGB pixels atomically, in the format of the path's extension.

    With `overlay`, a JPEG or PNG is marked as having results drawn on it, so that it is never taken for an original.

    Example:
        >>> aamkit.write_image("grey.png", np.full((48, 64), 128, np.uint8))
    """
    suffix = Path(path).suffix.lower()
    if suffix not in WRITABLE:
        raise OutputError(f"{path} does not name an image format: end it with one of {', '.join(WRITABLE)}")
    encoded, data = cv2.imencode(suffix, image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise OutputError(f"{path}: this format cannot hold an image of shape {image.shape}; use .png")
    with atomic(path) as temporary:
        temporary.write_bytes(bitmap.marked(data.tobytes()) if overlay else data.tobytes())


def is_overlay(path: PathName) -> bool:
    """Whether a file was written by `write_image(..., overlay=True)`."""
    try:
        return bitmap.OVERLAY_MARK in first_bytes(Path(path))
    except ImageError:
        return False


def list_images(sources: PathName | Iterable[PathName]) -> list[NamedImage]:
    """The given files, and the images in and below the given folders in natural order, each once.

    Names are relative to the folder that was given. If that would repeat a name, they are relative to the folder
    that all the images share. Overlays that aamkit wrote into a subfolder are left out.
    """
    found: dict[str, NamedImage] = {}
    for source in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if source.is_dir():
            paths = [
                path for path in walk(source) if is_image(path) and (path.parent == source or not is_overlay(path))
            ]
            images = [NamedImage(path, path.relative_to(source).as_posix()) for path in paths]
            if not images:
                raise ImageError(f"{source} holds no images: give a folder of JPEG, PNG, TIFF or DICOM files")
        elif stored_file(source).exists():
            images = [NamedImage(source, source.name)]
        else:
            raise ImageError(f"{source} does not exist: check the path")
        for image in images:
            found.setdefault(os.path.abspath(image.path), image)  # noqa: PTH100 - links keep their own names
    if max(Counter(image.name for image in found.values()).values(), default=1) == 1:
        return list(found.values())
    names = distinct_names([Path(full) for full in found])
    return [NamedImage(image.path, name) for image, name in zip(found.values(), names, strict=True)]


def distinct_names(paths: Sequence[PurePath]) -> list[str]:
    """Absolute paths without the folders that they all share. On different drives, they start with the drive's name."""
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [
        "/".join(path.parts[shared:] if shared else (*re.findall(r"[^:\\/]+", path.drive), *path.parts[1:]))
        for path in paths
    ]


def walk(folder: Path) -> Iterator[Path]:
    """The files in and below a folder, in natural order, without hidden and system files."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_visible, folders), key=natural_key)
        yield from (Path(parent, name) for name in sorted(filter(_is_visible, files), key=natural_key))


def natural_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that ignores case and puts 2 before 10."""
    parts = re.split(r"0*([0-9]+)", name.casefold())
    return [(len(part), part) if i % 2 else part for i, part in enumerate(parts)], name


def is_image(path: Path) -> bool:
    """Whether a path names a frame, an image by its extension, or DICOM without one (or by its dotted identifier)."""
    if reference := "#" in path.name and frame_reference(path):
        return reference[0].exists()
    if re.search("[a-z]", suffix := path.suffix.lower()):
        return suffix in SUFFIXES
    try:
        return dicom.is_dicom(first_bytes(path), path)
    except ImageError:
        return False


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in SYSTEM_NAMES
