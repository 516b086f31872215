"""Training the experts, each on displaced and disturbed patches round its landmark."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from aamkit.core.threads import in_threads
from aamkit.core.types import Array
from aamkit.fitters.cascade.settings import Augmentation, ExpertSettings
from aamkit.fitters.cascade.stages import Descriptor, Experts, quantise
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels import experts as kernels
from aamkit.kernels.cascade import OUTPUTS
from aamkit.kernels.descriptor import DIRECTIONS
from aamkit.kernels.simd import WIDTH, padded
from aamkit.shape.procrustes import as_complex, similarity

# Labellers do not treat left and right alike. So in training this feature, of a corner cell, instead says whether the
# patch is of a reflection. An expert then learns from both, and places its point as in the real labels.
HINT, HINT_BYTE = 0, 128
# Patches are made for this many landmarks at a time, which bounds memory.
GROUP = 4
# Disturbances, noise and splices are drawn once, into tables of this length.
TABLE = 1024


def _disturbances(side: int, settings: Augmentation, rng: np.random.Generator) -> Array:
    """(TABLE, DISTURBANCES, WIDTH) changes of light, noise and occluders."""
    how, size = np.zeros((kernels.DISTURBANCES, TABLE, WIDTH), np.float32), (TABLE, WIDTH)
    how[kernels.GAIN] = np.exp(rng.normal(-0.2, 0.4, size))
    how[[kernels.SLOPE_X, kernels.SLOPE_Y]] = how[kernels.GAIN] * rng.normal(0, 0.12 / side, (2, *size))
    how[kernels.CURVE] = rng.uniform(-0.7, 0.7, size)
    how[kernels.NOISE] = how[kernels.GAIN] * settings.noise * rng.random(size) ** 2
    angle = rng.uniform(0, 2 * np.pi, size)
    how[kernels.EDGE_X], how[kernels.EDGE_Y] = np.cos(angle), np.sin(angle)
    how[kernels.EDGE_AT] = np.where(rng.random(size) < settings.hidden, rng.uniform(-0.8, 0.8, size) * side, 1e3)
    how[kernels.COVER], how[kernels.COVER_GAIN] = rng.uniform(0, 200, size), rng.uniform(-0.5, 0.5, size)
    return np.ascontiguousarray(how.swapaxes(0, 1))


def _distortions(settings: Augmentation, rng: np.random.Generator) -> tuple[Array, Array]:
    """(TABLE, 3, WIDTH) complex middles and steps along and down, for a step of 1; (TABLE, WIDTH, 2) offsets back."""
    x, y, turn, scale, stretch, shear = rng.standard_normal((6, TABLE, WIDTH))
    offsets = np.stack([x, y], 2) * rng.uniform(*settings.offsets, (TABLE, WIDTH, 1))
    step, skew = np.exp(settings.scale * scale + 1j * settings.turn * turn), settings.shear * (stretch + 1j * shear)
    along, down = step * (1 + skew), 1j * step * (1 - skew)
    middle = -offsets[..., 0] * along - offsets[..., 1] * down
    return np.stack([middle, along, down], 1).astype(np.complex64), offsets.astype(np.float32)


def splices(length: int, most: float, rng: np.random.Generator) -> Array:
    """(TABLE, length) bytes that are 1 in whole cells of a descriptor, in up to the share `most` of them."""
    chosen = rng.random((TABLE, length // DIRECTIONS)) < most * rng.random((TABLE, 1))
    return np.asarray(chosen.repeat(DIRECTIONS, 1), np.uint8)


class _Patches:
    """Draws the byte descriptors of augmented patches. A block of WIDTH of them shows one landmark in one example."""

    def __init__(self, training: TrainingSet, settings: ExpertSettings) -> None:
        rng, examples = np.random.default_rng(training.seed), training.examples
        self.examples, self.settings, self.zooms = examples, settings, np.array(settings.zooms)
        self.length = len(self.zooms) * Descriptor(settings.side, settings.cells).length
        points = np.array([example.points for example in examples])
        self.points, self.factors = as_complex(points), similarity(training.shape.mean, points)[0][:, 0]
        self.known = np.array([example.known for example in examples])
        self.hints = HINT_BYTE * np.array([example.relabelled for example in examples])
        self.disturbances = _disturbances(settings.side, settings.augmentation, rng)
        self.frames, self.offsets = _distortions(settings.augmentation, rng)
        self.noise = rng.standard_normal(TABLE + (settings.side**2 + len(self.zooms)) * WIDTH, np.float32)
        self.splices = splices(self.length, settings.augmentation.spliced, rng)

    def draw(
        self, landmarks: Array, step: float, count: int, spliced: bool, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """For each of G landmarks, from where it is known: (G, count, D) descriptors and (G, count, 2) offsets."""
        settings, augmentation, run = self.settings, self.settings.augmentation, kernels.SPLICED if spliced else 1
        pools = [np.flatnonzero(self.known[:, i] | ~self.known[:, i].any()) for i in landmarks]
        owners = np.concatenate([np.resize(rng.permutation(pool), count // WIDTH) for pool in pools])
        distortions = rng.integers(TABLE, size=len(owners) // run).repeat(run)
        picks = rng.integers(TABLE, size=len(owners))
        frames = self.frames[distortions] * (self.factors[owners, None, None] * step).astype(np.complex64)
        frames[:, 0] += self.points[owners, landmarks.repeat(count // WIDTH), None]
        frames = np.stack([frames.real, frames.imag], 2).reshape(len(owners), 6, WIDTH)
        blur = (rng.random(len(owners)) < augmentation.blurred) / rng.uniform(*augmentation.blurred_sizes, len(owners))
        grain, order = abs(self.factors[owners]) * np.maximum(blur, step), np.argsort(owners, kind="stable")
        features = np.empty((len(owners) * WIDTH, self.length), np.uint8)
        for part in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            pyramid = self.examples[owners[part[0]]].pyramid
            kernels.describe_disturbed(
                *(pyramid.pixels, pyramid.levels, frames, grain, settings.side, settings.cells, self.zooms),
                *(self.disturbances, self.noise, picks, part, features),
            )
        features[:, HINT] = self.hints[owners].repeat(WIDTH)
        return features.reshape(len(pools), count, -1), self.offsets[distortions].reshape(len(pools), count, 2)


@dataclass(frozen=True)
class _Network:
    """One expert in training: flat `values`, as `train_expert` takes them, for descriptors of this length."""

    values: Array
    length: int
    units: int

    @classmethod
    def after(cls, coarser: Self | None, length: int, settings: ExpertSettings, rng: np.random.Generator) -> Self:
        """A network to start from: random, but for what it inherits from the same landmark's coarser expert."""
        units = settings.units
        weights = rng.standard_normal(length * units, np.float32) / np.float32(length**0.5)
        heads = np.zeros((OUTPUTS, units + WIDTH), np.float32)
        heads[:2, :units], heads[2:4, units] = rng.normal(0, 0.2, (2, units)), -0.5
        values = np.concatenate([weights, np.full(units, 0.1, np.float32), heads.ravel()])
        if coarser:
            values += settings.inherited * (coarser.values - values)
        return cls(values, length, units)

    def learn(
        self, features: Array, offsets: Array, masks: Array, settings: ExpertSettings, rng: np.random.Generator
    ) -> tuple[Array, ...]:
        """Train on, and give the int8 weights, the bias, the output weights and the output bias."""
        count, units = len(features), self.units
        centre = features[:: count // 256 + 1].mean(0, dtype=np.float32) / np.float32(kernels.BYTE_GAIN)
        order = np.concatenate([rng.permutation(count) for _ in range(settings.epochs)])
        kernels.train_expert(features, offsets, order, masks, centre, settings.rate, settings.decay, self.values)

        weights, bias, heads = np.split(self.values.copy(), [self.length * units, (self.length + 1) * units])
        weights, heads = weights.reshape(-1, units), heads.reshape(OUTPUTS, -1)
        bias -= centre[HINT] * weights[HINT]
        weights[HINT] = 0
        weights, scale = quantise(weights)
        return weights, bias / scale - centre @ weights, heads[:, :units] * scale, heads[:, units]


def train_experts(training: TrainingSet, settings: ExpertSettings, sites: Array, steps: Array) -> Experts:
    """For each step, a stage of experts on these landmarks."""
    examples, patches = len(training.examples), _Patches(training, settings)
    shared = settings.least_patches * settings.few_landmarks / len(training.shape.mean)
    count = np.clip(max(settings.patches_per_example * examples, shared), settings.least_patches, settings.most_patches)
    few = examples * settings.least_patches <= settings.augmentation.spliced_examples * count

    count, shares = (
        padded(int(count * training.effort), kernels.BATCH),
        np.arange(1, len(steps) + 1) / max(len(steps) - 1, 1),
    )
    growth = settings.growth / (1 + few)
    counts = tuple(min(padded(math.ceil(len(sites) * share**growth)), len(sites)) for share in shares.tolist())
    shape, units = (len(steps), len(sites)), settings.members * settings.units
    weights, bias = np.zeros((*shape, patches.length, units), np.int8), np.zeros((*shape, units), np.float32)
    heads, head_bias = (
        np.zeros((*shape, OUTPUTS, units), np.float32),
        np.zeros((settings.members, *shape, OUTPUTS), np.float32),
    )

    def train_group(task: tuple[int, int]) -> None:
        """Train one member of the experts of GROUP landmarks, in all the stages that ask them."""
        (first, member), networks = task, dict[int, _Network]()
        rng, own = (
            np.random.default_rng([training.seed, *task]),
            slice(member * settings.units, (member + 1) * settings.units),
        )
        for stage in (stage for stage, asked in enumerate(counts) if first < asked):
            spliced = few and stage >= settings.augmentation.whole_stages * len(steps)
            drawn = patches.draw(sites[first : first + GROUP], steps.item(stage), count, spliced, rng)
            for e, (features, offsets) in enumerate(zip(*drawn, strict=True), first):
                networks[e] = _Network.after(networks.get(e), patches.length, settings, rng)
                layers = networks[e].learn(features, offsets, patches.splices[: TABLE * spliced], settings, rng)
                weights[stage, e, :, own], bias[stage, e, own], heads[stage, e, :, own], head_bias[member, stage, e] = (
                    layers
                )

    tasks = list(product(range(0, len(sites), GROUP), range(settings.members)))
    for done, _ in enumerate(in_threads(train_group, tasks, training.jobs), 1):
        training.progress(done / len(tasks))
    layers = weights, bias, heads / np.float32(settings.members), head_bias.mean(0)
    return Experts(Descriptor(settings.side, settings.cells), sites, patches.zooms, steps, *layers, counts)
