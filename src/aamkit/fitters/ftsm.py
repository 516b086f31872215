"""Hill-climbing on the feature-texture similarity measure, after Fan and Sung (2000)."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np

from aamkit.appearance.measure import Features, SimilarityMeasure, edge_distances, train_features
from aamkit.appearance.model import sample_patch
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp, build_warp
from aamkit.core.checks import require, require_indices
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.classic import train_clusters, tuned_search
from aamkit.fitters.loop import Stage, Weights
from aamkit.fitters.options import MOST_ITERATIONS, MOST_MODES, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.texture import REACH, Resolution, TextureFitter, train_levels
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import as_complex, as_points

RESOLUTIONS = (
    Resolution(pixels=512, margin=0.18),
    Resolution(pixels=1280, margin=0.1),
    Resolution(pixels=2560, margin=0.06),
    Resolution(pixels=5120, margin=0.04),
    Resolution(pixels=10240, margin=0.03),
)
LEVELS = {"fast": 2, "default": 4, "accurate": 5}
# Neighbouring feature points err together, so that about this many count as one.
CORRELATION = 2.5
# The chamfer search reaches this share of the object's size each way, in a patch of so many pixels. It uses the
# feature points within the margin of the landmarks' hull.
CHAMFER_REACH, CHAMFER_PIXELS, CHAMFER_MARGIN = 0.4, 2560, 0.08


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


@component("chamfer search")
@dataclass(frozen=True, eq=False)
class ChamferSearch:
    """Chamfer matching: the structural difference alone, for every shift of a shape within a wide patch.

    Attributes:
        warp: Of that patch.
        features: In it.
        places: How many of the best go on.
    """

    warp: Warp
    features: Features
    places: int = 8

    def __post_init__(self) -> None:
        require_indices("the feature points", self.features.pixels, len(self.warp))
        small = len(self.features.pixels) <= len(self.warp) <= CHAMFER_PIXELS
        require(small and CHAMFER_REACH / self.warp.step < CHAMFER_PIXELS**0.5, "the chamfer search is too fine")

    @cached_property
    def _shifts(self) -> tuple[Array, Array]:
        """The (S, S) shifts as x + iy in the mean's frame, and (S, S, F) where each puts the features."""
        reach = round(CHAMFER_REACH / self.warp.step)
        shifts = np.moveaxis(np.indices((2 * reach + 1,) * 2)[::-1] - reach, 0, 2) * self.warp.step
        pixels = self.warp.nearest(self.warp.pixels[self.features.pixels] + shifts[:, :, None])
        return as_complex(shifts), self.warp.on_canvas[pixels] * WIDTH + self.features.kinds

    def best(self, shape: ShapeModel, pyramid: Pyramid, starts: list[Array]) -> list[Array]:
        """The shifted starts whose feature points lie nearest to edges."""
        (shifts, lookup), found = self._shifts, list[tuple[float, int, complex]]()
        for index, start in enumerate(starts):
            field = edge_distances(self.warp, sample_patch(self.warp, "intensity", pyramid, start).grey)
            lengths = field.take(lookup) @ self.features.weights.astype(np.float32)
            lowest = (lengths <= cv2.erode(lengths, np.ones((5, 5), np.uint8))) & (abs(shifts) <= CHAMFER_REACH)
            found += zip(lengths[lowest].tolist(), [index] * int(lowest.sum()), shifts[lowest].tolist(), strict=True)
        found.sort(key=lambda place: (place[0], abs(place[2])))
        return [starts[i] + as_points(np.array(shape.pose(starts[i])[0] * by)) for _, i, by in found[: self.places]]


@component("ftsm")
@dataclass(frozen=True, eq=False, kw_only=True)
class FtsmFitter(TextureFitter):
    """Climbs along the correspondence map, projected into the eigenshape space, while the measure falls.

    Attributes:
        features: The feature points at each level, whose eigen-textures lie under a thin-plate spline warp.
        chamfer: Brings a far start in.
        options: As it was trained with.
        shares: Of each move, which are tried until the measure falls.
    """

    features: tuple[Features, ...]
    chamfer: ChamferSearch
    options: FtsmOptions
    shares: tuple[float, ...] = (1.0, 0.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.chamfer.warp.mean.shape == self.shape.mean.shape, "the chamfer search is of another shape")
        require(self.measures, "the feature points are not those of the levels")

    @cached_property
    def measures(self) -> list[SimilarityMeasure]:
        """The measure at each level."""
        return [SimilarityMeasure(*level) for level in zip(self.levels, self.features, strict=True)]

    def level_stages(self) -> list[Stage]:
        iterations, stiffness = self.options.iterations, self.search.stiffness * CORRELATION
        return [
            Stage(partial(self._look, i), REACH * level.finest, level.finest, iterations, stiffness, self.shares)
            for i, level in enumerate(self.levels)
        ]

    def further_starts(self, pyramid: Pyramid, start: Array) -> list[Array]:
        """The clusters' shapes where the start is, and wherever the chamfer search finds their edges."""
        shapes = super().further_starts(pyramid, start)
        return shapes + self.chamfer.best(self.shape, pyramid, [start, *shapes])

    def _look(self, index: int, pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
        measure, trust = self.measures[index], self.trust(index, weights)
        difference = measure.compare(pyramid, points, trust)
        return measure.votes(difference, points, trust), difference.total


def train_ftsm(training: TrainingSet, options: FtsmOptions) -> FtsmFitter:
    """Learn the eigen-textures and the feature points at each level."""
    shape, examples, count = training.shape, training.examples, LEVELS[training.preset]
    levels = train_levels(training, [replace(r, modes=options.texture_modes) for r in RESOLUTIONS[:count]], "spline")
    wide = build_warp(shape.mean, CHAMFER_PIXELS, CHAMFER_REACH + CHAMFER_MARGIN)
    return FtsmFitter(
        shape=shape if options.shape_modes is None else shape.truncated(options.shape_modes),
        clusters=train_clusters(training, most=8, least_apart=0.025),
        search=tuned_search(training, trial_levels=3),
        levels=levels,
        patch=training.appearance.warp,
        features=tuple(train_features(examples, level.warp) for level in levels),
        chamfer=ChamferSearch(wide, train_features(examples, wide, np.hypot(*wide.offsets) <= CHAMFER_MARGIN)),
        options=options,
    )
