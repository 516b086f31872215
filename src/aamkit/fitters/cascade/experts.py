"""Training the experts, each on displaced and disturbed views of its landmark."""

from dataclasses import dataclass, replace

import numpy as np

from aamkit.core.threads import in_threads
from aamkit.core.types import Array
from aamkit.fitters.cascade.stages import Descriptor, Experts, quantise
from aamkit.fitters.protocol import TrainingSet
from aamkit.kernels import experts as kernels
from aamkit.kernels.cascade import OUTPUTS
from aamkit.kernels.descriptor import DIRECTIONS
from aamkit.kernels.simd import WIDTH
from aamkit.shape.procrustes import as_complex, similarity

# The deviation of a view's offset from its landmark, in steps. Each view has its own, between these.
OFFSETS = (0.7, 3.7)
# The deviations of a view's angle in radians, of the logarithm of its scale, and of its shear.
TURN, SCALE, SHEAR = 0.09, 0.08, 0.05
# The share of views that are partly hidden, which teaches an expert to doubt them.
HIDDEN = 0.1
# The share of views that show the object as if it were only so many pixels across, as in video or out of focus.
BLURRED, BLURRED_SIZES = 0.25, (40.0, 140.0)
# The most noise added to a view, in grey levels.
NOISE_LEVEL = 2.0
# Adam's highest rate, and its weight decay.
RATE, DECAY = 0.01, 0.15
# Labellers do not treat left and right alike. So in training this feature, of a corner cell, instead says whether the
# view is of a reflection. An expert then learns from both, and places its point as in the real labels.
HINT, HINT_BYTE = 0, 128
# An expert that sees few examples learns each by heart, with the error of its label. So views of this many examples
# share a frame, and each takes up to this share of its cells from another's. Coarse stages need whole views.
KIN, MOST_SPLICED, WHOLE_STAGES = 4, 0.5, 0.4
# Views are made for this many landmarks at a time, which bounds memory.
GROUP = 8
# Disturbances and noise are drawn once, into tables of this length.
TABLE = 1024


@dataclass(frozen=True)
class Course:
    """How an expert is trained: its hidden units, its views, how often it sees each, and whether they are spliced."""

    units: int
    views: int
    epochs: int
    spliced: bool


def _disturbances(side: int, rng: np.random.Generator) -> Array:
    """(TABLE, DISTURBANCES, WIDTH) changes of light, noise and occluders."""
    how, size = np.zeros((kernels.DISTURBANCES, TABLE, WIDTH), np.float32), (TABLE, WIDTH)
    how[kernels.GAIN] = np.exp(rng.normal(-0.2, 0.4, size))
    how[[kernels.SLOPE_X, kernels.SLOPE_Y]] = how[kernels.GAIN] * rng.normal(0, 0.12 / side, (2, *size))
    how[kernels.CURVE] = rng.uniform(-0.7, 0.7, size)
    how[kernels.NOISE] = how[kernels.GAIN] * NOISE_LEVEL * rng.random(size) ** 2
    angle = rng.uniform(0, 2 * np.pi, size)
    how[kernels.EDGE_X], how[kernels.EDGE_Y] = np.cos(angle), np.sin(angle)
    how[kernels.EDGE_AT] = np.where(rng.random(size) < HIDDEN, rng.uniform(-0.8, 0.8, size) * side, 1e3)
    how[kernels.COVER], how[kernels.COVER_GAIN] = rng.uniform(0, 200, size), rng.uniform(-0.5, 0.5, size)
    return np.ascontiguousarray(how.swapaxes(0, 1))


