"""The search of the original Active Appearance Model (Cootes, Edwards and Taylor 2001): `dc = A dI`, learned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from aamkit.appearance.combined import CombinedModel, train_combined
from aamkit.appearance.model import LIGHTS, AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.driver import stiffnesses
from aamkit.fitters.ladder import Ladder, Rung, train_ladder
from aamkit.fitters.loop import Stage, Weights, needed
from aamkit.fitters.options import MOST_ITERATIONS, MOST_MODES, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.views import starts_from, train_views
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import as_complex, as_points

RUNGS = (Rung(512, 16, 0.2), Rung(1024, 24, 0.1), Rung(3072, 40, 0.06), Rung(10240, 40, 0.04))
LEVELS = {"fast": 3, "default": 4, "accurate": 4}
# Displaced examples for each level; a draft has half.
DISPLACEMENTS = {"fast": 1200, "default": 1600, "accurate": 4000}
# The deviation, in pixels of a level's patch, of a displacement in x or y, and along any other parameter.
SHIFT, DEFORMATION = 0.7, 0.25
# A level comes in from this many of its pixels away.
REACH = 1.5
# The ridge penalty, as a share of the displaced examples' mean squared residual.
RIDGE = 6.0
SHARES = (1.0, 0.5, 0.25)
POSE = ("scale", "turn", "x", "y")


@component("regression options")
@dataclass(frozen=True)
class RegressionOptions:
    """Options of `method="regression"`.

    Attributes:
        modes: The most combined parameters at each level.
        iterations: The most at each level.
    """

    modes: int = 50
    iterations: int = 10

    def __post_init__(self) -> None:
        check_range("modes", self.modes, 0, MOST_MODES)
        check_range("iterations", self.iterations, 1, MOST_ITERATIONS)


@component("correction")
@dataclass(frozen=True, eq=False)
class Correction:
    """What one level has learned.

    Attributes:
        combined: The level's combined model, whose C parameters follow the four of POSE.
        matrix: Float32 (4 + C, D), from a residual to the displacement that caused it; (4 + C, K) with wavelets.
        errors: (L,) the deviation of each point after a correction, as a share of the object's size.
    """

    combined: CombinedModel
    matrix: Array
    errors: Array

    def __post_init__(self) -> None:
        count, length = len(POSE) + len(self.combined.variances), self.combined.appearance.modes.shape[1]
        require_array("the correction matrix", self.matrix, np.float32, count, length)
        require_array("the corrections' errors", self.errors, float, len(self.combined.shape.mean))

    @cached_property
    def motions(self) -> Array:
        """See `motions_of`."""
        return motions_of(self.combined)

    def maps(self) -> list[tuple[str, Array]]:
        """The name of each parameter, and its row of the matrix as a (rows, columns) picture, summed over channels."""
        model = self.combined.appearance
        rows = model.wavelets.unpack(self.matrix) if model.wavelets else self.matrix
        names = [*POSE, *(f"mode {k + 1}" for k in range(len(self.combined.variances)))]
        return list(zip(names, model.warp.picture(rows.reshape(len(rows), -1, len(model.warp)).sum(1)), strict=True))


def motions_of(combined: CombinedModel) -> Array:
    """(4 + C, L): how each parameter moves the landmarks, as x + iy in the mean's frame."""
    z, count = as_complex(combined.shape.mean), combined.shape_modes.shape[1]
    return np.vstack(
        [
            z,
            1j * z,
            np.ones_like(z),
            np.full_like(z, 1j),
            combined.shape_modes @ as_complex(combined.shape.modes[:count]),
        ]
    )


def residual_of(
    combined: CombinedModel, appearance: AppearanceModel, pyramid: Pyramid, points: Array, trust: Array | None
) -> Array:
    """The (D,) texture under a shape, less its lighting and the texture of the combined parameters nearest to both."""
    shape, (shapes, textures) = combined.shape, (combined.shape_modes.shape[1], combined.texture_modes.shape[1])
    deviation = shape.deviation(points)[1]
    parameters, residual = appearance.explain(appearance.sample(pyramid, points).texture, trust)
    c = combined.join(shape.modes[:shapes].reshape(shapes, deviation.size) @ deviation, parameters)
    unexplained = parameters[LIGHTS : LIGHTS + textures] - c @ combined.texture_modes
    residual += unexplained.astype(np.float32) @ appearance.basis[LIGHTS : LIGHTS + textures]
    return residual if trust is None else (residual.reshape(-1, len(trust)) * trust).ravel()


