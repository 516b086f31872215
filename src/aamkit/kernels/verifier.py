"""What a fitted shape, its precision and the texture under it say about the fit."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.simd import WIDTH, kernel, load, splat, total

# A point's standard deviation is held between these shares of the object's size. NaN counts as the second.
LEAST_SPREAD, MOST_SPREAD = 1e-5, 1.0
# Added to a mean square of texture, whose own is about 1, so that a blank patch is not taken to be explained.
GRAIN = 0.02
# The logarithm of the most that an unusual doubt multiplies a radius by: the other points still hold a hidden one.
MOST_GROWTH = 2.0
# Points nearer than these shares of the size to their mean and to their vote are all alike, as are lower probabilities.
NEAR_MEAN, NEAR_VOTE, LEAST_SUPPORT = 0.005, 0.003, 0.02
# A vote that is sure along one direction only counts as if it were a little sure along the other.
ROUNDING = 0.005


@kernel
def _held(spread: float) -> float:
    return max(spread, LEAST_SPREAD) if spread < MOST_SPREAD else MOST_SPREAD


@kernel
def point_doubts(
    points: Array, precision: Array, votes: Array, claims: Array, support: Array, size: float, trust: Array, out: Array
) -> float:
    """Write the rows of `aamkit.finding.uncertainty.DOUBTS` that need no texture, and give the sign `spread`.

    Args:
        points: (L, 2) the fit,
        precision: (L, 2, 2) and how sure it is.
        votes: (L, 2) the last stage's, or none,
        claims: (L, 2, 2) and their precision. A point without a vote gets the mean doubts of the others.
        support: (L,) the wide search's probabilities, or none. A point with NaN gets the mean doubt of the others.
        size: Of the object.
        trust: (L,) the weight of each point in `spread`, or none.
        out: (8, L). Its row 3 holds each point's squared distance from its mean.
    """
    count = min(out.shape[1], len(points), len(precision))
    voted = np.zeros(count, np.bool_)
    weighted = weight = vagueness = gaps = voters = unsupported = sought = 0.0
    for i in range(count):
        xx, xy, yy = precision[i, 0, 0], precision[i, 0, 1], precision[i, 1, 1]
        spread = _held(np.sqrt((xx + yy) / (xx * yy - xy * xy)) / size)
        share = trust[i] + 1e-9 if i < len(trust) else 1.0
        out[0, i], weighted, weight = np.log(spread), weighted + share * spread, weight + share
        out[3, i] = np.log(out[3, i] + NEAR_MEAN**2) / 2
        out[6, i] = -np.log(support[i] + LEAST_SUPPORT) if i < len(support) else 0.0
        if not np.isnan(out[6, i]):
            unsupported, sought = unsupported + out[6, i], sought + 1
        if i < min(len(votes), len(claims)) and claims[i, 0, 0] + claims[i, 1, 1] > 0:
            xx, xy, yy = claims[i, 0, 0], claims[i, 0, 1], claims[i, 1, 1]
            out[4, i] = np.log(_held(1 / (size * np.sqrt(np.sqrt(xx * yy - xy * xy + ROUNDING * (xx + yy) ** 2)))))
            dx, dy = votes[i, 0] - points[i, 0], votes[i, 1] - points[i, 1]
            out[5, i] = np.log(_held(np.sqrt(dx * dx + dy * dy) / size + NEAR_VOTE))
            voted[i], vagueness, gaps, voters = True, vagueness + out[4, i], gaps + out[5, i], voters + 1
    overall = float(np.log(weighted / weight))
    for i in range(count):
        out[7, i] = overall
        if np.isnan(out[6, i]):
            out[6, i] = unsupported / max(sought, 1.0)
        if not voted[i]:
            out[4, i], out[5, i] = vagueness / max(voters, 1.0), gaps / max(voters, 1.0)
    return overall


@kernel
def misfits(texture: Array, mean: Array, residual: Array, trust: Array, near: Array, out: Array) -> tuple[float, float]:
    """The share of a (D,) texture that is left in its residual, and its correlation with the mean, under (P,) `trust`.

    Over each landmark's (L, K) `near` pixels, `out` (2, L) gets the logarithms of the mean squared residual and of one
    over the texture's variance.
    """
    count = len(trust)
    own = left = usual = common = weight = splat(0)
    for channel in range(0, len(texture), count):
        for i in range(channel, channel + count, WIDTH):
            t, m, r, w = load(texture, i), load(mean, i), load(residual, i), load(trust, i - channel)
            own, left, usual, common = own + w * t * t, left + w * r * r, usual + w * m * m, common + w * t * m
            weight += w
    for k in range(len(near)):
        missed = varied = np.float32(0)
        for channel in range(0, len(texture), count):
            level = np.float32(0)
            for j in range(near.shape[1]):
                at = np.uintp(channel + near[k, j])
                missed, varied, level = missed + residual[at] ** 2, varied + texture[at] ** 2, level + texture[at]
            varied -= level * level / np.float32(near.shape[1])
        share = count / (len(texture) * near.shape[1])
        out[0, k], out[1, k] = np.log(missed * share + GRAIN), -np.log(abs(varied) * share + GRAIN)
    grain = GRAIN * total(weight) + 1e-9
    energy = total(own) + grain
    return (total(left) + grain) / energy, total(common) / np.sqrt(energy * (total(usual) + grain))


@kernel
def radii(doubts: Array, powers: Array, usual: Array, gains: Array, scale: float) -> Array:
    """`scale * gains * exp(powers @ doubts)`, for the first K rows of `doubts`.

    The doubt that is farthest beyond its `usual` (K, L) has a power of 1 from there on.
    """
    out = np.empty(min(doubts.shape[1], len(gains)))
    for i in range(len(out)):
        exponent = beyond = 0.0
        for k in range(min(len(doubts), len(usual))):
            exponent += powers[k] * doubts[k, i]
            beyond = max(beyond, max(1 - powers[k], 0.0) * (doubts[k, i] - usual[k, i]))
        out[i] = max(scale * gains[i] * np.exp(exponent + min(beyond, MOST_GROWTH)), LEAST_SPREAD)
    return out


@kernel
def chances(radius: Array, blend: Array, even: float, slope: float, there: Array) -> Array:
    """The logistic function of `even - slope * log(radius) @ blend`, times that of `there` unless it is empty."""
    out = np.zeros(min(len(radius), len(blend)))
    for j in range(len(out)):
        own = np.log(radius[j])
        for i in range(len(out)):
            out[i] += own * blend[j, i]
    for i in range(len(out)):
        out[i] = 1 / (1 + np.exp(min(slope * out[i] - even, 50.0)))
        if i < len(there):
            out[i] /= 1 + np.exp(min(-there[i], 50.0))
    return out
