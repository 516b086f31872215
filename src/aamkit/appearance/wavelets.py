"""Textures as their strongest wavelet coefficients, after Wolstenholme and Taylor (1999)."""

from dataclasses import dataclass, replace

import numpy as np

from aamkit.core.checks import require, require_array, require_indices
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.kernels.simd import padded

# Orthogonal, so that lengths and angles are the same among coefficients as among pixels, and about as compact and as
# nearly symmetric as CDF 9/7.
WAVELET, LEVELS = "sym4", 3


@component("wavelets")
@dataclass(frozen=True, eq=False)
class Wavelets:
    """A separable wavelet transform of a patch's rectangle, cut down to some of its coefficients.

    Attributes:
        mask: The patch's.
        channels: Of the texture.
        down: Float32 (coefficients, rows), the transform of a column.
        across: Float32 (coefficients, columns), the transform of a row.
        kept: (K,) int32 indices into all the coefficients of all channels.
    """

    mask: Array
    channels: int
    down: Array
    across: Array
    kept: Array

    def __post_init__(self) -> None:
        require_array("the wavelets' mask", self.mask, bool, None, None)
        require_array("the wavelets of a column", self.down, np.float32, None, self.mask.shape[0])
        require_array("the wavelets of a row", self.across, np.float32, None, self.mask.shape[1])
        require_array("the kept coefficients", self.kept, np.int32, None)
        require(1 <= self.channels <= 3, "the wavelets have no known number of channels")
        require_indices("the kept coefficients", self.kept, self.channels * len(self.down) * len(self.across))

    def pack(self, textures: Array) -> Array:
        """The (..., K) kept coefficients of (..., D) textures."""
        lead = textures.shape[:-1]
        pictures = np.zeros((*lead, self.channels, *self.mask.shape), np.float32)
        pictures[np.broadcast_to(self.mask, pictures.shape)] = textures.ravel()
        every = (self.down @ pictures @ self.across.T).reshape(*lead, self.channels * len(self.down) * len(self.across))
        return np.asarray(every.take(self.kept, axis=-1))

    def unpack(self, coefficients: Array) -> Array:
        """The (..., D) textures that have these (..., K) coefficients, and zero for the rest."""
        lead, size = coefficients.shape[:-1], (self.channels, len(self.down), len(self.across))
        every = np.zeros((*lead, np.prod(size)), np.float32)
        every[..., self.kept] = coefficients
        pictures = self.down.T @ every.reshape(*lead, *size) @ self.across
        return np.ascontiguousarray(pictures[..., self.mask].reshape(*lead, self.channels * self.mask.sum()))


def train_wavelets(textures: Array, mask: Array, ratio: float) -> Wavelets:
    """Keep one in `ratio` of the coefficients: those with most energy over (N, D) textures."""
    length = textures.shape[1]
    channels, (down, across) = length // int(mask.sum()), map(_transform, mask.shape)
    whole = Wavelets(mask, channels, down, across, np.arange(channels * len(down) * len(across), dtype=np.int32))
    order = np.argsort(-np.square(whole.pack(textures)).sum(0), kind="stable")
    return replace(whole, kept=np.sort(order[: max(round(length / ratio), 1)]).astype(np.int32))


def _transform(length: int) -> Array:
    """The matrix that transforms `length` values, padded with zeros until they can be halved LEVELS times."""
    import pywt

    smooth, details = np.eye(padded(length, 2**LEVELS), length), list[Array]()
    for _ in range(LEVELS):
        smooth, detail = pywt.dwt(smooth, WAVELET, mode="periodization", axis=0)
        details.insert(0, detail)
    return np.ascontiguousarray(np.concatenate([smooth, *details]), np.float32)
