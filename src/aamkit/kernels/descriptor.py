"""Histograms of gradient direction round sixteen points at once, one in each lane.

A `frame` is float32 (6, WIDTH): each point's x and y, then the x and y of one step along the grid's rows, then of one
step down its columns.
"""

from typing import TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.pyramid import COLUMNS, GAIN_X, GAIN_Y, OFFSET, ROWS, SHIFT_X, SHIFT_Y, level_for
from aamkit.kernels.simd import Lanes, absolute, bilinear, kernel, load, maximum, minimum, splat, sqrt, store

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
def _terms(x: Lanes, y: Lanes) -> Bins:
    """Eight functions of a gradient, of which its shares in the eight directions are sums. They are quicker to make."""
    across, upright = absolute(x), absolute(y)
    u, v = maximum(minimum(x, upright), 0 - upright), maximum(minimum(y, across), 0 - across)
    return x, y, u, v, across, upright, absolute(x + y), absolute(x - y)


@kernel
def _directions(terms: Bins) -> Bins:
    """From sums of `_terms`, four times the sums of gradients that are shared between their two nearest directions.

    The diagonal ones lack a factor of root two.
    """
    x, y, u, v, across, upright, plus, minus = terms
    both = across + upright
    level, plumb, falling, rising = plus + minus - 2 * upright, plus + minus - 2 * across, both - minus, both - plus
    x, y, u, v = 2 * (x - u), 2 * (y - v), u + v, u - v
    return level + x, falling + u, plumb + y, rising - v, level - x, falling - u, plumb - y, rising + v


@kernel
def _plus(a: Bins, weight: np.float32, b: Bins) -> Bins:
    return (
        *(a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2], a[3] + weight * b[3]),
        *(a[4] + weight * b[4], a[5] + weight * b[5], a[6] + weight * b[6], a[7] + weight * b[7]),
    )


@kernel
def _bins_at(out: Array, d: int) -> Bins:
    return (
        *(load(out, (d, 0)), load(out, (d + 1, 0)), load(out, (d + 2, 0)), load(out, (d + 3, 0))),
        *(load(out, (d + 4, 0)), load(out, (d + 5, 0)), load(out, (d + 6, 0)), load(out, (d + 7, 0))),
    )


@kernel
def _put(out: Array, d: int, bins: Bins) -> None:
    for k in range(DIRECTIONS):
        store(out, (d + k, 0), bins[k])


@kernel
def histograms(grid: Array, cells: int, out: Array, at: int) -> None:
    """Write a grid's descriptor into `cells * cells * DIRECTIONS` rows of `out` (D, WIDTH), from row `at` on.

    Gradients are pooled into cells with triangular weights, divided by their sum, and square-rooted, so that the
    mean square of a descriptor is about 1. `cells` divides `len(grid) - 2`.
    """
    inner, length = len(grid) - 2, cells * cells * DIRECTIONS
    pitch, zero = inner // cells, splat(0)
    slope, one, empty = np.float32(1 / pitch), np.float32(1), (zero, zero, zero, zero, zero, zero, zero, zero)
    for d in range(at, at + length, DIRECTIONS):
        _put(out, d, empty)
    for i in range(inner):
        height = (np.float32(i) + np.float32(0.5)) * slope + np.float32(0.5)
        below = int(height)
        share, following = height - np.float32(below), empty
        # Each run of samples lies between the middles of two cells, and is shared between them.
        for column in range(-1, cells):
            bins, following = following, empty
            middle, first = np.float32(column * pitch + (pitch - 1) / 2), column * pitch + pitch // 2
            for j in range(max(first, 0), min(first + pitch, inner)):
                x = load(grid, (i + 1, j + 2, 0)) - load(grid, (i + 1, j, 0))
                y = load(grid, (i + 2, j + 1, 0)) - load(grid, (i, j + 1, 0))
                terms, weight = _terms(x, y), (np.float32(j) - middle) * slope
                bins, following = _plus(bins, one - weight, terms), _plus(following, weight, terms)
            for row in range(max(below - 1, 0), min(below + 1, cells) if column >= 0 else 0):
                d = at + (row * cells + column) * DIRECTIONS
                _put(out, d, _plus(_bins_at(out, d), share if row == below else one - share, bins))
    sums = empty
    for d in range(at, at + length, DIRECTIONS):
        bins = _directions(_bins_at(out, d))
        _put(out, d, bins)
        sums = _plus(sums, one, bins)
    straight, diagonal = sums[0] + sums[2] + sums[4] + sums[6], sums[1] + sums[3] + sums[5] + sums[7]
    straight = length / (straight + 2**0.5 * diagonal + 4 * FAINT * inner * inner)
    diagonal = 2**0.5 * straight
    for d in range(at, at + length, 2):
        store(out, (d, 0), sqrt(maximum(load(out, (d, 0)) * straight, 0)))
        store(out, (d + 1, 0), sqrt(maximum(load(out, (d + 1, 0)) * diagonal, 0)))
