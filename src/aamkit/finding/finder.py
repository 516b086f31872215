"""The finder: where in an image the object may be, at what size and angle, and which way round."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.finding.window import Filter, Window
from aamkit.kernels import finder as kernels
from aamkit.kernels.pyramid import COLUMNS, ROWS

# The ratio of one size that is searched to the next, and the degrees from one angle to the next.
SIZE_STEP, ANGLE_STEP = 1.25, 24.0
# The scores below which a place is dropped, after the scan and after it has been aligned.
LEAST_ROUGH, LEAST_SCORE = 0.2, 0.25
# How often a place is corrected before it is scored.
ALIGNMENTS = 2
# Places nearer than this share of their size, in position, size and angle together, are the same.
SAME_PLACE = 0.25

Complex: TypeAlias = Array | complex


class Place(NamedTuple):
    """Where the object may be. For a mirrored one, `middle` and `factor` are in the image with x negated.

    Attributes:
        score: About 1 for the object and 0 for the background.
        middle: As x + iy.
        factor: Its length is the object's size, and its argument the angle.
        mirrored: Whether it is the mirror image of the model's object.
    """

    score: float
    middle: complex
    factor: complex
    mirrored: bool


@component("finder")
@dataclass(frozen=True, eq=False)
class Finder:
    """Linear maps of a window's values. Each has its constant term last.

    Attributes:
        coarse: The window that is slid over the image.
        rough: (C + 1,) scores that, at a place that is only as exact as the scan.
        window: The finer one in which the best places are looked at.
        correction: (4, D + 1) gives the shift and the complex logarithm of the factor that align a place.
        exact: (D + 1,) scores an aligned place.
        rotation: Degrees either way to search.
        mirror: Whether to search for the mirror image too.
        least_size: Of the training objects, in pixels.
        least_share: Of the training objects, as a share of their image's longer side.
        chance: The score that the best place in an image of clutter mostly reaches.
    """

    coarse: Window
    rough: Array
    window: Window
    correction: Array
    exact: Array
    rotation: float
    mirror: bool
    least_size: float
    least_share: float
    chance: float = 0.0

    def __post_init__(self) -> None:
        length = self.window.length + 1
        require_array("the finder's filter", self.rough, np.float32, self.coarse.length + 1)
        require_array("the finder's correction", self.correction, np.float32, 4, length)
        require_array("the finder's score", self.exact, np.float32, length)
        require(0 <= self.rotation <= 180 and self.least_size > 0 and self.least_share > 0, "the finder has no range")

    @cached_property
    def filters(self) -> list[Filter]:
        """The rough filter at each angle and on each side."""
        if self.rotation > 180 - ANGLE_STEP:
            angles = np.arange(0, 360, ANGLE_STEP)
        else:
            steps = max(math.ceil(self.rotation / ANGLE_STEP - 0.6), 0)
            angles = np.arange(-steps, steps + 1) * ANGLE_STEP
        sides = (False, True) if self.mirror else (False,)
        return [self.coarse.turned(self.rough[:-1], angle, side) for side in sides for angle in angles]

    def scan(self, pyramid: Pyramid, sizes: list[float]) -> Iterator[Place]:
        """The places at which the rough filter peaks for objects of these sizes, best first."""
        area, bias, rows = area_of(pyramid), float(self.rough[-1]), []
        for size in sizes:
            found = self.coarse.scan(pyramid, area, size, self.filters, LEAST_ROUGH - bias)
            rows += [(peaks, size, view) for peaks, view in zip(found, self.filters, strict=True) if len(peaks)]
        if not rows:
            return
        peaks = np.concatenate([row[0] for row in rows])
        sources = np.repeat(np.arange(len(rows)), [len(row[0]) for row in rows])
        for i in np.argsort(-peaks[:, 0]):
            (score, x, y), (_, size, view) = peaks[i].tolist(), rows[sources[i]]
            yield Place(score + bias, complex(-x if view.mirrored else x, y), size * view.turn, view.mirrored)

    def align(self, pyramid: Pyramid, places: list[Place], rounds: int = ALIGNMENTS) -> list[Place]:
        """Places moved onto what they show by so many corrections, and scored there."""
        rows, window = np.array(places, complex).reshape(-1, 4), self.window
        for mirrored in {place.mirrored for place in places}:
            seen, side = pyramid.mirrored() if mirrored else pyramid, rows[:, 3] == mirrored
            some = rows[side]
            kernels.align(seen.pixels, seen.levels, window.layout, window.across, self._maps, rounds, some)
            rows[side] = some
        return [Place(score.real, middle, factor, bool(side)) for score, middle, factor, side in rows.tolist()]

    @cached_property
    def _maps(self) -> Array:
        return np.vstack([self.correction, self.exact])

    def score(self, pyramid: Pyramid, middle: complex, factor: complex) -> float:
        """How much an aligned place looks like the object: about 1 if it is, and 0 for the background."""
        return float(self.exact[:-1].dot(self.window.describe(pyramid, middle, factor))) + float(self.exact[-1])

    def candidates(self, pyramid: Pyramid, peaks: Iterable[Place]) -> list[Place]:
        """The distinct aligned places that are worth a fit, best first, out of some peaks of a scan."""
        aligned = self.align(pyramid, distinct(list(peaks)))
        return distinct(sorted((place for place in aligned if place.score > LEAST_SCORE), key=lambda p: -p.score))

    def start(self, place: Place) -> Array:
        """The (L, 2) mean shape at a place, in the image's own coordinates."""
        return np.asarray(self.window.points(place.middle, place.factor) * (-1 if place.mirrored else 1, 1))


def area_of(pyramid: Pyramid) -> tuple[complex, complex]:
    """The top-left and bottom-right corners of what a pyramid shows, as x + iy."""
    _, gain, shift = pyramid.level(0)
    corners = np.sort((np.array([(0, 0), pyramid.levels[0, [COLUMNS, ROWS]]]) - 0.5 - shift) / gain, axis=0)
    return complex(*corners[0]), complex(*corners[1])


def sizes_between(least: float, most: float) -> list[float]:
    """The sizes to search, largest first."""
    count = math.floor(math.log(most / least) / math.log(SIZE_STEP)) + 1
    return [least * SIZE_STEP**k for k in reversed(range(count))]


def same(middle: Complex, factor: Complex, other_middle: Complex, other: Complex) -> Array:
    """Whether fits from two places on one side would end alike. The arguments broadcast."""
    return np.asarray(np.abs(middle - other_middle) + np.abs(factor - other) / 2 < SAME_PLACE * np.abs(factor))


def distinct(places: list[Place]) -> list[Place]:
    """The places that are not the same as an earlier one that is kept."""
    if not places:
        return []
    _, middles, factors, sides = np.array(places).T
    alike = same(middles, factors, middles[:, None], factors[:, None]) & (sides == sides[:, None])
    kept, dropped = [], np.zeros(len(places), bool)
    for i, place in enumerate(places):
        if not dropped[i]:
            kept.append(place)
            dropped |= alike[i]
    return kept
