"""Finding objects: the finder proposes places, the model fits and verifies each, and duplicates are dropped."""

from collections.abc import Callable

import cv2
import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.fit import Fit
from aamkit.core.types import Array
from aamkit.finding.finder import Finder, sizes_between
from aamkit.kernels.finder import CELL

# No object is looked for below this size in pixels, unless training saw one, nor above this share of the image.
SMALLEST, LARGEST_SHARE = 28.0, 1.3
# Objects may be this share of the size of the smallest in training.
SHRINKAGE = 0.55
# Objects are always looked for down to the first share of the image's longer side. Their size in training's pixels
# takes the search down to the second at most, so that a large photograph stays cheap.
USUAL_SHARE, LEAST_SHARE = 1 / 10, 1 / 40
# How many peaks of a scan are aligned at first, and how many fits in a row may fail before a search gives up.
PLACES, PATIENCE = 24, 4
# A fit this confident ends a search for one object.
SURE = 0.9
# Two fits are of one object if this share of the smaller one's hull lies inside the other's.
OVERLAP = 0.5


def search(finder: Finder, image: Array, fit_from: Callable[[Array, bool], Fit], every: bool) -> list[Fit]:
    """The verified objects in an image, best first.

    Args:
        finder: The model's.
        image: Any image array.
        fit_from: Fits and verifies from an (L, 2) start in the image, which may be of the mirror image.
        every: Whether to go on after the first sure one.
    """
    sizes = _sizes(finder, image.shape[0], image.shape[1])
    if not sizes:
        return []
    pyramid = Pyramid.of(image, step=sizes[-1] / (finder.window.across * CELL))
    found: list[tuple[float, Fit, Array]] = []
    failures = 0
    for place in finder.candidates(pyramid, sizes, PLACES):
        fit = fit_from(finder.start(place), place.mirrored)
        failures = 0 if fit.found else failures + 1
        if fit.found:
            found.append((fit.confidence + place.score, fit, _hull(fit.points)))
        if failures == PATIENCE or (not every and fit.found and fit.confidence >= SURE):
            break
    kept: list[tuple[Fit, Array]] = []
    for _, fit, hull in sorted(found, key=lambda entry: -entry[0]):
        if not any(_overlap(hull, other) for _, other in kept):
            kept.append((fit, hull))
    return [fit for fit, _ in kept]


def _sizes(finder: Finder, height: int, width: int) -> list[float]:
    side = max(height, width)
    by_pixels = max(SHRINKAGE * finder.least_size, LEAST_SHARE * side)
    least = min(USUAL_SHARE * side, SHRINKAGE * finder.least_share * side, by_pixels)
    least = max(least, min(SMALLEST, 0.8 * finder.least_size))
    return sizes_between(least, min(LARGEST_SHARE * side, 8 * min(height, width)))


def _hull(points: Array) -> Array:
    """The convex hull, widened so that points in a line have an area too."""
    margin = 0.05 * np.ptp(points, axis=0).max() * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
    return cv2.convexHull((points[:, None] + margin).reshape(-1, 2).astype(np.float32))


def _overlap(a: Array, b: Array) -> bool:
    return bool(cv2.intersectConvexConvex(a, b)[0] >= OVERLAP * min(cv2.contourArea(a), cv2.contourArea(b)))
