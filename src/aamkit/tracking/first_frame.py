"""Tracking without a training set: a model from one frame."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import AamkitWarning, OptionError
from aamkit.core.labels import Labels
from aamkit.core.types import Array, Box, ImageSource
from aamkit.io.images import load_image
from aamkit.model import Model
from aamkit.shape.model import ShapeModel, train_shape
from aamkit.shape.procrustes import align
from aamkit.training.train import train

# About so many points make the mesh over a box.
MESH_POINTS = 25
# Pixels that a box needs along each side to hold anything that can be followed.
SMALLEST_BOX = 8
# Degrees either way by which the object is looked for after a loss. While it is followed, it may turn any way.
ROTATION = 30.0
# The deviations of the linear and the quadratic terms of the deformation that is allowed for.
STRETCH, BULGE = 0.07, 0.2


def model_from_frame(
    frame: ImageSource, points: ArrayLike, names: Sequence[str] | None = None, edges: Iterable[tuple[int, int]] = ()
) -> Model:
    """A model of the one object that has these (L, 2) points in this frame. A tracker learns the rest as it goes."""
    with warnings.catch_warnings(action="ignore", category=AamkitWarning):
        model = train(Labels.from_arrays([frame], [points], names, edges), method="aam", rotation=ROTATION)
    shape = _supple(model.shape)
    return replace(model, shape=shape, fitter=replace(model.fitter, shape=shape))


def _supple(shape: ShapeModel) -> ShapeModel:
    """The shape of one frame, free to stretch, shear and bulge as a solid object's picture does when it turns."""
    x, y = shape.mean.T
    fields = [STRETCH * x, STRETCH * y, BULGE * x * x, BULGE * x * y, BULGE * y * y]
    moves = np.array([np.outer(field, way) for field in fields for way in np.eye(2)])
    moves = align(shape.mean + moves, shape.mean) - shape.mean
    # Each move is in two of the examples, so it is lengthened to keep its variance.
    examples = shape.mean + np.sqrt(len(moves)) * np.concatenate([moves, -moves])
    return replace(train_shape(examples), mean=shape.mean)


def model_from_box(frame: ImageSource, box: Box) -> tuple[Model, Array]:
    """A model of whatever lies in a box, and the (L, 2) points to start from: a mesh, row by row."""
    pixels, (left, top, width, height) = load_image(frame), box
    rows, columns = pixels.shape[:2]
    within = left >= -1 and top >= -1 and left + width <= columns + 1 and top + height <= rows + 1
    if not (within and min(width, height) >= SMALLEST_BOX):
        raise OptionError(
            f"the box {left:g},{top:g},{width:g},{height:g} is not a part of the {columns} x {rows} frame that is "
            f"{SMALLEST_BOX} pixels wide and high or more: give its left, top, width and height in pixels"
        )
    across = int(np.clip(round(np.sqrt(MESH_POINTS * width / height)), 2, MESH_POINTS // 2))
    down = round(MESH_POINTS / across)
    mesh = np.meshgrid(np.linspace(left, left + width, across), np.linspace(top, top + height, down))
    points = np.stack(mesh, axis=2).reshape(-1, 2)
    names = [f"r{row}c{column}" for row in range(down) for column in range(across)]
    edges = [(i, i + 1) for i in range(len(points)) if (i + 1) % across]
    edges += [(i, i + across) for i in range(len(points) - across)]
    return model_from_frame(pixels, points, names, edges), points
