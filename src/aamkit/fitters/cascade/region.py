"""The region round an object in which its landmarks can be, and augmented crops of it to learn heatmaps from."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.cascade.settings import WideSettings
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels import pyramid as kernels
from aamkit.kernels.cells import CELL
from aamkit.kernels.heatmaps import BORDER
from aamkit.kernels.simd import WIDTH, padded
from aamkit.shape.model import ShapeModel
from aamkit.shape.procrustes import align, as_complex, as_points

# Far above what training makes, and low enough that a model file cannot ask for much memory.
MOST_SIDE = 512


class Crop(NamedTuple):
    """Float32 samples of a region, (E, 2) places of landmarks in its cells, and (E,) whether each has a lesson.

    A NaN place is a point that is not to be seen.
    """

    samples: Array
    places: Array
    taught: Array


@component("region")
@dataclass(frozen=True, eq=False)
class Region:
    """A grid of cells in the frame of the mean shape. A cell is CELL x CELL samples.

    Attributes:
        origin: The middle of its top-left cell.
        cell: The side of a cell, as a share of the object's size.
        rows: A multiple of 4,
        columns: as this is.
    """

    origin: tuple[float, float]
    cell: float
    rows: int
    columns: int

    def __post_init__(self) -> None:
        require(all(8 <= side <= MOST_SIDE and not side % 4 for side in (self.rows, self.columns)), "no usable region")

    @classmethod
    def round(cls, training: TrainingSet, settings: WideSettings) -> Self:
        """The region that holds all but the rarest places of the labelled points."""
        shapes = align(np.array([example.points for example in training.examples]), training.shape.mean)
        low, high = np.quantile(shapes, (0.01, 0.99), axis=0)
        low, high = low.min(0) - settings.margin, high.max(0) + settings.margin
        cell = math.sqrt(np.prod(high - low) / settings.cells)
        columns, rows = (max(padded(round(side / cell) - 1, 4), 8) for side in high - low)
        x, y = (low + high - cell * np.array([columns - 1, rows - 1])) / 2
        return cls((float(x), float(y)), cell, rows, columns)

    @cached_property
    def _grid(self) -> Array:
        """Float32 (2, H, W) the x and y of each sample, with a border and rows as long as `pool` needs."""
        shape = self.rows * CELL + 2 * BORDER, padded(self.columns * CELL + 2 * BORDER) + WIDTH
        steps = (np.indices(shape)[::-1] - BORDER - (CELL - 1) / 2) * self.cell / CELL
        return np.asarray(steps + np.reshape(self.origin, (2, 1, 1)), np.float32)

    def inside(self, samples: Array) -> Array:
        """A crop's samples without their border."""
        return samples[BORDER : BORDER + self.rows * CELL, BORDER : BORDER + self.columns * CELL]

    def crop(self, pyramid: Pyramid, factor: complex, shift: complex) -> Array:
        """The samples for an object in this pose."""
        return _sample(pyramid, self._grid, _matrix(factor), shift, abs(factor) * self.cell / CELL)

    def augmented(
        self, shape: ShapeModel, example: Example, sites: Array, settings: WideSettings, rng: np.random.Generator
    ) -> Crop:
        """A crop whose pose is a little wrong, and which is stretched, bent, relit and perhaps partly covered."""
        (factor, shift), size = shape.pose(example.points), self._grid.shape[:0:-1]
        growth, turn, stretch, shear, x, y = rng.normal(size=6).tolist()
        matrix = _matrix(factor * cmath.exp(complex(settings.scale * growth, settings.turn * turn)))
        matrix = matrix @ (np.eye(2) + settings.stretch * np.array([[stretch, shear], [shear, -stretch]]))
        shift += factor * settings.shift * complex(x, y)
        knots = [max(round(side * self.cell / settings.bend_length), 2) for side in (self.rows, self.columns)]
        bends = rng.normal(0, settings.bend, (2, *knots)).astype(np.float32)
        bends = np.array([cv2.resize(each, size, interpolation=cv2.INTER_CUBIC) for each in bends])
        step = abs(factor) * self.cell / CELL * (2 if rng.random() < settings.blurred else 1)
        samples = _sample(example.pyramid, self._grid + bends, matrix, shift, step)

        straight = as_points(as_complex(example.points[sites]) - shift) @ np.linalg.inv(matrix).T - self.origin
        places = straight / self.cell
        for _ in range(4):  # The bends are undone by fixed-point iteration.
            column, row = np.clip(places * CELL + BORDER + CELL / 2, 0, np.subtract(size, 1)).astype(int).T
            places = (straight - bends[:, row, column].T) / self.cell
        within = ((places > -1) & (places < (self.columns, self.rows))).all(1)
        places[~example.known[sites]] = np.nan
        _disturb(samples, CELL / self.cell, settings, rng)
        return Crop(samples, places, (within & example.known[sites]) | example.hidden[sites])


def _matrix(factor: complex) -> Array:
    return np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])


def _sample(pyramid: Pyramid, grid: Array, matrix: Array, shift: complex, step: float) -> Array:
    samples, (a, b, c, d) = np.empty(grid.shape[1:], np.float32), matrix.ravel().tolist()
    affine = a, b, shift.real, c, d, shift.imag
    kernels.sample(pyramid.pixels, pyramid.levels, step, grid.reshape(2, -1), affine, samples.ravel())
    return samples


def _disturb(samples: Array, size: float, settings: WideSettings, rng: np.random.Generator) -> None:
    """Relight a crop in which the object is `size` samples across, and perhaps paste one part of it over another."""
    curve, gains = rng.uniform(-0.7, 0.7), np.exp(settings.light * (rng.normal(-0.25) + rng.normal(0, 0.6, (3, 3))))
    samples *= (1 + curve - curve / 255 * samples) * cv2.resize(gains.astype(np.float32), samples.shape[::-1])
    if rng.random() < settings.covered:
        height, width = np.minimum(rng.uniform(0.1, 0.3, 2) * size, np.divide(samples.shape, 2)).astype(int)
        (y, x), (row, column) = rng.integers(np.subtract(samples.shape, (height, width)), size=(2, 2))
        samples[y : y + height, x : x + width] = samples[row : row + height, column : column + width].copy()
