"""Tracking without a training set: a model from a few labelled frames, from one, or from a box."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import AamkitWarning, LabelError, OptionError
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.pixels import to_grey
from aamkit.core.types import Array, Box, ImageSource, Progress
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.settings import Augmentation, CascadeSettings, ExpertSettings
from aamkit.io.images import load_image
from aamkit.model import Model
from aamkit.shape.model import train_shape
from aamkit.shape.outlines import closed_outlines
from aamkit.shape.procrustes import similarity
from aamkit.tracking.deformations import cropped, openings, variant
from aamkit.training.train import train


@dataclass(frozen=True, kw_only=True)
class KeyframeSettings:
    """How a model is learned from keyframes.

    Attributes:
        examples: Made variants bring the labelled objects up to about so many.
        weakest: The strength of the variants falls from 1 to this, as more frames show the real motions.
        calibrating: From so many labelled frames on, some are held out to calibrate the model.
        stiffness: Of a model that is not. Its shape prior is made up, so the experts count in full.
        rotation: Degrees beyond the labels' own range by which the object is looked for after a loss.
        any_way: Labels that are turned by more degrees than this show an object that may face any way.
        mesh_points: About so many make the mesh over a box.
        smallest_box: The pixels that a box needs along each side to hold anything that can be followed.
    """

    examples: int = 144
    weakest: float = 0.5
    calibrating: int = 6
    stiffness: float = 1.0
    rotation: float = 30.0
    any_way: float = 45.0
    mesh_points: int = 25
    smallest_box: int = 8


SETTINGS = KeyframeSettings()
# The experts, unless a method or a preset is asked for. A few frames have nothing to teach the finest stages, and would
# be learned by heart without splicing. From under `calibrating` frames they must come in from far, as on a wide mouth.
FROM_FEW = ExpertSettings(
    last_step=1 / 160,
    least_patches=6400,
    growth=0.0,
    augmentation=Augmentation(spliced=0.3, spliced_examples=1000, whole_stages=0.7),
)
# From more, the labels show the real motions, and the experts can spend themselves on being exact.
FROM_SEVERAL = ExpertSettings(
    stages=5,
    last_step=1 / 130,
    zooms=(1.0, 2.5),
    least_patches=9600,
    growth=0.0,
    augmentation=Augmentation(
        offsets=(0.4, 2.8), turn=0.06, scale=0.05, shear=0.03, blurred=0.1, spliced_examples=1000
    ),
)


def model_from_keyframes(labels: Labels, *, progress: Progress | None = None, **options: Any) -> Model:
    """A model of the objects in one video, from any number of its labelled frames.

    It is trained in grey, on the frames and on deformed copies of them, in which the object turns and bends, and its
    closed outlines open and shut.

    Args:
        labels: One labelled object or more. Points may be missing, if each landmark is labelled somewhere.
        progress: Called with what is being done and the share that is finished.
        **options: Of `train`.

    Example:
        >>> aamkit.model_from_keyframes(labels[:2], preset="fast").fit(labels[0].image).found
        True
    """
    labels = labels[[bool(label.present.sum() > 1) for label in labels]]
    if not len(labels):
        raise LabelError("no keyframe has two points: label an object in at least one frame")
    if unseen := [labels.names[i] for i in np.flatnonzero(np.isnan(labels.points[..., 0]).all(0))]:
        raise LabelError(f"a model from keyframes needs every landmark in one of them at least: label {listed(unseen)}")
    labels.require_images()
    labels.require_pixels()
    shape, frames = train_shape(labels.points), list(labels.by_image().values())
    rings = [curve.indices for curve in labels.curves if curve.closed] + closed_outlines(labels.edges)
    outlines = openings(shape.mean, rings if labels.edges or labels.curves else None)
    strength, rng = max(len(labels) ** -0.5, SETTINGS.weakest), np.random.default_rng(options.get("seed", 0))
    calibrated, items, groups = len(frames) >= SETTINGS.calibrating, list[Label](), list[int]()
    for group, objects in enumerate(frames):
        image = to_grey(load_image(objects[0].image))
        for label in objects:
            square, points = cropped(image, shape.complete(label.points))
            made = [
                variant(square, points, outlines, rng, strength) for _ in range(SETTINGS.examples // len(labels) - 1)
            ]
            known = label.present[:, None]
            items += [label, *(Label(v, np.where(known, moved, np.nan), unknown=label.unknown) for v, moved in made)]
            groups += [group * calibrated] * (1 + len(made))
    widest = abs(np.angle(similarity(shape.mean, labels.points)[0], deg=True)).max()
    options.setdefault("rotation", 180.0 if widest > SETTINGS.any_way else float(round(widest + SETTINGS.rotation)))
    if not {"method", "preset"} & set(options):
        options.setdefault("settings", CascadeSettings(experts=FROM_SEVERAL if calibrated else FROM_FEW))
    options |= {"colour": False}
    with warnings.catch_warnings(action="ignore", category=AamkitWarning):
        model = train(replace(labels, items=tuple(items)), groups=groups, progress=progress, **options)
    if isinstance(model.fitter, Cascade) and not model.verifier.calibrated:
        model = replace(model, fitter=replace(model.fitter, stiffness=SETTINGS.stiffness))
    return replace(model, summary=replace(model.summary, examples=len(labels), suspects=()), shrinkage=None)


def model_from_frame(
    frame: ImageSource,
    points: ArrayLike,
    names: Sequence[str] | None = None,
    edges: Iterable[tuple[int, int]] = (),
    **options: Any,
) -> Model:
    """`model_from_keyframes` for the one object that has these (L, 2) points in this frame.

    Example:
        >>> one = aamkit.model_from_frame(labels[0].image, labels[0].points, preset="fast")
        >>> aamkit.Tracker(one, start=labels[0].points).update(labels[0].image).status
        'tracked'
    """
    return model_from_keyframes(Labels.from_arrays([frame], [points], names, edges), **options)


def model_from_box(frame: ImageSource, box: Box) -> tuple[Model, Array]:
    """A model of whatever lies in a box, and the (L, 2) points to start from: a mesh, row by row.

    Example:
        >>> boxed, mesh = aamkit.model_from_box(labels[0].image, (80, 60, 90, 110))
        >>> boxed.names[:2], mesh[0].tolist()
        (('r0c0', 'r0c1'), [80.0, 60.0])
    """
    pixels, (left, top, width, height) = load_image(frame), box
    rows, columns = pixels.shape[:2]
    within = left >= -1 and top >= -1 and left + width <= columns + 1 and top + height <= rows + 1
    if not (within and min(width, height) >= SETTINGS.smallest_box):
        raise OptionError(
            f"the box {left:g},{top:g},{width:g},{height:g} is not a part of the {columns} x {rows} frame that is "
            f"{SETTINGS.smallest_box} pixels wide and high or more: give its left, top, width and height in pixels"
        )
    across = int(np.clip(round(np.sqrt(SETTINGS.mesh_points * width / height)), 2, SETTINGS.mesh_points // 2))
    down = round(SETTINGS.mesh_points / across)
    mesh = np.meshgrid(np.linspace(left, left + width, across), np.linspace(top, top + height, down))
    points = np.stack(mesh, axis=2).reshape(-1, 2)
    names = [f"r{row}c{column}" for row in range(down) for column in range(across)]
    edges = [(i, i + 1) for i in range(len(points)) if (i + 1) % across]
    edges += [(i, i + across) for i in range(len(points) - across)]
    return model_from_frame(pixels, points, names, edges, preset="fast"), points
