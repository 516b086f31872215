"""Calibrating confidence and radius on images that a draft of the model has not seen."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.measure import train_measure
from aamkit.appearance.model import thinned, train_appearance
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.types import Array
from aamkit.finding.learning import lures
from aamkit.finding.verifier import DOUBTS, CloserSigns, Logistic, Radii, Signs, Verifier, observe
from aamkit.fitters.augmentation import loose_start
from aamkit.fitters.protocol import START_REACH
from aamkit.kernels.pyramid import level_for
from aamkit.model import Model
from aamkit.shape.procrustes import as_complex, as_points
from aamkit.training.heldout import Fold

# Fits from loose boxes: few examples get several each. There are as many from wrong starts.
LEAST_FITS, MOST_FITS = 60, 160
# Drawn images searched for what the finder takes for the object, and how many such places are fitted.
CLUTTER_IMAGES, CLUTTER_FITS = 12, 40
# Half as many again are on spoilt images, so that a right fit on one is still found. This share of those show the
# object about so many pixels across, and the rest are covered by a disc whose radius is this share of its size.
POOR, POOR_SIZES, COVER = 0.6, (40.0, 70.0), 0.2
# The log odds that a fit is good, before anything is known of it, lie in this range. They are as high as they can be
# while this share of the fits on clutter stay under these log odds, so that a plain blob is doubted more than a face.
PRIOR_RANGE, CLUTTER_SHARE, CLUTTER_ODDS = (-0.7, 1.25), 0.9, -1.0
# A fit is good up to the first multiple of the median error, and bad from the second on. Each is held within a range
# of shares of the object's size, for very exact and very rough fitters.
GOOD, GOOD_RANGE, BAD, BAD_RANGE = 2.5, (0.01, 0.08), 5.0, (0.02, 0.14)
# The penalty on the squared slopes of standardised signs. It spreads the weight over all signs that tell.
SLOPE_PENALTY = 0.015
COVERAGE = 0.9
# What the powers of a radius are taken to be until the errors say otherwise, and the deviation of that belief.
POWERS, POWER_DEVIATIONS = np.array([0.5, 0.1, 0.0, 0.1, 0.2, 0.8]), np.array([0.4, 0.1, 0.05, 0.15, 0.4, 0.8])
# A point's doubt is usual up to so many deviations above its mean, and this much more for the final fitter's quirks.
USUAL_DEVIATIONS, USUAL_MARGIN = np.array([2.0, 2.5, 2.5, 4.0]), 0.1
# The most independent errors that one image gives.
POINTS_WORTH = 12
# The logarithms of landmarks' gains differ by at least this deviation.
LEAST_OWN = 0.08
# The patch on which the feature-texture measure is taken, and the examples that it is learned from.
MEASURE_PIXELS, MEASURE_MODES, MEASURE_EXAMPLES = 640, 2, 60


class Case(NamedTuple):
    """An example, with a draft and a verifier's measure that have not seen it."""

    model: Model
    verifier: Verifier
    example: Example


class Trial(NamedTuple):
    """A fit whose truth is known.

    Attributes:
        signs: What the verifier sees at a glance.
        closer: What it sees on a closer look.
        doubts: (DOUBTS, L) what it sees of each point.
        gaps: (L,) from the truth, as a share of the size; NaN for unlabelled points, infinite if there is no object.
    """

    signs: Signs
    closer: CloserSigns
    doubts: Array
    gaps: Array


