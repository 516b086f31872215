"""Gradient features on a grid of cells.

A cell's channels are its gradient magnitude m, then `m cos(k a)` and `m sin(k a)` of the gradient's angle for k = 1 to
HARMONICS, all over the magnitude nearby. Turning the image only mixes each pair, so one filter serves every angle.
A grid is stored as (CHANNELS, rows * columns + SLACK). Its RIM of outer cells only serves to make the others.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.linear import BLOCK_COLUMNS, multiply
from aamkit.kernels.pyramid import level_for, sample_lanes
from aamkit.kernels.simd import WIDTH, kernel, load, splat, sqrt, store

HARMONICS = 4
CHANNELS = 1 + 2 * HARMONICS
# Samples along a cell's side, at most.
CELL = 4
RIM = 2
# Gradients well under this, in grey levels across two samples, are taken for noise.
FAINT = 3.0
# No value is larger than this, as a cell is one of the nine by which it is normalised.
MOST_VALUE = 3.0
# Vectors may run this far past a grid's last cell.
SLACK = 4 * WIDTH
_RAMP = np.arange(WIDTH, dtype=np.float32)


@kernel
def describe(
    pixels: Array, levels: Array, corner: complex, step: complex, hand: float, rows: int, columns: int, side: int
) -> Array:
    """The grid whose cell in row r and column c is centred at `corner + step * (c + ir)`, with x times `hand`.

    A cell is `side` samples across.
    """
    count, a, b = rows * columns, step.real / side, step.imag / side
    level, places = level_for(levels, np.sqrt(a * a + b * b)), np.zeros((2, count + WIDTH), np.float32)
    for row in range(rows):
        for c in range(0, columns, WIDTH):
            store(places, (0, row * columns + c), (load(_RAMP, 0) + c) * side - 0.5)
            store(places, (1, row * columns + c), splat(row * side - 0.5))
    grey = np.empty((side * side, count + columns + SLACK), np.float32)
    for phase in range(len(grey)):
        right, down = phase % side, phase // side
        x, y = corner.real + a * right - b * down, corner.imag + b * right + a * down
        for i in range(0, count, WIDTH):
            u, v = load(places, (0, i)), load(places, (1, i))
            store(grey, (phase, i), sample_lanes(pixels, levels, level, (a * u - b * v + x) * hand, b * u + a * v + y))
        for i in range(count, count + columns + SLACK - WIDTH, WIDTH):
            store(grey, (phase, i), splat(0))
    return _pool(grey, rows, columns, side)


@kernel
def pool(crop: Array, rows: int, columns: int) -> Array:
    """(CHANNELS, rows * columns) the cells, of CELL x CELL samples, of a crop that has 3 more samples on each side."""
    grey = np.zeros((CELL * CELL, (rows + 3) * (columns + 2) + SLACK), np.float32)
    for r in range(rows * CELL + 6):
        for phase in range(CELL):
            line = grey[r % CELL * CELL + phase, r // CELL * (columns + 2) :]
            for c in range(columns + 1 + (phase < 2)):
                line[np.uintp(c)] = crop[r, np.uintp(c * CELL + phase)]
    grid, cells = _pool(grey, rows + 2, columns + 2, CELL), np.empty((CHANNELS, rows * columns), np.float32)
    for k in range(CHANNELS):
        for r in range(rows):
            for c in range(columns):
                cells[k, np.uintp(r * columns + c)] = grid[k, np.uintp((r + 1) * (columns + 2) + c + 1)]
    return cells


@kernel
def _pool(grey: Array, rows: int, columns: int, side: int) -> Array:
    """The grid of samples that begin half a sample before the middle of its first cell.

    They come in blocks of `side` x `side`, as many as there are cells, so that a vector holds one sample of each of 16
    blocks: `grey[r % side * side + c % side, r // side * columns + c // side]` is that in row r and column c. The rows
    of `grey` are longer than that by `columns + SLACK`.
    """
    count, flat = rows * columns, grey.ravel()
    offsets, shares = np.empty((side * side, 4), np.int64), np.empty((side * side, 4), np.float32)
    for s in range(len(shares)):
        for k in range(4):
            # Each gradient comes from four neighbours, and is shared among the four nearest cells.
            r, c = s // side + (1, 1, 0, 2)[k], s % side + (0, 2, 1, 1)[k]
            offsets[s, k] = (r % side * side + c % side) * grey.shape[1] + r // side * columns + c // side
            shares[s, k] = (1 - abs((s // side + 0.5) / side - k // 2)) * (1 - abs((s % side + 0.5) / side - k % 2))
            shares[s, k] /= side * side
    grid, used = np.zeros((CHANNELS, count + SLACK), np.float32), count - columns - 1
    values = np.empty((len(shares), CHANNELS * BLOCK_COLUMNS), np.float32)
    parts = np.empty((4, CHANNELS * BLOCK_COLUMNS), np.float32)
    for first in range(0, used, BLOCK_COLUMNS):
        for s in range(len(shares)):
            for j in range(0, BLOCK_COLUMNS, WIDTH):
                dx = load(flat, first + j + offsets[s, 1]) - load(flat, first + j + offsets[s, 0])
                dy = load(flat, first + j + offsets[s, 3]) - load(flat, first + j + offsets[s, 2])
                length = sqrt(dx * dx + dy * dy + 1e-6)
                store(values, (s, j), length)
                twice_cosine, x, y = (dx + dx) / length, length, splat(0)
                for k in range(1, CHANNELS, 2):
                    store(values, (s, k * BLOCK_COLUMNS + j), dx)
                    store(values, (s, (k + 1) * BLOCK_COLUMNS + j), dy)
                    x, y, dx, dy = dx, dy, twice_cosine * dx - x, twice_cosine * dy - y  # Chebyshev's recurrence.
        multiply(shares, values, parts, False)
        for part in range(4):
            for k in range(CHANNELS):
                for j in range(0, BLOCK_COLUMNS, WIDTH):
                    at = first + j + part // 2 * columns + part % 2
                    store(grid, (k, at), load(grid, (k, at)) + load(parts, (part, k * BLOCK_COLUMNS + j)))

    energy = np.zeros((1, count + 2 * columns + SLACK), np.float32)
    for i in range(0, count, WIDTH):
        store(energy, (0, i + columns + 1), load(grid, (0, i)) * load(grid, (0, i)))
    for i in range(0, count, WIDTH):
        nearby = splat(9 * FAINT**2)
        for j in range(3):
            at = i + j * columns
            nearby += load(energy, (0, at)) + load(energy, (0, at + 1)) + load(energy, (0, at + 2))
        gain = MOST_VALUE / sqrt(nearby)
        for k in range(CHANNELS):
            store(grid, (k, i), load(grid, (k, i)) * gain)
    return grid
