"""The finder: where in an image the object may be, at what size and angle, and which way round."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.finding.window import Window
from aamkit.kernels import finder as kernels
from aamkit.kernels.finder import SCORE, Bank
from aamkit.kernels.pyramid import COLUMNS, ROWS

# The ratio of one size that is searched to the next, and the degrees from one angle to the next.
SIZE_STEP, ANGLE_STEP = 1.25, 24.0
# The scores below which a place is dropped, after the scan and after it has been aligned.
LEAST_ROUGH, LEAST_SCORE = 0.2, 0.25
# A place is corrected twice, unless it has less than these shares of the score that it needs before each time.
FLOORS, ALWAYS = np.array([0.35, 0.7]), np.full(2, -np.inf)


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
        usual_shrinkage: The sizes from this share of the least one up are searched first.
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
    usual_shrinkage: float = 0.9

    def __post_init__(self) -> None:
        length = self.window.length + 1
        require_array("the finder's filter", self.rough, np.float32, self.coarse.length + 1)
        require_array("the finder's correction", self.correction, np.float32, 4, length)
        require_array("the finder's score", self.exact, np.float32, length)
        require(0 <= self.rotation <= 180 and self.least_size > 0 and self.least_share > 0, "the finder has no range")

    @cached_property
    def turns(self) -> Array:
        """The angles that are searched, as complex numbers of length 1."""
        steps = max(math.ceil(self.rotation / ANGLE_STEP - 0.6), 0)
        some = range(round(360 / ANGLE_STEP)) if self.rotation > 180 - ANGLE_STEP else range(-steps, steps + 1)
        return np.array([cmath.rect(1, math.radians(k * ANGLE_STEP)) for k in some])

    @property
    def hands(self) -> tuple[int, ...]:
        """The factors of x on the sides that are searched."""
        return (1, -1) if self.mirror else (1,)

    @cached_property
    def _bank(self) -> Bank:
        return self.coarse.bank(self.rough[:-1], float(self.rough[-1]), self.turns, self.hands)

    @cached_property
    def _maps(self) -> tuple[Array, Array]:
        maps = np.vstack([self.correction, self.exact])
        return self.window.over_grid(maps[:, :-1]), maps[:, -1].astype(float)

    def scan(self, pyramid: Pyramid, sizes: Sequence[float]) -> Array:
        """Where the rough filter peaks for objects of these sizes, best first, as rows of `aamkit.kernels.finder`."""
        cells = self.coarse.across, self.coarse.samples, self.coarse.reach
        peaks = kernels.scan(pyramid.pixels, pyramid.levels, np.array(sizes, float), *cells, self._bank, LEAST_ROUGH)
        return best_first(peaks)

    def aligned(self, pyramid: Pyramid, rows: Array, floors: Array = ALWAYS) -> Array:
        """A copy of such rows, each corrected once for each of `floors` that its score is above, and scored there."""
        rows = rows.copy()
        kernels.align(pyramid.pixels, pyramid.levels, self.window.layout, *self._maps, floors, rows)
        return rows

    def align(self, pyramid: Pyramid, places: list[Place], rounds: int = len(ALWAYS)) -> list[Place]:
        """Places moved onto what they show by so many corrections, and scored there."""
        rows = np.array([(*place[:3], -1 if place.mirrored else 1) for place in places], complex).reshape(-1, 4)
        return as_places(self.aligned(pyramid, rows, ALWAYS[:rounds]))

    def score(self, pyramid: Pyramid, middle: complex, factor: complex) -> float:
        """How much an aligned place looks like the object: about 1 if it is, and 0 for the background."""
        return float(self.aligned(pyramid, np.array([(0j, middle, factor, 1)]), ALWAYS[:0]).item(SCORE).real)

    def candidates(self, pyramid: Pyramid, peaks: Array, least: float = 0.0) -> list[Place]:
        """The distinct aligned places that score over `least`, best first, out of some peaks of a scan."""
        least = max(least, LEAST_SCORE)
        rows = best_first(self.aligned(pyramid, kernels.distinct(peaks.copy()), FLOORS * least))
        return [place for place in as_places(kernels.distinct(rows)) if place.score > least]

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


def best_first(rows: Array) -> Array:
    """Rows of places in order of their scores."""
    return rows.take((-rows[:, SCORE].real).argsort(), 0)


def as_places(rows: Array) -> list[Place]:
    """Rows of places as tuples."""
    return [Place(score.real, middle, factor, hand.real < 0) for score, middle, factor, hand in rows.tolist()]
