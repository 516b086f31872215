"""Finding objects: the finder proposes places, the model fits and verifies each, and duplicates are dropped."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Literal, TypeAlias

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
# Objects may be this share of the size of the smallest in training, and mostly are at least the second.
SHRINKAGE, USUAL_SHRINKAGE = 0.55, 0.7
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
# A rival's place scores at least this share of what the first sure one's did.
RIVAL_SCORE = 0.65
# An image has far more small places than large ones, and more of them fool the verifier. So an object smaller than any
# in training needs further log odds: so many for each factor of e, up to the most.
SMALL_DOUBT, MOST_DOUBT = 4.0, 2.0
# Such a place also waits its turn, as if its score were lower by this for each unit of those log odds.
SMALL_RANK = 0.2
# The need fades as the finder's score rises from the first to the second: the finder does not mind low resolution.
VAGUE, CLEAR = 0.6, 0.85
# The log odds that a fit needs where the finder's score is no more than clutter gets by chance.
CHANCE_DOUBT = 1.2
# Two fits are of one object if this share of the smaller one's hull lies inside the other's.
OVERLAP = 0.5

FitFrom: TypeAlias = Callable[[Array, bool], Fit]
Wanted: TypeAlias = Literal["one", "rivals", "all"]
"""The first sure object; also those whose places score about as well; or every one."""


def search(finder: Finder, image: Array, fit_from: FitFrom, wanted: Wanted) -> list[Fit]:
    """The verified objects in an image, the most confident first.

    Args:
        finder: The model's.
        image: Any image array.
        fit_from: Fits and verifies from an (L, 2) start in the image, which may be of the mirror image.
        wanted: How long to go on.
    """
    sizes = sizes_for(finder, *image.shape[:2])
    if not sizes:
        return []
    pyramid = Pyramid.of(image, step=sizes[-1] / (finder.window.across * CELL))
    hunt = _Hunt(finder, pyramid, fit_from, wanted)
    every = wanted == "all"
    # Small sizes take most of a scan's time, so the usual ones get a first try on their own.
    least = USUAL_SHRINKAGE * max(finder.least_size, finder.least_share * max(image.shape[:2]))
    usual = [size for size in sizes if size >= least]
    if not every and len(usual) < len(sizes):
        hunt.look_at(finder.scan(pyramid, usual))
        if hunt.over:
            return hunt.results()
    peaks = islice(finder.scan(pyramid, sizes), MOST_PEAKS)
    for batch in count(1):
        more = hunt.look_at(peaks)
        if (hunt.found and not every) or (not more and batch >= LEAST_BATCHES):
            break
    return hunt.results()


@dataclass
class _Hunt:
    """The search of one image, and the fits that it has accepted, each with its hull."""

    finder: Finder
    pyramid: Pyramid
    fit_from: FitFrom
    wanted: Wanted
    found: list[tuple[Fit, Array]] = field(default_factory=list)

    @property
    def over(self) -> bool:
        """Whether the one object that is wanted has been found for sure."""
        return self.wanted != "all" and any(fit.confidence >= SURE for fit, _ in self.found)

    def look_at(self, peaks: Iterator[Place]) -> bool:
        """Align the next batch of peaks and fit the best. Gives whether a further object was found."""
        finder, before, failures = self.finder, len(self.found), 0
        places = finder.candidates(self.pyramid, islice(filter(self._is_open, peaks), BATCH))
        places.sort(key=lambda place: SMALL_RANK * _doubt(finder, abs(place.factor)) - place.score)
        least = -math.inf
        for place in places:
            if place.score > least and self._is_open(place):
                fit, failures = self.fit_from(finder.start(place), place.mirrored), failures + 1
                if fit.found and fit.confidence > _needed(finder, place, fit):
                    self._add(fit)
                    failures = 0
                if failures == PATIENCE or (self.over and self.wanted == "one"):
                    break
                if self.over and least == -math.inf:
                    least = RIVAL_SCORE * place.score
        return len(self.found) > before

    def results(self) -> list[Fit]:
        """The accepted fits, the most confident first."""
        return sorted((fit for fit, _ in self.found), key=lambda fit: -fit.confidence)

    def _add(self, fit: Fit) -> None:
        """Keep a fit in place of those that it overlaps, unless one of them is more confident."""
        hull = _hull(fit.points)
        rivals = [other for other, its_hull in self.found if _overlap(hull, its_hull)]
        if all(fit.confidence > other.confidence for other in rivals):
            self.found = [entry for entry in self.found if entry[0] not in rivals] + [(fit, hull)]

    def _is_open(self, place: Place) -> bool:
        """Whether a place lies outside all sure fits."""
        middle = -place.middle.real if place.mirrored else place.middle.real, place.middle.imag
        return all(cv2.pointPolygonTest(hull, middle, False) < 0 for fit, hull in self.found if fit.confidence >= SURE)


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
    odds = _doubt(finder, size) * float(np.interp(place.score, (VAGUE, CLEAR), (1, 0)))
    return 1 / (1 + math.exp(-max(odds, CHANCE_DOUBT * (place.score < finder.chance))))


def _hull(points: Array) -> Array:
    """The convex hull, widened so that points in a line have an area too."""
    margin = 0.05 * np.ptp(points, axis=0).max() * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
    return np.asarray(cv2.convexHull((points[:, None] + margin).reshape(-1, 2).astype(np.float32)))


def _overlap(a: Array, b: Array) -> bool:
    return bool(cv2.intersectConvexConvex(a, b)[0] >= OVERLAP * min(cv2.contourArea(a), cv2.contourArea(b)))
