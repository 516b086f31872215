"""One move of a classic fitter, without the cost of the posterior's precisions."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.posterior import add_votes, pose_of, solve
from aamkit.kernels.simd import kernel


@kernel
def move(
    mean: Array,
    basis: Array,
    floor: float,
    points: Array,
    votes: Array,
    precision: Array,
    weight: float,
    known: Array,
    known_precision: Array,
) -> tuple[Array, float]:
    """The most likely shape near `points`, and its root mean square distance from them as a share of their size."""
    pose = pose_of(mean, points)
    evidence, target = np.zeros((len(mean), 5)), np.empty((len(mean), 2))
    add_votes(evidence, mean, pose, votes, precision, weight)
    add_votes(evidence, mean, pose, known, known_precision, 1.0)
    solve(mean, basis, floor, pose, evidence, target, np.empty((0, 2, 2)))
    square = 0.0
    for i in range(len(mean)):
        square += (target[i, 0] - points[i, 0]) ** 2 + (target[i, 1] - points[i, 1]) ** 2
    return target, np.sqrt(square / len(mean) / (pose[0] ** 2 + pose[1] ** 2))
