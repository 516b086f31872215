"""Running a cascade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aamkit.core.checks import require, require_indices
from aamkit.core.component import component
from aamkit.fitters.cascade.stages import Coarse, ExpertRun, Experts
from aamkit.fitters.cascade.wide import WideSearch
from aamkit.fitters.loop import POSED, Runnable, needed
from aamkit.shape.model import ShapeModel

# A stage of experts comes in from this many of its steps away.
REACH = 2.75
# For a draft. With less, a stray vote can carry its point away, which few held-out images seldom show.
STIFFNESSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
# The wide search's peaks hold such a point.
WIDE_STIFFNESSES = (*STIFFNESSES, 0.25)


@component("cascade")
@dataclass(frozen=True, eq=False)
class Cascade:
    """Coarse regressions, then stages of ever finer experts whose votes the shape posterior fuses.

    Attributes:
        shape: The prior over shapes.
        coarse: Bring a loose start near.
        experts: Place each landmark.
        stiffness: How many times less the votes count than they claim.
        wide: Looks for loose landmarks before the experts do.
    """

    shape: ShapeModel
    coarse: Coarse
    experts: Experts
    stiffness: float
    wide: WideSearch | None = None

    def __post_init__(self) -> None:
        require(self.coarse.moves.shape[1] == self.shape.mean.size, "the cascade's stages do not suit its shape")
        require_indices("the experts' landmarks", self.experts.sites, len(self.shape.mean))
        if self.wide:
            self.wide.require_landmarks(len(self.shape.mean))
        require(self.stiffness > 0, "the cascade's stiffness is not positive")

    @property
    def finest(self) -> float:
        return float(self.experts.steps[-1])

    @cached_property
    def _stages(self) -> list[Runnable]:
        reaches = np.minimum(REACH * self.experts.steps, 0.9 * POSED).tolist()
        runs = [ExpertRun(self.experts, k, k + 1, reach, self.stiffness) for k, reach in enumerate(reaches)]
        return [self.coarse, *([self.wide] if self.wide else []), *runs]

    def stages(self, spread: float, fused: bool) -> Sequence[Runnable]:
        """See `Schedule`."""
        stages = needed(self._stages, spread)
        if fused:
            at, run = next((i, stage) for i, stage in enumerate(stages) if isinstance(stage, ExpertRun))
            return [*stages[:at], run._replace(last=len(self.experts.steps))]
        return stages

    def variants(self) -> Iterator[Iterator[Self]]:
        # A stiff prior hides what the wide search gains, so the stiffness is chosen before it as well as after.
        yield (
            replace(self, stiffness=stiffness) for stiffness in (WIDE_STIFFNESSES if self.wide else [self.stiffness])
        )
        yield (replace(self, wide=wide) for wide in (self.wide.variants() if self.wide else [None]))
        yield (replace(self, stiffness=stiffness) for stiffness in (WIDE_STIFFNESSES if self.wide else STIFFNESSES))
        # Blurred images and rough labels have nothing to teach the finest stages.
        count = len(self.experts.steps)
        yield (replace(self, experts=self.experts.first(kept)) for kept in (count, count - count // 3))
