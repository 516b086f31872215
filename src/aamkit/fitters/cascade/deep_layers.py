"""The deep preset's network in PyTorch: a feature pyramid (Lin et al. 2017) on an encoder from timm."""

from contextlib import AbstractContextManager
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import timm
import torch
from threadpoolctl import ThreadpoolController
from torch import nn
from torch.nn import functional

from aamkit.core.types import Array
from aamkit.fitters.cascade.deep import Architecture


class Encoder(NamedTuple):
    """An architecture's weights on the hub, first layer, stages from a stride of 4, and whether bfloat16 pays."""

    repository: str
    stem: str
    stages: tuple[int, ...]
    dense: bool


ENCODERS: dict[Architecture, Encoder] = {
    "resnet18": Encoder("timm/resnet18.a1_in1k", "conv1.weight", (1, 2, 3), True),
    "mobilenetv3_small_100": Encoder("timm/mobilenetv3_small_100.lamb_in1k", "conv_stem.weight", (1, 2, 3, 4), False),
}
# The decoder's channels at each stride.
WIDTHS = (48, 96, 96, 96)
# The head's output is multiplied by this, so that heatmaps sharpen in few steps.
GAIN = 4.0
# Added to a crop's deviation in grey levels, so that the noise of a blank one is not blown up.
LEAST_CONTRAST = 4.0

_pools = cache(ThreadpoolController)


def threads(count: int) -> AbstractContextManager[object]:
    """Give PyTorch so many threads for work that the calling thread starts. Other threads keep their own number."""
    torch.get_num_threads()  # A thread's first call sets its number, and would undo the limit.
    limit: AbstractContextManager[object] = _pools().select(user_api="openmp").limit(limits=count)
    return limit


def _convolution(inputs: int, outputs: int, side: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False), nn.BatchNorm2d(outputs))


class HeatmapLayers(nn.Module):  # type: ignore[misc]
    """From grey crops to so many heatmaps, with a cell for each 4 x 4 samples. Its weights are yet to be set."""

    def __init__(self, architecture: Architecture, outputs: int) -> None:
        super().__init__()
        self.architecture, stages = architecture, ENCODERS[architecture].stages
        self.encoder = timm.create_model(architecture, features_only=True, out_indices=stages, in_chans=1)
        channels, widths = self.encoder.feature_info.channels(), WIDTHS[: len(stages)]
        self.lateral = nn.ModuleList(_convolution(*pair, 1) for pair in zip(channels, widths, strict=True))
        self.upward = nn.ModuleList(_convolution(coarser, finer, 3) for finer, coarser in pairwise(widths))
        self.last, self.head = _convolution(widths[0], widths[0], 3), nn.Conv2d(widths[0], outputs, 1)
        self.to(memory_format=torch.channels_last).eval()

    def forward(self, crops: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
        """(N, E, P + 1) log probabilities for (N, H, W) crops: of each cell, and that the landmark is not there."""
        deviation, mean = torch.std_mean(crops, (1, 2), keepdim=True)
        crops = ((crops - mean) / (deviation + LEAST_CONTRAST))[..., None].permute(0, 3, 1, 2)
        *finer, maps = (layer(each) for layer, each in zip(self.lateral, self.encoder(crops), strict=True))
        for layer, detail in zip(reversed(self.upward), reversed(finer), strict=True):
            maps = detail + functional.interpolate(layer(maps.relu()).relu(), detail.shape[2:], mode="bilinear")
        odds = GAIN * self.head(self.last(maps.relu()).relu()).float() + prior
        return functional.pad(odds.flatten(2), (0, 1)).log_softmax(2)

    def chances(self, crop: Array, prior: Array) -> Array:
        """(P, E) probabilities for one crop. It takes one thread, as batches give each image its own."""
        with threads(1), torch.inference_mode():
            logs = self(torch.tensor(crop)[None], torch.tensor(prior))
            return np.ascontiguousarray(logs[0, :, :-1].exp().nan_to_num().numpy().T)

    def load(self, tensors: dict[str, Array]) -> bool:
        """Take the weights that `tensors` gave, or say that they do not suit."""
        try:
            self.load_state_dict({name: torch.from_numpy(each.astype(np.float32)) for name, each in tensors.items()})
        except RuntimeError:
            return False
        return True

    def tensors(self) -> dict[str, Array]:
        """Its weights by name. Convolutions, which are nearly all of them, do as well in half the bytes."""
        state = {name: each.cpu().numpy() for name, each in self.state_dict().items() if each.is_floating_point()}
        return {name: each.astype(np.float16 if each.ndim == 4 else np.float32, "C") for name, each in state.items()}
