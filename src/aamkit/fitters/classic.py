"""What the four classic methods share: levels from coarse to fine, and a trial of several starts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.fitters.loop import LOOSE, Context, Estimate, Runnable, Stage, needed
from aamkit.fitters.protocol import TrainingSet
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import align, as_complex, as_points, bounding_box

# What held-out images choose from; of two that do equally well, the earlier. The last anchor holds at every level and
# keeps the start, so that no choice need end worse than it began.
STIFFNESSES, ANCHOR, FIRM_ANCHOR = (1.0, 2.0, 0.5, 4.0, 0.25), 0.06, 1e-4
# A start this near to the mean shape, as a share of its size, is the mean shape.
SHAPELESS = 0.005
CLUSTERING_ROUNDS = 10


@component("search settings")
@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """How a classic fitter weighs its evidence, and how it comes in from a loose start.

    Attributes:
        stiffness: Multiplies the weight of the shape prior.
        anchor: How far the object is believed to lie from a loose start, as a share of its size; None for anywhere.
        trial_levels: Starts compete over this many of the coarsest levels, and the anchor holds in those.
        trial_iterations: The most at each level of the competition.
        trial_modes: The shape modes that move in it.
        finalists: How many competitors go beyond the second level.
        penalty: The share by which a competitor's cost rises when it ends a little over LOOSE from the start.
    """

    stiffness: float = 1.0
    anchor: float | None = None
    trial_levels: int = 2
    trial_iterations: int = 6
    trial_modes: int = 28
    finalists: int = 5
    penalty: float = 0.02

    def __post_init__(self) -> None:
        require(min(self.stiffness, self.trial_levels, self.trial_modes, self.finalists) > 0, "the search is void")


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassicFitter(ABC):
    """A stage for each level of resolution.

    Attributes:
        shape: The prior.
        clusters: (C, L, 2) typical departures from the mean shape, each of which gives a further start.
        search: Partly chosen on held-out images.
    """

    shape: ShapeModel
    clusters: Array
    search: SearchSettings

    def __post_init__(self) -> None:
        require_array("the clusters of shapes", self.clusters, float, None, *self.shape.mean.shape)

    @abstractmethod
    def level_stages(self) -> list[Stage]:
        """A fresh stage for each level, the coarsest first."""

    def further_starts(self, pyramid: Pyramid, start: Array) -> list[Array]:
        """The mean shape at a start, moved to each cluster. A start with a shape of its own gets none."""
        factor, deviation = self.shape.deviation(start)
        if deviation @ deviation > len(start) * SHAPELESS**2:
            return []
        return list(start + as_points(factor * as_complex(self.clusters)))

    @cached_property
    def finest(self) -> float:
        """See `Fitter`."""
        return self.level_stages()[-1].step

    @cached_property
    def trial_shape(self) -> ShapeModel:
        """The prior under which starts compete."""
        return self.shape.truncated(self.search.trial_modes)

    def stages(self, spread: float, fused: bool) -> Sequence[Runnable]:
        """See `Schedule`."""
        stages = self.level_stages()
        if len(some := needed(stages, spread)) < len(stages):
            return some
        return [Trial(self, stages[: self.search.trial_levels]), *stages[self.search.trial_levels :]]

    def variants(self) -> Iterator[Iterator[Self]]:
        """See `Fitter`."""
        firm = replace(self.search, anchor=FIRM_ANCHOR, trial_levels=len(self.level_stages()), trial_iterations=1)
        yield (replace(self, search=search) for search in (self.search, replace(self.search, anchor=ANCHOR), firm))
        yield (replace(self, search=replace(self.search, stiffness=stiffness)) for stiffness in STIFFNESSES)


class Trial(NamedTuple):
    """A fitter's coarsest stages. They run briefly from each of its starts, and the best one goes on."""

    fitter: ClassicFitter
    stages: list[Stage]

    @property
    def reach(self) -> float:
        """See `Runnable`."""
        return self.stages[0].reach

    def run(self, context: Context, estimate: Estimate) -> Estimate:
        """See `Runnable`."""
        start, stages, anchor = estimate.points, self.stages, self.fitter.search.anchor
        if anchor:
            # The landmarks of a start err together, so each vote has its share of the whole belief.
            belief = Votes.round(start, anchor * context.shape.size(start) * math.sqrt(len(start)))
            context = context._replace(fixed=Votes.together([context.fixed, belief]))
        if others := self.fitter.further_starts(context.pyramid, start):
            trail = self._winner(context, [start, *others])
            estimate, stages = estimate._replace(points=trail[-1].points), stages[-1:]
            if context.steps is not None:
                context.steps.extend(trail)
        for stage in stages:
            estimate = stage.run(context, estimate)
        return estimate

    def _winner(self, context: Context, starts: list[Array]) -> list[Step]:
        """The steps of the best start. Only the finalists go beyond the second level."""
        search, trails = self.fitter.search, [[Step(start, math.nan)] for start in starts]
        for level in range(len(self.stages)):
            for trail in trails:
                stage = self.fitter.level_stages()[level]
                brief = replace(stage, iterations=min(stage.iterations, search.trial_iterations))
                brief.run(context._replace(shape=self.fitter.trial_shape, steps=trail), Estimate(trail[-1].points))
            trails.sort(key=lambda trail: self._cost(trail, starts[0]))
            trails = trails[: search.finalists] if level else trails
        return trails[0][1:]

    def _cost(self, trail: list[Step], start: Array) -> float:
        points, cost = trail[-1]
        away = np.square(points - start).sum(1).mean() / ((LOOSE * self.fitter.shape.size(start)) ** 2 + 1e-30)
        return cost * (1 + self.fitter.search.penalty * math.log1p(away))


def tuned_search(training: TrainingSet, trial_levels: int = 2) -> SearchSettings:
    """The settings that held-out images chose, or else those to start from."""
    tuned = training.tuned
    return tuned.search if isinstance(tuned, ClassicFitter) else SearchSettings(trial_levels=trial_levels)


def train_clusters(training: TrainingSet, most: int = 4, least_apart: float = 0.05) -> Array:
    """(C, L, 2) k-means centres of the moves from the mean shape in an example's box to the example.

    They are in the mean's frame. One within `least_apart` of the mean or of another is left out.
    """
    shape = training.shape
    upright = [align(example.points, shape.mean) for example in training.examples]
    placed = [(points, shape.place(bounding_box(points))) for points in upright]
    moves = np.array([(points - start).ravel() / shape.size(start) for points, start in placed])
    order = np.argsort(moves @ shape.modes[:1].sum(0).ravel())
    centres = np.array([moves[part].mean(0) for part in np.array_split(order, min(most, len(moves)))])
    for _ in range(CLUSTERING_ROUNDS):
        nearest = np.square(moves[:, None] - centres).sum(2).argmin(1)
        centres = np.array([moves[nearest == k].mean(0) for k in np.unique(nearest)])
    kept = [np.zeros(shape.mean.size)]
    for centre in sorted(centres, key=lambda centre: -np.square(centre).sum()):
        if np.square(centre - kept).sum(1).min() > len(shape.mean) * least_apart**2:
            kept.append(centre)
    return np.array(kept)[1:].reshape(len(kept) - 1, *shape.mean.shape)
