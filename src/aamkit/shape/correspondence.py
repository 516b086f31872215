"""Landmarks from polygons: points round each outline that mean the same place in every image.

Outlines are sampled evenly and held as complex numbers. Each is given the start that best matches the mean outline,
and then stretched along its length until its corners meet the mean's.
"""

import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment

from aamkit.core.curves import along
from aamkit.core.errors import AamkitWarning, LabelError, OptionError
from aamkit.core.labels import Labels, listed, numbered_names
from aamkit.core.limits import check_points
from aamkit.core.types import Array

LEAST_POINTS = 3


@dataclass(frozen=True, kw_only=True)
class MatchingSettings:
    """How outlines are brought into correspondence.

    Attributes:
        samples: Evenly spaced points on which each outline is matched.
        rounds: Times that the mean outline is estimated anew.
        turning_gain: Outlines are turned to match only if that leaves under this share of the mismatch. An upright
            oval fits its mean upside down as well, and must not be given the opposite start.
        slide: The most samples by which a point may slide along its outline.
        direction_cost: The cost of unlike tangents, beside the squared distance between outlines of unit radius.
        stretch_cost: The cost of sliding one sample further than the point before.
        smoothing: In samples. Evens out pixel steps in directions, and whole-sample steps in the sliding.
        bend_share: Of the landmarks, those placed by how sharply the outline bends. The rest are placed by length.
    """

    samples: int = 256
    rounds: int = 3
    turning_gain: float = 0.5
    slide: int = 32
    direction_cost: float = 0.05
    stretch_cost: float = 0.01
    smoothing: float = 2.0
    bend_share: float = 0.3


MATCHING = MatchingSettings()

Parts = list[tuple[str, Array]]


def corresponding_outlines(labels: Labels, count: int) -> Labels:
    """Labels with `count` landmarks in all, on closed outlines, from labels that have `extra["polygons"]`.

    An object with other parts or holes than most is named in a warning, and left without points.
    """
    check_points(len(labels), count)
    objects = [
        [(name, _sampled(ring)) for name, ring in label.extra.get("polygons", ()) if _area(ring)] for label in labels
    ]
    kinds = [tuple(sorted(name for name, _ in parts)) for parts in objects]
    if not any(kinds):
        raise LabelError("there are no masks or polygons with any area here: check the input")
    [(usual, _)] = Counter(filter(None, kinds)).most_common(1)
    if count < LEAST_POINTS * len(usual):
        raise OptionError(f"{count} points are too few: give at least {LEAST_POINTS} for each of {len(usual)} outlines")
    if odd := [i for i, kind in enumerate(kinds) if kind != usual]:
        names = (f"{labels[i].extra.get('mask', labels.titles[i])} ({_described(kinds[i])})" for i in odd)
        message = f"left without points, since most have {_described(usual)}: {listed(names, 20)}"
        warnings.warn(message, AamkitWarning, stacklevel=2)

    chosen = [i for i, kind in enumerate(kinds) if kind == usual]
    rings = _matched_parts([objects[i] for i in chosen])
    lengths = np.abs(np.diff(rings, axis=2)).sum(axis=(0, 2))
    spare = np.round((count - LEAST_POINTS * len(usual)) * lengths.cumsum() / lengths.sum()).astype(int)
    stops = spare + LEAST_POINTS * np.arange(1, len(usual) + 1)
    points = np.full((len(labels), count, 2), np.nan)
    edges = []
    for part, (start, stop) in enumerate(zip([0, *stops[:-1].tolist()], stops.tolist(), strict=True)):
        points[chosen, start:stop] = _landmarks(rings[:, part], stop - start)
        edges += [(i, i + 1 if i + 1 < stop else start) for i in range(start, stop)]
    items = tuple(replace(label, points=shape, extra={}) for label, shape in zip(labels, points.round(3), strict=True))
    return Labels(items, numbered_names(count), tuple(edges))


def _described(kind: tuple[str, ...]) -> str:
    return ", ".join(f"{uses} x {name}" for name, uses in Counter(kind).items()) or "nothing"


def _area(ring: Array) -> float:
    """Twice the signed area, positive if clockwise on the screen; 0 for a ring with missing corners."""
    x, y = ring.T
    return float(np.nan_to_num(x @ np.roll(y, -1) - y @ np.roll(x, -1), posinf=0, neginf=0))


def _sampled(ring: Array) -> Array:
    """(samples,) complex, evenly spaced and clockwise from the highest corner."""
    ring = ring if _area(ring) > 0 else ring[::-1]
    return np.asarray(
        along(np.roll(ring, -ring[:, 1].argmin(), axis=0), np.arange(MATCHING.samples) / MATCHING.samples) @ (1, 1j)
    )


def _normalised(rings: Array) -> Array:
    centred = rings - rings.mean(axis=-1, keepdims=True)
    return np.asarray(centred / centred.std(axis=-1, keepdims=True))


def _matched_parts(objects: list[Parts]) -> Array:
    """(N, parts, samples): each object's parts in one order, matched by class, then by place and size."""
    rings = np.array([[ring for _, ring in parts] for parts in objects])
    names = np.array([[name for name, _ in parts] for parts in objects])
    whole = _normalised(rings.reshape(len(rings), -1)).reshape(rings.shape)
    places, sizes = whole.mean(axis=2), np.log(whole.std(axis=2))
    first = np.lexsort((places[0].real, names[0]))
    for index, parts in enumerate(rings):
        costs = np.abs(places[0, first, None] - places[index]) ** 2 + (sizes[0, first, None] - sizes[index]) ** 2
        parts[:] = parts[linear_sum_assignment(np.where(names[0, first, None] == names[index], costs, np.inf))[1]]
    return rings