def calibrate(folds: list[Fold], seed: int) -> Verifier:
    """The verifier for a model, from drafts that carry its finder, each with the examples that it has not seen."""
    rng, first = np.random.default_rng(seed), folds[0][0]
    pairs = [(model, example) for model, examples in folds for example in examples]

    def measuring(some: list[tuple[Model, Example]]) -> Verifier:
        examples = thinned([example for _, example in some or pairs], MEASURE_EXAMPLES)
        appearance = train_appearance(examples, first.shape, pixels=MEASURE_PIXELS, modes=MEASURE_MODES)
        return replace(Verifier.cautious(first.finder), measure=train_measure(examples, appearance))

    # Each half of the examples is measured with what the other half teaches.
    halves, cases = (pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]), list[Case]()
    for half, verifier in zip(halves, map(measuring, reversed(halves)), strict=True):
        cases += [Case(model, verifier, example) for model, example in half]
    chosen = [cases[i] for i in np.resize(rng.permutation(len(cases)), np.clip(len(cases), LEAST_FITS, MOST_FITS))]
    usual = [_from_box(case, rng) for case in chosen]
    others = [_from_box(_spoilt(case, rng), rng) for case in chosen[::2]]
    others += [_from_elsewhere(case, rng) for case in chosen]
    others += [_from_one_end(case, rng) for case in chosen[::2]]
    others += _on_clutter(chosen, rng)

    errors = np.array([np.nanmean(trial.gaps) for trial in usual + others])
    typical = np.median(errors[: len(usual)])
    good, bad = errors <= np.clip(GOOD * typical, *GOOD_RANGE), errors >= np.clip(BAD * typical, *BAD_RANGE)
    radii = _radii(usual[: len(cases)], usual)
    if good.sum() < len(usual) / 4 or not bad.any():
        return replace(Verifier.cautious(first.finder), radii=radii)
    signs = np.array([trial.signs + trial.closer for trial in usual + others])
    glance, closer = (_logistic(part[good], part[bad]) for part in (signs[:, : len(Signs._fields)], signs))
    fooled = [closer.odds(row) for row in signs[np.isinf(errors)]] or [-math.inf]
    prior = np.clip(CLUTTER_ODDS - np.quantile(fooled, CLUTTER_SHARE, method="nearest"), *PRIOR_RANGE)
    glance, closer = (replace(each, even=each.even + float(prior)) for each in (glance, closer))
    return replace(measuring(pairs), glance=glance, closer=closer, radii=radii)


def _attempt(case: Case, pyramid: Pyramid, start: Array, truth: Example | None) -> Trial:
    model, estimate = case.model, case.model.refine(pyramid, start)
    signs, doubts, size = observe(model.shape, model.appearance, pyramid, estimate)
    closer = case.verifier.look_closer(model.shape, pyramid, estimate.points)
    if truth is None:
        return Trial(signs, closer, doubts, np.full(len(start), np.inf))
    gaps = np.linalg.norm(estimate.points - truth.points, axis=1) / size
    return Trial(signs, closer, doubts, np.where(truth.known, gaps, np.nan))


def _from_box(case: Case, rng: np.random.Generator) -> Trial:
    model, _, example = case
    start = loose_start(model.shape, example.points, min(model.rotation, START_REACH) / 2, rng)
    return _attempt(case, example.pyramid, start, example)


def _spoilt(case: Case, rng: np.random.Generator) -> Case:
    """The example as a poorer camera would show it, or with something in front of one of its landmarks."""
    size, pyramid = case.model.shape.size(case.example.points), case.example.pyramid
    if rng.random() < POOR:
        pyramid = replace(pyramid, levels=pyramid.levels[level_for(pyramid.levels, size / rng.uniform(*POOR_SIZES)) :])
    else:
        middle, shade = rng.choice(case.example.points), int(rng.integers(256))
        pyramid = pyramid.repainted(
            lambda grey, gain, shift: cv2.circle(
                grey, np.rint(middle * gain + shift).astype(int).tolist(), round(COVER * size * gain[1]), shade, -1
            )
        )
    return case._replace(example=replace(case.example, pyramid=pyramid))


def _from_elsewhere(case: Case, rng: np.random.Generator) -> Trial:
    """A fit that starts beside the object, or on it but turned away, or on a part of it."""
    shape, example = case.model.shape, case.example
    factor, middle = shape.pose(example.points)
    away, turn, scale = [
        (rng.uniform(0.3, 0.7), 0.0, 1.0),
        (rng.uniform(0, 0.1), rng.uniform(1, math.tau - 1), 1.0),
        (rng.uniform(0.1, 0.6), rng.normal(0, 0.3), rng.uniform(0.3, 0.6)),
    ][rng.choice(3, p=(0.5, 0.25, 0.25))]
    middle += factor * cmath.rect(away, rng.uniform(0, math.tau))
    start = as_points(middle + factor * cmath.rect(scale, turn) * as_complex(shape.mean))
    return _attempt(case, example.pyramid, start, example)


