"""Training the coarse stages, each on what the one before leaves wrong."""

import numpy as np

from aamkit.core.types import Array
from aamkit.fitters.augmentation import loose_start, perturbed
from aamkit.fitters.cascade.stages import Coarse, Descriptor, quantise
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels.cascade import describe_anchors
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import pose_columns
from aamkit.shape.procrustes import as_complex, as_points, similarity

# Starts are up to this many times looser than a loose box, as boxes from other detectors are.
MOST_SLACK = 2.0
# Each start sees its image stretched by about this much, as if it were of another object.
STRETCH = 0.06
# The ridge penalty for each start is the first over the number of examples, plus the second.
RIDGE, RIDGE_FLOOR = 30.0, 0.3
# A stage does better on its own examples than on new ones. So the next starts this many steps farther off.
SETBACK = 0.2


def spread_anchors(mean: Array) -> Array:
    """(WIDTH, 2) pairs of landmarks whose midpoints lie far apart: the landmarks themselves, while they last."""
    pairs = np.repeat(np.arange(len(mean)), 2).reshape(-1, 2)
    if len(mean) < WIDTH:
        pairs = np.vstack([pairs, np.transpose(np.triu_indices(len(mean), 1))])
    places = as_complex(mean)[pairs].mean(1)
    chosen = list(range(len(mean))) if len(mean) < WIDTH else [int(abs(places).argmin())]
    while len(chosen) < WIDTH:
        chosen.append(int(abs(places[:, None] - places[chosen]).min(1).argmax()))
    return np.asarray(pairs[chosen], np.int64)


def train_coarse(training: TrainingSet, descriptor: Descriptor, steps: Array, count: int) -> Coarse:
    """A stage for each step, learned from `count` starts."""
    from scipy.linalg import cho_factor, cho_solve

    shape, rng = training.shape, np.random.default_rng(training.seed)
    anchors = spread_anchors(shape.mean)
    axes = np.hstack([pose_columns(shape.mean), shape.deformations])[:, :BLOCK_COLUMNS].astype(np.float32)
    axes /= np.linalg.norm(axes, axis=0).clip(min=1e-12)
    examples = [training.examples[i] for i in np.sort(np.resize(rng.permutation(len(training.examples)), count))]
    stretches = np.exp(rng.normal(0, STRETCH, (count, 2)))
    pyramids = [e.pyramid.seen_from(*stretch) for e, stretch in zip(examples, stretches.tolist(), strict=True)]
    truths = np.array([example.points for example in examples]) / stretches[:, None]
    shapes = loose_start(shape, truths, training.turn, rng, rng.uniform(0.5, MOST_SLACK, (count, 1)))
    distinct = len({example.index for example in examples})

    stages = []
    for step in steps.tolist():
        factor = similarity(shape.mean, shapes)[0]
        targets = (as_points(as_complex(truths - shapes) / factor).reshape(count, -1) @ axes).astype(np.float32)
        features = np.empty((count, WIDTH * descriptor.length), np.float32)
        for row, pyramid, points in zip(features, pyramids, shapes, strict=True):
            row[:] = describe_anchors(
                pyramid.pixels, pyramid.levels, shape.mean, anchors, step, descriptor.side, descriptor.cells, points
            )
        centre = features.mean(0)
        features -= centre
        gram = features.T @ features
        gram[np.diag_indices_from(gram)] += count * (RIDGE / distinct + RIDGE_FLOOR)
        weights, scale = quantise(cho_solve(cho_factor(gram, overwrite_a=True), features.T @ targets))
        bias = targets.mean(0) / scale - centre @ weights
        stages.append((weights.reshape(-1, WIDTH, len(bias)).swapaxes(0, 1), bias, axes * scale))

        moved = (features @ (weights * scale) + targets.mean(0)) @ axes.T
        shapes = shapes + as_points(as_complex(moved.reshape(shapes.shape)) * factor)
        setback = SETBACK * step * rng.exponential(size=factor.shape)
        shapes = perturbed(shapes, setback * abs(factor), 2 * setback, 2 * setback * rng.normal(size=factor.shape), rng)
    return Coarse(descriptor, anchors, steps, *map(np.ascontiguousarray, zip(*stages, strict=True)))