def _landmarks(rings: Array, count: int) -> Array:
    """(N, count, 2) corresponding points on (N, samples) outlines."""
    shapes = _normalised(rings)
    upright, turned = _registered(shapes, turn=False), _registered(shapes, turn=True)
    starts, aligned = (
        turned if turned[1].var(axis=0).mean() < MATCHING.turning_gain * upright[1].var(axis=0).mean() else upright
    )
    steps = np.arange(MATCHING.samples)
    places = np.tile(steps.astype(float), (len(rings), 1))
    for _ in range(MATCHING.rounds):
        matched = _at(aligned, places)
        mean = matched.mean(axis=0)
        slides = _slides(_affinely_fitted(aligned, matched, mean), mean)
        places = steps + gaussian_filter1d(slides, MATCHING.smoothing, axis=1, mode="wrap")
    chosen = _spread(_at(aligned, places).mean(axis=0), count)
    points = _at(rings, starts[:, None] + chosen + _at(places - steps, np.tile(chosen, (len(rings), 1))))
    return np.stack([points.real, points.imag], axis=-1)


def _at(rings: Array, places: Array) -> Array:
    """Each periodic row at its own fractional indices."""
    below, share = np.divmod(places, 1)
    first, second = (
        np.take_along_axis(rings, (below.astype(int) + step) % MATCHING.samples, axis=1) for step in (0, 1)
    )
    return np.asarray(first + share * (second - first))


def _registered(shapes: Array, turn: bool) -> tuple[Array, Array]:
    """Each outline's best start, and the outlines from there on, turned to the mean's angle if `turn` is set."""
    spectra, mean = np.fft.fft(shapes), shapes[0]
    for _ in range(MATCHING.rounds):
        agreement = np.fft.ifft(spectra * np.fft.fft(mean).conj())
        starts = (np.abs(agreement) if turn else agreement.real).argmax(axis=1)
        aligned = _at(shapes, starts[:, None] + np.arange(MATCHING.samples))
        if turn:
            aligned = aligned * np.exp(-1j * np.angle(np.take_along_axis(agreement, starts[:, None], axis=1)))
        mean = aligned.mean(axis=0)
    return starts, aligned


def _affinely_fitted(shapes: Array, matched: Array, mean: Array) -> Array:
    """The shapes under the affine maps that best take their matched points to the mean's."""
    basis, matched_basis = (np.stack([z.real, z.imag, np.ones(z.shape)], axis=-1) for z in (shapes, matched))
    return np.asarray(np.einsum("nsk,nk->ns", basis, np.linalg.pinv(matched_basis) @ mean))


def _directions(rings: Array) -> Array:
    return np.asarray(np.exp(1j * np.angle(gaussian_filter1d(rings, MATCHING.smoothing, order=1, mode="wrap"))))


def _slides(shapes: Array, mean: Array) -> Array:
    """(N, samples): how many samples further on each outline meets each of the mean's points.

    Dynamic programming, in which the slide changes by at most one a sample. It runs round twice, and the middle lap
    is kept, so that the two ends agree.
    """
    offsets, rows = np.arange(-MATCHING.slide, MATCHING.slide + 1), np.arange(len(shapes))
    directions, mean_directions = _directions(shapes), _directions(mean)
    totals, choices = np.zeros((len(shapes), len(offsets))), []
    for step in np.arange(-MATCHING.samples // 2, MATCHING.samples + MATCHING.samples // 2) % MATCHING.samples:
        padded = np.pad(totals + MATCHING.stretch_cost, ((0, 0), (1, 1)), constant_values=np.inf)
        options, near = np.stack([padded[:, :-2], totals, padded[:, 2:]]), (step + offsets) % MATCHING.samples
        choices.append(options.argmin(axis=0).astype(np.int8))
        totals = options.min(axis=0) + np.abs(shapes[:, near] - mean[step]) ** 2
        totals += MATCHING.direction_cost * np.abs(directions[:, near] - mean_directions[step]) ** 2
    path = [totals.argmin(axis=1)]
    for choice in choices[:0:-1]:
        path.append(path[-1] + choice[rows, path[-1]] - 1)
    return np.asarray(offsets[np.array(path[::-1][MATCHING.samples // 2 : -MATCHING.samples // 2]).T], float)


def _spread(mean: Array, count: int) -> Array:
    """Fractional indices of points round the mean outline, closer where it bends, from its sharpest corner on."""
    directions = _directions(mean)
    bends, lengths = np.abs(np.angle(np.roll(directions, -1) / directions)), np.abs(np.roll(mean, -1) - mean)
    nearby = gaussian_filter1d(
        bends, MATCHING.samples / count, mode="wrap"
    )  # Or several points would crowd into one sharp tip.
    weights = np.append(
        0, (MATCHING.bend_share * nearby / nearby.sum() + (1 - MATCHING.bend_share) * lengths / lengths.sum()).cumsum()
    )
    shares = (weights[bends.argmax() : bends.argmax() + 2].mean() + np.arange(count) / count) % 1
    return np.asarray(np.interp(shares, weights, np.arange(MATCHING.samples + 1)))
