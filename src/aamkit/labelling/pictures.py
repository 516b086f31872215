"""What the page sees of an image: any part of it, at any scale and contrast."""

import math
import threading
from collections import OrderedDict
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from aamkit.core.errors import OptionError
from aamkit.core.pixels import checked, to_bytes
from aamkit.core.types import Array
from aamkit.io.images import load_image

OVERVIEW_SIDE = 2048  # The whole image is sent at no more than this; finer detail comes in tiles.
CACHE_BYTES, CACHE_LEAST, CACHE_MOST = 600e6, 3, 64
AUTOMATIC_CLIP = 0.5  # Automatic contrast lets this percentage of the pixels saturate at each end.
QUALITY = (cv2.IMWRITE_JPEG_QUALITY, 93, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)

Pixels = Annotated[int, Meta(ge=0, le=10**9)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Part(Struct, frozen=True):
    """A request for the pixels from `left`, `top` on, in blocks of `step`, with `black` and `white` of their range.

    With `passing`, the image is not kept in memory.
    """

    key: str
    left: Pixels = 0
    top: Pixels = 0
    width: Pixels = 10**9
    height: Pixels = 10**9
    step: Annotated[int, Meta(ge=1, le=2**16)] = 1
    black: Share = 0.0
    white: Share = 1.0
    passing: bool = False


class Picture:
    """A decoded image, at its own depth."""

    def __init__(self, pixels: Array) -> None:
        pixels = checked(pixels)
        self.pixels = pixels if pixels.dtype in (np.uint8, np.uint16) else np.nan_to_num(pixels.astype(np.float32))
        self.size = pixels.shape[1], pixels.shape[0]
        self.step = 2 ** max(math.ceil(math.log2(max(self.size) / OVERVIEW_SIDE)), 0)
        self.bytes = to_bytes(pixels)
        """What models see. Converting once keeps every refit quick."""

    @cached_property
    def overview(self) -> Array:
        return shrunk(self.pixels, self.step)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The values that contrast is measured between."""
        if self.pixels.dtype == np.uint8:
            return 0.0, 255.0
        low, high = float(self.pixels.min()), float(self.pixels.max())
        return low, high if high > low else low + 1

    @cached_property
    def automatic(self) -> tuple[float, float]:
        """The `black` and `white` that spread the image over all grey levels."""
        low, high = self.extremes
        stride = max(self.overview.shape) // 256 + 1
        ends = np.percentile(self.overview[::stride, ::stride], (AUTOMATIC_CLIP, 100 - AUTOMATIC_CLIP))
        black, white = np.clip((ends - low) / (high - low), 0, 1).tolist()
        return (black, white) if white > black else (0.0, 1.0)

    def encode(self, part: Part) -> bytes:
        """A JPEG of a part. Its last row and column may reach past the image, so that all blocks are square."""
        coarse = not (part.step % self.step or part.left % self.step or part.top % self.step)
        source, unit = (self.overview, self.step) if coarse else (self.pixels, 1)
        rows = slice(part.top // unit, math.ceil((part.top + part.height) / unit))
        window = source[rows, part.left // unit : math.ceil((part.left + part.width) / unit)]
        if not window.size or max(window.shape) * unit > OVERVIEW_SIDE * part.step:
            raise OptionError("that part lies outside the image, or is too large")
        window = shrunk(window, part.step // unit)
        low, high = self.extremes
        black, span = low + part.black * (high - low), max(part.white - part.black, 1e-6) * (high - low)
        return jpeg(cv2.addWeighted(window, 255 / span, window, 0, -255 * black / span, dtype=cv2.CV_8U))


class Pictures:
    """The images that were used last. Threads that want the same one wait for a single decoding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[Path, Future[Picture]] = OrderedDict()

    def get(self, path: Path, passing: bool = False) -> Picture:
        """An image's picture. A `passing` one, such as a thumbnail's, pushes no other out of memory."""
        with self._lock:
            if known := self._kept.get(path):
                self._kept.move_to_end(path)
            elif not passing:
                future = self._kept[path] = Future()
        if known or passing:
            return known.result() if known else Picture(load_image(path))
        try:
            future.set_result(picture := Picture(load_image(path)))
        except Exception as error:
            with self._lock:
                self._kept.pop(path, None)
            future.set_exception(error)
            raise
        with self._lock:
            while len(self._kept) > CACHE_MOST or (len(self._kept) > CACHE_LEAST and self._bytes() > CACHE_BYTES):
                self._kept.popitem(last=False)
        return picture

    def _bytes(self) -> int:
        return sum(future.result().pixels.nbytes for future in self._kept.values() if future.done())


def shrunk(image: Array, step: int) -> Array:
    """The mean of each block of `step` by `step` pixels. Blocks at the far edges are filled out."""
    if step == 1:
        return image
    below, right = -image.shape[0] % step, -image.shape[1] % step
    whole = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE) if below or right else image
    return cv2.resize(whole, (whole.shape[1] // step, whole.shape[0] // step), interpolation=cv2.INTER_AREA)


def jpeg(image: Array) -> bytes:
    """Grey or RGB bytes, with colour at full resolution."""
    return cv2.imencode(".jpg", image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR), QUALITY)[
        1
    ].tobytes()
