"""Whether a fit is the object, and how exact each of its points is."""

import math
from dataclasses import dataclass
from functools import lru_cache
from operator import mul
from typing import NamedTuple, Self

import numpy as np

from aamkit.appearance.measure import SimilarityMeasure
from aamkit.appearance.model import AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.finding.finder import Finder
from aamkit.finding.uncertainty import DOUBTS, Likelihood, Radii, likelihood_from
from aamkit.fitters.loop import NOTHING, Estimate, Weights
from aamkit.kernels import verifier as kernels
from aamkit.shape.model import ShapeModel


@dataclass(frozen=True, kw_only=True)
class VerifierSettings:
    """How a fit is judged.

    Attributes:
        decisive: A fit whose log odds are beyond this, either way, gets no closer look.
        least_visible: The finder's score is scaled up for what is hidden, as if at least this share were in view.
        around: A landmark's surroundings reach this many pixels of the appearance patch either way.
        even_score: Without calibration the finder's score decides, as it alone has a known scale. The odds are even at
            this score,
        score_slope: and a whole unit of it adds these log odds.
        right_odds: The `even` and the `slope` of the likelihood, without calibration.
    """

    decisive: float = 3.0
    least_visible: float = 0.5
    around: int = 2
    even_score: float = 0.35
    score_slope: float = 4.0
    right_odds: tuple[float, float] = (2.4, 2.3)


SETTINGS = VerifierSettings()
# The points of a fit that is surely wrong may be off by this share of the object's size.
WRONG_RADIUS = 0.3


