"""The source portraits, brought to one size and upright, and the mean head that they share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from landmarks import CHEEKS, EYE_CORNERS, LOWER_LIP, SKIN, UPPER_LIP

from aamkit.core.pixels import to_grey
from aamkit.io.images import read_image
from aamkit.shape.camera import angles_of

SIDE = 256  # of every picture, in pixels
UNIT = 84.0  # pixels between the outer corners of the eyes, in 3D. Edits give their lengths as shares of it.
Y, X = np.indices((SIDE, SIDE), np.float32)


@dataclass(frozen=True, eq=False)
class Portrait:
    """A (SIDE, SIDE) grey picture, its (478, 3) mesh in pixels with z away, and where it comes from."""

    picture: np.ndarray
    mesh: np.ndarray
    source: str
    subject: int

    @cached_property
    def skin(self) -> float:
        """The grey level of the skin."""
        x, y = np.rint(self.mesh[CHEEKS, :2]).astype(int).T
        return float(np.median(self.picture[y, x]))

    @cached_property
    def mouth_gap(self) -> float:
        return float(np.linalg.norm(self.mesh[UPPER_LIP[5]] - self.mesh[LOWER_LIP[5]]) / UNIT)


def read_portraits(folder: Path) -> Iterator[Portrait]:
    """Every portrait in the folder's sources, each of which has a `points.npz` with `files`, `subject` and `points`."""
    for table in sorted(folder.glob("*/points.npz")):
        with np.load(table) as arrays:
            for file, subject, mesh in zip(arrays["files"], arrays["subject"], arrays["points"], strict=True):
                picture, mesh = _upright(to_grey(read_image(table.parent / str(file))), mesh.astype(float))
                yield Portrait(picture, mesh, table.parent.name, int(subject))


def _upright(picture, mesh):
    across = np.diff(mesh[EYE_CORNERS], axis=0)[0]
    scale, (cos, sin) = UNIT / np.linalg.norm(across), across[:2] / np.linalg.norm(across[:2])
    turn = scale * np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    mesh = mesh @ turn.T
    shift = (SIDE / 2, SIDE / 2, 0) - (mesh.min(0) + mesh.max(0)) / 2
    affine = np.column_stack([turn[:2, :2], shift[:2]])
    return cv2.warpAffine(picture, affine, (SIDE, SIDE), None, cv2.INTER_LANCZOS4, cv2.BORDER_REPLICATE), mesh + shift


def turn_of(shape, reference):
    """The (3, 3) rotation that best takes a reference's (n, 3) points to a shape's (Kabsch's method)."""
    left, _, right = np.linalg.svd((shape - shape.mean(0)).T @ (reference - reference.mean(0)))
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def facing(shape, reference):
    """A shape's points about their centroid, turned as the reference is."""
    return (shape - shape.mean(0)) @ turn_of(shape, reference)


def mean_head(portraits):
    """(SKIN, 3) the mean mesh in units of the eye distance: level, facing the camera, and at the mean pitch."""
    meshes = np.array([portrait.mesh[:SKIN] for portrait in portraits]) / UNIT
    mean = np.mean([facing(mesh, meshes.mean(0)) for mesh in meshes], 0)
    right = np.diff(mean[EYE_CORNERS], axis=0)[0]
    right /= np.linalg.norm(right)
    away = np.cross(right, (0, 1, 0)) / np.hypot(right[0], right[2])
    return mean @ np.column_stack([right, np.cross(away, right), away])


def pose_of(mesh, head):
    """The yaw, pitch and roll of a mesh, in degrees from the mean head."""
    return np.array(angles_of(turn_of(mesh[:SKIN], head)))


def between(mesh, upper, lower, x):
    """The heights at columns x of two curves of mesh points that share their ends, such as the lids or the lips."""
    return [np.interp(x, np.maximum.accumulate(mesh[curve, 0]), mesh[curve, 1]) for curve in (upper, lower)]


def ramp(distance, width=1.0):
    """A soft edge: 0 where a distance is well below zero, and 1 where it is well above."""
    return np.clip(distance / width + 0.5, 0, 1)


def blend(picture, paint, opacity):
    return picture + opacity * (paint - picture)


def smooth_noise(rng, cells, shape=(SIDE, SIDE)):
    """Noise of deviation about 1 that varies over `cells` cells a side."""
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
