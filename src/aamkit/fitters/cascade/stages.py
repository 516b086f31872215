"""The two kinds of stage in a cascade."""

from dataclasses import dataclass

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.types import Array
from aamkit.kernels import cascade as kernels
from aamkit.kernels.descriptor import DIRECTIONS
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import Votes

# Far above any useful descriptor, and low enough that a model file cannot ask for much memory with it.
LARGEST_SIDE = 64


@dataclass(frozen=True, eq=False)
class Descriptor:
    """A grid of `side` x `side` samples, `step` of the object's size apart, pooled into `cells` x `cells` cells."""

    step: float
    side: int
    cells: int

    def __post_init__(self) -> None:
        inner = self.side - 2
        require(0 < self.cells <= inner < LARGEST_SIDE and not inner % self.cells, "cells do not divide a descriptor")
        require(self.step > 0, "a descriptor has no step")

    @property
    def length(self) -> int:
        return self.cells**2 * DIRECTIONS


@dataclass(frozen=True, eq=False)
class Coarse:
    """A linear regression from the descriptors at a few anchors to a move of the whole shape.

    Attributes:
        descriptor: What it sees at each anchor.
        anchors: (WIDTH, 2) pairs of landmarks, with an anchor midway between each pair.
        weights: Int8 (1, WIDTH * descriptor length, H).
        bias: Float32 (1, H).
        moves: Float32 (2 L, H), how each output moves the shape, in the model's frame.
    """

    descriptor: Descriptor
    anchors: Array
    weights: Array
    bias: Array
    moves: Array

    def __post_init__(self) -> None:
        require_array("a coarse stage's moves", self.moves, np.float32, None, BLOCK_COLUMNS)
        require_array("a coarse stage's bias", self.bias, np.float32, 1, BLOCK_COLUMNS)
        require_array("a coarse stage", self.weights, np.int8, 1, WIDTH * self.descriptor.length, BLOCK_COLUMNS)
        require_array("the anchors", self.anchors, np.int64, WIDTH, 2)
        require_indices("the anchors", self.anchors, len(self.moves) // 2)

    def move(self, pyramid: Pyramid, mean: Array, points: Array) -> None:
        """Improve `points` in place."""
        features = describe_anchors(self.descriptor, self.anchors, pyramid, mean, points)
        kernels.regress(features, self.weights, self.bias, self.moves, mean, points)


def describe_anchors(descriptor: Descriptor, anchors: Array, pyramid: Pyramid, mean: Array, points: Array) -> Array:
    """What a coarse stage sees of a shape."""
    return kernels.describe_anchors(
        pyramid.pixels, pyramid.levels, mean, anchors, descriptor.step, descriptor.side, descriptor.cells, points
    )


@dataclass(frozen=True, eq=False)
class Experts:
    """A small network for each landmark, which says where it lies and how sure that is.

    Attributes:
        descriptor: What an expert sees round its landmark.
        zooms: Float64 (Z,). It sees the descriptor at each of these multiples of the step.
        weights: Int8 (L, Z * descriptor length, H) hidden layer.
        bias: Float32 (L, H).
        heads: Float32 (L, OUTPUTS, H + WIDTH) output layer, with its bias in column H.
    """

    descriptor: Descriptor
    zooms: Array
    weights: Array
    bias: Array
    heads: Array

    def __post_init__(self) -> None:
        require_array("the experts' zooms", self.zooms, float, None)
        require_array("the experts", self.weights, np.int8, None, len(self.zooms) * self.descriptor.length, None)
        count, _, units = self.weights.shape
        require(not units % BLOCK_COLUMNS, "the experts' hidden layer is not made of whole blocks")
        require_array("the experts' bias", self.bias, np.float32, count, units)
        require_array("the experts' heads", self.heads, np.float32, count, kernels.OUTPUTS, units + WIDTH)

    def vote(self, pyramid: Pyramid, mean: Array, points: Array, votes: Votes, sharpness: Array) -> float:
        """Fill `votes` and their (L,) `sharpness` from what lies round `points`. Return their deviation in steps."""
        step, side, cells = self.descriptor.step, self.descriptor.side, self.descriptor.cells
        return kernels.vote(
            *(pyramid.pixels, pyramid.levels, mean, step, side, cells, self.zooms),
            *(self.weights, self.bias, self.heads, points, votes.points, votes.precision, sharpness),
        )


def quantise(weights: Array) -> tuple[Array, Array]:
    """(D, H) weights as int8, and the (H,) scale of each column."""
    scale = abs(weights).max(0).clip(min=1e-12) / 127
    return np.rint(weights / scale).astype(np.int8, order="C"), scale
