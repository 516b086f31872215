"""A transparent picture over part of a frame."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from aamkit.core.types import Array

# The soft edge at an occluder is this share of the layer's longer side wide, and three pixels at the least.
FEATHER = 0.015


class Layer(NamedTuple):
    """(h, w, 4) uint8 pixels, with colour multiplied by alpha, and the x and y in the frame of the top-left one."""

    pixels: Array
    corner: Array

    @classmethod
    def covering(cls, points: Array, frame_shape: tuple[int, ...]) -> Self | None:
        """A clear layer over the part of a frame that (n, 2) points span, or None if they are missing or outside."""
        low, high = np.maximum(points.min(axis=0) - 2, 0), np.minimum(points.max(axis=0) + 3, frame_shape[1::-1])
        if not (high - low >= 1).all():
            return None
        width, height = high.astype(int) - low.astype(int)
        return cls(np.zeros((height, width, 4), np.uint8), low.astype(int))

    def lay_over(self, frame: Array, mask: Array | None) -> None:
        """Blend into an (H, W, 3) frame in place, but for the pixels of an (H, W) bool mask."""
        (left, top), (height, width), pixels = self.corner, self.pixels.shape[:2], self.pixels
        window = np.s_[top : top + height, left : left + width]
        if mask is not None:
            reach = 1 + 2 * max(1, round(FEATHER * max(height, width) / 2))
            seen = cv2.blur(np.logical_not(mask[window]) * np.uint8(255), (reach, reach))
            pixels = cv2.multiply(pixels, cv2.merge([seen] * 4), scale=1 / 255)
        clear = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(pixels, 3)), cv2.COLOR_GRAY2RGB)
        behind = cv2.multiply(frame[window], clear, scale=1 / 255)
        frame[window] = cv2.add(behind, cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB))
