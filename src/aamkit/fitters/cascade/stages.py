"""The two kinds of stage in a cascade."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.types import Array
from aamkit.kernels.cascade import OUTPUTS
from aamkit.kernels.descriptor import DIRECTIONS
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import WIDTH

# Far above any useful descriptor, and low enough that a model file cannot ask for much memory with it.
LARGEST_SIDE = 64


@dataclass(frozen=True, eq=False)
class Descriptor:
    """A grid of `side` x `side` samples, pooled into `cells` x `cells` cells."""

    side: int
    cells: int

    def __post_init__(self) -> None:
        inner = self.side - 2
        require(0 < self.cells <= inner < LARGEST_SIDE and not inner % self.cells, "cells do not divide a descriptor")

    @property
    def length(self) -> int:
        return self.cells**2 * DIRECTIONS


@dataclass(frozen=True, eq=False)
class Coarse:
    """S linear regressions from the descriptors at a few anchors to a move of the whole shape.

    Attributes:
        descriptor: What a stage sees at each anchor.
        anchors: (WIDTH, 2) pairs of landmarks, with an anchor midway between each pair.
        steps: (S,) between the descriptor's samples, as shares of the object's size.
        weights: Int8 (S, WIDTH * descriptor length, H).
        bias: Float32 (S, H).
        moves: Float32 (S, 2 L, H), how each output moves the shape, in the model's frame.
    """

    descriptor: Descriptor
    anchors: Array
    steps: Array
    weights: Array
    bias: Array
    moves: Array

    def __post_init__(self) -> None:
        require_array("the coarse steps", self.steps, float, None)
        stages, length = len(self.steps), WIDTH * self.descriptor.length
        require_array("the coarse weights", self.weights, np.int8, stages, length, BLOCK_COLUMNS)
        require_array("the coarse bias", self.bias, np.float32, stages, BLOCK_COLUMNS)
        require_array("the coarse moves", self.moves, np.float32, stages, None, BLOCK_COLUMNS)
        require_array("the anchors", self.anchors, np.int64, WIDTH, 2)
        require_indices("the anchors", self.anchors, self.moves.shape[1] // 2)


@dataclass(frozen=True, eq=False)
class Experts:
    """S stages, each with a small network for each of E landmarks, which says where it lies and how sure that is.

    Attributes:
        descriptor: What an expert sees round its landmark.
        sites: (E,) those landmarks.
        zooms: (Z,). It sees the descriptor at each of these multiples of the step.
        steps: (S,) falling shares of the object's size.
        weights: Int8 (S, E, Z * descriptor length, H) hidden layers.
        bias: Float32 (S, E, H).
        heads: Float32 (S, E, OUTPUTS, H + WIDTH) output layers, with their bias in column H.
    """

    descriptor: Descriptor
    sites: Array
    zooms: Array
    steps: Array
    weights: Array
    bias: Array
    heads: Array

    def __post_init__(self) -> None:
        require_array("the experts' zooms", self.zooms, float, None)
        require_array("the experts' steps", self.steps, float, None)
        length = len(self.zooms) * self.descriptor.length
        require_array("the experts' weights", self.weights, np.int8, len(self.steps), None, length, None)
        stages, count, _, units = self.weights.shape
        require_array("the experts' landmarks", self.sites, np.int64, count)
        require(stages and count and not units % BLOCK_COLUMNS, "the experts' hidden layer is not made of whole blocks")
        require_array("the experts' bias", self.bias, np.float32, stages, count, units)
        require_array("the experts' heads", self.heads, np.float32, stages, count, OUTPUTS, units + WIDTH)

    def first(self, count: int) -> Self:
        """Only so many of the coarsest stages."""
        arrays = (each[:count] for each in (self.steps, self.weights, self.bias, self.heads))
        return type(self)(self.descriptor, self.sites, self.zooms, *arrays)


def quantise(weights: Array) -> tuple[Array, Array]:
    """(D, H) weights as int8, and the (H,) scale of each column."""
    scale = abs(weights).max(0).clip(min=1e-12) / 127
    return np.rint(weights / scale).astype(np.int8, order="C"), scale
