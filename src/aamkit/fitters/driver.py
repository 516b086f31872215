"""The coarse-to-fine loop of the classic methods: look at the image, vote, move to the most likely shape."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from aamkit.core.checks import require
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.fitters.protocol import Refined
from aamkit.kernels.descent import move
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import padded
from aamkit.shape.model import NO_VOTES, ShapeModel, Votes

Look: TypeAlias = Callable[[Array], tuple[Votes, float]]
"""From (L, 2) points, where the image says that they belong, and the cost of where they are."""
Stiff = TypeVar("Stiff", bound=Any)

# A stage ends once the points move, in the root mean square, by less than this share of its step.
SETTLED = 0.06
# A move of more than this share of the object's size comes from votes that say nothing, and is not made.
WILDEST = 1.0
# Several starts compete over this many of the coarsest levels, briefly and with only the leading shape modes.
HEAT_LEVELS, HEAT_ITERATIONS = 2, 6
# The first columns of a shape model's basis are its pose.
POSE_COLUMNS = 4
# The multiples of a method's usual stiffness that held-out images choose from.
STIFFNESS_FACTORS = (0.5, 1.0, 2.0, 4.0)


class Stage(NamedTuple):
    """One scale of a fit.

    Attributes:
        look: The method.
        step: The spacing at which it samples the image, as a share of the object's size.
        iterations: The most.
        stiffness: How many times less its votes count than they say.
        shares: The shares of each move to try until the cost falls; the stage ends if none does. With none, every move
            is taken whole.
        limit: Brings the most likely shape within bounds.
    """

    look: Look
    step: float
    iterations: int
    stiffness: float
    shares: tuple[float, ...] = ()
    limit: Callable[[Array], Array] = np.asarray


def coarse_to_fine(
    shape: ShapeModel,
    stage_at: Callable[[int], Stage],
    reaches: Sequence[float],
    starts: Callable[[], Sequence[Array]],
    start: Array,
    prior: Votes | None,
    spread: float,
    steps: list[Step] | None,
) -> Refined:
    """Fit through the levels of a method, from the finest that reaches as far as `spread`.

    Args:
        shape: The prior over shapes.
        stage_at: Makes a fresh stage for a level, counted from the coarsest.
        reaches: From how far each level comes in, as a share of the object's size.
        starts: Further starts, which are tried only by a fit that needs the coarsest level.
        start, prior, spread, steps: As for `Fitter.refine`.
    """
    first = max((level for level, reach in enumerate(reaches) if reach >= spread), default=0)
    known = prior or NO_VOTES
    whole = start.shape == shape.mean.shape and len(known.points) == len(known.precision) in (0, len(start))
    require(whole, "the start or the prior is not one point for each of the model's landmarks")
    if first == 0 and (others := starts()):
        heat = range(min(HEAT_LEVELS, len(reaches)))
        leading = np.ascontiguousarray(shape.basis[:, :BLOCK_COLUMNS])
        trails = [[Step(each, math.inf)] for each in (start, *others)]
        for trail in trails:
            for stage in map(stage_at, heat):
                _descend(
                    shape, leading, stage._replace(iterations=min(stage.iterations, HEAT_ITERATIONS)), known, trail
                )
        first, trail = heat[-1], min(trails, key=lambda trail: trail[-1].cost)
    else:
        trail = [Step(start, math.inf)]
    for stage in map(stage_at, range(first, len(reaches))):
        votes = _descend(shape, shape.basis, stage if spread else stage._replace(iterations=1), known, trail)
    if steps is not None:
        steps.extend(trail[1:])
    points, cost = trail[-1]
    return Refined(points, shape.posterior(points, votes, prior, stage.stiffness).precision, cost)


def _descend(shape: ShapeModel, basis: Array, stage: Stage, known: Votes, trail: list[Step]) -> Votes:
    """Extend a trail by the start and the iterations of a stage, and give the votes at its end."""
    points = trail[-1].points
    votes, cost = stage.look(points)
    trail.append(Step(points, cost))
    for _ in range(stage.iterations):
        target, moved = move(shape.mean, basis, shape.floor, points, *votes, 1 / stage.stiffness, *known)
        better = _search(stage, points, stage.limit(target), cost, known) if moved < WILDEST else None
        if better is None:
            break
        points, votes, cost = better
        trail.append(Step(points, cost))
        if moved < SETTLED * stage.step:
            break
    return votes


def _search(stage: Stage, points: Array, target: Array, cost: float, known: Votes) -> tuple[Array, Votes, float] | None:
    """The first of the stage's shares of a move that lowers the cost, with the votes and the cost there.

    The cost knows nothing of a prior, so a move towards that is taken whole.
    """
    if not stage.shares or (len(known.points) and _strain(known, target) < _strain(known, points)):
        return target, *stage.look(target)
    for share in stage.shares:
        trial = points + share * (target - points)
        votes, lower = stage.look(trial)
        if lower < cost:
            return trial, votes, lower
    return None


def _strain(known: Votes, points: Array) -> float:
    away = points - known.points
    return float(np.nansum(away[:, :, None] * known.precision * away[:, None]))


def limited(shape: ShapeModel, count: int) -> ShapeModel:
    """A shape model whose prior has only its pose and its `count` leading modes."""
    basis = shape.basis[:, : padded(POSE_COLUMNS + count, BLOCK_COLUMNS)].copy()
    basis[:, POSE_COLUMNS + count :] = 0
    return replace(shape, modes=shape.modes[:count], variances=shape.variances[:count], basis=basis)


def stiffnesses(fitter: Stiff) -> Iterator[Iterator[Stiff]]:
    """The `variants` of a fitter whose one setting to tune is its `stiffness`."""
    yield (replace(fitter, stiffness=factor) for factor in STIFFNESS_FACTORS)
