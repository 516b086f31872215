"""Giving the drafts a wide search, where their held-out fits show that one could gain."""

from dataclasses import replace
from functools import partial

from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.settings import DeepSettings, WideSettings
from aamkit.fitters.cascade.training import CascadeOptions, train_wide
from aamkit.fitters.protocol import TrainingSet
from aamkit.training.heldout import Fold, headroom
from aamkit.training.progress import Steps

# The drafts' wide searches take about this share of the time that training takes without them.
WEIGHT = 0.4


def widened(folds: list[Fold], trainings: list[TrainingSet], options: object, steps: Steps) -> list[Fold]:
    """The folds, whose drafts were trained from `trainings` with a method's options. Tuning may drop it again."""
    first = trainings[0]
    settings = options.settings_for(first.preset, first.shape).wide if isinstance(options, CascadeOptions) else None
    if (
        settings is None
        or isinstance(settings, DeepSettings)
        or headroom(folds, first.turn, first.seed) < settings.headroom
    ):
        return folds
    steps.make_room(WEIGHT)
    own = [replace(each, progress=steps.begin("Learning a wide search", WEIGHT / len(folds))) for each in trainings]
    return steps.together([partial(_widen, *pair, settings) for pair in zip(folds, own, strict=True)])


def _widen(fold: Fold, training: TrainingSet, settings: WideSettings) -> Fold:
    fitter = fold.draft.fitter
    assert isinstance(fitter, Cascade)
    return fold._replace(draft=replace(fold.draft, fitter=replace(fitter, wide=train_wide(training, settings))))
