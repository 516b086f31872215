"""Whether a fit is the object, and how exact each of its points is."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from aamkit.appearance.model import AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.types import Array
from aamkit.finding.finder import Finder
from aamkit.fitters.protocol import Refined, Weights
from aamkit.kernels import verifier as kernels
from aamkit.kernels.posterior import pose_of
from aamkit.shape.model import ShapeModel

# Without calibration the finder's score decides, as it alone has a known scale: the score at which the odds are even,
# and the log odds that a whole unit of it adds.
CAUTIOUS_SCORE, CAUTIOUS_SLOPE = 0.35, 6.0
# Without calibration a radius is this many of the fitter's deviations, and at least this share of the object's size.
CAUTIOUS_DEVIATIONS, CAUTIOUS_RADIUS = 3.0, 0.06
# The score is scaled up for what is hidden, as if at least this share were in view.
LEAST_VISIBLE = 0.5
# The points of a fit that is surely wrong may be off by this share of the object's size.
WRONG_RADIUS = 0.3
ALL_TRUSTED = np.empty(0)


class Signs(NamedTuple):
    """What is known of a fit. Each is larger for a worse one.

    Attributes:
        unlike: One less the finder's score where the fit lies.
        cost: The logarithm of the fitter's cost.
        spread: The logarithm of the points' mean deviation, as a share of the object's size.
        strange: The logarithm of the shape's Mahalanobis distance.
    """

    unlike: float
    cost: float
    spread: float
    strange: float


class Verdict(NamedTuple):
    """The `confidence`, `found` and `radius` of a `Fit`."""

    confidence: float
    found: bool
    radius: Array


@dataclass(frozen=True, eq=False)
class Verifier:
    """A logistic model of a fit's signs, and a power law from the fitter's deviations to radii.

    Attributes:
        finder: Scores the place of a fit.
        odds: The log odds of a good fit are `odds - sum(slopes * signs)`.
        slopes: One for each of `Signs`.
        gains: (L,) a radius, as a share of the object's size, is `gain * deviation**power * cost**cost_power`.
        power: See `gains`.
        cost_power: See `gains`.
        least_radius: As a share of the object's size.
    """

    finder: Finder
    odds: float
    slopes: tuple[float, ...]
    gains: Array
    power: float
    cost_power: float
    least_radius: float

    def __post_init__(self) -> None:
        require_array("the verifier's gains", self.gains, float, len(self.finder.window.outline))
        require(len(self.slopes) == len(Signs._fields), "the verifier weighs other signs than there are")

    @classmethod
    def cautious(cls, finder: Finder) -> Self:
        """A verifier that needs no held-out images. It is never very sure, and its radii are wide."""
        slopes = (CAUTIOUS_SLOPE,) + (0.0,) * (len(Signs._fields) - 1)
        gains = np.full(len(finder.window.outline), CAUTIOUS_DEVIATIONS)
        return cls(finder, CAUTIOUS_SLOPE * (1 - CAUTIOUS_SCORE), slopes, gains, 1.0, 0.0, CAUTIOUS_RADIUS)

    def observe(
        self,
        shape: ShapeModel,
        appearance: AppearanceModel,
        pyramid: Pyramid,
        refined: Refined,
        weights: Weights | None = None,
    ) -> tuple[Signs, Array, float]:
        """A fit's signs, the (L,) deviations of its points as a share of its size, and that size."""
        pose = a, b, x, y = pose_of(shape.mean, refined.points)
        size, deviations = math.hypot(a, b), np.empty(len(shape.mean))
        trust = ALL_TRUSTED if weights is None else np.ascontiguousarray(weights.points, float)
        spread = kernels.spreads(refined.precision, size, trust, deviations)
        strange = kernels.strangeness(shape.mean, shape.basis, shape.floor, pose, refined.points)
        score = self.finder.score(pyramid, *self.finder.window.place_of(complex(a, b), complex(x, y)))
        if weights is not None:
            score /= max(float(trust.mean()), LEAST_VISIBLE)
        signs = Signs(1 - score, math.log(refined.cost + 1e-12), math.log(spread), math.log1p(strange) / 2)
        return signs, deviations, size

    def assess(
        self,
        shape: ShapeModel,
        appearance: AppearanceModel,
        pyramid: Pyramid,
        refined: Refined,
        weights: Weights | None = None,
    ) -> Verdict:
        """Judge a fit, leaving out what `weights` say is hidden."""
        signs, deviations, size = self.observe(shape, appearance, pyramid, refined, weights)
        odds = self.odds - sum([slope * sign for slope, sign in zip(self.slopes, signs, strict=True)])
        if not math.isfinite(odds + size):
            return Verdict(0.0, False, np.full(len(deviations), np.inf))
        confidence = math.exp(min(odds, 0)) / (1 + math.exp(-abs(odds)))
        radius = deviations**self.power * self.gains * (size * math.exp(self.cost_power * signs.cost))
        least = max(self.least_radius, WRONG_RADIUS * max(1 - 2 * confidence, 0) ** 2)
        return Verdict(confidence, odds > 0, np.maximum(radius, least * size))
