"""The starts to try for an object in a loose box."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.errors import OptionError
from aamkit.core.limits import MAX_COORDINATE
from aamkit.core.types import Array, Box
from aamkit.finding.finder import Finder, Place
from aamkit.fitters.loop import LOOSE, Context, Estimate, Schedule
from aamkit.fitters.protocol import START_REACH
from aamkit.shape.model import NO_VOTES

# Further boxes, for when a fit is not sure: the factors of their size, and their shift as a share of their sides.
SCALES, SHIFT = (0.8, 1.25), 0.15
# An object that turns by more degrees than this may fit well backwards, so its upright start is not tried first.
SIDEWAYS = 90.0
# The starts that the finder scores within this margin of the best compete, but at most so many.
MARGIN, MOST_RIVALS = 0.2, 3
# Starts whose first stage ends nearer than this share of their size would end alike.
SAME = 0.1


class Start(NamedTuple):
    """(L, 2) points, and whether they are of the mirror image, in which case x is negated."""

    points: Array
    mirrored: bool


@dataclass(frozen=True, eq=False)
class BoxStarts:
    """A model's fitter and finder, the degrees either way that it copes with, and whether it takes mirror images."""

    fitter: Schedule
    finder: Finder
    rotation: float
    mirror: bool

    def rounds(self, pyramid: Pyramid, box: Box, widely: bool) -> Iterator[list[Start]]:
        """Lists of starts, to be tried until a fit is sure. With `widely`, the last ones are in other boxes."""
        likely = self._turned if self.rotation > SIDEWAYS else self._turned[:1]
        yield from self._ranked(pyramid, self._placed(box, likely))
        yield from self._ranked(pyramid, self._placed(box, self._turned[len(likely) :]))
        if widely:
            yield from self._ranked(
                pyramid, [start for each in _boxes_round(box) for start in self._placed(each, likely)]
            )

    @cached_property
    def _turned(self) -> Array:
        """(A, L, 2) mean shapes that cover the range of rotation, upright first, in centred boxes of diagonal 1."""
        count = math.ceil(self.rotation / START_REACH * 1.25) if self.rotation > START_REACH else 1
        count += self.rotation < 180 and not count % 2
        angles = sorted((2 * self.rotation / count * (i - count // 2) for i in range(count)), key=abs)
        return np.array([self.fitter.shape.place((-0.5, 0.0, 1.0, 0.0), angle) for angle in angles])

    def _placed(self, box: Box, shapes: Array) -> list[Start]:
        left, top, width, height = box
        x, y, scaled = left + width / 2, top + height / 2, shapes * math.hypot(width, height)
        hands = [((x, y), False), ((-x, y), True)][: 1 + self.mirror]
        return [Start(points, side) for middle, side in hands for points in scaled + middle]

    def _ranked(self, pyramid: Pyramid, starts: list[Start]) -> list[list[Start]]:
        """The distinct starts that the finder likes best after the fitter's first stage, and then the runner-up."""
        if len(starts) < 2:
            return [starts] if starts else []
        shape, first, places = self.fitter.shape, self.fitter.stages(LOOSE, True)[0], []
        hands = [Context(shape, hand, None, NO_VOTES, (), None) for hand in (pyramid, pyramid.mirrored())]
        for points, mirrored in starts:
            pose = shape.pose(first.run(hands[mirrored], Estimate(points)).points)
            places.append(Place(0.0, *self.finder.window.place_of(*pose), mirrored))
        kept: dict[Place, Start] = {}
        scored = zip(self.finder.align(pyramid, places, 0), starts, strict=True)
        for place, start in sorted(scored, key=lambda pair: -pair[0].score):
            if len(kept) <= MOST_RIVALS and not any(_alike(place, other) for other in kept):
                kept[place] = start
        ranked, least = list(kept.values()), next(iter(kept)).score - MARGIN
        rivals = min(max(sum(place.score > least for place in kept), 1), MOST_RIVALS)
        return [ranked[:rivals], ranked[rivals : rivals + 1]]


def _alike(one: Place, other: Place) -> bool:
    gap = abs(one.middle - other.middle) + abs(one.factor - other.factor) / 2
    return one.mirrored == other.mirrored and gap < SAME * abs(one.factor)


def _boxes_round(box: Box) -> Iterator[Box]:
    left, top, width, height = box
    for scale in SCALES:
        yield left + width * (1 - scale) / 2, top + height * (1 - scale) / 2, width * scale, height * scale
    for dx, dy in ((-SHIFT, 0), (SHIFT, 0), (0, -SHIFT), (0, SHIFT)):
        yield left + dx * width, top + dy * height, width, height


def checked_box(box: Box) -> Box:
    """A user's box as four floats. One that is empty or not finite is refused."""
    try:
        left, top, width, height = map(float, box)
    except (TypeError, ValueError):
        raise OptionError(f"the box {box!r} is not four numbers: give left, top, width and height") from None
    if not (
        width >= 0 and height >= 0 and width + height > 0 and abs(left) + abs(top) + width + height < MAX_COORDINATE
    ):
        raise OptionError(f"the box {box!r} is empty or not finite: give left, top, width and height in pixels")
    return left, top, width, height
