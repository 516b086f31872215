"""The online appearance model (after Jepson, Fleet and El-Maraghi, and Sung and Kim)."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels import online as kernels
from aamkit.kernels.online import FIRST_MOMENT, LAST, LEAST_VARIANCE, SECOND_MOMENT, STABLE, VARIANCE

# In frames. What is learned from a frame counts half after so many more.
HALF_LIFE = 15
RATE = 1 - 2 ** (-1 / HALF_LIFE)
# Before anything is learned a pixel has this many times the least variance.
FIRST_DOUBT = 3.0


class OnlineAppearance:
    """Three Gaussians for each pixel of a patch: stable, wandering and reconstructed.

    The stable one is learned slowly, the wandering one is the last accepted frame, and the reconstructed one is the
    appearance basis's own rendering of the present frame. All arrays are float32 (P,).
    """

    def __init__(self, texture: Array) -> None:
        self.mixture = np.full((VARIANCE + 1, len(texture)), 1 / 3, np.float32)
        self.mixture[VARIANCE] = FIRST_DOUBT * LEAST_VARIANCE
        self.mixture[FIRST_MOMENT], self.mixture[LAST] = texture / 3, texture
        self.mixture[SECOND_MOMENT] = (texture**2 + self.mixture[VARIANCE]) / 3

    @property
    def stable(self) -> Array:
        """The stable component's mean."""
        return np.asarray(self.mixture[FIRST_MOMENT] / self.mixture[STABLE])

    def outliers(self, texture: Array, reconstructed: Array, weights: Array) -> float:
        """The share of the pixels, under `weights`, that no component explains."""
        return kernels.outlier_share(self.mixture, texture, reconstructed, weights)

    def strangeness(self, texture: Array, reconstructed: Array) -> Array:
        """Each pixel's squared deviation from what lasts: the stable or the reconstructed component."""
        return kernels.strangeness(self.mixture, texture, reconstructed)

    def learn(self, texture: Array, reconstructed: Array, weights: Array) -> None:
        """Update by EM. A pixel of no weight stays as it is."""
        kernels.expect_maximise(self.mixture, texture, reconstructed, weights, RATE)
