"""Limbs: the landmarks that the labels show moving far on their own."""

from functools import lru_cache

import numpy as np

from aamkit.core.types import Array
from aamkit.shape.model import ShapeModel


@lru_cache(16)
def freedom(shape: ShapeModel) -> Array:
    """(L,) how far each landmark strays, as a share of the size, from where all the others say that it is.

    It is small all over a face, however that turns, and large for a paw.
    """
    columns, count = shape.packed[1].astype(float), len(shape.mean)
    inner = np.linalg.inv(columns.T @ columns + shape.floor * np.eye(columns.shape[1]))
    rows = columns.reshape(count, 2, -1)
    precision = (np.eye(2) - rows @ inner @ rows.swapaxes(1, 2)) / shape.floor
    # With few landmarks the others hardly fix the pose, and then the landmark's whole variance is the better guide.
    whole = np.square(shape.deformations).reshape(count, -1).sum(1) + 2 * shape.floor
    return np.asarray(np.sqrt(np.minimum(np.einsum("lii->l", np.linalg.pinv(precision)), whole)))
