"""Fits by draft models whose truth is known: on held-out images, on spoilt copies, from wrong starts, on clutter."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.types import Array
from aamkit.finding.learning import false_places
from aamkit.finding.verifier import Signs, observe
from aamkit.fitters.augmentation import loose_start
from aamkit.fitters.loop import Estimate
from aamkit.fitters.protocol import START_REACH
from aamkit.kernels.pyramid import level_for
from aamkit.model import Model
from aamkit.shape.procrustes import as_complex, as_points
from aamkit.training.heldout import Fold


@dataclass(frozen=True, kw_only=True)
class TrialSettings:
    """How many trials there are, and how they are made hard.

    Attributes:
        least: Every example is fitted from a loose box, and a small set over again up to this count.
        most: At most this many of them are also fitted in each harder way.
        slack: A far start has a box with this many times the errors of a loose one.
        coarse_share: This share of the spoilt images show the object only
        coarse_sizes: between so many pixels across.
        cover: The others have a disc of this radius, as a share of the size, on a landmark.
        clutter_images: Drawn images in which the finder looks for the object.
        clutter_fits: How many of the places that it likes are fitted.
    """

    least: int = 60
    most: int = 160
    slack: float = 3.0
    coarse_share: float = 0.6
    coarse_sizes: tuple[float, float] = (40.0, 70.0)
    cover: float = 0.2
    clutter_images: int = 12
    clutter_fits: int = 40


SETTINGS = TrialSettings()


class Trial(NamedTuple):
    """One fit.

    Attributes:
        model: The draft that made it.
        example: What it should have found; on clutter, any example that the draft has not seen.
        pyramid: The image.
        estimate: Where it ended.
        signs: What the verifier sees of it at a glance.
        doubts: What it sees of each point.
        size: Of the fit, in pixels.
        gaps: (L,) from the truth, as a share of the size; NaN for unlabelled points, infinite if there is no object.
    """

    model: Model
    example: Example
    pyramid: Pyramid
    estimate: Estimate
    signs: Signs
    doubts: Array
    size: float
    gaps: Array

    @property
    def label(self) -> Array:
        """(L, 2) the example's points, NaN where they were not labelled."""
        return np.where(self.example.known[:, None], self.example.points, np.nan)


class Trials(NamedTuple):
    """The fits of the held-out pass.

    Attributes:
        once: From a loose box, one for each example, in random order.
        usual: Those, and further ones like them if they are few.
        hard: From far boxes and on spoilt images, where some points go wrong.
        wrong: From starts that miss the object and on clutter, where most fits do.
    """

    once: list[Trial]
    usual: list[Trial]
    hard: list[Trial]
    wrong: list[Trial]


def run_trials(folds: list[Fold], seed: int) -> Trials:
    """Fit each fold's held-out examples with its draft."""
    rng, pairs = np.random.default_rng(seed), [(fold.draft, example) for fold in folds for example in fold.held]
    cases = [pairs[i] for i in np.resize(rng.permutation(len(pairs)), max(len(pairs), SETTINGS.least))]
    usual, cases = [from_box(*case, rng) for case in cases], cases[: SETTINGS.most]
    hard = [from_box(*case, rng, SETTINGS.slack) for case in cases]
    hard += [from_box(model, _spoilt(model, example, rng), rng) for model, example in cases[::2]]
    wrong = [_trial(*case, _elsewhere(*case, rng)) for case in cases]
    wrong += [_trial(model, example, _from_one_end(example, rng)) for model, example in cases[::2]]
    return Trials(usual[: len(pairs)], usual, hard, [*wrong, *_on_clutter(cases, rng)])


def from_box(model: Model, example: Example, rng: np.random.Generator, slack: float = 1.0) -> Trial:
    """A fit from a loose box, whose errors are multiplied by `slack`."""
    turn = min(model.rotation, START_REACH) * min(slack / 2, 1)
    return _trial(model, example, loose_start(model.shape, example.points, turn, rng, slack))


def _trial(model: Model, example: Example, start: Array, clutter: Pyramid | None = None) -> Trial:
    pyramid = clutter or example.pyramid
    estimate = model.refine(pyramid, start)
    signs, doubts, size = observe(model.shape, model.appearance, pyramid, estimate)
    gaps = np.where(example.known, np.linalg.norm(estimate.points - example.points, axis=1) / size, np.nan)
    return Trial(
        model, example, pyramid, estimate, signs, doubts, size, np.full_like(gaps, np.inf) if clutter else gaps
    )


def _spoilt(model: Model, example: Example, rng: np.random.Generator) -> Example:
    """The example as a poorer camera would show it, or with something in front of one of its landmarks."""
    size, pyramid = model.shape.size(example.points), example.pyramid
    if rng.random() < SETTINGS.coarse_share:
        first = level_for(pyramid.levels, size / rng.uniform(*SETTINGS.coarse_sizes))
        return replace(example, pyramid=replace(pyramid, levels=pyramid.levels[first:]))
    middle, shade, radius = rng.choice(example.points), int(rng.integers(256)), SETTINGS.cover * size
    return replace(example, pyramid=pyramid.repainted(partial(_paint_disc, middle, radius, shade)))


def _paint_disc(middle: Array, radius: float, shade: int, grey: Array, gain: Array, shift: Array) -> Array:
    return cv2.circle(grey, np.rint(middle * gain + shift).astype(int).tolist(), round(radius * gain[1]), shade, -1)


def _elsewhere(model: Model, example: Example, rng: np.random.Generator) -> Array:
    """A start beside the object, or on it but turned away, or on a part of it."""
    factor, middle = model.shape.pose(example.points)
    kind = rng.choice(["beside", "turned", "part"], p=(0.5, 0.25, 0.25))
    if kind == "beside":
        away, change = rng.uniform(0.3, 0.7), 1 + 0j
    elif kind == "turned":
        away, change = rng.uniform(0, 0.1), cmath.rect(1, rng.uniform(1, math.tau - 1))
    else:
        away, change = rng.uniform(0.1, 0.6), cmath.rect(rng.uniform(0.3, 0.6), rng.normal(0, 0.3))
    middle += factor * cmath.rect(away, rng.uniform(0, math.tau))
    return as_points(middle + factor * change * as_complex(model.shape.mean))


def _from_one_end(example: Example, rng: np.random.Generator) -> Array:
    """A start that is right at one landmark, but turned and scaled about it, so that the fit may end half right."""
    points = as_complex(example.points)
    pivot, change = rng.choice(points), cmath.rect(math.exp(rng.uniform(-0.7, 0.6)), rng.uniform(-1, 1))
    return as_points(pivot + change * (points - pivot))


def _on_clutter(cases: list[tuple[Model, Example]], rng: np.random.Generator) -> Iterator[Trial]:
    """Fits at the places in drawn images that the finder likes best."""
    first, places = cases[0][0], []
    for image, found in false_places(first.finder, SETTINGS.clutter_images, rng):
        pyramid = first.pyramid(image)
        places += [(place, pyramid) for place in found]
    places.sort(key=lambda entry: -entry[0].score)
    for case, (place, pyramid) in zip(cases, places[: SETTINGS.clutter_fits], strict=False):
        yield _trial(*case, first.finder.start(place), pyramid)
