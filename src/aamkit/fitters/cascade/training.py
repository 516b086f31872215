"""The presets of the cascade, and training one."""

from dataclasses import dataclass

import numpy as np

from aamkit.core.errors import OptionError
from aamkit.core.types import Array
from aamkit.fitters.cascade.coarse import train_coarse
from aamkit.fitters.cascade.experts import train_experts
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.settings import CascadeSettings, ExpertSettings, settings_for
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels.pyramid import GAIN_Y
from aamkit.shape.model import POSE_DEVIATION, ShapeModel, pose_columns


@dataclass(frozen=True)
class CascadeOptions:
    """Options of `method="cascade"`.

    Attributes:
        settings: In place of the preset's.
    """

    settings: CascadeSettings | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.settings, CascadeSettings | None):
            raise OptionError(f"settings cannot be {self.settings!r}: give a CascadeSettings")


# For sets too small to hold images out.
UNTUNED_STIFFNESS = 4.0
# In choosing which landmarks get experts, an expert is taken to place its point to this share of the object's size.
VOTE_DEVIATION = 0.01


def telling_landmarks(shape: ShapeModel, count: int) -> Array:
    """At most `count` landmarks, in order. Each was the least certain one, given the votes of those chosen before."""
    if len(shape.mean) <= count:
        return np.arange(len(shape.mean), dtype=np.int64)
    basis, chosen = (
        np.hstack([POSE_DEVIATION * pose_columns(shape.mean), shape.deformations]),
        np.zeros(len(shape.mean), bool),
    )
    for _ in range(count):
        i = np.where(chosen, -1, np.square(basis).reshape(len(chosen), -1).sum(1)).argmax()
        chosen[i] = True
        for row in basis[2 * i : 2 * i + 2]:
            # Potter's square-root form of the update of a covariance by one measurement.
            deviation = np.sqrt(row @ row + VOTE_DEVIATION**2)
            basis -= np.outer(basis @ row, row) / (deviation * (deviation + VOTE_DEVIATION))
    return np.flatnonzero(chosen).astype(np.int64)


def _expert_steps(training: TrainingSet, settings: ExpertSettings) -> Array:
    """The step of each stage of experts, as a share of the object's size."""
    if isinstance(training.tuned, Cascade):
        return training.tuned.experts.steps
    pixel = np.median([1 / e.pyramid.levels[0, GAIN_Y] / training.shape.size(e.points) for e in training.examples])
    finest = max(settings.last_step, settings.least_pixels * pixel)
    return np.geomspace(max(settings.first_step, 3 * finest), finest, settings.stages)


def train_cascade(training: TrainingSet, options: CascadeOptions) -> Cascade:
    """Train the stages of a preset."""
    settings = options.settings or settings_for(training.preset, len(training.shape.mean))
    own = settings.experts
    coarse = train_coarse(training, settings.coarse)
    sites = telling_landmarks(training.shape, own.landmarks)
    experts = train_experts(training, own, sites, _expert_steps(training, own))
    stiffness = training.tuned.stiffness if isinstance(training.tuned, Cascade) else UNTUNED_STIFFNESS
    return Cascade(training.shape, coarse, experts, stiffness)
