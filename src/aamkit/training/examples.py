"""Turning labels into examples: without the wrong ones, all of one hand, and reflected if the object allows."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.fit import REFLECT
from aamkit.core.labels import Labels, listed
from aamkit.core.pixels import Mix
from aamkit.core.summary import Coverage, Suspect
from aamkit.core.types import Array, Box
from aamkit.io.images import load_image
from aamkit.shape.model import ShapeModel, train_shape
from aamkit.shape.procrustes import align, as_complex, as_points, bounding_box, similarity
from aamkit.shape.symmetry import pairings, reflected
from aamkit.shape.traces import evenly_spaced, traced_alike
from aamkit.training.colour import colour_helps, learn_mix
from aamkit.training.crops import Crop, load_crops, scene_of
from aamkit.training.heldout import near_duplicates, number_groups, runs_of
from aamkit.training.options import Recipe
from aamkit.training.readings import as_images_show
from aamkit.training.screening import wrong_labels
from aamkit.training.templates import Templates

# An object is symmetric if the detail of its mean picture, of this side, correlates this well with its reflection's.
LOOK_SIDE, SYMMETRIC_LOOK = 40, 0.75
# Degrees added to the widest turn that the labels show. Past the second, an object is taken to face any way.
ROTATION_MARGIN, ANY_WAY = 15.0, 120.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """What a model is trained on.

    Attributes:
        labels: Those that are fit to train on.
        positions: (N,) their places among the labels that were given.
        examples: One for each, all of one hand.
        shape: A first shape model, of those examples alone.
        mixed: Whether the labels show both hands.
        partners: (L,) each landmark's counterpart, if the object is symmetric.
        duplicates: (N,) equal numbers for examples that look almost the same.
        wrong: The given labels that were left out as wrong.
        negatives: The regions that are marked as not the object.
        mix: The grey of all these pyramids, where it is not brightness.
    """

    labels: Labels
    positions: Array
    examples: list[Example]
    shape: ShapeModel
    mixed: bool
    partners: Array | None
    duplicates: Array
    wrong: list[Suspect]
    negatives: list[tuple[Pyramid, Box]]
    mix: Mix | None

    def doubled(self, examples: list[Example]) -> list[Example]:
        """Some examples and, if the object is symmetric, their reflections."""
        return examples if self.partners is None else examples + [each.mirrored(self.partners) for each in examples]

    def shapes(self, examples: list[Example]) -> Array:
        """(N, L, 2) their points, with reflections turned as if they had been made across the object's own axis."""
        shapes = np.array([example.points for example in examples])
        if self.partners is not None:
            turn = similarity(self.shape.mean, self.shape.mean[self.partners] * REFLECT)[0]
            reflections = [example.relabelled for example in examples]
            shapes[reflections] = as_points(as_complex(shapes[reflections]) * abs(turn) / turn)
        return shapes

    @cached_property
    def rotation(self) -> float:
        """The degrees either way that the examples show, a rare one aside, with a margin."""
        turns = np.exp(1j * np.angle(similarity(self.shape.mean, self.shapes(self.doubled(self.examples)))[0]))
        widest = np.quantile(abs(np.angle(turns * turns.sum().conj(), deg=True)), 0.98) + ROTATION_MARGIN
        return 180.0 if widest > ANY_WAY else float(round(widest))

    @property
    def coverage(self) -> Coverage:
        """The angles and sizes of the examples."""
        factors = similarity(self.shape.mean, self.shapes(self.examples))[0]
        angles = np.sort(np.angle(factors[:, 0], deg=True))
        arc, alike = 360 - np.diff(angles, append=angles[0] + 360).max(), np.bincount(self.duplicates)
        return Coverage(float(arc), float(abs(factors).min()), float(abs(factors).max()), int(alike[alike > 1].sum()))


def prepare(
    labels: Labels, recipe: Recipe, groups: Sequence[Hashable] | None, jobs: int, report: Callable[[float], None]
) -> Dataset:
    """Read the images, leave out the labels that are wrong, and see which hands and symmetry the rest show."""
    subjects, positions = None if groups is None else number_groups(labels, groups), _usable(labels)
    usable = evenly_spaced(traced_alike(as_images_show(labels[positions])))
    usable.require_pixels()
    crops, mix = _crops(usable, recipe, jobs, report)
    templates = Templates([crop.scene for crop in crops], usable.points)
    wrong = wrong_labels(
        templates, usable.points, np.array([c.size for c in crops]), partial(_scene, usable, crops, mix)
    )
    while True:
        kept = np.setdiff1d(np.arange(len(usable)), [suspect.index for suspect in wrong])
        some, own = usable[kept], [crops[i] for i in kept]
        _check_placement(some, own)
        shapes, flips, shape = _completed(some.points, recipe.mirror)
        duplicates = near_duplicates(Templates([crop.scene for crop in own], some.points) if wrong else templates)
        numbers = runs_of(some, duplicates) if subjects is None else number_groups(some, subjects[positions[kept]])
        examples = [_example(some, i, own[i], shapes[i], flips[i], int(numbers[i])) for i in range(len(some))]
        partners = symmetric_partners(examples, shape)
        if partners is None or not flips.any() or recipe.mirror:
            break
        # A symmetric object has no other hand, so these labels have left and right exchanged.
        wrong += [_exchanged(int(i), points, partners) for i, points in zip(kept[flips], shapes[flips], strict=True)]
    return Dataset(
        labels=some,
        positions=positions[kept],
        examples=examples,
        shape=shape,
        mixed=bool(flips.any()),
        partners=partners,
        duplicates=duplicates,
        wrong=[replace(suspect, index=int(positions[suspect.index])) for suspect in wrong],
        negatives=[(Pyramid.of(load_image(i), box, max(box[2:]) / 400, mix=mix), box) for i, box in labels.negatives],
        mix=mix,
    )


