"""Running a cascade."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_indices
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.fitters.cascade.stages import Coarse, Experts
from aamkit.fitters.protocol import ALL_TRUSTED, LOOSE, Refined, Weights
from aamkit.kernels.cascade import run_coarse, run_experts
from aamkit.shape.model import NO_VOTES, ShapeModel, Votes

# A stage of experts is skipped if the start is nearer than this many of its steps.
REACH = 2.0
STIFFNESSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)


@dataclass(frozen=True, eq=False)
class Cascade:
    """Coarse regressions, then stages of ever finer experts whose votes the shape posterior fuses.

    Attributes:
        shape: The prior over shapes.
        coarse: Bring a loose start near.
        experts: Place each landmark.
        stiffness: How many times less the votes count than they claim.
    """

    shape: ShapeModel
    coarse: Coarse
    experts: Experts
    stiffness: float

    def __post_init__(self) -> None:
        require(self.coarse.moves.shape[1] == self.shape.mean.size, "the cascade's stages do not suit its shape")
        require_indices("the experts' landmarks", self.experts.sites, len(self.shape.mean))
        require(self.stiffness > 0, "the cascade's stiffness is not positive")

    @property
    def finest(self) -> float:
        return float(self.experts.steps[-1])

    def refine(
        self,
        pyramid: Pyramid,
        start: Array,
        prior: Votes | None = None,
        weights: Weights | None = None,
        *,
        spread: float = LOOSE,
        steps: list[Step] | None = None,
    ) -> Refined:
        shape, coarse, experts, points = self.shape, self.coarse, self.experts, start.copy()
        first = sum(step > spread / REACH for step in experts.steps[:-1].tolist())
        if not first:
            side, cells = coarse.descriptor.side, coarse.descriptor.cells
            trace = run_coarse(
                *(pyramid.pixels, pyramid.levels, shape.mean, coarse.anchors, coarse.steps, side, cells),
                coarse.weights,
                coarse.bias,
                coarse.moves,
                points,
            )
            if steps is not None:
                steps += [Step(each, np.nan) for each in trace]
        trace, costs, precision = run_experts(
            *(pyramid.pixels, pyramid.levels, (shape.mean, shape.basis, shape.floor), experts.sites),
            *(experts.steps[first:], experts.descriptor.side, experts.descriptor.cells, experts.zooms),
            (experts.weights[first:], experts.bias[first:], experts.heads[first:]),
            self.stiffness,
            ALL_TRUSTED if weights is None else np.array(weights.points, float),
            ((prior or NO_VOTES).points, (prior or NO_VOTES).precision),
            points,
        )
        if steps is not None:
            steps += map(Step, trace, costs.tolist())
        return Refined(points, precision, float(costs[-1]))

    def variants(self) -> Iterator[Iterator[Self]]:
        yield (replace(self, stiffness=stiffness) for stiffness in STIFFNESSES)
        # Blurred images and rough labels have nothing to teach the finest stages.
        count = len(self.experts.steps)
        yield (replace(self, experts=self.experts.first(kept)) for kept in (count, count - count // 3))
