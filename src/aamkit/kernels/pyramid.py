"""Building and sampling an image pyramid that is held in one flat array of bytes.

A row of the `levels` table describes one level: where its pixels start, its size, and the map from image
coordinates to its own, `x * GAIN_X + SHIFT_X` and `y * GAIN_Y + SHIFT_Y`.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.simd import WIDTH, Lanes, bilinear, kernel, load, store

OFFSET, COLUMNS, ROWS, GAIN_X, GAIN_Y, SHIFT_X, SHIFT_Y = range(7)

# Halving stops before a side gets shorter than this.
SMALLEST_SIDE = 4
# A level serves steps from this many of its pixels to twice as many.
LEAST_STEP = 0.75


@kernel
def _halve(source: Array, start: int, stride: int, columns: int, rows: int, out: Array, at: int) -> None:
    """Average 2 x 2 blocks into a `columns` x `rows` image."""
    for row in range(rows):
        upper = source[start + 2 * row * stride :]
        lower = upper[stride:]
        line = out[at + row * columns :]
        for i in range(columns):
            block = np.uint16(upper[2 * i]) + np.uint16(upper[2 * i + 1])
            line[i] = np.uint16(block + np.uint16(lower[2 * i]) + np.uint16(lower[2 * i + 1]) + np.uint16(2)) >> 2


@kernel
def build(source: Array, stride: int, left: int, top: int, columns: int, rows: int, step: float) -> tuple[Array, Array]:
    """The pixels and levels of a window of a flattened grey image, without levels finer than `step` needs."""
    start, gain, copied = top * stride + left, 1.0, True
    while step * gain >= 2 * LEAST_STEP and min(columns, rows) >= 2 * SMALLEST_SIDE:
        columns, rows, gain = columns // 2, rows // 2, gain / 2
        copied = False
        if step * gain < 2 * LEAST_STEP or min(columns, rows) < 2 * SMALLEST_SIDE:
            break
        half = np.empty(columns * rows, np.uint8)
        _halve(source, start, stride, columns, rows, half, 0)
        source, start, stride = half, 0, columns

    count = 1
    while min(columns, rows) >> count >= SMALLEST_SIDE:
        count += 1
    pixels = np.empty(columns * rows * 4 // 3 + columns + 4, np.uint8)
    levels = np.empty((count, 7))
    at = 0
    for k in range(count):
        if k:
            _halve(pixels, start, stride, columns, rows, pixels, at)
        elif copied:
            for row in range(rows):
                line, kept = source[start + row * stride :], pixels[row * columns :]
                for i in range(columns):
                    kept[i] = line[i]
        else:
            _halve(source, start, stride, columns, rows, pixels, at)
        levels[k, OFFSET], levels[k, COLUMNS], levels[k, ROWS] = at, columns, rows
        levels[k, GAIN_X] = levels[k, GAIN_Y] = gain
        levels[k, SHIFT_X], levels[k, SHIFT_Y] = (0.5 - left) * gain - 0.5, (0.5 - top) * gain - 0.5
        start, stride, at = at, columns, at + columns * rows
        columns, rows, gain = columns // 2, rows // 2, gain / 2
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
def sample(pixels: Array, levels: Array, step: float, xy: Array, out: Array) -> None:
    """Fill float32 `out` (N,) from the level for `step`, at float32 `xy` (2, N). N is a multiple of WIDTH."""
    k = level_for(levels, step)
    for i in range(0, len(out), WIDTH):
        store(out, i, sample_lanes(pixels, levels, k, load(xy, (0, i)), load(xy, (1, i))))
