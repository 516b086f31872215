"""Whether a fit is the object, and how exact each of its points is."""

import math
from dataclasses import dataclass
from functools import lru_cache
from operator import mul
from typing import NamedTuple, Self

import numpy as np

from aamkit.appearance.measure import Measure
from aamkit.appearance.model import AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.finding.finder import Finder
from aamkit.fitters.loop import NOTHING, Estimate, Weights
from aamkit.kernels import verifier as kernels
from aamkit.shape.model import ShapeModel

# A fit whose log odds are beyond this, either way, gets no closer look.
DECISIVE = 3.0
# Without calibration the finder's score decides, as it alone has a known scale: the score at which the odds are even,
# and the log odds that a whole unit of it adds.
CAUTIOUS_SCORE, CAUTIOUS_SLOPE = 0.35, 4.0
# Without calibration a radius is this many of the fitter's deviations, and at least this share of the object's size.
CAUTIOUS_DEVIATIONS, CAUTIOUS_RADIUS = 3.0, 0.06
# The finder's score is scaled up for what is hidden, as if at least this share were in view.
LEAST_VISIBLE = 0.5
# The points of a fit that is surely wrong may be off by this share of the object's size.
WRONG_RADIUS = 0.3
# A landmark's surroundings reach this many pixels of the patch either way.
AROUND = 2
DOUBTS = 4
# Points nearer to their mean than this share of the object's size are all equally usual.
NEAR_MEAN = 0.005
# No doubt is higher than this.
UNHEARD_OF = 100.0


class Signs(NamedTuple):
    """What is quickly seen of a fit. Each is larger for a worse one.

    Attributes:
        cost: The logarithm of the fitter's cost.
        unexplained: The measure's texture part: the share of the texture that the appearance model leaves.
        unlike: One less the texture's correlation with the mean.
        spread: The logarithm of the points' mean deviation, as a share of the object's size.
        strange: The logarithm of the shape's Mahalanobis distance.
    """

    cost: float
    unexplained: float
    unlike: float
    spread: float
    strange: float


class CloserSigns(NamedTuple):
    """What takes longer to see. Each is larger for a worse fit.

    Attributes:
        background: One less the finder's score where the fit lies.
        structure: The feature-texture measure's distance between the model's edges and the image's.
    """

    background: float
    structure: float


class Verdict(NamedTuple):
    """The `confidence`, `found`, `radius` and `likelihood` of a `Fit`."""

    confidence: float
    found: bool
    radius: Array
    likelihood: Array


@component("logistic")
@dataclass(frozen=True, eq=False)
class Logistic:
    """The log odds of a good fit, as `even - sum(slopes * signs)`."""

    even: float
    slopes: tuple[float, ...]

    def odds(self, signs: tuple[float, ...]) -> float:
        """The log odds for one fit's signs."""
        return float(self.even - sum(map(mul, self.slopes, signs)))


@component("radii")
@dataclass(frozen=True, eq=False)
class Radii:
    """A radius, as a share of the object's size, is `gain * exp(sum(powers * causes))`, and at least `least`.

    Attributes:
        gains: (L,) one for each landmark.
        powers: For each of the point's doubts, and then for the fit's signs `cost` and `unlike`.
        usual: (DOUBTS, L) the highest that held-out images show. Beyond it, as for a hidden or erased point, a radius
            grows in proportion.
        least: As a share of the object's size.
    """

    gains: Array
    powers: Array
    usual: Array
    least: float

    def __post_init__(self) -> None:
        require_array("the radii's gains", self.gains, float, None)
        require_array("the radii's powers", self.powers, float, DOUBTS + 2)
        require_array("the usual doubts", self.usual, float, DOUBTS, len(self.gains))

    def of(self, signs: Signs, doubts: Array, size: float, least: float) -> Array:
        """The (L,) radii of a fit in pixels, each at least this further share of its size."""
        scale = size * math.exp(self.powers.item(-2) * signs.cost + self.powers.item(-1) * signs.unlike)
        return kernels.radii(doubts, self.powers, self.usual, self.gains, scale, size * max(self.least, least))


