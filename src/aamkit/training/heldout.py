"""The held-out pass: draft models fit examples that they have not seen, which decides the fitter's settings."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import TypeAlias

import numpy as np

from aamkit.appearance.example import Example
from aamkit.core.errors import OptionError
from aamkit.core.labels import Labels
from aamkit.core.types import Array
from aamkit.fitters import AnyFitter
from aamkit.fitters.augmentation import loose_start
from aamkit.fitters.loop import refine
from aamkit.fitters.protocol import Fitter
from aamkit.model import Model

# Without the user's groups, neighbours in the file are taken for one subject, and the file is cut into this many runs.
RUNS = 12
# A draft is trained without one part in this many. Drafts are made until enough examples have been held out.
PARTS, ENOUGH_HELD, MOST_DRAFTS = 4, 32, 3
# Fewer examples than this leave too little to train a draft on.
LEAST_EXAMPLES = 6
MOST_HELD = 120
# In choosing settings, an error counts up to this share of the object's size, so that one failure does not decide.
ERROR_CAP = 0.08

Fold: TypeAlias = tuple[Model, list[Example]]
"""A draft model, and examples that it has not seen."""


def number_groups(labels: Labels, groups: Sequence[Hashable] | None = None, runs: int = RUNS) -> Array:
    """(N,) group numbers from 0: the user's groups, or else runs of neighbouring images."""
    if groups is not None and len(groups) != len(labels):
        raise OptionError(f"there are {len(groups)} groups for {len(labels)} labels: give one for each label")
    if groups is None:
        images = {id(label): i for i, objects in enumerate(labels.by_image().values()) for label in objects}
        total = max(images.values()) + 1
        groups = [images[id(label)] * runs // total for label in labels]
    numbers = {group: i for i, group in enumerate(dict.fromkeys(groups))}
    return np.array([numbers[group] for group in groups])


def parts_to_hold(groups: Array) -> list[Array]:
    """For each draft, (N,) which examples it does without. There are none if examples or groups are too few."""
    if len(groups) < LEAST_EXAMPLES or not groups.max():
        return []
    drafts = min(math.ceil(ENOUGH_HELD * PARTS / len(groups)), MOST_DRAFTS, int(groups.max()) + 1)
    return [groups % PARTS == part for part in range(drafts)]


def errors(folds: Sequence[Fold], fitters: Sequence[Fitter], turn: float, seed: int) -> tuple[Array, Array]:
    """The mean error of each held-out example from a loose box, and its size, both in pixels."""
    rng, results = np.random.default_rng(seed), []
    for (draft, examples), fitter in zip(folds, fitters, strict=True):
        for example in examples:
            points = refine(fitter, example.pyramid, loose_start(draft.shape, example.points, turn, rng)).points
            distances = np.linalg.norm(points - example.points, axis=1)[example.known]
            results.append((distances.mean(), draft.shape.size(example.points)))
    error, size = np.transpose(results)
    return error, size


def tune(folds: Sequence[Fold], turn: float, seed: int) -> list[Fold]:
    """The folds with the variant of their fitters that does best, one setting after another."""
    fitters: Sequence[AnyFitter] = [draft.fitter for draft, _ in folds]

    def loss(candidates: Sequence[Fitter]) -> float:
        error, size = errors(folds, candidates, turn, seed)
        return float(np.fmin(error / size, ERROR_CAP).mean())

    for setting in count():
        choices = [values for fitter in fitters for values in islice(fitter.variants(), setting, setting + 1)]
        if not choices:
            break
        candidates: list[Sequence[AnyFitter]] = list(zip(*choices, strict=True))
        fitters = min(candidates, key=loss)
    return [(replace(draft, fitter=fitter), held) for (draft, held), fitter in zip(folds, fitters, strict=True)]
