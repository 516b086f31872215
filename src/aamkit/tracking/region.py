"""The part of a frame round an object, and the patch that lies under a shape there."""

from typing import NamedTuple, Self

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp
from aamkit.core.fit import REFLECT
from aamkit.core.types import Array
from aamkit.kernels import online as kernels
from aamkit.kernels.patch import blur
from aamkit.model import Model
from aamkit.shape.procrustes import bounding_box


class Patch(NamedTuple):
    """What lies under a shape, all float32, for each of the P pixels of the model's patch.

    Attributes:
        relief: (P,) local contrast from -1 to 1, which smooth changes of light leave alone.
        shade: (P,) the logarithm of the grey.
        inside: (P,) 1 within the frame and 0 beyond it.
        xy: (2, P) where the pixels lie, in the region's coordinates.
    """

    relief: Array
    shade: Array
    inside: Array
    xy: Array


class Region(NamedTuple):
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
        """The region round (L, 2) points, which are in its own coordinates."""
        height, width = image.shape[:2]
        pyramid = model.pyramid(image, bounding_box(points * REFLECT if mirrored else points))
        left = 0.5 - width if mirrored else -0.5
        bounds = np.array([left, -0.5, left + width, height - 0.5])
        return cls(model.appearance.warp, pyramid.mirrored() if mirrored else pyramid, bounds, image, mirrored)

    def under(self, points: Array) -> Patch:
        """The patch under (L, 2) points."""
        pyramid, warp = self.pyramid, self.warp
        return Patch(*kernels.relief(pyramid.pixels, pyramid.levels, warp.mesh, warp.grid, points, self.bounds))

    def change(self, points: Array, before: Patch) -> float:
        """The most by which the relief under (L, 2) points differs locally from an earlier one."""
        squares = np.square(self.under(points).relief - before.relief)
        return float(blur(self.warp.grid, squares)[: len(squares)].max() ** 0.5)

    def in_frame(self, points: Array) -> Array:
        """A copy of (..., 2) points in the frame's own coordinates."""
        return points * REFLECT if self.mirrored else points.copy()

    def hues(self, patch: Patch) -> Array | None:
        """Float32 (2, P): the logarithms of red and of blue over green, which shade leaves alone. None for grey."""
        return kernels.hues(self.image, patch.xy, -1.0 if self.mirrored else 1.0) if self.image.ndim == 3 else None
