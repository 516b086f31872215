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


@kernel
def spreads(precision: Array, size: float, trust: Array, out: Array) -> float:
    """Write the logarithm of each point's root mean square deviation, as a share of `size`.

    The result is that of their mean under (L,) `trust`, which may be empty for equal weights.
    """
    weighted = weight = 0.0
    for i in range(min(len(out), len(precision))):
        xx, xy, yy = precision[i, 0, 0], precision[i, 0, 1], precision[i, 1, 1]
        spread = np.sqrt((xx + yy) / (xx * yy - xy * xy)) / size
        spread = max(spread, LEAST_SPREAD) if spread < MOST_SPREAD else MOST_SPREAD
        share = trust[i] + 1e-9 if i < len(trust) else 1.0
        out[i], weighted, weight = np.log(spread), weighted + share * spread, weight + share
    return float(np.log(weighted / weight))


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
def radii(doubts: Array, powers: Array, usual: Array, gains: Array, scale: float, least: float) -> Array:
    """`scale * gains * exp(powers @ doubts)`, and at least `least`, for (K, L) `doubts`.

    The doubt that is farthest beyond its `usual` (K, L) has a power of 1 from there on.
    """
    out = np.empty(min(doubts.shape[1], len(gains)))
    for i in range(len(out)):
        exponent = beyond = 0.0
        for k in range(len(doubts)):
            exponent += powers[k] * doubts[k, i]
            beyond = max(beyond, max(1 - powers[k], 0.0) * (doubts[k, i] - usual[k, i]))
        out[i] = max(scale * gains[i] * np.exp(exponent + min(beyond, MOST_GROWTH)), least)
    return out