def _from_one_end(case: Case, rng: np.random.Generator) -> Trial:
    """A fit that starts right at one landmark, but is turned and scaled about it, so that it may end half right."""
    points = as_complex(case.example.points)
    pivot, change = rng.choice(points), cmath.rect(math.exp(rng.uniform(-0.7, 0.6)), rng.uniform(-1, 1))
    return _attempt(case, case.example.pyramid, as_points(pivot + change * (points - pivot)), case.example)


def _on_clutter(cases: list[Case], rng: np.random.Generator) -> Iterator[Trial]:
    """Fits at the places in drawn images that the finder likes best."""
    model, places = cases[0].model, []
    for image, found in lures(model.finder, CLUTTER_IMAGES, rng):
        pyramid = model.pyramid(image)
        places += [(place, pyramid) for place in found]
    places.sort(key=lambda entry: -entry[0].score)
    for case, (place, pyramid) in zip(cases, places[:CLUTTER_FITS], strict=False):
        yield _attempt(case, pyramid, model.finder.start(place), None)


def _logistic(good: Array, bad: Array) -> Logistic:
    """What tells two equally likely sets of signs apart. No slope is negative."""
    signs = np.vstack([good, bad])
    middle, scale = (good.mean(0) + bad.mean(0)) / 2, signs.std(0) + 1e-9
    design = np.column_stack([np.ones(len(signs)), (middle - signs) / scale])
    target = np.repeat([1.0, 0.0], [len(good), len(bad)])
    share = np.repeat([0.5 / len(good), 0.5 / len(bad)], [len(good), len(bad)])
    penalty = np.diag([1e-9] + [SLOPE_PENALTY] * len(scale))
    while True:
        weights = np.zeros(design.shape[1])
        for _ in range(12):
            chance = (1 + np.tanh(design @ weights / 2)) / 2
            curvature = design.T * (share * chance * (1 - chance)) @ design + penalty
            weights += np.linalg.solve(curvature, design.T @ (share * (target - chance)) - penalty @ weights)
        if weights[1:].min() >= 0:
            return Logistic(float(weights[0] + weights[1:] @ (middle / scale)), tuple((weights[1:] / scale).tolist()))
        design[:, 1 + weights[1:].argmin()] = 0


def _radii(distinct: list[Trial], trials: list[Trial]) -> Radii:
    """Fit the rule to the gaps of trials, of which `distinct` are each on another image, to cover nine in ten."""
    gaps = np.ma.masked_invalid([trial.gaps for trial in trials])
    logs = np.ma.log(gaps + 0.2 * np.median(gaps.compressed()) + 1e-9)
    causes = np.array([np.broadcast_arrays(*trial.doubts, trial.signs.cost, trial.signs.unlike) for trial in trials])
    causes = causes.transpose(0, 2, 1)

    # A Bayesian regression within each landmark. The errors of one image are alike, so it counts as a few points.
    x, y = (causes - causes.mean(0))[~np.ma.getmaskarray(gaps)], (logs - logs.mean(0)).compressed()
    worth = min(gaps.shape[1], POINTS_WORTH) * len(distinct) / (len(y) * (y.var() + 1e-3))
    belief = np.diag(POWER_DEVIATIONS**-2)
    powers = np.linalg.solve(worth * x.T @ x + belief, worth * x.T @ y + belief @ POWERS).clip(0)

    # Each landmark keeps as much of its own gain as is not chance.
    rest = logs - causes @ powers
    own = np.ma.filled(rest.mean(0) - rest.mean(), 0)
    chance = (rest - own).var() / (np.isfinite([trial.gaps for trial in distinct]).sum(0) + 1e-9) + 1e-9
    real = max(own.var() - np.median(chance), LEAST_OWN**2)
    own *= real / (real + chance)
    ratios = gaps / np.exp(own + causes @ powers)
    usual = (causes.mean(0)[:, :DOUBTS] + USUAL_DEVIATIONS * x.std(0)[:DOUBTS] + USUAL_MARGIN).T.copy()
    return Radii(np.exp(own) * np.quantile(ratios.compressed(), COVERAGE), powers, usual, 0.0)