def symmetric_partners(examples: Sequence[Example], shape: ShapeModel) -> Array | None:
    """Each landmark's counterpart, if both the shape and the look of the object are symmetric.

    Points in a line pair up both along it and across it, and only the look can say which is the object's axis.
    """
    some = examples[:: len(examples) // 100 + 1]
    deviations = align(np.array([example.points for example in some]), shape.mean) - shape.mean
    best, least = None, SYMMETRIC_LOOK
    for partners in pairings(shape.mean, np.sqrt(np.square(deviations).sum(2).mean(0))):
        looks = _mean_look(some, shape), _mean_look([example.mirrored(partners) for example in some], shape)
        if (likeness := np.vdot(*looks) / (np.linalg.norm(looks[0]) * np.linalg.norm(looks[1]) + 1e-9)) > least:
            best, least = partners, likeness
    return best


def _usable(labels: Labels) -> Array:
    """The indices of the labels with two different points or more."""
    points = labels.points
    usable = (np.fmax.reduce(points, 1, initial=-np.inf) > np.fmin.reduce(points, 1, initial=np.inf)).any(1)
    if not usable.any():
        raise LabelError("no image has two different points: label at least one image, with two landmarks or more")
    if left_out := [labels.titles[i] for i in np.flatnonzero(~usable).tolist() if not labels[i].empty]:
        warnings.warn(f"passing over labels with a single point: {listed(left_out)}", AamkitWarning, stacklevel=4)
    _check_landmarks(labels[usable])
    labels[usable].require_images()
    return np.flatnonzero(usable)


def _check_landmarks(labels: Labels) -> None:
    if unseen := [labels.names[i] for i in np.flatnonzero(np.isnan(labels.points[..., 0]).all(0))]:
        raise LabelError(f"no image has the landmarks {listed(unseen)}: label them in some images, or remove them")


def _check_placement(labels: Labels, crops: list[Crop]) -> None:
    _check_landmarks(labels)
    for i, (label, (_, _, size, _)) in enumerate(zip(labels, crops, strict=True)):
        if not ((label.points > -1) & (label.points < size)).all(1).any():
            raise LabelError(
                f"no point of {labels.titles[i]} lies within its {size[0]} x {size[1]} pixels: "
                "check that this is the image that was labelled, and that the coordinates are pixels"
            )


def _completed(shapes: Array, mirror: bool | None) -> tuple[Array, Array, ShapeModel]:
    """The shapes with their missing points filled in; which are of the other hand; and the model of one hand."""
    flips = reflected(shapes) & (mirror is not False)
    hands = np.where(flips[:, None, None], REFLECT, 1)
    shape = train_shape(shapes * hands)
    return np.array([shape.complete(points) for points in shapes * hands]) * hands, flips, shape


def _crops(labels: Labels, recipe: Recipe, jobs: int, report: Callable[[float], None]) -> tuple[list[Crop], Mix | None]:
    """A crop for each label and, if colour shows the landmarks far better than brightness, the mix that they are in."""
    shapes, flips, shape = _completed(labels.points, recipe.mirror)
    hands = np.where(flips[:, None, None], REFLECT, 1)
    axes = as_points(similarity(shape.mean, shapes * hands)[0] * (1, 1j)) * hands
    load = partial(load_crops, labels, shapes, axes, recipe.texture == "rgb")
    crops = load(None, jobs, report)
    if not recipe.colour or (mix := learn_mix([crop.colours for crop in crops])) is None:
        return crops, None
    mixed = load(mix, jobs, lambda _: report(1.0))
    grey, coloured = (
        [_example(labels, i, crop, shapes[i], flips[i], 0) for i, crop in enumerate(some)] for some in (crops, mixed)
    )
    return (mixed, mix) if colour_helps(grey, coloured, shape) else (crops, None)


def _scene(labels: Labels, crops: list[Crop], mix: Mix | None, index: int) -> Pyramid:
    label, crop = labels[index], crops[index]
    return (
        scene_of(load_image(label.image), bounding_box(label.points), mix) if crop.scene is crop.pyramid else crop.scene
    )


def _example(labels: Labels, index: int, crop: Crop, points: Array, flip: bool, group: int) -> Example:
    example = Example(
        crop.pyramid, crop.scene, points, labels[index].present, index, group, unknown=labels[index].unknown
    )
    return example.mirrored() if flip else example


def _exchanged(index: int, points: Array, partners: Array) -> Suspect:
    paired = np.flatnonzero(partners != np.arange(len(partners)))
    return Suspect(
        index, tuple(paired.tolist()), "sides", float(np.linalg.norm(points[partners] - points, axis=1).max())
    )


def _mean_look(examples: Sequence[Example], shape: ShapeModel) -> Array:
    """The detail of the mean picture of examples that are brought to one pose."""
    axis = np.linspace(-0.6, 0.6, LOOK_SIDE)
    grid, total = axis + 1j * axis[:, None], np.zeros((LOOK_SIDE, LOOK_SIDE), np.float32)
    for example in examples:
        factor, shift = shape.pose(example.points)
        total += example.pyramid.sample(as_points(grid * factor + shift), abs(factor) * (axis[1] - axis[0]))
    return np.asarray(total - cv2.GaussianBlur(total, (0, 0), LOOK_SIDE / 12))
