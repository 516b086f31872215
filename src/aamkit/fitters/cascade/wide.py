"""The wide search: a heatmap for each loose landmark, whose peaks are weighed jointly under the shape prior."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.component import component
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.fitters.cascade.deep import DeepNetwork
from aamkit.fitters.cascade.network import Network
from aamkit.fitters.loop import NOTHING, POSED, Context, Estimate
from aamkit.kernels import heatmaps
from aamkit.shape.model import Votes

# A deep network's peaks count for much on limbs, and for little on stiff objects, where the experts are more exact.
DEEP_STIFFNESSES = (0.03125, 0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)


@component("wide search")
@dataclass(frozen=True, eq=False)
class WideSearch:
    """A stage that looks for landmarks wherever the labels say that they can be. See `Runnable`.

    Attributes:
        network: Gives the heatmaps.
        sites: (E,) their landmarks.
        peaks: How many of each heatmap are weighed.
        stiffness: How many times less a peak counts than its spread says.
        coupling: How much the other points have to say in the choice of a peak; 0 takes the highest.
    """

    network: Network | DeepNetwork
    sites: Array
    peaks: int = 3
    stiffness: float = 0.5
    coupling: float = 0.5

    def __post_init__(self) -> None:
        require_array("the wide search's landmarks", self.sites, np.int64, None)
        require(len(self.sites) <= self.network.outputs and 0 < self.peaks <= 16, "the wide search has no such peaks")

    def require_landmarks(self, count: int) -> None:
        """Require that it suits a shape of so many landmarks."""
        require_indices("the wide search's landmarks", self.sites, count)

    def variants(self) -> list[Self | None]:
        """What held-out images choose among. A deep network stays, as the final one learns far more than a draft's."""
        if isinstance(self.network, DeepNetwork):
            return [replace(self, stiffness=stiffness) for stiffness in DEEP_STIFFNESSES]
        return [None, self]

    @property
    def reach(self) -> float:
        """It needs the pose, but not the limbs."""
        return POSED

    def run(self, context: Context, estimate: Estimate) -> Estimate:
        """Move to the posterior of each landmark's chosen peak. The peaks go on counting in the later stages."""
        region, points = self.network.region, estimate.points.copy()
        factor, shift = context.shape.pose(points)
        chances = self.network.chances(region.crop(context.pyramid, factor, shift))
        peaks = heatmaps.peaks(chances, region.rows, region.columns, len(self.sites), self.peaks)
        trust = NOTHING if context.weights is None else np.array(context.weights.points, float)
        cell, origin = factor * region.cell, shift + factor * complex(*region.origin)
        weighing, known = (self.stiffness, self.coupling, trust), context.known(points)
        votes, claims, support = heatmaps.choose(
            context.shape.packed, peaks, self.sites, cell, origin, *weighing, *known, points
        )
        if context.steps is not None:
            context.steps.append(Step(points, np.nan))
        return Estimate(points, standing=Votes(votes, claims), support=support)
