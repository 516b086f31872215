"""A frame as a tracker sees it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp
from aamkit.core.fit import REFLECT
from aamkit.core.types import Array
from aamkit.kernels.online import DARK, relief
from aamkit.kernels.simd import WIDTH
from aamkit.model import Model
from aamkit.shape.procrustes import bounding_box


class Sight(NamedTuple):
    """What lies under a shape, as float32 (P,) patches.

    Attributes:
        relief: Local contrast from -1 to 1, which smooth changes of light leave alone.
        shade: The logarithm of the grey.
        inside: 1 within the frame and 0 beyond it.
    """

    relief: Array
    shade: Array
    inside: Array


@dataclass(frozen=True, eq=False)
class View:
    """The part of a frame round an object. For a mirrored object it is reflected, so that x is negated.

    Attributes:
        warp: The model's.
        pyramid: The pixels.
        bounds: The frame's left, top, right and bottom.
        image: The whole frame, as bytes. It is the user's, and good only until the next frame.
        mirrored: Whether x is negated.
    """

    warp: Warp
    pyramid: Pyramid
    bounds: Array
    image: Array
    mirrored: bool

    @classmethod
    def of(cls, model: Model, image: Array, points: Array, mirrored: bool) -> Self:
        """The view round (L, 2) points, which are in its own coordinates."""
        height, width = image.shape[:2]
        pyramid = model.pyramid(image, bounding_box(points * REFLECT if mirrored else points))
        left = 0.5 - width if mirrored else -0.5
        bounds = np.array([left, -0.5, left + width, height - 0.5])
        return cls(model.appearance.warp, pyramid.mirrored() if mirrored else pyramid, bounds, image, mirrored)

    def under(self, points: Array) -> Sight:
        """The patch under (L, 2) points."""
        pyramid, warp = self.pyramid, self.warp
        planes = relief(pyramid.pixels, pyramid.levels, warp.mesh, warp.grid, points, self.bounds)
        return Sight(planes[0], planes[1], planes[2])

    def places(self, points: Array) -> Array:
        """Float32 (2, P): where the pixels of the patch under (L, 2) points lie in the frame itself."""
        xy = self.warp.locate(points)
        if self.mirrored:
            xy[0] *= -1
        return xy

    def hues(self, points: Array) -> Array | None:
        """Float32 (2, P): the logarithms of red and of blue over green, which shade leaves alone. None for grey."""
        if self.image.ndim == 2:
            return None
        x, y = self.places(points).reshape(2, -1, WIDTH)
        colours = cv2.remap(self.image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        shades = np.log(colours.reshape(-1, 3).T + np.float32(DARK), order="C")
        return np.asarray(shades[::2] - shades[1])
