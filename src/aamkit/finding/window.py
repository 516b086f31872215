"""The cells round an object that the finder looks at, and filters over them at any angle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.kernels.cells import CELL, CHANNELS, HARMONICS, RIM, SLACK, describe
from aamkit.kernels.dots import WORD
from aamkit.kernels.finder import GAIN, GROUP, PACKING, ZERO, Bank, Layout
from aamkit.shape.procrustes import as_complex, as_points, bounding_box

# How far beyond the landmarks' hull the window reaches, as a share of the object's size.
CONTEXT = 0.18
MOST_ACROSS = 32


@component("window")
@dataclass(frozen=True, eq=False)
class Window:
    """A place is a complex `middle` and `factor`: the landmarks are then near `middle + factor * outline`.

    Attributes:
        outline: (L, 2) the mean shape, with the middle of its box at the origin.
        across: Cells across the object. Finer ones see more detail, but cope with less deformation.
        samples: Across a cell.
    """

    outline: Array
    across: int
    samples: int = CELL

    def __post_init__(self) -> None:
        require_array("the finder's outline", self.outline, float, None, 2)
        require(len(self.outline) and (abs(self.outline) <= 1).all(), "the finder's outline is not of size 1")
        require(0 < self.across <= MOST_ACROSS and 1 < self.samples <= CELL, "the finder has no usable cells")

    @classmethod
    def round(cls, mean: Array, across: int, samples: int = CELL) -> Self:
        """The window for an (L, 2) mean shape of size 1."""
        left, top, width, height = bounding_box(mean)
        return cls(mean - (left + width / 2, top + height / 2), across, samples)

    @cached_property
    def cells(self) -> Array:
        """Where its cells lie, as complex whole numbers of cells from the middle."""
        hull = cv2.convexHull(self.outline.astype(np.float32))
        square = _square(self.across)
        return square[[cv2.pointPolygonTest(hull, (z.real, z.imag), True) >= -CONTEXT for z in square / self.across]]

    @cached_property
    def reach(self) -> int:
        """The cells from the middle that it covers when turned any way."""
        return math.ceil(float(abs(self.cells).max()))

    @cached_property
    def layout(self) -> Layout:
        """The least grid that describes it."""
        left, top, width, height = map(int, bounding_box(as_points(self.cells)))
        return complex(left - RIM, top - RIM), height + 1 + 2 * RIM, width + 1 + 2 * RIM, self.samples, self.across

    @cached_property
    def _inside(self) -> Array:
        """Where its values lie in that grid."""
        corner, rows, columns, _, _ = self.layout
        inside = ((self.cells - corner).imag * columns + (self.cells - corner).real).astype(int)
        return np.ravel(np.arange(CHANNELS)[:, None] * (rows * columns + SLACK) + inside)

    @property
    def length(self) -> int:
        """How many values describe it."""
        return CHANNELS * len(self.cells)

    def describe(self, pyramid: Pyramid, middle: complex, factor: complex) -> Array:
        """The float32 values of the window at a place."""
        corner, rows, columns, side, across = self.layout
        step = complex(factor / across)
        grid = describe(pyramid.pixels, pyramid.levels, middle + step * corner, step, 1.0, rows, columns, side)
        return grid.take(self._inside)

    def over_grid(self, weights: Array) -> Array:
        """(K, length) weights of its values, as float32 weights of its whole flat grid."""
        _, rows, columns, _, _ = self.layout
        spread = np.zeros((len(weights), CHANNELS * (rows * columns + SLACK)), np.float32)
        spread[:, self._inside] = weights
        return spread

    @cached_property
    def _centroid(self) -> complex:
        return complex(*self.outline.mean(0))

    def place_of(self, factor: complex, shift: complex) -> tuple[complex, complex]:
        """The middle and factor for a pose of the shape model."""
        return shift - factor * self._centroid, factor

    def points(self, middle: complex, factor: complex) -> Array:
        """The (L, 2) mean shape at a place."""
        return as_points(middle + factor * as_complex(self.outline))

    def turned(self, weights: Array, turn: complex, hand: int) -> Array:
        """The (CHANNELS, S, S) filter that finds the object turned, and with x times `hand`, in an upright grid."""
        planes, orders = weights.reshape(CHANNELS, -1), np.arange(1, HARMONICS + 1)[:, None]
        cells, pairs = self.cells * turn, (planes[1::2] + 1j * planes[2::2]) * turn**orders
        if hand < 0:
            cells, pairs = -cells.conj(), pairs.conj() * (-1) ** orders
        planes = np.vstack([planes[:1], np.stack([pairs.real, pairs.imag], 1).reshape(CHANNELS - 1, -1)])
        x, y = as_points(cells).T[..., None] - np.arange(-self.reach, self.reach + 1)
        across, down = (np.sinc(gaps) * np.sinc(gaps / 3) * (abs(gaps) < 3) for gaps in (x, y))
        lanczos = down[:, :, None] * across[:, None] * ((y[:, :, None] ** 2 + x[:, None] ** 2).min(0) < 0.9**2)
        return np.tensordot(planes / lanczos.sum((1, 2)), lanczos, 1)

    def bank(self, weights: Array, bias: float, turns: Array, hands: Sequence[int]) -> Bank:
        """A filter at each of these turns on each side, in bytes. Neighbouring turns cover about the same cells."""
        groups = np.array_split(turns, math.ceil(len(turns) / GROUP))
        orientations = [
            [(turn, hand) for turn in some] + [(some[0], 0)] * (GROUP - len(some)) for hand in hands for some in groups
        ]
        taps, words, scales = [], [], []
        for group in orientations:
            filters = np.array([self.turned(weights * abs(hand), turn, hand or group[0][1]) for turn, hand in group])
            unit = abs(filters).max() / np.iinfo(np.int8).max + 1e-12
            packed = _packed(np.rint(filters / unit).astype(np.int8))
            taps.append(np.argwhere(packed.any(-1)))
            words.append(packed[packed.any(-1)])
            sums = words[-1].view(np.int8).reshape(-1, GROUP, WORD).sum((0, 2))
            scales.append([(unit / GAIN, bias - unit / GAIN * ZERO * amount) for amount in sums])
        starts = np.cumsum([0, *map(len, taps)])
        tables = np.ascontiguousarray(np.concatenate(taps)), np.concatenate(words)
        return starts, *tables, np.array(scales, np.float32), np.array(orientations, complex)


def _square(reach: int) -> Array:
    steps = np.arange(-reach, reach + 1)
    return np.ravel(steps + 1j * steps[:, None])


def _packed(filters: Array) -> Array:
    """Int8 (GROUP, CHANNELS, S, S) filters as the (planes, S, S, GROUP) weights of a scan's words."""
    side = filters.shape[-1]
    words = np.zeros((len(PACKING), side, side, GROUP, WORD), np.int8)
    for plane, sources in enumerate(PACKING):
        stride = sources[:, 1].max() + 1
        for byte, (channel, right) in enumerate(sources):
            some = filters[:, channel, :, right::stride].transpose(1, 2, 0)
            words[plane, :, : side - right : stride, :, byte] = some
    return words.view(np.int32)[..., 0]
