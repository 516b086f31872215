"""Teaching the verifier the particular things that it takes for the object.

Its signs say how good a fit is in general. They pass a chest radiograph's mirror image, a mouse fitted back to front,
or a hindwing for a forewing. For each such kind, a linear discriminant on the finder's window tells it from the labels.
"""

import cmath
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.model import thinned
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.fit import REFLECT
from aamkit.core.threads import in_threads
from aamkit.core.types import Array
from aamkit.finding.finder import Place, area_of, sizes_between
from aamkit.finding.learning import SCAN_ERROR, Spot, displaced, spots_in
from aamkit.finding.uncertainty import side_of
from aamkit.finding.window import Window
from aamkit.model import Model
from aamkit.shape.symmetry import pairings
from aamkit.training.examples import Dataset


@dataclass(frozen=True, kw_only=True)
class LookalikeSettings:
    """Which look-alikes are learned, and how strictly they are rejected.

    Attributes:
        tried: Examples on which each kind is looked for.
        fooled: A kind is learned if fits on it reach this confidence
        least_fooled: this many times.
        peaks: Of a scan, that are aligned in a scene,
        fits: and fitted.
        unlike: Another find is no object if the finder scores it under this share of the labelled one's.
        windows: On the object, and on a kind of look-alike. They are displaced
        jitter: by this share of a scan's error.
        ridge: As a multiple of the mean squared length of a window's deviation.
        deviations: The boundary stays this many deviations under the scores of objects that were held out.
        usual_odds: The log odds of a typical object.
    """

    tried: int = 24
    fooled: float = 0.3
    least_fooled: int = 2
    peaks: int = 24
    fits: int = 4
    unlike: float = 0.7
    windows: int = 150
    jitter: float = 0.3
    ridge: float = 1.0
    deviations: float = 3.0
    usual_odds: float = 10.0


SETTINGS = LookalikeSettings()


def with_lookalikes(model: Model, data: Dataset, seed: int, jobs: int) -> Model:
    """The model with a verifier that rejects the labels' negatives and, if it is calibrated, whatever else fools it."""
    marked = [spot for region in data.negatives for spot in spots_in(model.finder, *region)]
    kinds = [marked + [_fitted(model, spot)[0] for spot in marked]] if marked else []
    if model.verifier.calibrated:
        some = thinned(data.examples, SETTINGS.tried)
        kinds += _fooling(model, [_turned(model, example) for example in some], jobs)
        if data.partners is None and not pairings(model.shape.mean):
            kinds += _fooling(model, [_mirrored(model, example) for example in some], jobs)
        others = in_threads(partial(_other_things, model, data), _with_room(model, data), jobs)
        kinds += _fooling(model, [spot for spots in others for spot in spots], jobs)
    if not kinds:
        return model
    examples, rng = thinned(data.doubled(data.examples), SETTINGS.windows), np.random.default_rng(seed)
    objects, groups = [_spot(model, each.pyramid, each.points) for each in examples], [each.group for each in examples]
    maps = [_discriminant(model.finder.window, objects, np.array(groups), kind, rng) for kind in kinds]
    return replace(model, verifier=replace(model.verifier, lookalikes=np.array(maps, np.float32)))


def _spot(model: Model, pyramid: Pyramid, points: Array) -> Spot:
    return Spot(pyramid, *model.finder.window.place_of(*model.shape.pose(points)))


def _fitted(model: Model, spot: Spot) -> tuple[Spot, float]:
    """Where a fit from a spot ends, and its confidence."""
    estimate = model.refine(spot.scene, model.finder.window.points(spot.middle, spot.factor))
    verdict = model.verifier.assess(model.shape, model.appearance, spot.scene, estimate)
    return _spot(model, spot.scene, estimate.points), verdict.confidence


def _fooling(model: Model, spots: list[Spot], jobs: int) -> list[list[Spot]]:
    """Where fits from these spots end, as one kind of look-alike; or no kind, if the verifier rejects them anyway.

    A fit that turns back by a quarter of a circle or more has found the object itself.
    """
    fits = zip(spots, in_threads(partial(_fitted, model), spots, jobs), strict=True)
    ends = [(end, confidence) for start, (end, confidence) in fits if (end.factor / start.factor).real > 0]
    fooled = sum(confidence > SETTINGS.fooled for _, confidence in ends) >= SETTINGS.least_fooled
    return [[end for end, _ in ends]] * fooled


