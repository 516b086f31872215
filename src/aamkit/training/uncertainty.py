"""Learning each point's radius and likelihood from the trials of the held-out pass."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from aamkit.appearance.model import thinned
from aamkit.core.types import Array
from aamkit.finding.uncertainty import DOUBTS, RIGHT, UNSUPPORTED, Likelihood, Presence, Radii, looks, side_of
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.kernels.landmarks import LENGTH
from aamkit.model import Model
from aamkit.training.heldout import Fold
from aamkit.training.regressions import error_scales, logistic
from aamkit.training.trials import Trial, Trials, from_box

CAUSES = (*DOUBTS, "cost", "unlike")
# The causes that are the fitter's own opinion, which changes with the length of its training.
OPINIONS = np.isin(CAUSES, ("deviation", "vote_deviation", "vote_gap", "unsupported", "spread", "cost"))


@dataclass(frozen=True, kw_only=True)
class UncertaintySettings:
    """Beliefs about errors, from the training splits of ten real sets, that stand until the trials say otherwise.

    Attributes:
        powers: Of each cause, over usual and hard fits together,
        power_deviation: and how surely.
        damping: Among usual fits alone, errors grow with this power of that product,
        damping_deviation: as surely as this.
        carried: The final fitter's errors on new images grow with only this share of the drafts' powers.
        own_deviation: How far the logarithms of landmarks' errors differ beyond what their doubts say.
        points_worth: The most independent errors that one image gives.
        coverage: The share of held-out points within their radius. It is over nine in ten, because new images differ
            more from the labelled ones than these do from each other.
        own_tail: The weight of a landmark's own quantile against that of all.
        usual_deviations: A doubt is usual up to so many deviations above its mean.
        usual_margin: And this much more, for the final fitter's quirks.
        right_odds: The log odds that a point is right if its radius is RIGHT, and their slope.
        final_odds: For the final fitter, the drafts' log odds are multiplied by the second, and the first is added. It
            is right more often than they are, but less surely so where it is sure.
        least_missing: A landmark gets a filter if it is missing, and there, in this many labels.
        filter_ridge: As a multiple of the mean variance of a descriptor's values.
        compared: On this many of their own examples, the final fitter's doubts are compared with the drafts'.
        discounted: This share of the difference remains on new images; the rest is learning by heart.
    """

    powers: dict[str, float] = field(
        default_factory=lambda: {
            "deviation": 0.8,
            "residual": 0.17,
            "blankness": 0.08,
            "displacement": 0.0,
            "vote_deviation": 0.36,
            "vote_gap": 0.27,
            "unsupported": 0.2,
            "spread": 0.2,
            "cost": 0.45,
            "unlike": 0.5,
        }
    )
    power_deviation: float = 0.2
    damping: float = 0.6
    damping_deviation: float = 0.15
    carried: float = 0.8
    own_deviation: float = 0.25
    points_worth: int = 12
    coverage: float = 0.91
    own_tail: float = 0.5
    usual_deviations: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(DOUBTS, 4.0) | {"deviation": 2.0, "residual": 2.5, "blankness": 2.5}
    )
    usual_margin: float = 0.1
    right_odds: tuple[float, float] = (2.2, 3.75)
    final_odds: tuple[float, float] = (0.65, 0.76)
    least_missing: int = 3
    filter_ridge: float = 3.0
    compared: int = 30
    discounted: float = 0.75


SETTINGS = UncertaintySettings()


def learn_radii(trials: Trials) -> Radii:
    """Radii for the drafts. Hard fits show which causes matter, and usual ones by how much."""
    every, count = trials.usual + trials.hard, len(trials.usual)
    causes, gaps = _causes(every), np.array([trial.gaps for trial in every])
    prior, worth, own = np.array([SETTINGS.powers[name] for name in CAUSES]), _worth(trials), SETTINGS.own_deviation
    powers, _ = error_scales(causes, gaps, worth, prior, SETTINGS.power_deviation, own)
    causes, gaps, prior = causes[:count], gaps[:count], np.array([SETTINGS.damping])
    damping, logs = error_scales(causes @ powers[:, None], gaps, worth, prior, SETTINGS.damping_deviation, own)
    powers, logs = SETTINGS.carried * damping * powers, SETTINGS.carried * logs
    ratios = gaps / np.exp(logs + causes @ powers)
    # Some landmarks are mostly exact and now and then far off, which the Student-t's one scale does not show.
    tails = np.nanquantile(np.vstack([ratios, np.ones(len(logs))]), SETTINGS.coverage, axis=0) ** SETTINGS.own_tail
    gains = np.exp(logs) * tails * np.nanquantile(ratios / tails, SETTINGS.coverage)
    doubts, deviations = causes[..., : len(DOUBTS)], [SETTINGS.usual_deviations[name] for name in DOUBTS]
    usual = doubts.mean(0) + deviations * np.sqrt(doubts.var(0).mean(0)) + SETTINGS.usual_margin
    return Radii(gains, powers, usual.T.copy(), 0.0)


def for_final(radii: Radii, folds: list[Fold], model: Model, seed: int) -> Radii:
    """The drafts' radii, made to suit the final model.

    Longer training makes a fitter surer of itself by more than it makes it better on new images. How much surer is seen
    where both have been trained, and is not believed. Nor is what comes of a change of its stiffness alone.
    """
    pairs = [(fold.draft, example) for fold in folds for example in thinned(fold.seen, SETTINGS.compared // len(folds))]
    tuned, plain = folds[0].draft.fitter, model
    if isinstance(tuned, Cascade) and isinstance(model.fitter, Cascade):
        plain = replace(model, fitter=replace(model.fitter, stiffness=tuned.stiffness))
    causes = []
    for own in (None, plain, model):
        rng = np.random.default_rng(seed)
        causes.append(_causes([from_box(own or draft, example, rng) for draft, example in pairs]))
    trained, stiffened = np.median(np.diff(causes, axis=0).mean(2), 1) * OPINIONS
    return replace(radii, gains=radii.gains * math.exp(-(SETTINGS.discounted * trained + stiffened) @ radii.powers))


def learn_likelihood(trials: Trials, radii: Radii) -> Likelihood:
    """Whether a point is right, from its radius; and whether it is there at all, if some labels lack it."""
    gaps = np.array([trial.gaps for trial in trials.usual])
    logs = np.log([radii.of(trial.doubts, trial.signs.cost, trial.signs.unlike) for trial in trials.usual])
    known = np.isfinite(gaps)
    design = np.column_stack([np.ones(known.sum()), math.log(RIGHT) - logs[known]])
    prior = np.array(SETTINGS.right_odds)
    even, slope = logistic(design, gaps[known] <= RIGHT, _worth(trials) / known.sum(), prior, np.ones(2)).tolist()
    gain, share = SETTINGS.final_odds
    even, slope = gain + share * even, share * slope
    # A landmark that a label's file never had says nothing of whether it could be seen.
    asked = known | np.array([trial.example.hidden for trial in trials.usual])
    return Likelihood(even, slope, _presence(trials, logs, known, asked) if (asked & ~known).any() else None)


def _presence(trials: Trials, logs: Array, there: Array, asked: Array) -> Presence:
    """From the usual trials' (N, L) logarithms of radii, which points are `there`, and of which that is known."""
    usual, repeats = trials.usual, len(trials.usual) / len(trials.once)
    sides, groups = np.array([side_of(t.pyramid) for t in usual]), np.array([t.example.group for t in usual])
    overall = (there.sum(0) / repeats + there.sum() / asked.sum()) / (asked.sum(0) / repeats + 1)
    rates = np.array(
        [(there[sides == s].sum(0) / repeats + overall) / (asked[sides == s].sum(0) / repeats + 1) for s in (0, 1)]
    ).clip(0.002, 0.998)
    odds, surprise = np.log(rates / (1 - rates)), (there - rates[sides]) * asked

    # Ridge regressions on descriptors explain what the side does not. Their weight is judged on other groups.
    landmarks = np.flatnonzero(np.square(surprise).sum(0) / repeats >= SETTINGS.least_missing / 2)
    seen = np.array([looks(t.model.shape, t.pyramid, t.estimate.points, landmarks) for t in usual])
    filters, scores = np.zeros((len(landmarks), LENGTH)), np.zeros(there.shape)
    for k, i in enumerate(landmarks.tolist()):
        x = seen[:, k] - seen[:, k].mean(0)
        filters[k] = _ridge(x, surprise[:, i])
        for held in (groups % 3 == part for part in range(3)):
            scores[held, i] = x[held] @ _ridge(x[~held], surprise[~held, i])

    unsupported = np.array([trial.doubts[UNSUPPORTED] for trial in usual])
    middles = [(each * there).sum(0) / there.sum(0).clip(min=1) for each in (logs, unsupported)]
    columns = np.ones_like(logs), odds[sides], middles[0] - logs, middles[1] - unsupported, scores
    prior, deviations = np.array([0.0, 1.0, 1.0, 0.5, 0.0]), np.array([2.0, 0.5, 1.0, 1.0, 10.0])
    even, side, *slopes, look = logistic(np.stack(columns, -1)[asked], there[asked], 1 / repeats, prior, deviations)
    slopes, filters = np.clip(slopes, 0, None), max(look, 0) * filters
    bias = even + side * odds + slopes @ middles
    bias[:, landmarks] -= np.vecdot(seen.mean(0), filters)
    return Presence(bias, (float(slopes[0]), float(slopes[1])), landmarks.astype(np.int64), filters.astype(np.float32))


def _ridge(x: Array, y: Array) -> Array:
    gram = x.T @ x
    return np.linalg.solve(gram + (SETTINGS.filter_ridge * gram.diagonal().mean() + 1e-6) * np.eye(len(gram)), x.T @ y)


def _causes(trials: list[Trial]) -> Array:
    """(N, L, len(CAUSES))."""
    return np.array([np.broadcast_arrays(*t.doubts, t.signs.cost, t.signs.unlike) for t in trials]).transpose(0, 2, 1)


def _worth(trials: Trials) -> float:
    return len(trials.once) * min(len(trials.once[0].gaps), SETTINGS.points_worth)
