"""Reflections: labels that mix an object with its mirror image, and objects that are their own."""

import numpy as np

from aamkit.core.fit import REFLECT
from aamkit.core.types import Array
from aamkit.shape.procrustes import align, as_complex, mean_shape, similarity

# A shape is clearly of one hand if the other hand fits it this many times worse.
CLEAR_RATIO = 1.6
# Labels mix both hands only if this share of them is clear. Otherwise the object just bends either way.
CLEAR_SHARE = 0.9
# A mean shape is symmetric if its reflected points lie about this near their partners, as a share of its size. A
# landmark that varies much has a less certain mean, and is allowed the second share of its own spread besides.
SYMMETRY_TOLERANCE, SPREAD_TOLERANCE = 0.025, 0.7


def misfit(shapes: Array, reference: Array) -> Array:
    """The root mean square distance from `reference` that is left when (..., L, 2) shapes are aligned to it."""
    factor, shift = similarity(shapes, reference)
    return np.asarray(np.sqrt(np.nanmean(abs(factor * as_complex(shapes) + shift - as_complex(reference)) ** 2, -1)))


def sides(shapes: Array) -> tuple[Array, Array, Array]:
    """The mean of (N, L, 2) shapes once all are of one hand; which were reflected for it; and which are clear."""
    flipped = shapes * REFLECT
    mean = shapes[np.isfinite(shapes).sum((1, 2)).argmax()]
    for _ in range(2):
        plain, mirrored = misfit(shapes, mean) + 1e-6, misfit(flipped, mean) + 1e-6
        other = mirrored < plain
        mean = mean_shape(np.where(other[:, None, None], flipped, shapes))
    clear = np.maximum(plain, mirrored) > CLEAR_RATIO * np.minimum(plain, mirrored)
    if (other & clear).sum() > clear.sum() / 2:
        mean, other = mean * REFLECT, ~other
    return mean, other & clear, clear


def reflected(shapes: Array) -> Array:
    """Which of (N, L, 2) shapes are mirror images of the majority; none, unless the two kinds are clearly apart."""
    _, flips, clear = sides(shapes)
    telling = np.isfinite(shapes[..., 0]).sum(1) > 2
    return flips & bool(clear.sum() >= CLEAR_SHARE * telling.sum())


def pairings(mean: Array, spreads: Array | float = 0.0) -> list[Array]:
    """Each way, best first, to give every landmark of a centred mean shape a partner across an axis of symmetry.

    `spreads` (L,) are the landmarks' root mean square distances from the mean over the examples.
    """
    z, tolerance = as_complex(mean), np.hypot(SYMMETRY_TOLERANCE, SPREAD_TOLERANCE * spreads)
    # An axis of symmetry is a principal axis, or for a round shape most likely upright or level.
    principal = np.angle((z**2).sum())
    found: dict[bytes, tuple[float, Array]] = {}
    for twice_angle in (np.pi, 0.0, principal, principal + np.pi):
        distances = abs(np.exp(1j * twice_angle) * z.conj()[:, None] - z)
        if np.square(distances.min(1) / tolerance).mean() > 2:
            continue
        from scipy.optimize import linear_sum_assignment  # Slow to import, and most objects never get here.

        partners = linear_sum_assignment(distances**2)[1]
        gaps = np.linalg.norm(align(mean[partners] * REFLECT, mean) - mean, axis=1)
        if (gap := np.square(gaps / tolerance).mean()) < 1 and (partners[partners] == np.arange(len(z))).all():
            found[partners.tobytes()] = gap, partners
    return [partners for _, partners in sorted(found.values(), key=lambda pair: pair[0])]