def _turned(model: Model, example: Example) -> Spot:
    """The object, back to front."""
    scene, middle, factor = _spot(model, example.pyramid, example.points)
    return Spot(scene, middle, -factor)


def _mirrored(model: Model, example: Example) -> Spot:
    """The object's mirror image, at the angle at which it looks most like the object."""
    scene, middle, factor = _spot(model, example.pyramid, example.points)
    places = [Place(0.0, -middle.conjugate(), factor * cmath.rect(1, k * math.tau / 12), True) for k in range(12)]
    best = max(model.finder.align(scene, places, 1), key=lambda place: place.score)
    return Spot(scene.mirrored(), best.middle, best.factor)


def _with_room(model: Model, data: Dataset) -> list[list[Example]]:
    """The examples of each of some images that are large enough to show something else."""
    position = {id(label): i for i, label in enumerate(data.labels)}
    images = [[data.examples[position[id(label)]] for label in each] for each in data.labels.by_image().values()]
    roomy = []
    for first, *others in images:
        extent = np.subtract(*area_of(first.scene))
        if first.scene.pixels is not first.pyramid.pixels and abs(extent) > 2.5 * model.shape.size(first.points):
            roomy.append([first, *others])
    return roomy[:: math.ceil(len(roomy) / SETTINGS.tried) or 1]


def _other_things(model: Model, data: Dataset, examples: list[Example]) -> list[Spot]:
    """The places in an image that the finder likes, but much less than the labelled objects."""
    finder, scene = model.finder, examples[0].scene
    hands = [REFLECT if side_of(each.scene) != side_of(scene) else 1 for each in examples]
    labelled = [_spot(model, scene, each.points * hand).middle for each, hand in zip(examples, hands, strict=True)]
    _, middle, factor = _spot(model, scene, examples[0].points)
    peaks = finder.scan(scene, sizes_between(0.55 * abs(factor), 1.3 * abs(factor)))
    places = [
        place
        for place in finder.candidates(scene, peaks[: SETTINGS.peaks])
        if min(abs(np.subtract(labelled, -place.middle.conjugate() if place.mirrored else place.middle)))
        > abs(factor) / 2
        and place.score < SETTINGS.unlike * finder.score(scene, middle, factor)
    ]
    return [Spot(scene.mirrored() if p.mirrored else scene, p.middle, p.factor) for p in places[: SETTINGS.fits]]


def _discriminant(
    window: Window, objects: list[Spot], groups: Array, others: list[Spot], rng: np.random.Generator
) -> Array:
    """(D + 1,) the log odds of the object against others: ridge regression on +1 and -1, solved in its dual form."""
    count = SETTINGS.windows
    spots = [
        spot for each in (objects, others) for spot in displaced(each, count, SETTINGS.jitter * SCAN_ERROR, rng)[0]
    ]
    values, signs = np.array([window.describe(*spot) for spot in spots], float), np.repeat([1.0, -1.0], count)
    middle = values.mean(0)
    gram = (values - middle) @ (values - middle).T
    inverse = np.linalg.inv(gram + (SETTINGS.ridge * gram.diagonal().mean() + 1e-6) * np.eye(len(gram)))
    dual, groups = inverse @ signs, np.resize(groups, count)

    # What each group of objects would score if it had been left out follows from the same inverse.
    parts = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    parts = parts if len(parts) > 1 else list(np.arange(count)[:, None])
    held = np.concatenate([1 - np.linalg.solve(inverse[np.ix_(part, part)], dual[part]) for part in parts])
    boundary = min(held.mean() - SETTINGS.deviations * held.std(), (held.mean() - 1) / 2)
    weights = dual @ (values - middle)
    gain = SETTINGS.usual_odds / max(held.mean() - boundary, 1e-3)
    return np.append(gain * weights, -gain * (weights @ middle + boundary))
