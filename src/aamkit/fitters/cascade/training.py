"""The presets of the cascade, and training one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from os import PathLike
from typing import Any

import numpy as np

from aamkit.core.errors import OptionError
from aamkit.core.threads import in_threads
from aamkit.core.types import Array, PathName
from aamkit.fitters.cascade.coarse import train_coarse
from aamkit.fitters.cascade.deep import DeepNetwork, check_trainable
from aamkit.fitters.cascade.experts import train_experts
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.network import Network, train_network
from aamkit.fitters.cascade.settings import (
    PRESETS,
    CascadeSettings,
    DeepSettings,
    ExpertSettings,
    WideSettings,
    settings_for,
)
from aamkit.fitters.cascade.wide import WideSearch
from aamkit.fitters.protocol import MANY_LANDMARKS, Preset, TrainingSet
from aamkit.kernels.convolution import CHANNELS
from aamkit.kernels.pyramid import GAIN_Y
from aamkit.shape.model import POSE_DEVIATION, ShapeModel, pose_columns


@dataclass(frozen=True)
class CascadeOptions:
    """Options of `method="cascade"`.

    Attributes:
        settings: In place of the preset's.
        weights: For the preset deep, those to start from: a folder, or a name on the model hub.
    """

    settings: CascadeSettings | None = None
    weights: PathName | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.settings, CascadeSettings | None):
            raise OptionError(f"settings cannot be {self.settings!r}: give a CascadeSettings")
        if not isinstance(self.weights, str | PathLike | None):
            raise OptionError(f"weights cannot be {self.weights!r}: give a folder, or a name on the model hub")

    def check(self, preset: Preset) -> None:
        """Refuse, before any work is done, what training with this preset could not use."""
        if isinstance(wide := self._weighted(self.settings or PRESETS[preset]).wide, DeepSettings):
            check_trainable(wide)

    def settings_for(self, preset: Preset, shape: ShapeModel) -> CascadeSettings:
        """These settings, or else the preset's."""
        return self._weighted(self.settings or settings_for(preset, len(shape.mean)))

    def _weighted(self, settings: CascadeSettings) -> CascadeSettings:
        if self.weights is None:
            return settings
        if not isinstance(settings.wide, DeepSettings):
            raise OptionError("weights apply to the preset deep: choose that, or leave them out")
        return replace(settings, wide=replace(settings.wide, weights=self.weights))


# For sets too small to hold images out.
UNTUNED_STIFFNESS = 4.0
# On up to so many examples, experts that train for longer claim more than they gain, and must count for less.
# That is not so beside a wide search, whose votes grow as sure as theirs.
LEARNED_BY_HEART = 500
# In choosing which landmarks get experts, an expert is taken to place its point to this share of the object's size.
VOTE_DEVIATION = 0.01
# About this share of the training goes on the wide search, where there is one.
WIDE_SHARE = 0.75


def telling_landmarks(shape: ShapeModel, count: int) -> Array:
    """At most `count` landmarks. Each is the least certain one, given the votes of those before it."""
    basis, chosen = np.hstack([POSE_DEVIATION * pose_columns(shape.mean), shape.deformations]), list[int]()
    for _ in range(min(count, len(shape.mean))):
        variances = np.square(basis).reshape(len(shape.mean), -1).sum(1)
        variances[chosen] = -1
        chosen.append(i := int(variances.argmax()))
        for row in basis[2 * i : 2 * i + 2]:
            # Potter's square-root form of the update of a covariance by one measurement.
            deviation = np.sqrt(row @ row + VOTE_DEVIATION**2)
            basis -= np.outer(basis @ row, row) / (deviation * (deviation + VOTE_DEVIATION))
    return np.array(chosen, np.int64)


def _expert_steps(training: TrainingSet, settings: ExpertSettings) -> Array:
    """The step of each stage of experts, as a share of the object's size."""
    if isinstance(training.tuned, Cascade):
        return training.tuned.experts.steps
    pixel = np.median([1 / e.pyramid.levels[0, GAIN_Y] / training.shape.size(e.points) for e in training.examples])
    finest = max(settings.last_step, settings.least_pixels * pixel)
    steps = np.geomspace(max(settings.first_step, 3 * finest), finest, settings.stages)
    return np.append(steps, settings.extra_step) if settings.extra_step > settings.least_pixels * pixel else steps


def train_wide(training: TrainingSet, settings: WideSettings, draft: WideSearch | None = None) -> WideSearch:
    """A wide search for the landmarks that say most about the rest. It goes on from a draft's, if there is one."""
    count = MANY_LANDMARKS if isinstance(settings, DeepSettings) else CHANNELS
    sites, earlier = (draft.sites, draft.network) if draft else (telling_landmarks(training.shape, count), None)
    network: Network | DeepNetwork
    if isinstance(settings, DeepSettings):
        from aamkit.fitters.cascade.deep_training import train_deep_network

        network = train_deep_network(training, settings, sites, earlier if isinstance(earlier, DeepNetwork) else None)
    else:
        network = train_network(training, settings, sites, earlier if isinstance(earlier, Network) else None)
    return replace(draft, network=network) if draft else WideSearch(network, sites, coupling=settings.coupling)


def train_cascade(training: TrainingSet, options: CascadeOptions) -> Cascade:
    """Train the stages of a preset. There is a wide search if it is a deep one, or if the tuned draft has one."""
    settings = options.settings_for(training.preset, training.shape)
    tuned, own, wide = training.tuned if isinstance(training.tuned, Cascade) else None, settings.experts, None
    draft = tuned.wide if tuned else None
    if settings.wide and (draft or isinstance(settings.wide, DeepSettings)):
        report = training.progress
        first = replace(training, progress=lambda done: report(WIDE_SHARE * done))
        training = replace(training, progress=lambda done: report(WIDE_SHARE + (1 - WIDE_SHARE) * done))
        wide = train_wide(first, settings.wide, draft)
    sites = telling_landmarks(training.shape, own.landmarks)
    tasks: list[Callable[[], Any]] = [
        partial(train_coarse, training, settings.coarse),
        partial(train_experts, training, own, sites, _expert_steps(training, own)),
    ]
    coarse, experts = in_threads(call, tasks, training.jobs)
    longer = training.effort / training.tuned_effort if len(training.examples) <= LEARNED_BY_HEART and not wide else 1.0
    stiffness = tuned.stiffness * longer**0.5 if tuned else UNTUNED_STIFFNESS
    return Cascade(training.shape, coarse, experts, stiffness, wide)
