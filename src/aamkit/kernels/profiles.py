"""Gradient profiles across landmarks, and the search among them.

The places that a landmark tries lie in rows of WIDTH, one to a lane, with the landmark itself at lane MIDDLE of the
middle row. One that has a normal tries a single row along it, at half steps, with one profile. One that has none tries
several rows at whole steps, with a cross of two profiles.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.patch import LANE
from aamkit.kernels.posterior import turn_form
from aamkit.kernels.pyramid import level_for, sample_lanes
from aamkit.kernels.simd import WIDTH, kernel, load, splat, sqrt, store

# A profile has this many differences, each summed over three parallel lines a step apart.
LENGTH = 12
MIDDLE = WIDTH // 2
# The variance of such a sum, in grey levels squared, below which there is only noise.
GRAIN = 2.0
# The deviation, in steps, of where a landmark is believed to be before its search.
REACH = 2.0
# No search is surer than this variance, in steps squared. Along an outline it says only this much.
SUREST, SLIDING = 0.1, 9.0
# A place whose score is this much worse than the best has no weight to speak of.
NEGLIGIBLE = 14.0


@kernel
def profiles(pixels: Array, levels: Array, points: Array, strides: Array, arms: int, rows: int) -> Array:
    """The normalised profiles (N, rows, arms * LENGTH, WIDTH) round (N, 2) points in a pyramid.

    `strides` (N, 2) are one step along each normal. `arms` is 1, or 2 for crosses; `rows` is odd.
    """
    out = np.empty((len(points), rows, arms * LENGTH, WIDTH), np.float32)
    gap, rim = (2, 1) if arms == 1 else (1, LENGTH // 2)
    window, centre = np.empty((rows + 2 * rim, (gap + 1) * WIDTH), np.float32), MIDDLE + gap * LENGTH // 2
    for i in range(len(points)):
        u, v = strides[i, 0], strides[i, 1]
        level = level_for(levels, np.sqrt(u * u + v * v))
        for row in range(len(window)):
            across = row - len(window) // 2
            for j in range(0, window.shape[1], WIDTH):
                along = (load(LANE, 0) + (j - centre)) * (1 / gap)
                x, y = u * along + (points[i, 0] - v * across), v * along + (points[i, 1] + u * across)
                store(window, (row, j), sample_lanes(pixels, levels, level, x, y))
        for row in range(rows):
            previous = energy = splat(0)
            for arm in range(arms):
                for k in range(LENGTH + 1):
                    r, c = (row + k, LENGTH // 2) if arm else (row + rim, k * gap)
                    value = (
                        load(window, (r, c))
                        + load(window, (r - 1 + arm, c - arm))
                        + load(window, (r + 1 - arm, c + arm))
                    )
                    if k:
                        store(out, (i, row, arm * LENGTH + k - 1, 0), value - previous)
                        energy += (value - previous) * (value - previous)
                    previous = value
            for k in range(arms * LENGTH):
                change = load(out, (i, row, k, 0))
                store(out, (i, row, k, 0), change / sqrt(change * change + energy * (1 / (arms * LENGTH)) + GRAIN))
    return out


@kernel
def search(
    found: Array,
    weights: Array,
    bias: Array,
    temperature: float,
    landmarks: Array,
    strides: Array,
    trust: Array,
    votes: Array,
    precision: Array,
) -> float:
    """Move some of the (L, 2) `votes` to their expected places, write their precisions, and give the cost before.

    Args:
        found: The `profiles` of N landmarks.
        weights: Float32 (N, B, F). A profile x scores `weights[0] @ x`, plus `weights[1 + d] @ (x[:-d] * x[d:])` for
            each distance d from 0, plus the bias. That is twice a negative log likelihood.
        bias: Float32 (N,).
        temperature: Divides the scores.
        landmarks: (N, 1 or more), of which the first column has their indices.
        strides: As for `profiles`.
        trust: (L,) multiplies each precision, and each score in the cost.
        votes: The points round which the profiles were taken.
        precision: (L, 2, 2).
    """
    rows, length, cost = found.shape[1], found.shape[2], 0.0
    spacing = 0.5 if length == LENGTH else 1.0
    along, scores = (load(LANE, 0) - MIDDLE) * spacing, np.empty(rows * WIDTH, np.float32)
    for i in range(len(found)):
        for row in range(rows):
            distance = splat(bias[i])
            for k in range(length):
                factor = splat(weights[i, 0, k])
                for d in range(min(weights.shape[1] - 1, length - k)):
                    factor += weights[i, 1 + d, k] * load(found, (i, row, k + d, 0))
                distance += factor * load(found, (i, row, k, 0))
            away = (along * along + (row - rows // 2) ** 2) * (1 / REACH**2)
            store(scores, row * WIDTH, distance * (1 / temperature) + away)
        least, mass, x, y, xx, xy, yy = scores[0], 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for score in scores:
            least = min(least, score)
        for place in range(len(scores)):
            if scores[place] < least + NEGLIGIBLE:
                w, a, b = (
                    np.exp((least - scores[place]) / 2),
                    (place % WIDTH - MIDDLE) * spacing,
                    place // WIDTH - rows // 2,
                )
                mass, x, y, xx, xy, yy = mass + w, x + w * a, y + w * b, xx + w * a * a, xy + w * a * b, yy + w * b * b
        x, y, own, u, v = x / mass, y / mass, landmarks[i, 0], strides[i, 0], strides[i, 1]
        across = SLIDING if rows == 1 else SUREST
        xx, xy, yy = turn_form(u, v, xx / mass - x * x + SUREST, xy / mass - x * y, yy / mass - y * y + across)
        scale = trust[own] / (xx * yy - xy * xy)
        votes[own, 0], votes[own, 1] = votes[own, 0] + u * x - v * y, votes[own, 1] + v * x + u * y
        precision[own, 0, 0], precision[own, 1, 1] = yy * scale, xx * scale
        precision[own, 0, 1] = precision[own, 1, 0] = -xy * scale
        cost += trust[own] * scores[rows // 2 * WIDTH + MIDDLE] * temperature / length
    return cost
