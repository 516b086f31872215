"""A sample of shapes in the space of its own principal components: scores, outliers and deformation grids."""

from typing import NamedTuple

import numpy as np

from aamkit.core.pca import principal_axes
from aamkit.core.types import Array
from aamkit.shape.procrustes import align

# Tukey's fences, in interquartile ranges beyond the quartiles: the usual one for shapes, and the far one for sizes.
SHAPE_FENCE, SIZE_FENCE = 1.5, 3.0
LEAST_SAMPLE = 8  # Fewer have no quartiles to speak of.


class ShapeSpace(NamedTuple):
    """N shapes about their own mean.

    Attributes:
        mean: (L, 2) of centroid size 1.
        deviations: (N, L, 2) of the aligned shapes from it.
        modes: (M, L, 2) orthonormal principal components.
        variances: (M,) along each.
    """

    mean: Array
    deviations: Array
    modes: Array
    variances: Array

    @classmethod
    def of(cls, coordinates: Array) -> "ShapeSpace":
        """The space of (N, L, 2) whole Procrustes coordinates."""
        mean = coordinates.mean(0)
        aligned = align(coordinates, mean / np.linalg.norm(mean))
        deviations = aligned - aligned.mean(0)
        modes, variances = principal_axes(deviations.reshape(len(aligned), -1))
        return cls(aligned.mean(0), deviations, modes.reshape(len(modes), *mean.shape), variances)

    @property
    def scores(self) -> Array:
        """(N, M) along the modes."""
        return np.tensordot(self.deviations, self.modes, ((1, 2), (1, 2)))

    @property
    def distances(self) -> Array:
        """(N,) Procrustes distances from the mean."""
        return np.asarray(np.linalg.norm(self.deviations, axis=(1, 2)))


def beyond_fences(values: Array, fence: float) -> Array:
    """(N,) 1 for values more than `fence` interquartile ranges above the upper quartile, -1 below the lower, else 0."""
    if len(values) < LEAST_SAMPLE:
        return np.zeros(len(values), int)
    low, high = np.percentile(values, [25, 75])
    reach = fence * (high - low) + 1e-6
    return np.asarray((values > high + reach).astype(int) - (values < low - reach))


def spline_weights(landmarks: Array, places: Array) -> Array:
    """(P, L) weights that carry displacements of (L, 2) landmarks to (P, 2) places, by a thin-plate spline.

    After Bookstein, "Principal warps", 1989. Landmarks in a line, or on top of each other, give the least bending.
    """

    def terms(points: Array) -> Array:
        squares = ((points[:, None] - landmarks) ** 2).sum(2)
        return np.column_stack([squares * np.log(squares + 1e-30), np.ones(len(points)), points])

    own, count = terms(landmarks), len(landmarks)
    system = np.vstack([own, np.hstack([own[:, count:].T, np.zeros((3, 3))])])
    return np.asarray(terms(places) @ np.linalg.pinv(system, 1e-10, hermitian=True)[:, :count])
