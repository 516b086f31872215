"""Finding the labels that are wrong as a whole, before anything is learned from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.fit import REFLECT
from aamkit.core.summary import Mistake, Suspect
from aamkit.core.types import Array
from aamkit.shape.procrustes import align, as_points, bounding_box
from aamkit.shape.symmetry import misfit
from aamkit.training.templates import Templates


@dataclass(frozen=True, kw_only=True)
class ScreeningSettings:
    """A label is wrong if its image is unlike the others' under it, and a corrected copy of it does far better.

    Attributes:
        least_labels: Fewer do not show what is usual.
        deviations: A label is tested if its likeness is this many robust deviations under the median,
        shortfall: and this share of the median under it.
        gain: The share of the median likeness that a correction must add.
        restored: The share of the median likeness that it must reach.
        nothing: Only a label under this share of it may be corrected onto another part of the image.
        least_move: How far it must move the typical point, as a share of the object's size.
        reach: Shifts are tried up to this share of the size,
        stride: at this spacing.
        reordered: A label is also wrong if another order of its points leaves this share of its distance from the mean
            shape, and suits the image better. On a dense outline, a step along it hardly shows in the image alone.
        scrambled: With no such correction, a label is wrong if its typical point is this many times farther from the
            mean shape than in nine labels of ten.
    """

    least_labels: int = 5
    deviations: float = 1.5
    shortfall: float = 0.15
    gain: float = 0.2
    restored: float = 0.75
    nothing: float = 0.5
    least_move: float = 0.06
    reach: float = 0.45
    stride: float = 0.045
    reordered: float = 0.75
    scrambled: float = 4.0


SETTINGS = ScreeningSettings()


def wrong_labels(
    templates: Templates, shapes: Array, sizes: Array, scene_of: Callable[[int], Pyramid]
) -> list[Suspect]:
    """The labels that do not lie on their objects.

    An unusual image is not enough: a hard example is kept unless some correction of its label fits much better.

    Args:
        templates: Made from the labels.
        shapes: (N, L, 2) the labels' points.
        sizes: (N, 2) the width and height of their images.
        scene_of: Gives the whole image of a label.
    """
    if len(shapes) < SETTINGS.least_labels:
        return []
    usual = float(np.median(templates.likeness))
    deviation = 1.48 * np.median(abs(templates.likeness - usual))
    least = usual - max(SETTINGS.deviations * deviation, SETTINGS.shortfall * usual)
    misfits = np.minimum(*(_typical_gap(align(shapes * side, templates.mean), templates.mean) for side in (1, REFLECT)))
    scrambled = misfits > max(SETTINGS.scrambled * np.quantile(misfits, 0.9, method="lower"), SETTINGS.least_move)
    wrong = list(_out_of_order(templates, shapes, scene_of))
    for i in np.setdiff1d(np.flatnonzero(templates.likeness < least), [each.index for each in wrong]).tolist():
        points, scene, size = shapes[i], scene_of(i), max(bounding_box(shapes[i])[2:])
        if (own := templates.score(i, scene, points[None])[0]) >= least:
            continue
        mistakes, corrected = zip(*_corrections(shapes, i, sizes[i], size), strict=True)
        moves = _typical_gap(np.array(corrected), points)
        scores = templates.score(i, scene, np.array(corrected))
        if own > SETTINGS.nothing * usual:
            # Something like the object is here, so a better one elsewhere in the image is just another.
            away = np.linalg.norm(_middle(np.array(corrected)) - _middle(points), axis=1) > size / 2
            scores[away] = 0
        best = int(scores.argmax())
        move = float(moves[best])
        mended = scores[best] > max(own + SETTINGS.gain * usual, SETTINGS.restored * usual)
        if mended and move > SETTINGS.least_move * size:
            wrong.append(Suspect(i, _placed(points), mistakes[best], move))
        elif scrambled[i]:
            wrong.append(Suspect(i, _placed(points), "order", float(misfits[i] * size)))
    return sorted(wrong, key=lambda suspect: suspect.index)


def _out_of_order(templates: Templates, shapes: Array, scene_of: Callable[[int], Pyramid]) -> Iterator[Suspect]:
    """The labels whose shape is unusual until their points are taken backwards, or one step on or back."""
    orders = np.stack([shapes, shapes[:, ::-1], np.roll(shapes, 1, 1), np.roll(shapes, -1, 1)], 1)
    misfits = np.fmin(*(misfit(orders * side, templates.mean) for side in (1, REFLECT)))
    usual = np.maximum(misfits.min(1), np.quantile(misfits[:, 0], 0.75))
    for i in np.flatnonzero(usual < SETTINGS.reordered * misfits[:, 0]).tolist():
        both = orders[i, [0, misfits[i].argmin()]]
        own, corrected = templates.score(i, scene_of(i), both)
        if corrected > own:
            yield Suspect(i, _placed(shapes[i]), "order", float(_typical_gap(*both)))


def _corrections(shapes: Array, index: int, image_size: Array, size: float) -> Iterator[tuple[Mistake, Array]]:
    """What a label would be if each known mistake were undone."""
    points = shapes[index]
    for side in ((1, -1), (-1, 1), (-1, -1)):
        yield "flipped", np.where(np.less(side, 0), image_size - 1 - points, points)
    yield "flipped", points[:, ::-1]
    for order in (points[::-1], np.roll(points, 1, 0), np.roll(points, -1, 0)):
        yield "order", order
    for neighbour in (index - 1, (index + 1) % len(shapes)):
        yield "shifted", shapes[neighbour]
    for scale in 2 ** np.linspace(-2, 2, 97):
        yield "scaled", points * scale
    steps = np.arange(-SETTINGS.reach, SETTINGS.reach + 1e-9, SETTINGS.stride)
    for shift in as_points((steps + 1j * steps[:, None]).ravel()):
        yield "shifted", points + size * shift


def _typical_gap(shapes: Array, other: Array) -> Array:
    """The median distance between the points that (..., L, 2) shapes share; infinite if they share none."""
    gaps = np.sort(np.linalg.norm(shapes - other, axis=-1))  # NaN sorts last.
    middle = np.isfinite(gaps).sum(-1, keepdims=True) // 2
    return np.asarray(np.nan_to_num(np.take_along_axis(gaps, middle, -1)[..., 0], nan=np.inf))


def _middle(shapes: Array) -> Array:
    return np.asarray(np.nanmean(shapes, -2))


def _placed(points: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(~np.isnan(points[:, 0])).tolist())
