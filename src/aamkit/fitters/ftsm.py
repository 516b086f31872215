"""Hill-climbing on the feature-texture similarity measure, after Fan and Sung (2000)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import cv2
import numpy as np

from aamkit.appearance.measure import Features, Measure, edge_distances, train_features
from aamkit.appearance.model import sample_patch
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp, build_warp
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.driver import stiffnesses
from aamkit.fitters.ladder import Ladder, Rung, train_ladder
from aamkit.fitters.loop import Stage, Weights, needed
from aamkit.fitters.options import MOST_ITERATIONS, MOST_MODES, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.views import starts_from, train_views
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import as_complex, as_points

# The pixels and the margin of each level's patch.
PATCHES = ((512, 0.18), (1280, 0.1), (2560, 0.06), (5120, 0.04), (10240, 0.03))
LEVELS = {"fast": 2, "default": 4, "accurate": 5}
# A level comes in from this many of its pixels away.
REACH = 1.5
# A correspondence map understates a move, as points that are far off find no edge or a wrong one.
SHARES = (1.5, 0.6)
# Neighbouring feature points err together, so that about this many count as one.
CORRELATION = 2.5
# The survey slides the feature points this share of the object's size each way, in a patch of so many pixels.
SURVEY_REACH, SURVEY_PIXELS = 0.4, 2560
# It takes the feature points that lie this near to the landmarks' hull, and puts forward so many of the best places.
SURVEY_MARGIN, SURVEY_PLACES = 0.08, 3


@component("ftsm options")
@dataclass(frozen=True)
class FtsmOptions:
    """Options of `method="ftsm"`.

    Attributes:
        texture_modes: The most in the eigen-texture space of each level.
        shape_modes: The most in the eigenshape space; by default, all that the shape model has.
        iterations: The most at each level.
    """

    texture_modes: int = 20
    shape_modes: int | None = None
    iterations: int = 10

    def __post_init__(self) -> None:
        check_range("texture_modes", self.texture_modes, 0, MOST_MODES)
        if self.shape_modes is not None:
            check_range("shape_modes", self.shape_modes, 0, MOST_MODES)
        check_range("iterations", self.iterations, 1, MOST_ITERATIONS)


@component("survey")
@dataclass(frozen=True, eq=False)
class Survey:
    """The structural difference alone, for every shift of a shape within a wide patch."""

    warp: Warp
    features: Features

    def __post_init__(self) -> None:
        self.features.require_patch(self.warp)
        small = len(self.features.sites) <= len(self.warp) <= SURVEY_PIXELS
        require(small and SURVEY_REACH / self.warp.step < SURVEY_PIXELS**0.5, "the survey's patch is too fine")

    @cached_property
    def _shifts(self) -> tuple[Array, Array]:
        """The (S, S) shifts as x + iy in the mean's frame, and (S, S, F) where each puts the features."""
        reach = round(SURVEY_REACH / self.warp.step)
        shifts = np.moveaxis(np.indices((2 * reach + 1,) * 2)[::-1] - reach, 0, 2) * self.warp.step
        pixels = self.warp.nearest(self.warp.pixels[self.features.sites[:, 0]] + shifts[:, :, None])
        return as_complex(shifts), self.warp.on_canvas[pixels] * WIDTH + self.features.sites[:, 2]

    def places(self, shape: ShapeModel, pyramid: Pyramid, starts: list[Array]) -> list[Array]:
        """The shifted starts whose feature points lie nearest to edges."""
        (shifts, lookup), found = self._shifts, list[tuple[float, int, complex]]()
        for index, start in enumerate(starts):
            field = edge_distances(self.warp, sample_patch(self.warp, "intensity", pyramid, start).grey)
            lengths = field.take(lookup) @ self.features.details[:, 2].astype(np.float32)
            lowest = (lengths <= cv2.erode(lengths, np.ones((5, 5), np.uint8))) & (abs(shifts) <= SURVEY_REACH)
            found += zip(lengths[lowest].tolist(), [index] * int(lowest.sum()), shifts[lowest].tolist(), strict=True)
        found.sort(key=lambda place: (place[0], abs(place[2])))
        return [
            starts[i] + as_points(np.array(shape.pose(starts[i])[0] * shift)) for _, i, shift in found[:SURVEY_PLACES]
        ]


