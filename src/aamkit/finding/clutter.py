"""Images of nothing in particular, which stand in for the negative examples that users are not asked for."""

import cv2
import numpy as np

from aamkit.core.types import Array

# The most shapes in an image. Their sizes follow a power law, as those of things in photographs do.
LEAVES = 250
# A shape has this many corners, of which the most make it an ellipse.
CORNERS = (3, 4, 5, 16, 16)
# The share of shapes that are drawn as an outline.
HOLLOW = 0.15


def clutter(rng: np.random.Generator, side: int = 256) -> Array:
    """A square uint8 image of overlapping blobs, bars, wedges and rings on shading, of any density and contrast."""
    shading = cv2.resize(rng.uniform(0, 255, (3, 3)), (side, side), interpolation=cv2.INTER_CUBIC)
    image = shading.clip(0, 255).astype(np.uint8)
    radii = np.sort(side / 25 / rng.uniform(0.03, 1, int(LEAVES * rng.uniform(0.25, 1) ** 2)) ** 0.7)[::-1]
    for radius, (x, y, thin, turn, grey, hollow, kind) in zip(radii, rng.random((len(radii), 7)).tolist(), strict=True):
        count = CORNERS[int(kind * len(CORNERS))]
        angles = 2 * np.pi * (np.arange(count) / count + grey)
        outline = radius * np.exp(2j * np.pi * turn) * (np.cos(angles) + 1j * thin * np.sin(angles))
        corners = (outline + side * complex(x, y)).view(float).reshape(1, -1, 2).astype(np.int32)
        cv2.drawContours(image, list(corners), 0, 255 * grey, 2 if hollow < HOLLOW else -1)
    soft = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2.0))
    grain = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, 4)
    return np.asarray(cv2.convertScaleAbs((soft - np.float32(128)) * rng.uniform(0.3, 1) + 128 + grain))
