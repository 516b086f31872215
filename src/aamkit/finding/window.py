"""The cells round an object that the finder looks at, and filters over them at any angle."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.kernels import finder as kernels
from aamkit.kernels.finder import CHANNELS, HARMONICS
from aamkit.shape.procrustes import as_complex, as_points, bounding_box

# How far beyond the landmarks' hull the window reaches, as a share of the object's size.
CONTEXT = 0.18
MOST_ACROSS = 32


class Filter(NamedTuple):
    """Weights to slide over a grid, as `aamkit.kernels.finder.peaks` takes them, and the view they look for."""

    taps: Array
    weights: Array
    turn: complex
    mirrored: bool


@component("window")
@dataclass(frozen=True, eq=False)
class Window:
    """A place is a complex `middle` and `factor`: the landmarks are then near `middle + factor * outline`.

    Attributes:
        outline: (L, 2) the mean shape, with the middle of its box at the origin.
        across: Cells across the object. Finer ones see more detail, but cope with less deformation.
    """

    outline: Array
    across: int

    def __post_init__(self) -> None:
        require_array("the finder's outline", self.outline, float, None, 2)
        require(len(self.outline) and (abs(self.outline) <= 1).all(), "the finder's outline is not of size 1")
        require(0 < self.across <= MOST_ACROSS, "the finder's window has no usable cells")

    @classmethod
    def round(cls, mean: Array, across: int) -> Self:
        """The window for an (L, 2) mean shape of size 1."""
        left, top, width, height = bounding_box(mean)
        return cls(mean - (left + width / 2, top + height / 2), across)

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
    def layout(self) -> tuple[complex, int, int, Array]:
        """The corner, rows and columns of the least grid that describes it, and where its values lie in that."""
        left, top, width, height = map(int, bounding_box(as_points(self.cells)))
        corner, rows, columns = complex(left - 1, top - 1), height + 3, width + 3
        inside = ((self.cells - corner).imag * columns + (self.cells - corner).real).astype(int)
        return corner, rows, columns, (np.arange(CHANNELS)[:, None] * (rows * columns + kernels.SLACK) + inside).ravel()

    @property
    def length(self) -> int:
        """How many values describe it."""
        return CHANNELS * len(self.cells)

    def describe(self, pyramid: Pyramid, middle: complex, factor: complex) -> Array:
        """The float32 values of the window at a place."""
        corner, rows, columns, inside = self.layout
        step = factor / self.across
        return _grid(pyramid, middle + step * corner, step, rows, columns).take(inside)

    @cached_property
    def _centroid(self) -> complex:
        return complex(*self.outline.mean(0))

    def place_of(self, factor: complex, shift: complex) -> tuple[complex, complex]:
        """The middle and factor for a pose of the shape model."""
        return shift - factor * self._centroid, factor

    def points(self, middle: complex, factor: complex) -> Array:
        """The (L, 2) mean shape at a place."""
        return as_points(middle + factor * as_complex(self.outline))

    def turned(self, weights: Array, degrees: float, mirrored: bool) -> Filter:
        """The filter that finds the object turned clockwise, and then perhaps mirrored, in an upright grid."""
        turn = cmath.rect(1, math.radians(degrees))
        planes = weights.reshape(CHANNELS, -1)
        pairs = (planes[1::2] + 1j * planes[2::2]) * turn ** np.arange(1, HARMONICS + 1)[:, None]
        cells, square = self.cells * turn, _square(self.reach)
        if mirrored:
            cells, pairs = -cells.conj(), pairs.conj() * (-1) ** np.arange(1, HARMONICS + 1)[:, None]
        planes = np.vstack([planes[:1], np.stack([pairs.real, pairs.imag], 1).reshape(CHANNELS - 1, -1)])
        square = square[abs(square[:, None] - cells).min(1) < 0.9]
        gaps = as_points(cells[:, None] - square)
        lanczos = (np.sinc(gaps) * np.sinc(gaps / 3) * (abs(gaps) < 3)).prod(-1)
        spread = planes @ (lanczos / lanczos.sum(1, keepdims=True))
        taps = np.broadcast_arrays(np.arange(CHANNELS)[:, None], square.imag + self.reach, square.real + self.reach)
        table = np.stack(taps, -1).reshape(-1, 3).astype(np.int64)
        return Filter(table, spread.astype(np.float32).ravel(), turn, mirrored)

    def scan(
        self, pyramid: Pyramid, area: tuple[complex, complex], size: float, filters: list[Filter], least: float
    ) -> list[Array]:
        """For each filter, rows of (score, x, y) where an object of this size has its middle between two corners."""
        step, extent, side = size / self.across, area[1] - area[0], 2 * self.reach + 1
        rows, columns = int(extent.imag / step) + side + 2, int(extent.real / step) + side + 2
        corner = area[0] + (extent - step * complex(columns - 1, rows - 1)) / 2
        grid = _grid(pyramid, corner, complex(step), rows, columns)
        origin = (0, corner.real + step * self.reach, corner.imag + step * self.reach)
        found = (kernels.peaks(grid, rows, columns, side, each.taps, each.weights, least) for each in filters)
        return [peaks * (1, step, step) + origin if len(peaks) else peaks for peaks in found]


def _square(reach: int) -> Array:
    steps = np.arange(-reach, reach + 1)
    return np.ravel(steps + 1j * steps[:, None])


def _grid(pyramid: Pyramid, corner: complex, step: complex, rows: int, columns: int) -> Array:
    where = corner.real, corner.imag, step.real, step.imag
    return kernels.describe(pyramid.pixels, pyramid.levels, *where, rows, columns)
