"""Learning the verifier's confidence from the trials of the held-out pass."""

import math
from dataclasses import dataclass, replace

import numpy as np

from aamkit.appearance.measure import train_measure
from aamkit.appearance.model import thinned, train_appearance
from aamkit.core.types import Array
from aamkit.finding.verifier import Logistic, Signs, Verifier
from aamkit.training.regressions import logistic
from aamkit.training.trials import Trial, Trials


@dataclass(frozen=True, kw_only=True)
class ConfidenceSettings:
    """What counts as a good and a bad fit, and how the two are told apart.

    Attributes:
        good: A fit is good up to this multiple of the median error,
        good_range: held within these shares of the object's size for very exact and very rough fitters.
        bad: It is bad from this multiple on,
        bad_range: held likewise.
        slope_deviation: Of the prior on the slopes of standardised signs. It spreads the weight over all that tell.
        prior_range: The log odds of a good fit, before anything is known of it, are as high in this range as they can
            be while
        clutter_share: this share of the fits on clutter
        clutter_odds: stay under these log odds. So a plain blob is doubted more than a face.
        spare: Where clutter stays far under them even so, this share of the room is added,
        most_spare: up to these log odds if half the examples are near-duplicates, and less if fewer are. New poses
            then fit far worse than held-out ones.
        most_usual: The most fits from loose boxes that are learned from.
        measure_pixels: The size of the patch on which the feature-texture measure is taken,
        measure_modes: its modes,
        measure_examples: and how many examples it is learned from.
    """

    good: float = 2.5
    good_range: tuple[float, float] = (0.01, 0.08)
    bad: float = 5.0
    bad_range: tuple[float, float] = (0.02, 0.14)
    slope_deviation: float = 8.0
    prior_range: tuple[float, float] = (-0.7, 1.25)
    clutter_share: float = 0.9
    clutter_odds: float = -1.0
    spare: float = 0.4
    most_spare: float = 1.0
    most_usual: int = 160
    measure_pixels: int = 640
    measure_modes: int = 2
    measure_examples: int = 60


SETTINGS = ConfidenceSettings()


def learn_confidence(trials: Trials, alike: float) -> Verifier:
    """A verifier with the drafts' finder and cautious radii. It stays uncalibrated if few of their fits are good.

    `alike` is the share of the examples that have a near-duplicate.
    """
    usual = trials.usual[: SETTINGS.most_usual]
    every, cautious = usual + trials.hard + trials.wrong, Verifier.cautious(usual[0].model.finder)
    errors = np.array([np.nanmean(trial.gaps) for trial in every])
    typical = np.median(errors[: len(usual)])
    good = errors <= np.clip(SETTINGS.good * typical, *SETTINGS.good_range)
    bad = errors >= np.clip(SETTINGS.bad * typical, *SETTINGS.bad_range)
    if good.sum() < len(usual) / 4 or not bad.any():
        return cautious

    # The examples of even groups are measured with what those of odd groups teach, and the reverse.
    others = [_measuring(cautious, [t for t in trials.once if t.example.group % 2 != half]) for half in (0, 1)]
    looks = (others[t.example.group % 2].look_closer(t.model.shape, t.pyramid, t.estimate.points) for t in every)
    signs = np.array([trial.signs + look for trial, look in zip(every, looks, strict=True)])
    glance, closer = (_separate(part[good], part[bad]) for part in (signs[:, : len(Signs._fields)], signs))
    fooled = [closer.odds(row) for row in signs[np.isinf(errors)]] or [-math.inf]
    highest = np.quantile(fooled, SETTINGS.clutter_share, method="nearest")
    prior = float(np.clip(room := SETTINGS.clutter_odds - highest, *SETTINGS.prior_range))
    prior += float(np.clip(SETTINGS.spare * (room - prior), 0, SETTINGS.most_spare * min(2 * alike, 1)))
    glance, closer = (replace(each, even=each.even + prior) for each in (glance, closer))
    return replace(_measuring(cautious, trials.once), glance=glance, closer=closer)


def _measuring(verifier: Verifier, trials: list[Trial]) -> Verifier:
    examples, shape = thinned([trial.example for trial in trials], SETTINGS.measure_examples), trials[0].model.shape
    appearance = train_appearance(examples, shape, pixels=SETTINGS.measure_pixels, modes=SETTINGS.measure_modes)
    return replace(verifier, measure=train_measure(examples, appearance))


def _separate(good: Array, bad: Array) -> Logistic:
    """What tells two equally likely sets of signs apart. No slope is negative."""
    signs, counts = np.vstack([good, bad]), [len(good), len(bad)]
    middle, scale = (good.mean(0) + bad.mean(0)) / 2, signs.std(0) + 1e-9
    design = np.column_stack([np.ones(len(signs)), (middle - signs) / scale])
    truths, shares = np.repeat([1.0, 0.0], counts), np.repeat(0.5 / np.array(counts), counts)
    deviations = np.append(1e4, np.full(len(scale), SETTINGS.slope_deviation))
    while (weights := logistic(design, truths, shares, np.zeros(len(deviations)), deviations))[1:].min() < 0:
        design[:, 1 + weights[1:].argmin()] = 0
    return Logistic(float(weights[0] + weights[1:] @ (middle / scale)), tuple((weights[1:] / scale).tolist()))
