"""What a fitted shape and its precision say about the fit."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.posterior import Similarity, to_model
from aamkit.kernels.simd import WIDTH, kernel, load, splat, total

# A point's standard deviation is held between these shares of the object's size. NaN counts as the second.
LEAST_SPREAD, MOST_SPREAD = 1e-5, 1.0


@kernel
def spreads(precision: Array, size: float, trust: Array, out: Array) -> float:
    """Write each point's root mean square deviation, as a share of `size`, and give their mean weighted by `trust`."""
    weighted = weight = 0.0
    for i in range(len(out)):
        xx, xy, yy = precision[i, 0, 0], precision[i, 0, 1], precision[i, 1, 1]
        spread = np.sqrt((xx + yy) / (xx * yy - xy * xy)) / size
        out[i] = max(spread, LEAST_SPREAD) if spread < MOST_SPREAD else MOST_SPREAD
        share = trust[i] + 1e-9 if i < len(trust) else 1.0
        weighted, weight = weighted + share * out[i], weight + share
    return weighted / weight


@kernel
def strangeness(mean: Array, basis: Array, floor: float, pose: Similarity, points: Array) -> float:
    """The squared Mahalanobis distance of a shape from the mean, within the span of the prior's basis."""
    deviations = np.empty(2 * len(mean), np.float32)
    for i in range(len(mean)):
        x, y = to_model(pose, points[i, 0], points[i, 1])
        deviations[2 * i], deviations[2 * i + 1] = x - mean[i, 0], y - mean[i, 1]
    distance = 0.0
    for j in range(0, basis.shape[1], WIDTH):
        along = variance = splat(0)
        for i in range(len(deviations)):
            column = load(basis, (i, j))
            along, variance = along + deviations[i] * column, variance + column * column
        distance += total(along * along / ((variance + 1e-20) * (variance + floor)))
    return distance
