"""TIFF images and stacks, through tifffile."""

import math
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from aamkit.core.errors import ImageError
from aamkit.core.labels import Spacing
from aamkit.core.limits import check_pixels
from aamkit.core.pixels import ORIENTATIONS, upright, upright_size
from aamkit.core.types import Array
from aamkit.io.bitmap import decode
from aamkit.io.container import Container, Header

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
RESOLUTION_UNITS = {2: "inch", 3: "cm"}
SCREEN_DPI = 72  # ImageJ takes this resolution for none.
MICRONS = ("micron", "microns", "µm", "μm", "\\u00b5m")
SECONDS = {"sec": 1.0, "s": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0, "h": 3600.0, "hr": 3600.0, "hour": 3600.0}


def is_tiff(start: bytes) -> bool:
    """Whether a file with these first bytes is TIFF."""
    return start.startswith(SIGNATURES)


class Tiff(Container):
    """The pages of the first image's size are the frames. Channels on pages of their own become red, green and blue.

    Attributes:
        imagej_scale: The size of a pixel in ImageJ's measurements.
    """

    def __init__(self, path: Path) -> None:
        from tifffile import TiffFile

        self.path, self._lock = path, threading.Lock()
        # tifffile's own descriptions would make a series of each page that a camera's script appended.
        with TiffFile(path, is_shaped=False) as self._file:
            self._page: Any = self._file.pages.first
            page, notes = self._page, self._file.imagej_metadata or {}
            bands = max(1, -(-page.samplesperpixel // 4)) * max(1, page.imagedepth)
            check_pixels(max(page.imagewidth, page.tilewidth), max(page.imagelength, page.tilelength) * bands, path)
            self._planes = self._layout(int(notes.get("images", 1)))
            self._palette = page.colormap
            orientation = page.tags.valueof("Orientation")
            orientation = int(orientation) if orientation in ORIENTATIONS else 1
            self.imagej_scale = _scale(page, notes, ORIENTATIONS[orientation].transpose)
        # ImageJ also saves a camera's nominal dots per inch as if they were a calibration.
        scale = self.imagej_scale
        nominal = scale and scale.unit == "inch" and math.isclose(1 / scale.x, round(1 / scale.x), rel_tol=1e-6)
        size = upright_size(page.imagewidth, page.imagelength, orientation)
        self.header = Header(size, scale if notes and not nominal else None, orientation)
        self.count = len(self._planes)
        interval = notes.get("finterval", 0) * SECONDS.get(notes.get("tunit", "sec"), 0)
        self.rate = 1 / interval if interval > 0 else None

    def _layout(self, stated: int) -> Array:
        """(frames, channels): the number of each plane in the series."""
        file = self._file
        self._series: Any = None
        # A lone page is an image, even if its OME description is that of a whole folder of such files.
        if stated == 1 and len(file.pages) == 1 and not self._is_cut_short():
            return np.zeros((1, 1), int)
        self._series = series = file.series[0]
        axes = dict(zip(series.axes, series.shape[: series.ndim - self._page.ndim], strict=False))
        total = math.prod(axes.values())
        if total < stated:
            raise ImageError(f"{self.path} is damaged or cut short: copy or export it again")
        if axes.get("T", 1) > 1 and axes.get("Z", 1) > 1:
            raise ImageError(f"{self.path} has both slices and time points: export one slice, or a projection")
        if "C" in axes:
            planes = np.arange(total).reshape(list(axes.values()))
            return np.moveaxis(planes, list(axes).index("C"), -1).reshape(-1, axes["C"])[:, :3]
        return np.arange(total + self._is_cut_short())[:, None]  # The missing page fails when its turn comes.

    def _is_cut_short(self) -> bool:
        """Whether the last page that can be found points to another."""
        self._file.filehandle.seek(self._file.pages.next_page_offset or 0)
        return any(self._file.filehandle.read(self._file.tiff.offsetsize))

    def pixels(self, index: int) -> Array:
        from tifffile import PHOTOMETRIC

        page = self._page
        as_rgb = page.photometric == PHOTOMETRIC.YCBCR and "JPEG" in page.compression.name
        if page.photometric > PHOTOMETRIC.PALETTE and not as_rgb:
            if self.count > 1:
                raise ImageError(f"{self.path} is a stack in {page.photometric.name} colour: export it as RGB")
            return decode(self.path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)  # Only libtiff converts CMYK and Lab.
        with self._lock, closing(self._file.filehandle) as handle:
            handle.open()
            planes = [self._plane(int(number)) for number in self._planes[index]]
        colour = page.photometric == PHOTOMETRIC.RGB or as_rgb or (page.samplesperpixel > 2 and not page.is_imagej)
        if len(planes) > 1:
            pixels = np.dstack([plane[..., 0] for plane in [*planes, 0 * planes[0]][:3]])
        elif page.photometric == PHOTOMETRIC.PALETTE and self._palette is not None:
            colours = self._palette.T >> (8 if self._palette.max() > 255 else 0)
            return upright(colours.astype(np.uint8)[planes[0][..., 0].astype(int)], self.header.orientation)
        else:
            pixels = planes[0][..., :3] if colour else planes[0][..., 0]
        white = 2**page.bitspersample - 1 if pixels.dtype.kind in "bu" and isinstance(page.bitspersample, int) else 1
        if pixels.dtype.kind in "bu" and white < 255:
            pixels, white = pixels.astype(np.uint8) * np.uint8(255 // white), 255
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels = ~pixels if pixels.dtype.kind == "i" else white - pixels
        wider = {"float16": np.float32, "uint32": np.float64, "int64": np.float64, "uint64": np.float64}
        return upright(np.ascontiguousarray(pixels, wider.get(pixels.dtype.name)), self.header.orientation)

    def _plane(self, number: int) -> Array:
        """(H, W, samples)."""
        page, series, handle = self._page, self._series, self._file.filehandle
        if (
            series is not None and series.is_truncated
        ):  # ImageJ gives a large stack one directory, and then bare pixels.
            handle.seek(series.dataoffset + number * page.nbytes)
            data = handle.read_array(self._file.byteorder + page.dtype.char, page.size)
        else:
            stored = page if series is None else series[number]
            end = max(map(sum, zip(stored.dataoffsets, stored.databytecounts, strict=True)))
            if end > handle.size or stored.shape != page.shape:
                raise EOFError
            data = stored.asarray(maxworkers=1)
        planar, _, height, width, _ = page.shaped
        samples = np.asarray(data).reshape(page.shaped)[:, 0]
        return np.moveaxis(samples[..., 0], 0, -1) if planar > 1 else samples.reshape(height, width, -1)


def _scale(page: Any, notes: dict[str, Any], sideways: bool) -> Spacing | None:
    """The calibration that ImageJ gives a TIFF: the unit in its own description, or else the resolution's."""
    across, down = (page.tags.valueof(name) for name in ("XResolution", "YResolution"))
    unit = str(notes.get("unit") or RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit"), "")).strip()
    across, down = across or (1, 1), down or across or (1, 1)
    if np.shape(across) != (2,) or np.shape(down) != (2,) or min(*across, *down) <= 0:
        return None
    x, y = across[1] / across[0], down[1] / down[0]
    if unit.lower() in ("", "pixel", "pixels") or (unit == "inch" and x in (1, 1 / SCREEN_DPI)):
        return None
    return Spacing(*((y, x) if sideways else (x, y)), "um" if unit.lower() in MICRONS else unit)
