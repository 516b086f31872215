"""Undoing the pull of fits towards the mean shape, which makes groups look more alike than they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.shape.model import ShapeModel
from aamkit.shape.procrustes import as_complex, as_points


@dataclass(frozen=True, kw_only=True)
class ShrinkageSettings:
    """How far the pull is undone.

    Attributes:
        leading_share: The gain acts along the first modes, which hold this share of the variance. Further modes are
            mostly the labellers' scatter, which a fit rightly lacks.
        error_budget: It may raise the held-out error by this share.
        most_gain: Fits that would need more say too little of the shape to be worth enlarging.
        step: The gain is a multiple of this. Less would change no comparison of groups, and only cost accuracy.
        final_share: The final model learns more than a draft and is pulled less, so it gets this share of their gain.
    """

    leading_share: float = 0.8
    error_budget: float = 0.005
    most_gain: float = 0.5
    step: float = 0.05
    final_share: float = 2 / 3


SETTINGS = ShrinkageSettings()


@component("shrinkage")
@dataclass(frozen=True, eq=False)
class Shrinkage:
    """Moves a fit away from the mean shape by a share of its departure along the first modes.

    Where the image is vague, the least error lies nearer to the mean than the truth does. The prior, the regressions
    and the experts all lean that way, so the correction is made once, on their result.

    Attributes:
        mean: (L, 2) the mean shape, centred.
        modes: (M, L, 2) the first modes.
        gain: The share.
    """

    mean: Array
    modes: Array
    gain: float

    def __post_init__(self) -> None:
        require_array("the mean shape", self.mean, float, None, 2)
        require_array("the shape modes", self.modes, float, None, len(self.mean), 2)
        require(0 <= self.gain <= 1, "the gain is not between 0 and 1")

    @classmethod
    def of(cls, shape: ShapeModel, gain: float) -> Self:
        """With this gain, along a shape model's first modes."""
        count = np.searchsorted(shape.variances.cumsum(), SETTINGS.leading_share * shape.variances.sum()) + 1
        return cls(shape.mean, shape.modes[:count].copy(), gain)

    def undone(self, points: Array) -> Array:
        """Whole (L, 2) points without the pull."""
        z, (pose, modes, conjugates) = as_complex(points), self._projectors
        # The modes are orthogonal to the mean shape and to shifts, so only the turn and the scale need undoing.
        factor = complex(pose @ z)
        return as_points(z + (conjugates @ z / factor).real @ modes * (self.gain * factor)) if factor else points

    @cached_property
    def _projectors(self) -> tuple[Array, Array, Array]:
        modes = as_complex(self.modes)
        return as_complex(self.mean).conj() / (self.mean**2).sum(), modes, modes.conj()


def learn_shrinkage(shape: ShapeModel, held_out: Sequence[tuple[ShapeModel, Array, Array]]) -> Shrinkage | None:
    """The gain with which the regression of held-out fits on their labels has a slope of 1, as far as the error allows.

    Args:
        shape: The final model's.
        held_out: For each example, the shape model of the draft that fitted it, the (L, 2) fit, and the label with
            NaN for missing points.
    """
    rows = []
    for draft, fit, label in held_out:
        doubling, whole = Shrinkage.of(draft, 1.0), np.where(np.isnan(label), fit, label)
        rows.append(
            np.array([fit - label, doubling.undone(fit) - fit, doubling.undone(whole) - whole]) / draft.size(whole)
        )
    offsets, fitted, manual = np.reshape(rows, (-1, 3, *shape.mean.shape)).swapaxes(0, 1)
    if not 0 < (shared := (fitted * manual).sum()) < (manual**2).sum():
        return None
    gains = np.arange(0, min((manual**2).sum() / shared - 1, SETTINGS.most_gain) + SETTINGS.step / 2, SETTINGS.step)
    errors = np.array([np.nanmean(np.linalg.norm(offsets + gain * fitted, axis=2)) for gain in gains])
    gain = float(gains[errors <= (1 + SETTINGS.error_budget) * errors[0]].max())
    return Shrinkage.of(shape, SETTINGS.final_share * gain) if gain else None
