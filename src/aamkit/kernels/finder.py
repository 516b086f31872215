"""Sliding linear filters over grids of cells, and aligning the places at which they peak.

A place is a complex row (score, middle, factor, hand), in which the hand is -1 for a mirror image and otherwise 1.
"""

from typing import TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.cells import CHANNELS, MOST_VALUE, RIM, SLACK, describe
from aamkit.kernels.dots import MOST_BYTE, add_dots, as_lanes, no_sums, store_words
from aamkit.kernels.pyramid import COLUMNS, GAIN_X, GAIN_Y, ROWS, SHIFT_X, SHIFT_Y
from aamkit.kernels.simd import WIDTH, Lanes, kernel, load, maximum, splat, store, total, where_positive

SCORE, MIDDLE, FACTOR, HAND = range(4)
# Places nearer than this share of their size, in position, size and angle together, are the same.
SAME_PLACE = 0.25
# A scan sees each value as the byte `ZERO + GAIN * value`, in three planes of words. For each byte of each plane's
# words, this is its channel, and how many cells to the right it comes from.
ZERO = (MOST_BYTE + 1) // 2
GAIN = (MOST_BYTE - ZERO) / MOST_VALUE
PACKING = np.array([[(k, 0) for k in (1, 2, 3, 4)], [(k, 0) for k in (5, 6, 7, 8)], [(0, k) for k in range(4)]])
# So many filters are slid together, and share their reads.
GROUP = 3
# An image repeats its edge, and so do its cells from this many beyond it on.
FRINGE = 2

Bank: TypeAlias = tuple[Array, Array, Array, Array, Array]
"""G groups of filters: (G + 1,) where each group's taps begin; (T, 3) each tap's plane, row and column; (T, GROUP) its
words of weights; float32 (G, GROUP, 2) the gain and bias of each filter's sum; and (G, GROUP, 2) its turn and hand.
A filter that only fills up its group has a hand of 0."""
Layout: TypeAlias = tuple[complex, int, int, int, int]
"""A window's grid: its first cell from the middle, rows, columns, samples across a cell and cells across the object."""


@kernel
def _byte(lines: Array, plane: int, k: int, i: int) -> Lanes:
    return load(lines, (PACKING[plane, k, 0], i + PACKING[plane, k, 1]))


@kernel
def _words(
    pixels: Array, levels: Array, corner: complex, step: float, rows: int, columns: int, side: int, outer: int
) -> Array:
    """The flat planes of words for an upright grid, in which so many outer cells repeat those within."""
    height, width, plane = rows - 2 * outer, columns - 2 * outer, rows * columns + SLACK
    grid = describe(pixels, levels, corner + step * outer * (1 + 1j), complex(step, 0), 1.0, height, width, side)
    words, lines = np.empty(len(PACKING) * plane, np.int32), np.empty((CHANNELS, columns + SLACK), np.float32)
    for row in range(rows):
        source = row - outer
        for k in range(CHANNELS if row == 0 or RIM < source < height - RIM else 0):
            first = max(source, RIM) * width + RIM
            for c in range(0, outer + RIM, WIDTH):
                store(lines, (k, c), splat(grid[k, first] * GAIN + (ZERO + 0.5)))
            for c in range(0, width - 2 * RIM, WIDTH):
                store(lines, (k, outer + RIM + c), load(grid, (k, first + c)) * GAIN + (ZERO + 0.5))
            for c in range(columns - outer - RIM, columns + 2 * WIDTH, WIDTH):
                store(lines, (k, c), splat(grid[k, first + width - 2 * RIM - 1] * GAIN + (ZERO + 0.5)))
        for p in range(len(PACKING)):
            for c in range(0, columns, WIDTH):
                a, b, d, e = _byte(lines, p, 0, c), _byte(lines, p, 1, c), _byte(lines, p, 2, c), _byte(lines, p, 3, c)
                store_words(words, p * plane + row * columns + c, a, b, d, e)
    return words


@kernel
def _slide(words: Array, offsets: Array, weights: Array, scales: Array, count: int, scores: Array) -> None:
    """Write the first `count` scores of each of a group's filters to a row of `scores`."""
    for i in range(0, count, 2 * WIDTH):
        s0 = s1 = s2 = t0 = t1 = t2 = no_sums()
        for t in range(len(offsets)):
            at, a, b, c = i + offsets[t], weights[t, 0], weights[t, 1], weights[t, 2]
            s0, s1, s2 = add_dots(s0, words, at, a), add_dots(s1, words, at, b), add_dots(s2, words, at, c)
            at += WIDTH
            t0, t1, t2 = add_dots(t0, words, at, a), add_dots(t1, words, at, b), add_dots(t2, words, at, c)
        for k in range(GROUP):
            store(scores, (k, i), as_lanes((s0, s1, s2)[k]) * scales[k, 0] + scales[k, 1])
            store(scores, (k, i + WIDTH), as_lanes((t0, t1, t2)[k]) * scales[k, 0] + scales[k, 1])


@kernel
def _peaks(scores: Array, stride: int, rows: int, columns: int, least: float, found: Array) -> int:
    """Write the score and the place, between cells, of each local maximum above `least`. Give how many there are."""
    used = 0
    for row in range(1, rows - 1):
        end = row * stride + columns - 1
        for first in range(row * stride + 1, end, WIDTH):
            around = maximum(load(scores, first - 1), load(scores, first + 1))
            around = maximum(around, maximum(load(scores, first - stride), load(scores, first + stride)))
            if total(where_positive(load(scores, first) - maximum(around, least) + 1e-6, 1)) == 0:
                continue
            for i in range(first, min(first + WIDTH, end)):
                score, left, right = scores[np.uintp(i)], scores[np.uintp(i - 1)], scores[np.uintp(i + 1)]
                up, down = scores[np.uintp(i - stride)], scores[np.uintp(i + stride)]
                if (score > least) & (score > left) & (score > up) & (score >= right) & (score >= down):
                    x = i - row * stride + (right - left) / (2 * ((score - left) + (score - right)))
                    y = row + (down - up) / (2 * ((score - up) + (score - down)))
                    found[used, SCORE], found[used, MIDDLE] = score, complex(x, y)
                    used += 1
    return used


