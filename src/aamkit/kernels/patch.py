"""From an image and a shape to a shape-free patch, its texture, and the part of it that a basis explains.

A patch is float32 (P,), with P a multiple of WIDTH: the pixels of a mask, row by row. A texture is one such run for
each channel, end to end. Filters work on a canvas: the mask's rectangle, flat, with zeros all round.
"""

from typing import TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.posterior import pose_of
from aamkit.kernels.pyramid import level_for, sample_lanes
from aamkit.kernels.simd import WIDTH, kernel, load, splat, sqrt, store, total, where_positive

Mesh: TypeAlias = tuple[Array, Array, Array, Array, Array, float]
"""A warp's mean shape, its weights as `starts`, `landmarks` and `weights`, its offsets and its step.

Block b of WIDTH pixels has the entries from `starts[b]` to `starts[b + 1]`: each a landmark, and its WIDTH weights.
"""
Grid: TypeAlias = tuple[Array, int, Array]
"""Strips, the length of a canvas row, and (2, P) tables: 1 / the blur of ones, and 1 for pixels off the rim.

A strip is up to WIDTH pixels of one row: where they start in the patch and on the canvas, and how many they are.
"""

NORMALISED, INTENSITY, RGB, GRADIENT = range(4)

# The local mean and contrast are taken over this many pixels either way.
REACH = 3
# Local contrast counts as at least this share of the whole patch's, so that flat parts stay flat.
CONTRAST_SHARE = 0.1
# The variance, in grey levels squared, below which there is only noise.
GRAIN = 1.0

LANE = np.arange(WIDTH, dtype=np.float32)


@kernel
def locate(mesh: Mesh, points: Array, xy: Array) -> float:
    """Fill (2, P) `xy` with where each pixel of the patch lies in the image, and give their spacing there."""
    mean, starts, landmarks, weights, offsets, step = mesh
    a, b, _, _ = pose_of(mean, points)
    single = np.empty((len(points), 2), np.float32)
    for k in range(len(points)):
        single[k, 0], single[k, 1] = points[k, 0], points[k, 1]
    for block in range(len(starts) - 1):
        u, v = load(offsets, (0, block * WIDTH)), load(offsets, (1, block * WIDTH))
        x, y = a * u - b * v, b * u + a * v
        for entry in range(starts[block], starts[block + 1]):
            share, k = load(weights, (entry, 0)), landmarks[np.uintp(entry)]
            x, y = x + share * single[k, 0], y + share * single[k, 1]
        store(xy, (0, block * WIDTH), x), store(xy, (1, block * WIDTH), y)
    return float(step * np.sqrt(a * a + b * b))


@kernel
def spread(grid: Grid, values: Array) -> Array:
    """The canvas of a patch."""
    strips, stride, tables = grid
    canvas = np.zeros(strips[-1, 1] + (REACH + 1) * stride + 3 * WIDTH, np.float32)
    last = tables.shape[1] - WIDTH
    for k in range(len(strips)):
        first, at, count = strips[k, 0], strips[k, 1], strips[k, 2]
        if first <= last:
            store(canvas, at, where_positive(count - load(LANE, 0), load(values, first)))
        else:
            for i in range(count):
                canvas[at + i] = values[first + i]
    return canvas


@kernel
def blur(grid: Grid, values: Array) -> Array:
    """The local mean of a patch, under triangular weights. WIDTH spare elements follow it."""
    strips, stride, tables = grid
    canvas = spread(grid, values)
    # Each sum lands REACH elements early, on what is no longer needed.
    for at in range(0, len(canvas) - 2 * WIDTH, WIDTH):
        row = (REACH + 1) * load(canvas, at + REACH)
        for j in range(REACH):
            row += (j + 1) * (load(canvas, at + j) + load(canvas, at + 2 * REACH - j))
        store(canvas, at, row)
    out = np.empty(tables.shape[1] + WIDTH, np.float32)
    for k in range(len(strips)):
        at = strips[k, 1] - REACH
        column = (REACH + 1) * load(canvas, at)
        for j in range(REACH):
            column += (j + 1) * (load(canvas, at - (REACH - j) * stride) + load(canvas, at + (REACH - j) * stride))
        store(out, strips[k, 0], column)
    for i in range(0, tables.shape[1], WIDTH):
        store(out, i, load(out, i) * load(tables, (0, i)))
    return out


@kernel
def gradient(grid: Grid, values: Array) -> Array:
    """The (2, P + WIDTH) change of a patch per pixel along x and y; zero on the rim."""
    strips, stride, tables = grid
    canvas = spread(grid, values)
    out = np.empty((2, tables.shape[1] + WIDTH), np.float32)
    for k in range(len(strips)):
        first, at = strips[k, 0], strips[k, 1]
        store(out, (0, first), load(canvas, at + 1) - load(canvas, at - 1))
        store(out, (1, first), load(canvas, at + stride) - load(canvas, at - stride))
    for i in range(0, tables.shape[1], WIDTH):
        half = 0.5 * load(tables, (1, i))
        store(out, (0, i), half * load(out, (0, i))), store(out, (1, i), half * load(out, (1, i)))
    return out


