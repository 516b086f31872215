"""JPEG, PNG, HEIC and the other formats of one image. Pillow reads the header; OpenCV, which is quicker, the pixels."""

import os
import struct
import zlib
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np

from aamkit.core.errors import ImageError
from aamkit.core.limits import check_pixels
from aamkit.core.pixels import ORIENTATIONS, upright, upright_size
from aamkit.core.types import Array
from aamkit.io.container import Container, Header

JPEG, PNG = b"\xff\xd8", b"\x89PNG"
PILLOW_FORMATS = {
    "Jpeg": (JPEG,),
    "Png": (PNG,),
    "Bmp": (b"BM",),
    "WebP": (b"RIFF",),
    "Ppm": (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"),
    "Jpeg2K": (b"\x00\x00\x00\x0cjP", b"\xff\x4f\xff\x51"),
}
HEIC_SUFFIXES = (".heic", ".heif", ".hif")
HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1")
OTHER_SUFFIXES = (".jpe", ".jfif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", *HEIC_SUFFIXES)
REDUCTIONS = {
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
EXIF_ORIENTATION = 0x0112
OVERLAY_MARK = b"aamkit overlay"

# OpenCV would print a line for each damaged file, which is reported as an error here.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Reduced(NamedTuple):
    """An image of this width and height, perhaps reduced: `(x, y)` in `pixels` is its `origin + step * (x, y)`."""

    pixels: Array
    size: tuple[int, int]
    step: int = 1
    origin: tuple[float, float] = (0.0, 0.0)


def open_bitmap(path: Path, start: bytes) -> Container:
    """The reader for a file with these first bytes."""
    if start[4:].startswith(HEIC_BRANDS):
        return Heic(path)
    for name, signatures in PILLOW_FORMATS.items():
        if start.startswith(signatures):
            return (Jpeg if name == "Jpeg" else Bitmap)(path, name)
    raise ImageError(f"{path} is not an image that aamkit reads: save it as JPEG, PNG, TIFF or DICOM")


class Bitmap(Container):
    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        with path.open("rb") as file:
            # The plugin is called directly, since Image.open has a limit of its own, which is a global setting.
            image = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(file)
            check_pixels(image.width, image.height, path)
            orientation = _orientation(_png_exif(file) if name == "Png" else image.info.get("exif", b""))
        self.header = Header(upright_size(image.width, image.height, orientation), orientation=orientation)

    def pixels(self, index: int) -> Array:
        return self._decoded(cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)

    def _decoded(self, flags: int) -> Array:
        return upright(decode(self.path, flags | cv2.IMREAD_IGNORE_ORIENTATION), self.header.orientation)


class Jpeg(Bitmap):
    def reduced(self, shrink: float) -> Reduced:
        """The luma, decoded at the smallest size that is at most `shrink` times smaller."""
        step = max(step for step in REDUCTIONS if step <= shrink)
        turn = ORIENTATIONS[self.header.orientation]
        # The last stored row and column cover only part of a block, and a flip brings them to the front.
        x, y = (
            (step - 1) / 2 - (-side % step if flipped else 0)
            for side, flipped in zip(self.header.size, (turn.flip_x, turn.flip_y), strict=True)
        )
        return Reduced(self._decoded(REDUCTIONS[step]), self.header.size, step, (x, y))


class Heic(Container):
    def __init__(self, path: Path) -> None:
        try:
            from pillow_heif import open_heif
        except ImportError:
            raise ImageError(f"{path} is a HEIC photograph: to read it, pip install 'aamkit[heic]'") from None
        self.image = open_heif(path)  # libheif turns it upright, and its EXIF orientation only repeats that.
        width, height = self.image.size
        check_pixels(width, height, path)
        self.header = Header((width, height))

    def pixels(self, index: int) -> Array:
        pixels = np.asarray(self.image)[: self.image.size[1], : self.image.size[0]]
        return np.array(pixels if pixels.ndim == 2 else pixels[..., :3])


def decode(path: Path, flags: int) -> Array:
    """A file's pixels by OpenCV, as grey or RGB."""
    image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), flags)
    if image is None:
        raise ImageError(f"{path} is damaged or cut short: copy or export it again")
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def marked(data: bytes) -> bytes:
    """A JPEG or PNG file from OpenCV, with OVERLAY_MARK as a comment after its first segment."""
    if data.startswith(JPEG):
        at, comment = 4 + int.from_bytes(data[4:6]), struct.pack(">HH", 0xFFFE, 2 + len(OVERLAY_MARK)) + OVERLAY_MARK
    elif data.startswith(PNG):
        chunk = b"tEXtComment\0" + OVERLAY_MARK
        at, comment = (
            20 + int.from_bytes(data[8:12]),
            (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4),
        )
    else:
        return data
    return data[:at] + comment + data[at:]


def _png_exif(file: BinaryIO) -> bytes:
    """The eXIf chunk, which may come after the pixels, where Pillow sees it only by decoding them."""
    file.seek(8)
    while len(start := file.read(8)) == 8 and start[4:].isalpha():
        length, kind = struct.unpack(">I4s", start)
        if kind == b"eXIf":
            return file.read(min(length, os.fstat(file.fileno()).st_size))
        file.seek(length + 4, os.SEEK_CUR)
    return b""


def _orientation(exif: bytes) -> int:
    if not exif:
        return 1
    from PIL import Image

    tags = Image.Exif()
    try:
        tags.load(exif)
        orientation = tags.get(EXIF_ORIENTATION)
    except (SyntaxError, struct.error):  # Viewers show a picture with damaged EXIF as it is stored.
        return 1
    return int(orientation) if orientation in ORIENTATIONS else 1
