"""Learning a finder from the labelled objects, what surrounds them, and drawn clutter."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.types import Array
from aamkit.finding.clutter import clutter
from aamkit.finding.finder import ANGLE_STEP, SIZE_STEP, Finder, Place, area_of, distinct, same, sizes_between
from aamkit.finding.window import Window
from aamkit.fitters.protocol import Preset
from aamkit.shape.model import ShapeModel

# Cells across the object in the window that is slid, which costs their fourth power, and in the one that looks closer.
COARSE_CELLS, FINE_CELLS = 8, 12
# Windows drawn on the object, and on the background. Large sets get two for each example, up to the most.
LEAST_WINDOWS, MOST_WINDOWS = 800, 2400
# Scenes and drawn images searched for places that fool the first filter, and how many are taken from each.
MINED_SCENES, CLUTTER_IMAGES, MINED_PLACES = 20, 10, 24
# Each round of that finds what fools the filter of the round before.
ROUNDS = 2
# What each preset multiplies those counts of windows and images by.
EFFORTS = {"fast": 0.4, "default": 1.0, "accurate": 1.5}
# Fewer such places than this would teach their own quirks.
LEAST_MINED = 20
# Ridge penalties, as multiples of the mean variance of a window's values.
SCORE_PENALTY, CORRECTION_PENALTY = 1.0, 1.0
# The deviations of a scanned place from the truth: x and y as shares of the size, log size, and angle.
ROUGH = np.array(
    [0.35 / COARSE_CELLS, 0.35 / COARSE_CELLS, 0.35 * math.log(SIZE_STEP), 0.35 * math.radians(ANGLE_STEP)]
)
# The scores are taught at the first multiple of those, and the correction at the second.
NEAR, LOOSE = 0.45, 1.4
# A place that scores this share of what the labelled objects do may be an unlabelled one, so it is no negative.
UNLABELLED = 0.7
# The sizes at which clutter is searched, and the peaks that are aligned in each image.
LURE_SIZES, LURE_PEAKS = (40.0, 160.0), 12
# The finder's `chance` is this quantile of the best scores in so many images of clutter.
CHANCE_SHARE, CHANCE_IMAGES = 0.4, 8


class Spot(NamedTuple):
    """A place in a scene."""

    scene: Pyramid
    middle: complex
    factor: complex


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
        preset: How many windows and negatives to learn from.
    """
    rng, effort = np.random.default_rng(seed), EFFORTS[preset]
    coarse, window = Window.round(shape.mean, COARSE_CELLS), Window.round(shape.mean, FINE_CELLS)
    count = round(effort * min(max(2 * len(examples), LEAST_WINDOWS), MOST_WINDOWS))
    examples = [examples[i] for i in rng.permutation(len(examples))[:count]]
    objects = [Spot(example.scene, *window.place_of(*shape.pose(example.points))) for example in examples]
    drawn = [Spot(Pyramid.of(clutter(rng)), complex(1e9), 80 + 0j) for _ in range(round(effort * CLUTTER_IMAGES))]

    background = _anywhere(objects, count, rng) + _anywhere(drawn, count // 2, rng)
    near, _ = _displaced(objects, count, NEAR * ROUGH, rng)
    rough, exact = ([_Moments(each, near), _Moments(each, background)] for each in (coarse, window))
    loose, corrections = _displaced(objects, 2 * count, LOOSE * ROUGH, rng)
    sides = [last - first for first, last in (area_of(spot.scene) for spot in objects)]
    finder = Finder(
        coarse,
        _discriminant(*rough),
        window,
        _regression(_Moments(window, loose), corrections),
        _discriminant(*exact),
        float(min(rotation, 180)),
        mirror,
        min(abs(spot.factor) for spot in objects),
        min(abs(spot.factor) / max(side.real, side.imag) for spot, side in zip(objects, sides, strict=True)),
    )
    scanned: list[Spot] = []
    aligned: list[Spot] = []
    mined = min(round(effort * MINED_SCENES), len(objects))
    for turn in range(ROUNDS):
        upright = replace(finder, rotation=min(rotation, ANGLE_STEP), mirror=False)
        scenes = [objects[(turn * mined + i) % len(objects)] for i in range(mined)]
        for before, after in _mine(upright, scenes, drawn):
            scanned.append(before)
            aligned.append(after)
        if len(aligned) >= LEAST_MINED:
            finder = replace(
                finder,
                rough=_discriminant(*rough, _Moments(coarse, scanned)),
                exact=_discriminant(*exact, _Moments(window, aligned)),
            )
    bests = [places[0].score if places else 0.0 for _, places in lures(finder, round(effort * CHANCE_IMAGES), rng)]
    return replace(finder, chance=float(np.quantile(bests, CHANCE_SHARE)))


def lures(finder: Finder, images: int, rng: np.random.Generator) -> Iterator[tuple[Array, list[Place]]]:
    """New images of clutter, each with the unmirrored places that a finder would have fitted there."""
    finder = replace(finder, mirror=False)
    for _ in range(images):
        image = clutter(rng)
        pyramid = Pyramid.of(image)
        yield image, finder.candidates(pyramid, islice(finder.scan(pyramid, sizes_between(*LURE_SIZES)), LURE_PEAKS))


class _Moments:
    """The mean and covariance of a window's values at some spots, and their (N, D) deviations from the mean."""

    def __init__(self, window: Window, spots: list[Spot]) -> None:
        self.deviations = np.array([window.describe(*spot) for spot in spots])
        self.mean = self.deviations.mean(0)
        self.deviations -= self.mean
        self.covariance = self.deviations.T @ self.deviations / np.float32(len(spots))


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


def _regression(moments: _Moments, targets: Array) -> Array:
    weights = _ridge(moments.covariance, moments.deviations.T @ targets / len(targets), CORRECTION_PENALTY)
    return np.ascontiguousarray(np.column_stack([weights, -weights @ moments.mean]))


def _displaced(
    objects: list[Spot], count: int, deviations: Array, rng: np.random.Generator
) -> tuple[list[Spot], Array]:
    """Spots near the objects, and the (count, 4) corrections that would align them."""
    corrections, spots = (rng.normal(size=(count, 4)) * deviations).astype(np.float32), []
    for i, (x, y, growth, turn) in enumerate(corrections.tolist()):
        scene, middle, factor = objects[i % len(objects)]
        factor /= cmath.exp(complex(growth, turn))
        spots.append(Spot(scene, middle - factor * complex(x, y), factor))
    return spots, corrections


def _anywhere(objects: list[Spot], count: int, rng: np.random.Generator) -> list[Spot]:
    """Spots at any place and angle in the scenes, from a quarter of the object's size to a little over it."""
    areas, spots = [area_of(spot.scene) for spot in objects[:count]], []
    for i, (x, y, size, turn) in enumerate(rng.random((count, 4)).tolist()):
        (scene, _, factor), (first, last) = objects[i % len(areas)], areas[i % len(areas)]
        middle = first + complex(x * (last - first).real, y * (last - first).imag)
        spots.append(Spot(scene, middle, factor * cmath.rect(0.25 * 5**size, math.tau * turn)))
    return spots


def _mine(finder: Finder, objects: list[Spot], drawn: list[Spot]) -> Iterator[tuple[Spot, Spot]]:
    """Spots that a finder likes and that are not the object, as it scans them and after it has aligned them."""
    likely = UNLABELLED * np.median([finder.score(*spot) for spot in objects])
    for i, (scene, middle, factor) in enumerate(objects + drawn):
        first, last = area_of(scene)
        sizes = sizes_between(max(abs(factor) / 3, abs(last - first) / 12), abs(last - first))
        for place in distinct(list(islice(finder.scan(scene, sizes), 2 * MINED_PLACES)))[:MINED_PLACES]:
            [moved] = finder.align(scene, [place])
            part = abs(moved.middle - middle) < 0.3 * abs(factor) and abs(moved.factor) < 0.6 * abs(factor)
            other = moved.score < likely and not same(middle, factor, moved.middle, moved.factor)
            if i >= len(objects) or part or other:
                yield Spot(scene, place.middle, place.factor), Spot(scene, moved.middle, moved.factor)
