"""Learning a finder from the labelled objects, what surrounds them, and drawn clutter."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.types import Array, Box
from aamkit.finding.clutter import clutter
from aamkit.finding.finder import ANGLE_STEP, SIZE_STEP, Finder, Place, area_of, as_places, best_first, sizes_between
from aamkit.finding.window import Window
from aamkit.fitters.protocol import Preset
from aamkit.kernels.finder import distinct, same
from aamkit.shape.model import ShapeModel
from aamkit.shape.procrustes import as_complex, as_points


@dataclass(frozen=True, kw_only=True)
class FinderSettings:
    """How a finder is trained. Counts of windows and images are multiplied by a preset's entry in EFFORTS.

    Attributes:
        coarse_cells: Across the object in the window that is slid, which costs their fourth power,
        coarse_samples: with so many samples across each,
        fine_cells: and in the one that looks closer.
        least_windows: Drawn on the object, and on the background. Large sets get two for each example,
        most_windows: up to this many.
        rounds: Of hard negative mining. Each finds what fools the filter of the round before,
        mined_scenes: in so many scenes
        clutter_images: and drawn images,
        mined_places: at so many places in each.
        least_mined: Fewer such places would teach their own quirks.
        unlabelled: A place that scores this share of what the labelled objects do may be an unlabelled one.
        negative_copies: Displaced copies of each region that is marked as not the object.
        ridge: As a multiple of the mean variance of a window's values.
        near: The scores are taught at this multiple of a scan's error,
        loose: and the correction at this.
        chance_share: The finder's `chance` is this quantile of the best scores
        chance_images: in so many images of clutter.
        clutter_sizes: Clutter is searched between these sizes in pixels,
        clutter_peaks: and this many peaks are aligned in each image.
    """

    coarse_cells: int = 8
    coarse_samples: int = 3
    fine_cells: int = 12
    least_windows: int = 800
    most_windows: int = 2400
    rounds: int = 2
    mined_scenes: int = 20
    clutter_images: int = 10
    mined_places: int = 24
    least_mined: int = 20
    unlabelled: float = 0.7
    negative_copies: int = 16
    ridge: float = 1.0
    near: float = 0.45
    loose: float = 1.4
    chance_share: float = 0.4
    chance_images: int = 8
    clutter_sizes: tuple[float, float] = (40.0, 160.0)
    clutter_peaks: int = 12


SETTINGS = FinderSettings()
EFFORTS = {"fast": 0.4, "accurate": 1.5}
# The deviations of a scanned place from the truth: x and y as shares of the size, log size, and angle.
SCAN_ERROR = 0.35 * np.array([*[1 / SETTINGS.coarse_cells] * 2, math.log(SIZE_STEP), math.radians(ANGLE_STEP)])


class Spot(NamedTuple):
    """A place in a scene."""

    scene: Pyramid
    middle: complex
    factor: complex


def train_finder(
    examples: list[Example],
    shape: ShapeModel,
    rotation: float,
    mirror: bool,
    seed: int,
    preset: Preset = "default",
    negatives: Sequence[tuple[Pyramid, Box]] = (),
) -> Finder:
    """Learn a finder from one example or more.

    Args:
        examples: All on one side. Their scenes may show further objects.
        shape: Trained on them.
        rotation: Degrees either way from the mean shape's angle to search.
        mirror: Whether to search for the mirror image too.
        seed: For everything random.
        preset: How many windows and negatives to learn from.
        negatives: Regions that are not the object.
    """
    rng, effort = np.random.default_rng(seed), EFFORTS.get(preset, 1.0)
    coarse = Window.round(shape.mean, SETTINGS.coarse_cells, SETTINGS.coarse_samples)
    window = Window.round(shape.mean, SETTINGS.fine_cells)
    count = round(effort * min(max(2 * len(examples), SETTINGS.least_windows), SETTINGS.most_windows))
    examples = [examples[i] for i in rng.permutation(len(examples))[:count]]
    objects = [Spot(example.scene, *window.place_of(*shape.pose(example.points))) for example in examples]
    drawn = [
        Spot(Pyramid.of(clutter(rng)), complex(1e9), 80 + 0j) for _ in range(round(effort * SETTINGS.clutter_images))
    ]

    background = _anywhere(objects, count, rng) + _anywhere(drawn, count // 2, rng)
    near, _ = displaced(objects, count, SETTINGS.near * SCAN_ERROR, rng)
    rough, exact = ([_Moments(each, near), _Moments(each, background)] for each in (coarse, window))
    loose, corrections = displaced(objects, 2 * count, SETTINGS.loose * SCAN_ERROR, rng)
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
    marked = [spot for region in negatives for spot in spots_in(finder, *region)]
    scanned = displaced(marked, SETTINGS.negative_copies * len(negatives), SETTINGS.near * SCAN_ERROR, rng)[0]
    aligned = scanned.copy()
    mined = min(round(effort * SETTINGS.mined_scenes), len(objects))
    for turn in range(SETTINGS.rounds):
        upright = replace(finder, rotation=min(rotation, ANGLE_STEP), mirror=False)
        scenes = [objects[(turn * mined + i) % len(objects)] for i in range(mined)]
        for before, after in _mine(upright, scenes, drawn):
            scanned.append(before)
            aligned.append(after)
        if len(aligned) >= SETTINGS.least_mined:
            finder = replace(
                finder,
                rough=_discriminant(*rough, _Moments(coarse, scanned)),
                exact=_discriminant(*exact, _Moments(window, aligned)),
            )
    bests = [
        places[0].score if places else 0.0
        for _, places in false_places(finder, round(effort * SETTINGS.chance_images), rng)
    ]
    return replace(finder, chance=float(np.quantile(bests, SETTINGS.chance_share)))


def spots_in(finder: Finder, pyramid: Pyramid, box: Box) -> list[Spot]:
    """The two aligned places that a finder likes best for an object that fills a box, at any angle that it searches."""
    x, y, outline, rows = box[0] + box[2] / 2, box[1] + box[3] / 2, as_complex(finder.window.outline), []
    for turn in finder.turns:
        size = math.hypot(*box[2:]) / math.hypot(*np.ptp(as_points(outline * turn), axis=0))
        rows += [(0, complex(hand * x, y), size * turn, hand) for hand in finder.hands]
    best = as_places(distinct(best_first(finder.aligned(pyramid, np.array(rows)))))[:2]
    return [Spot(pyramid.mirrored() if place.mirrored else pyramid, place.middle, place.factor) for place in best]


def false_places(finder: Finder, images: int, rng: np.random.Generator) -> Iterator[tuple[Array, list[Place]]]:
    """New images of clutter, each with the unmirrored places that a finder would have fitted there."""
    finder = replace(finder, mirror=False)
    for _ in range(images):
        image = clutter(rng)
        pyramid = Pyramid.of(image)
        peaks = finder.scan(pyramid, sizes_between(*SETTINGS.clutter_sizes))
        yield image, finder.candidates(pyramid, peaks[: SETTINGS.clutter_peaks])


class _Moments:
    """The mean and covariance of a window's values at some spots, and their (N, D) deviations from the mean."""

    def __init__(self, window: Window, spots: list[Spot]) -> None:
        self.deviations = np.array([window.describe(*spot) for spot in spots])
        self.mean = self.deviations.mean(0)
        self.deviations -= self.mean
        self.covariance = self.deviations.T @ self.deviations / np.float32(len(spots))


