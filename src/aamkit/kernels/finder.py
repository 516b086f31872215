"""Gradient features on a grid of cells, and linear filters slid over them.

A cell's channels are its gradient magnitude m, then `m cos(k a)` and `m sin(k a)` of the gradient's angle for k = 1 to
HARMONICS, all over the magnitude nearby. Turning the image only mixes each pair, so one filter serves every angle.
A grid is stored as (CHANNELS, rows * columns + SLACK). Its outermost cells only serve to normalise the others.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.pyramid import level_for, sample_lanes
from aamkit.kernels.simd import WIDTH, kernel, load, splat, sqrt, store

HARMONICS = 4
CHANNELS = 1 + 2 * HARMONICS
# Samples along a cell's side.
CELL = 4
# Gradients well under this, in grey levels across two samples, are taken for noise.
FAINT = 3.0
# Vectors may run this far past a grid's last cell.
SLACK = 5 * WIDTH
RAMP = np.arange(WIDTH, dtype=np.float32)


@kernel
def describe(pixels: Array, levels: Array, x: float, y: float, a: float, b: float, rows: int, columns: int) -> Array:
    """The grid whose cell in row r and column c is centred at `(x + iy) + (a + ib) * (c + ir)` in the image."""
    a, b = a / CELL, b / CELL
    level, width = level_for(levels, np.hypot(a, b)), (CELL * (columns + 1) + WIDTH + 1) // WIDTH * WIDTH
    grey = np.empty(((rows + 1) * CELL + 2, width + WIDTH), np.float32)
    for r in range(len(grey)):
        v = r - CELL - 0.5
        for i in range(0, width, WIDTH):
            u = load(RAMP, 0) + (i - CELL - 0.5)
            store(grey, (r, i), sample_lanes(pixels, levels, level, a * u + (x - b * v), b * u + (y + a * v)))
        store(grey, (r, width), splat(0))
    return pool(grey, rows, columns)


@kernel
def pool(grey: Array, rows: int, columns: int) -> Array:
    """The grid of samples that begin 3 before its first cell. Their rows are whole vectors, and one more, long."""
    width = grey.shape[1] - WIDTH
    # Each sample is shared between the two nearest rows of cells, and then between the two nearest columns.
    lines = np.zeros((2 * CHANNELS, width), np.float32)
    count = rows * columns
    grid = np.empty((CHANNELS, count + SLACK), np.float32)
    for row in range(rows + 1):
        above, below = row % 2 * CHANNELS, (row + 1) % 2 * CHANNELS
        for phase in range(CELL):
            r, share = row * CELL + phase + 1, (phase + 0.5) / CELL
            for i in range(0, width, WIDTH):
                dx = load(grey, (r, i + 2)) - load(grey, (r, i))
                dy = load(grey, (r + 1, i + 1)) - load(grey, (r - 1, i + 1))
                real, imaginary = sqrt(dx * dx + dy * dy + 1e-6), splat(0)
                inverse = 1 / real
                dx, dy = dx * inverse, dy * inverse
                for k in range(CHANNELS):
                    if k % 2:
                        real, imaginary = real * dx - imaginary * dy, real * dy + imaginary * dx
                    value = real if k % 2 or k == 0 else imaginary
                    store(lines, (above + k, i), load(lines, (above + k, i)) + value * (1 - share))
                    store(lines, (below + k, i), load(lines, (below + k, i)) + value * share)
        for k in range(CHANNELS):
            line, cells = lines[above + k], grid[k, max(row - 1, 0) * columns :]
            for c in range(columns):
                pooled = np.float32(0)
                for j in range(CELL):
                    pair = line[np.uintp(CELL * c + j)] + line[np.uintp(CELL * c + 2 * CELL - 1 - j)]
                    pooled += pair * np.float32((j + 0.5) / CELL**3)
                cells[c] = pooled
            for i in range(0, width, WIDTH):
                store(lines, (above + k, i), splat(0))

    for k in range(CHANNELS):
        for i in range(count, count + SLACK, WIDTH):
            store(grid, (k, i), splat(0))
    energy = np.zeros(count + 2 * columns + SLACK, np.float32)
    for i in range(0, count, WIDTH):
        store(energy, i + columns + 1, load(grid, (0, i)) * load(grid, (0, i)))
    for i in range(0, count, WIDTH):
        nearby = splat(9 * FAINT**2)
        for j in range(i, i + 3 * columns, columns):
            nearby += load(energy, j) + load(energy, j + 1) + load(energy, j + 2)
        gain = 3 / sqrt(nearby)
        for k in range(CHANNELS):
            store(grid, (k, i), load(grid, (k, i)) * gain)
    return grid


@kernel
def align(
    pixels: Array,
    levels: Array,
    layout: tuple[complex, int, int, Array],
    across: int,
    maps: Array,
    rounds: int,
    places: Array,
) -> None:
    """Correct and then score each row (score, middle, factor) of complex `places`, in place.

    Args:
        pixels: Of a pyramid.
        levels: Of that pyramid.
        layout: A window's corner, rows and columns, and the D places of its values in the flat grid.
        across: The window's cells across the object.
        maps: (5, D + 1) from the values to the shift, the logarithm of the factor, and the score; constants last.
        rounds: How many corrections to make.
        places: (N, 3) or wider.
    """
    corner, rows, columns, inside = layout
    outputs = np.empty(len(maps))
    for place in places:
        for done in range(rounds + 1):
            step = place[2] * (1 / across)
            at = place[1] + step * corner
            grid = describe(pixels, levels, at.real, at.imag, step.real, step.imag, rows, columns).ravel()
            x = y = growth = turn = score = np.float32(0)
            for d in range(len(inside)):
                value = grid[np.uintp(inside[d])]
                x, y, growth = x + maps[0, d] * value, y + maps[1, d] * value, growth + maps[2, d] * value
                turn, score = turn + maps[3, d] * value, score + maps[4, d] * value
            place[0] = score + maps[4, -1]
            if done < rounds:
                for k, amount in enumerate((x, y, growth, turn)):
                    outputs[k] = np.tanh(amount + maps[k, -1])
                place[1] += place[2] * complex(outputs[0], outputs[1])
                place[2] *= np.exp(complex(outputs[2], outputs[3]))


@kernel
def peaks(grid: Array, rows: int, columns: int, side: int, taps: Array, weights: Array, least: float) -> Array:
    """Rows of (score, column, row) for each local maximum above `least` of a filter slid over a grid.

    Args:
        grid: From `describe`.
        rows: Of the grid.
        columns: Of the grid.
        side: The filter fits in a square of this many cells, whose corner the result locates between cells.
        taps: (T, 3) the channel, row and column of each weight.
        weights: (T,) float32.
        least: The score to beat.
    """
    flat, count = grid.ravel(), max(rows - side + 1, 0) * columns
    offsets, scores = np.empty(len(taps), np.int64), np.empty(count + SLACK, np.float32)
    for t in range(len(taps)):
        offsets[t] = taps[t, 0] * grid.shape[1] + taps[t, 1] * columns + taps[t, 2]
    for i in range(0, count - side + 1, 4 * WIDTH):
        s0 = s1 = s2 = s3 = splat(0)
        for t in range(len(taps)):
            at, weight = i + offsets[t], weights[t]
            s0, s1 = s0 + weight * load(flat, at), s1 + weight * load(flat, at + WIDTH)
            s2, s3 = s2 + weight * load(flat, at + 2 * WIDTH), s3 + weight * load(flat, at + 3 * WIDTH)
        store(scores, i, s0), store(scores, i + WIDTH, s1)
        store(scores, i + 2 * WIDTH, s2), store(scores, i + 3 * WIDTH, s3)

    found, used = np.empty((count // 2 + 1, 3)), 0
    for row in range(1, rows - side):
        for column in range(1, columns - side):
            i = row * columns + column
            score = scores[np.uintp(i)]
            if score > least:
                left, right, up, down = scores[i - 1], scores[i + 1], scores[i - columns], scores[i + columns]
                if score > left and score >= right and score > up and score >= down:
                    found[used, 0] = score
                    found[used, 1] = column + (right - left) / (2 * ((score - left) + (score - right)))
                    found[used, 2] = row + (down - up) / (2 * ((score - up) + (score - down)))
                    used += 1
    return found[:used]