class Signs(NamedTuple):
    """What is quickly seen of a fit. Each is larger for a worse one.

    Attributes:
        cost: The logarithm of the fitter's cost.
        unexplained: The share of the texture that the appearance model leaves.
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


@component("verifier")
@dataclass(frozen=True, eq=False)
class Verifier:
    """Judges a fit by a few quick signs and, if they leave doubt, by the finder and the feature-texture measure too.

    Attributes:
        finder: The model's.
        measure: On a small patch of its own; None without calibration.
        glance: Weighs `Signs`.
        closer: Weighs `Signs` followed by `CloserSigns`.
        radii: The rule for each point's radius.
        likelihood: The rule for each point's likelihood. Without one, it follows from the radius.
        lookalikes: Float32 (K, D + 1) linear maps of the finder's window, constants last. Each gives the log odds that
            a fit is of the object and not of one thing that the signs mistake for it, such as its mirror image.
    """

    finder: Finder
    measure: SimilarityMeasure | None
    glance: Logistic
    closer: Logistic
    radii: Radii
    likelihood: Likelihood | None = None
    lookalikes: Array | None = None

    def __post_init__(self) -> None:
        count, presence = len(self.finder.window.outline), self.likelihood and self.likelihood.presence
        require(len(self.radii.gains) == count, "the verifier has other landmarks")
        require(not presence or presence.bias.shape[1] == count, "the likelihood has other landmarks")
        counts = len(self.glance.slopes), len(self.closer.slopes) - len(CloserSigns._fields)
        require(counts == (len(Signs._fields),) * 2, "the verifier weighs other signs than there are")
        if self.lookalikes is not None:
            require_array("the look-alikes", self.lookalikes, np.float32, None, self.finder.window.length + 1)

    @classmethod
    def cautious(cls, finder: Finder) -> Self:
        """A verifier that needs no held-out images. It is never very sure, and its radii are wide."""
        unknown, slope = (0.0,) * len(Signs._fields), SETTINGS.score_slope
        closer = Logistic(slope * (1 - SETTINGS.even_score), unknown + CloserSigns(slope, 0.0))
        radii = Radii.cautious(len(finder.window.outline))
        return cls(finder, None, Logistic(0.0, unknown), closer, radii, Likelihood(*SETTINGS.right_odds))

    @property
    def calibrated(self) -> bool:
        """Whether its confidence was learned from held-out images."""
        return self.measure is not None

    def assess(
        self,
        shape: ShapeModel,
        appearance: AppearanceModel,
        pyramid: Pyramid,
        estimate: Estimate,
        weights: Weights | None = None,
    ) -> Verdict:
        """Judge a fit, leaving out what `weights` say is hidden."""
        points, (signs, doubts, size) = estimate.points, observe(shape, appearance, pyramid, estimate, weights)
        odds = self.glance.odds(signs)
        if not math.isfinite(odds + size):
            return Verdict(0.0, False, np.full(len(points), np.inf), np.zeros(len(points)))
        if abs(odds) < SETTINGS.decisive:
            odds = self.closer.odds(signs + self.look_closer(shape, pyramid, points, weights))
        if self.lookalikes is not None and odds > -SETTINGS.decisive:
            odds = min(odds, self._against_lookalikes(shape, pyramid, points, weights))
        confidence = math.exp(min(odds, 0)) / (1 + math.exp(-abs(odds)))
        radius, short = self.radii.of(doubts, signs.cost, signs.unlike), max(1 - 2 * confidence, 0)
        chance = self.likelihood.of(radius, doubts, shape, pyramid, points) if self.likelihood else None
        if least := max(self.radii.least, WRONG_RADIUS * short**2):
            radius = np.maximum(radius, least)
        # A fit is doubted for a pose that no label shows too, and the points that look right in it then often are.
        chance = likelihood_from(radius) if chance is None else chance * math.sqrt(1 - short)
        return Verdict(confidence, odds > 0, size * radius, chance)

    def look_closer(
        self, shape: ShapeModel, pyramid: Pyramid, points: Array, weights: Weights | None = None
    ) -> CloserSigns:
        """The further signs of (L, 2) points."""
        score, trust = self.finder.score(pyramid, *self.finder.window.place_of(*shape.pose(points))), None
        if weights is not None:
            score /= max(float(weights.points.mean()), SETTINGS.least_visible)
        if self.measure is None:
            return CloserSigns(1 - score, 0.0)
        if weights is not None:
            trust = weights.points[_nearest_landmarks(self.measure.appearance.warp)] + 1e-3
        return CloserSigns(1 - score, self.measure.compare(pyramid, points, trust).structure)

    def _against_lookalikes(self, shape: ShapeModel, pyramid: Pyramid, points: Array, weights: Weights | None) -> float:
        """The least of the log odds against the look-alikes. They cannot be told from an object that is half hidden."""
        if self.lookalikes is None or (weights is not None and weights.points.mean() < 1 - SETTINGS.least_visible / 2):
            return math.inf
        values = self.finder.window.describe(pyramid, *self.finder.window.place_of(*shape.pose(points)))
        return float((self.lookalikes[:, :-1] @ values + self.lookalikes[:, -1]).min(initial=math.inf))


def observe(
    shape: ShapeModel, appearance: AppearanceModel, pyramid: Pyramid, estimate: Estimate, weights: Weights | None = None
) -> tuple[Signs, Array, float]:
    """A fit's signs, its points' (len(DOUBTS), L) doubts, and its size in pixels."""
    points, precision, cost, votes = estimate[:4]
    texture = appearance.sample(pyramid, points).texture
    size, doubts = shape.size(points), np.empty((len(DOUBTS), len(points)))
    trust, pixels = (NOTHING, None) if weights is None else (np.array(weights.points, float), weights.pixels)
    strange = math.log1p(shape.strangeness(points, doubts[3])) / 2
    spread = kernels.point_doubts(points, precision, *votes, estimate.support, size, trust, doubts)
    residual, near = appearance.explain(texture, pixels)[1], _surroundings(appearance.warp)
    left, likeness = kernels.misfits(texture, appearance.mean, residual, appearance.trust(pixels), near, doubts[1:3])
    return Signs(math.log(cost + 1e-12), left, 1 - likeness, spread, strange), doubts, size


@lru_cache(16)
def _surroundings(warp: Warp) -> Array:
    """(L, K) the pixels of a patch round each landmark."""
    steps = np.indices((2 * SETTINGS.around + 1,) * 2).reshape(2, -1).T - SETTINGS.around
    return np.ascontiguousarray(warp.nearest(warp.mean[:, None] + warp.step * steps), np.int32)


@lru_cache(16)
def _nearest_landmarks(warp: Warp) -> Array:
    """(P,) the landmark nearest to each pixel of a patch."""
    return np.asarray(np.linalg.norm(warp.pixels[:, None] - warp.mean, axis=2).argmin(1))
