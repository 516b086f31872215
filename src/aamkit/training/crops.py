"""Reading the labelled images, cropped and shrunk so that memory does not grow with their size."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from aamkit.appearance.pyramid import MARGIN, Pyramid
from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels
from aamkit.core.pixels import Mix
from aamkit.core.threads import in_threads
from aamkit.core.types import Array, Box
from aamkit.io.images import load_image
from aamkit.kernels.pyramid import LEAST_STEP
from aamkit.shape.procrustes import bounding_box
from aamkit.training.colour import colour_patches


@dataclass(frozen=True, kw_only=True)
class CropSettings:
    """How much of the images is kept.

    Attributes:
        finest_step: No fitter samples more finely than this share of the object's size.
        memory: All the crops together stay within this many bytes, by leaving out fine levels if need be.
        scene_object: A scene shows its object about this many pixels across,
        scene_side: unless that makes its side longer than this.
        most_scenes: Only so many labels keep their whole scene.
    """

    finest_step: float = 1 / 400
    memory: float = 2e9
    scene_object: int = 96
    scene_side: int = 1000
    most_scenes: int = 300


SETTINGS = CropSettings()


class Crop(NamedTuple):
    """An object with its surroundings; its whole image shrunk, or else the same; that image's width and height; and
    the colours round its landmarks, if it has any."""

    pyramid: Pyramid
    scene: Pyramid
    size: tuple[int, int]
    colours: Array | None


def load_crops(
    labels: Labels,
    shapes: Array,
    axes: Array,
    colour: bool,
    mix: Mix | None,
    jobs: int,
    report: Callable[[float], None],
) -> list[Crop]:
    """A crop for each label, round its whole shape in (N, L, 2) `shapes`. Each image is read once.

    `axes` (N, 2, 2) are as for `colour_patches`, and `colour` and `mix` as for `Pyramid.of`.
    """
    position = {id(label): i for i, label in enumerate(labels)}
    images = [[position[id(label)] for label in objects] for objects in labels.by_image().values()]
    crops: dict[int, Crop] = {}
    for some in in_threads(partial(_crops_of_image, labels, shapes, axes, colour, mix), images, jobs):
        crops |= some
        report(len(crops) / len(labels))
    return [crops[position[id(label)]] for label in labels]


def scene_of(image: Array, box: Box, mix: Mix | None = None) -> Pyramid:
    """A whole image, as far shrunk as the object in this box allows."""
    step = max(max(box[2:]) / SETTINGS.scene_object, max(image.shape) / SETTINGS.scene_side)
    return Pyramid.of(image, None, step, mix=mix)


def _crops_of_image(
    labels: Labels, shapes: Array, axes: Array, colour: bool, mix: Mix | None, indices: list[int]
) -> dict[int, Crop]:
    side = math.sqrt(SETTINGS.memory / (len(labels) * (4 if colour else 1) * 8 / 3))
    finest = max(SETTINGS.finest_step, (1 + 2 * MARGIN) * 2 * LEAST_STEP / side)
    image, crops = load_image(labels[indices[0]].image), {}
    size = image.shape[1], image.shape[0]
    for i in indices:
        if (stated := labels[i].size) and stated != size:
            raise LabelError(
                f"{labels.titles[i]} is {size[0]} x {size[1]} pixels upright, but its labels say {stated[0]} x "
                f"{stated[1]}: it was turned or resized after labelling; use the image that was labelled"
            )
        box = bounding_box(shapes[i])
        pyramid = Pyramid.of(image, box, finest * max(box[2:]), colour, mix)
        scene = pyramid if i % math.ceil(len(labels) / SETTINGS.most_scenes) else scene_of(image, box, mix)
        crops[i] = Crop(pyramid, scene, size, colour_patches(image, shapes[i], axes[i]))
    return crops
