"""The numbers beside landmarks in pictures: what they say, and where they have room."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from aamkit.core.curves import Curve
from aamkit.core.labels import only_numbers
from aamkit.core.types import Array

MOST_NUMBERS = 36  # Of more landmarks, every second, third and so on is numbered.
DIGIT_WIDTH = 0.65  # As a share of the height of a line.
DIRECTIONS = np.array([(1, 0), (-1, 0), (0, -1), (0, 1), (0.8, -0.8), (-0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)])


def landmark_numbers(names: Sequence[str], curves: Iterable[Curve] = ()) -> list[str]:
    """Each landmark's number: that in its name if all are named so, and else its place from 1.

    Of a curve only the ends are numbered, and of more than 36 landmarks every second or third. The rest have "".

    Example:
        >>> aamkit.landmark_numbers(["tip", "a", "b", "c"], [aamkit.Curve((1, 2, 3))])
        ['1', '2', '', '4']
    """
    first = 0 if only_numbers(names) and not names[0].strip("p0") else 1
    inner = {index for curve in curves for index in curve.indices[1 : None if curve.closed else -1]}
    outer = [index for index in range(len(names)) if index not in inner]
    shown = set(outer[:: math.ceil(len(outer) / MOST_NUMBERS) or 1])
    return [str(first + index) if index in shown else "" for index in range(len(names))]


def landmark_key(names: Sequence[str], curves: Iterable[Curve] = ()) -> list[tuple[str, str]]:
    """The numbers and the names of the landmarks whose names do not show their numbers."""
    return [pair for pair in zip(landmark_numbers(names, curves), names, strict=True) if pair[0] not in pair[1]]


def number_places(points: Array, numbers: Sequence[str], height: float) -> list[tuple[int, Array]]:
    """The index and the centre of each number that has room beside its point, in a line of this height.

    A number goes to the side that is farthest from other points, and covers no point and no other number.
    """
    known = np.isfinite(points.sum(1))
    centres, reaches = points[known], np.full((known.sum(), 2), 0.1 * height)
    places = []
    for index in (i for i, text in enumerate(numbers) if text and known[i]):
        half = height / 2 * np.array([DIGIT_WIDTH * len(numbers[index]), 0.85])
        tried = points[index] + DIRECTIONS * (half + 0.4 * height)
        gaps = (abs(tried[:, None] - centres) - half - reaches).max(2)
        own = (centres == points[index]).all(1)
        room = np.where(own, np.inf, gaps).min(1).clip(max=height)
        if room.max() > 0:
            places.append((index, tried[room.argmax()]))
            centres, reaches = np.vstack([centres, places[-1][1]]), np.vstack([reaches, half])
    return places
