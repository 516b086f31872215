"""Image files: upright, at their own depth, and checked against the limits before they are decoded."""

import os
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, PpmImagePlugin, TiffImagePlugin, WebPImagePlugin
from PIL.ExifTags import Base as Tag
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from aamkit.core.errors import AamkitError, ImageError, OutputError
from aamkit.core.labels import Spacing
from aamkit.core.limits import check_pixels
from aamkit.core.types import Array, ImageSource, PathName
from aamkit.io import dicom
from aamkit.io.output import atomic

# Pillow reads the header, and OpenCV the pixels: it is quicker, and keeps 16 bits in colour.
HEADER_READERS: dict[tuple[bytes, ...], Callable[[BinaryIO], Image.Image]] = {
    (b"\xff\xd8",): JpegImagePlugin.JpegImageFile,
    (b"\x89PNG",): PngImagePlugin.PngImageFile,
    (b"BM",): BmpImagePlugin.BmpImageFile,
    (b"RIFF",): WebPImagePlugin.WebPImageFile,
    (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"): PpmImagePlugin.PpmImageFile,
    (b"\x00\x00\x00\x0cjP", b"\xff\x4f\xff\x51"): Jpeg2KImageFile,
}
WRITABLE = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
# A folder's images in these formats are listed too, so that each is refused by name and none is silently left out.
UNREADABLE = (".heic", ".heif", ".avif", ".gif")
SUFFIXES = (*WRITABLE, ".jpe", ".jfif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", *dicom.SUFFIXES, *UNREADABLE)
SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "dicomdir", "__macosx", "@eadir", "$recycle.bin")
SIDEWAYS = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.

# OpenCV would print a line for each private TIFF tag and each damaged file; the latter are reported as errors here.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Header(NamedTuple):
    """What an image's file says of it: the upright width and height, and the size of a pixel."""

    size: tuple[int, int]
    spacing: Spacing | None = None


class NamedImage(NamedTuple):
    """An image's file, and the name that tells it from the others in its batch."""

    path: Path
    name: str


def read_image(path: PathName) -> Array:
    """An image as (H, W) grey or (H, W, 3) RGB, turned upright, in the file's own number type."""
    with _opened(path) as file:
        if _is_dicom(file, path):
            return dicom.read_pixels(Path(path))
        _upright_size(file, path)
        file.seek(0)
        image = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if image is None:
        raise ImageError(f"{path} is damaged or cut short: copy or export it again")
    if image.ndim == 2:
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image) if image.dtype == np.uint8 else image[..., 2::-1]


def load_image(source: ImageSource) -> Array:
    """The pixels of a file, or the array itself."""
    if isinstance(source, np.ndarray):
        return source
    if not isinstance(source, str | os.PathLike):
        raise ImageError(f"a {type(source).__name__} is not an image: give a path or a NumPy array")
    return read_image(source)


def read_header(path: PathName) -> Header:
    """An image's size and spacing, without decoding it."""
    with _opened(path) as file:
        return Header(*dicom.read_header(Path(path))) if _is_dicom(file, path) else Header(_upright_size(file, path))


def image_size(source: ImageSource) -> tuple[int, int]:
    """The width and height of the upright image."""
    return (source.shape[1], source.shape[0]) if isinstance(source, np.ndarray) else read_header(source).size


def read_spacing(source: ImageSource) -> Spacing | None:
    """The size of a pixel, which only DICOM files are trusted to state."""
    if isinstance(source, np.ndarray):
        return None
    with _opened(source) as file:
        return dicom.read_header(Path(source))[1] if _is_dicom(file, source) else None


def write_image(path: PathName, image: Array) -> None:
    """Write (H, W) grey or (H, W, 3) RGB pixels atomically, in the format of the path's extension."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITABLE:
        raise OutputError(f"{path} does not name an image format: end it with one of {', '.join(WRITABLE)}")
    encoded, data = cv2.imencode(suffix, image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise OutputError(f"{path}: this format cannot hold an image of shape {image.shape}; use .png")
    with atomic(path) as temporary:
        temporary.write_bytes(data.tobytes())


def list_images(sources: PathName | Iterable[PathName]) -> list[NamedImage]:
    """The given files, and the images in and below the given folders in natural order, each once.

    Names are relative to the folder that was given. If that would repeat a name, they are relative to the folder
    that all the images share.
    """
    found: dict[str, NamedImage] = {}
    for source in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if source.is_dir():
            images = [NamedImage(p, p.relative_to(source).as_posix()) for p in walk(source) if is_image(p)]
            if not images:
                raise ImageError(f"{source} holds no images: give a folder of JPEG, PNG, TIFF or DICOM files")
        elif source.exists():
            images = [NamedImage(source, source.name)]
        else:
            raise ImageError(f"{source} does not exist: check the path")
        for image in images:
            found.setdefault(os.path.abspath(image.path), image)  # noqa: PTH100 - links keep their own names
    if max(Counter(image.name for image in found.values()).values(), default=1) == 1:
        return list(found.values())
    shared = os.path.commonpath(list(found))
    return [NamedImage(image.path, Path(full).relative_to(shared).as_posix()) for full, image in found.items()]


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
    """Whether a file is an image by its extension, or DICOM without one (or named by its dotted identifier)."""
    if re.search("[a-z]", suffix := path.suffix.lower()):
        return suffix in SUFFIXES
    try:
        with _opened(path) as file:
            return _is_dicom(file, path)
    except ImageError:
        return False


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in SYSTEM_NAMES


def _is_dicom(file: BinaryIO, path: PathName) -> bool:
    return dicom.is_dicom(file.read(dicom.SIGNATURE.stop)) or Path(path).suffix.lower() in dicom.SUFFIXES


@contextmanager
def _opened(path: PathName) -> Iterator[BinaryIO]:
    try:
        if not Path(path).is_file():
            raise ImageError(f"{path} {'is not a file' if Path(path).exists() else 'does not exist'}: check the path")
        with Path(path).open("rb") as file:
            yield file
    except AamkitError:
        raise
    except (OSError, SyntaxError, ValueError, KeyError, TypeError, struct.error, cv2.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise ImageError(f"{path} cannot be read ({cause}): copy or export it again") from error


def _upright_size(file: BinaryIO, path: PathName) -> tuple[int, int]:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    tags = Image.Exif()
    if start.startswith(tuple(TiffImagePlugin.PREFIXES)):  # By its tags, as Pillow opens no TIFF of float colours.
        big = b"+" in start[2:4]
        directory = TiffImagePlugin.ImageFileDirectory_v2(file.read(16 if big else 8))
        file.seek(directory.next)
        directory.load(file)
        width, height = int(directory[Tag.ImageWidth]), int(directory[Tag.ImageLength])
        orientation = directory.get(Tag.Orientation)
    else:
        reader = next((reader for starts, reader in HEADER_READERS.items() if start.startswith(starts)), None)
        if reader is None:
            raise ImageError(f"{path} is not an image that aamkit reads: save it as JPEG, PNG, TIFF or DICOM")
        image = reader(file)
        width, height = image.size
        try:
            tags.load(image.info.get("exif", b""))
            orientation = tags.get(Tag.Orientation)
        except (SyntaxError, struct.error):  # Viewers show a picture with damaged EXIF as it is stored.
            orientation = None
    check_pixels(width, height, path)
    return (height, width) if orientation in SIDEWAYS else (width, height)
