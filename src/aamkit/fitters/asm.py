"""The Active Shape Model of Cootes, Taylor, Cooper and Graham (1995)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from aamkit.appearance.model import MOST_EXAMPLES, thinned
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.driver import stiffnesses
from aamkit.fitters.loop import Stage, Weights, needed
from aamkit.fitters.options import MOST_ITERATIONS, check_positive, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.views import starts_from, train_views
from aamkit.kernels import profiles as kernels
from aamkit.kernels.profiles import LENGTH, MIDDLE, REACH
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import as_complex, as_points

# The spacing of a profile's samples at each level, as a share of the object's size.
STEPS = (1 / 15, 1 / 28, 1 / 54, 1 / 100, 1 / 170)
LEVELS = {"fast": 3, "default": 4, "accurate": 5}
# A landmark without a normal tries this many rows of places.
ROWS = 7
# An outline that bends by more than this many degrees has a corner there, and no normal.
SHARPEST_BEND = 60.0
# Added to each variance of a profile: always, and divided by the number of examples.
LEAST_VARIANCE, UNSEEN_VARIANCE = 0.05, 1.0
# Neighbouring landmarks err together, so that about this many count as one.
CORRELATION = 1.5


@component("asm options")
@dataclass(frozen=True)
class AsmOptions:
    """Options of `method="asm"`.

    Attributes:
        limit: How many standard deviations the shape may go along each mode.
        iterations: The most at each level.
    """

    limit: float = 3.0
    iterations: int = 6

    def __post_init__(self) -> None:
        check_positive("limit", self.limit)
        check_range("iterations", self.iterations, 1, MOST_ITERATIONS)


@component("profiles")
@dataclass(frozen=True, eq=False)
class Profiles:
    """The profile models of N landmarks that search alike, at V levels.

    Attributes:
        landmarks: (N, 3) int64: each landmark, and its neighbours on an outline. All three are the same for one that
            has no normal, and searches a disc with a cross of two profiles.
        means: Float32 (V, N, F), where F is LENGTH for each profile.
        whiteners: Float32 (V, N, F, F) inverse Cholesky factors of the covariances.
    """

    landmarks: Array
    means: Array
    whiteners: Array

    def __post_init__(self) -> None:
        require_array("the profiles' landmarks", self.landmarks, np.int64, None, 3)
        require(len(self.landmarks), "a set of profiles is empty")
        length = _arms(self.landmarks) * LENGTH
        require_array("the mean profiles", self.means, np.float32, None, len(self.landmarks), length)
        require_array("the profiles' whiteners", self.whiteners, np.float32, *self.means.shape, length)


def _arms(landmarks: Array) -> int:
    return 2 if landmarks[0, 1] == landmarks[0, 2] else 1


def _sample(pyramid: Pyramid, landmarks: Array, points: Array, stride: complex, rows: int) -> tuple[Array, Array]:
    """The profiles round some landmarks of a shape, and one step along each normal.

    `stride` is one step along the x axis of the shape's own frame, as x + iy.
    """
    (own, before, after), arms = as_complex(points)[landmarks.T], _arms(landmarks)
    along = 1j * abs(stride) * np.exp(1j * np.angle(after - before)) if arms == 1 else np.full(len(own), stride)
    strides, rows = as_points(along), rows if arms == 2 else 1
    return kernels.profiles(pyramid.pixels, pyramid.levels, as_points(own), strides, arms, rows), strides


@component("asm")
@dataclass(frozen=True, eq=False)
class AsmFitter:
    """Searches round each landmark for its profile, fits the shape to what it finds, and limits the shape.

    Attributes:
        shape: The prior.
        steps: For each level, the spacing of a profile's samples as a share of the object's size.
        profiles: Of the landmarks with normals, and of those without.
        views: (V, L, 2) moves that give further starts.
        options: As it was trained with.
        stiffness: Multiplies the weight of the shape prior.
    """

    shape: ShapeModel
    steps: tuple[float, ...]
    profiles: tuple[Profiles, ...]
    views: Array
    options: AsmOptions
    stiffness: float = 1.0

    def __post_init__(self) -> None:
        require_array("the views", self.views, float, None, *self.shape.mean.shape)
        require(self.steps and all(len(each.means) == len(self.steps) for each in self.profiles), "a level is missing")
        for each in self.profiles:
            require_indices("the profiles' landmarks", each.landmarks, len(self.shape.mean))

    @property
    def finest(self) -> float:
        """See `Fitter`."""
        return self.steps[-1]

    def stages(self, spread: float, fused: bool) -> Sequence[Stage]:
        """See `Schedule`."""
        iterations, stiffness = self.options.iterations, self.stiffness * CORRELATION
        limit = partial(self.shape.limited, deviations=self.options.limit)
        stages = [
            Stage(partial(self._search, level), REACH * step, step, iterations, stiffness, limit=limit)
            for level, step in enumerate(self.steps)
        ]
        return needed(stages, spread)

    def starts(self, pyramid: Pyramid, start: Array, spread: float) -> Sequence[Array]:
        """See `Schedule`."""
        return starts_from(self.shape, self.views, start) if spread > REACH * self.steps[:2][-1] else ()

    def variants(self) -> Iterator[Iterator[Self]]:
        """See `Fitter`."""
        return stiffnesses(self)

    def _search(self, level: int, pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
        """Each landmark's best place, and the mean Mahalanobis distance where they are now."""
        stride = self.shape.pose(points)[0] * self.steps[level]
        trust = np.ones(len(points)) * (weights.points if weights else 1.0)
        votes, cost = Votes(points.copy(), np.zeros((len(points), 2, 2))), 1e-6
        for each in self.profiles:
            found, strides = _sample(pyramid, each.landmarks, points, stride, ROWS)
            cost += kernels.search(
                found, each.means[level], each.whiteners[level], each.landmarks, strides, trust, *votes
            )
        return votes, cost / float(trust.sum() + 1e-6)


