"""Finding objects: the finder proposes places, the model fits and verifies each, and duplicates are dropped."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.fit import Fit
from aamkit.core.types import Array
from aamkit.finding.finder import Finder, Place, sizes_between
from aamkit.kernels.finder import CELL

# No object is looked for below this size in pixels, unless training saw one, nor above this share of the image.
SMALLEST, LARGEST_SHARE = 28.0, 1.3
# Nor above this multiple of the image's shorter side.
LARGEST_ACROSS = 8.0
# Objects may be this share of the size of the smallest in training.
SHRINKAGE = 0.55
# Objects are always looked for down to the first share of the image's longer side. Their size in training's pixels
# takes the search down to the second at most, so that a large photograph stays cheap.
USUAL_SHARE, LEAST_SHARE = 1 / 10, 1 / 40
# The peaks of a scan are aligned this many at a time, in at least so many batches and then for as long as they hold
# objects, up to the most.
BATCH, LEAST_BATCHES, MOST_PEAKS = 24, 2, 20_000
# How many fits in a row may fail before the rest of a batch is given up.
PATIENCE = 4
# A fit this confident ends a search for one object.
SURE = 0.9
# An image has far more small places than large ones, and more of them fool the verifier. So an object smaller than any
# in training needs further log odds: so many for each factor of e, up to the most.
SMALL_DOUBT, MOST_DOUBT = 4.0, 2.0
# Such a place also waits its turn, as if its score were lower by this for each unit of those log odds.
SMALL_RANK = 0.2
# The need fades as the finder's score rises from the first to the second: the finder does not mind low resolution.
VAGUE, CLEAR = 0.6, 0.85
# Two fits are of one object if this share of the smaller one's hull lies inside the other's.
OVERLAP = 0.5


class _Found(NamedTuple):
    fit: Fit
    hull: Array

    def covers(self, place: Place) -> bool:
        """Whether a place can only be this object again, or a part of it."""
        middle = -place.middle.real if place.mirrored else place.middle.real, place.middle.imag
        return self.fit.confidence >= SURE and cv2.pointPolygonTest(self.hull, middle, False) > 0


def search(finder: Finder, image: Array, fit_from: Callable[[Array, bool], Fit], every: bool) -> list[Fit]:
    """The verified objects in an image, the most confident first.

    Args:
        finder: The model's.
        image: Any image array.
        fit_from: Fits and verifies from an (L, 2) start in the image, which may be of the mirror image.
        every: Whether to go on after the first sure one.
    """
    sizes = sizes_for(finder, *image.shape[:2])
    if not sizes:
        return []
    pyramid = Pyramid.of(image, step=sizes[-1] / (finder.window.across * CELL))
    found: list[_Found] = []

    def open_places(places: Iterable[Place]) -> Iterator[Place]:
        return (place for place in places if not any(each.covers(place) for each in found))

    def accepted(places: list[Place]) -> Iterator[Fit]:
        failures = 0
        for place in open_places(sorted(places, key=lambda p: SMALL_RANK * _doubt(finder, abs(p.factor)) - p.score)):
            fit = fit_from(finder.start(place), place.mirrored)
            if fit.found and fit.confidence > _needed(finder, place, fit):
                failures = 0
                yield fit
            elif (failures := failures + 1) == PATIENCE:
                return

    peaks = open_places(islice(finder.scan(pyramid, sizes), MOST_PEAKS))
    for batch in count(1):
        before = len(found)
        for fit in accepted(finder.candidates(pyramid, islice(peaks, BATCH))):
            if not every and fit.confidence >= SURE:
                return [fit]
            found.append(_Found(fit, _hull(fit.points)))
        if (found and not every) or (len(found) == before and batch >= LEAST_BATCHES):
            break
    return _without_duplicates(found)


def sizes_for(finder: Finder, height: int, width: int) -> list[float]:
    """The sizes at which to look for the object in an image, largest first."""
    side = max(height, width)
    by_pixels = max(SHRINKAGE * finder.least_size, LEAST_SHARE * side)
    least = min(USUAL_SHARE * side, SHRINKAGE * finder.least_share * side, by_pixels)
    least = max(least, min(SMALLEST, 0.8 * finder.least_size))
    return sizes_between(least, min(LARGEST_SHARE * side, LARGEST_ACROSS * min(height, width)))


def _doubt(finder: Finder, size: float) -> float:
    """The log odds that a fit of this size needs."""
    return min(SMALL_DOUBT * math.log(max(finder.least_size / (size + 1e-9), 1)), MOST_DOUBT)


def _needed(finder: Finder, place: Place, fit: Fit) -> float:
    """The confidence that a fit from a place needs."""
    size = math.sqrt(fit.points.var(0).sum() / finder.window.outline.var(0).sum())
    return 1 / (1 + math.exp(-_doubt(finder, size) * np.interp(place.score, (VAGUE, CLEAR), (1, 0))))


def _without_duplicates(found: list[_Found]) -> list[Fit]:
    kept: list[_Found] = []
    for each in sorted(found, key=lambda each: -each.fit.confidence):
        if not any(_overlap(each.hull, other.hull) for other in kept):
            kept.append(each)
    return [each.fit for each in kept]


def _hull(points: Array) -> Array:
    """The convex hull, widened so that points in a line have an area too."""
    margin = 0.05 * np.ptp(points, axis=0).max() * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
    return cv2.convexHull((points[:, None] + margin).reshape(-1, 2).astype(np.float32))


def _overlap(a: Array, b: Array) -> bool:
    return bool(cv2.intersectConvexConvex(a, b)[0] >= OVERLAP * min(cv2.contourArea(a), cv2.contourArea(b)))
