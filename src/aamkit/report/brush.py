"""Smooth-edged drawing, in place, at fractions of a pixel. Coordinates must not be NaN."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.types import Array

SHIFT = 4  # OpenCV draws at whole numbers of 2**-SHIFT pixels,
REACH = 1e6  # which must fit in 32 bits.
# OpenCV's own small circles are diamonds.
CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32).view(float).reshape(-1, 2)


def _fixed(points: ArrayLike) -> Array:
    fixed: Array = np.rint(np.clip(points, -REACH, REACH) * (1 << SHIFT)).astype(np.int32, order="C")
    return fixed


def fill(image: Array, outline: ArrayLike, colour: ArrayLike) -> None:
    """Fill a polygon of (n, 2) corners."""
    cv2.fillPoly(image, [_fixed(outline)], np.asarray(colour, float).tolist(), cv2.LINE_AA, SHIFT)


def stroke(image: Array, paths: ArrayLike, colour: ArrayLike, width: float = 1) -> None:
    """Draw one (n, 2) path, or (m, n, 2) of them."""
    lines = _fixed(paths)
    lines, ink = lines.reshape(-1, *lines.shape[-2:]), np.asarray(colour, float).tolist()
    cv2.polylines(image, list(lines), False, ink, max(1, round(width)), cv2.LINE_AA, SHIFT)


def disc(image: Array, centres: ArrayLike, radius: float, colour: ArrayLike) -> None:
    """Fill a circle round one centre, or (m, 2) of them."""
    circle = CIRCLE[:: 1 if radius > 4 else 4]
    facets(image, np.reshape(centres, (-1, 1, 2)) + radius * circle, colour)


def facets(image: Array, outlines: Array, colours: ArrayLike, smooth: bool = True) -> None:
    """Fill (m, n, 2) convex polygons in turn, with one colour or (m, channels) of them."""
    inks = np.broadcast_to(np.asarray(colours, float), (len(outlines), np.shape(colours)[-1])).tolist()
    for outline, ink in zip(_fixed(outlines), inks, strict=True):
        cv2.fillConvexPoly(image, outline, ink, cv2.LINE_AA if smooth else cv2.LINE_8, SHIFT)
