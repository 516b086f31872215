"""Feature-texture similarity, after Fan and Sung (2000): how far a shape is from the edges, and from the texture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.model import MOST_EXAMPLES, AppearanceModel, sample_patch, thinned
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp
from aamkit.core.checks import require_array, require_indices
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.kernels import edges as kernels
from aamkit.kernels.edges import CAP, DIRECTIONS, LABELS
from aamkit.kernels.gauss_newton import OUTLIER, lump, match
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import Votes

# One pixel of the patch in this many becomes a feature point, at the most.
PIXELS_PER_FEATURE = 10
# No edge is placed better than this variance, in pixels of the patch.
LEAST_VARIANCE = 0.1
# The texture difference varies about this many times as much as the structural one, between good fits and bad.
TEXTURE_SCALE = 1.5


class Difference(NamedTuple):
    """How unlike the object an image is under a shape.

    Attributes:
        structure: The mean length of the correspondence map, from 0 to 1 for no match at all.
        texture: The robust mean square of what the texture basis leaves, over what it usually leaves.
        matches: The correspondence map: for each feature point, its edge's unit normal and the distance along it.
    """

    structure: float
    texture: float
    matches: Array

    @property
    def total(self) -> float:
        """The combined measure."""
        return self.structure + self.texture / TEXTURE_SCALE


@component("feature points")
@dataclass(frozen=True, eq=False)
class Features:
    """The points of a patch at which the examples show an edge.

    Attributes:
        pixels: (F,) int32, each point's pixel.
        kinds: (F,) int32, its kind of edge: a column of `aamkit.kernels.edges.DIRECTIONS`.
        shifts: (F, 2) where the edge usually lies, in pixels from the middle of its own.
        weights: (F,) its weight in the measure.
        precisions: (F,) of the distance to its edge in the examples.
    """

    pixels: Array
    kinds: Array
    shifts: Array
    weights: Array
    precisions: Array

    def __post_init__(self) -> None:
        require_array("the feature points", self.pixels, np.int32, None)
        require_array("the kinds of edge", self.kinds, np.int32, len(self.pixels))
        require_array("the feature points' shifts", self.shifts, float, len(self.pixels), 2)
        require_array("the feature points' weights", self.weights, float, len(self.pixels))
        require_array("the feature points' precisions", self.precisions, float, len(self.pixels))
        require_indices("the kinds of edge", self.kinds, WIDTH)

    def laid_out(self, warp: Warp) -> tuple[Array, Array]:
        """The `sites` and `features` that `aamkit.kernels.edges.correspond` takes for the patch of a warp."""
        sites = np.stack([self.pixels, warp.on_canvas[self.pixels], self.kinds], axis=1)
        return sites.astype(np.int32), np.column_stack([self.shifts, self.weights])


@component("feature-texture measure")
@dataclass(frozen=True, eq=False)
class SimilarityMeasure:
    """An appearance model, and feature points in its patch."""

    appearance: AppearanceModel
    features: Features

    def __post_init__(self) -> None:
        require_indices("the feature points", self.features.pixels, len(self.appearance.warp))

    @cached_property
    def _layout(self) -> tuple[Array, Array]:
        return self.features.laid_out(self.appearance.warp)

    def compare(self, pyramid: Pyramid, points: Array, weights: Array | None = None) -> Difference:
        """The difference under (L, 2) points, with (P,) `weights` on the pixels of the patch."""
        model = self.appearance
        (texture, grey, _), trust = model.sample(pyramid, points), model.trust(weights)
        matches, structure = kernels.correspond(model.warp.grid, grey, *self._layout, trust)
        state = np.zeros(len(model.variances)), model.mean.copy()
        left = match(model.basis, model.kept, model.noise, trust, OUTLIER, texture, *state)[2]
        return Difference(structure, left, matches)

    def votes(self, difference: Difference, points: Array, weights: Array | None = None) -> Votes:
        """Where the correspondence map found at these points says that the landmarks belong."""
        trust = self.appearance.trust(weights)
        field = kernels.pulls(self._layout[0], difference.matches, self.features.precisions, trust)
        return Votes(*lump(self.appearance.warp.mesh, field, points))


def train_measure(examples: list[Example], appearance: AppearanceModel) -> SimilarityMeasure:
    """The measure for an appearance model. Its cost is in proportion to the pixels of that model's patch."""
    return SimilarityMeasure(appearance, train_features(examples, appearance.warp))


def edge_distances(warp: Warp, grey: Array) -> Array:
    """(N, WIDTH): from each place on a patch's canvas to each kind of edge, as a share of the longest match."""
    return np.asarray(kernels.distance_transform(warp.grid, kernels.find_edges(warp.grid, grey)) / (CAP * LABELS))


def train_features(examples: list[Example], warp: Warp, allowed: Array | None = None) -> Features:
    """Choose the points of a patch that lie much nearer to some kind of edge than chance has it.

    `allowed` (P,) marks the pixels to choose from; by default, all.
    """
    greys = [
        sample_patch(warp, "intensity", each.pyramid, each.points).grey for each in thinned(examples, MOST_EXAMPLES)
    ]
    usual = np.asarray(sum(edge_distances(warp, grey) for grey in greys))[warp.on_canvas] / len(greys)
    gains = usual.mean(0) - usual
    gain, cells = gains.max(1) * np.square(warp.focus), np.argwhere(warp.mask) + 1
    taken, chosen = np.zeros(np.add(warp.mask.shape, 2), bool), list[int]()
    candidates = np.arange(len(warp)) if allowed is None else np.flatnonzero(allowed)
    for pixel in candidates[np.argsort(-gain[candidates], kind="stable")].tolist():
        row, column = cells[pixel].tolist()
        if not taken[row, column]:
            taken[row - 1 : row + 2, column - 1 : column + 2] = True
            chosen.append(pixel)
            if len(chosen) * PIXELS_PER_FEATURE >= len(candidates):
                break
    kinds, weights = gains[chosen].argmax(1).astype(np.int32), gain[chosen].clip(min=1e-3).astype(float)
    rough = Features(np.array(chosen, np.int32), kinds, np.zeros((len(chosen), 2)), weights, np.ones(len(chosen)))

    layout, ones = rough.laid_out(warp), np.ones(len(warp), np.float32)
    matches = np.array([kernels.correspond(warp.grid, grey, *layout, ones)[0] for grey in greys])
    normals = DIRECTIONS[:2, kinds].T
    along = matches[..., 2] * np.sign((matches[..., :2] * normals).sum(2))
    matched = matches[..., :2].any(2)
    near = matched / (1 + np.square(along))
    shift = (near * along).sum(0) / (near.sum(0) + 1e-9)
    variance = np.where(matched, np.square(along - shift), 1.0).mean(0)
    shifts = np.ascontiguousarray(normals * shift[:, None])
    return replace(rough, shifts=shifts, precisions=warp.focus[chosen] / (variance + LEAST_VARIANCE))
