"""The combined model of Cootes, Edwards and Taylor (2001): one vector of parameters drives shape and texture."""

import math
from dataclasses import dataclass

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.model import LIGHTS, MOST_EXAMPLES, AppearanceModel, thinned
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.errors import OptionError
from aamkit.core.pca import principal_axes
from aamkit.core.types import Array
from aamkit.shape.model import ShapeModel
from aamkit.shape.procrustes import align

MODES, MOST_SHAPE_MODES = 40, 64
# A rendered object takes up this share of its picture, which leaves room for the patch's margin and for wide shapes.
RENDERED_SHARE = 0.7


@component("combined model")
@dataclass(frozen=True, eq=False)
class CombinedModel:
    """Principal components of the examples' shape and appearance parameters together. Lighting is left out.

    Attributes:
        shape: Its first S modes take part.
        appearance: Its first M learned modes take part.
        shape_modes: (C, S) the shape parameters of each combined mode.
        texture_modes: (C, M) its appearance parameters.
        weight: Times this, shape parameters vary as much as appearance parameters, and the modes are orthonormal.
        variances: (C,) of each combined parameter.

    After Cootes, Edwards and Taylor (2001).

    Example:
        >>> picture, points = model.combined.render(model.combined.random(np.random.default_rng(0)), 64)
        >>> picture.shape
        (64, 64, 4)
    """

    shape: ShapeModel
    appearance: AppearanceModel
    shape_modes: Array
    texture_modes: Array
    weight: float
    variances: Array

    def __post_init__(self) -> None:
        require_array("the combined variances", self.variances, float, None)
        require_array("the combined shape modes", self.shape_modes, float, len(self.variances), None)
        require_array("the combined texture modes", self.texture_modes, float, len(self.variances), None)
        shapes, textures = self.shape_modes.shape[1], self.texture_modes.shape[1]
        require(
            shapes <= len(self.shape.modes) and textures <= len(self.appearance.modes), "combined modes are missing"
        )

    def join(self, shape: Array, appearance: Array) -> Array:
        """The (C,) combined parameters that come nearest to these shape and appearance parameters."""
        shape, learned = shape[: self.shape_modes.shape[1]], appearance[LIGHTS : LIGHTS + self.texture_modes.shape[1]]
        return np.asarray(self.weight**2 * (self.shape_modes @ shape) + self.texture_modes @ learned)

    def split(self, parameters: Array) -> tuple[Array, Array]:
        """The shape and the appearance parameters for the first few combined ones, under the mean lighting."""
        parameters = np.asarray(parameters, float)
        if parameters.ndim != 1 or len(parameters) > len(self.variances) or not np.isfinite(parameters).all():
            raise OptionError(f"the parameters must be a list of at most {len(self.variances)} finite numbers")
        learned = parameters @ self.texture_modes[: len(parameters)]
        return parameters @ self.shape_modes[: len(parameters)], np.concatenate([np.zeros(LIGHTS), learned])

    def project(self, pyramid: Pyramid, points: Array) -> Array:
        """The (C,) parameters of the object at (L, 2) points. Missing points are filled in first."""
        points = self.shape.complete(points)
        return self.join(self.shape.project(points), self.appearance.project(pyramid, points))

    def random(self, rng: np.random.Generator) -> Array:
        """The parameters of an instance drawn from the model."""
        return np.asarray(rng.normal(size=len(self.variances)) * np.sqrt(self.variances))

    def render(self, parameters: Array, size: int = 256) -> tuple[Array, Array]:
        """A (size, size, 4) RGBA picture of the instance for the first few parameters, and its (L, 2) points there."""
        shape, appearance = self.split(parameters)
        middle = (self.shape.mean.min(0) + self.shape.mean.max(0)) / 2
        points = (self.shape.instance(shape) - middle) * RENDERED_SHARE * size + (size - 1) / 2
        return self.appearance.render(appearance, points, (size, size)), points


def train_combined(
    examples: list[Example], shape: ShapeModel, appearance: AppearanceModel, modes: int = MODES
) -> CombinedModel:
    """Learn at most `modes` combined modes from the examples that the two models were trained on."""
    examples = thinned(examples, MOST_EXAMPLES)
    aligned = align(np.array([each.points for each in examples]), shape.mean)
    shapes = np.tensordot(aligned - shape.mean, shape.modes[:MOST_SHAPE_MODES], ((1, 2), (1, 2)))
    textures = np.array([appearance.project(each.pyramid, each.points)[LIGHTS:] for each in examples])
    weight = math.sqrt((np.square(textures).sum() + 1) / (np.square(shapes).sum() + 1e-6))
    # The column of zeros is for a single example, which has no parameters at all.
    axes, variances = principal_axes(np.hstack([weight * shapes, textures, np.zeros((len(examples), 1))]), modes)
    shape_modes, texture_modes = np.split(axes[:, :-1], [shapes.shape[1]], axis=1)
    return CombinedModel(shape, appearance, shape_modes / weight, texture_modes.copy(), weight, variances)
