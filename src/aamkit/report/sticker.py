"""A picture, painted over the mean shape, that bends with the landmarks."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from aamkit.appearance.model import AppearanceModel
from aamkit.core.errors import ImageError, OutputError
from aamkit.core.fit import Fit
from aamkit.core.limits import check_limit
from aamkit.core.pixels import to_bytes, to_rgb
from aamkit.core.types import Array, ImageSource, PathName
from aamkit.io.images import image_size, load_image
from aamkit.io.output import atomic
from aamkit.report.brush import facets
from aamkit.report.layer import Layer
from aamkit.report.overlay import GOOD, Edges, draw_points
from aamkit.shape.procrustes import as_complex, as_points, similarity

SPAN = 1.8  # The side of a sticker's square, as a multiple of the object's size: room for a hat.
TEMPLATE_SIDE = 900
MAX_STICKER_PIXELS = 64_000_000
LARGEST_SIDE, SMALLEST_SIDE = 2048, 32  # of the copies that are kept for objects near and far
CELLS = 160  # The bending is worked out at about so many places across the square, and interpolated between them.
# Corners and points along the sides of the square, from -1 to 1. They follow the pose, and hold the sticker's rim.
RIM = np.array([(x, y) for x in np.linspace(-1, 1, 5) for y in np.linspace(-1, 1, 5) if 1 in (abs(x), abs(y))])


def _in_square(mean: Array) -> Array:
    """The mean shape in a sticker's square, which runs from 0 to 1."""
    return np.asarray((mean - (mean.min(axis=0) + mean.max(axis=0)) / 2) / SPAN + 0.5)


def draw_template(appearance: AppearanceModel, edges: Edges = ()) -> Array:
    """The mean object with its landmarks, on a clear RGBA square: the picture over which a sticker is painted.

    Example:
        >>> aamkit.draw_template(model.appearance, model.edges).shape
        (900, 900, 4)
    """
    points = _in_square(appearance.warp.mean) * TEMPLATE_SIDE - 0.5
    picture = appearance.render(np.zeros(0), points, (TEMPLATE_SIDE, TEMPLATE_SIDE))
    colour = picture[..., :3].copy()
    draw_points(colour, points, edges, GOOD)
    picture[..., :3] = colour
    return picture


def write_template(path: PathName, appearance: AppearanceModel, edges: Edges = ()) -> None:
    """Write `draw_template` as a PNG file."""
    if Path(path).suffix.lower() != ".png":
        raise OutputError(f"{path} cannot hold a transparent template: end the name with .png")
    with atomic(path) as temporary:
        Image.fromarray(draw_template(appearance, edges)).save(temporary)


