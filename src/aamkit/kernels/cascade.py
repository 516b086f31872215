"""Running the cascade's stages. A whole series is one call, so that threads seldom wait for the GIL."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.descriptor import DIRECTIONS, histograms, sample_grid
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.posterior import Similarity, fuse, pose_of, turn_form
from aamkit.kernels.simd import WIDTH, kernel, load, maximum, splat, store, total

# An expert gives an offset (x, y) in steps, and R = [[exp(p), r], [0, exp(q)]], with R'R the offset's precision.
OUTPUTS = 5
# Keeps exp(p) and exp(q) finite.
MOST_EXPONENT = 4.0


@kernel
def _layer(weights: Array, bias: Array, k: int, features: Array, first: int, stride: int, out: Array) -> None:
    """`out = features[first::stride] @ weights[k] + bias[k]` for int8 weights (., D, H). D is a multiple of 4."""
    for j in range(0, len(out), BLOCK_COLUMNS):
        s0, t0 = load(bias, (k, j)), load(bias, (k, j + WIDTH))
        s1 = t1 = s2 = t2 = s3 = t3 = splat(0)
        for d in range(0, weights.shape[1], 4):
            at = first + d * stride
            a, b = features[np.uintp(at)], features[np.uintp(at + stride)]
            c, e = features[np.uintp(at + 2 * stride)], features[np.uintp(at + 3 * stride)]
            s0, t0 = s0 + a * load(weights, (k, d, j)), t0 + a * load(weights, (k, d, j + WIDTH))
            s1, t1 = s1 + b * load(weights, (k, d + 1, j)), t1 + b * load(weights, (k, d + 1, j + WIDTH))
            s2, t2 = s2 + c * load(weights, (k, d + 2, j)), t2 + c * load(weights, (k, d + 2, j + WIDTH))
            s3, t3 = s3 + e * load(weights, (k, d + 3, j)), t3 + e * load(weights, (k, d + 3, j + WIDTH))
        store(out, j, (s0 + s1) + (s2 + s3))
        store(out, j + WIDTH, (t0 + t1) + (t2 + t3))


@kernel
def _set_frame(frame: Array, lane: int, x: float, y: float, pose: Similarity, step: float) -> None:
    a, b = pose[0] * step, pose[1] * step
    frame[0, lane], frame[1, lane] = x, y
    frame[2, lane], frame[3, lane], frame[4, lane], frame[5, lane] = a, b, -b, a


@kernel
def describe_anchors(
    pixels: Array, levels: Array, mean: Array, anchors: Array, step: float, side: int, cells: int, points: Array
) -> Array:
    """The flat descriptors at WIDTH anchors, each midway between the two landmarks in its row of `anchors`."""
    pose = pose_of(mean, points)
    frame, grid = np.empty((6, WIDTH), np.float32), np.empty((side, side, WIDTH), np.float32)
    features = np.empty((cells * cells * DIRECTIONS, WIDTH), np.float32)
    for lane in range(WIDTH):
        i, j = anchors[lane, 0], anchors[lane, 1]
        _set_frame(frame, lane, (points[i, 0] + points[j, 0]) / 2, (points[i, 1] + points[j, 1]) / 2, pose, step)
    sample_grid(pixels, levels, frame, step * np.hypot(pose[0], pose[1]), 1.0, grid)
    histograms(grid, cells, features, 0)
    return features.reshape(-1)


@kernel
def run_coarse(
    pixels: Array,
    levels: Array,
    mean: Array,
    anchors: Array,
    steps: Array,
    side: int,
    cells: int,
    weights: Array,
    bias: Array,
    moves: Array,
    points: Array,
) -> Array:
    """Move `points` by `moves[k] @ (features @ weights[k] + bias[k])` for each stage k, and give them after each.

    `moves` (S, 2 L, H) is in the model's frame.
    """
    trace, amounts = np.empty((len(steps), len(points), 2)), np.empty(bias.shape[1], np.float32)
    for k in range(len(steps)):
        a, b, _, _ = pose_of(mean, points)
        features = describe_anchors(pixels, levels, mean, anchors, steps[k], side, cells, points)
        _layer(weights, bias, k, features, 0, 1, amounts)
        for i in range(len(points)):
            u = v = splat(0)
            for j in range(0, len(amounts), WIDTH):
                u += load(moves, (k, 2 * i, j)) * load(amounts, j)
                v += load(moves, (k, 2 * i + 1, j)) * load(amounts, j)
            trace[k, i, 0] = points[i, 0] = points[i, 0] + a * total(u) - b * total(v)
            trace[k, i, 1] = points[i, 1] = points[i, 1] + b * total(u) + a * total(v)
    return trace


@kernel
def _vote(
    pixels: Array,
    levels: Array,
    mean: Array,
    sites: Array,
    step: float,
    side: int,
    cells: int,
    zooms: Array,
    weights: Array,
    bias: Array,
    heads: Array,
    points: Array,
    votes: Array,
    precision: Array,
    sharpness: Array,
) -> None:
    """Ask the experts where their (E,) `sites` are, and write those rows of (L, 2) `votes` and (L, 2, 2) `precision`.

    `weights` (E, D, H) and `bias` (E, H) make the hidden layer. `heads` (E, OUTPUTS, H + WIDTH) makes the outputs,
    with their bias in column H. `sharpness` (L,) gets the logarithm of each vote's mean precision, in steps.
    """
    pose, length, units = pose_of(mean, points), cells * cells * DIRECTIONS, bias.shape[1]
    a, b = pose[0] * step, pose[1] * step
    frame, grid = np.empty((6, WIDTH), np.float32), np.empty((side, side, WIDTH), np.float32)
    features = np.empty((len(zooms) * length, WIDTH), np.float32)
    flat, hidden, outputs = features.reshape(-1), np.empty(units, np.float32), np.empty(OUTPUTS, np.float32)
    for first in range(0, len(sites), WIDTH):
        for lane in range(WIDTH):
            i = sites[min(first + lane, len(sites) - 1)]
            _set_frame(frame, lane, points[i, 0], points[i, 1], pose, step)
        for z in range(len(zooms)):
            sample_grid(pixels, levels, frame, np.hypot(a, b), zooms[z], grid)
            histograms(grid, cells, features, z * length)
        for e in range(first, min(first + WIDTH, len(sites))):
            _layer(weights, bias, e, flat, e - first, WIDTH, hidden)
            for o in range(OUTPUTS):
                amount = splat(0)
                for j in range(0, units, WIDTH):
                    amount += maximum(load(hidden, j), 0) * load(heads, (e, o, j))
                outputs[o] = total(amount) + heads[e, o, units]
            i = sites[e]
            votes[i, 0] = points[i, 0] + a * outputs[0] - b * outputs[1]
            votes[i, 1] = points[i, 1] + b * outputs[0] + a * outputs[1]
            log_p, log_q = min(outputs[2], MOST_EXPONENT), min(outputs[3], MOST_EXPONENT)
            p, q, r = np.exp(log_p), np.exp(log_q), outputs[4]
            xx, xy, yy = turn_form(a / (a * a + b * b), b / (a * a + b * b), p * p, p * r, r * r + q * q)
            precision[i, 0, 0], precision[i, 0, 1], precision[i, 1, 0], precision[i, 1, 1] = xx, xy, xy, yy
            sharpness[i] = log_p + log_q


@kernel
def run_experts(
    pixels: Array,
    levels: Array,
    shape: tuple[Array, Array, float],
    sites: Array,
    steps: Array,
    side: int,
    cells: int,
    zooms: Array,
    networks: tuple[Array, Array, Array],
    stiffness: float,
    trust: Array,
    prior: tuple[Array, Array],
    points: Array,
) -> tuple[Array, Array, Array]:
    """Replace `points` by the posterior of each stage's votes in turn.

    `shape` is a mean, basis and floor. `networks` are `_vote`'s weights, bias and heads, each with a first axis of
    stages. `trust` (L,) weighs the votes, unless it is empty.

    Returns:
        The (S, L, 2) points after each stage; the (S,) geometric mean of its votes' deviations, in steps; and the
        (L, 2, 2) precision of the last points.
    """
    (mean, basis, floor), (weights, bias, heads), count = shape, networks, len(points)
    trace, costs, precision = np.empty((len(steps), count, 2)), np.zeros(len(steps)), np.empty((count, 2, 2))
    votes, claims, sharpness, usual = np.zeros((count, 2)), np.zeros((count, 2, 2)), np.zeros(count), np.zeros(count)
    for k in range(len(steps)):
        layers = weights[k], bias[k], heads[k]
        _vote(pixels, levels, mean, sites, steps[k], side, cells, zooms, *layers, points, votes, claims, sharpness)
        for i in range(min(len(trust), count)):
            _scale(claims, i, trust[i])
        wanted = precision[: count if k == len(steps) - 1 else 0]
        fuse(mean, basis, floor, votes, claims, stiffness, prior[0], prior[1], points, wanted)
        for i in range(count):
            trace[k, i, 0], trace[k, i, 1] = points[i, 0], points[i, 1]
            costs[k] -= sharpness[i] / (2 * len(sites))
            usual[i] += sharpness[i] / len(steps)
        costs[k] = np.exp(costs[k])
    # The doubts of all a landmark's experts foretell its error better than those of the finest alone.
    for i in range(count):
        _scale(precision, i, np.exp(usual[i] - sharpness[i]))
    return trace, costs, precision


@kernel
def _scale(precision: Array, i: int, factor: float) -> None:
    for j in range(4):
        precision[i, j // 2, j % 2] *= factor
