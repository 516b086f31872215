"""Appearance models of one object from coarse to fine, for the methods that have a texture basis."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from aamkit.appearance.model import AppearanceModel, train_appearance
from aamkit.appearance.warp import Warp, WarpKind
from aamkit.core.checks import require
from aamkit.core.types import Array
from aamkit.fitters.classic import ClassicFitter
from aamkit.fitters.loop import Weights
from aamkit.fitters.protocol import TrainingSet

# A level comes in from this many of its pixels away.
REACH = 1.5
# Coarse levels are small already, and are not compressed to fewer wavelet coefficients a channel than this.
LEAST_COEFFICIENTS = 224
_CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])[:, None] / 4


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """The size of one level: its pixels, its margin as a share of the object's size, and its most modes."""

    pixels: int
    margin: float
    modes: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class TextureFitter(ClassicFitter):
    """A classic fitter with an appearance model at each level.

    Attributes:
        levels: Coarsest first.
        patch: The warp of the model's own appearance, on which weights and further modes are given.
    """

    levels: tuple[AppearanceModel, ...]
    patch: Warp

    def __post_init__(self) -> None:
        super().__post_init__()
        same = all(level.warp.mean.shape == self.shape.mean.shape for level in self.levels)
        require(self.levels and same, "the appearance models are not all of the model's shape")

    def trust(self, index: int, weights: Weights | None) -> Array | None:
        """The float32 weight of each pixel of a level, if any is hidden."""
        level = self.levels[index]
        return level.trust(weights.pixels.take(_sources(self.patch, level.warp)[0])) if weights else None

    def extended(self, modes: Array, variances: Array) -> Self:
        """With further (E, D) orthonormal modes of the model's own appearance, resampled for each level."""
        planes, levels = modes.reshape(len(modes), modes.shape[1] // len(self.patch), len(self.patch)), []
        for level in self.levels:
            resampled = (
                planes.take(_sources(self.patch, level.warp), axis=2).mean(2).reshape(len(modes), len(level.mean))
            )
            levels.append(level.extended(resampled, variances * np.square(resampled).sum(1)))
        return replace(self, levels=tuple(levels))


@lru_cache(32)
def _sources(patch: Warp, warp: Warp) -> Array:
    """(4, P) pixels of `patch` whose mean stands for each pixel of another warp."""
    return patch.nearest(warp.pixels + _CORNERS * max(warp.step, patch.step))


def train_levels(
    training: TrainingSet, resolutions: Sequence[Resolution], kind: WarpKind = "affine"
) -> tuple[AppearanceModel, ...]:
    """An appearance model at each resolution, with the texture and the compression of the training set's own."""
    own, levels = training.appearance, []
    ratio = len(own.mean) / len(own.wavelets.kept) if own.wavelets else None
    for each in resolutions:
        eased = ratio and max(min(ratio, each.pixels / LEAST_COEFFICIENTS), 1)
        level = train_appearance(training.examples, training.shape, own.texture, eased, kind=kind, **asdict(each))
        levels.append(level)
    return tuple(levels)
