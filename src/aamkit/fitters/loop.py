"""The one loop of every fit: a stage looks at the image and votes, and the points move to the shape posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.shape.model import NO_VOTES, ShapeModel, Votes

# How far off a start may be, as a share of the object's size: one made from a loose box, and one whose pose is right
# but whose limbs may be anywhere.
LOOSE, POSED = 0.1, 0.08
# A stage ends once the points move, in the root mean square, by less than this share of its step.
SETTLED = 0.06
# A move of more than this share of the object's size comes from votes that say nothing, and is not made.
WILDEST = 1.0
NOTHING = np.empty(0)


class Weights(NamedTuple):
    """How far to trust each part of the image, from 0 (hidden) to 1.

    Attributes:
        points: (L,) for the surroundings of each landmark.
        pixels: For each pixel of the patch of the model's appearance.
    """

    points: Array
    pixels: Array


class Estimate(NamedTuple):
    """What each stage hands to the next, and the loop's result.

    Attributes:
        points: (L, 2) pixels.
        precision: (L, 2, 2) inverse covariance of each point, right up to a factor that calibration finds. Only the
            loop's result is sure to have it.
        cost: Positive, and lower for a better fit. It does not depend on the object's size or contrast.
        votes: What the image alone said in the last stage, weighted as it counted there.
        sharpness: (S, L) the logarithm of the precision, in steps, of each of the S stages of experts that ran.
        support: (L,) the wide search's probability for the place that it chose, if it ran; NaN for points that it
            does not look for.
        standing: An earlier stage's votes that go on counting.
    """

    points: Array
    precision: Array = NOTHING
    cost: float = math.inf
    votes: Votes = NO_VOTES
    sharpness: Array = NOTHING
    support: Array = NOTHING
    standing: Votes = NO_VOTES


Look: TypeAlias = Callable[[Pyramid, Array, Weights | None], tuple[Votes, float]]
"""From an image, (L, 2) points and what is hidden: where the points belong, and the cost of where they are."""


class Context(NamedTuple):
    """What all the stages of one fit share.

    Attributes:
        shape: The prior.
        pyramid: The image.
        weights: What is hidden.
        fixed: The votes that do not depend on where the points are.
        cues: The stages that vote beside the fitter's own.
        steps: A list to which each iteration is appended.
    """

    shape: ShapeModel
    pyramid: Pyramid
    weights: Weights | None
    fixed: Votes
    cues: Sequence["Stage"]
    steps: list[Step] | None

    def known(self, points: Array) -> Votes:
        """What is known of the points besides the running stage's own votes."""
        if not self.cues:
            return self.fixed
        return Votes.together([self.fixed, *(cue.vote(self, points)[0] for cue in self.cues)])


class Runnable(Protocol):
    """A `Stage`, or several that are fused into one kernel for speed."""

    @property
    def reach(self) -> float:
        """From how far off it comes in, as a share of the object's size."""

    def run(self, context: Context, estimate: Estimate) -> Estimate:
        """Vote and move to the posterior, once or more."""


