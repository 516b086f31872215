"""Running a cascade."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.fitters.cascade.stages import Coarse, Experts
from aamkit.fitters.protocol import LOOSE, Refined, Weights
from aamkit.kernels.posterior import fuse
from aamkit.shape.model import NO_VOTES, ShapeModel, Votes

# A stage of experts is skipped if the start is nearer than this many of its steps.
REACH = 2.0
STIFFNESSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)


@dataclass(frozen=True, eq=False)
class Cascade:
    """Coarse regressions, then stages of ever finer experts whose votes the shape posterior fuses.

    Attributes:
        shape: The prior over shapes.
        coarse: Applied in order.
        experts: Coarsest first.
        stiffness: How many times less the votes count than they claim.
    """

    shape: ShapeModel
    coarse: tuple[Coarse, ...]
    experts: tuple[Experts, ...]
    stiffness: float

    def __post_init__(self) -> None:
        counts = [len(stage.moves) / 2 for stage in self.coarse] + [len(stage.weights) for stage in self.experts]
        require(self.experts and set(counts) == {len(self.shape.mean)}, "the cascade's stages do not suit its shape")
        require(self.stiffness > 0, "the cascade's stiffness is not positive")

    @property
    def finest(self) -> float:
        return self.experts[-1].descriptor.step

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
        shape, points = self.shape, start.copy()
        mean, count = shape.mean, len(points)
        reach = spread / REACH
        if reach > self.experts[0].descriptor.step:
            for coarse in self.coarse:
                coarse.move(pyramid, mean, points)
                if steps is not None:
                    steps.append(Step(points.copy(), np.nan))

        votes, precision = Votes(np.empty((count, 2)), np.empty((count, 2, 2))), np.empty((count, 2, 2))
        passes = [stage for stage in self.experts if stage.descriptor.step <= reach] or self.experts[-1:]
        sharpness = np.empty((len(passes), count))
        for stage, row in zip(passes, sharpness, strict=True):
            cost = stage.vote(pyramid, mean, points, votes, row)
            if weights is not None:
                votes.precision[:] *= weights.points[:, None, None]
            wanted = precision if stage is passes[-1] else NO_VOTES.precision
            fuse(mean, shape.basis, shape.floor, *votes, self.stiffness, *(prior or NO_VOTES), points, wanted)
            if steps is not None:
                steps.append(Step(points.copy(), cost))
        # The doubts of all a landmark's experts foretell its error better than those of the finest alone.
        precision *= np.exp(sharpness.sum(0) / len(passes) - row)[:, None, None]
        return Refined(points, precision, cost)

    def variants(self) -> Iterator[Iterator[Self]]:
        yield (replace(self, stiffness=stiffness) for stiffness in STIFFNESSES)
        # Blurred images and rough labels have nothing to teach the finest stages.
        count = len(self.experts)
        yield (replace(self, experts=self.experts[:kept]) for kept in (count, count - count // 3))