@kernel
def _standardise(texture: Array) -> None:
    """Take out the mean, and scale to a variance of 1."""
    sums = squares = splat(0)
    for i in range(0, len(texture), WIDTH):
        sums += load(texture, i)
    mean = total(sums) / len(texture)
    for i in range(0, len(texture), WIDTH):
        squares += (load(texture, i) - mean) * (load(texture, i) - mean)
    gain = 1 / np.sqrt(total(squares) / len(texture) + GRAIN)
    for i in range(0, len(texture), WIDTH):
        store(texture, i, (load(texture, i) - mean) * gain)


@kernel
def _equalise(grid: Grid, texture: Array) -> None:
    """Divide by the local contrast, and squash what stands out from it."""
    count = grid[2].shape[1]
    energy, sums = np.empty(count, np.float32), splat(0)
    for i in range(0, count, WIDTH):
        square = splat(0)
        for j in range(i, len(texture), count):
            square += load(texture, j) * load(texture, j)
        store(energy, i, square)
        sums += square
    local, floor = blur(grid, energy), CONTRAST_SHARE * total(sums) / count + GRAIN
    for i in range(0, count, WIDTH):
        gain = 2 / sqrt(load(energy, i) + load(local, i) + floor)
        for j in range(i, len(texture), count):
            store(texture, j, gain * load(texture, j))


@kernel
def observe(
    planes: tuple[Array, Array, Array, Array], levels: Array, mesh: Mesh, grid: Grid, kind: int, points: Array
) -> tuple[Array, Array, Array]:
    """The texture, the grey patch and the (2, P) image positions under a shape.

    `planes` are the grey, red, green and blue pixels of a pyramid; only the RGB texture reads the last three.
    """
    count = grid[2].shape[1]
    xy, grey = np.empty((2, count), np.float32), np.empty(count, np.float32)
    texture = np.empty(count * (3 if kind == RGB else 2 if kind == GRADIENT else 1), np.float32)
    level = level_for(levels, locate(mesh, points, xy))
    for plane in range(4 if kind == RGB else 1):
        pixels, out = planes[plane], texture[(plane - 1) * count :] if plane else grey
        for i in range(0, count, WIDTH):
            store(out, i, sample_lanes(pixels, levels, level, load(xy, (0, i)), load(xy, (1, i))))
    if kind == NORMALISED:
        local = blur(grid, grey)
        for i in range(0, count, WIDTH):
            store(texture, i, load(grey, i) - load(local, i))
    elif kind == GRADIENT:
        slope = gradient(grid, grey)
        for i in range(0, count, WIDTH):
            store(texture, i, load(slope, (0, i))), store(texture, count + i, load(slope, (1, i)))
    elif kind == INTENSITY:
        for i in range(0, count, WIDTH):
            store(texture, i, load(grey, i))
    if kind in (NORMALISED, GRADIENT):
        _equalise(grid, texture)
    else:
        _standardise(texture)
    return texture, grey, xy


@kernel
def explain(basis: Array, kept: Array, weights: Array, parameters: Array, residual: Array) -> None:
    """Move what orthonormal `basis` (M, D) explains of `residual` (D,) into `parameters` (M,), in place.

    This is a sweep of coordinate descent on the squared residual under (P,) `weights` of 0 to 1, and one sweep is exact
    where all are 1. A prior shrinks each parameter to its share in `kept` (M,).
    """
    last = len(basis) - 1
    for k in range(0, len(basis), 4):
        u0, u1, u2, u3 = basis[k], basis[min(k + 1, last)], basis[min(k + 2, last)], basis[min(k + 3, last)]
        s0 = s1 = s2 = s3 = splat(0)
        for channel in range(0, len(residual), len(weights)):
            for i in range(channel, channel + len(weights), WIDTH):
                r = load(residual, i) * load(weights, i - channel)
                s0, s1, s2, s3 = s0 + r * load(u0, i), s1 + r * load(u1, i), s2 + r * load(u2, i), s3 + r * load(u3, i)
        d0, d1 = _shift(parameters, kept, k, total(s0)), _shift(parameters, kept, k + 1, total(s1))
        d2, d3 = _shift(parameters, kept, k + 2, total(s2)), _shift(parameters, kept, k + 3, total(s3))
        for i in range(0, len(residual), WIDTH):
            part = d0 * load(u0, i) + d1 * load(u1, i) + d2 * load(u2, i) + d3 * load(u3, i)
            store(residual, i, load(residual, i) - part)


@kernel
def _shift(parameters: Array, kept: Array, k: int, pull: float) -> float:
    """Update parameter `k`, if there is one, and give its change."""
    if k >= len(parameters):
        return 0.0
    change = kept[k] * (parameters[k] + pull) - parameters[k]
    parameters[k] += change
    return float(change)
