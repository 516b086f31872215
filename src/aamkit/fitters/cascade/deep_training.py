"""Fine-tuning the deep preset's network on augmented crops."""

from collections.abc import Iterator

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import nn

from aamkit.core.types import Array
from aamkit.fitters.cascade.deep import DeepNetwork
from aamkit.fitters.cascade.deep_layers import ENCODERS, HeatmapLayers, threads
from aamkit.fitters.cascade.deep_weights import pretrained
from aamkit.fitters.cascade.region import Region
from aamkit.fitters.cascade.settings import DeepSettings
from aamkit.fitters.protocol import TrainingSet
from aamkit.shape.procrustes import align


def train_deep_network(
    training: TrainingSet, settings: DeepSettings, sites: Array, draft: DeepNetwork | None
) -> DeepNetwork:
    """AdamW on `heatmap_loss`, on a GPU if CUDA has one. It goes on from a draft's network of the same architecture."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    region = Region.round(training, settings)
    prior = place_prior(training, settings, region, sites)
    with threads(training.jobs):
        layers = pretrained(settings.weights, len(sites))
        if draft and draft.architecture == layers.architecture:
            layers.load(draft.tensors)
        else:
            _start_decoder(layers, training.seed)
        _descend(layers.to(device), torch.tensor(prior, device=device), training, settings, region, sites)
        tensors = layers.tensors()
    return DeepNetwork(region, layers.architecture, prior, tuple(tensors), tuple(tensors.values()))


def place_prior(training: TrainingSet, settings: DeepSettings, region: Region, sites: Array) -> Array:
    """Float32 (E, rows, columns) log odds of each landmark's cells: a Student-t of its labelled places.

    With it the network need not learn where in the crop a landmark usually is.
    """
    shapes = align(np.array([example.points for example in training.examples]), training.shape.mean)[:, sites]
    middles = shapes.mean(0)
    spreads = np.einsum("nei,nej->eij", shapes - middles, shapes - middles) / len(shapes)
    precisions = np.linalg.inv(spreads + settings.prior_deviation**2 * np.eye(2))
    gaps = np.indices((region.columns, region.rows)).T * region.cell + region.origin - middles[:, None, None]
    distances = np.einsum("erci,eij,ercj->erc", gaps, precisions, gaps)
    density = (1 + distances / settings.prior_freedom) ** -(settings.prior_freedom / 2 + 1)
    return np.asarray(np.log(settings.prior_odds * density / density.sum((1, 2), keepdims=True)), np.float32, "C")


def heatmap_loss(
    logs: torch.Tensor, places: torch.Tensor, taught: torch.Tensor, region: Region, settings: DeepSettings
) -> torch.Tensor:
    """The cross-entropy of (N, E, P + 1) heatmaps against Gaussians at (N, E, 2) places, which are NaN if not there.

    It barely minds a fraction of a cell, so the distance of each heatmap's mean is added (Sun et al. 2018).
    """
    gone, places, maps = places[..., 0].isnan(), places.nan_to_num(), logs[..., :-1]
    across, down = (
        torch.arange(side, device=logs.device) - places[..., axis, None]
        for axis, side in enumerate((region.columns, region.rows))
    )
    # The bound keeps the Gaussian's tails from underflowing, which is slow.
    x, y = ((-0.5 * (gaps / settings.spread) ** 2).clamp(min=-30).softmax(2) for gaps in (across, down))
    entropy = -(maps * (y[..., None] * x[..., None, :]).flatten(2)).sum(2)
    chances = maps.softmax(2).unflatten(2, (region.rows, region.columns))
    square = (chances.sum(2) * across).sum(2) ** 2 + (chances.sum(3) * down).sum(2) ** 2
    distance = (square + settings.exact**2).sqrt().log1p()
    return (torch.where(gone, -logs[..., -1], entropy + settings.distance_weight * distance) * taught).mean()


def _start_decoder(layers: HeatmapLayers, seed: int) -> None:
    """Drafts train side by side, so PyTorch's one shared generator would not repeat itself."""
    generator = torch.Generator().manual_seed(int(seed))
    for convolution, _ in (*layers.lateral, *layers.upward, layers.last):
        nn.init.kaiming_uniform_(convolution.weight, 5**0.5, generator=generator)
    for each in layers.head.parameters():
        nn.init.zeros_(each)


def _descend(
    layers: HeatmapLayers,
    prior: torch.Tensor,
    training: TrainingSet,
    settings: DeepSettings,
    region: Region,
    sites: Array,
) -> None:
    decoder = [each for name, each in layers.named_parameters() if not name.startswith("encoder.")]
    # Labellers do not treat left and right alike. So the labels of reflections are moved by a learned offset for each
    # landmark, and the network places its points as in the real ones.
    offsets = torch.zeros(len(sites), 2, device=prior.device, requires_grad=True)
    groups = [{"params": layers.encoder.parameters()}, {"params": [*decoder, offsets]}]
    optimiser = torch.optim.AdamW(groups, settings.rate, (0.9, 0.99), weight_decay=settings.decay, fused=True)
    crops = min(settings.crops, settings.crops_per_example * len(training.examples)) * training.effort
    steps, rates = max(round(crops / settings.batch), 1), (settings.encoder_rate, settings.rate)
    # Without the processor's own instructions for it, bfloat16 is far slower than float32.
    halved = ENCODERS[layers.architecture].dense and get_host_cpu_features().get("avx512bf16", False)
    layers.train()
    for step, batch in enumerate(_batches(training, settings, region, sites, steps)):
        done = (step + 0.5) / steps
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(done / settings.warming, 1, (1 - done) / settings.cooling)
        samples, places, taught, reflected = (torch.tensor(each, device=prior.device) for each in batch)
        with torch.autocast("cpu", enabled=halved):
            logs = layers(samples, prior)
        optimiser.zero_grad()
        heatmap_loss(logs, places + reflected[:, None, None] * offsets, taught, region, settings).backward()
        optimiser.step()
        training.progress(done)


def _batches(
    training: TrainingSet, settings: DeepSettings, region: Region, sites: Array, steps: int
) -> Iterator[tuple[Array, ...]]:
    """For each step, the fields of its `Crop`s, stacked along a first axis, and which are of reflections."""
    rng, count = np.random.default_rng(training.seed), len(training.examples)
    order = np.concatenate([rng.permutation(count) for _ in range(steps * settings.batch // count + 1)])
    for batch in order[: steps * settings.batch].reshape(steps, -1):
        crops = [region.augmented(training.shape, training.examples[i], sites, settings, rng) for i in batch]
        samples, places, taught = zip(*crops, strict=True)
        inside, reflected = [region.inside(each) for each in samples], [training.examples[i].relabelled for i in batch]
        yield np.array(inside), np.array(places, np.float32), np.array(taught), np.array(reflected)
