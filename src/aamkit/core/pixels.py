"""Any image array as the 8-bit pixels that the models see."""

from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from aamkit.core.errors import ImageError
from aamkit.core.types import Array

WHOLE = (slice(None), slice(None))

# Data that spans less of its full scale than this would keep under 32 grey levels, so it is stretched instead.
NARROW_RANGE = 1 / 8
PATCHES = 96  # Along each side of the grid on which an image's range is measured.
# Outliers that cover more of an image than this may be its subject, so they get room to stand out from the rest.
LARGE_SHARE = 0.05
BLOCK = 1 << 16  # Values that are converted at a time, so that they stay in the cache.

Mix: TypeAlias = tuple[float, float, float, float]
"""Grey as the weights of red, green and blue, and a constant."""


class Turn(NamedTuple):
    """What makes stored pixels upright, in this order."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False


ORIENTATIONS = {
    1: Turn(),
    2: Turn(flip_x=True),
    3: Turn(flip_x=True, flip_y=True),
    4: Turn(flip_y=True),
    5: Turn(transpose=True),
    6: Turn(transpose=True, flip_x=True),
    7: Turn(transpose=True, flip_x=True, flip_y=True),
    8: Turn(transpose=True, flip_y=True),
}


def checked(image: Array) -> Array:
    """The image as (H, W) grey or (H, W, 3) RGB, without a copy. Alpha is dropped."""
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.ndim not in (2, 3) or channels > 4 or not image.size or image.dtype.kind not in "buif":
        raise ImageError(
            f"an array of shape {image.shape} and type {image.dtype} is not an image: "
            "give numbers as (height, width) or (height, width, 3 or 4)"
        )
    if image.ndim == 2 or channels == 3:
        return image
    return image[..., :3] if channels == 4 else image[..., 0]


def data_range(image: Array) -> tuple[float, float]:
    """The least and greatest finite values of a checked image, without hot pixels, burnt-in markers and padding.

    The picture proper is measured on a grid of 3 x 3 patches: it reaches from the darkest patch's maximum to the
    brightest patch's minimum, leaving out flat patches and those that hold an extreme. Values that lie further from
    that range than its own width are outliers. An image that is only noise or flat areas has none.
    """
    bottom, top = float(image.min()), float(image.max())
    if not np.isfinite(top - bottom):
        finite = image[np.isfinite(image)]
        bottom, top = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    height, width = image.shape[:2]
    if min(height, width) < 3:
        return bottom, top
    down, across = -(-height // PATCHES), -(-width // PATCHES)
    samples = np.array([image[y : height - 2 + y : down, x : width - 2 + x : across] for y, x in np.ndindex(3, 3)])
    least, most = samples.min(axis=0), samples.max(axis=0)
    textured = (bottom < least) & (least < most) & (most < top)
    if not textured.any():
        return bottom, top
    least, most = least[textured].astype(float), most[textured].astype(float)
    span = least.max() - most.min()
    floor, ceiling = most.min() - span, least.max() + span
    if (floor <= bottom and top <= ceiling) or span <= np.median(most - least):
        return bottom, top

    def end(extreme: float, fence: float, beyond: Array, inner: float) -> float:
        return extreme if floor <= extreme <= ceiling else fence if beyond.mean() > LARGE_SHARE else inner

    # A patch that touches an outlier may hold a marker's soft edge.
    inside = samples[:, ((floor <= samples) & (samples <= ceiling)).all(axis=0)].astype(float)
    low = end(bottom, floor, samples < floor, inside.min(initial=most.min()))
    return float(low), float(end(top, ceiling, samples > ceiling, inside.max(initial=least.max())))


def black_and_white(image: Array) -> tuple[float, float]:
    """The values of a checked image that become 0 and 255.

    White is 1 for floats that stay below it, and otherwise the least 2**n - 1 that holds the data's range, so that
    12 bits stored in 16 give the same bytes as their 8-bit copy.
    """
    if image.dtype == np.uint8:
        return 0.0, 255.0
    low, high = data_range(image)
    white = 1.0 if high <= 1 else max(255.0, 2 ** np.ceil(np.log2(high + 1)) - 1)
    return (low, high) if high > low and (low < 0 or high - low < NARROW_RANGE * white) else (0.0, white)


def scaled(pixels: Array, black: float, white: float) -> Array:
    """The pixels as uint8. Those beyond black and white saturate, and NaN is black."""
    if pixels.dtype == np.uint8 and (black, white) == (0, 255):
        return pixels
    # NumPy rounds a pixel alike wherever it lies; OpenCV's vector code and its remainder loop do not.
    exact = np.float32 if pixels.dtype.itemsize <= 2 else np.float64
    result = np.empty(pixels.shape, np.uint8)
    rows = max(1, BLOCK * len(pixels) // max(1, pixels.size))
    for top in range(0, len(pixels), rows):
        block: Array = pixels[top : top + rows].astype(exact)
        if pixels.dtype.kind == "f":
            block[np.isnan(block)] = black
        block.clip(exact(black), exact(white), out=block)
        block -= exact(black)
        block *= exact(255 / (white - black))
        result[top : top + rows] = np.rint(block, out=block)
    return result


def to_bytes(image: Array, window: tuple[slice, slice] = WHOLE) -> Array:
    """A window of a checked image as uint8: the same bytes as that window of the whole image's."""
    return scaled(image[window], *black_and_white(image))


def to_grey(image: Array, window: tuple[slice, slice] = WHOLE, mix: Mix | None = None) -> Array:
    """A window of any image array as (H, W) uint8. Colours become their brightness, or else this mix."""
    part = to_bytes(checked(image), window)
    if part.ndim == 2:
        return part
    return cv2.transform(part, np.array([mix])) if mix else cv2.cvtColor(part, cv2.COLOR_RGB2GRAY)


def to_rgb(image: Array, window: tuple[slice, slice] = WHOLE) -> Array:
    """A window of any image array as (H, W, 3) uint8."""
    part = to_bytes(checked(image), window)
    return part if part.ndim == 3 else cv2.cvtColor(part, cv2.COLOR_GRAY2RGB)


def upright(pixels: Array, orientation: int) -> Array:
    """Stored pixels as a viewer shows them, given their EXIF orientation."""
    transpose, flip_x, flip_y = ORIENTATIONS[orientation]
    if transpose:
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, -1 if flip_x and flip_y else int(flip_x)) if flip_x or flip_y else pixels


def upright_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    """The width and height that `upright` gives."""
    return (height, width) if ORIENTATIONS[orientation].transpose else (width, height)
