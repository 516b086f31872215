"""The presets of the cascade, and training one."""

from dataclasses import dataclass, replace

import numpy as np

from aamkit.core.types import Array
from aamkit.fitters.cascade.coarse import train_coarse
from aamkit.fitters.cascade.experts import Course, train_experts
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.stages import Descriptor
from aamkit.fitters.protocol import MANY_LANDMARKS, Preset, TrainingSet
from aamkit.kernels.experts import BATCH
from aamkit.kernels.pyramid import GAIN_Y
from aamkit.kernels.simd import padded
from aamkit.shape.model import POSE_DEVIATION, ShapeModel, pose_columns


@dataclass(frozen=True)
class CascadeOptions:
    """The cascade has no options besides the preset."""


@dataclass(frozen=True)
class Plan:
    """What a preset trains. Steps are given as how many of them the object's size is.

    Attributes:
        coarse: The step of each coarse stage.
        starts: How many starts those learn from.
        experts: The steps of the first and the last stage of experts, and the number of stages.
        side: Of the experts' grid.
        zooms: The multiples of its step at which an expert looks.
        units: In an expert's hidden layer.
        views: The least and the most that an expert learns from.
        epochs: How often it sees each.
        sites: The most landmarks that get experts. The rest follow them through the shape model.
    """

    coarse: tuple[int, ...]
    starts: int
    experts: tuple[int, int, int]
    side: int
    zooms: tuple[float, ...]
    units: int
    views: tuple[int, int]
    epochs: int = 4
    sites: int = MANY_LANDMARKS


PLANS: dict[Preset, Plan] = {
    "fast": Plan((20, 28, 40), 2000, (50, 200, 4), 14, (1.0,), 32, (3200, 14000)),
    "default": Plan((20, 26, 34, 45), 4000, (42, 290, 7), 18, (1.0, 2.0), 32, (4800, 24000)),
    "accurate": Plan((18, 22, 27, 33, 40, 48), 12000, (34, 290, 12), 18, (1.0, 2.0, 4.0), 64, (8000, 64000)),
}
# On dense outlines neighbours give each other context. Experts with one view then do better, in a smaller file.
DENSE_PLANS: dict[Preset, Plan] = {
    "fast": replace(PLANS["fast"], sites=96),
    "default": Plan(PLANS["default"].coarse, 4000, (50, 380, 11), 22, (1.0,), 32, (7200, 24000), 5, 96),
    "accurate": Plan(PLANS["accurate"].coarse, 12000, (40, 380, 18), 22, (1.0,), 64, (12000, 32000), 4, 192),
}
COARSE, EXPERT_CELLS = Descriptor(14, 3), 4
# For sets too small to hold images out.
UNTUNED_STIFFNESS = 4.0
# An expert gets this many views of each example. Fewer experts than the second number share the views of that many.
VIEWS_PER_EXAMPLE, FEW_EXPERTS = 32, 14
# Views are spliced for up to this many examples, or more where few experts share the views. Larger sets lose by it.
FEW_EXAMPLES = 50
# A draft learns from this share of the views and starts.
DRAFT_SHARE = 0.4
# Steps finer than this many pixels of a typical example see nothing new.
LEAST_PIXELS = 0.45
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


def _expert_steps(training: TrainingSet, plan: Plan) -> Array:
    """The step of each stage of experts, as a share of the object's size."""
    first, last, count = plan.experts
    if isinstance(training.tuned, Cascade):
        return training.tuned.experts.steps
    pixel = np.median([1 / e.pyramid.levels[0, GAIN_Y] / training.shape.size(e.points) for e in training.examples])
    finest = max(1 / last, LEAST_PIXELS * pixel)
    return np.geomspace(max(1 / first, 3 * finest), finest, count)


def train_cascade(training: TrainingSet, options: CascadeOptions) -> Cascade:
    """Train the stages of the training set's preset."""
    plan = (DENSE_PLANS if len(training.shape.mean) > MANY_LANDMARKS else PLANS)[training.preset]
    share = DRAFT_SHARE if training.draft else 1.0
    coarse = train_coarse(training, COARSE, 1 / np.array(plan.coarse), round(share * plan.starts))

    wanted = max(VIEWS_PER_EXAMPLE * len(training.examples), plan.views[0] * FEW_EXPERTS / len(training.shape.mean))
    views, steps = int(np.clip(wanted, *plan.views)), _expert_steps(training, plan)
    spliced = len(training.examples) * plan.views[0] <= FEW_EXAMPLES * views
    course = Course(plan.units, padded(int(views * share), BATCH), plan.epochs, spliced)
    sites = telling_landmarks(training.shape, plan.sites)
    experts = train_experts(training, Descriptor(plan.side, EXPERT_CELLS), sites, np.array(plan.zooms), steps, course)
    stiffness = training.tuned.stiffness if isinstance(training.tuned, Cascade) else UNTUNED_STIFFNESS
    return Cascade(training.shape, coarse, experts, stiffness)
