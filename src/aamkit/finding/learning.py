"""Learning a finder from the labelled objects, what surrounds them, and drawn clutter."""

import cmath
import math
from dataclasses import replace

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.types import Array
from aamkit.finding.clutter import clutter
from aamkit.finding.finder import ANGLE_STEP, SIZE_STEP, Finder, Place, area_of, distinct, sizes_between
from aamkit.finding.window import CELLS, Window
from aamkit.fitters.protocol import Preset
from aamkit.shape.model import ShapeModel

# Windows drawn on the object, and on the background. Large sets get two for each example, up to the most.
LEAST_WINDOWS, MOST_WINDOWS = 800, 2400
# Scenes and drawn images searched for places that fool the first filter, and how many are taken from each.
MINED_SCENES, CLUTTER_IMAGES, MINED_PLACES = 24, 12, 24
# Ridge penalties, as multiples of the mean variance of a window's values.
SCORE_PENALTY, CORRECTION_PENALTY = 1.0, 1.0
# The deviations of a scanned place from the truth: x and y as shares of the size, log size, and angle.
ROUGH = np.array([0.35 / CELLS, 0.35 / CELLS, 0.35 * math.log(SIZE_STEP), 0.35 * math.radians(ANGLE_STEP)])
# A place that scores this share of what the labelled objects do may be an unlabelled one, so it is no negative.
UNLABELLED = 0.7


def train_finder(
    examples: list[Example], shape: ShapeModel, rotation: float, mirror: bool, seed: int, preset: Preset = "default"
) -> Finder:
    """Learn a finder from one example or more.

    Args:
        examples: All on one side. Their scenes may show further objects.
        shape: Trained on them.
        rotation: Degrees either way from the mean shape's angle to search.
        mirror: Whether to search for the mirror image too.
        seed: For everything random.
        preset: The accurate one looks harder for negatives.
    """
    rng, window = np.random.default_rng(seed), Window.round(shape.mean)
    count = min(max(2 * len(examples), LEAST_WINDOWS), MOST_WINDOWS)
    examples = [examples[i] for i in rng.permutation(len(examples))[:count]]
    truths = [Place(1.0, *window.place_of(*shape.pose(example.points)), False) for example in examples]
    objects = [(example.scene, truth) for example, truth in zip(examples, truths, strict=True)]
    drawn = [(Pyramid.of(clutter(rng)), Place(0.0, complex(1e9), 80 + 0j, False)) for _ in range(CLUTTER_IMAGES)]

    near, _ = _displaced(window, objects, count, 0.4 * ROUGH, rng)
    loose, corrections = _displaced(window, objects, 2 * count, 1.3 * ROUGH, rng)
    background = np.vstack([_anywhere(window, objects, count, rng), _anywhere(window, drawn, count // 2, rng)])
    on, around, off = _Moments(near), _Moments(loose), _Moments(background)
    sides = [area[1] - area[0] for area in (area_of(example.scene) for example in examples)]
    finder = Finder(
        window,
        _discriminant(around, off),
        _regression(around, loose, corrections),
        _discriminant(on, off),
        float(min(rotation, 180)),
        mirror,
        min(abs(truth.factor) for truth in truths),
        min(abs(truth.factor) / max(side.real, side.imag) for truth, side in zip(truths, sides, strict=True)),
    )
    scenes = objects[: MINED_SCENES * (3 if preset == "accurate" else 1)]
    hard = _mine(replace(finder, rotation=min(rotation, ANGLE_STEP), mirror=False), scenes, drawn)
    if len(hard) < 2:
        return finder
    fooling = _Moments(hard)
    return replace(finder, rough=_discriminant(around, off, fooling), exact=_discriminant(on, off, fooling))


class _Moments:
    """The mean and covariance of (N, D) windows."""

    def __init__(self, values: Array) -> None:
        self.mean = values.mean(0)
        centred = values - self.mean
        self.covariance = centred.T @ centred / np.float32(len(values))


def _ridge(covariance: Array, targets: Array, penalty: float) -> Array:
    steadied = covariance + np.diag(np.full(len(covariance), penalty * covariance.diagonal().mean() + 1e-6, np.float32))
    return cv2.solve(steadied, targets.astype(np.float32).reshape(len(covariance), -1), flags=cv2.DECOMP_CHOLESKY)[1].T


def _discriminant(on: _Moments, off: _Moments, *hard: _Moments) -> Array:
    """Fisher's discriminant, scaled to give 1 for the mean of `on` and 0 for that of `off`."""
    others = (off, *hard)
    mean = np.mean([each.mean for each in others], 0)
    covariance = sum(each.covariance + np.outer(each.mean - mean, each.mean - mean) for each in others) / len(others)
    weights = _ridge((on.covariance + covariance) / 2, on.mean - mean, SCORE_PENALTY)[0]
    weights /= max(weights @ (on.mean - off.mean), 1e-6)
    return np.append(weights, -weights @ off.mean)


def _regression(moments: _Moments, values: Array, targets: Array) -> Array:
    weights = _ridge(moments.covariance, (values - moments.mean).T @ targets / len(values), CORRECTION_PENALTY)
    return np.ascontiguousarray(np.column_stack([weights, -weights @ moments.mean]))


def _displaced(
    window: Window, objects: list[tuple[Pyramid, Place]], count: int, deviations: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Windows near the objects, and the (count, 4) corrections that would align them."""
    corrections, values = (rng.normal(size=(count, 4)) * deviations).astype(np.float32), []
    for i, (x, y, growth, turn) in enumerate(corrections.tolist()):
        scene, truth = objects[i % len(objects)]
        factor = truth.factor / cmath.exp(complex(growth, turn))
        values.append(window.describe(scene, truth.middle - factor * complex(x, y), factor))
    return np.array(values), corrections


def _anywhere(window: Window, objects: list[tuple[Pyramid, Place]], count: int, rng: np.random.Generator) -> Array:
    """Windows at any place and angle in the scenes, from a quarter of the object's size to a little over it."""
    areas, values = [area_of(scene) for scene, _ in objects[:count]], []
    for i, (x, y, size, turn) in enumerate(rng.random((count, 4)).tolist()):
        (scene, truth), (first, last) = objects[i % len(areas)], areas[i % len(areas)]
        middle = first + complex(x * (last - first).real, y * (last - first).imag)
        values.append(window.describe(scene, middle, truth.factor * cmath.rect(0.25 * 5**size, math.tau * turn)))
    return np.array(values)


def _mine(finder: Finder, objects: list[tuple[Pyramid, Place]], drawn: list[tuple[Pyramid, Place]]) -> Array:
    """Windows that a finder likes and that are not the object."""
    likely = UNLABELLED * np.median([finder.align(*each).score for each in objects])
    values = []
    for scene, truth in objects + drawn:
        first, last = area_of(scene)
        sizes = sizes_between(max(abs(truth.factor) / 3, abs(last - first) / 12), abs(last - first))
        for place in distinct(finder.scan(scene, sizes, 2 * MINED_PLACES))[:MINED_PLACES]:
            aligned = finder.align(scene, place)
            if not truth.same(aligned) and (aligned.score < likely or not truth.score):
                values.append(finder.window.describe(scene, aligned.middle, aligned.factor))
    return np.array(values)
