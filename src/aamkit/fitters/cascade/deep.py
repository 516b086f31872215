"""The deep preset's network, as a model holds it. PyTorch is imported only once there is one."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.errors import OptionError
from aamkit.core.types import Array
from aamkit.fitters.cascade.region import Region
from aamkit.fitters.cascade.settings import DeepSettings
from aamkit.kernels.simd import WIDTH, pad

if TYPE_CHECKING:
    from aamkit.fitters.cascade.deep_layers import HeatmapLayers

Architecture: TypeAlias = Literal["resnet18", "mobilenetv3_small_100"]
"""The only names that reach timm. With others, a model file could have it fetch something."""


def require_torch() -> None:
    """Import the extra, or raise an ImportError that says what to install."""
    try:
        import_module("aamkit.fitters.cascade.deep_layers")
    except (ImportError, OSError, RuntimeError) as error:  # The last is from a torchvision made for another PyTorch.
        raise ImportError(f"the preset deep needs PyTorch and timm ({error}): pip install 'aamkit[deep]'") from error


def check_trainable(settings: DeepSettings) -> None:
    """Refuse a training that would lack the extra or its starting weights. This downloads them if need be."""
    try:
        require_torch()
    except ImportError as error:
        raise OptionError(str(error)) from error
    from aamkit.fitters.cascade.deep_weights import pretrained

    pretrained(settings.weights, 1)


@component("deep heatmap network")
@dataclass(frozen=True, eq=False)
class DeepNetwork:
    """An encoder from timm with a thin decoder, which gives the wide search a heatmap for each of E landmarks.

    Attributes:
        region: What it looks at.
        architecture: Of the encoder.
        prior: Float32 (E, rows, columns), the log odds of each landmark's places, to which the network adds.
        names: PyTorch's, of its tensors,
        weights: and their values.
    """

    region: Region
    architecture: Architecture
    prior: Array
    names: tuple[str, ...]
    weights: tuple[Array, ...]

    def __post_init__(self) -> None:
        require_array("the network's prior", self.prior, np.float32, None, self.region.rows, self.region.columns)
        require(self.outputs and all(np.isfinite(each).all() for each in self.weights), "the network is void")
        require_torch()
        require(self._layers.load(self.tensors), "the network's weights do not suit its architecture")

    @property
    def outputs(self) -> int:
        """How many landmarks it has heatmaps for."""
        return len(self.prior)

    @property
    def tensors(self) -> dict[str, Array]:
        """Its weights by name."""
        return dict(zip(self.names, self.weights, strict=True))

    @cached_property
    def _layers(self) -> "HeatmapLayers":
        from aamkit.fitters.cascade.deep_layers import HeatmapLayers

        return HeatmapLayers(self.architecture, self.outputs)

    def chances(self, samples: Array) -> Array:
        """(P, C) the probability that each landmark is in each cell. What they lack of 1 is that it is not there."""
        return pad(self._layers.chances(self.region.inside(samples), self.prior), WIDTH)