def _frames(points: Array, steps: Array, kin: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Random frames (B, 6, WIDTH) about B complex points with complex steps, and the offsets (B, WIDTH, 2) back.

    Each run of `kin` points is displaced and distorted alike.
    """
    draws = rng.standard_normal((6, len(points) // kin, WIDTH), np.float32)
    draws[:2] *= OFFSETS[0] + (OFFSETS[1] - OFFSETS[0]) * rng.random(draws.shape[1:], np.float32)
    x, y, turn, scale, stretch, shear = draws.repeat(kin, 1)
    step = (
        steps[:, None].astype(np.complex64) * np.exp(SCALE * scale) * (np.cos(TURN * turn) + 1j * np.sin(TURN * turn))
    )
    skew = SHEAR * (stretch + 1j * shear)
    along, down = step * (1 + skew), 1j * step * (1 - skew)
    middle = points[:, None].astype(np.complex64) - x * along - y * down
    return np.stack([middle.real, middle.imag, along.real, along.imag, down.real, down.imag], 1), np.stack([x, y], 2)


def splice(features: Array, copies: int, rng: np.random.Generator) -> Array:
    """So many copies of (N, D) byte descriptors, in each of which some cells come from a view's kin."""
    cells = features.view(f"u{DIRECTIONS}").reshape(-1, KIN, WIDTH, features.shape[1] // DIRECTIONS)
    shares = MOST_SPLICED * rng.random((copies, *cells.shape[:-1], 1), np.float32)
    donors = [np.roll(cells, 1 + copy % (KIN - 1), 1) for copy in range(copies)]
    mixed = np.where(rng.random((copies, *cells.shape), np.float32) < shares, donors, cells)
    return mixed.view(np.uint8).reshape(-1, features.shape[1])


def _learn(features: Array, offsets: Array, course: Course, rng: np.random.Generator) -> tuple[Array, ...]:
    """One expert's int8 weights, bias, output weights and output bias."""
    (count, length), units = features.shape, course.units
    weights = rng.standard_normal((length, units), np.float32) / np.float32(length**0.5)
    heads = np.zeros((OUTPUTS, units + WIDTH), np.float32)
    heads[:2, :units], heads[2:4, units] = rng.normal(0, 0.2, (2, units)), -0.5
    values = np.concatenate([weights.ravel(), np.full(units, 0.1, np.float32), heads.ravel()])
    centre = features[:: count // 256 + 1].mean(0, dtype=np.float32) / np.float32(kernels.BYTE_GAIN)
    order = np.concatenate([rng.permutation(count) for _ in range(course.epochs)])
    if course.spliced:
        order += np.arange(len(order)) // count * count
        features, offsets = splice(features, course.epochs, rng), np.tile(offsets, (course.epochs, 1))
    kernels.train_expert(features, offsets, order, centre, RATE, DECAY, values)

    trained, bias, flat_heads = np.split(values, [weights.size, weights.size + units])
    weights = trained.reshape(weights.shape)
    bias -= centre[HINT] * weights[HINT]
    weights[HINT] = 0
    weights, scale = quantise(weights)
    heads = flat_heads.reshape(heads.shape)
    return weights, bias / scale - centre @ weights, heads[:, :units] * scale, heads[:, units]


def train_experts(
    training: TrainingSet, descriptor: Descriptor, sites: Array, zooms: Array, steps: Array, course: Course
) -> Experts:
    """For each step, a stage of experts on these landmarks."""
    stages = []
    for stage, step in enumerate(steps.tolist()):
        own = replace(course, spliced=course.spliced and stage >= WHOLE_STAGES * len(steps))
        stages.append(_train_stage(training, descriptor, sites, zooms, step, own, stage))
        training.progress((stage + 1) / len(steps))
    return Experts(descriptor, sites, zooms, steps, *map(np.array, zip(*stages, strict=True)))


def _train_stage(
    training: TrainingSet, descriptor: Descriptor, sites: Array, zooms: Array, step: float, course: Course, stage: int
) -> list[Array]:
    """The weights, bias and heads of an expert for each site, trained where that landmark is known."""
    examples, rng = training.examples, np.random.default_rng([training.seed, stage])
    points, known = np.array([e.points for e in examples]), np.array([e.known for e in examples])
    relabelled = np.array([example.relabelled for example in examples])
    steps = similarity(training.shape.mean, points)[0][:, 0] * step
    blocks, length = course.views // WIDTH, len(zooms) * descriptor.length
    disturbances = _disturbances(descriptor.side, rng)
    noise = rng.standard_normal(TABLE + (descriptor.side**2 + len(zooms)) * WIDTH, np.float32)

    def train_group(first: int) -> list[tuple[Array, ...]]:
        rng = np.random.default_rng([training.seed, stage, first + 1])
        landmarks = sites[first : first + GROUP]
        # A block of WIDTH views shows one landmark in one example. Blocks are described example by example.
        pools = [np.flatnonzero(known[:, i] | ~known[:, i].any()) for i in landmarks]
        owners = np.concatenate([np.resize(rng.permutation(pool), blocks) for pool in pools])
        middles = as_complex(points)[owners, np.repeat(landmarks, blocks)]
        frames, offsets = _frames(middles, steps[owners], KIN if course.spliced else 1, rng)
        order, picks = np.argsort(owners, kind="stable"), rng.integers(TABLE, size=len(owners))
        coarsest = np.where(rng.random(len(owners)) < BLURRED, 1 / rng.uniform(*BLURRED_SIZES, len(owners)), 0)
        grain = abs(steps[owners]) * np.maximum(coarsest / step, 1)
        features = np.empty((len(owners) * WIDTH, length), np.uint8)
        for part in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            pyramid = examples[owners[part[0]]].pyramid
            kernels.describe_disturbed(
                *(pyramid.pixels, pyramid.levels, frames, grain, descriptor.side, descriptor.cells, zooms),
                *(disturbances, noise, picks, part, features),
            )
        features[:, HINT] = np.repeat(HINT_BYTE * relabelled[owners], WIDTH)
        views = zip(features.reshape(len(pools), -1, length), offsets.reshape(len(pools), -1, 2), strict=True)
        return [_learn(*view, course, rng) for view in views]

    groups = in_threads(train_group, range(0, len(sites), GROUP), training.jobs)
    return list(map(np.array, zip(*(expert for group in groups for expert in group), strict=True)))
