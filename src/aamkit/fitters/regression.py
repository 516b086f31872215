"""The search of the original Active Appearance Model (Cootes, Edwards and Taylor 2001): `dc = A dI`, learned."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from aamkit.appearance.combined import CombinedModel, train_combined
from aamkit.appearance.model import LIGHTS, AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.classic import train_clusters, tuned_search
from aamkit.fitters.loop import Stage, Weights
from aamkit.fitters.options import MOST_ITERATIONS, MOST_MODES, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.texture import REACH, Resolution, TextureFitter, train_levels
from aamkit.shape.model import Votes, pose_columns
from aamkit.shape.procrustes import as_complex, as_points

RESOLUTIONS = (
    Resolution(pixels=512, margin=0.2, modes=16),
    Resolution(pixels=1024, margin=0.1, modes=24),
    Resolution(pixels=3072, margin=0.06, modes=40),
    Resolution(pixels=10240, margin=0.04, modes=40),
)
SHARES = (1.0, 0.5, 0.25)
POSE = ("scale", "turn", "x", "y")


@dataclass(frozen=True, kw_only=True)
class RegressionSettings:
    """How the corrections are learned.

    Attributes:
        levels: How many of RESOLUTIONS.
        displacements: Displaced examples for each level.
        shift: The deviation of a displacement in x or y, in pixels of a level's patch.
        deformation: That along any other parameter.
        ridge: The penalty, as a share of the displaced examples' mean squared residual.
    """

    levels: int = 4
    displacements: int = 1600
    shift: float = 0.7
    deformation: float = 0.25
    ridge: float = 6.0


PRESETS = {
    "fast": RegressionSettings(levels=3, displacements=1200),
    "default": RegressionSettings(),
    "accurate": RegressionSettings(displacements=4000),
}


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
    shape, count = combined.shape, combined.shape_modes.shape[1]
    pose = as_complex(pose_columns(shape.mean).T.reshape(len(POSE), -1, 2))
    return np.vstack([pose, combined.shape_modes @ as_complex(shape.modes[:count])])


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
@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFitter(TextureFitter):
    """Steps by `-k A dI`, trying k = 1, 1/2 and 1/4 until the residual falls. Further modes count as lighting."""

    corrections: tuple[Correction, ...]
    options: RegressionOptions

    def __post_init__(self) -> None:
        super().__post_init__()
        for level, each in zip(self.levels, self.corrections, strict=True):
            fits = level.mean.shape == each.combined.appearance.mean.shape and len(each.errors) == len(self.shape.mean)
            require(fits and len(level.modes) >= len(each.combined.appearance.modes), "a correction is not its level's")

    def level_stages(self) -> list[Stage]:
        iterations, stiffness = self.options.iterations, self.search.stiffness
        return [
            Stage(partial(self._look, i), REACH * level.finest, level.finest, iterations, stiffness, SHARES)
            for i, level in enumerate(self.levels)
        ]

    def _look(self, index: int, pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
        level, correction = self.levels[index], self.corrections[index]
        trust, wavelets = self.trust(index, weights), correction.combined.appearance.wavelets
        residual = residual_of(correction.combined, level, pyramid, points, trust)
        displacement = correction.matrix @ (wavelets.pack(residual) if wavelets else residual)
        factor, usual = self.shape.pose(points)[0], len(level.mean) * float(level.noise.mean())
        moved = points - as_points(factor * (displacement @ correction.motions))
        return Votes.round(moved, abs(factor) * correction.errors), float(residual @ residual) / usual + 1e-9


def train_regression(training: TrainingSet, options: RegressionOptions) -> RegressionFitter:
    """Learn the combined model and the matrix at each level."""
    settings, rng, corrections = PRESETS[training.preset], np.random.default_rng(training.seed), []
    levels = train_levels(training, RESOLUTIONS[: settings.levels])
    for level in levels:
        combined = train_combined(training.examples, training.shape, level, options.modes)
        corrections.append(_learn(training, combined, settings, rng))
        training.progress(len(corrections) / len(levels))
    return RegressionFitter(
        shape=training.shape,
        clusters=train_clusters(training),
        search=tuned_search(training),
        levels=levels,
        patch=training.appearance.warp,
        corrections=tuple(corrections),
        options=options,
    )


def _learn(
    training: TrainingSet, combined: CombinedModel, settings: RegressionSettings, rng: np.random.Generator
) -> Correction:
    """Displace the examples by known amounts, and regress those on the residuals."""
    level, motions = combined.appearance, motions_of(combined)
    count = round(settings.displacements * training.effort)
    # No parameter is displaced by more than it varies.
    pixels = np.full(len(motions), settings.deformation)
    pixels[[POSE.index("x"), POSE.index("y")]] = settings.shift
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
    matrix = _ridge(residuals, displacements.astype(np.float32), settings.ridge)
    left = (displacements - residuals @ matrix.T) @ motions
    return Correction(combined, matrix, np.sqrt(np.square(abs(left)).mean(0) / 2))


def _ridge(inputs: Array, targets: Array, penalty: float) -> Array:
    """The (T, D) matrix that predicts (N, T) targets from (N, D) inputs."""
    from scipy.linalg import solve

    dual = len(inputs) < inputs.shape[1]
    gram = inputs @ inputs.T if dual else inputs.T @ inputs
    gram[np.diag_indices_from(gram)] += penalty * gram.trace() / len(inputs) + 1e-6
    solved = solve(gram, targets if dual else inputs.T @ targets, assume_a="pos", overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(solved.T @ inputs if dual else solved.T, np.float32)
