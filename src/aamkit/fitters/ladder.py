"""Appearance models of one object from coarse to fine, for the methods that have a texture basis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from aamkit.appearance.model import AppearanceModel, train_appearance
from aamkit.appearance.warp import Warp, WarpKind
from aamkit.core.checks import require
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.loop import Weights
from aamkit.fitters.protocol import TrainingSet
from aamkit.shape.model import ShapeModel

# Coarse levels are small already, and are not compressed to fewer wavelet coefficients a channel than this.
LEAST_COEFFICIENTS = 224
_CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])[:, None] / 4


class Rung(NamedTuple):
    """The size of one appearance model: its pixels, its most modes, and its margin as a share of the object's size."""

    pixels: int
    modes: int
    margin: float


@component("appearance levels")
@dataclass(frozen=True, eq=False)
class Ladder:
    """Appearance models at rising resolution.

    Attributes:
        levels: Coarsest first.
        patch: The warp of the model's own appearance, on which weights and further modes are given.
    """

    levels: tuple[AppearanceModel, ...]
    patch: Warp

    def require_shape(self, shape: ShapeModel) -> None:
        """Require one level or more, all with the landmarks of a shape model."""
        same = all(level.warp.mean.shape == shape.mean.shape for level in self.levels)
        require(self.levels and same, "the appearance models are not all of the model's shape")

    @cached_property
    def _sources(self) -> list[Array]:
        """For each level, (4, P) pixels of `patch` whose mean stands for each of its own."""
        warps = [level.warp for level in self.levels]
        return [self.patch.nearest(warp.pixels + _CORNERS * max(warp.step, self.patch.step)) for warp in warps]

    def trust(self, index: int, weights: Weights | None) -> Array:
        """The weight of each pixel of a level, as kernels take it."""
        level = self.levels[index]
        return level.trust(weights.pixels.take(self._sources[index][0]) if weights else None)

    def extended(self, modes: Array, variances: Array) -> Self:
        """With further (E, D) modes of the model's own appearance, resampled for each level."""
        planes, levels = modes.reshape(len(modes), modes.shape[1] // len(self.patch), len(self.patch)), []
        for level, sources in zip(self.levels, self._sources, strict=True):
            resampled = planes.take(sources, axis=2).mean(2).reshape(len(modes), len(level.mean))
            levels.append(level.extended(resampled, variances * np.square(resampled).sum(1)))
        return replace(self, levels=tuple(levels))


def train_ladder(training: TrainingSet, rungs: Sequence[Rung], kind: WarpKind = "affine") -> Ladder:
    """An appearance model for each rung, with the texture and the compression of the training set's own."""
    own = training.appearance
    ratio = len(own.mean) / len(own.wavelets.kept) if own.wavelets else None
    levels = []
    for rung in rungs:
        eased = ratio and max(min(ratio, rung.pixels / LEAST_COEFFICIENTS), 1)
        levels.append(
            train_appearance(training.examples, training.shape, own.texture, eased, kind=kind, **rung._asdict())
        )
    return Ladder(tuple(levels), own.warp)
