"""The two kinds of stage in a cascade."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.component import component
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.fitters.loop import NOTHING, Context, Estimate
from aamkit.kernels import cascade as kernels
from aamkit.kernels.cascade import OUTPUTS
from aamkit.kernels.descriptor import DIRECTIONS
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import WIDTH, pad
from aamkit.shape.model import Votes

# Far above any useful descriptor, and low enough that a model file cannot ask for much memory with it.
LARGEST_SIDE = 64
# The coarse stages leave the whole shape off by about this share of its size. Its points err together.
COARSE_DEVIATION = 0.015


@component("descriptor")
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


@component("coarse regressions")
@dataclass(frozen=True, eq=False)
class Coarse:
    """S linear regressions from the descriptors at a few anchors to a move of the whole shape.

    Attributes:
        descriptor: What a stage sees at each anchor.
        anchors: (A, 2) pairs of landmarks, with an anchor midway between each pair.
        steps: (S,) between the descriptor's samples, as shares of the object's size.
        weights: Int8 (S, A, descriptor length, H).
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
        require_array("the anchors", self.anchors, np.int64, WIDTH, 2)
        stages = len(self.steps)
        require_array("the coarse weights", self.weights, np.int8, stages, WIDTH, self.descriptor.length, None)
        require_array("the coarse bias", self.bias, np.float32, stages, self.weights.shape[3])
        require_array("the coarse moves", self.moves, np.float32, stages, None, self.weights.shape[3])
        require_indices("the anchors", self.anchors, self.moves.shape[1] // 2)

    @property
    def reach(self) -> float:
        """See `Runnable`."""
        return math.inf

    @cached_property
    def _packed(self) -> kernels.Regressions:
        stages, anchors, length, outputs = self.weights.shape
        weights = self.weights.swapaxes(1, 2).reshape(stages, length * anchors, outputs)
        weights, bias, moves = (pad(each, BLOCK_COLUMNS) for each in (weights, self.bias, self.moves))
        return self.anchors, self.steps, self.descriptor.side, self.descriptor.cells, weights, bias, moves

    def run(self, context: Context, estimate: Estimate) -> Estimate:
        """Apply each regression. What they give is a likely shape already, so only other evidence needs a posterior."""
        shape, pyramid, points = context.shape, context.pyramid, estimate.points.copy()
        trace = kernels.run_coarse(pyramid.pixels, pyramid.levels, shape.mean, self._packed, points)
        if context.steps is not None:
            context.steps.extend(Step(each, math.nan) for each in trace)
        if len((known := context.known(points)).points):
            deviation = COARSE_DEVIATION * math.sqrt(len(points)) * shape.size(points)
            points = shape.mode(points, Votes.round(points, deviation), known)[0]
        return Estimate(points)


@component("experts")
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
        output_weights: Float32 (S, E, OUTPUTS, H).
        output_bias: Float32 (S, E, OUTPUTS).
        counts: For each stage, how many of the sites it asks, from the first on. By default, all.
    """

    descriptor: Descriptor
    sites: Array
    zooms: Array
    steps: Array
    weights: Array
    bias: Array
    output_weights: Array
    output_bias: Array
    counts: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        require_array("the experts' zooms", self.zooms, float, None)
        require_array("the experts' steps", self.steps, float, None)
        length = len(self.zooms) * self.descriptor.length
        require_array("the experts' weights", self.weights, np.int8, len(self.steps), None, length, None)
        stages, count, _, units = self.weights.shape
        require_array("the experts' landmarks", self.sites, np.int64, count)
        require(stages and count and units, "there are no experts")
        require_array("the experts' bias", self.bias, np.float32, stages, count, units)
        require_array("the experts' output weights", self.output_weights, np.float32, stages, count, OUTPUTS, units)
        require_array("the experts' output bias", self.output_bias, np.float32, stages, count, OUTPUTS)
        rising = all(0 < a <= b for a, b in pairwise((*self.counts, count)))
        require(rising and len(self.counts) in (0, stages), "the stages ask other experts than there are")

    @cached_property
    def packed(self) -> kernels.Networks:
        """All of it, as kernels take it."""
        weights, bias, heads = (pad(each, BLOCK_COLUMNS) for each in (self.weights, self.bias, self.output_weights))
        side, cells = self.descriptor.side, self.descriptor.cells
        counts = np.array(self.counts or [len(self.sites)] * len(self.steps), np.int64)
        return self.sites, self.steps, side, cells, self.zooms, weights, bias, heads, self.output_bias, counts

    def first(self, count: int) -> Self:
        """Only so many of the coarsest stages."""
        arrays = (each[:count] for each in (self.steps, self.weights, self.bias, self.output_weights, self.output_bias))
        steps, weights, bias, heads, head_bias = arrays
        own = self.descriptor, self.sites, self.zooms
        return type(self)(*own, steps, weights, bias, heads, head_bias, self.counts[:count])


class ExpertRun(NamedTuple):
    """The stages of experts from `first` to before `last`, in one kernel call. See `Runnable` and `Stage`."""

    experts: Experts
    first: int
    last: int
    reach: float
    stiffness: float

    def run(self, context: Context, estimate: Estimate) -> Estimate:
        """Move to the posterior of each stage's votes in turn."""
        pyramid, points = context.pyramid, estimate.points.copy()
        trust = NOTHING if context.weights is None else np.array(context.weights.points, float)
        trace, costs, precision, votes, claims, sharpness = kernels.run_experts(
            *(pyramid.pixels, pyramid.levels, context.shape.packed, self.experts.packed, self.first, self.last),
            *(self.stiffness, trust, *context.known(points), estimate.sharpness.reshape(-1, len(points)), points),
        )
        if context.steps is not None:
            context.steps.extend(map(Step, trace, costs.tolist()))
        return Estimate(points, precision, costs.item(-1), Votes(votes, claims), sharpness, estimate.support)


def quantise(weights: Array) -> tuple[Array, Array]:
    """(D, H) weights as int8, and the (H,) scale of each column."""
    scale = abs(weights).max(0).clip(min=1e-12) / 127
    return np.rint(weights / scale).astype(np.int8, order="C"), scale