@component("ftsm")
@dataclass(frozen=True, eq=False)
class FtsmFitter:
    """Climbs along the correspondence map, projected into the eigenshape space, while the measure falls.

    Attributes:
        shape: The eigenshape space, and the prior in it.
        ladder: The eigen-textures at each level, under a thin-plate spline warp.
        features: The feature points at each level.
        survey: Brings a far start in.
        views: (V, L, 2) moves that give further starts.
        options: As it was trained with.
        stiffness: Multiplies the weight of the shape prior.
    """

    shape: ShapeModel
    ladder: Ladder
    features: tuple[Features, ...]
    survey: Survey
    views: Array
    options: FtsmOptions
    stiffness: float = 1.0

    def __post_init__(self) -> None:
        require_array("the views", self.views, float, None, *self.shape.mean.shape)
        self.ladder.require_shape(self.shape)
        require(self.survey.warp.mean.shape == self.shape.mean.shape, "the survey is not of the model's shape")
        require(len(self.measures) == len(self.features), "the feature points are not those of the levels")

    @cached_property
    def measures(self) -> list[Measure]:
        """The measure at each level."""
        return [Measure(*level) for level in zip(self.ladder.levels, self.features, strict=True)]

    @property
    def finest(self) -> float:
        """See `Fitter`."""
        return self.ladder.levels[-1].finest

    def stages(self, spread: float, fused: bool) -> Sequence[Stage]:
        """See `Schedule`."""
        iterations, stiffness = self.options.iterations, self.stiffness * CORRELATION
        stages = [
            Stage(partial(self._look, i), REACH * level.finest, level.finest, iterations, stiffness, SHARES)
            for i, level in enumerate(self.ladder.levels)
        ]
        return needed(stages, spread)

    def starts(self, pyramid: Pyramid, start: Array, spread: float) -> Sequence[Array]:
        """See `Schedule`."""
        if spread <= REACH * self.ladder.levels[:2][-1].finest:
            return ()
        views = starts_from(self.shape, self.views, start)
        return views + self.survey.places(self.shape, pyramid, [start, *views])

    def _look(self, level: int, pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
        measure, trust = self.measures[level], self.ladder.trust(level, weights)
        difference = measure.compare(pyramid, points, trust)
        return measure.votes(difference, points, trust), difference.total

    def variants(self) -> Iterator[Iterator[Self]]:
        """See `Fitter`."""
        return stiffnesses(self)

    def extended(self, modes: Array, variances: Array) -> Self:
        """With further (E, D) orthonormal modes of the model's own appearance."""
        return replace(self, ladder=self.ladder.extended(modes, variances))


def train_ftsm(training: TrainingSet, options: FtsmOptions) -> FtsmFitter:
    """Learn the eigen-textures and the feature points at each level."""
    shape, examples = training.shape, training.examples
    rungs = [Rung(pixels, options.texture_modes, margin) for pixels, margin in PATCHES[: LEVELS[training.preset]]]
    ladder = train_ladder(training, rungs, "spline")
    features = tuple(train_features(examples, level.warp) for level in ladder.levels)
    wide = build_warp(shape.mean, SURVEY_PIXELS, SURVEY_REACH + SURVEY_MARGIN)
    survey = Survey(wide, train_features(examples, wide, np.hypot(*wide.offsets) <= SURVEY_MARGIN))
    if options.shape_modes is not None:
        shape = shape.truncated(options.shape_modes)
    stiffness = getattr(training.tuned, "stiffness", 1.0)
    return FtsmFitter(shape, ladder, features, survey, train_views(training), options, stiffness)
