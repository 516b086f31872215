"""Reflections: labels that mix an object with its mirror image, and objects that are their own."""

import numpy as np

from aamkit.core.types import Array
from aamkit.shape.procrustes import as_complex, mean_shape, similarity

# A shape is clearly of one hand if the other hand fits it this many times worse.
CLEAR_RATIO = 1.6
# Labels mix both hands only if this share of them is clear. Otherwise the object just bends either way.
CLEAR_SHARE = 0.9
# The mean distance from a reflected point to its partner, as a share of the object's size, up to which it is symmetric.
SYMMETRY_TOLERANCE = 0.025


def misfit(shapes: Array, reference: Array) -> Array:
    """The root mean square distance from `reference` that is left when (..., L, 2) shapes are aligned to it."""
    factor, shift = similarity(shapes, reference)
    return np.asarray(np.sqrt(np.nanmean(abs(factor * as_complex(shapes) + shift - as_complex(reference)) ** 2, -1)))


def reflected(shapes: Array) -> Array:
    """Which of (N, L, 2) shapes are mirror images of the majority; none, unless the two kinds are clearly apart."""
    flipped = shapes * (-1, 1)
    reference = shapes[np.isfinite(shapes).sum((1, 2)).argmax()]
    for _ in range(2):
        plain, mirrored = misfit(shapes, reference) + 1e-6, misfit(flipped, reference) + 1e-6
        other = mirrored < plain
        reference = mean_shape(np.where(other[:, None, None], flipped, shapes))
    telling = np.isfinite(shapes[..., 0]).sum(1) > 2
    clear = np.maximum(plain, mirrored) > CLEAR_RATIO * np.minimum(plain, mirrored)
    if clear.sum() < CLEAR_SHARE * telling.sum():
        return np.zeros(len(shapes), bool)
    return np.asarray((~other if (other & clear).sum() > clear.sum() / 2 else other) & clear)


def pairings(mean: Array) -> list[Array]:
    """Each way, best first, to give every landmark of a centred mean shape a partner across an axis of symmetry."""
    from scipy.optimize import linear_sum_assignment

    z = as_complex(mean)
    # An axis of symmetry is a principal axis, or for a round shape most likely upright or level.
    principal = np.angle((z**2).sum())
    found: dict[bytes, tuple[float, Array]] = {}
    for twice_angle in (np.pi, 0.0, principal, principal + np.pi):
        partners = linear_sum_assignment(abs(np.exp(1j * twice_angle) * z.conj()[:, None] - z) ** 2)[1]
        gap = float(misfit(mean[partners] * (-1, 1), mean))
        if gap < SYMMETRY_TOLERANCE and (partners[partners] == np.arange(len(z))).all():
            found[partners.tobytes()] = gap, partners
    return [partners for _, partners in sorted(found.values(), key=lambda pair: pair[0])]
