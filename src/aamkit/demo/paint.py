"""Colours, noise and backgrounds that the drawn objects share."""

import colorsys

import cv2
import numpy as np

from aamkit.core.types import Array, Box
from aamkit.report.brush import disc, fill

# A loose box is as far off as a typical detector's, as shares of its size.
BOX_SHIFT, BOX_SCALE = 0.05, 0.06


def tint(rng: np.random.Generator, saturation: float, value: float, hue: float | None = None) -> Array:
    """An RGB colour on the scale of 255, of a random hue unless one is given."""
    return np.array(colorsys.hsv_to_rgb(rng.random() if hue is None else hue % 1, saturation, 255 * value))


def mottle(image: Array, rng: np.random.Generator, cell: float, strength: float) -> Array:
    """The RGB image with smooth grey noise of `cell` pixels and up to `strength` levels added."""
    height, width = image.shape[:2]
    coarse = rng.integers(0, 256, (int(height / cell) + 2, int(width / cell) + 2), np.uint8)
    noise = cv2.cvtColor(cv2.resize(coarse, (width, height)), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(image, 1, noise, strength / 128, -strength)


def backdrop(rng: np.random.Generator, width: int, height: int) -> Array:
    """A room a little out of focus, as (height, width, 3) uint8: a wash of colour, panels and round lights."""
    hue, extent = rng.random(), np.array([width, height])
    wash = [tint(rng, rng.uniform(0.1, 0.45), rng.uniform(0.5, 0.95), hue + rng.normal(0, 0.07)) for _ in range(9)]
    base = cv2.resize(np.reshape(wash, (3, 3, 3)).astype(np.uint8), (width, height))
    things = base.copy()
    for index in range(14):
        colour = tint(rng, rng.uniform(0.1, 0.55), rng.uniform(0.3, 1), hue + rng.normal(0, 0.15))
        centre = rng.random(2) * extent
        if index < 7:
            half = rng.uniform(0.03, 0.25, 2) * extent
            fill(things, centre + half * [(-1, -1), (1, -1), (1, 1), (-1, 1)], colour)
        else:
            disc(things, centre, rng.uniform(0.02, 0.09) * height, colour / 2 + 127)
    blur = 1 + 2 * round(height * rng.uniform(0.004, 0.014))
    return mottle(cv2.blur(cv2.addWeighted(base, 0.45, things, 0.55, 0), (blur, blur)), rng, 2, 3)


def loose_box(points: Array, rng: np.random.Generator) -> Box:
    """The box round (L, 2) points, moved and scaled a little."""
    low, high = points.min(axis=0), points.max(axis=0)
    size = (high - low) * np.exp(rng.normal(0, BOX_SCALE))
    corner = (low + high - size) / 2 + (high - low) * rng.normal(0, BOX_SHIFT, 2)
    return float(corner[0]), float(corner[1]), float(size[0]), float(size[1])
