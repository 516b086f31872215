"""A drawn person's features, on a flat chart of the head.

The chart's v runs from -1 at the crown through 0 at the eyes to 1 at the chin; u is the distance round the head from
the middle of the face. Left and right are the image's.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.types import Array
from aamkit.demo.paint import mottle, tint
from aamkit.report.brush import disc, fill, stroke

TEXELS = 128  # to one unit of the chart: about twice what a head in a 256-pixel picture shows
CHART = np.array([1.5, 1.0])  # half the width and height that the texture covers
SKINS = np.array([(250, 214, 190), (236, 186, 150), (204, 148, 108), (158, 106, 74), (116, 78, 58)])
HAIRS = np.array([(40, 32, 32), (74, 50, 36), (120, 76, 44), (168, 86, 44), (208, 168, 100), (170, 168, 170)])
IRISES = np.array([(84, 54, 32), (120, 84, 44), (70, 112, 84), (72, 116, 160)])
ALONG = np.linspace(-1, 1, 13)  # where a feature's curve is sampled, from one end to the other
ARCH = 1 - ALONG**2
DOWN = np.array([0, 1])


class Expression(NamedTuple):
    """Each from about -1 to 1, but `gape`, which starts at 0."""

    smile: float
    gape: float
    brows: float
    lids: float
    gaze: float


class Traits(NamedTuple):
    """How a person's proportions depart from the average, each from -1 to 1."""

    width: float
    jaw: float
    eye_gap: float
    eye_size: float
    brow_height: float
    nose_length: float
    nose_width: float
    mouth_width: float
    lips: float


class Features(NamedTuple):
    """Curves on the chart, of 13 points each. Those of the right side run from the nose outwards."""

    brow: Array
    upper_lid: Array
    lower_lid: Array
    nose: Array
    upper_lip: Array
    lower_lip: Array


def texels(points: ArrayLike) -> Array:
    """Where points of the chart lie in the texture."""
    position: Array = np.add(points, CHART) * TEXELS
    return position


def _curve(u: Array, v: Array) -> Array:
    return np.stack([u, v], axis=1)


def features(traits: Traits, mood: Expression) -> Features:
    """Where the features lie."""
    eye, eye_half = 0.285 + 0.025 * traits.eye_gap, 0.125 + 0.014 * traits.eye_size
    brow = -0.175 - 0.022 * traits.brow_height - 0.035 * mood.brows
    nose = 0.36 + 0.03 * traits.nose_length
    mouth = ALONG * (0.2 + 0.025 * traits.mouth_width + 0.035 * mood.smile)
    line = nose + 0.21 - (0.018 + 0.04 * mood.smile) * (0.7 - ARCH)
    lip = (0.046 + 0.012 * traits.lips) * ARCH**0.8
    return Features(
        _curve(eye + 0.01 + 0.15 * ALONG, brow - 0.04 * ARCH + 0.008 * ALONG * (1 + mood.brows)),
        _curve(eye + eye_half * ALONG, -(0.058 + 0.016 * mood.lids) * ARCH**0.8 - 0.006 * ALONG),
        _curve(eye + eye_half * ALONG, (0.044 - 0.01 * mood.smile) * ARCH**0.8 - 0.006 * ALONG),
        _curve(ALONG * (0.115 + 0.02 * traits.nose_width), nose - 0.045 * ALONG**2),
        _curve(mouth, line - 0.8 * lip),
        _curve(mouth, line + 1.15 * lip + 0.09 * mood.gape * ARCH**0.8),
    )


@dataclass(frozen=True, eq=False)
class Person:
    """What stays the same about somebody from one picture to the next."""

    traits: Traits
    skin: Array
    hair: Array
    iris: Array
    shirt: Array
    hairline: Array
    hair_length: float
    bare: Array

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """Somebody new."""
        shade = rng.uniform(0, len(SKINS) - 1)
        skin = np.array([np.interp(shade, range(len(SKINS)), channel) for channel in SKINS.T])
        hair = HAIRS[rng.integers(len(HAIRS) if shade < 2.2 else 2)] * rng.uniform(0.9, 1.1)
        u = np.linspace(-CHART[0], CHART[0], 121)
        parting, fringe = rng.uniform(-0.35, 0.35), rng.uniform(0.05, 0.3)
        forehead = rng.uniform(-0.64, -0.54) + fringe * np.abs(u - parting) ** 0.8 + 0.14 * (np.abs(u) / 0.75) ** 4
        hairline = _curve(u, np.minimum(forehead, np.interp(np.abs(u), [0.95, 1.2, 1.4], [0.02, 0.05, 0.5])))
        return cls(
            Traits(*np.clip(rng.normal(0, 0.55, len(Traits._fields)), -1, 1)),
            skin,
            hair,
            IRISES[rng.integers(len(IRISES) if shade < 2.2 else 2)],
            tint(rng, rng.uniform(0.3, 0.7), rng.uniform(0.35, 0.85)),
            hairline,
            rng.uniform(0.9, 1.2) if rng.random() < 0.4 else 0.0,
            _skin_and_hair(rng, skin, hair, hairline, parting),
        )


