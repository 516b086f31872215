"""The radius and the likelihood of each point of a fit. Lengths here are shares of the object's size."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.kernels import verifier as kernels
from aamkit.kernels.landmarks import LENGTH, describe_points
from aamkit.kernels.pyramid import GAIN_X
from aamkit.shape.model import ShapeModel

DOUBTS = {
    "deviation": "the point's deviation in the shape posterior",
    "residual": "the mean square of what the appearance model leaves round it",
    "blankness": "one over the texture's variance there",
    "displacement": "its distance from where it is in the mean shape",
    "vote_deviation": "the deviation of the last vote on it",
    "vote_gap": "its distance from that vote",
    "unsupported": "one over the wide search's probability for its place",
    "spread": "the mean deviation of all the points",
}
"""The rows of a fit's doubts, each the logarithm of what is named. Each is larger for a worse point."""
UNSUPPORTED = list(DOUBTS).index("unsupported")
# A point is right within this distance of where a labeller would put it.
RIGHT = 0.05
# Points about this near to each other go wrong together.
NEIGHBOURHOOD = 0.06
# The step of the descriptor that tells whether a point is there.
PRESENCE_STEP = 1 / 60


@component("radii")
@dataclass(frozen=True, eq=False)
class Radii:
    """A radius is `gain * exp(sum(powers * causes))`, and at least `least`.

    Attributes:
        gains: (L,) one for each landmark.
        powers: For each of the point's first K doubts, and then for the fit's signs `cost` and `unlike`.
        usual: (K, L) the highest doubts that held-out images show. Beyond them, as for a hidden or erased point, a
            radius grows in proportion.
        least: The smallest radius that a fit reports.
    """

    gains: Array
    powers: Array
    usual: Array
    least: float

    def __post_init__(self) -> None:
        require_array("the radii's gains", self.gains, float, None)
        require_array("the usual doubts", self.usual, float, None, len(self.gains))
        require_array("the radii's powers", self.powers, float, len(self.usual) + 2)
        require(len(self.usual) <= len(DOUBTS), "the radii weigh other doubts than there are")

    @classmethod
    def cautious(cls, count: int) -> Self:
        """Without calibration: the rule that held on ten real sets with one to five labels, and at least 6 %."""
        powers = {"deviation": 0.73, "residual": 0.18, "blankness": 0.26, "vote_gap": 0.21}
        every = np.array([*(powers.get(name, 0.0) for name in DOUBTS), 0.0, 1.0])
        return cls(np.full(count, 5.8), every, np.full((len(DOUBTS), count), 100.0), 0.06)

    def of(self, doubts: Array, cost: float, unlike: float) -> Array:
        """The (L,) radii of a fit, before `least` applies."""
        scale = math.exp(min(self.powers.item(-2) * cost + self.powers.item(-1) * unlike, 100))
        return kernels.radii(doubts, self.powers, self.usual, self.gains, scale)


@component("presence")
@dataclass(frozen=True, eq=False)
class Presence:
    """The log odds that a labeller would place a point at all: `bias - slopes @ (log radius, unsupported) + look`.

    Attributes:
        bias: (2, L) for an object of the model's own side and for its mirror image, which shows other points.
        slopes: Of the logarithm of the point's radius, and of its doubt `unsupported`.
        landmarks: (K,) those that are missing often enough to learn what that looks like.
        filters: Float32 (K, LENGTH). The look of each is its descriptor times its filter.
    """

    bias: Array
    slopes: tuple[float, float]
    landmarks: Array
    filters: Array

    def __post_init__(self) -> None:
        require_array("the presence's bias", self.bias, float, 2, None)
        require_array("the presence's landmarks", self.landmarks, np.int64, None)
        require_array("the presence's filters", self.filters, np.float32, len(self.landmarks), LENGTH)
        require_indices("the presence's landmarks", self.landmarks, self.bias.shape[1])

    def odds(self, radius: Array, doubts: Array, shape: ShapeModel, pyramid: Pyramid, points: Array) -> Array:
        """(L,) for one fit."""
        odds = self.bias[side_of(pyramid)] - self.slopes[0] * np.log(radius) - self.slopes[1] * doubts[UNSUPPORTED]
        if len(self.landmarks):
            odds[self.landmarks] += np.vecdot(looks(shape, pyramid, points, self.landmarks), self.filters)
        return np.asarray(odds)


@component("likelihood")
@dataclass(frozen=True, eq=False)
class Likelihood:
    """The chance that a point is there, times the chance that it is then right.

    Attributes:
        even: The log odds that a point is right if its radius and its neighbours' are RIGHT,
        slope: and what they lose when the radius grows by a factor of e.
        presence: None if the labels have every point.
    """

    even: float
    slope: float
    presence: Presence | None = None

    def of(self, radius: Array, doubts: Array, shape: ShapeModel, pyramid: Pyramid, points: Array) -> Array:
        """(L,) for one fit."""
        there = self.presence.odds(radius, doubts, shape, pyramid, points) if self.presence else radius[:0]
        return kernels.chances(radius, _blend(shape), self.even + self.slope * math.log(RIGHT), self.slope, there)


@lru_cache(16)
def _blend(shape: ShapeModel) -> Array:
    """(L, L) in each column, how much every landmark's radius says of whether that one is right."""
    near = np.exp(-0.5 * np.square(shape.mean[:, None] - shape.mean).sum(2) / NEIGHBOURHOOD**2)
    return np.asarray((np.eye(len(near)) + near / near.sum(0)) / 2)


def likelihood_from(radius: Array) -> Array:
    """The chance of an error under RIGHT, for a Student-t of 4 degrees of freedom with this 90 % radius."""
    return np.asarray(1 - (1 + (10**0.5 - 1) * (RIGHT / radius) ** 2) ** -2)


def looks(shape: ShapeModel, pyramid: Pyramid, points: Array, landmarks: Array) -> Array:
    """(K, LENGTH) the descriptors at some landmarks of a whole shape."""
    step = PRESENCE_STEP * shape.pose(points)[0]
    return describe_points(pyramid.pixels, pyramid.levels, points[landmarks], step.real, step.imag)


def side_of(pyramid: Pyramid) -> int:
    """1 for the mirror image of a picture, and else 0."""
    return int(pyramid.levels[0, GAIN_X] < 0)
