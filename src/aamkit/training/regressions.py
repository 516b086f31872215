"""The two small regressions of calibration. Each has a Gaussian prior, so that few images give sensible weights."""

import numpy as np

from aamkit.core.types import Array

ITERATIONS = 12
# The degrees of freedom of the Student-t that errors follow.
FREEDOM = 4.0


def logistic(design: Array, truths: Array, weights: Array | float, prior: Array, deviations: Array) -> Array:
    """The most probable (K,) coefficients with which `design` (N, K) gives the log odds of (N,) truths, by Newton."""
    found, belief = np.array(prior, float), np.diag(np.asarray(deviations, float) ** -2)
    for _ in range(2 * ITERATIONS):
        chance = (1 + np.tanh(design @ found / 2)) / 2
        curvature = design.T * (weights * chance * (1 - chance)) @ design + belief
        step = np.linalg.solve(curvature, design.T @ (weights * (truths - chance)) - belief @ (found - prior))
        # A whole step overshoots where the odds are far from the truths.
        found += step / max(np.abs(design @ step).mean() / 2, 1)
        if abs(step).max() < 1e-3:
            break
    return found


def error_scales(
    causes: Array, gaps: Array, worth: float, prior: Array, deviation: float, own_deviation: float
) -> tuple[Array, Array]:
    """Fit the scale of errors in the plane as `exp(own + causes @ powers)`, by Fisher scoring.

    Args:
        causes: (N, L, K).
        gaps: (N, L) the lengths of the errors; NaN where they are not known.
        worth: How many independent errors all these count as.
        prior: (K,) what the powers are taken to be,
        deviation: and how surely.
        own_deviation: How far landmarks' logarithms of scale are taken to differ at their usual causes.

    Returns:
        The (K,) powers, of which none is negative, and the (L,) `own`.
    """
    known, middle = np.isfinite(gaps), causes.mean(0)
    x, squares, landmark = (causes - middle)[known], gaps[known] ** 2 + 1e-10, np.nonzero(known)[1]
    information, counts, share = 4 * FREEDOM / (FREEDOM + 4), known.sum(0), worth / len(squares)
    curvature = share * information * x.T @ x + np.eye(len(prior)) / deviation**2
    base = middle @ prior - (middle @ prior).mean() + np.log(np.median(squares)) / 2
    powers, own = np.array(prior, float), np.zeros(len(middle))
    for _ in range(2 * ITERATIONS):
        ratio = squares * np.exp(-2 * ((base + own)[landmark] + x @ powers)) / FREEDOM
        score = (FREEDOM + 2) * ratio / (1 + ratio) - 2
        step = np.linalg.solve(curvature, share * x.T @ score - (powers - prior) / deviation**2)
        pull = np.bincount(landmark, score, len(own)) - (own - own.mean()) / own_deviation**2
        powers, own = (powers + 0.7 * step).clip(0), own + 0.7 * pull / (information * counts + own_deviation**-2)
    return powers, base + own - middle @ powers