def _skin_and_hair(rng: np.random.Generator, skin: Array, hair: Array, hairline: Array, parting: float) -> Array:
    size = (2 * CHART * TEXELS).astype(int)
    u, v = np.abs(np.linspace(-CHART[0], CHART[0], 48)), np.linspace(-1, 1, 32)[:, None]
    blush = np.exp(-(((u - 0.38) / 0.18) ** 2) - ((v - 0.3) / 0.15) ** 2)[..., None] * rng.uniform(0.4, 1.2)
    socket = np.exp(-(((u - 0.24) / 0.18) ** 2) - ((v + 0.03) / 0.1) ** 2)[..., None]
    tones = skin * (1 - blush * (0, 0.13, 0.1) - socket * (0.1, 0.14, 0.13))
    texture = mottle(cv2.resize(tones.astype(np.uint8), size.tolist()), rng, 3, 4)
    fill(texture, texels(np.vstack([hairline + 0.012 * DOWN, CHART * [(1, -1), (-1, -1)]])), skin * 0.78)
    fill(texture, texels(np.vstack([hairline, CHART * [(1, -1), (-1, -1)]])), hair)
    for shine in (0.78, 1.22):
        ends = hairline[rng.integers(len(hairline), size=36)] - (0, 0.01)
        reach = np.linspace(0.15, 1, 5)[:, None, None] ** (0.6, 1.2)
        crown = np.array([parting / 2, -1.0])
        stroke(texture, texels((crown + reach * (ends - crown)).swapaxes(0, 1)), hair * shine)
    return texture


def paint_face(person: Person, mood: Expression) -> Array:
    """The head's texture."""
    texture, shape, skin = person.bare.copy(), features(person.traits, mood), person.skin
    lashes = np.minimum(person.hair, 60) * 0.7
    for side in np.array([(-1, 1), (1, 1)]):
        thickness = _curve(0 * ALONG, 0.019 * (1 - ALONG**4) * (1 - 0.4 * ALONG))
        brow = np.vstack([shape.brow - thickness, (shape.brow + thickness)[::-1]])
        fill(texture, texels(brow * side), np.minimum(person.hair * 0.75, skin * 0.5))
        stroke(texture, texels((shape.upper_lid[1:-1] - (0, 0.028)) * side), skin * 0.72)
        _paint_eye(texture, texels(np.vstack([shape.upper_lid, shape.lower_lid[::-1]]) * side), person.iris, mood.gaze)
        stroke(texture, texels(shape.lower_lid * side), skin * 0.6)
        stroke(texture, texels(shape.upper_lid * side), lashes, 2)
        wing = shape.nose[-1] + np.array([(-0.022, -0.05), (-0.005, -0.028), (0, 0), (-0.012, 0.022)])
        stroke(texture, texels(wing * side), skin * 0.66)
        stroke(texture, texels((shape.nose[8:11] - (0, 0.008)) * side), skin * (0.46, 0.36, 0.34), 2)
    stroke(texture, texels(shape.nose[4:9]), skin * 0.68)
    lip = _curve(0 * ALONG, (0.046 + 0.012 * person.traits.lips) * ARCH**0.8)
    upper, lower = shape.upper_lip + 0.8 * lip, shape.lower_lip - 1.15 * lip
    fill(texture, texels(np.vstack([shape.upper_lip, upper[::-1]])), skin * (0.8, 0.52, 0.55))
    fill(texture, texels(np.vstack([shape.lower_lip, lower[::-1]])), skin * (0.9, 0.6, 0.63))
    fill(texture, texels(np.vstack([upper, lower[::-1]])), (72, 28, 32))
    if mood.gape > 0.15:
        teeth = np.minimum(upper + 0.036 * DOWN, lower - 0.012 * DOWN)
        fill(texture, texels(np.vstack([upper[2:-2] + 0.008 * DOWN, teeth[-4:2:-1]])), (238, 232, 222))
    return texture


def _paint_eye(texture: Array, outline: Array, iris: Array, gaze: float) -> None:
    corner = outline.min(axis=0).astype(int) - 2
    right, bottom = outline.max(axis=0).astype(int) + 3
    patch = texture[corner[1] : bottom, corner[0] : right]
    eye, opening = np.full_like(patch, 232), np.zeros(patch.shape[:2], np.uint8)
    centre = outline.mean(axis=0) - corner + (3 * gaze, 0)
    disc(eye, centre, 0.056 * TEXELS, iris * 0.5)
    disc(eye, centre, 0.045 * TEXELS, iris)
    disc(eye, centre, 0.023 * TEXELS, (14, 12, 14))
    disc(eye, centre - 2.2, 0.007 * TEXELS, (255, 255, 255))
    fill(opening, outline - corner, [255])
    patch[opening > 127] = eye[opening > 127]
