"""The appearance model: textures of shape-free patches as a mean, lighting and learned modes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.incremental import Subspace
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp, WarpKind, build_warp
from aamkit.appearance.wavelets import Wavelets, train_wavelets
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.pca import principal_axes
from aamkit.core.types import Array
from aamkit.kernels import patch as kernels
from aamkit.kernels.raster import paint_grid
from aamkit.shape.model import ShapeModel
from aamkit.shape.symmetry import misfit

Texture: TypeAlias = Literal["normalised", "intensity", "rgb", "gradient"]

KINDS = {
    "normalised": kernels.NORMALISED,
    "intensity": kernels.INTENSITY,
    "rgb": kernels.RGB,
    "gradient": kernels.GRADIENT,
}
CHANNELS = {"normalised": 1, "intensity": 1, "rgb": 3, "gradient": 2}

PIXELS, MODES, MARGIN = 2048, 26, 0.06
# Gain and offset, each constant or sloping along x or y.
LIGHTS = 6
# Lighting is all but free: the variance that each of its modes may add to a pixel, at the least.
LIGHT_VARIANCE = 0.05
# More examples than this hardly change the leading modes, and the analysis costs their cube.
MOST_EXAMPLES = 300
# No texture is matched better than this variance, however alike the examples are.
LEAST_NOISE = 0.01
# Neighbouring pixels err together, so that about this many count as one.
CORRELATION = 10.0
# Sweeps of coordinate descent with which a projection under weights settles.
WEIGHTED_SWEEPS = 3
# A texture has a deviation of about 1. It is shown as this many grey levels, about mid-grey.
SHOWN_CONTRAST = 56


class Patch(NamedTuple):
    """What lies under a shape, all float32.

    Attributes:
        texture: (D,), one run of P pixels for each channel, with a variance near 1.
        grey: (P,) from 0 to 255.
        xy: (2, P) where each pixel is in the image.
    """

    texture: Array
    grey: Array
    xy: Array


@component("appearance")
@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """Textures as `mean + parameters @ basis`. The first LIGHTS parameters are lighting; the rest are learned.

    Attributes:
        warp: Its patch has P pixels, and a texture has D = P x channels values.
        texture: What is made of the pixels.
        mean: Float32 (D,).
        modes: Float32 (M, D) principal components, or (M, K) in the kept wavelet coefficients.
        variances: (LIGHTS + M,) of each parameter.
        noise: Float32 (P,), the variance that the basis is expected to leave in each pixel of a new image.
        wavelets: The compression, if any.

    After Cootes, Edwards and Taylor (2001), with lighting kept apart from the learned modes.

    Example:
        >>> parameters = model.appearance.random(np.random.default_rng(0))
        >>> model.appearance.render(parameters, labels[0].points, (256, 256)).shape
        (256, 256, 4)
    """

    warp: Warp
    texture: Texture
    mean: Array
    modes: Array
    variances: Array
    noise: Array
    wavelets: Wavelets | None = None

    def __post_init__(self) -> None:
        length, packed = len(self.warp) * CHANNELS[self.texture], self.wavelets
        require_array("the mean texture", self.mean, np.float32, length)
        require_array("the texture modes", self.modes, np.float32, None, len(packed.kept) if packed else length)
        require_array("the texture variances", self.variances, float, LIGHTS + len(self.modes))
        require_array("the texture noise", self.noise, np.float32, len(self.warp))
        fits = not packed or (np.array_equal(packed.mask, self.warp.mask) and packed.channels == CHANNELS[self.texture])
        require(fits, "the wavelets are not those of the patch")

    @property
    def finest(self) -> float:
        """The step at which it samples an image, as a share of the object's size."""
        return self.warp.step

    @property
    def colour(self) -> bool:
        """Whether it needs a pyramid with colour."""
        return self.texture == "rgb"

    @cached_property
    def basis(self) -> Array:
        """Float32 (LIGHTS + M, D) orthonormal rows: lighting, then the modes in pixels."""
        lighting = _lighting(self.warp, self.mean)
        if self.wavelets:
            return _orthonormal(np.concatenate([lighting, self.wavelets.unpack(self.modes)]))
        return np.concatenate([lighting, self.modes])

    @cached_property
    def kept(self) -> Array:
        """The share of each parameter that its prior lets stand."""
        return np.asarray(self.variances / (self.variances + CORRELATION * self.noise.mean()))

    @cached_property
    def _ones(self) -> Array:
        return np.ones(len(self.warp), np.float32)

    @cached_property
    def _unshrunk(self) -> Array:
        return np.ones(len(self.variances))

    def sample(self, pyramid: Pyramid, points: Array) -> Patch:
        """The patch under (L, 2) points."""
        return sample_patch(self.warp, self.texture, pyramid, points)

    def explain(self, texture: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """The parameters of a texture, and the (D,) residual that they leave.

        Args:
            texture: (D,).
            weights: (P,) how far each pixel counts, from 0 to 1.
        """
        parameters, residual = np.zeros(len(self.variances)), np.subtract(texture, self.mean, dtype=np.float32)
        trust = self.trust(weights)
        for _ in range(1 if weights is None else WEIGHTED_SWEEPS):
            kernels.explain(self.basis, self._unshrunk, trust, parameters, residual)
        return parameters, residual

    def trust(self, weights: Array | None) -> Array:
        """(P,) weights as kernels take them; ones for None."""
        if weights is None:
            return self._ones
        require(weights.shape == self.noise.shape, "the weights are not one for each pixel of the patch")
        return np.ascontiguousarray(weights, np.float32)

    def project(self, pyramid: Pyramid, points: Array) -> Array:
        """The parameters of what lies under (L, 2) points."""
        return self.explain(self.sample(pyramid, points).texture)[0]

    def instance(self, parameters: Array) -> Array:
        """The (D,) texture for the first few parameters."""
        return np.asarray(self.mean + np.asarray(parameters, np.float32) @ self.basis[: len(parameters)])

    def random(self, rng: np.random.Generator) -> Array:
        """The parameters of a texture drawn from the model, under the mean lighting."""
        return np.concatenate([np.zeros(LIGHTS), rng.normal(size=len(self.modes)) * np.sqrt(self.variances[LIGHTS:])])

    def picture(self, texture: Array) -> Array:
        """A (D,) texture as (rows, columns, 3) uint8. A gradient is shown as a relief lit from the top left."""
        channels = texture.reshape(-1, len(self.warp))
        planes = self.warp.picture(channels if self.colour else channels.sum(0)[None].repeat(3, 0))
        return np.ascontiguousarray(np.moveaxis(128 + SHOWN_CONTRAST * planes, 0, 2).clip(0, 255), np.uint8)

    def render(self, parameters: Array, points: Array, size: tuple[int, int]) -> Array:
        """An RGBA image of `size` (width, height) with the texture for `parameters` drawn under (L, 2) `points`.

        Points that are clearly the mirror image of the model's shape get the mirror image of its texture.
        """
        points = self.warp.checked(points)
        if misfit(points * (-1, 1), self.warp.mean) < misfit(points, self.warp.mean) / 2:
            return np.ascontiguousarray(self.render(parameters, points * (-1, 1) + (size[0] - 1, 0), size)[:, ::-1])
        grid = np.ones((*self.warp.mask.shape, 8), np.float32)
        grid[..., :2] = np.moveaxis(self.warp.picture(self.warp.locate(points), np.nan), 0, 2)
        grid[..., 4], grid[..., 3] = np.indices(self.warp.mask.shape)
        canvas, depth = np.zeros((*size[::-1], 4), np.uint8), np.full(size[::-1], np.inf, np.float32)
        paint_grid(canvas, depth, grid, self.picture(self.instance(parameters)))
        return canvas

    def updated(self, texture: Array, weight: float, most: int | None = None) -> Self:
        """This model after one more (D,) texture, by incremental PCA of its own mean and modes.

        What it had learned keeps `1 - weight`, and the `most` largest modes stay. Lighting is not learned.
        """
        lighting, learned = self.basis[:LIGHTS], Subspace(self.mean, self.basis[LIGHTS:], self.variances[LIGHTS:])
        learned = learned.updated(texture - (lighting @ (texture - self.mean)) @ lighting, weight, most)
        modes = _orthonormal(np.concatenate([_lighting(self.warp, learned.mean), learned.modes]))[LIGHTS:]
        variances = np.append(self.variances[:LIGHTS], learned.variances)
        return replace(self, mean=learned.mean, modes=modes, variances=variances, wavelets=None)

    def extended(self, modes: Array, variances: Array) -> Self:
        """This model with further (E, D) modes, which are first made orthonormal to its basis and to each other."""
        extra = np.asarray(modes, np.float32)
        extra = _orthonormal(extra - (extra @ self.basis.T) @ self.basis)
        basis = np.concatenate([self.basis, extra])
        model = replace(self, modes=basis[LIGHTS:], variances=np.append(self.variances, variances), wavelets=None)
        vars(model)["basis"] = basis
        return model


def sample_patch(warp: Warp, texture: Texture, pyramid: Pyramid, points: Array) -> Patch:
    """The patch under (L, 2) points."""
    points = warp.checked(points)
    return Patch(*kernels.observe(planes_of(pyramid), pyramid.levels, warp.mesh, warp.grid, KINDS[texture], points))


def planes_of(pyramid: Pyramid) -> tuple[Array, Array, Array, Array]:
    """Grey, red, green and blue, as kernels take them."""
    red, green, blue = pyramid.colour or (pyramid.pixels,) * 3
    return pyramid.pixels, red, green, blue


def train_appearance(
    examples: list[Example],
    shape: ShapeModel,
    texture: Texture = "normalised",
    wavelet_ratio: float | None = None,
    *,
    pixels: int = PIXELS,
    modes: int = MODES,
    margin: float = MARGIN,
    kind: WarpKind = "affine",
) -> AppearanceModel:
    """Learn an appearance model from one example or more.

    Args:
        examples: For the "rgb" texture, their pyramids have colour.
        shape: Trained on them.
        texture: What is made of the pixels.
        wavelet_ratio: Hold the modes in one of this many wavelet coefficients.
        pixels: The size of the patch.
        modes: The most to learn.
        margin: How far the patch reaches beyond the landmarks, as a share of the object's size.
        kind: Of the warp.
    """
    warp = build_warp(shape.mean, pixels, margin, kind)
    examples = thinned(examples, MOST_EXAMPLES)
    textures = np.array([sample_patch(warp, texture, each.pyramid, each.points).texture for each in examples])
    mean = textures.mean(0)
    lighting = _lighting(warp, mean)
    lights = (textures - mean) @ lighting.T
    deviations = textures - mean - lights @ lighting
    focused = textures * np.tile(warp.focus, CHANNELS[texture])
    wavelets = train_wavelets(focused, warp.mask, wavelet_ratio) if wavelet_ratio else None
    axes, variances = principal_axes(wavelets.pack(deviations) if wavelets else deviations, modes)
    variances = np.append(np.square(lights).mean(0).clip(min=LIGHT_VARIANCE * len(mean)), variances)
    model = AppearanceModel(warp, texture, mean, axes, variances, np.ones(len(warp), np.float32), wavelets)

    # The examples are explained better than new images will be, the more so the more modes there are for each.
    left = deviations - (deviations @ model.basis.T) @ model.basis
    fitted = (len(axes) + 1) / len(examples)
    noise = np.square(left).mean(0) + fitted * np.square(deviations).mean(0)
    noise = kernels.blur(warp.grid, noise.reshape(-1, len(warp)).mean(0))[: len(warp)]
    return replace(model, noise=noise + np.float32(LEAST_NOISE))


def thinned(examples: list[Example], most: int) -> list[Example]:
    """At most so many examples, spread evenly through the list."""
    return [examples[i] for i in np.linspace(0, len(examples) - 1, min(most, len(examples))).round().astype(int)]


def _lighting(warp: Warp, mean: Array) -> Array:
    """(LIGHTS, D) orthonormal modes of gain and offset."""
    fields = np.tile(np.vstack([np.ones(len(warp)), warp.pixels.T]), len(mean) // len(warp))
    return _orthonormal(np.concatenate([fields * mean, fields]))


def _orthonormal(rows: Array) -> Array:
    """Gram-Schmidt on (N, D) rows, as float32. A row that adds nothing to those before it becomes about zero."""
    rows = rows.astype(float)
    gram = rows @ rows.T
    gram[np.diag_indices_from(gram)] += 1e-9 * gram.trace() + 1e-12
    return np.asarray(np.linalg.inv(np.linalg.cholesky(gram)) @ rows, np.float32)