@kernel
def scan(
    pixels: Array, levels: Array, sizes: Array, across: int, side: int, reach: int, bank: Bank, least: float
) -> Array:
    """The places in a pyramid at which a filter has a local maximum above `least`, for objects of some sizes.

    The object is `across` cells of `side` samples, and the filters reach so many cells from its middle.
    """
    starts, taps, weights, scales, orientations = bank
    level, margin, room = levels[0], reach + RIM, 0
    x, y = (level[COLUMNS] - 1) / 2 - level[SHIFT_X], (level[ROWS] - 1) / 2 - level[SHIFT_Y]
    centre = complex(x / level[GAIN_X], y / level[GAIN_Y])
    width, height = across * level[COLUMNS] / abs(level[GAIN_X]), across * level[ROWS] / abs(level[GAIN_Y])
    for size in sizes:
        room += (int(width / size) + 2) * (int(height / size) + 2) // 2 * GROUP * len(orientations)
    found, used, offsets = np.empty((room, 4), np.complex128), 0, np.empty(len(taps), np.int64)
    for size in sizes:
        rows, columns, step = int(height / size) + 2 * margin + 3, int(width / size) + 2 * margin + 3, size / across
        corner, plane = centre - complex(step * (columns - 1) / 2, step * (rows - 1) / 2), rows * columns + SLACK
        words = _words(pixels, levels, corner, step, rows, columns, side, max(reach - FRINGE, 0))
        scores = np.empty((GROUP, plane), np.float32)
        for t in range(len(taps)):
            offsets[t] = taps[t, 0] * plane + (taps[t, 1] + RIM) * columns + taps[t, 2] + RIM
        rows, inner = rows - 2 * margin, columns - 2 * margin
        for g in range(len(orientations)):
            first, last = starts[g], starts[g + 1]
            _slide(words, offsets[first:last], weights[first:last], scales[g], (rows - 1) * columns + inner, scores)
            for k in range(GROUP):
                turn, hand = orientations[g, k, 0], orientations[g, k, 1].real
                for _ in range(_peaks(scores[k], columns, rows, inner, least, found[used:]) if hand else 0):
                    at = corner + step * (found[used, MIDDLE] + margin * (1 + 1j))
                    found[used, MIDDLE], found[used, FACTOR] = complex(at.real * hand, at.imag), size * turn
                    found[used, HAND], used = hand, used + 1
    return found[:used]


@kernel
def same(middle: complex, factor: complex, other_middle: complex, other: complex) -> bool:
    """Whether fits from two places on one side would end alike."""
    return abs(middle - other_middle) + abs(factor - other) / 2 < SAME_PLACE * abs(factor)


@kernel
def distinct(places: Array) -> Array:
    """Drop each place that is the same as an earlier one that is kept. The rest move up, and are returned."""
    kept = 0
    for i in range(len(places)):
        new = True
        for j in range(kept):
            if places[i, HAND] == places[j, HAND]:
                new &= not same(places[i, MIDDLE], places[i, FACTOR], places[j, MIDDLE], places[j, FACTOR])
        for k in range(4):
            places[kept, k] = places[i, k]
        kept += new
    return places[:kept]


@kernel
def align(pixels: Array, levels: Array, layout: Layout, maps: Array, bias: Array, floors: Array, places: Array) -> None:
    """Score each place and then, for each of `floors` that its score is above, correct it and score it again.

    `maps` (5, .) and `bias` (5,) lead from the layout's flat grid to a shift, the logarithm of a factor, and the score.
    """
    corner, rows, columns, side, across = layout
    for n in range(len(places)):
        for done in range(len(floors) + 1):
            middle, factor, hand = places[n, MIDDLE], places[n, FACTOR], places[n, HAND].real
            step = factor * (1 / across)
            grid = describe(pixels, levels, middle + step * corner, step, hand, rows, columns, side).ravel()
            x = y = growth = turn = score = splat(0)
            for i in range(0, len(grid) - WIDTH, WIDTH):
                value = load(grid, i)
                x, y = x + load(maps, (0, i)) * value, y + load(maps, (1, i)) * value
                growth, turn = growth + load(maps, (2, i)) * value, turn + load(maps, (3, i)) * value
                score += load(maps, (4, i)) * value
            places[n, SCORE] = total(score) + bias[4]
            if done == len(floors) or places[n, SCORE].real <= floors[done]:
                break
            places[n, MIDDLE] += factor * complex(np.tanh(total(x) + bias[0]), np.tanh(total(y) + bias[1]))
            gain, angle = np.exp(np.tanh(total(growth) + bias[2])), np.tanh(total(turn) + bias[3])
            places[n, FACTOR] *= complex(gain * np.cos(angle), gain * np.sin(angle))


@kernel
def outside(hull: Array, places: Array) -> Array:
    """Whether each place's middle lies outside an (H, 2) convex hull in the image, as OpenCV orders one."""
    out = np.zeros(len(places), np.bool_)
    for n in range(len(places)):
        x, y = places[n, MIDDLE].real * places[n, HAND].real, places[n, MIDDLE].imag
        for k in range(len(hull)):
            u, v = hull[k - 1, 0], hull[k - 1, 1]
            if (hull[k, 0] - u) * (y - v) < (hull[k, 1] - v) * (x - u):
                out[n] = True
                break
    return out
