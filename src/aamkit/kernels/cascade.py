"""Running the cascade's stages. A whole series is one call, so that threads seldom wait for the GIL."""

from typing import TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.descriptor import DIRECTIONS, histograms, sample_grid
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.posterior import Prior, Similarity, fuse, pose_of, turn_form
from aamkit.kernels.simd import WIDTH, kernel, load, maximum, splat, store, total

# An expert gives an offset (x, y) in steps, and R = [[exp(p), r], [0, exp(q)]], with R'R the offset's precision.
OUTPUTS = 5
# Keeps exp(p) and exp(q) finite.
MOST_EXPONENT = 4.0

Regressions: TypeAlias = tuple[Array, Array, int, int, Array, Array, Array]
"""The coarse stages' anchors and steps, their descriptor's side and cells, and their weights, bias and moves."""
Networks: TypeAlias = tuple[Array, Array, int, int, Array, Array, Array, Array, Array, Array]
"""The experts' landmarks and steps, their descriptor's side, cells and zooms, two layers' weights and bias, and how
many of the landmarks each stage asks."""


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
def run_coarse(pixels: Array, levels: Array, mean: Array, regressions: Regressions, points: Array) -> Array:
    """Move `points` by `moves[k] @ (features @ weights[k] + bias[k])` for each stage k, and give them after each.

    `moves` (S, 2 L, H) is in the model's frame.
    """
    anchors, steps, side, cells, weights, bias, moves = regressions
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
    networks: Networks,
    k: int,
    points: Array,
    votes: Array,
    precision: Array,
    sharpness: Array,
) -> None:
    """Ask stage `k`'s experts where their landmarks are, and write those rows of `votes` and `precision`.

    `sharpness` (L,) gets the logarithm of each vote's mean precision, in steps.
    """
    sites, step, side, cells, zooms = (
        networks[0][: networks[9][k]],
        networks[1][k],
        networks[2],
        networks[3],
        networks[4],
    )
    weights, bias, heads, head_bias = networks[5][k], networks[6][k], networks[7][k], networks[8][k]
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
                outputs[o] = total(amount) + head_bias[e, o]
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
    prior: Prior,
    networks: Networks,
    first: int,
    last: int,
    stiffness: float,
    trust: Array,
    known: Array,
    known_claims: Array,
    earlier: Array,
    points: Array,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Replace `points` by the posterior of the votes of each stage from `first` to before `last`, and of `known`.

    `trust` (L,) weighs the votes, unless it is empty. `earlier` (E, L) is the sharpness of the stages that have run.

    Returns:
        The (S, L, 2) points after each stage; the (S,) geometric mean of its votes' deviations, in steps; the
        (L, 2, 2) precision of the last points, if there is no later stage; the last votes and their precision; and
        the (E + S, L) sharpness of all stages.
    """
    count, stages, done = len(points), last - first, len(earlier)
    trace, costs, sharpness = np.empty((stages, count, 2)), np.zeros(stages), np.zeros((done + stages, count))
    precision = np.empty((count if last == len(networks[1]) else 0, 2, 2))
    votes, claims = np.zeros((count, 2)), np.zeros((count, 2, 2))
    for k in range(stages):
        _vote(pixels, levels, prior[0], networks, first + k, points, votes, claims, sharpness[done + k])
        for i in range(count):
            _scale(claims, i, (trust[i] if i < len(trust) else 1.0) / stiffness)
        fuse(prior, votes, claims, known, known_claims, points, precision[: count if k == stages - 1 else 0])
        for i in range(count):
            trace[k, i, 0], trace[k, i, 1] = points[i, 0], points[i, 1]
            costs[k] -= sharpness[done + k, i] / (2 * networks[9][first + k])
        costs[k] = np.exp(costs[k])
    for k in range(done):
        for i in range(count):
            sharpness[k, i] = earlier[k, i]
    # The doubts of all a landmark's experts foretell its error better than those of the finest alone.
    for e in range(networks[9][last - 1] if len(precision) else 0):
        i, usual, asked = networks[0][e], 0.0, 0
        for k in range(done + stages):
            usual, asked = usual + sharpness[k, i], asked + (networks[9][first - done + k] > e)
        _scale(precision, i, np.exp(usual / asked - sharpness[-1, i]))
    return trace, costs, precision, votes, claims, sharpness


@kernel
def _scale(precision: Array, i: int, factor: float) -> None:
    for j in range(4):
        precision[i, j // 2, j % 2] *= factor
