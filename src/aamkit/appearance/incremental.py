"""Principal component analysis one sample at a time, after Hall, Marshall and Martin."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from aamkit.core.types import Array

# A direction whose variance is under this share of the largest is rounding error.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Subspace:
    """The weighted mean and principal components of the samples so far.

    Attributes:
        mean: (D,).
        modes: (M, D) orthonormal, of the mean's type.
        variances: (M,) falling.
    """

    mean: Array
    modes: Array
    variances: Array

    @classmethod
    def of(cls, sample: Array) -> Self:
        """The subspace of one sample."""
        return cls(sample.copy(), np.empty((0, len(sample)), sample.dtype), np.empty(0))

    def updated(self, sample: Array, weight: float, most: int | None = None) -> Self:
        """With one more sample, keeping the `most` largest modes.

        The earlier samples together keep `1 - weight`. After n of them, a weight of `1 / (n + 1)` equals batch PCA.
        """
        deviation = sample - self.mean
        along = self.modes @ deviation
        beyond = deviation - along @ self.modes
        # Projecting twice keeps the modes orthogonal over any number of updates.
        beyond -= (self.modes @ beyond) @ self.modes
        length = float(np.sqrt(beyond @ beyond))
        coordinates = np.append(along, length)
        covariance = weight * np.outer(coordinates, coordinates)
        covariance.flat[: -1 : len(coordinates) + 1] += self.variances
        variances, turn = np.linalg.eigh((1 - weight) * covariance)
        kept = np.flatnonzero(variances > NEGLIGIBLE * variances[-1])[::-1][:most]
        axes = np.vstack([self.modes, beyond / (length or 1.0)])
        return type(self)(self.mean + weight * deviation, turn.T[kept].astype(axes.dtype) @ axes, variances[kept])
