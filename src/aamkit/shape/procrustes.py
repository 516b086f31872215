"""Similarity alignment of shapes, with points as complex numbers `x + iy`."""

import numpy as np

from aamkit.core.types import Array, Box

# Generalised Procrustes analysis settles in a handful of rounds; missing points slow it down.
MOST_ROUNDS = 50


def as_complex(points: Array) -> Array:
    """(..., 2) points as (...) complex numbers."""
    return np.ascontiguousarray(points, float).view(complex)[..., 0]


def as_points(numbers: Array) -> Array:
    """(...) complex numbers as (..., 2) points."""
    return np.ascontiguousarray(numbers, complex)[..., None].view(float)


def bounding_box(points: Array) -> Box:
    """The tight box of the (L, 2) points that are not missing."""
    (left, top), (right, bottom) = np.fmin.reduce(points).tolist(), np.fmax.reduce(points).tolist()
    return left, top, right - left, bottom - top


def similarity(source: Array, target: Array) -> tuple[Array, Array]:
    """Complex `factor` and `shift`, each (..., 1), with which `factor * source + shift` is nearest to `target`.

    Both are (..., L, 2). A point that is missing from either is left out.
    """
    a, b = np.broadcast_arrays(as_complex(source), as_complex(target))
    known = np.isfinite(a + b)
    middle_a, middle_b = (np.mean(z, axis=-1, where=known, keepdims=True) for z in (a, b))
    a, b = np.where(known, a - middle_a, 0), np.where(known, b - middle_b, 0)
    factor = (a.conj() * b).sum(-1, keepdims=True) / (abs(a) ** 2).sum(-1, keepdims=True).clip(min=1e-300)
    return factor, middle_b - factor * middle_a


def align(shapes: Array, reference: Array) -> Array:
    """(..., L, 2) shapes with their pose relative to `reference` undone, which puts them in its tangent space."""
    factor, shift = similarity(reference, shapes)
    return as_points((as_complex(shapes) - shift) / np.where(factor == 0, 1, factor))


def mean_shape(shapes: Array) -> Array:
    """The Procrustes mean of (N, L, 2) shapes, in which NaN marks a missing point.

    It is centred, its size (the longer side of its box, or of its box along its own axes) is 1, and it is turned as
    the shapes are on average. Every landmark must be known in some shape.
    """
    mean = shapes[np.isfinite(shapes).sum((1, 2)).argmax()]
    for _ in range(MOST_ROUNDS):
        factor, shift = similarity(shapes, mean)
        moved = np.ma.masked_invalid(factor * as_complex(shapes) + shift).mean(0)
        moved = (moved - moved.mean()).filled(np.nan)
        previous, mean = mean, as_points(moved / np.sqrt(np.nansum(abs(moved) ** 2)))
        if np.allclose(mean, previous, atol=1e-9):
            break
    turn = np.exp(1j * np.angle(similarity(mean, shapes)[0])).sum()
    mean = as_points(as_complex(mean) * np.exp(1j * np.angle(turn)))
    along_axes = mean @ np.linalg.eigh(mean.T @ mean)[1]
    return np.asarray(mean / max(np.ptp(mean, axis=0).max(), np.ptp(along_axes, axis=0).max()))
