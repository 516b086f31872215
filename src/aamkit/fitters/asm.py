"""The Active Shape Model of Cootes, Taylor, Cooper and Graham (1995).

Their Mahalanobis distance is replaced by a quadratic score that is learned against the places nearby. Where an edge
is as often dark on light as light on dark, the mean profile is flat, and that distance is least where there is no edge.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.classic import ClassicFitter, train_clusters, tuned_search
from aamkit.fitters.loop import Stage, Weights
from aamkit.fitters.options import MOST_ITERATIONS, check_positive, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels import profiles as kernels
from aamkit.kernels.profiles import LENGTH, MIDDLE, REACH
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import Votes
from aamkit.shape.procrustes import as_complex, as_points

# The spacing of a profile's samples at each level, as a share of the object's size.
STEPS = (1 / 15, 1 / 28, 1 / 54, 1 / 100, 1 / 170)
LEVELS = {"fast": 3, "default": 4, "accurate": 5}
# A landmark without a normal tries this many rows of places.
ROWS = 7
# An outline that bends by more than this many degrees has a corner there, and no normal.
SHARPEST_BEND = 60.0
# Neighbouring landmarks err together, so that about this many count as one.
CORRELATION = 1.5
TEMPERATURES = (1.0, 1.5, 0.7)


@dataclass(frozen=True, kw_only=True)
class ProfileSettings:
    """How a landmark's profile model is learned. Lengths are in steps of the level.

    Attributes:
        samples: How many are taken of the examples, each as often as the others.
        jitter: The deviation of a sample's landmarks from their labels.
        radius: The places within this of the landmark are what it is told from.
        tolerance: The deviation of the places that count as right.
        bands: A sample's products with itself and with the next `bands - 1` have weights, beside the sample itself.
        ridge: The penalty on the weights, in examples.
        iterations: Of Newton's method.
        landmarks: So many are learned at a time, which bounds the memory.
    """

    samples: int = 256
    jitter: float = 0.15
    radius: float = 5.0
    tolerance: float = 0.3
    bands: int = 4
    ridge: float = 1.5
    iterations: int = 3
    landmarks: int = 48


SETTINGS = ProfileSettings()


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
        weights: Float32 (V, N, B, F) quadratic forms, as `aamkit.kernels.profiles.search` describes them. F is LENGTH
            for each profile.
        bias: Float32 (V, N).
    """

    landmarks: Array
    weights: Array
    bias: Array

    def __post_init__(self) -> None:
        require_array("the profiles' landmarks", self.landmarks, np.int64, None, 3)
        require(len(self.landmarks) and self.weights.size, "a set of profiles is empty")
        require_array("the profiles' bias", self.bias, np.float32, None, len(self.landmarks))
        length = _arms(self.landmarks) * LENGTH
        require_array("the profiles' weights", self.weights, np.float32, *self.bias.shape, None, length)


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
@dataclass(frozen=True, eq=False, kw_only=True)
class AsmFitter(ClassicFitter):
    """Searches round each landmark for its profile, fits the shape to what it finds, and limits the shape.

    Attributes:
        steps: For each level, the spacing of a profile's samples as a share of the object's size.
        profiles: Of the landmarks with normals, and of those without.
        temperature: How many times too sure their scores are of new images.
        options: As it was trained with.
    """

    steps: tuple[float, ...]
    profiles: tuple[Profiles, ...]
    temperature: float
    options: AsmOptions

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.steps and all(len(each.bias) == len(self.steps) for each in self.profiles), "a level is missing")
        require(self.temperature > 0, "the profiles' temperature is not positive")
        for each in self.profiles:
            require_indices("the profiles' landmarks", each.landmarks, len(self.shape.mean))

    def level_stages(self) -> list[Stage]:
        iterations, stiffness = self.options.iterations, self.search.stiffness * CORRELATION
        limit = partial(self.shape.limited, deviations=self.options.limit)
        return [
            Stage(partial(self._look, level), REACH * step, step, iterations, stiffness, limit=limit)
            for level, step in enumerate(self.steps)
        ]

    def variants(self) -> Iterator[Iterator[Self]]:
        yield from super().variants()
        yield (replace(self, temperature=temperature) for temperature in TEMPERATURES)

    def _look(self, level: int, pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
        """Each landmark's expected place, and the mean score where they are now."""
        stride = self.shape.pose(points)[0] * self.steps[level]
        trust = np.ones(len(points)) * (weights.points if weights else 1.0)
        votes, cost = Votes(points.copy(), np.zeros((len(points), 2, 2))), 0.0
        for each in self.profiles:
            found, strides = _sample(pyramid, each.landmarks, points, stride, ROWS)
            form = each.weights[level], each.bias[level], self.temperature
            cost += kernels.search(found, *form, each.landmarks, strides, trust, *votes)
        return votes, max(cost, 1e-6) / float(trust.sum() + 1e-6)


def train_asm(training: TrainingSet, options: AsmOptions) -> AsmFitter:
    """Learn each landmark's profile at each level."""
    steps, landmarks = STEPS[: LEVELS[training.preset]], _neighbours(training.shape.mean, training.edges)
    free, rng, profiles = landmarks[:, 1] == landmarks[:, 2], np.random.default_rng(training.seed), []
    for alike in (landmarks[kind] for kind in (~free, free) if kind.any()):
        parts = np.array_split(alike, -(-len(alike) // SETTINGS.landmarks))
        levels = [zip(*(_learn(training, part, step, rng) for part in parts), strict=True) for step in steps]
        weights, bias = zip(*(map(np.concatenate, level) for level in levels), strict=True)
        profiles.append(Profiles(alike, np.array(weights, np.float32), np.array(bias, np.float32)))
    return AsmFitter(
        shape=training.shape,
        clusters=train_clusters(training),
        search=tuned_search(training, trial_levels=min(3, len(steps) - 1)),
        steps=steps,
        profiles=tuple(profiles),
        temperature=training.tuned.temperature if isinstance(training.tuned, AsmFitter) else 1.0,
        options=options,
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


def _learn(training: TrainingSet, landmarks: Array, step: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The (N, B, F) weights and (N,) bias that tell the profiles at N labelled points from those at places nearby."""
    rows, found = 1 if _arms(landmarks) == 1 else ROWS, []
    distances = np.hypot((np.arange(WIDTH) - MIDDLE) / (2 if rows == 1 else 1), np.arange(rows)[:, None] - rows // 2)
    near, examples = distances <= SETTINGS.radius, training.examples
    chosen = [examples[i * len(examples) // SETTINGS.samples] for i in range(SETTINGS.samples)]
    for each in chosen:
        stride = training.shape.pose(each.points)[0] * step
        points = each.points + rng.normal(0, SETTINGS.jitter * abs(stride), each.points.shape)
        stride *= np.exp(complex(*rng.normal(0, SETTINGS.jitter / 2, 2)))
        found.append(_sample(each.pyramid, landmarks, points, stride, rows)[0].mT[:, near])
    counts = np.array([each.known[landmarks[:, 0]] for each in chosen]).T * min(len(examples) / len(chosen), 1)
    right = np.exp(-0.5 * np.square(distances[near] / SETTINGS.tolerance))
    right, weights, bias = np.asarray(right / right.sum(), np.float32), [], []
    for profiles, count in zip(np.stack(found, axis=1), counts.astype(np.float32), strict=True):
        length = profiles.shape[2]
        terms = np.zeros((*profiles.shape[:2], 1 + SETTINGS.bands, length), np.float32)
        terms[:, :, 0] = profiles
        for d in range(SETTINGS.bands):
            terms[:, :, 1 + d, : length - d] = profiles[..., : length - d] * profiles[..., d:]
        terms = terms.reshape(*terms.shape[:2], -1)
        form = -2 * _conditional_logit(terms, right, count)
        # As a Mahalanobis distance would, the right place scores 1 for each sample of the profile on average.
        bias.append(length - count @ (right @ terms @ form) / (count.sum() + 1e-9))
        weights.append(form.reshape(-1, length))
    return np.array(weights), np.array(bias)


def _conditional_logit(terms: Array, right: Array, counts: Array) -> Array:
    """The (T,) weights under which a softmax over the C places of (S, C, T) samples best gives (C,) probabilities."""
    flat, weights = terms.reshape(-1, terms.shape[2]), np.zeros(terms.shape[2], np.float32)
    for _ in range(SETTINGS.iterations):
        scores = (flat @ weights).reshape(terms.shape[:2])
        shares = np.exp(scores - scores.max(1, keepdims=True))
        shares /= shares.sum(1, keepdims=True)
        slope = ((right - shares) * counts[:, None]).ravel() @ flat - SETTINGS.ridge * weights
        rooted, means = flat * np.sqrt(shares * counts[:, None]).reshape(-1, 1), (shares[:, None] @ terms)[:, 0]
        hessian = rooted.T @ rooted - means.T * counts @ means + SETTINGS.ridge * np.eye(len(weights))
        # Whole steps overshoot from the start, where every place is as likely as the others.
        weights += 0.7 * np.linalg.solve(hessian, slope)
    return weights
