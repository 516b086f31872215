"""What an image looks like round given points."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.descriptor import DIRECTIONS, histograms, sample_grid
from aamkit.kernels.simd import WIDTH, kernel

SIDE, CELLS = 18, 4
LENGTH = CELLS * CELLS * DIRECTIONS


@kernel
def describe_points(pixels: Array, levels: Array, points: Array, a: float, b: float) -> Array:
    """Float32 (N, LENGTH) descriptors at (N, 2) points, on a grid whose step along its rows is `(a, b)`."""
    frame, grid = np.empty((6, WIDTH), np.float32), np.empty((SIDE, SIDE, WIDTH), np.float32)
    features, out = np.empty((LENGTH, WIDTH), np.float32), np.empty((len(points), LENGTH), np.float32)
    for first in range(0, len(points), WIDTH):
        for lane in range(WIDTH):
            i = min(first + lane, len(points) - 1)
            frame[0, lane], frame[1, lane] = points[i, 0], points[i, 1]
            frame[2, lane], frame[3, lane], frame[4, lane], frame[5, lane] = a, b, -b, a
        sample_grid(pixels, levels, frame, np.hypot(a, b), 1.0, grid)
        histograms(grid, CELLS, features, 0)
        for i in range(first, min(first + WIDTH, len(points))):
            for d in range(LENGTH):
                out[i, d] = features[d, i - first]
    return out
