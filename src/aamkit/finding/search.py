"""Finding objects: the finder proposes places, the model fits and verifies each, and duplicates are dropped."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Literal, Self, TypeAlias

import cv2
import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.fit import Fit
from aamkit.core.types import Array
from aamkit.finding.finder import Finder, Place, best_first, sizes_between
from aamkit.kernels.finder import FACTOR, HAND, MIDDLE, outside, same
from aamkit.shape.procrustes import bounding_box


@dataclass(frozen=True, kw_only=True)
class RangeSettings:
    """The sizes that are searched.

    Attributes:
        smallest: In pixels, unless training saw a smaller object.
        largest_share: Of the image's longer side,
        largest_across: and as a multiple of its shorter side.
        shrinkage: Objects may be this share of the size of the smallest in training.
        usual_share: They are always looked for down to this share of the image's longer side.
        least_share: Their size in training's pixels takes the search down to this at most, so that a large photograph
            stays cheap.
    """

    smallest: float = 28.0
    largest_share: float = 1.3
    largest_across: float = 8.0
    shrinkage: float = 0.55
    usual_share: float = 1 / 10
    least_share: float = 1 / 40


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """Which places are fitted, and which fits are kept.

    Attributes:
        first_reach: The best peaks that lie within this share of the size of the highest get a first try on their own,
        first_score: in which a place is fitted only if it scores this.
        batch: Peaks are aligned this many at a time,
        least_batches: in at least so many batches, and then for as long as they hold objects.
        empty_batches: A search that has found nothing goes on for so many.
        patience: How many fits in a row may fail before the rest of a batch is given up.
        long_shots: Until something is found, a search fits so many places that score no more than clutter does.
        further_score: After that, a place needs to score more, and at least this share of the object's score or of 1.
        sure: A fit this confident ends a search for one object.
        rival_score: A rival's place scores at least this share of what the first sure one's did.
        rival_size: Rivals are looked for at the usual sizes, and down to this share of that one's.
        small_doubt: An image has far more small places than large ones, and more of them fool the verifier. So an
            object smaller than any in training needs further log odds: so many for each factor of e,
        most_doubt: up to this.
        small_rank: Such a place also waits its turn, as if its score were lower by this for each unit of those odds.
        clear: The need fades as the finder's score rises over this range, as the finder does not mind low resolution.
        chance_doubt: The log odds that a fit needs where the finder's score is no more than clutter gets.
        overlap: Two fits are of one object if this share of the smaller one's hull lies inside the other's.
    """

    first_reach: float = 0.2
    first_score: float = 0.75
    batch: int = 24
    least_batches: int = 2
    empty_batches: int = 3
    patience: int = 4
    long_shots: int = 2
    further_score: float = 0.5
    sure: float = 0.9
    rival_score: float = 0.65
    rival_size: float = 0.7
    small_doubt: float = 4.0
    most_doubt: float = 2.0
    small_rank: float = 0.2
    clear: tuple[float, float] = (0.6, 0.85)
    chance_doubt: float = 1.2
    overlap: float = 0.5


RANGE, SETTINGS = RangeSettings(), SearchSettings()
_AROUND = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])

FitFrom: TypeAlias = Callable[[Array, bool], Fit]
Wanted: TypeAlias = Literal["one", "rivals", "all"]
"""The first sure object; also those whose places score about as well; or every one."""


def search(finder: Finder, pyramid: Pyramid, size: tuple[int, int], fit_from: FitFrom, wanted: Wanted) -> list[Fit]:
    """The verified objects in an image, the most confident first.

    Args:
        finder: The model's.
        pyramid: Of the whole image, down to `finest_step`.
        size: The image's width and height.
        fit_from: Fits and verifies from an (L, 2) start in the image, which may be of the mirror image.
        wanted: How long to go on.
    """
    usual, smaller = sizes_for(finder, *size)
    hunt = _Hunt(finder, pyramid, fit_from, wanted)
    # Small sizes take most of a scan's time, so the usual ones come first.
    peaks = finder.scan(pyramid, usual)
    hunt.look_at(_at_the_highest(peaks[: SETTINGS.batch]), SETTINGS.first_score)
    if wanted != "all" and not hunt.over:
        hunt.look_at(peaks[: SETTINGS.batch], finder.chance)
    if wanted == "rivals" and hunt.over:
        smallest = SETTINGS.rival_size * min(_size(finder, fit) for fit in hunt.results())
        peaks = _with_sizes(finder, pyramid, peaks, [size for size in smaller if size >= smallest])
        hunt.look_at(hunt.open(peaks)[: SETTINGS.batch], 0.0)
    if hunt.over:
        return hunt.results()
    peaks, closed = _with_sizes(finder, pyramid, peaks, smaller), 0
    for batch in count(1):
        peaks, closed = hunt.open(peaks, closed), len(hunt.sure)
        more, peaks = hunt.look_at(peaks[: SETTINGS.batch], 0.0), peaks[SETTINGS.batch :]
        least = SETTINGS.least_batches if hunt.found else SETTINGS.empty_batches
        if (hunt.found and wanted != "all") or (not more and batch >= least):
            break
    return hunt.results()


def _at_the_highest(peaks: Array) -> Array:
    """The peaks that are of the same thing as the first, at any size, angle and side."""
    middles = peaks[:, MIDDLE].real * peaks[:, HAND].real + 1j * peaks[:, MIDDLE].imag
    return peaks.compress(abs(middles - middles[:1]) < SETTINGS.first_reach * abs(peaks[:1, FACTOR]), 0)


def _with_sizes(finder: Finder, pyramid: Pyramid, peaks: Array, sizes: list[float]) -> Array:
    """Some peaks together with those at further sizes, best first."""
    return best_first(np.concatenate([peaks, finder.scan(pyramid, sizes)])) if sizes else peaks


@dataclass(eq=False)
class _Found:
    """An accepted fit."""

    fit: Fit

    @cached_property
    def hull(self) -> Array:
        """The (H, 2) convex hull, widened so that points in a line have an area too."""
        points = self.fit.points[:, None] + 0.05 * max(bounding_box(self.fit.points)[2:]) * _AROUND
        return np.reshape(cv2.convexHull(points.reshape(-1, 2).astype(np.float32)), (-1, 2))

    def overlaps(self, other: Self) -> bool:
        least = SETTINGS.overlap * min(cv2.contourArea(self.hull), cv2.contourArea(other.hull))
        return bool(cv2.intersectConvexConvex(self.hull, other.hull)[0] >= least)


@dataclass
class _Hunt:
    """The search of one image.

    Attributes:
        found: The fits that it has accepted.
        sure: Those that were sure, in the order of their finding.
        passed: The places from which a fit was accepted,
        failed: and those from which one was not.
        bar: The score that a place needs by now.
    """

    finder: Finder
    pyramid: Pyramid
    fit_from: FitFrom
    wanted: Wanted
    found: list[_Found] = field(default_factory=list)
    sure: list[_Found] = field(default_factory=list)
    passed: list[Place] = field(default_factory=list)
    failed: list[Place] = field(default_factory=list)
    bar: float = 0.0

    @property
    def over(self) -> bool:
        """Whether the one object that is wanted has been found for sure."""
        return self.wanted != "all" and bool(self.sure)

    def open(self, peaks: Array, first: int = 0) -> Array:
        """The peaks that lie outside the sure fits, from the `first` of those on."""
        for each in self.sure[first:]:
            peaks = peaks[outside(each.hull, peaks)]
        return peaks

    def look_at(self, peaks: Array, least: float) -> bool:
        """Align some peaks, and fit the best of those that then score `least`. Gives whether that found an object."""
        finder, before, failures = self.finder, len(self.found), 0
        places = [place for place in finder.candidates(self.pyramid, peaks, self.bar) if place.score > least]
        places.sort(key=lambda place: SETTINGS.small_rank * _doubt(finder, abs(place.factor)) - place.score)
        for place in filter(self._is_worth_a_fit, places):
            failures = 0 if self._fit(place) else failures + 1
            if failures == SETTINGS.patience or (self.over and self.wanted == "one"):
                break
        return len(self.found) > before

    def results(self) -> list[Fit]:
        """The accepted fits, the most confident first."""
        return sorted((each.fit for each in self.found), key=lambda fit: -fit.confidence)

    def _is_worth_a_fit(self, place: Place) -> bool:
        middle = -place.middle.real if place.mirrored else place.middle.real, place.middle.imag
        return (
            place.score > self.bar
            and all(cv2.pointPolygonTest(each.hull, middle, False) < 0 for each in self.sure)
            and place not in self.failed
            and not any(same(*place[1:3], *old[1:3]) for old in self.passed if old.mirrored == place.mirrored)
        )

    def _fit(self, place: Place) -> bool:
        """Fit at a place, and say whether that is an object."""
        finder, fit = self.finder, self.fit_from(self.finder.start(place), place.mirrored)
        accepted = fit.found and fit.confidence > _needed(finder, place, fit)
        (self.passed if accepted else self.failed).append(place)
        if accepted:
            self._add(fit)
            self.bar = max(self.bar, finder.chance, SETTINGS.further_score * min(place.score, 1))
        if sum(old.score < finder.chance for old in self.failed) >= SETTINGS.long_shots:
            self.bar = max(self.bar, finder.chance)
        if self.over:
            self.bar = max(self.bar, SETTINGS.rival_score * place.score)
        return accepted

    def _add(self, fit: Fit) -> None:
        """Keep a fit in place of those that it overlaps, unless one of them is more confident."""
        new = _Found(fit)
        rivals = list(filter(new.overlaps, self.found))
        if all(fit.confidence > other.fit.confidence for other in rivals):
            self.found = [each for each in self.found if each not in rivals] + [new]
            self.sure += [new] * (fit.confidence >= SETTINGS.sure)


def finest_step(finder: Finder, size: tuple[int, int]) -> float:
    """The least spacing, in pixels, at which a search samples an image of this width and height."""
    usual, smaller = sizes_for(finder, *size)
    return min(usual + smaller, default=0.0) / (finder.window.across * finder.window.samples)


def sizes_for(finder: Finder, width: int, height: int) -> tuple[list[float], list[float]]:
    """The sizes at which to look for the object in an image: the usual ones, and the smaller ones."""
    side = max(height, width)
    by_pixels = max(RANGE.shrinkage * finder.least_size, RANGE.least_share * side)
    least = min(RANGE.usual_share * side, RANGE.shrinkage * finder.least_share * side, by_pixels)
    least = max(least, min(RANGE.smallest, 0.8 * finder.least_size))
    sizes = sizes_between(least, min(RANGE.largest_share * side, RANGE.largest_across * min(height, width)))
    count = sum(size >= finder.usual_shrinkage * max(finder.least_size, finder.least_share * side) for size in sizes)
    return sizes[:count], sizes[count:]


def _doubt(finder: Finder, size: float) -> float:
    """The log odds that a fit of this size needs."""
    return min(SETTINGS.small_doubt * math.log(max(finder.least_size / (size + 1e-9), 1)), SETTINGS.most_doubt)


def _needed(finder: Finder, place: Place, fit: Fit) -> float:
    """The confidence that a fit from a place needs."""
    (vague, clear), odds = SETTINGS.clear, SETTINGS.chance_doubt * (place.score < finder.chance)
    if place.score < clear:
        odds = max(odds, _doubt(finder, _size(finder, fit)) * min((clear - place.score) / (clear - vague), 1))
    return 1 / (1 + math.exp(-odds))


def _size(finder: Finder, fit: Fit) -> float:
    return math.sqrt(fit.points.var(0).sum() / finder.window.outline.var(0).sum())
