"""The one warp: each pixel of a shape-free patch as a fixed weighted sum of the landmarks."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import cv2
import numpy as np

from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.kernels import patch as kernels
from aamkit.kernels.patch import REACH, Grid, Mesh
from aamkit.kernels.simd import WIDTH, padded
from aamkit.shape.procrustes import as_complex

WarpKind: TypeAlias = Literal["affine", "spline"]

# A shape thinner than this share of its size is a line, and has no triangles.
THINNEST = 1e-3
# The spline may miss a landmark slightly, so that landmarks which nearly coincide do not fold it.
SPLINE_SMOOTHING = 1e-3
# Pixels say much about landmarks within this many pixels of them, and this share as much about any others.
FOCUS, FAR_WEIGHT = 4.0, 0.1


@component("warp")
@dataclass(frozen=True, eq=False)
class Warp:
    """Takes the P pixels of a patch, laid over the mean shape, into any shape.

    A pixel lands at its weighted sum of the landmarks, plus its offset turned and scaled with the shape's pose.

    Attributes:
        mean: (L, 2) the mean shape.
        mask: (rows, columns) bool. A patch lists its P true pixels row by row; P is a multiple of WIDTH.
        origin: Where the mask's top-left pixel lies in the mean shape's frame.
        step: The distance between pixels in that frame, and so as a share of the object's size.
        corners: (P, 3) int32, the landmarks of each pixel's triangle. None for a spline, where all of them count.
        weights: Float32 (P, 3) or (P, L), the weight of each of those.
    """

    mean: Array
    mask: Array
    origin: tuple[float, float]
    step: float
    corners: Array | None
    weights: Array

    def __post_init__(self) -> None:
        require_array("the warp's shape", self.mean, float, None, 2)
        require_array("the patch's mask", self.mask, bool, None, None)
        count = int(np.count_nonzero(self.mask))
        require(count and not count % WIDTH and self.step > 0, "the patch is void")
        if self.corners is not None:
            require_array("the warp's triangles", self.corners, np.int32, count, 3)
            require_indices("the warp's triangles", self.corners, len(self.mean))
        each = len(self.mean) if self.corners is None else 3
        require_array("the warp's weights", self.weights, np.float32, count, each)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def offsets(self) -> Array:
        """Float32 (2, P): from each pixel's weighted sum of the landmarks to itself; about zero within triangles."""
        landmarks = self.mean if self.corners is None else self.mean[self.corners]
        return np.ascontiguousarray((self.pixels - (self.weights[:, None] @ landmarks)[:, 0]).T, np.float32)

    @cached_property
    def mesh(self) -> Mesh:
        """The weights, laid out for kernels."""
        count, blocks = len(self.mean), len(self) // WIDTH
        if self.corners is None:
            keys, weights = np.arange(blocks * count), self.weights.reshape(blocks, WIDTH, count).mT.reshape(-1, WIDTH)
        else:
            pixels, sides = np.nonzero(self.weights)
            keys, entries = np.unique(pixels // WIDTH * count + self.corners[pixels, sides], return_inverse=True)
            weights = np.zeros((len(keys), WIDTH), np.float32)
            np.add.at(weights, (entries, pixels % WIDTH), self.weights[pixels, sides])
        starts = np.searchsorted(keys // count, np.arange(blocks + 1)).astype(np.int32)
        landmarks = (keys % count).astype(np.uint32)
        return self.mean, starts, landmarks, np.ascontiguousarray(weights), self.offsets, float(self.step)

    @cached_property
    def _canvas(self) -> Array:
        return np.pad(self.mask, ((REACH + 1, 1), (REACH + 1, 0)))

    @cached_property
    def on_canvas(self) -> Array:
        """(P,) each pixel's index on the canvas that filters work on."""
        return np.flatnonzero(self._canvas)

    @cached_property
    def grid(self) -> Grid:
        """The mask, as kernels take it."""
        stride, flat, at = self._canvas.shape[1], self._canvas.ravel(), self.on_canvas
        index = np.arange(len(at))
        run_start = np.maximum.accumulate(np.where(flat[at - 1], 0, index))
        first = np.flatnonzero((index - run_start) % WIDTH == 0)
        strips = np.stack([first, at[first], np.diff(first, append=len(at))], axis=1)
        tables = np.ones((2, len(at)), np.float32)
        tables[0] /= kernels.blur((strips, stride, tables), tables[1])[: len(at)]
        tables[1] = flat[at - 1] & flat[at + 1] & flat[at - stride] & flat[at + stride]
        return strips, stride, tables

    @cached_property
    def pixels(self) -> Array:
        """(P, 2) where each pixel lies in the mean shape's frame."""
        return np.asarray(np.argwhere(self.mask)[:, ::-1] * self.step + self.origin)

    @cached_property
    def focus(self) -> Array:
        """Float32 (P,) weights that fall from 1 at the landmarks, where the warp is exact, to FAR_WEIGHT."""
        elsewhere = np.ones(len(self), np.uint8)
        elsewhere[self.nearest(self.mean)] = 0
        distance = cv2.distanceTransform(self.picture(elsewhere, 1), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[self.mask]
        # OpenCV's last digit varies with memory alignment; the squares are whole numbers.
        squares = np.rint(np.square(distance))
        return np.asarray(FAR_WEIGHT + (1 - FAR_WEIGHT) * np.exp(-0.5 * squares / FOCUS**2), np.float32)

    def locate(self, points: Array) -> Array:
        """(2, P) float32: where each pixel lies in an image, given the (L, 2) landmarks there."""
        xy = np.empty_like(self.offsets)
        kernels.locate(self.mesh, self.checked(points), xy)
        return xy

    def nearest(self, places: Array) -> Array:
        """The index of a pixel at or near each of (..., 2) places in the mean shape's frame."""
        column, row = np.moveaxis(np.rint((places - self.origin) / self.step).astype(int), -1, 0)
        row = row.clip(0, len(self.mask) - 1)
        counts = self.mask.sum(1)
        along = (column - self.mask.argmax(1)[row]).clip(0, counts[row] - 1)
        return np.asarray((counts.cumsum() - counts)[row] + along).clip(0, len(self) - 1)

    def checked(self, points: Array) -> Array:
        """A shape as kernels take it."""
        require(points.shape == self.mean.shape, "the points are not one x and y for each of the model's landmarks")
        return np.ascontiguousarray(points, float)

    def picture(self, values: Array, outside: float = 0) -> Array:
        """(..., P) values laid out as (..., rows, columns)."""
        picture = np.full((*values.shape[:-1], *self.mask.shape), outside, values.dtype)
        picture[..., self.mask] = values
        return picture


def build_warp(mean: Array, pixels: int, margin: float, kind: WarpKind = "affine") -> Warp:
    """A warp whose patch covers the mean shape's convex hull and a margin round it.

    Args:
        mean: (L, 2), centred and of size 1.
        pixels: The size of the patch; rounded up to a multiple of WIDTH.
        margin: As a share of the object's size; positive.
        kind: Piecewise affine on a Delaunay mesh, or a thin-plate spline. Points in a line have neither, and are joined
            in their order along it.
    """
    from scipy.spatial import ConvexHull, Delaunay

    count, axes = padded(pixels), np.linalg.eigh(mean.T @ mean)[1]
    mesh = Delaunay(mean) if np.ptp(mean @ axes[:, 0]) > THINNEST else None
    if mesh is None:
        order = np.argsort(mean @ axes[:, 1])
        rim, area, perimeter = np.stack([order[:-1], order[1:]], axis=1), 0.0, 2 * np.ptp(mean @ axes[:, 1])
    else:
        hull = ConvexHull(mean)
        rim, area, perimeter = mesh.convex_hull, hull.volume, hull.area
    step = math.sqrt((area + perimeter * margin + math.pi * margin**2) / count)

    low, high = mean.min(0) - margin - 2 * step, mean.max(0) + margin + 2 * step
    columns, rows = np.ceil((high - low) / step).astype(int) + 1
    origin = (low + high - step * np.array([columns - 1, rows - 1])) / 2
    grid = np.indices((rows, columns)).reshape(2, -1).T[:, ::-1] * step + origin
    corners, shares, distance = _nearest_on_rim(mean, rim, grid)
    if mesh is not None:
        triangle = mesh.find_simplex(grid)
        inside = triangle >= 0
        transform = mesh.transform[triangle[inside]]
        two = np.einsum("pij,pj->pi", transform[:, :2], grid[inside] - transform[:, 2])
        corners[inside], distance[inside] = mesh.simplices[triangle[inside]], 0
        shares[inside] = np.column_stack([two, 1 - two.sum(1)])

    chosen = np.sort(np.argsort(distance, kind="stable")[:count])
    cells = np.stack(np.divmod(chosen, columns))
    first = cells.min(1)
    mask = np.zeros(np.ptp(cells, axis=1) + 1, bool)
    mask[tuple(cells - first[:, None])] = True
    left, top = (origin + step * first[::-1]).tolist()
    if kind == "spline" and mesh is not None:
        return Warp(mean, mask, (left, top), step, None, _spline_weights(mean, grid[chosen]))
    return Warp(mean, mask, (left, top), step, corners[chosen].astype(np.int32), shares[chosen].astype(np.float32))


def _nearest_on_rim(mean: Array, rim: Array, grid: Array) -> tuple[Array, Array, Array]:
    """For (N, 2) points, the nearest on (S, 2) segments: its (N, 3) landmarks, their weights, and the distance."""
    z, every = as_complex(mean), np.arange(len(grid))
    span, away = z[rim[:, 1]] - z[rim[:, 0]], as_complex(grid)[:, None] - z[rim[:, 0]]
    along = ((away * span.conj()).real / (abs(span) ** 2).clip(min=1e-18)).clip(0, 1)
    distance = abs(away - along * span)
    nearest = distance.argmin(1)
    share = along[every, nearest]
    return rim[nearest][:, [0, 1, 1]], np.stack([1 - share, share, 0 * share], axis=1), distance[every, nearest]


def _spline_weights(mean: Array, grid: Array) -> Array:
    """The (N, L) weights with which a thin-plate spline through the landmarks gives (N, 2) points."""
    from scipy.interpolate import RBFInterpolator

    return np.ascontiguousarray(RBFInterpolator(mean, np.eye(len(mean)), smoothing=SPLINE_SMOOTHING)(grid), np.float32)
