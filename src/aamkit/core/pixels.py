"""Any image array as the 8-bit pixels that the models see."""

import cv2
import numpy as np

from aamkit.core.errors import ImageError
from aamkit.core.types import Array

WHOLE = (slice(None), slice(None))

# Data that spans less of its full scale than this would keep under 32 grey levels, so it is stretched instead.
NARROW_RANGE = 1 / 8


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


def to_bytes(image: Array, window: tuple[slice, slice] = WHOLE) -> Array:
    """A window of a checked image as uint8, on the scale of the whole image.

    White is 1 for floats that stay below it, and otherwise the least 2**n - 1 that holds the data, so that
    12 bits stored in 16 give the same bytes as their 8-bit copy.
    """
    if image.dtype == np.uint8:
        return image[window]
    low, high = float(image.min()), float(image.max())
    if not np.isfinite(high - low):
        finite = image[np.isfinite(image)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        image = np.nan_to_num(image, nan=low, neginf=low, posinf=high)
    black, white = 0.0, 1.0 if high <= 1 else max(255.0, 2 ** np.ceil(np.log2(high + 1)) - 1)
    if high > low and (low < 0 or high - low < NARROW_RANGE * white):
        black, white = low, high
    part = image[window]
    if part.dtype not in (np.uint16, np.int16, np.float32, np.float64):
        part = part.astype(np.float64)
    gain = 255 / (white - black)
    return cv2.convertScaleAbs(part, alpha=gain, beta=-black * gain)


def to_grey(image: Array, window: tuple[slice, slice] = WHOLE) -> Array:
    """A window of any image array as (H, W) uint8."""
    part = to_bytes(checked(image), window)
    return part if part.ndim == 2 else cv2.cvtColor(part, cv2.COLOR_RGB2GRAY)


def to_rgb(image: Array, window: tuple[slice, slice] = WHOLE) -> Array:
    """A window of any image array as (H, W, 3) uint8."""
    part = to_bytes(checked(image), window)
    return part if part.ndim == 3 else cv2.cvtColor(part, cv2.COLOR_GRAY2RGB)
