"""The held-out pass: which examples each draft does without, and the settings that do best on them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, count, islice
from typing import NamedTuple

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.model import thinned
from aamkit.core.errors import OptionError
from aamkit.core.labels import Labels
from aamkit.core.threads import in_threads
from aamkit.core.types import Array
from aamkit.fitters import AnyFitter
from aamkit.fitters.augmentation import loose_start
from aamkit.fitters.loop import refine
from aamkit.fitters.protocol import Fitter
from aamkit.model import Model
from aamkit.shape.model import ShapeModel
from aamkit.training.templates import Templates


@dataclass(frozen=True, kw_only=True)
class HeldOutSettings:
    """How examples are split into folds, so that no draft has seen the like of what it fits, and how fits are scored.

    Attributes:
        least_examples: Fewer leave too little to train a draft on.
        folds: Each has a draft.
        many_examples: Above this there are two folds, as half the examples then teach nearly as much.
        runs: Neighbours in a file are often one subject, so it is cut into this many runs, which take turns.
        near: Examples are near-duplicates if they differ by less than this share of what two examples usually do.
        video_share: If this share of them have one, they are taken for frames in order, and each fold is one run.
        block: Near-duplicates are looked for among this many examples at a time.
        most_tried: Each variant of a fitter is tried on at most this many examples of a fold.
        error_cap: An error counts up to this share of the object's size, so that one failure does not decide.
        near_start: A fit from the truth skips the stages that reach farther than this share of the object's size.
        tie: Of variants whose errors are within this share of the best, the first is taken.
    """

    least_examples: int = 6
    folds: int = 3
    many_examples: int = 300
    runs: int = 12
    near: float = 0.3
    video_share: float = 0.3
    block: int = 2000
    most_tried: int = 48
    error_cap: float = 0.08
    near_start: float = 0.05
    tie: float = 0.005


SETTINGS = HeldOutSettings()


def number_groups(labels: Labels, groups: Sequence[Hashable] | Array) -> Array:
    """(N,) a number for each label's group, counted from 0 in order of appearance."""
    if len(groups) != len(labels):
        raise OptionError(f"there are {len(groups)} groups for {len(labels)} labels: give one for each label")
    numbers = {group: i for i, group in enumerate(dict.fromkeys(groups))}
    return np.array([numbers[group] for group in groups])


def near_duplicates(templates: Templates) -> Array:
    """(N,) for each example, the first one of those that look almost the same. No such set outgrows a fold."""
    count = len(templates.likeness)
    firsts, sizes = np.arange(count), np.ones(count, int)
    for block in np.array_split(np.arange(count), math.ceil(count / SETTINGS.block)):
        distances = templates.distances(block)
        limit = SETTINGS.near * np.median(distances) + 1e-4
        for i in range(1, len(block)):
            first = firsts[block[nearest := distances[i, :i].argmin()]]
            if distances[i, nearest] < limit and sizes[first] < count / SETTINGS.folds:
                firsts[block[i]] = first
                sizes[first] += 1
    return firsts


def runs_of(labels: Labels, duplicates: Array) -> Array:
    """(N,) group numbers: runs of neighbouring images, in which near-duplicates have moved up to their first."""
    images = {id(label): i for i, objects in enumerate(labels.by_image().values()) for label in objects}
    places = np.array([images[id(labels[first])] for first in duplicates.tolist()])
    video = (np.bincount(duplicates)[duplicates] > 1).mean() > SETTINGS.video_share
    runs = _folds(len(labels)) if video else SETTINGS.runs
    return np.unique(np.searchsorted(np.sort(places), places) * runs // len(labels), return_inverse=True)[1]


def folds_of(groups: Array) -> list[Array]:
    """For each draft, (N,) which examples it does without. Each is held out once, unless there are too few."""
    count = min(_folds(len(groups)), int(groups.max()) + 1)
    enough = len(groups) >= SETTINGS.least_examples and count > 1
    return [groups % count == fold for fold in range(count * enough)]


def _folds(count: int) -> int:
    return SETTINGS.folds if count <= SETTINGS.many_examples else 2


class Fold(NamedTuple):
    """A draft model, the examples that it has not seen, and those that it has."""

    draft: Model
    held: list[Example]
    seen: list[Example]


def tune(folds: Sequence[Fold], turn: float, seed: int, jobs: int) -> list[Fold]:
    """The folds with the variant of their fitters that does best from loose boxes, one setting after another.

    A variant whose fits end farther off than they start loses to any whose fits do not, and else to a less bad one.
    """
    cases = _cases(folds, turn, seed)
    fitters: Sequence[AnyFitter] = [fold.draft.fitter for fold in folds]
    for setting in count():
        choices = [values for fitter in fitters for values in islice(fitter.variants(), setting, setting + 1)]
        if not choices:
            break
        candidates: list[Sequence[AnyFitter]] = list(zip(*choices, strict=True))
        if len(candidates) == 1:
            continue
        losses = list(in_threads(partial(_loss, cases), candidates, jobs))
        worsening, least = min(losses)
        good = (loss[0] == worsening and loss[1] <= (1 + SETTINGS.tie) * least for loss in losses)
        fitters = next(compress(candidates, good))
    return [fold._replace(draft=replace(fold.draft, fitter=f)) for fold, f in zip(folds, fitters, strict=True)]


def headroom(folds: Sequence[Fold], turn: float, seed: int) -> float:
    """How many times as far off fits from loose boxes end as fits from the truth: what a better search could gain."""
    errors = []
    for fold, cases in zip(folds, _cases(folds, turn, seed), strict=True):
        for example, start in cases:
            fit = partial(refine, fold.draft.fitter, example.pyramid)
            errors.append(
                _errors(
                    fold.draft.shape,
                    example,
                    [fit(start).points, fit(example.points, spread=SETTINGS.near_start).points],
                )
            )
    loose, true = np.mean(errors, 0)
    return float(loose / true)


def _cases(folds: Sequence[Fold], turn: float, seed: int) -> list[list[tuple[Example, Array]]]:
    """For each fold, some of its held-out examples, each with a start from a loose box."""
    rng, tried = np.random.default_rng(seed), [thinned(fold.held, SETTINGS.most_tried) for fold in folds]
    return [
        [(example, loose_start(fold.draft.shape, example.points, turn, rng)) for example in examples]
        for fold, examples in zip(folds, tried, strict=True)
    ]


def _errors(shape: ShapeModel, example: Example, shapes: list[Array]) -> Array:
    """The mean error of each of some shapes, as a share of the object's size, and at most 1."""
    gaps = np.linalg.norm(np.array(shapes) - example.points, axis=2)[:, example.known]
    return np.asarray(np.fmin(gaps.mean(1) / shape.size(example.points), 1))


def _loss(cases: list[list[tuple[Example, Array]]], fitters: Sequence[Fitter]) -> tuple[float, float]:
    """How many times the starts' mean error the fits' is, if that is over 1; and the fits' mean capped error."""
    errors = [
        _errors(fitter.shape, example, [start, refine(fitter, example.pyramid, start).points])
        for fitter, own in zip(fitters, cases, strict=True)
        for example, start in own
    ]
    before, after = np.transpose(errors)
    return max(float(after.mean() / before.mean()), 1.0), float(np.fmin(after, SETTINGS.error_cap).mean())
