"""The online appearance model (after Jepson, Fleet and El-Maraghi 2003, and Sung and Kim 2009), and its two gates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels import online as kernels
from aamkit.kernels.online import FIRST_MOMENT, LAST, LEAST_VARIANCE, SECOND_MOMENT, STABLE, VARIANCE


@dataclass(frozen=True, kw_only=True)
class OnlineSettings:
    """How the mixtures learn, and when the gates open.

    Attributes:
        half_life: What is learned from a frame counts half after so many more.
        first_doubt: Before anything is learned, a pixel has this many times the least variance.
        most_outliers: The first gate. A fit with a larger share of outliers is bad, and nothing is learned from it.
        change_frames: After so many bad frames in a row that the model is sure of, it is the look that has changed.
        explained: The second gate. The basis learns a frame that correlates less than this with its reconstruction.
    """

    half_life: float = 15
    first_doubt: float = 3.0
    most_outliers: float = 0.1
    change_frames: int = 3
    explained: float = 0.92


SETTINGS = OnlineSettings()
RATE = 1 - 2 ** (-1 / SETTINGS.half_life)


class Reconstruction(NamedTuple):
    """A texture beside a basis's rendering of it.

    Attributes:
        texture: Float32 (D,).
        rendering: Float32 (D,).
        outliers: The share of the visible pixels that no component of the mixture explains.
        error: The root mean square of their difference.
        correlation: Theirs.
    """

    texture: Array
    rendering: Array
    outliers: float
    error: float
    correlation: float


class OnlineAppearance:
    """Three Gaussians for each value of a float32 (D,) texture: stable, wandering and reconstructed.

    The stable one is learned slowly, the wandering one is the last accepted frame, and the reconstructed one is the
    appearance basis's own rendering of the present frame. Weights are (P,), for each pixel of the patch.
    """

    def __init__(self, texture: Array) -> None:
        self.mixture = np.full((VARIANCE + 1, len(texture)), 1 / 3, np.float32)
        self.mixture[VARIANCE] = SETTINGS.first_doubt * LEAST_VARIANCE
        self.mixture[FIRST_MOMENT], self.mixture[LAST] = texture / 3, texture
        self.mixture[SECOND_MOMENT] = (texture**2 + self.mixture[VARIANCE]) / 3
        self._bad_frames = 0

    @property
    def stable(self) -> Array:
        """The stable component's mean."""
        return np.asarray(self.mixture[FIRST_MOMENT] / self.mixture[STABLE])

    def judge(self, texture: Array, rendering: Array, weights: Array) -> Reconstruction:
        """What the gates need to know of a frame. Nothing is learned."""
        correlation, error = kernels.agreement(texture, rendering, weights)
        outliers = kernels.outlier_share(self.mixture, texture, rendering, weights)
        return Reconstruction(texture, rendering, outliers, error, correlation)

    def strangeness(self, texture: Array, rendering: Array) -> Array:
        """Each value's squared deviation from what lasts: the stable or the reconstructed component."""
        return kernels.strangeness(self.mixture, texture, rendering)

    def passes(self, frame: Reconstruction, vouched: bool) -> bool:
        """The first gate, for the next frame. `vouched` is whether something else shows that the fit is right."""
        self._bad_frames = self._bad_frames + 1 if frame.outliers > SETTINGS.most_outliers else 0
        return not self._bad_frames or (vouched and self._bad_frames > SETTINGS.change_frames)

    def learn(self, frame: Reconstruction, weights: Array) -> None:
        """Update by EM. A pixel of no weight stays as it is."""
        kernels.expect_maximise(self.mixture, frame.texture, frame.rendering, weights, RATE)
