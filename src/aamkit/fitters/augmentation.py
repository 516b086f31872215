"""Starts that are as wrong as those that users give, for training and for held-out fits."""

import numpy as np

from aamkit.core.types import Array
from aamkit.shape.model import ShapeModel
from aamkit.shape.procrustes import as_complex, as_points, similarity

# A loose box: the deviation of its middle as a share of its mean side, and of the logarithm of its scale.
BOX_SHIFT, BOX_SCALE = 0.05, 0.07


def perturbed(
    shapes: Array, shift: Array | float, scale: Array | float, turn: Array | float, rng: np.random.Generator
) -> Array:
    """(..., L, 2) shapes, each moved and scaled at random with these deviations, and turned by `turn` radians."""
    z = as_complex(shapes)
    middle, noise = z.mean(-1, keepdims=True), rng.normal(size=(3, *z.shape[:-1], 1))
    return as_points((z - middle) * np.exp(scale * noise[0] + 1j * turn) + middle + shift * (noise[1] + 1j * noise[2]))


def loose_start(
    shape: ShapeModel, points: Array, turn: float, rng: np.random.Generator, slack: Array | float = 1.0
) -> Array:
    """The starts that loose boxes round whole (..., L, 2) `points` give, up to `turn` degrees from their angle.

    `slack`, a number or (..., 1), multiplies the boxes' errors.
    """
    factor = similarity(shape.mean, points)[0]
    starts = as_points(factor * as_complex(shape.mean))
    sides, own = np.ptp(points, axis=-2), np.ptp(starts, axis=-2)
    starts *= (np.linalg.norm(sides, axis=-1) / np.linalg.norm(own, axis=-1))[..., None, None]
    starts += (points.min(-2) + points.max(-2) - starts.min(-2) - starts.max(-2))[..., None, :] / 2
    angle = np.radians(turn) * rng.triangular(-1, 0, 1, factor.shape)
    return perturbed(starts, slack * BOX_SHIFT * sides.mean(-1, keepdims=True), slack * BOX_SCALE, angle, rng)
