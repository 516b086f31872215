"""Training the coarse stages, each on what the one before leaves wrong."""

import numpy as np

from aamkit.core.types import Array
from aamkit.fitters.augmentation import loose_start, perturbed
from aamkit.fitters.cascade.settings import CoarseSettings
from aamkit.fitters.cascade.stages import Coarse, Descriptor, quantise
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels.cascade import describe_anchors
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import pose_columns
from aamkit.shape.procrustes import as_complex, as_points, similarity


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


def _ridge(inputs: Array, targets: Array, penalty: float) -> Array:
    """The (D, T) weights that predict (N, T) targets from centred (N, D) inputs, by the smaller of two systems."""
    from scipy.linalg import blas, lapack

    dual = len(inputs) < inputs.shape[1]
    gram = blas.ssyrk(1.0, inputs.T, trans=dual)
    gram[np.diag_indices_from(gram)] += penalty
    solved = lapack.sposv(gram, targets if dual else inputs.T @ targets, overwrite_a=True)[1]
    return np.asarray(inputs.T @ solved if dual else solved)


def train_coarse(training: TrainingSet, settings: CoarseSettings) -> Coarse:
    """A ridge regression for each step, after Xiong and De la Torre (2013)."""
    descriptor, steps = Descriptor(settings.side, settings.cells), np.array(settings.steps)
    count = round(max(settings.starts, settings.starts_per_example * len(training.examples)) * training.effort)
    shape, rng = training.shape, np.random.default_rng(training.seed)
    anchors = spread_anchors(shape.mean)
    axes = np.hstack([pose_columns(shape.mean), shape.deformations])[:, :BLOCK_COLUMNS].astype(np.float32)
    axes /= np.linalg.norm(axes, axis=0).clip(min=1e-12)
    examples = [training.examples[i] for i in np.sort(np.resize(rng.permutation(len(training.examples)), count))]
    stretches = np.exp(rng.normal(0, settings.stretch, (count, 2)))
    pyramids = [e.pyramid.seen_from(*stretch) for e, stretch in zip(examples, stretches.tolist(), strict=True)]
    truths = np.array([example.points for example in examples]) / stretches[:, None]
    shapes = loose_start(shape, truths, training.turn, rng, rng.uniform(*settings.slack, (count, 1)))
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
        weights, scale = quantise(_ridge(features, targets, count * (settings.ridge / distinct + settings.least_ridge)))
        bias = targets.mean(0) / scale - centre @ weights
        stages.append((weights.reshape(-1, WIDTH, len(bias)).swapaxes(0, 1), bias, axes * scale))

        moved = (features @ (weights * scale).astype(np.float32) + targets.mean(0)) @ axes.T
        shapes = shapes + as_points(as_complex(moved.reshape(shapes.shape)) * factor)
        setback = settings.setback * step * rng.exponential(size=factor.shape)
        shapes = perturbed(shapes, setback * abs(factor), 2 * setback, 2 * setback * rng.normal(size=factor.shape), rng)
    return Coarse(descriptor, anchors, steps, *map(np.ascontiguousarray, zip(*stages, strict=True)))
