"""The small convolutional network of the wide search, and training it from nothing."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.cascade.region import Region
from aamkit.fitters.cascade.settings import WideSettings
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels import convolution, heatmaps
from aamkit.kernels.convolution import CHANNELS, TAPS
from aamkit.kernels.experts import adam


@component("heatmap network")
@dataclass(frozen=True, eq=False)
class Network:
    """K dilated 3 x 3 convolutions over the cells of a region, all but the first residual, and one of 1 x 1.

    Attributes:
        region: What it looks at.
        dilations: Of the K.
        weights: Float32 (9 K + 1, C, C), a matrix for each tap of each layer.
        bias: Float32 (K + 1, C).
    """

    region: Region
    dilations: tuple[int, ...]
    weights: Array
    bias: Array

    def __post_init__(self) -> None:
        require(self.dilations and all(0 < each <= 32 for each in self.dilations), "the network's dilations are void")
        matrices = TAPS * len(self.dilations) + 1
        require_array("the network's weights", self.weights, np.float32, matrices, CHANNELS, CHANNELS)
        require_array("the network's bias", self.bias, np.float32, len(self.dilations) + 1, CHANNELS)

    @property
    def outputs(self) -> int:
        """The most landmarks that it has heatmaps for."""
        return CHANNELS

    @cached_property
    def shifts(self) -> Array:
        """(9 K + 1,) how many cells each tap lies ahead."""
        taps = np.add.outer(np.arange(-1, 2) * self.region.columns, np.arange(-1, 2))
        return np.append(np.outer(self.dilations, taps), 0)

    def layers(self, samples: Array, keep: bool) -> tuple[Array, Array]:
        """Its maps for a crop (all with `keep`, else the last two), and the (P, C) probabilities in the last one."""
        rows, columns, margin = self.region.rows, self.region.columns, self.shifts.max()
        maps = np.empty((len(self.bias) + 1 if keep else 2, rows * columns + 2 * margin, CHANNELS), np.float32)
        maps[:, :margin] = maps[:, -margin:] = 0
        heatmaps.cell_features(samples, rows, columns, maps[0, margin:-margin])
        chances = convolution.forward(maps, self.shifts, self.weights, self.bias, margin)
        convolution.softmax(chances)
        return maps, chances

    def chances(self, samples: Array) -> Array:
        """(P, C) the probability that each landmark is in each cell. What they lack of 1 is that it is not there."""
        return self.layers(samples, False)[1]


def train_network(training: TrainingSet, settings: WideSettings, sites: Array, draft: Network | None) -> Network:
    """Adam on the cross-entropy of each landmark's heatmap against a Gaussian, over augmented crops.

    It goes on from a draft's network, if there is one.
    """
    region, dilations = Region.round(training, settings), draft.dilations if draft else settings.dilations
    rng, layers = np.random.default_rng(training.seed), len(dilations) + 1

    def split(values: Array) -> tuple[Array, Array]:
        rows = values.reshape(-1, CHANNELS)
        return rows[:-layers].reshape(-1, CHANNELS, CHANNELS), rows[-layers:]

    values = 0.02 * rng.standard_normal(((TAPS * (layers - 1) + 1) * CHANNELS + layers) * CHANNELS, np.float32)
    network, moments = Network(region, dilations, *split(values)), np.zeros((2, len(values)), np.float32)
    network.weights[:TAPS] *= 4
    network.bias[-1] = -5
    if draft:
        network.weights[:], network.bias[:] = draft.weights, draft.bias
    steps = max(round(settings.crops * training.effort / settings.batch), 1)
    count = len(training.examples)
    order = np.concatenate([rng.permutation(count) for _ in range(steps * settings.batch // count + 1)])

    def gradient(draw: int) -> Array:
        own = np.random.default_rng([training.seed, draw])
        crop = region.augmented(training.shape, training.examples[order[draw]], sites, settings, own)
        (maps, chances), slopes = network.layers(crop.samples, True), np.zeros_like(values)
        heatmaps.subtract_targets(chances, region.columns, crop.places, crop.taught, settings.spread)
        transposed = np.ascontiguousarray(network.weights.swapaxes(1, 2))
        convolution.backward(maps, network.shifts, transposed, network.shifts.max(), *split(slopes))
        return slopes

    with ThreadPoolExecutor(training.jobs) as pool:
        for step in range(steps):
            draws, done = range(step * settings.batch, (step + 1) * settings.batch), (step + 0.5) / steps
            slopes = np.sum(list((pool.map if training.jobs > 1 else map)(gradient, draws)), 0)
            adam(values, slopes, moments, settings.rate * min(20 * done, 1 - done), settings.decay)
            if not step % 64:
                training.progress(done)
    return network
