"""Curves: runs of landmarks that have no place of their own, only an even spacing along a line."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from aamkit.core.component import component
from aamkit.core.types import Array


@component("curve")
class Curve(NamedTuple):
    """The landmarks along one traced line, which morphometrics calls semilandmarks.

    Attributes:
        indices: The landmarks, in order along the line.
        closed: Whether the last is joined to the first.
        name: Its name in the label file, if it has one.

    Example:
        >>> aamkit.Curve((3, 4, 5), closed=True).edges
        [(3, 4), (4, 5), (5, 3)]
    """

    indices: tuple[int, ...]
    closed: bool = False
    name: str = ""

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The pairs of neighbours."""
        return list(pairwise(self.indices + self.indices[: self.closed and len(self.indices) > 2]))


def curve_names(curves: Sequence[Curve]) -> list[str]:
    """A name for each curve, if it has none of its own."""
    return [curve.name or f"curve{number}" for number, curve in enumerate(curves, 1)]


def point_names(curve: str, start: int, count: int, numbered: bool) -> list[str]:
    """Names for a curve's points: its own with a number, or only the numbers that follow `start` landmarks."""
    return [str(start + number) if numbered else f"{curve}_{number}" for number in range(1, count + 1)]


def along(line: Array, shares: Array, closed: bool = True) -> Array:
    """The points at these shares of the way along a (K, 2) line, by length."""
    if closed:
        line, shares = np.vstack([line, line[:1]]), shares % 1
    travelled = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    return np.stack([np.interp(shares * travelled[-1], travelled, axis) for axis in line.T], axis=-1)


def resample(trace: Array, count: int, closed: bool = False) -> Array:
    """(count, 2) evenly spaced points from a trace's first point to its last, or on round to its first if `closed`.

    All are missing if any point of the trace is, since the length of the gap is not known.
    """
    if not len(trace) or np.isnan(trace).any():
        return np.full((count, 2), np.nan)
    return along(trace, np.linspace(0, 1, count, endpoint=not closed), closed)


def space_evenly(points: Array, curves: Iterable[Curve]) -> Array:
    """(L, 2) points in which those of each curve have slid along it to an even spacing.

    The ends of a curve, the first point of a closed one, and a curve with a missing point stay where they are.
    """
    spaced = np.array(points, float)
    for curve in curves:
        if not np.isnan(line := spaced[list(curve.indices)]).any():
            spaced[list(curve.indices)] = resample(line, len(line), curve.closed)
    return spaced


def sliders(curves: Iterable[Curve]) -> list[tuple[int, int, int]]:
    """For each point that may slide: its neighbour before, itself and its neighbour after, counted from 1.

    These are the rows that geomorph's `gpagen` takes as `curves`. The ends of an open curve do not slide.
    """
    rows: list[tuple[int, int, int]] = []
    for curve in curves:
        run = [index + 1 for index in curve.indices]
        run = [run[-1], *run, run[0]] if curve.closed else run
        rows += zip(run, run[1:], run[2:], strict=False)
    return rows
