"""Shape analysis: Procrustes coordinates, centroid size and mode scores."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from aamkit.core.labels import Labels
from aamkit.core.types import Array, PathName
from aamkit.io.table import write_table
from aamkit.model import Model
from aamkit.morphometrics.units import common_spacings
from aamkit.shape.procrustes import align, as_complex, as_points
from aamkit.shape.traces import evenly_spaced

DECIMALS = 7  # Coordinates of unit size are then finer than a thousandth of a pixel.


class Shapes(NamedTuple):
    """N objects apart from their position, size and angle. An object with a missing point is NaN throughout.

    Attributes:
        names: Each object's image.
        coordinates: (N, L, 2) centred, of centroid size 1, and turned onto the model's mean shape; y is down.
        sizes: (N,) centroid sizes: the root of the summed squared distances from the centroid, in `unit`.
        unit: That of the images' spacing, or `pixels`.
        mirrored: (N,) whether the object was reflected to match a model that knows both sides.
        scores: (N, M) along the model's shape modes, so that they compare between batches.
    """

    names: tuple[str, ...]
    coordinates: Array
    sizes: Array
    unit: str
    mirrored: Array
    scores: Array


def analyse_shapes(model: Model, labels: Labels) -> Shapes:
    """The shapes of labels, manual or fitted, in the frame of a model.

    This is ordinary Procrustes superimposition onto the model's mean, so that batches can be compared. The points of
    curves are spaced evenly, and slide no further.

    Example:
        >>> shapes = aamkit.analyse_shapes(model, labels[:5])
        >>> shapes.unit, np.linalg.norm(shapes.coordinates, axis=(1, 2)).round(6).tolist()
        ('pixels', [1.0, 1.0, 1.0, 1.0, 1.0])
    """
    labels = evenly_spaced(labels.in_order(model.names, model.curves))
    spacings = common_spacings([label.spacing for label in labels], "centroid sizes")
    points = as_complex(labels.points * np.reshape([spacing[:2] for spacing in spacings], (-1, 1, 2)))
    points -= points.mean(1, keepdims=True)
    sizes = np.linalg.norm(points, axis=1)
    whole, mean = sizes > 0, as_complex(model.shape.mean)
    mirrored = model.mirror & (abs(points @ mean) > abs(points.conj() @ mean))
    points = np.where(mirrored[:, None], -points.conj(), points)
    turn = np.exp(1j * np.angle(points.conj() @ mean))
    coordinates = as_points(points * (turn / np.where(whole, sizes, 1))[:, None])
    coordinates[~whole] = np.nan
    scores = np.full((len(labels), len(model.shape.modes)), np.nan)
    deviations = align(coordinates[whole], model.shape.mean) - model.shape.mean
    scores[whole] = np.tensordot(deviations, model.shape.modes, ((1, 2), (1, 2)))
    return Shapes(labels.image_names, coordinates, sizes, spacings[0].unit if spacings else "pixels", mirrored, scores)


def write_shapes(path: PathName, model: Model, shapes: Shapes, objects: Sequence[int | None] = ()) -> None:
    """Write a CSV with a row for each object, and with its number in its image if there are `objects`."""
    axes = [f"{name}_{axis}" for name in model.names for axis in "xy"]
    modes = [f"mode_{number}" for number in range(1, shapes.scores.shape[1] + 1)]
    header = ["image", *["object"] * bool(objects), "centroid_size", "unit", "mirrored", *axes, *modes]
    numbers = np.column_stack([shapes.coordinates.reshape(len(shapes.names), -1), shapes.scores]).tolist()
    facts = [each if each[0] > 0 else [None] * 3 for each in zip(shapes.sizes, repeat(shapes.unit), shapes.mirrored)]
    rows = ([name, *objects[i : i + 1], *facts[i], *numbers[i]] for i, name in enumerate(shapes.names))
    write_table(path, [header, *rows], DECIMALS)
