"""The edges of a patch, their distance transform, and the correspondence of model points with them.

The transform has a lane for each of WIDTH kinds of edge: directions with a polarity, then directions without. An edge
lies farther away in a lane the worse its direction suits it and the weaker it is. A value is a whole chamfer distance
times LABELS plus the number of the nearest edge, which float32 holds exactly, so one minimum carries both.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.gauss_newton import OUTLIER
from aamkit.kernels.patch import Grid, gradient, spread
from aamkit.kernels.simd import WIDTH, kernel, load, maximum, minimum, splat, store, total

LABELS = 2**14
# The chamfer distances of a step along an axis and along a diagonal.
STRAIGHT, DIAGONAL = 12, 17
# No match is made over more than this many pixels.
FARTHEST = 4
CAP = FARTHEST * STRAIGHT
# Pixels of distance for an edge at right angles to a lane's direction, and for the faintest edge.
TURN_COST, FAINT_COST = 8.0, 1.5
# An edge has at least this share of the patch's mean squared gradient.
LEAST_ENERGY = 0.02

_SIGNED = 10
_ANGLES = np.pi * np.append(2 * np.arange(_SIGNED) / _SIGNED, np.arange(WIDTH - _SIGNED) / (WIDTH - _SIGNED))
# Rows: x and y of each lane's direction, and -1 for the lanes that take either polarity.
DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES), np.where(np.arange(WIDTH) < _SIGNED, 1, -1)], np.float32)
# Adding this to a float32 rounds it to a whole number.
_ROUNDER = 2.0**23


@kernel
def find_edges(grid: Grid, grey: Array) -> Array:
    """Ridges of the Sobel gradient, as float32 rows: canvas index, sub-pixel shift (2), unit normal (2), faintness."""
    strips, stride, _ = grid
    slope = gradient(grid, grey)
    across, down = spread(grid, slope[0]), spread(grid, slope[1])
    sobel, sums = np.zeros((3, len(across)), np.float32), splat(0)
    for at in range(strips[0, 1], strips[-1, 1] + WIDTH, WIDTH):
        x = load(across, at - stride) + 2 * load(across, at) + load(across, at + stride)
        y = load(down, at - 1) + 2 * load(down, at) + load(down, at + 1)
        store(sobel, (0, at), x), store(sobel, (1, at), y), store(sobel, (2, at), x * x + y * y)
        sums += x * x + y * y
    usual = total(sums) / len(grey) + 1
    edges, count = np.empty((min(len(grey), LABELS - 1), 6), np.float32), 0
    for k in range(len(strips)):
        for at in range(strips[k, 1], strips[k, 1] + strips[k, 2]):
            gx, gy, energy = sobel[0, np.uintp(at)], sobel[1, np.uintp(at)], sobel[2, np.uintp(at)]
            upright = abs(gx) > abs(gy)
            hop = 1 if upright else stride
            before, after = sobel[2, np.uintp(at - hop)], sobel[2, np.uintp(at + hop)]
            if (energy > before) & (energy >= after) & (energy > LEAST_ENERGY * usual) & (count < len(edges)):
                before, peak, after = np.sqrt(before), np.sqrt(energy), np.sqrt(after)
                shift = (after - before) / (4 * peak - 2 * before - 2 * after + 1e-6)
                edges[count, 0], edges[count, 1], edges[count, 2] = at, shift * upright, shift * (not upright)
                edges[count, 3], edges[count, 4], edges[count, 5] = gx / peak, gy / peak, usual / (usual + 4 * energy)
                count += 1
    return edges[:count]


@kernel
def distance_transform(grid: Grid, edges: Array) -> Array:
    """For each place on the canvas, (N, WIDTH): the distance to the nearest edge, at most CAP, and its number."""
    strips, stride, _ = grid
    first, last = strips[0, 1], strips[-1, 1] + strips[-1, 2]
    field = np.empty((last + stride + 1, WIDTH), np.float32)
    for at in range(len(field)):
        store(field, (at, 0), splat(CAP * LABELS))
    for k in range(len(edges)):
        cosine = edges[k, 3] * load(DIRECTIONS, (0, 0)) + edges[k, 4] * load(DIRECTIONS, (1, 0))
        cost = TURN_COST * (1.0001 - maximum(cosine, cosine * load(DIRECTIONS, (2, 0)))) + FAINT_COST * edges[k, 5]
        whole = (STRAIGHT * cost + _ROUNDER) - _ROUNDER
        store(field, (int(edges[k, 0]), 0), minimum(whole * LABELS + k, CAP * LABELS))
    for way in (1, -1):
        previous = splat(CAP * LABELS)
        for i in range(last - first):
            at = first + i if way > 0 else last - 1 - i
            row = at - way * stride
            corner = minimum(load(field, (row - 1, 0)), load(field, (row + 1, 0))) + DIAGONAL * LABELS
            nearest = minimum(minimum(load(field, (row, 0)) + STRAIGHT * LABELS, corner), load(field, (at, 0)))
            previous = minimum(previous + STRAIGHT * LABELS, nearest)
            store(field, (at, 0), previous)
    return field


@kernel
def correspond(grid: Grid, grey: Array, sites: Array, features: Array, trust: Array) -> tuple[Array, float]:
    """Match model points with the edges of a patch. Of several that choose one edge, only the nearest has it.

    Args:
        grid: Of the patch.
        grey: (P,) its pixels.
        sites: (F, 3) int32: each point's index in the patch and on the canvas, and its lane.
        features: (F, 3) each point's sub-pixel x and y, and its weight.
        trust: (P,) weights.

    Returns:
        (F, 3) rows of the edge's unit normal and the distance to the edge along it, or zeros where there is no match;
        and the weighted mean length of the matches, as a share of the cap.
    """
    edges, stride = find_edges(grid, grey), grid[1]
    field = distance_transform(grid, edges)
    owner, least = np.zeros(len(edges) + 1, np.int32), np.full(len(edges) + 1, CAP, np.int32)
    for i in range(len(sites)):
        distance, k = divmod(int(field[sites[i, 1], sites[i, 2]]), LABELS)
        if distance < least[k]:
            owner[k], least[k] = i, distance
    matches, length, weight = np.zeros((len(sites), 3)), 1e-9, 1e-9
    for i in range(len(sites)):
        distance, k = divmod(int(field[sites[i, 1], sites[i, 2]]), LABELS)
        if distance < CAP and owner[k] == i:
            row, column = divmod(int(edges[k, 0]) - sites[i, 1] + FARTHEST, stride)
            x, y = column - FARTHEST + edges[k, 1] - features[i, 0], row + edges[k, 2] - features[i, 1]
            matches[i, 0], matches[i, 1], matches[i, 2] = edges[k, 3], edges[k, 4], x * edges[k, 3] + y * edges[k, 4]
        else:
            distance = (distance + CAP) // 2
        share = features[i, 2] * trust[sites[i, 0]]
        length, weight = length + share * distance / CAP, weight + share
    return matches, length / weight


@kernel
def pulls(sites: Array, matches: Array, precisions: Array, trust: Array) -> Array:
    """The field that `gauss_newton.lump` takes, from matches with (F,) precisions. Long matches count for less."""
    field = np.zeros((5, len(trust)), np.float32)
    for i in range(len(sites)):
        x, y, along, at = matches[i, 0], matches[i, 1], matches[i, 2], sites[i, 0]
        w = trust[at] / (1 / precisions[i] + along * along / OUTLIER)
        field[0, at], field[1, at], field[2, at] = w * x * x, w * x * y, w * y * y
        field[3, at], field[4, at] = w * x * along, w * y * along
    return field
