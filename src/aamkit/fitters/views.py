"""Starts for objects whose shapes differ too much for one start to reach them all, such as heads turned either way."""

import numpy as np

from aamkit.core.types import Array
from aamkit.fitters.protocol import TrainingSet
from aamkit.shape.model import ShapeModel
from aamkit.shape.procrustes import align, as_complex, as_points, bounding_box

VIEWS = 4
# A view that is nearer than this share of the object's size to another start is reached from that one.
LEAST_APART = 0.05
CLUSTERING_ROUNDS = 10
# A start this near to the mean shape, as a share of its size, is the mean shape.
SHAPELESS = 0.005


def train_views(training: TrainingSet) -> Array:
    """(V, L, 2) typical moves from the mean shape in an example's box to the example, in the mean's frame.

    They are the centres of k-means clusters. V may be zero.
    """
    shape = training.shape
    upright = [align(example.points, shape.mean) for example in training.examples]
    placed = [(points, shape.place(bounding_box(points))) for points in upright]
    moves = np.array([(points - start).ravel() / shape.size(start) for points, start in placed])
    order = np.argsort(moves @ shape.modes[:1].sum(0).ravel())
    centres = np.array([moves[part].mean(0) for part in np.array_split(order, min(VIEWS, len(moves)))])
    for _ in range(CLUSTERING_ROUNDS):
        nearest = np.square(moves[:, None] - centres).sum(2).argmin(1)
        centres = np.array([moves[nearest == k].mean(0) for k in np.unique(nearest)])
    kept = [np.zeros(shape.mean.size)]
    for centre in sorted(centres, key=lambda centre: -np.square(centre).sum()):
        if np.square(centre - kept).sum(1).min() > len(shape.mean) * LEAST_APART**2:
            kept.append(centre)
    return np.array(kept)[1:].reshape(len(kept) - 1, *shape.mean.shape)


def starts_from(shape: ShapeModel, views: Array, start: Array) -> list[Array]:
    """The mean shape at a start, moved by each view. A start with a shape of its own has chosen its view: none."""
    factor, deviation = shape.deviation(start)
    if deviation @ deviation > len(start) * SHAPELESS**2:
        return []
    return list(start + as_points(factor * as_complex(views)))
