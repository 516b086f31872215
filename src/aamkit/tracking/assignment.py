"""Which fit is which object: by position, shape and looks together."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aamkit.core.fit import Fit
from aamkit.core.types import Array
from aamkit.shape.procrustes import as_complex
from aamkit.tracking.track import Track


@dataclass(frozen=True, kw_only=True)
class AssignmentSettings:
    """How a fit is scored as an object's. Its likeness to what is remembered counts up to 1.

    Attributes:
        same_place: Two fits are on one object if their middles are nearer than this share of its size.
        same_object: The score from which a fit is an object, though there may be others.
        nearness: The most that being where the object was adds. It falls by e...
        nearby: ...over so many sizes...
        recent: ...and over so many seconds.
        resized: What a fit loses for each unit of the logarithm of its size over the object's, while that is recent.
        reshaped: What it loses for each size by which its points are off, once the two are aligned.
    """

    same_place: float = 0.25
    same_object: float = 0.75
    nearness: float = 0.6
    nearby: float = 2.0
    recent: float = 2.0
    resized: float = 0.5
    reshaped: float = 0.5


SETTINGS = AssignmentSettings()


def size_of(points: Array) -> float:
    """The longer side of the box round (L, 2) points."""
    return float(np.ptp(points, axis=0).max())


def apart(a: Array, b: Array) -> float:
    """The distance between the middles of two shapes, in sizes of the first, whichever way they face."""
    return float(abs((as_complex(a) - as_complex(b)).sum()) / len(a) / size_of(a))


def distance(a: Array, b: Array) -> float:
    """The mean distance between the points of two shapes, in sizes of the first. The second may lack some."""
    return float(np.nanmean(abs(as_complex(a) - as_complex(b))) / size_of(a))


def same_place(a: Array, b: Array) -> bool:
    """Whether two shapes lie on one object."""
    return apart(a, b) < SETTINGS.same_place


def change(before: Array, after: Array) -> tuple[complex, float]:
    """The complex logarithm of the scale and turn from one shape to another, and what is left over, in sizes."""
    old, new = (z - z.mean() for z in (as_complex(before), as_complex(after)))
    factor = complex(np.vdot(old, new) / np.vdot(old, old)) or 1e-9
    return cmath.log(factor), float(abs(new - factor * old).mean() / size_of(after))


def turned_round(before: Array, after: Array) -> bool:
    """Whether a shape has turned by more than a right angle."""
    return abs(change(before, after)[0].imag) > math.pi / 2


def assign(tracks: Sequence[Track], fits: Sequence[Fit], image: Array, time: float) -> dict[int, tuple[Track, float]]:
    """For the index of each fit that gets one, its track and its score, such that the scores' sum is highest."""
    if not tracks or not fits:
        return {}
    scores = np.array([[_score(track, fit, image, time) for track in tracks] for fit in fits])
    return {i: (tracks[j], float(scores[i, j])) for i, j in best_pairs(-scores)}


def best_pairs(costs: Array) -> list[tuple[int, int]]:
    """Rows paired with columns at the least total cost."""
    if 1 in costs.shape:
        return [divmod(int(costs.argmin()), costs.shape[1])]
    from scipy.optimize import linear_sum_assignment  # Slow to import, and one object does not need it.

    return list(zip(*(each.tolist() for each in linear_sum_assignment(costs)), strict=True))


def _score(track: Track, fit: Fit, image: Array, time: float) -> float:
    assert track.last
    before, recent = track.last.fit.points, math.exp(-(time - track.time) / SETTINGS.recent)
    factor, left_over = change(before, fit.points)
    near = SETTINGS.nearness * math.exp(-distance(fit.points, before) / SETTINGS.nearby)
    unlike = SETTINGS.resized * abs(factor.real) + SETTINGS.reshaped * left_over
    return track.likeness(image, fit) + recent * (near - unlike)
