"""Choosing between the readings that a label file leaves open, by looking at its images."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.errors import AamkitWarning
from aamkit.core.labels import Labels
from aamkit.core.types import Array
from aamkit.io.images import load_image
from aamkit.io.labels import other_readings
from aamkit.shape.procrustes import as_points, bounding_box
from aamkit.training.crops import scene_of
from aamkit.training.templates import Templates


@dataclass(frozen=True, kw_only=True)
class ReadingSettings:
    """A reading scores the likeness of its labels to each other, plus `contrast` times the logarithm of their contrast.

    Attributes:
        changed: The most labels to look at that differ between two readings,
        unchanged: and that do not.
        contrast: Frames of a still scene are alike under any reading, but only the right one lies on something.
        margin: What another reading must gain. On eleven real sets the right one led by 0.2 or more.
    """

    changed: int = 8
    unchanged: int = 4
    contrast: float = 0.1
    margin: float = 0.08


SETTINGS = ReadingSettings()


def as_images_show(labels: Labels) -> Labels:
    """The labels under the reading that agrees with their images, with a warning if it is not the usual one.

    A plain table does not say whether y points up, nor a TPS file whether a JPEG's EXIF rotation was applied. Under the
    right reading, each landmark looks alike in all the images. It takes two labels to tell. `train` calls this.

    Example:
        >>> aamkit.as_images_show(labels) is labels
        True
    """
    gains = {how: (_gain(labels, other), other) for how, other in other_readings(labels).items()}
    given, settled = labels, np.zeros(len(labels), bool)
    for how, (gain, other) in sorted(gains.items(), key=lambda entry: -entry[1][0]):
        changed = _differ(given, other)
        if gain > SETTINGS.margin and not (changed & settled).any():
            message = f"{changed.sum():,} labels lie on their objects only when read {how}, so they are read that way"
            warnings.warn(message, AamkitWarning, stacklevel=2)
            items = (new if differs else old for old, new, differs in zip(labels, other, changed, strict=True))
            labels, settled = replace(labels, items=tuple(items)), settled | changed
    return labels


def _differ(labels: Labels, other: Labels) -> Array:
    return np.asarray((abs(labels.points - other.points) > 0.5).any((1, 2)))


def _gain(labels: Labels, other: Labels) -> float:
    """By how much another reading of the labels scores higher."""
    usable, differ = (
        np.array([max(bounding_box(label.points)[2:]) > 0 for label in labels], bool),
        _differ(labels, other),
    )
    changed, same = _some(usable & differ, SETTINGS.changed), _some(usable & ~differ, SETTINGS.unchanged)
    if not changed or len(changed + same) < 2:
        return 0.0
    shapes = np.array([[each[i].points for i in changed + same] for each in (labels, other)])
    shapes = shapes[:, :, np.isfinite(shapes).all((0, 3)).any(0)]
    # One pyramid for both readings, as fine as the smaller object needs.
    boxes = [min(map(bounding_box, pair), key=lambda box: max(box[2:])) for pair in shapes.swapaxes(0, 1)]
    scenes = [scene_of(load_image(labels[i].image), box) for i, box in zip(changed + same, boxes, strict=True)]
    before, after = (_score(scenes, each, len(changed)) for each in shapes)
    return after - before


def _some(chosen: Array, most: int) -> list[int]:
    indices = np.flatnonzero(chosen)
    return list(indices[:: math.ceil(len(indices) / most) or 1].tolist())


def _score(scenes: list[Pyramid], shapes: Array, count: int) -> float:
    """The score of the first so many shapes."""
    axis, contrasts = np.linspace(-0.06, 0.06, 7), []
    for scene, points in zip(scenes[:count], shapes, strict=False):
        size, known = max(bounding_box(points)[2:]), points[~np.isnan(points[:, 0]), None]
        greys = scene.sample(known + size * as_points((axis + 1j * axis[:, None]).ravel()), size * (axis[1] - axis[0]))
        contrasts.append(math.log(greys.std(1).mean() + 0.1))
    return float(Templates(scenes, shapes).likeness[:count].mean() + SETTINGS.contrast * np.mean(contrasts))
