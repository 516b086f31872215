"""An image at every scale, addressed in the image's own coordinates."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from aamkit.core.pixels import Mix, checked, to_grey, to_rgb
from aamkit.core.types import Array, Box
from aamkit.kernels import pyramid as kernels
from aamkit.kernels.pyramid import COLUMNS, GAIN_X, GAIN_Y, OFFSET, ROWS, SHIFT_X, SHIFT_Y
from aamkit.kernels.simd import padded

# How far round an object's box fitters look, as a share of its longer side.
MARGIN = 0.5


@dataclass(frozen=True, eq=False)
class Pyramid:
    """A window of an image, halved again and again. Beyond the window it repeats its edge.

    Attributes:
        pixels: The grey levels, flat, as `aamkit.kernels.pyramid` lays them out.
        levels: That module's table, finest level first.
        colour: Red, green and blue laid out like `pixels`, or nothing.
    """

    pixels: Array
    levels: Array
    colour: tuple[Array, ...] = ()

    @classmethod
    def of(
        cls, image: Array, box: Box | None = None, step: float = 0.0, colour: bool = False, mix: Mix | None = None
    ) -> Self:
        """The pyramid of any image array.

        Args:
            image: Grey, RGB or RGBA, of any depth.
            box: Keep only what lies within `MARGIN` of this.
            step: The finest spacing, in pixels, at which it will be sampled. Finer levels are left out.
            colour: Keep red, green and blue as well as grey.
            mix: What takes the place of brightness as the grey of a colour image.
        """
        image = checked(image)
        left, top, right, bottom = 0, 0, image.shape[1], image.shape[0]
        if box is not None:
            margin = MARGIN * max(box[2], box[3])
            left, right = _span(box[0] - margin, box[0] + box[2] + margin, right)
            top, bottom = _span(box[1] - margin, box[1] + box[3] + margin, bottom)
        size, window = (right - left, bottom - top), (slice(top, bottom), slice(left, right))
        if image.ndim == 2 and image.dtype == np.uint8 and image.flags.carray and not colour:
            return cls(*kernels.build(image.ravel(), image.shape[1], left, top, *size, float(step)))

        def build(plane: Array) -> tuple[Array, Array]:
            return kernels.build(np.require(plane, requirements=("C", "W")).ravel(), size[0], 0, 0, *size, float(step))

        pixels, levels = build(to_grey(image, window, mix))
        levels[:, SHIFT_X:] -= levels[:, GAIN_X:SHIFT_X] * (left, top)
        planes = np.moveaxis(to_rgb(image, window), 2, 0) if colour else ()
        return cls(pixels, levels, tuple(build(plane)[0] for plane in planes))

    def seen_from(self, gain_x: float, gain_y: float, shift_x: float = 0.0, shift_y: float = 0.0) -> Self:
        """The same pixels under other coordinates, in which `(x, y)` is this one's `(x * gain_x + shift_x, ...)`."""
        levels = self.levels.copy()
        levels[:, SHIFT_X:] += levels[:, GAIN_X:SHIFT_X] * (shift_x, shift_y)
        levels[:, GAIN_X:SHIFT_X] *= (gain_x, gain_y)
        return type(self)(self.pixels, levels, self.colour)

    def mirrored(self) -> Self:
        """The mirror image, at no cost: what was at `(x, y)` is at `(-x, y)`."""
        return self.seen_from(-1.0, 1.0)

    def level(self, step: float) -> tuple[Array, Array, Array]:
        """The (H, W) grey level for a step in pixels, and the gain and shift that take image points into it."""
        row = self.levels[kernels.level_for(self.levels, float(step))]
        start, columns, rows = int(row[OFFSET]), int(row[COLUMNS]), int(row[ROWS])
        grey = self.pixels[start : start + 2 * columns * rows : 2].reshape(rows, columns)
        return grey, row[[GAIN_X, GAIN_Y]], row[[SHIFT_X, SHIFT_Y]]

    def repainted(self, paint: Callable[[Array, Array, Array], object]) -> Self:
        """A grey copy, whose finest level `paint` has changed in place. It is called with what `level` gives."""
        grey, gain, shift = self.level(0)
        paint(grey := grey.copy(), gain, shift)
        return self.of(grey).seen_from(*gain, *shift)

    def sample(self, points: Array, step: float) -> Array:
        """Grey values, float32 from 0 to 255, at (..., 2) points that lie about `step` pixels apart."""
        count = points.size // 2
        xy, values = np.zeros((2, padded(count)), np.float32), np.empty(padded(count), np.float32)
        xy[:, :count] = points.reshape(count, 2).T
        kernels.sample(self.pixels, self.levels, float(step), xy, kernels.IDENTITY, values)
        return values[:count].reshape(points.shape[:-1])


def _span(low: float, high: float, size: int) -> tuple[int, int]:
    """The pixels from `low` to `high` that the image has; at least one, whatever the numbers are."""
    if not math.isfinite(high - low):
        return 0, size
    first = min(max(int(low), 0), size - 1)
    return first, min(max(int(high) + 2, first + 1), size)
