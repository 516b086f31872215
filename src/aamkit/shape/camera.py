"""Rotations in the image's frame: x right, y down, z away from the camera."""

from math import atan2, cos, degrees, hypot, radians, sin

import numpy as np

from aamkit.core.types import Array


def rotation(yaw: float, pitch: float, roll: float) -> Array:
    """The (3, 3) matrix that pitches an object up, yaws it to the right and then rolls it clockwise, in degrees."""
    (cy, sy), (cp, sp), (cr, sr) = ((cos(radians(angle)), sin(radians(angle))) for angle in (yaw, pitch, roll))
    about_x = np.array([[1, 0, 0], [0, cp, sp], [0, -sp, cp]])
    about_y = np.array([[cy, 0, -sy], [0, 1, 0], [sy, 0, cy]])
    about_z = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
    turn: Array = about_z @ about_y @ about_x
    return turn


def angles_of(turn: Array) -> tuple[float, float, float]:
    """The yaw, pitch and roll of a `rotation`, or of a rotation of the object's mirror image (its x negated)."""
    (a, b, c), (d, e, f), (g, h, i) = turn.tolist()
    if a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g) < 0:
        a, d, g = -a, -d, -g
    return degrees(atan2(g, hypot(h, i))), degrees(atan2(-h, i)), degrees(atan2(d, a))


def nearest_rotation(rows: Array) -> Array:
    """The (..., 3, 3) rotations whose first two rows are most like those of (..., 2, 3) affine cameras."""
    left, _, right = np.linalg.svd(rows, full_matrices=False)
    top = left @ right
    return np.concatenate([top, np.cross(top[..., :1, :], top[..., 1:, :])], axis=-2)
