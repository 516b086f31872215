"""Building and sampling an image pyramid that is held in one flat array of bytes.

A row of the `levels` table describes one level: where its pixels start, its size, and the map from image
coordinates to its own, `x * GAIN_X + SHIFT_X` and `y * GAIN_Y + SHIFT_Y`. Each pixel is stored with the one below it.
"""

from typing import TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.simd import WIDTH, Lanes, bilinear, kernel, load, store

OFFSET, COLUMNS, ROWS, GAIN_X, GAIN_Y, SHIFT_X, SHIFT_Y = range(7)

# Halving stops before a side gets shorter than this.
SMALLEST_SIDE = 4
# A level serves steps from this many of its pixels to twice as many.
LEAST_STEP = 0.75

Affine: TypeAlias = tuple[float, float, float, float, float, float]
"""The two rows of a map of the plane."""
IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


@kernel
def _halved(source: Array, start: int, stride: int, columns: int, rows: int) -> Array:
    """The flat `columns` x `rows` image of the means of 2 x 2 blocks."""
    out = np.empty(columns * rows, np.uint8)
    for row in range(rows):
        upper = source[start + 2 * row * stride :]
        lower, line = upper[stride:], out[row * columns :]
        for i in range(columns):
            block = np.uint16(upper[2 * i]) + np.uint16(upper[2 * i + 1])
            line[i] = np.uint16(block + np.uint16(lower[2 * i]) + np.uint16(lower[2 * i + 1]) + np.uint16(2)) >> 2
    return out


@kernel
def build(source: Array, stride: int, left: int, top: int, columns: int, rows: int, step: float) -> tuple[Array, Array]:
    """The pixels and levels of a window of a flattened grey image, without levels finer than `step` needs."""
    count, skipped = 1, 0
    while min(columns, rows) >> count >= SMALLEST_SIDE:
        count += 1
    while step >= 2 * LEAST_STEP * (1 << skipped) and skipped < count - 1:
        skipped += 1
    pixels = np.empty((columns >> skipped) * (rows >> skipped) * 8 // 3 + 2, np.uint8)
    levels, start, at = np.empty((count - skipped, 7)), top * stride + left, 0
    for k in range(count):
        if k:
            columns, rows = columns // 2, rows // 2
            source, start, stride = _halved(source, start, stride, columns, rows), 0, columns
        if k < skipped:
            continue
        for row in range(rows):
            upper, lower = source[start + row * stride :], source[start + min(row + 1, rows - 1) * stride :]
            line = pixels[at + 2 * row * columns :]
            for i in range(columns):
                line[2 * i], line[2 * i + 1] = upper[i], lower[i]
        level, gain = levels[k - skipped], 1 / (1 << k)
        level[OFFSET], level[COLUMNS], level[ROWS], level[GAIN_X], level[GAIN_Y] = at, columns, rows, gain, gain
        level[SHIFT_X], level[SHIFT_Y] = gain * (0.5 - left) - 0.5, gain * (0.5 - top) - 0.5
        at += 2 * columns * rows
    for i in range(at, len(pixels)):
        pixels[i] = 0
    return pixels, levels


@kernel
def level_for(levels: Array, step: float) -> int:
    """The index of the level to sample at points that lie `step` image pixels apart."""
    k = 0
    while k + 1 < len(levels) and step * levels[k + 1, GAIN_Y] >= LEAST_STEP:
        k += 1
    return k


@kernel
def sample_lanes(pixels: Array, levels: Array, k: int, x: Lanes, y: Lanes) -> Lanes:
    """Level `k` at a point of the image in each lane."""
    x, y = x * levels[k, GAIN_X] + levels[k, SHIFT_X], y * levels[k, GAIN_Y] + levels[k, SHIFT_Y]
    return bilinear(pixels, int(levels[k, OFFSET]), int(levels[k, COLUMNS]), int(levels[k, ROWS]), x, y)


@kernel
def sample(pixels: Array, levels: Array, step: float, xy: Array, affine: Affine, out: Array) -> None:
    """Fill float32 `out` (N,) from the level for `step`, at float32 `xy` (2, N) under an affine map.

    N is a multiple of WIDTH.
    """
    k = level_for(levels, step)
    for i in range(0, len(out), WIDTH):
        u, v = load(xy, (0, i)), load(xy, (1, i))
        x, y = affine[0] * u + affine[1] * v + affine[2], affine[3] * u + affine[4] * v + affine[5]
        store(out, i, sample_lanes(pixels, levels, k, x, y))
