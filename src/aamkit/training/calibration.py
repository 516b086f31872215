"""Calibrating confidence and radius on images that a draft of the model has not seen."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.types import Array
from aamkit.finding.clutter import clutter
from aamkit.finding.finder import sizes_between
from aamkit.finding.verifier import Signs, Verifier
from aamkit.fitters.protocol import START_REACH, loose_start
from aamkit.model import Model
from aamkit.shape.procrustes import as_complex, as_points
from aamkit.training.heldout import Fold

# Fits from loose boxes: few examples get several each. There are as many from wrong starts.
LEAST_FITS, MOST_FITS = 60, 160
# Drawn images searched for what the finder takes for the object, and how many such places are fitted in each.
CLUTTER_IMAGES, CLUTTER_PLACES = 8, 4
# A fit is good up to the first multiple of the median error, and bad from the second on. Each is held within a range
# of shares of the object's size, for very exact and very rough fitters.
GOOD, GOOD_RANGE, BAD, BAD_RANGE = 2.5, (0.01, 0.08), 5.0, (0.02, 0.14)
# The penalty on the squared slopes of standardised signs. It spreads the weight over all signs that tell.
SLOPE_PENALTY = 0.01
COVERAGE = 0.9
# A landmark's own errors count as much as the common rule once there are this many images.
OWN_GAIN_IMAGES = 6.0
# Held-out images show too few hidden points to say how radius grows with deviation, so the power stays near 1.
POWER_RANGE, COST_POWER_RANGE = (0.75, 1.25), (0.0, 1.0)


class Trial(NamedTuple):
    """A fit whose truth is known.

    Attributes:
        signs: What the verifier sees.
        deviations: (L,) the fitter's, as a share of the fit's size.
        gaps: (L,) from the truth, in the same unit; NaN for unlabelled points, and infinite where there is no object.
    """

    signs: Signs
    deviations: Array
    gaps: Array


def calibrate(folds: list[Fold], seed: int) -> Verifier:
    """The verifier for a model, from drafts that carry its finder, each with the examples that it has not seen."""
    rng, cautious = np.random.default_rng(seed), Verifier.cautious(folds[0][0].finder)
    cases = [(model, example) for model, examples in folds for example in examples]
    order = np.resize(rng.permutation(len(cases)), min(max(len(cases), LEAST_FITS), MOST_FITS))
    usual = [_from_box(cautious, *cases[i], rng) for i in order]
    wrong = [_from_elsewhere(cautious, *cases[i], rng) for i in order]
    wrong += _on_clutter(cautious, [model for model, _ in folds], rng)

    errors = np.array([np.nanmean(trial.gaps) for trial in usual + wrong])
    typical = np.median(errors[: len(usual)])
    good, bad = errors <= np.clip(GOOD * typical, *GOOD_RANGE), errors >= np.clip(BAD * typical, *BAD_RANGE)
    verifier = _with_radii(cautious, usual, min(len(cases), len(usual)))
    if good.sum() < len(usual) / 4 or not bad.any():
        return verifier
    signs = np.array([trial.signs for trial in usual + wrong])
    odds, slopes = _logistic(signs[good], signs[bad])
    return replace(verifier, odds=odds, slopes=tuple(slopes.tolist()))


def _attempt(verifier: Verifier, model: Model, pyramid: Pyramid, start: Array, truth: Example | None) -> Trial:
    refined = model.refine(pyramid, start)
    signs, deviations, size = verifier.observe(model.shape, model.appearance, pyramid, refined)
    if truth is None:
        return Trial(signs, deviations, np.full(len(start), np.inf))
    gaps = np.linalg.norm(refined.points - truth.points, axis=1) / size
    return Trial(signs, deviations, np.where(truth.known, gaps, np.nan))


def _from_box(verifier: Verifier, model: Model, example: Example, rng: np.random.Generator) -> Trial:
    start = loose_start(model.shape, example.points, min(model.rotation, START_REACH) / 2, rng)
    return _attempt(verifier, model, example.pyramid, start, example)


def _from_elsewhere(verifier: Verifier, model: Model, example: Example, rng: np.random.Generator) -> Trial:
    """A fit that starts beside the object, or on it but turned away, or on a part of it."""
    factor, middle = model.shape.pose(example.points)
    away, turn, scale = [
        (rng.uniform(0.3, 0.7), 0.0, 1.0),
        (rng.uniform(0, 0.1), rng.uniform(1, math.tau - 1), 1.0),
        (rng.uniform(0.1, 0.6), rng.normal(0, 0.3), rng.uniform(0.3, 0.6)),
    ][rng.choice(3, p=(0.5, 0.25, 0.25))]
    middle += factor * cmath.rect(away, rng.uniform(0, math.tau))
    start = as_points(middle + factor * cmath.rect(scale, turn) * as_complex(model.shape.mean))
    return _attempt(verifier, model, example.pyramid, start, example)


def _on_clutter(verifier: Verifier, models: list[Model], rng: np.random.Generator) -> Iterator[Trial]:
    finder = replace(verifier.finder, rotation=min(verifier.finder.rotation, START_REACH), mirror=False)
    for i in range(CLUTTER_IMAGES):
        pyramid = Pyramid.of(clutter(rng), colour=models[0].appearance.colour)
        for place in finder.candidates(pyramid, sizes_between(48, 200), 3 * CLUTTER_PLACES)[:CLUTTER_PLACES]:
            yield _attempt(verifier, models[i % len(models)], pyramid, finder.start(place), None)


def _logistic(good: Array, bad: Array) -> tuple[float, Array]:
    """The `odds` and `slopes` that tell two equally likely sets of signs apart. No slope is negative."""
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
            return float(weights[0] + weights[1:] @ (middle / scale)), weights[1:] / scale
        design[:, 1 + weights[1:].argmin()] = 0


def _with_radii(verifier: Verifier, trials: list[Trial], images: int) -> Verifier:
    """Fit the power law to the gaps of trials on this many images, and scale it to cover nine in ten."""
    gaps = np.ma.masked_invalid([trial.gaps for trial in trials])
    logs = np.ma.log(gaps + 0.2 * np.ma.median(gaps) + 1e-9)
    deviations = np.log([trial.deviations for trial in trials])
    costs = np.array([[trial.signs.cost] for trial in trials])
    power = _slope(deviations - deviations.mean(0), logs - logs.mean(0), POWER_RANGE)
    rest = logs - power * deviations
    cost_power = _slope(costs - costs.mean(), rest - rest.mean(0), COST_POWER_RANGE)
    rest -= cost_power * costs
    seen = rest.count(0) * images / len(trials)
    own = np.ma.filled(rest.mean(0) - rest.mean(), 0) * seen / (seen + OWN_GAIN_IMAGES)
    ratios = gaps / np.exp(own + power * deviations + cost_power * costs)
    gains = np.exp(own) * np.quantile(ratios.compressed(), COVERAGE)
    return replace(verifier, gains=gains, power=power, cost_power=cost_power, least_radius=0.0)


def _slope(x: Array, y: Array, limits: tuple[float, float]) -> float:
    x = np.broadcast_to(x, y.shape)
    return float(np.clip((x * y).sum() / ((x * x).sum() + 1e-9), *limits))
