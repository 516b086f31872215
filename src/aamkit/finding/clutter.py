"""Images of nothing in particular, which stand in for the negative examples that users are not asked for."""

import cv2
import numpy as np

from aamkit.core.types import Array

# Shapes in an image. Their sizes follow a power law, as those of things in photographs do.
LEAVES = 300


def clutter(rng: np.random.Generator, side: int = 256) -> Array:
    """A square uint8 image of overlapping ellipses, bars and rings on shading, of any density and contrast."""
    image = cv2.resize(rng.uniform(0, 255, (3, 3)), (side, side), interpolation=cv2.INTER_CUBIC).clip(0, 255)
    image = image.astype(np.uint8)
    radii = np.sort(side / 60 / rng.uniform(0.02, 1, int(LEAVES * rng.uniform(0.1, 1))) ** 0.8)[::-1]
    for radius, (x, y, thin, angle, grey, ring) in zip(radii, rng.random((len(radii), 6)).tolist(), strict=True):
        ellipse = (x * side, y * side), (3 * radius, 3 * radius * thin), 180 * angle
        cv2.ellipse(image, ellipse, 255 * grey, -1 if ring < 0.8 else 2)
    soft = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2.5))
    grain = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, 4)
    return cv2.convertScaleAbs((soft - np.float32(128)) * rng.uniform(0.2, 1) + 128 + grain)