@component("verifier")
@dataclass(frozen=True, eq=False)
class Verifier:
    """Judges a fit at a glance and, if that leaves doubt, by the finder and the feature-texture measure too.

    Attributes:
        finder: The model's.
        measure: On a small patch of its own; None without calibration.
        glance: Weighs `Signs`.
        closer: Weighs `Signs` followed by `CloserSigns`.
        radii: The rule for each point's radius.
    """

    finder: Finder
    measure: Measure | None
    glance: Logistic
    closer: Logistic
    radii: Radii

    def __post_init__(self) -> None:
        require(len(self.radii.gains) == len(self.finder.window.outline), "the verifier has other landmarks")
        counts = len(self.glance.slopes), len(self.closer.slopes) - len(CloserSigns._fields)
        require(counts == (len(Signs._fields),) * 2, "the verifier weighs other signs than there are")

    @property
    def calibrated(self) -> bool:
        """Whether its confidence was learned from held-out images."""
        return self.measure is not None

    @classmethod
    def cautious(cls, finder: Finder) -> Self:
        """A verifier that needs no held-out images. It is never very sure, and its radii are wide."""
        unknown = (0.0,) * len(Signs._fields)
        closer = Logistic(CAUTIOUS_SLOPE * (1 - CAUTIOUS_SCORE), unknown + CloserSigns(CAUTIOUS_SLOPE, 0.0))
        count = len(finder.window.outline)
        gains, usual = np.full(count, CAUTIOUS_DEVIATIONS), np.full((DOUBTS, count), UNHEARD_OF)
        radii = Radii(gains, np.eye(DOUBTS + 2)[0], usual, CAUTIOUS_RADIUS)
        return cls(finder, None, Logistic(0.0, unknown), closer, radii)

    def assess(
        self,
        shape: ShapeModel,
        appearance: AppearanceModel,
        pyramid: Pyramid,
        estimate: Estimate,
        weights: Weights | None = None,
    ) -> Verdict:
        """Judge a fit, leaving out what `weights` say is hidden."""
        signs, doubts, size = observe(shape, appearance, pyramid, estimate, weights)
        odds = self.glance.odds(signs)
        if not math.isfinite(odds + size):
            return Verdict(0.0, False, np.full(len(estimate.points), np.inf), np.zeros(len(estimate.points)))
        if abs(odds) < DECISIVE:
            odds = self.closer.odds(signs + self.look_closer(shape, pyramid, estimate.points, weights))
        confidence = math.exp(min(odds, 0)) / (1 + math.exp(-abs(odds)))
        least = WRONG_RADIUS * max(1 - 2 * confidence, 0) ** 2
        radius = self.radii.of(signs, doubts, size, least)
        return Verdict(confidence, odds > 0, radius, likelihood_from(radius / size))

    def look_closer(
        self, shape: ShapeModel, pyramid: Pyramid, points: Array, weights: Weights | None = None
    ) -> CloserSigns:
        """The further signs of (L, 2) points."""
        score, trust = self.finder.score(pyramid, *self.finder.window.place_of(*shape.pose(points))), None
        if weights is not None:
            score /= max(float(weights.points.mean()), LEAST_VISIBLE)
        if self.measure is None:
            return CloserSigns(1 - score, 0.0)
        if weights is not None:
            trust = weights.points[_nearest_landmarks(self.measure.appearance.warp)] + 1e-3
        return CloserSigns(1 - score, self.measure.compare(pyramid, points, trust).structure)


def likelihood_from(radius: Array) -> Array:
    """The chance of an error under 5 % of the size, for a Student-t of 4 degrees with this 90 % radius in sizes."""
    return np.asarray(1 - (1 + (10**0.5 - 1) * (0.05 / radius) ** 2) ** -2)


def observe(
    shape: ShapeModel, appearance: AppearanceModel, pyramid: Pyramid, estimate: Estimate, weights: Weights | None = None
) -> tuple[Signs, Array, float]:
    """A fit's signs, its points' doubts, and its size in pixels.

    The doubts are (DOUBTS, L) logarithms: of the fitter's deviation as a share of the size, of the mean squared texture
    residual round the point, of one over the texture's variance there, and of the point's distance from where it is
    in the mean shape.
    """
    points, precision, cost = estimate[:3]
    texture = appearance.sample(pyramid, points).texture
    size, doubts = shape.size(points), np.empty((DOUBTS, len(points)))
    trust, pixels = (NOTHING, None) if weights is None else (np.array(weights.points, float), weights.pixels)
    spread = kernels.spreads(precision, size, trust, doubts[0])
    strange = math.log1p(shape.strangeness(points, doubts[3])) / 2
    doubts[3] = np.log(doubts[3] + NEAR_MEAN**2) / 2
    residual, near = appearance.explain(texture, pixels)[1], _surroundings(appearance.warp)
    left, likeness = kernels.misfits(texture, appearance.mean, residual, appearance.trust(pixels), near, doubts[1:3])
    return Signs(math.log(cost + 1e-12), left, 1 - likeness, spread, strange), doubts, size


@lru_cache(16)
def _surroundings(warp: Warp) -> Array:
    """(L, K) the pixels of a patch round each landmark."""
    steps = np.indices((2 * AROUND + 1,) * 2).reshape(2, -1).T - AROUND
    return np.ascontiguousarray(warp.nearest(warp.mean[:, None] + warp.step * steps), np.int32)


@lru_cache(16)
def _nearest_landmarks(warp: Warp) -> Array:
    """(P,) the landmark nearest to each pixel of a patch."""
    return np.asarray(np.linalg.norm(warp.pixels[:, None] - warp.mean, axis=2).argmin(1))
