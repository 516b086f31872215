"""Histograms of gradient direction round sixteen points at once, one in each lane.

A `frame` is float32 (6, WIDTH): each point's x and y, then the x and y of one step along the grid's rows, then of one
step down its columns.
"""

from typing import TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.pyramid import COLUMNS, GAIN_X, GAIN_Y, OFFSET, ROWS, SHIFT_X, SHIFT_Y, level_for
from aamkit.kernels.simd import Lanes, bilinear, kernel, load, maximum, minimum, splat, sqrt, store

DIRECTIONS = 8
# A gradient, in grey levels over two steps, that is taken for noise: fainter patches give shorter descriptors.
FAINT = 1.0

Bins: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]


@kernel
def sample_grid(pixels: Array, levels: Array, frame: Array, step: float, zoom: float, grid: Array) -> None:
    """Fill float32 `grid` (G, G, WIDTH) round each point of a frame whose steps are about `step` long, times `zoom`."""
    k = level_for(levels, step * zoom)
    offset, columns, rows = int(levels[k, OFFSET]), int(levels[k, COLUMNS]), int(levels[k, ROWS])
    gain_x, gain_y, side = levels[k, GAIN_X], levels[k, GAIN_Y], len(grid)
    along_x, along_y = load(frame, (2, 0)) * (zoom * gain_x), load(frame, (3, 0)) * (zoom * gain_y)
    down_x, down_y = load(frame, (4, 0)) * (zoom * gain_x), load(frame, (5, 0)) * (zoom * gain_y)
    left = load(frame, (0, 0)) * gain_x + levels[k, SHIFT_X] - (along_x + down_x) * ((side - 1) / 2)
    top = load(frame, (1, 0)) * gain_y + levels[k, SHIFT_Y] - (along_y + down_y) * ((side - 1) / 2)
    for i in range(side):
        x, y = left, top
        for j in range(side):
            store(grid, (i, j, 0), bilinear(pixels, offset, columns, rows, x, y))
            x, y = x + along_x, y + along_y
        left, top = left + down_x, top + down_y


@kernel
def _add_gradient(bins: Bins, weight: np.float32, x: Lanes, y: Lanes) -> Bins:
    """Share a gradient between the two nearest of eight directions. The diagonal ones lack a factor of root two."""
    left, up = 0 - x, 0 - y
    across, upright = maximum(x, left), maximum(y, up)
    return (
        bins[0] + weight * maximum(x - upright, 0),
        bins[1] + weight * maximum(minimum(x, y), 0),
        bins[2] + weight * maximum(y - across, 0),
        bins[3] + weight * maximum(minimum(left, y), 0),
        bins[4] + weight * maximum(left - upright, 0),
        bins[5] + weight * maximum(minimum(left, up), 0),
        bins[6] + weight * maximum(up - across, 0),
        bins[7] + weight * maximum(minimum(x, up), 0),
    )


@kernel
def histograms(grid: Array, cells: int, out: Array, at: int) -> None:
    """Write a grid's descriptor into `cells * cells * DIRECTIONS` rows of `out` (D, WIDTH), from row `at` on.

    Gradients are pooled into cells with triangular weights, divided by their sum, and square-rooted, so that the
    mean square of a descriptor is about 1. `cells` divides `len(grid) - 2`.
    """
    inner, length = len(grid) - 2, cells * cells * DIRECTIONS
    pitch, zero = inner // cells, splat(0)
    slope = np.float32(1 / pitch)
    for d in range(at, at + length):
        store(out, (d, 0), zero)
    for i in range(inner):
        height = (np.float32(i) + np.float32(0.5)) * slope + np.float32(0.5)
        below = int(height)
        share = height - np.float32(below)
        for column in range(cells):
            bins = (zero, zero, zero, zero, zero, zero, zero, zero)
            middle = np.float32(column * pitch + (pitch - 1) / 2)
            for j in range(max(column * pitch - pitch // 2, 0), min((column + 1) * pitch + pitch // 2, inner)):
                x = load(grid, (i + 1, j + 2, 0)) - load(grid, (i + 1, j, 0))
                y = load(grid, (i + 2, j + 1, 0)) - load(grid, (i, j + 1, 0))
                bins = _add_gradient(bins, np.float32(1) - abs(np.float32(j) - middle) * slope, x, y)
            for row in range(max(below - 1, 0), min(below + 1, cells)):
                weight = share if row == below else np.float32(1) - share
                first = at + (row * cells + column) * DIRECTIONS
                for d in range(DIRECTIONS):
                    store(out, (first + d, 0), load(out, (first + d, 0)) + weight * bins[d])
    straight = diagonal = zero
    for d in range(at, at + length, 2):
        straight, diagonal = straight + load(out, (d, 0)), diagonal + load(out, (d + 1, 0))
    straight = length / (straight + 2**0.5 * diagonal + FAINT * inner * inner)
    diagonal = 2**0.5 * straight
    for d in range(at, at + length, 2):
        store(out, (d, 0), sqrt(load(out, (d, 0)) * straight))
        store(out, (d + 1, 0), sqrt(load(out, (d + 1, 0)) * diagonal))