@dataclass(frozen=True, slots=True)
class Stage:
    """Anything that knows something of where the points are.

    Attributes:
        look: Gives its votes.
        reach: From how far off it comes in, as a share of the object's size.
        step: The spacing at which it samples the image, likewise. It has settled when it moves far less.
        iterations: The most.
        stiffness: How many times less its votes count than they say, as their errors are correlated.
        shares: The shares of each move to try until the cost falls; the stage ends if none does. With none, every move
            is taken whole.
        limit: Brings the most likely shape within bounds.

    Example:
        >>> label = labels[0]
        >>> def look(pyramid, points, weights):
        ...     return aamkit.Votes.round(label.points, 0.1), 0.0
        >>> blank = model.pyramid(np.zeros((256, 256), np.uint8))
        >>> estimate = model.refine(blank, label.points + 5, [aamkit.Stage(look)])
        >>> bool(abs(estimate.points - label.points).mean() < 0.5)
        True
    """

    look: Look
    reach: float = math.inf
    step: float = 0.0
    iterations: int = 1
    stiffness: float = 1.0
    shares: tuple[float, ...] = ()
    limit: Callable[[Array], Array] = np.asarray

    def vote(self, context: Context, points: Array) -> tuple[Votes, float]:
        """Its votes at these points, weighted as they count, and its cost."""
        votes, cost = self.look(context.pyramid, points, context.weights)
        return Votes(votes.points, votes.precision / self.stiffness), cost

    def run(self, context: Context, estimate: Estimate) -> Estimate:
        """See `Runnable`."""
        points, trail = estimate.points, [] if context.steps is None else context.steps
        votes, cost = self.vote(context, points)
        trail.append(Step(points, cost))
        for _ in range(self.iterations):
            known = context.known(points)
            target, moved = context.shape.mode(points, votes, known)
            better = self._search(context, points, self.limit(target), cost, known) if moved < WILDEST else None
            if better is None:
                break
            points, votes, cost = better
            trail.append(Step(points, cost))
            if moved < SETTLED * self.step:
                break
        return estimate._replace(points=points, precision=NOTHING, cost=cost, votes=votes)

    def _search(
        self, context: Context, points: Array, target: Array, cost: float, known: Votes
    ) -> tuple[Array, Votes, float] | None:
        """The first of the shares of a move that lowers the cost, with the votes and the cost there.

        The cost knows nothing of other evidence, so a move towards that is taken whole.
        """
        if not self.shares or (len(known.points) and known.distance(target) < known.distance(points)):
            return target, *self.vote(context, target)
        for share in self.shares:
            trial = points + share * (target - points)
            votes, lower = self.vote(context, trial)
            if lower < cost:
                return trial, votes, lower
        return None


class Schedule(Protocol):
    """What the loop needs of a fitter."""

    @property
    def shape(self) -> ShapeModel:
        """The prior."""

    def stages(self, spread: float, fused: bool) -> Sequence[Runnable]:
        """Its stages from coarse to fine, cut by `needed`. Unless `fused`, each takes part in one scale only."""


Some = TypeVar("Some", bound=Runnable)


def needed(stages: Sequence[Some], spread: float) -> Sequence[Some]:
    """The stages from the finest one that reaches as far as `spread`."""
    return stages[max((i for i, stage in enumerate(stages) if stage.reach >= spread), default=0) :]


def refine(
    fitter: Schedule,
    pyramid: Pyramid,
    start: Array,
    cues: Sequence[Stage | Votes] = (),
    weights: Weights | None = None,
    *,
    spread: float = LOOSE,
    steps: list[Step] | None = None,
) -> Estimate:
    """Run a fitter's stages from a start.

    Args:
        fitter: Any.
        pyramid: The image.
        start: (L, 2) float64, C-contiguous, with no point missing.
        cues: Further evidence, which enters each posterior beside the fitter's own votes. Votes, such as a prediction
            or pins, count throughout. A stage joins in from the fitter's first stage that reaches no farther than it
            does, and always in the last.
        weights: What is hidden.
        spread: How far off the start may be, as a share of the object's size. Coarser stages are skipped.
        steps: A list to which each iteration is appended.
    """
    shape, moving = fitter.shape, [cue for cue in cues if isinstance(cue, Stage)]
    fixed = Votes.together([cue for cue in cues if isinstance(cue, Votes)])
    whole = start.shape == shape.mean.shape and len(fixed.points) == len(fixed.precision)
    require(whole and not len(fixed.points) % len(start), "the start or a cue is not one point for each landmark")
    context, stages = Context(shape, pyramid, weights, fixed, (), steps), fitter.stages(spread, not moving)
    estimate = Estimate(start)
    for stage in stages:
        if moving:
            context = context._replace(cues=[c for c in moving if c.reach >= stage.reach or stage is stages[-1]])
        estimate = stage.run(context, estimate)
        if len(estimate.standing.points):
            context = context._replace(fixed=Votes.together([fixed, estimate.standing]))
    if len(estimate.precision):
        return estimate
    posterior = shape.posterior(estimate.points, estimate.votes, context.known(estimate.points))
    return estimate._replace(precision=posterior.precision)
