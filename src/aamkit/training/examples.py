"""Turning labels into examples: cropped, shrunk, of one hand, and doubled by reflection if the object allows."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import MARGIN, Pyramid
from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels
from aamkit.core.threads import in_threads
from aamkit.core.types import Array
from aamkit.io.images import load_image
from aamkit.kernels.pyramid import LEAST_STEP
from aamkit.shape.model import ShapeModel
from aamkit.shape.procrustes import as_points, bounding_box
from aamkit.shape.symmetry import pairings

# No fitter samples more finely than this share of the object's size.
FINEST_STEP = 1 / 400
# All the examples' pyramids together stay within this many bytes, by leaving out fine levels if need be.
MEMORY = 900e6
# A scene shows its object about this many pixels across, unless that makes the image's side longer than the second.
SCENE_OBJECT, SCENE_SIDE = 96, 1000
# Only so many examples keep their whole scene; the others have just their surroundings.
MOST_SCENES = 300
# An object is symmetric if the detail of its mean picture correlates this well with that of its reflections.
SYMMETRIC_LOOK = 0.75
LOOK_SIDE = 40


def load_examples(
    labels: Labels,
    shapes: Array,
    flips: Array,
    groups: Array,
    colour: bool,
    jobs: int,
    progress: Callable[[float], None],
) -> list[Example]:
    """An example for each label, whose whole `shapes` (N, L, 2) already have x negated where `flips` (N,) says."""
    planes = 4 if colour else 1
    side = math.sqrt(MEMORY / (len(labels) * planes * 4 / 3))
    finest = max(FINEST_STEP, (1 + 2 * MARGIN) * 2 * LEAST_STEP / side)

    def load(indices: Sequence[int]) -> list[Example]:
        image, examples = load_image(labels[indices[0]].image), []
        for i in indices:
            points = shapes[i] * (-1 if flips[i] else 1, 1)
            _check_placement(labels, i, image)
            box = bounding_box(points)
            pyramid = scene = Pyramid.of(image, box, finest * max(box[2:]), colour)
            if not i % math.ceil(len(labels) / MOST_SCENES):
                scene = Pyramid.of(image, None, max(max(box[2:]) / SCENE_OBJECT, max(image.shape) / SCENE_SIDE))
            example = Example(pyramid, scene, points, labels[i].present, i, int(groups[i]))
            examples.append(example.mirrored() if flips[i] else example)
        return examples

    position = {id(label): i for i, label in enumerate(labels)}
    images = [[position[id(label)] for label in objects] for objects in labels.by_image().values()]
    examples: list[Example] = []
    for loaded in in_threads(load, images, jobs):
        examples += loaded
        progress(len(examples) / len(labels))
    return sorted(examples, key=lambda example: example.index)


def _check_placement(labels: Labels, index: int, image: Array) -> None:
    label, size = labels[index], image.shape[1::-1]
    if label.size and label.size != size:
        raise LabelError(
            f"{labels.titles[index]} is {size[0]} x {size[1]} pixels upright, but its labels say {label.size[0]} x "
            f"{label.size[1]}: it was turned or resized after labelling; use the image that was labelled"
        )
    if not ((label.points > -1) & (label.points < size)).all(1).any():
        raise LabelError(
            f"no point of {labels.titles[index]} lies within its {size[0]} x {size[1]} pixels: "
            "check that this is the image that was labelled, and that the coordinates are pixels"
        )


def symmetric_partners(examples: Sequence[Example], shape: ShapeModel) -> Array | None:
    """Each landmark's counterpart, if both the shape and the look of the object are symmetric."""
    some = examples[:: len(examples) // 100 + 1]
    for partners in pairings(shape.mean):
        looks = _mean_look(some, shape), _mean_look([example.mirrored(partners) for example in some], shape)
        if np.vdot(*looks) > SYMMETRIC_LOOK * np.linalg.norm(looks[0]) * np.linalg.norm(looks[1]):
            return partners
    return None


def _mean_look(examples: Sequence[Example], shape: ShapeModel) -> Array:
    """The detail of the mean picture of examples that are brought to one pose."""
    axis = np.linspace(-0.6, 0.6, LOOK_SIDE)
    grid, total = axis + 1j * axis[:, None], np.zeros((LOOK_SIDE, LOOK_SIDE), np.float32)
    for example in examples:
        factor, shift = shape.pose(example.points)
        total += example.pyramid.sample(as_points(grid * factor + shift), abs(factor) * (axis[1] - axis[0]))
    return np.asarray(total - cv2.GaussianBlur(total, (0, 0), LOOK_SIDE / 12))
