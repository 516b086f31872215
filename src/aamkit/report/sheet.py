"""Contact sheets: many objects, with their landmarks, in one picture."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels
from aamkit.core.pixels import to_rgb
from aamkit.core.types import Array, Box, ImageSource
from aamkit.io.images import load_image
from aamkit.report.brush import stroke
from aamkit.report.numbering import landmark_numbers
from aamkit.report.overlay import DOUBTFUL, GOOD, INK, TRUTH, Edges, draw_points, write
from aamkit.shape.procrustes import bounding_box

TILE = 256
GUTTER = 4
CAPTION_HEIGHT = 13
# A tile shows this many times the object's size, which is enough to see labels that lie beside their object.
SURROUNDINGS = 1.7
MARGIN = 0.2  # The least by which a tile is wider than its points, as a share of their size: room for their numbers.


def contact_sheet(labels: Labels, most: int = 24) -> Array:
    """An RGB picture of up to `most` labels, spread evenly through the set, numbered, and the first landmark in amber.

    A flipped or swapped axis shows as points that miss their object in every tile.

    Example:
        >>> aamkit.contact_sheet(labels, most=6).shape
        (524, 784, 3)
    """
    chosen = [index for index, label in enumerate(labels) if not label.empty]
    if not chosen:
        raise LabelError("there are no labelled points to show: label at least one image")
    spread = np.linspace(0, len(chosen) - 1, min(most, len(chosen))).round().astype(int)
    numbers, tiles = landmark_numbers(labels.names, labels.curves), []
    colours = np.array([DOUBTFUL, *[GOOD] * (len(numbers) - 1)])
    for index in np.take(chosen, spread):
        picture, (points,) = close_up(labels[index].image, [labels[index].points])
        draw_points(picture, points, labels.edges, GOOD, colours, numbers)
        write(picture, labels.titles[index], (0, TILE), CAPTION_HEIGHT)
        tiles.append(picture)
    return arrange(tiles)


def comparison(
    image: ImageSource, points: Array, truth: Array, edges: Edges = (), caption: str = "", numbers: Sequence[str] = ()
) -> Array:
    """A square RGB close-up of fitted points, in green, each joined to its true one, in white.

    Example:
        >>> label = labels[0]
        >>> aamkit.write_image("close.png", aamkit.comparison(label.image, model.fit(label.image).points, label.points))
    """
    picture, (points, truth) = close_up(image, [points, truth], surroundings=1.45)
    offsets = np.stack([truth, points], axis=1)
    stroke(picture, offsets[np.isfinite(offsets).all((1, 2))], DOUBTFUL, 0.6)
    draw_points(picture, truth, (), TRUTH)
    draw_points(picture, points, edges, GOOD, numbers=numbers)
    if caption:
        write(picture, caption, (0, TILE), CAPTION_HEIGHT)
    return picture


def close_up(
    image: ImageSource, shapes: Sequence[Array], surroundings: float = SURROUNDINGS, tile_side: int = TILE
) -> tuple[Array, Array]:
    """A square RGB tile of the part of an image round some (L, 2) shapes, and the shapes in the tile's pixels."""
    pixels = load_image(image)
    left, top, side, _ = _square(np.vstack(shapes), pixels.shape[1], pixels.shape[0], surroundings)
    columns, rows = (
        slice(*np.clip([start, start + side + 2], [0, 1], [length - 1, length]).astype(int))
        for start, length in ((left, pixels.shape[1]), (top, pixels.shape[0]))
    )
    part, scale = to_rgb(pixels, (rows, columns)), tile_side / side
    reduced = np.maximum(np.rint(np.multiply(part.shape[1::-1], min(scale, 1))), 1).astype(int)
    stretch = scale * np.divide(part.shape[1::-1], reduced)
    shift = scale * (np.array([columns.start - left, rows.start - top]) - 0.5) + stretch / 2
    small = cv2.resize(part, reduced.tolist(), interpolation=cv2.INTER_AREA)
    tile = cv2.warpAffine(small, np.column_stack([np.diag(stretch), shift]), (tile_side, tile_side), borderValue=INK)
    return tile, (np.array(shapes) - (left, top)) * scale


def _square(points: Array, width: int, height: int, surroundings: float) -> Box:
    """A square round the points, which keeps within the image as far as they do."""
    left, top, wide, tall = bounding_box(points) if np.isfinite(points).any() else (0, 0, width, height)
    size = max(wide, tall, 16)
    side = max(min(surroundings * size, max(width, height)), (1 + MARGIN) * size)
    centred = np.array([left + wide / 2, top + tall / 2]) - side / 2
    spare, slack = np.array([width, height]) - side, (side - np.array([wide, tall]) - MARGIN * size) / 2
    x, y = centred.clip(np.minimum(spare, 0), np.maximum(spare, 0)).clip(centred - slack, centred + slack)
    return x, y, side, side


def arrange(tiles: Sequence[Array]) -> Array:
    """RGB tiles of one size, in a grid that is about half again as wide as it is high."""
    columns = math.ceil(len(tiles) / max(1, round(math.sqrt(len(tiles) / 1.5))))
    height, width = tiles[0].shape[:2]
    rows = math.ceil(len(tiles) / columns)
    sheet = np.full((rows * (height + GUTTER) + GUTTER, columns * (width + GUTTER) + GUTTER, 3), INK, np.uint8)
    for index, tile in enumerate(tiles):
        top, left = GUTTER + index // columns * (height + GUTTER), GUTTER + index % columns * (width + GUTTER)
        sheet[top : top + height, left : left + width] = tile
    return sheet