class Sticker:
    """A picture in the template's square. It may have any size; one that is not square is centred in it."""

    def __init__(self, mean: Array, picture: ImageSource) -> None:
        from scipy.spatial import Delaunay

        self._levels = [_squared(_premultiplied(picture))]
        while len(self._levels[-1]) >= 2 * SMALLEST_SIDE:
            half = len(self._levels[-1]) // 2
            self._levels.append(cv2.resize(self._levels[-1], (half, half), interpolation=cv2.INTER_AREA))
        self._mean, self._rim = _in_square(mean), RIM / 2 + 0.5
        self._corners = np.vstack([self._mean, self._rim])
        self._triangles = Delaunay(self._corners).simplices
        self._beyond = (self._triangles >= len(mean)).any(axis=1)
        self._areas = np.linalg.det(_homogeneous(self._corners)[self._triangles])
        alpha = cv2.dilate(self._levels[-1][..., 3], np.ones((3, 3), np.uint8))
        painted = []
        for triangle in self._triangles:
            inside = np.zeros_like(alpha)
            facets(inside, self._corners[None, triangle] * len(alpha) - 0.5, [255], smooth=False)
            painted.append(triangle if alpha[inside > 0].any() else triangle[:0])
        self._painted = np.unique(np.concatenate(painted)) if any(map(len, painted)) else np.arange(len(self._corners))

    def render(self, fit: Fit, frame_shape: tuple[int, ...]) -> Layer | None:
        """The sticker on a fitted object, or None if none of it is in the frame."""
        side = (-1, 1) if fit.mirrored else (1, 1)
        factor, shift = similarity(self._mean * side, fit.points)
        corners = np.vstack([fit.points, as_points(factor * as_complex(self._rim * side) + shift)])
        layer = Layer.covering(corners[self._painted], frame_shape)
        if layer is None:
            return None
        level = min(self._levels, key=lambda copy: abs(np.log(len(copy) / (abs(factor[0]) + 1))))
        height, width = layer.pixels.shape[:2]
        cell = max(1, round(min(abs(factor[0]), max(frame_shape)) / CELLS))
        rows, columns = height // cell + 3, width // cell + 3
        coarse = (corners - layer.corner + 0.5) / cell + 0.5  # with one pixel to spare on each side
        source = self._sources(coarse, rows, columns, side[0]) * np.float32(len(level)) - np.float32(0.5)
        fine = cv2.resize(source, None, fx=cell, fy=cell)[cell:, cell:][:height, :width]
        return layer._replace(pixels=cv2.remap(level, fine, None, cv2.INTER_LINEAR))

    def _sources(self, corners: Array, rows: int, columns: int, side: int) -> Array:
        """(rows, columns, 2) float32: the place in the square that each pixel shows, given where the corners are."""
        placed = _homogeneous(corners)
        stretch = side * np.linalg.det(placed[self._triangles]) / self._areas
        # Where a turn folds the mesh, the object itself lies on top, and of that the parts that face the camera most.
        order = np.lexsort((stretch, ~self._beyond))
        shown = self._triangles[order[stretch[order] > 1e-6]]
        maps = np.linalg.solve(placed[shown], self._corners[shown])
        outside = np.linalg.pinv(placed[len(self._mean) :]) @ self._rim
        owner = np.zeros((rows, columns), np.int32)
        facets(owner, corners[shown], np.arange(1, len(shown) + 1)[:, None], smooth=False)
        each = np.concatenate([outside[None], maps]).astype(np.float32).view(np.complex64)[..., 0].T
        y, x = np.arange(rows, dtype=np.float32)[:, None], np.arange(columns, dtype=np.float32)
        source = each[0].take(owner) * x + each[1].take(owner) * y + each[2].take(owner)
        return np.asarray(source[..., None].view(np.float32))


def _homogeneous(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])


def _premultiplied(picture: ImageSource) -> Array:
    if not isinstance(picture, np.ndarray):
        width, height = image_size(picture)
        check_limit(width * height, MAX_STICKER_PIXELS, f"{picture}: the number of pixels", "shrink the sticker")
    pixels = load_image(picture)
    rgba = cv2.cvtColor(to_rgb(pixels), cv2.COLOR_RGB2RGBA)
    if not isinstance(picture, np.ndarray):
        try:
            with Image.open(picture) as file:
                rgba[..., 3] = np.asarray(ImageOps.exif_transpose(file).convert("RGBA").getchannel("A"))
        except (OSError, ValueError) as error:
            raise ImageError(f"the transparency of {picture} cannot be read: save it as PNG") from error
    elif pixels.shape[2:] in ((2,), (4,)):
        rgba[..., 3] = to_bytes(pixels)[..., -1]
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA)


def _squared(rgba: Array) -> Array:
    side = min(max(rgba.shape[:2]), LARGEST_SIDE)
    width, height = (max(1, round(length * side / max(rgba.shape[:2]))) for length in rgba.shape[1::-1])
    square, left, top = np.zeros((side, side, 4), np.uint8), (side - width) // 2, (side - height) // 2
    square[top : top + height, left : left + width] = cv2.resize(rgba, (width, height), interpolation=cv2.INTER_AREA)
    return square