def train_asm(training: TrainingSet, options: AsmOptions) -> AsmFitter:
    """Learn each landmark's profile at each level."""
    steps, landmarks = STEPS[: LEVELS[training.preset]], _neighbours(training.shape.mean, training.edges)
    free = landmarks[:, 1] == landmarks[:, 2]
    profiles = tuple(_learn(training, landmarks[kind], steps) for kind in (~free, free) if kind.any())
    return AsmFitter(
        training.shape, steps, profiles, train_views(training), options, getattr(training.tuned, "stiffness", 1.0)
    )


def _neighbours(mean: Array, edges: tuple[tuple[int, int], ...]) -> Array:
    """(L, 3): each landmark and its two neighbours where one outline runs smoothly through it; else itself thrice."""
    joined, z = [set[int]() for _ in mean], as_complex(mean)
    for a, b in edges:
        joined[a].add(b)
        joined[b].add(a)
    landmarks = np.arange(len(mean), dtype=np.int64)[:, None].repeat(3, 1)
    for own, others in enumerate(joined):
        if len(others) == 2:
            before, after = sorted(others)
            if abs(np.angle((z[after] - z[own]) * (z[own] - z[before]).conjugate(), deg=True)) <= SHARPEST_BEND:
                landmarks[own, 1:] = before, after
    return landmarks


def _learn(training: TrainingSet, landmarks: Array, steps: tuple[float, ...]) -> Profiles:
    """The mean and covariance of the profiles at the points that were labelled."""
    examples, means, whiteners = thinned(training.examples, MOST_EXAMPLES), [], []
    known = np.array([each.known[landmarks[:, 0]] for each in examples]).T[:, None]
    counts = known.sum(2, keepdims=True).clip(min=1)
    for step in steps:
        found = [
            _sample(each.pyramid, landmarks, each.points, training.shape.pose(each.points)[0] * step, 1)[0][
                :, 0, :, MIDDLE
            ].copy()
            for each in examples
        ]
        samples = np.stack(found, axis=2)
        mean = (samples * known).sum(2, keepdims=True) / counts
        deviations = (samples - mean) * known
        covariance = deviations @ deviations.mT / counts + (LEAST_VARIANCE + UNSEEN_VARIANCE / counts) * np.eye(
            mean.shape[1]
        )
        means.append(mean[..., 0])
        whiteners.append(np.linalg.inv(np.linalg.cholesky(covariance)))
    return Profiles(landmarks, np.array(means, np.float32), np.array(whiteners, np.float32))
