"""A small convolutional network that gives a heatmap for each landmark, and its gradient.

A map of P cells is float32 (P + 2 M, CHANNELS), row after row, between margins of M cells of zeros. A convolution is
then a sum over taps of the map, shifted by so many cells, times a matrix. One row's end adjoins the next one's start,
which the network learns to live with. P is a multiple of ROWS.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.simd import WIDTH, Lanes, kernel, load, maximum, splat, store, where_positive

CHANNELS, ROWS, TAPS = 2 * WIDTH, 8, 9


@kernel
def _accumulate(
    a: Array, first: int, across: int, along: int, b: Array, at: int, count: int, out: Array, to: int
) -> None:
    """Add a product of flat matrices to ROWS rows of `out`, from element `to` on.

    Element (i, k) of the left one is `a[first + i * across + k * along]`. The right one is `count` rows from `b[at]`.
    """
    s0, s1, s2, s3 = load(out, to), load(out, to + 32), load(out, to + 64), load(out, to + 96)
    t0, t1, t2, t3 = load(out, to + 16), load(out, to + 48), load(out, to + 80), load(out, to + 112)
    s4, s5, s6, s7 = load(out, to + 128), load(out, to + 160), load(out, to + 192), load(out, to + 224)
    t4, t5, t6, t7 = load(out, to + 144), load(out, to + 176), load(out, to + 208), load(out, to + 240)
    for k in range(count):
        u, v, i = load(b, at + k * CHANNELS), load(b, at + k * CHANNELS + WIDTH), first + k * along
        c, d, e, f = a[np.uintp(i)], a[np.uintp(i + across)], a[np.uintp(i + 2 * across)], a[np.uintp(i + 3 * across)]
        s0, s1, s2, s3 = s0 + c * u, s1 + d * u, s2 + e * u, s3 + f * u
        t0, t1, t2, t3 = t0 + c * v, t1 + d * v, t2 + e * v, t3 + f * v
        i += 4 * across
        c, d, e, f = a[np.uintp(i)], a[np.uintp(i + across)], a[np.uintp(i + 2 * across)], a[np.uintp(i + 3 * across)]
        s4, s5, s6, s7 = s4 + c * u, s5 + d * u, s6 + e * u, s7 + f * u
        t4, t5, t6, t7 = t4 + c * v, t5 + d * v, t6 + e * v, t7 + f * v
    for row, (s, t) in enumerate(((s0, t0), (s1, t1), (s2, t2), (s3, t3), (s4, t4), (s5, t5), (s6, t6), (s7, t7))):
        store(out, to + row * CHANNELS, s), store(out, to + row * CHANNELS + WIDTH, t)


@kernel
def forward(maps: Array, shifts: Array, weights: Array, bias: Array, margin: int) -> Array:
    """Run a network on `maps[0]`, and give its (P, C) logits. Each layer fills the next of `maps`, round and round.

    The layers have TAPS of the `shifts` and (., C, C) `weights` each. The inner ones are residual. The last has one tap
    and no ReLU.
    """
    last = len(bias) - 1
    for k in range(len(bias)):
        source, out, carried = maps[k % len(maps)], maps[(k + 1) % len(maps)], np.float32(0 < k < last)
        a, b, flat = source.ravel(), weights.ravel(), out.ravel()
        for first in range(margin, len(out) - margin, ROWS):
            for p in range(first, first + ROWS):
                for j in range(0, CHANNELS, WIDTH):
                    store(out, (p, j), load(bias, (k, j)) + carried * load(source, (p, j)))
            for t in range(k * TAPS, min((k + 1) * TAPS, len(shifts))):
                at = (first + shifts[t]) * CHANNELS
                _accumulate(a, at, CHANNELS, 1, b, t * CHANNELS**2, CHANNELS, flat, first * CHANNELS)
            for i in range(first * CHANNELS, (first + ROWS) * CHANNELS if k < last else 0, WIDTH):
                store(flat, i, maximum(load(flat, i), 0))
    return maps[len(bias) % len(maps), margin:-margin]


@kernel
def backward(maps: Array, shifts: Array, transposed: Array, margin: int, weights: Array, bias: Array) -> None:
    """Add to the gradients `weights` and `bias`, from all the maps of `forward` with the logits' gradient in the last.

    `transposed` is the network's weights with each matrix transposed. Each map is replaced by its gradient.
    """
    last, end, earlier = len(bias) - 1, maps.shape[1] - margin, np.empty(ROWS * CHANNELS, np.float32)
    for k in range(last, -1, -1):
        a, b, taps = maps[k].ravel(), maps[k + 1].ravel(), range(k * TAPS, min((k + 1) * TAPS, len(shifts)))
        for p in range(margin, end, 64):
            for t in taps:
                for i in range(0, CHANNELS, ROWS):
                    at, to = (p + shifts[t]) * CHANNELS + i, (t * CHANNELS + i) * CHANNELS
                    _accumulate(a, at, 1, CHANNELS, b, p * CHANNELS, min(64, end - p), weights.ravel(), to)
        for i in range(margin * CHANNELS, end * CHANNELS, WIDTH):
            store(bias, (k, i % CHANNELS), load(bias, (k, i % CHANNELS)) + load(b, i))
        for first in range(margin * CHANNELS, end * CHANNELS if k else 0, ROWS * CHANNELS):
            for i in range(0, len(earlier), WIDTH):
                store(earlier, i, load(b, first + i) * np.float32(k < last))
            for t in taps:
                at = first - shifts[t] * CHANNELS
                _accumulate(b, at, CHANNELS, 1, transposed.ravel(), t * CHANNELS**2, CHANNELS, earlier, 0)
            for i in range(0, len(earlier), WIDTH):
                store(a, first + i, where_positive(load(a, first + i), load(earlier, i)))


@kernel
def _exp(x: Lanes) -> Lanes:
    """About the exponential of numbers that are not positive, as `(1 + x / 256) ** 256`."""
    y = 1 + maximum(x, -30) * (1 / 256)
    for _ in range(8):
        y *= y
    return y


@kernel
def softmax(logits: Array) -> None:
    """Turn each column of (P, C) logits into probabilities. What they lack of 1 is that of a further logit of 0."""
    for j in range(0, logits.shape[1], WIDTH):
        highest = splat(0)
        for p in range(len(logits)):
            highest = maximum(load(logits, (p, j)), highest)
        amount = _exp(0 - highest)
        for p in range(len(logits)):
            value = _exp(load(logits, (p, j)) - highest)
            store(logits, (p, j), value)
            amount += value
        amount = 1 / amount
        for p in range(len(logits)):
            store(logits, (p, j), load(logits, (p, j)) * amount)
