"""Named distances, angles, ratios and areas between landmarks: further columns of a results table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.checks import require
from aamkit.core.component import component
from aamkit.core.errors import OptionError
from aamkit.core.labels import Spacing, folded, listed
from aamkit.core.types import Array

Kind: TypeAlias = Literal["distance", "angle", "ratio", "area"]


def _distance(z: Array) -> Array:
    return np.asarray(abs(np.diff(z)).sum(-1))


def _angle(z: Array) -> Array:
    arms = z[..., [0, 2]] - z[..., 1:2] if z.shape[-1] == 3 else z[..., 1::2] - z[..., ::2]
    return np.where(arms.all(-1), abs(np.angle(arms[..., 0] * arms[..., 1].conj(), deg=True)), np.nan)


def _ratio(z: Array) -> Array:
    lengths = abs(z[..., 1::2] - z[..., ::2])
    return np.asarray(lengths[..., :-1].mean(-1) / np.where(lengths[..., -1] > 0, lengths[..., -1], np.nan))


def _area(z: Array) -> Array:
    return np.asarray(abs((z.conj() * np.roll(z, -1, -1)).imag.sum(-1)) / 2)


class Rule(NamedTuple):
    """A kind of measure: its value from (..., n) complex points, the n that it takes, and that in words."""

    value: Callable[[Array], Array]
    takes: Callable[[int], bool]
    needs: str


RULES: dict[str, Rule] = {
    "distance": Rule(_distance, lambda n: n >= 2, "two landmarks, or more along a path"),
    "angle": Rule(_angle, lambda n: n in (3, 4), "three landmarks with the corner in the middle, or two for each line"),
    "ratio": Rule(_ratio, lambda n: n >= 4 and not n % 2, "two landmarks for each of two distances or more"),
    "area": Rule(_area, lambda n: n >= 3, "three landmarks or more, in order round the outline"),
}


@component("measure")
@dataclass(frozen=True)
class Measure:
    """A number that is worked out from an object's landmarks.

    Attributes:
        name: Of its column.
        kind: "distance" along the landmarks; "angle" in degrees from 0 to 180, at the middle one of three or between
            the directions of two pairs; "ratio" of the first pair's distance (or the mean of several pairs') to the
            last pair's; or the "area" that they enclose.
        landmarks: Their indices.

    Example:
        >>> corner = aamkit.Measure.parse("corner=angle:a,b,c", ["a", "b", "c"])
        >>> float(corner([[0, 0], [4, 0], [4, 3]]))
        90.0
    """

    name: str
    kind: Kind
    landmarks: tuple[int, ...]

    def __post_init__(self) -> None:
        require(self.kind in RULES and RULES[self.kind].takes(len(self.landmarks)), "a measure has no known form")

    @classmethod
    def parse(cls, text: str, names: Sequence[str]) -> Self:
        """A measure from `NAME=KIND:LANDMARK,LANDMARK,...`, where `A..B` stands for the landmarks from A to B."""
        name, _, formula = (part.strip() for part in text.partition("="))
        kind, _, words = (part.strip() for part in formula.partition(":"))
        if not name or kind not in RULES:
            raise OptionError(
                f"{text!r} is not a measure: write NAME=KIND:LANDMARK,LANDMARK, where KIND is one of {listed(RULES)}"
            )
        landmarks = tuple(index for word in words.split(",") for index in _indices(word, names, name))
        if not RULES[kind].takes(len(landmarks)):
            raise OptionError(f"the {kind} {name} has {len(landmarks)} landmarks: give {RULES[kind].needs}")
        return cls(name, cast(Kind, kind), landmarks)

    def __call__(self, points: ArrayLike, spacing: Spacing | None = None) -> Array:
        """The value for each of (..., L, 2) shapes, in the spacing's unit or else pixels; NaN if a point is missing."""
        chosen = np.asarray(points, float)[..., self.landmarks, :] * (spacing[:2] if spacing else 1.0)
        return RULES[self.kind].value(chosen[..., 0] + 1j * chosen[..., 1])


def _indices(word: str, names: Sequence[str], measure: str) -> range:
    """The landmarks that a name or a range of two names stands for."""

    def index(name: str) -> int:
        for spelling in (str, folded):
            if spelling(name) in (known := list(map(spelling, names))):
                return known.index(spelling(name))
        raise OptionError(f"the measure {measure} names {name!r}, which is no landmark: choose from {listed(names)}")

    ends = [index(end.strip()) for end in ([word] if word.strip() in names else word.split("..", 1))]
    step = 1 if ends[0] <= ends[-1] else -1
    return range(ends[0], ends[-1] + step, step)


def parse_measures(
    given: Iterable[str | Measure], names: Sequence[str], own: Sequence[Measure] = (), taken: Sequence[str] = ()
) -> tuple[Measure, ...]:
    """A model's `own` measures and then the given ones, which replace those of the same name.

    Args:
        given: Measures, or their texts.
        names: Of the landmarks.
        own: The measures that the model comes with.
        taken: The table's other columns, whose names no measure may have.
    """
    added = [each if isinstance(each, Measure) else Measure.parse(each, names) for each in given]
    for count, measure in enumerate(added):
        if measure.name in (*taken, *(earlier.name for earlier in added[:count])):
            raise OptionError(f"the table already has a column {measure.name}: give the measure another name")
        if not 0 <= min(measure.landmarks) <= max(measure.landmarks) < len(names):
            raise OptionError(f"the measure {measure.name} uses landmarks that do not exist: there are {len(names)}")
    return tuple({measure.name: measure for measure in (*own, *added)}.values())
