"""Rotations in the image's frame: x right, y down, z away from the camera."""

from math import cos, radians, sin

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