@component("regression")
@dataclass(frozen=True, eq=False)
class RegressionFitter:
    """Steps by `-k A dI`, trying k = 1, 1/2 and 1/4 until the residual falls.

    Attributes:
        shape: The prior.
        ladder: The appearance at each level.
        corrections: For each level.
        views: (V, L, 2) moves that give further starts.
        options: As it was trained with.
        stiffness: Multiplies the weight of the shape prior.
    """

    shape: ShapeModel
    ladder: Ladder
    corrections: tuple[Correction, ...]
    views: Array
    options: RegressionOptions
    stiffness: float = 1.0

    def __post_init__(self) -> None:
        require_array("the views", self.views, float, None, *self.shape.mean.shape)
        self.ladder.require_shape(self.shape)
        for level, each in zip(self.ladder.levels, self.corrections, strict=True):
            fits = level.mean.shape == each.combined.appearance.mean.shape and len(each.errors) == len(self.shape.mean)
            require(fits and len(level.modes) >= len(each.combined.appearance.modes), "a correction is not its level's")

    @property
    def finest(self) -> float:
        """See `Fitter`."""
        return self.ladder.levels[-1].finest

    def stages(self, spread: float, fused: bool) -> Sequence[Stage]:
        """See `Schedule`."""
        iterations = self.options.iterations
        stages = [
            Stage(partial(self._look, i), REACH * level.finest, level.finest, iterations, self.stiffness, SHARES)
            for i, level in enumerate(self.ladder.levels)
        ]
        return needed(stages, spread)

    def starts(self, pyramid: Pyramid, start: Array, spread: float) -> Sequence[Array]:
        """See `Schedule`."""
        return starts_from(self.shape, self.views, start) if spread > REACH * self.ladder.levels[:2][-1].finest else ()

    def _look(self, index: int, pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
        level, correction = self.ladder.levels[index], self.corrections[index]
        trust, wavelets = weights and self.ladder.trust(index, weights), correction.combined.appearance.wavelets
        residual = residual_of(correction.combined, level, pyramid, points, trust)
        displacement = correction.matrix @ (wavelets.pack(residual) if wavelets else residual)
        factor, usual = self.shape.pose(points)[0], len(level.mean) * float(level.noise.mean())
        moved = points - as_points(factor * (displacement @ correction.motions))
        return Votes.round(moved, abs(factor) * correction.errors), float(residual @ residual) / usual + 1e-9

    def variants(self) -> Iterator[Iterator[Self]]:
        """See `Fitter`."""
        return stiffnesses(self)

    def extended(self, modes: Array, variances: Array) -> Self:
        """With further (E, D) orthonormal modes of the model's own appearance, which count as lighting."""
        return replace(self, ladder=self.ladder.extended(modes, variances))


def train_regression(training: TrainingSet, options: RegressionOptions) -> RegressionFitter:
    """Learn the combined model and the matrix at each level."""
    ladder, rng = train_ladder(training, RUNGS[: LEVELS[training.preset]]), np.random.default_rng(training.seed)
    corrections = []
    for level in ladder.levels:
        corrections.append(
            _learn(training, train_combined(training.examples, training.shape, level, options.modes), rng)
        )
        training.progress(len(corrections) / len(ladder.levels))
    stiffness = getattr(training.tuned, "stiffness", 1.0)
    return RegressionFitter(training.shape, ladder, tuple(corrections), train_views(training), options, stiffness)


def _learn(training: TrainingSet, combined: CombinedModel, rng: np.random.Generator) -> Correction:
    """Displace the examples by known amounts, and regress those on the residuals."""
    level, motions = combined.appearance, motions_of(combined)
    count = DISPLACEMENTS[training.preset] // (2 if training.draft else 1)
    # No parameter is displaced by more than it varies.
    pixels = np.where(np.isin(np.arange(len(motions)), (POSE.index("x"), POSE.index("y"))), SHIFT, DEFORMATION)
    moves = np.square(abs(motions)).mean(1) / (pixels * level.finest) ** 2
    deviations = (moves + np.append(np.zeros(len(POSE)), 1 / combined.variances)) ** -0.5
    displacements = rng.normal(size=(count, len(motions))) * deviations * rng.uniform(0.2, 1.3, (count, 1))
    residuals = np.empty((count, level.modes.shape[1]), np.float32)
    for row, move, index in zip(
        residuals, displacements @ motions, np.resize(rng.permutation(len(training.examples)), count), strict=True
    ):
        example = training.examples[index]
        points = example.points + as_points(training.shape.pose(example.points)[0] * move)
        residual = residual_of(combined, level, example.pyramid, points, None)
        row[:] = level.wavelets.pack(residual) if level.wavelets else residual
    matrix = _ridge(residuals, displacements.astype(np.float32))
    left = (displacements - residuals @ matrix.T) @ motions
    return Correction(combined, matrix, np.sqrt(np.square(abs(left)).mean(0) / 2))


def _ridge(inputs: Array, targets: Array) -> Array:
    """The (T, D) matrix that predicts (N, T) targets from (N, D) inputs."""
    from scipy.linalg import solve

    dual = len(inputs) < inputs.shape[1]
    gram = inputs @ inputs.T if dual else inputs.T @ inputs
    gram[np.diag_indices_from(gram)] += RIDGE * gram.trace() / len(inputs) + 1e-6
    solved = solve(gram, targets if dual else inputs.T @ targets, assume_a="pos", overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(solved.T @ inputs if dual else solved.T, np.float32)
