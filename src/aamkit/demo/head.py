"""The drawn head in three dimensions: its surface, its landmarks, and a picture of it under a lamp."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.core.types import Array
from aamkit.demo.face import Expression, Person, Traits, features, paint_face, texels
from aamkit.kernels.raster import paint_grid
from aamkit.report.layer import Layer
from aamkit.shape.camera import rotation

SIDES = ("left", "right")
OUTLINES = (
    [*(f"left_jaw_{i}" for i in range(4)), "chin", *(f"right_jaw_{i}" for i in (3, 2, 1, 0))],
    *([f"{side}_brow_{part}" for part in ("inner", "middle", "outer")] for side in SIDES),
    *([f"{side}_eye_{part}" for part in ("inner", "top", "outer", "bottom", "inner")] for side in SIDES),
    ["nose_bridge", "nose_tip"],
    ["left_nostril", "nose_base", "right_nostril"],
    [
        *("left_mouth", "left_upper_lip", "upper_lip", "right_upper_lip"),
        *("right_mouth", "right_lower_lip", "lower_lip", "left_lower_lip", "left_mouth"),
    ],
)
NAMES = tuple(dict.fromkeys(name for outline in OUTLINES for name in outline))
EDGES = tuple((NAMES.index(a), NAMES.index(b)) for outline in OUTLINES for a, b in pairwise(outline))

JAW_HEIGHTS, JAW_ANGLES = np.array([0.08, 0.4, 0.68, 0.885]), np.array([1.3, 1.3, 1.25, 1.0])
CHIN_HEIGHT = 0.965
SUPERSAMPLING = 2
NECK_PIVOT = np.array([0, 0.6, 0.15])


class Lamp(NamedTuple):
    """A distant lamp. Angles are degrees from the camera, to the right and up; `ambient` is the light in its shade."""

    azimuth: float = -25.0
    elevation: float = 25.0
    power: float = 0.55
    ambient: float = 0.55


class View(NamedTuple):
    """Where the middle of the head is, half its height in pixels, and its yaw, pitch and roll."""

    x: float
    y: float
    scale: float
    angles: tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Portrait:
    """A picture of the head, and the truth about it.

    Attributes:
        image: (H, W, 3) uint8 RGB.
        points3d: (L, 3) pixels, z away from the camera.
        angles: Yaw, pitch and roll in degrees.
    """

    image: Array
    points3d: Array
    angles: tuple[float, float, float]

    @property
    def points(self) -> Array:
        """(L, 2) x and y of every landmark, whether or not it can be seen."""
        return self.points3d[:, :2]


def _girth(v: Array) -> Array:
    """The radius of the head at each height, as a share of the greatest."""
    girth: Array = np.sqrt(np.maximum(1 - np.abs(v) ** np.where(v < 0, 2.4, 2.5), 1e-6))
    return girth


def _half_width(traits: Traits, v: Array) -> Array:
    half: Array = (0.71 + 0.04 * traits.width) * _girth(v) * (1 - (0.1 - 0.08 * traits.jaw) * np.maximum(v, 0))
    return half


def _surface(person: Person, mood: Expression, angle: Array, v: Array) -> Array:
    """(..., 3) points of the head at an angle round it and a height."""
    traits, half, low = person.traits, _half_width(person.traits, v), np.maximum(v, 0)
    u, nose = angle * half, 0.29 + 0.03 * traits.nose_length

    def bump(across: float, down: float, width: float | Array, height: float | Array) -> Array:
        hill: Array = np.exp(-(((np.abs(u) - across) / width) ** 2) - ((v - down) / height) ** 2)
        return hill

    relief = (
        0.17 * bump(0, nose, 0.065 + 0.08 * np.minimum(low, 0.3), np.where(v < nose, 0.21, 0.07))
        + 0.04 * bump(0.085 + 0.02 * traits.nose_width, nose + 0.02, 0.045, 0.05)
        - 0.05 * bump(0.27, -0.01, 0.17, 0.11)
        + (0.03 + 0.012 * mood.smile) * bump(0.36, 0.27, 0.17, 0.16)
        + 0.04 * bump(0, nose + 0.28, 0.2, 0.09)
        + 0.045 * bump(0, 0.86, 0.18, 0.1)
    )
    hair = 1 + 0.085 * np.clip((np.interp(u, *person.hairline.T) - v) / 0.14, 0, 1)
    x = half * np.sin(angle) * hair
    y = v * np.where(v < 0, hair, 1) + 0.06 * mood.gape * np.clip((v - 0.5) / 0.3, 0, 1)
    z = -0.78 * _girth(v) * (1 - 0.2 * low) * np.cos(angle) * hair - 0.42 * low**2 - relief
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1)


def _landmarks(person: Person, mood: Expression) -> Array:
    """(L, 3) in the head's frame, in the order of NAMES."""
    shape = features(person.traits, mood)
    jaw = np.stack([JAW_ANGLES * _half_width(person.traits, JAW_HEIGHTS), JAW_HEIGHTS], axis=1)
    brow, eye, flip = shape.brow[::6], np.vstack([shape.upper_lid[::6], shape.lower_lid[6]]), np.array([-1, 1])
    ridge = [(0, 0), shape.nose[6] - (0, 0.07)]
    lips = [shape.upper_lip[::3], shape.lower_lip[9:0:-3]]
    chart = [jaw * flip, (0, CHIN_HEIGHT), jaw[::-1], brow * flip, brow, eye * flip, eye, *ridge, shape.nose[::6]]
    u, v = np.vstack([*chart, *lips]).T
    return _surface(person, mood, u / _half_width(person.traits, v), v)