def _ridge(covariance: Array, targets: Array) -> Array:
    steadied = covariance.copy()
    steadied[np.diag_indices_from(steadied)] += SETTINGS.ridge * covariance.diagonal().mean() + 1e-6
    return cv2.solve(steadied, targets.astype(np.float32).reshape(len(covariance), -1), flags=cv2.DECOMP_CHOLESKY)[1].T


def _discriminant(on: _Moments, off: _Moments, *hard: _Moments) -> Array:
    """Fisher's discriminant, scaled to give 1 for the mean of `on` and 0 for that of `off`."""
    others = (off, *hard)
    mean = np.mean([each.mean for each in others], 0)
    covariance = sum(each.covariance + np.outer(each.mean - mean, each.mean - mean) for each in others) / len(others)
    weights = _ridge((on.covariance + covariance) / 2, on.mean - mean)[0]
    weights /= max(weights @ (on.mean - off.mean), 1e-6)
    return np.append(weights, -weights @ off.mean)


def _regression(moments: _Moments, targets: Array) -> Array:
    weights = _ridge(moments.covariance, moments.deviations.T @ targets / len(targets))
    return np.ascontiguousarray(np.column_stack([weights, -weights @ moments.mean]))


def displaced(objects: list[Spot], count: int, deviations: Array, rng: np.random.Generator) -> tuple[list[Spot], Array]:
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
    likely = SETTINGS.unlabelled * np.median([finder.score(*spot) for spot in objects])
    for i, (scene, middle, factor) in enumerate(objects + drawn):
        first, last = area_of(scene)
        sizes = sizes_between(max(abs(factor) / 3, abs(last - first) / 12), abs(last - first))
        peaks = distinct(finder.scan(scene, sizes)[: 2 * SETTINGS.mined_places])[: SETTINGS.mined_places]
        for place, moved in zip(as_places(peaks), as_places(finder.aligned(scene, peaks)), strict=True):
            part = abs(moved.middle - middle) < 0.3 * abs(factor) and abs(moved.factor) < 0.6 * abs(factor)
            other = moved.score < likely and not same(middle, factor, moved.middle, moved.factor)
            if i >= len(objects) or part or other:
                yield Spot(scene, place.middle, place.factor), Spot(scene, moved.middle, moved.factor)
