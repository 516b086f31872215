"""Made variants of a labelled frame, which teach a model the motions that a few keyframes do not show.

Nothing here knows what the object is. It turns as a rounded solid does, bends smoothly, and moves over its background;
and each closed outline among its landmarks, such as a pair of lids, lips or valves, opens and shuts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import cv2
import numpy as np

from aamkit.core.types import Array
from aamkit.shape.procrustes import as_complex, as_points

Opening: TypeAlias = tuple[Array, Array]
"""The landmarks of a closed outline, as its two sides. Both run from one of its corners to the other."""


@dataclass(frozen=True, kw_only=True)
class DeformationSettings:
    """How far variants depart from their frame. Lengths are shares of the object's size unless they say otherwise.

    Attributes:
        pixels: The largest size at which an object is drawn.
        margin: How much of its surroundings is drawn.
        stretch: The deviation of a stretch or shear.
        parallax: The deviation of the shift of the object's middle against its rim, as when it turns.
        relief: The deviation of the object's depth from that of a dome, as a share of it.
        bends: For each scale of smooth bending, the distance over which it is correlated and its deviation.
        shutting: The chance that a closed outline is narrowed.
        opening: The chance that it is widened.
        widest: The most by which it is widened, as a share of its length.
        twist: The deviation of the stretch and shear of an outline, for each unit of its length.
        slide: The deviation of the background's shift.
        shading: The deviation of the logarithm of patchy light.
    """

    pixels: int = 224
    margin: float = 0.45
    stretch: float = 0.04
    parallax: float = 0.06
    relief: float = 0.25
    bends: tuple[tuple[float, float], ...] = ((0.25, 0.012), (0.09, 0.008))
    shutting: float = 0.4
    opening: float = 0.5
    widest: float = 0.7
    twist: float = 0.5
    slide: float = 0.05
    shading: float = 0.12


SETTINGS = DeformationSettings()
# Smooth fields are worked out on a grid with this many steps to the picture's side.
GRID = 48


def openings(points: Array, outlines: Iterable[Sequence[int] | Array] | None = None) -> list[Opening]:
    """The closed outlines of (L, 2) points that could open and shut: those with two like sides and none inside.

    Without `outlines`, they are sought among runs of consecutive landmarks.
    """
    z = as_complex(points)
    if outlines is None:
        outlines = [range(i, j) for i in range(len(z)) for j in range(i + 6, min(i + 33, len(z) + 1))]
    found = []
    for ring in map(np.array, outlines):
        steps = abs(z[ring] - np.roll(z[ring], 1))
        if len(ring) < 4 or not steps.min() > steps.max() / 4:
            continue
        first, last = np.unravel_index(abs(z[ring, None] - z[ring]).argmax(), (len(ring),) * 2)
        ring, corner = np.append(np.roll(ring, -first), ring[first]), last - first
        sides = ring[: corner + 1], ring[corner:][::-1]
        onward = all((np.diff((z[side] / (z[side[-1]] - z[side[0]])).real) > 0).all() for side in sides)
        short, long = sorted(map(len, sides))
        if onward and short > 0.7 * long and np.ptp((z[ring] / (z[sides[0][-1]] - z[ring[0]])).imag) < 0.9:
            found.append(((long - short, -long, np.log(steps).std()), sides))
    kept: list[Opening] = []
    for _, sides in sorted(found, key=lambda pair: pair[0]):
        if not any(np.isin(np.concatenate(sides), np.concatenate(other)).any() for other in kept):
            kept.append(sides)
    rings = [points[np.append(a, b[::-1])].astype(np.float32) for a, b in kept]
    return [
        sides
        for sides, ring in zip(kept, rings, strict=True)
        if not any(
            np.ptp(other, axis=0).max() < np.ptp(ring, axis=0).max()
            and cv2.pointPolygonTest(ring, other.mean(0).tolist(), False) > 0
            for other in rings
        )
    ]


def cropped(image: Array, points: Array) -> tuple[Array, Array]:
    """The square round whole (L, 2) points from which variants are made, and the points in it."""
    low, high = points.min(0), points.max(0)
    size = (high - low).max()
    scale = min(SETTINGS.pixels / size, 1.0)
    side = round((1 + 2 * SETTINGS.margin) * size)
    corner = np.rint((low + high - side) / 2)
    square = cv2.warpAffine(image, np.column_stack([np.eye(2), -corner]), (side, side), borderMode=cv2.BORDER_REPLICATE)
    square = cv2.resize(square, (round(side * scale),) * 2, interpolation=cv2.INTER_AREA)
    return square, (points - corner + 0.5) * len(square) / side - 0.5


def variant(
    square: Array, points: Array, outlines: Sequence[Opening], rng: np.random.Generator, strength: float = 1.0
) -> tuple[Array, Array]:
    """A random variant of a grey square from `cropped`, and where the points are in it."""
    picture: Array = square.astype(np.float32)
    z, size = as_complex(points).copy(), np.ptp(points, axis=0).max()
    side = len(picture)
    axis = ((np.arange(GRID) + 0.5) * side / GRID - side / 2) / size
    grid = axis + 1j * axis[:, None]
    field = 0 * grid
    for sides in outlines:
        first, last = (z[sides[0][[0, -1]]] - (side - 1) * (0.5 + 0.5j)) / size
        picture, z = _open_or_shut(picture, z, sides, rng, strength)
        own, (along, across, shift) = (grid - (first + last) / 2) / (last - first), as_complex(rng.normal(size=(3, 2)))
        twist = SETTINGS.twist * min(abs(last - first), 0.3) * (2 * along * own.real + across * own.imag + shift / 2)
        field += (last - first) * twist * np.exp(-(abs(own) ** 2))

    def noise(reach: float) -> Array:
        sigma, field = reach / (axis[1] - axis[0]) / 2**0.5, rng.standard_normal((GRID, GRID, 2))
        return as_complex(cv2.GaussianBlur(field, (0, 0), sigma) * sigma * 2 * np.pi**0.5)

    def enlarged(field: Array) -> Array:
        return cv2.resize(as_points(field).astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)

    # The depth is a dome with random relief on it. A turn shifts each part by its depth.
    depth = np.exp(-((abs(grid) / 0.38) ** 2)) * (1 + SETTINGS.relief * noise(0.08).real)
    skew, turn, slide = as_complex(rng.standard_normal((3, 2)))
    field += SETTINGS.stretch * skew * grid.conj() + SETTINGS.parallax * turn * depth
    field = field + sum(deviation * noise(reach) for reach, deviation in SETTINGS.bends)
    back = enlarged(field * size * strength * rng.uniform(0.3, 1.3))
    moved = z
    for _ in range(12):
        at = as_points(moved).astype(np.float32)[None]
        moved = z - as_complex(cv2.remap(back, at, None, cv2.INTER_LINEAR)[0].astype(float))
    inside = np.zeros((GRID, GRID), np.uint8)
    cv2.fillConvexPoly(inside, cv2.convexHull(np.rint(as_points(moved) * GRID / side).astype(np.int32)), [1])
    away = cv2.distanceTransform(1 - inside, cv2.DIST_L2, 3) * (axis[1] - axis[0])
    back += enlarged(((away - rng.uniform(0.03, 0.12)) / 0.1).clip(0, 1) * SETTINGS.slide * size * slide)
    back += np.moveaxis(np.indices((side, side), np.float32)[::-1], 0, 2)
    picture = cv2.remap(picture, back, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    picture *= enlarged(np.exp(SETTINGS.shading * rng.random() * noise(0.06).real) + 0j)[..., 0]
    return picture.clip(0, 255).astype(np.uint8), as_points(moved)


def _open_or_shut(
    picture: Array, z: Array, sides: Opening, rng: np.random.Generator, strength: float
) -> tuple[Array, Array]:
    """Move the sides of an outline together or apart, across the line between its corners.

    A band along each side moves with it, as lashes and lips do, and what lies beyond is stretched or squeezed.
    """
    draw = rng.random() / min(strength, 1)
    if draw > SETTINGS.shutting + SETTINGS.opening:
        return picture, z
    origin, span = z[sides[0][0]], z[sides[0][-1]] - z[sides[0][0]]
    own = (z - origin) / span
    upper, lower = sorted(sides, key=lambda side: own[side].imag.mean())
    knots = np.linspace(0, 1, 33)
    top, bottom = (np.interp(knots, own[side].real, own[side].imag) for side in (upper, lower))
    gap, share = (bottom - top).clip(1e-3), rng.beta(0.4, 0.4)
    # An outline that is shut already can only open.
    if shuts := draw < SETTINGS.shutting * min(gap.max() / 0.15, 1):
        change = -gap * min(rng.uniform(0.2, 1.3), 0.95)
    else:
        # What is nearly shut can open wide. What is open already has less far to go.
        room = max(SETTINGS.widest - 1.5 * gap.max(), 0.2 * gap.max())
        change = (
            room * rng.uniform(0.05, 1) * np.sin(np.pi * knots ** rng.lognormal(0, 0.25)).clip(0) ** rng.uniform(0.4, 1)
        )
    moves = np.array([-share * change, (1 - share) * change])
    bands = rng.uniform(0.03, 0.12, 2) if shuts else rng.uniform(0.15, 0.35, 2)
    fades = rng.uniform(0.08, 0.3, 2) if shuts else abs(moves).max(1) * rng.uniform(2, 8, 2) + 0.1
    before = np.array([top - bands[0] - fades[0], top - bands[0], top, top + gap, top + gap + bands[1]])
    before = np.vstack([before, before[-1] + fades[1]])
    after = before + np.array([0 * top, *moves[[0, 0, 1, 1]], 0 * top])

    def carried(places: Array, source: Array, target: Array) -> tuple[Array, Array]:
        """Places moved across from one set of curves to the other, and how far through the gap each lies."""
        source, target = (np.array([np.interp(places.real, knots, row) for row in rows]) for rows in (source, target))
        parts = [((places.imag - a) / (b - a)) for a, b in pairwise(source)]
        shift = (np.clip(parts, 0, 1) * np.diff(np.subtract(target, source), axis=0)).sum(0)
        return places + 1j * shift, parts[2]

    moved = carried(own, before, after)[0]
    for side, move in zip((upper, lower), moves, strict=True):
        moved[side] = own[side] + 1j * np.interp(own[side].real, knots, move)
    corners = as_points(origin + span * (np.array([[0], [1]]) + 1j * np.array([after.min(), after.max()])).ravel())
    (left, high), (right, low) = (
        each.clip(0, len(picture)).astype(int) for each in (corners.min(0), corners.max(0) + 2)
    )
    if left == right or high == low:
        return picture, z
    places = (np.arange(left, right) + 1j * np.arange(high, low)[:, None] - origin) / span
    source, through = carried(places, after, before)
    part = cv2.remap(picture, as_points(origin + span * source).astype(np.float32), None, cv2.INTER_LINEAR)
    height = np.interp(places.real, knots, after[3] - after[2]) * abs(span)
    depth = np.minimum((0.5 - abs(through - 0.5)) * height, (0.5 - abs(places.real - 0.5)) * abs(span))
    if shuts:
        # Sides that meet leave a dark seam.
        part *= 1 - rng.uniform(0, 0.7) * (change.min() / gap.max()) ** 4 * np.exp(-((depth.clip(None, 0) / 1.5) ** 2))
    elif change.max() > gap.max():
        # What comes into view has never been seen: blotches of any brightness, often with a band along a side.
        level = np.median(part)
        blotches = cv2.resize(rng.standard_normal((7, 5)), part.shape[::-1], interpolation=cv2.INTER_CUBIC)
        inner = level * rng.uniform(0.05, 1.1) * np.exp(rng.uniform(0, 0.6) * blotches)
        for rim in (through, 1 - through):
            if rng.random() < 0.5:
                inner = np.where(
                    rim * height < rng.uniform(0.03, 0.2) * abs(span), level * rng.uniform(0.1, 1.7), inner
                )
        inner = inner * (1 - rng.uniform(0, 0.7) * np.exp(-depth.clip(0) / (0.04 * abs(span))))
        part += depth.clip(0, 1) * (cv2.GaussianBlur(inner, (0, 0), 0.8) - part)
    picture = picture.copy()
    picture[high:low, left:right] = part
    return picture, origin + span * moved