def _ellipsoid(centre: tuple[float, float, float], radii: tuple[float, float, float], rows: int = 16) -> Array:
    down, angle = np.linspace(0.01, np.pi - 0.01, rows)[:, None], np.linspace(-np.pi, np.pi, rows + 6)
    unit = np.broadcast_arrays(np.sin(down) * np.sin(angle), -np.cos(down), -np.sin(down) * np.cos(angle))
    surface: Array = np.stack(unit, axis=-1) * radii + centre
    return surface


def _lit(surface: Array, chart: Array | float, lamp: Lamp, shade: Array | float = 1.0) -> Array:
    """The vertices that `paint_grid` takes, from a (rows, columns, 3) surface in pixels."""
    grid = np.empty((*surface.shape[:2], 8), np.float32)
    grid[..., :3], grid[..., 3:5] = surface, chart
    (ax, ay, az), (dx, dy, dz) = (np.moveaxis(np.gradient(grid[..., :3], axis=axis), -1, 0) for axis in (1, 0))
    x, y, z = dy * az - dz * ay, dz * ax - dx * az, dx * ay - dy * ax
    length = np.sqrt(x * x + y * y + z * z) + 1e-12
    to_lamp = (-rotation(lamp.azimuth, lamp.elevation, 0)[:, 2]).tolist()
    facing = np.maximum((x * to_lamp[0] + y * to_lamp[1] + z * to_lamp[2]) / length + 0.15, 0) / 1.15
    direct, ambient = lamp.power * facing * shade, lamp.ambient * (0.8 - (0.2 * z + 0.08 * y) / length) * shade
    for channel, warmth in enumerate((1.03, 0.99, 0.93)):
        grid[..., 5 + channel] = direct * warmth + ambient
    return grid


def draw_portrait(background: Array, person: Person, mood: Expression, view: View, lamp: Lamp) -> Portrait:
    """The person, with neck and shoulders, over a copy of an RGB background."""
    height, width = background.shape[:2]
    centre, turn = np.array([view.x, view.y, 0]), rotation(*view.angles)
    left, right = np.clip([view.x - 1.9 * view.scale, view.x + 1.9 * view.scale], 0, width).astype(int)
    image = background.copy()
    if right > left:
        canvas = np.zeros((height * SUPERSAMPLING, (right - left) * SUPERSAMPLING, 4), np.uint8)
        depth = np.full(canvas.shape[:2], np.inf, np.float32)
        origin = (centre - (left, 0, 0) + 0.5) * SUPERSAMPLING - 0.5
        for surface, chart, shade, texture in _parts(person, mood, view):
            grid = _lit(surface * (view.scale * SUPERSAMPLING) + origin, chart, lamp, shade)
            paint_grid(canvas, depth, grid, texture)
        pixels = cv2.resize(canvas, (right - left, height), interpolation=cv2.INTER_AREA)
        Layer(pixels, np.array([left, 0])).lay_over(image, None)
    return Portrait(image, _landmarks(person, mood) @ turn.T * view.scale + centre, view.angles)


def _parts(person: Person, mood: Expression, view: View) -> list[tuple[Array, Array | float, Array | float, Array]]:
    """Each part's turned surface, its place in its texture, the share of light that reaches it, and the texture."""
    turn = rotation(*view.angles).T
    spread = np.linspace(-1, 1, 73)
    angle, v = np.pi * spread * (0.36 + 0.64 * spread**2), np.sin(np.linspace(-np.pi / 2, np.pi / 2, 76))[:, None]
    chart = texels(np.stack(np.broadcast_arrays(angle * _half_width(person.traits, v), v), axis=-1))
    skin, hair, shirt = (np.full((2, 2, 3), colour, np.uint8) for colour in (person.skin, person.hair, person.shirt))
    ear = 0.715 + 0.04 * person.traits.width
    upright = rotation(view.angles[0] / 3, 0, view.angles[2] / 2).T
    pivot = NECK_PIVOT @ turn
    neck = _ellipsoid((0, 0.45, 0), (0.37, 1.3, 0.36))
    parts: list[tuple[Array, Array | float, Array | float, Array]] = [
        (_surface(person, mood, angle, v) @ turn, chart, 1.0, paint_face(person, mood)),
        *((_ellipsoid((x, 0.15, 0.08), (0.07, 0.18, 0.11), 8) @ turn, 0.0, 0.92, skin) for x in (-ear, ear)),
        (neck @ upright + pivot, 0.0, np.clip(0.4 + 0.6 * neck[..., 1], 0.6, 0.95), skin),
        (_ellipsoid((0, 1.75, 0.08), (1.45, 1.15, 0.62), 20) @ upright + pivot, 0.0, 1.0, shirt),
    ]
    if person.hair_length:
        mane = _ellipsoid((0, person.hair_length - 0.95, 0.36), (0.86, person.hair_length, 0.62))
        parts.append((mane @ turn, 0.0, 0.85, hair))
    return parts
