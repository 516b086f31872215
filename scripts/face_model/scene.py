"""Edits that move no landmark: lipstick, tongues, glasses, hats, hands and other things, shadows and poor cameras."""

import cv2
import numpy as np
from landmarks import EARS, EYE_CORNERS, IN_MESH, LOWER_LIDS, LOWER_LIP, OUTER_LIPS, SKIN, UPPER_LIDS, UPPER_LIP
from portraits import SIDE, UNIT, Portrait, X, Y, blend, ramp, smooth_noise, turn_of

from aamkit.report.brush import disc, fill, stroke


def _mask(draw, *shape, **options):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    draw(mask, *shape, **options)
    return mask / np.float32(255)


def _past_line(point, rng):
    """Each pixel's signed distance from a line through a point, at any angle."""
    angle = rng.uniform(0, 2 * np.pi)
    return (X - float(point[0])) * float(np.cos(angle)) + (Y - float(point[1])) * float(np.sin(angle))


def wear_lipstick(portrait: Portrait, rng: np.random.Generator):
    """The picture with darker or paler lips."""
    outer, inner = (_mask(fill, portrait.mesh[line, :2], 255) for line in (OUTER_LIPS, UPPER_LIP + LOWER_LIP[::-1]))
    lips = cv2.GaussianBlur((outer - inner).clip(0), (0, 0), rng.uniform(0.6, 1.5))
    return portrait.picture * blend(1.0, rng.uniform(0.45, 1.3), lips)


def show_tongue(portrait: Portrait, rng: np.random.Generator):
    """The picture with a tongue that comes out from under the upper lip, if the mouth is open."""
    mesh, gap = portrait.mesh[:, :2], portrait.mouth_gap * UNIT
    if gap < 0.05 * UNIT:
        return portrait.picture
    width = np.ptp(mesh[UPPER_LIP, 0]) * rng.uniform(0.45, 0.8)
    root = blend(mesh[UPPER_LIP[5]], mesh[LOWER_LIP[5]], rng.uniform(0, 0.6))
    tip = mesh[LOWER_LIP[5]] + (rng.normal(0, 0.07 * UNIT), rng.uniform(-0.05, 0.25) * UNIT - width / 2)
    under_lip = Y - np.interp(X[0], np.maximum.accumulate(mesh[UPPER_LIP, 0]), mesh[UPPER_LIP, 1]).astype(np.float32)
    tongue = _mask(stroke, np.array([root, tip]), 255, width) * ramp(under_lip - rng.uniform(0, 0.4) * gap, 3)
    shading = 0.3 + 0.7 * cv2.GaussianBlur(tongue, (0, 0), 3) + 0.05 * smooth_noise(rng, 40)
    return _in_front(portrait.picture, portrait.skin * rng.uniform(0.6, 1.15) * shading, tongue, rng)


def wear_glasses(portrait: Portrait, mean, rng: np.random.Generator):
    """The picture with glasses of any shape, thickness and tint, placed in 3D."""
    picture, mesh = portrait.picture, portrait.mesh
    turn = UNIT * turn_of(mesh[:SKIN], mean).T
    middle = mesh[UPPER_LIDS[0] + LOWER_LIDS[0] + UPPER_LIDS[1] + LOWER_LIDS[1]].mean(0)
    middle = middle + np.array([0, rng.uniform(0, 0.11), -rng.uniform(0.18, 0.28)]) @ turn
    width, height, squareness = rng.uniform(0.25, 0.32), rng.uniform(0.14, 0.27), rng.uniform(0.45, 1)
    circle = np.exp(2j * np.pi * np.arange(33) / 32).view(float).reshape(-1, 2)
    rim = np.sign(circle) * abs(circle) ** squareness * (width, height) + (width + 0.08, 0)
    rim = np.column_stack([rim, 0.25 * rim[:, 0] ** 2])
    lenses = [middle + (rim * (side, 1, 1)) @ turn for side in (-1, 1)]
    glass = _mask(fill, lenses[0][:, :2], 255) + _mask(fill, lenses[1][:, :2], 255)
    tint = rng.uniform(0.1, 0.5) if rng.random() < 0.12 else rng.uniform(0.8, 1)
    glare = ramp(smooth_noise(rng, 20) - rng.uniform(0.6, 2.5)) * rng.uniform(0.1, 0.7)
    picture = blend(picture, blend(picture * tint, 235, glare), np.minimum(glass, 1))
    paths = [*lenses, np.array([lenses[0][18], middle - 0.06 * turn[1], lenses[1][18]])]
    for lens, ear, outward in zip(lenses, mesh[EARS], (-turn[0], turn[0]), strict=True):
        if outward[2] < 0.15 * UNIT:
            paths.append(np.array([lens[30], ear - 0.2 * turn[1] + 0.03 * outward]))
    thickness = rng.choice([1, 1, 2, 3, 4])
    frame = np.max([_mask(stroke, path[:, :2], 255, thickness) for path in paths], 0)
    picture = picture * (1 - rng.uniform(0, 0.3) * cv2.GaussianBlur(np.roll(frame, 3, 0), (0, 0), 2))
    tone = rng.uniform(10, 60) if rng.random() < 0.7 else rng.uniform(60, 220)
    return blend(picture, tone * (1 + 0.2 * smooth_noise(rng, 24)), frame * rng.uniform(0.6, 1))


def wear_hat(portrait: Portrait, other: Portrait, rng: np.random.Generator):
    """The picture with a brim or a fringe that comes down towards the eyes, and shades them."""
    right, left = portrait.mesh[EYE_CORNERS, :2].tolist()
    across = (X - (right[0] + left[0]) / 2) / UNIT
    edge = rng.uniform(-0.4, -0.05) + rng.normal(0, 0.05) * across + rng.uniform(-0.12, 0.3) * across**2
    below = (Y - (right[1] + left[1]) / 2) / UNIT - edge
    strands = cv2.resize(rng.standard_normal((4, 90), np.float32), (SIDE, SIDE)) * (rng.random() < 0.4)
    shade = 1 - rng.uniform(0.1, 0.7) * np.exp(-np.maximum(below, 0) / rng.uniform(0.08, 0.3))
    paint = _texture(other, rng) * rng.uniform(0.2, 1) * (1 + 0.2 * strands)
    return blend(portrait.picture * shade, paint, ramp(0.04 * strands - below, 0.02) * ramp(1.1 - abs(across), 0.03))


def hold_hand(portrait: Portrait, rng: np.random.Generator):
    """The picture with a hand of the face's own tone, whose fingertips reach a landmark from below or from the side."""
    picture, tip = portrait.picture, complex(*portrait.mesh[rng.choice(IN_MESH), :2])
    along, spread = UNIT * np.exp(1j * rng.normal(-np.pi / 2, 0.8)), rng.uniform(0, 0.16)
    palm, tone = tip - 1.15 * along, portrait.skin * rng.uniform(0.8, 1.25)
    parts = [(palm - 2 * along, palm - 0.3 * along, 0.62), (palm - 0.25 * along, palm, 0.84)]
    for place, length in zip((-1.5, -0.5, 0.5, 1.5), (0.65, 0.85, 0.92, 0.82), strict=True):
        knuckle, length = palm + (0.3 + 0.2j * place) * along, length * (1 if rng.random() < 0.8 else 0.3)
        parts.append((knuckle, knuckle + length * along * np.exp(1j * spread * place), 0.2))
    parts.append((palm + (-0.3 + 0.3j) * along, palm + (0.25 + 0.75j) * along, 0.24))
    masks = [_mask(stroke, np.array([a, b]).view(float).reshape(2, 2), 255, width * UNIT) for a, b, width in parts]
    hand = np.max(masks, 0)
    rounded = cv2.GaussianBlur(np.max([cv2.erode(mask, np.ones((3, 3))) for mask in masks], 0), (0, 0), 3)
    shading = 0.25 + 0.75 * rounded + 0.06 * smooth_noise(rng, 12) + 0.025 * smooth_noise(rng, 70)
    return _in_front(picture, tone * shading, hand, rng)


def hold_object(portrait: Portrait, other: Portrait, rng: np.random.Generator):
    """The picture with a straight-edged or round thing over part of the face, cut from another portrait."""
    middle, at = portrait.mesh[:SKIN, :2].mean(0), portrait.mesh[rng.choice(IN_MESH), :2]
    if rng.random() < 0.6:
        mask = ramp(_past_line(middle, rng) - rng.uniform(0.1, 0.7) * UNIT)
    else:
        mask = _mask(disc, at, rng.uniform(0.15, 0.4) * UNIT, [255])
    return _in_front(portrait.picture, _texture(other, rng), mask, rng)


def new_background(portrait: Portrait, depth, other: Portrait, rng: np.random.Generator):
    """The picture with what lies well behind the head, which a turn smears, cut from another portrait."""
    behind = ramp(depth - float(portrait.mesh[:, 2].max()) - 0.3 * UNIT, 0.3 * UNIT)
    return blend(portrait.picture, _texture(other, rng), cv2.blur(behind, (3, 3)))


def _texture(portrait, rng):
    """A picture of no face: a corner of a portrait, enlarged."""
    corner = np.rot90(portrait.picture, rng.integers(4))[: 2 * SIDE // 5, : 2 * SIDE // 5]
    return cv2.resize(np.rot90(corner, rng.integers(4)), (SIDE, SIDE))


def _in_front(picture, paint, mask, rng):
    shadow = cv2.blur(np.roll(mask, rng.integers(-5, 6, 2), (0, 1)), (11, 11))
    return blend(picture * (1 - rng.uniform(0.1, 0.5) * shadow), paint, mask)


def side_light(portrait: Portrait, depth, rng: np.random.Generator):
    """The picture under a lamp from any side, by Lambert's law on the mesh's depth."""
    slope_y, slope_x = np.gradient(cv2.GaussianBlur(np.minimum(depth, portrait.mesh[:, 2].max()), (0, 0), 2.5))
    x, y, z = rng.normal(0, 1), rng.normal(-0.2, 0.6), rng.uniform(0.2, 1)
    lit = (x * slope_x + y * slope_y + z) / np.sqrt((slope_x**2 + slope_y**2 + 1) * (x * x + y * y + z * z))
    return portrait.picture * blend(1.0, 1.5 * np.maximum(lit, 0), rng.uniform(0.35, 0.8))


def cast_shadow(portrait: Portrait, rng: np.random.Generator):
    """The picture with the edge of a shadow across the face."""
    at = portrait.mesh[EYE_CORNERS, :2].mean(0) + rng.normal(0, 0.4 * UNIT, 2)
    edge = ramp(_past_line(at, rng) + 8 * smooth_noise(rng, 8), rng.uniform(3, 40))
    return portrait.picture * (1 - rng.uniform(0.25, 0.65) * edge)


def blur(picture, rng: np.random.Generator):
    """The picture out of focus, or smeared by motion."""
    if rng.random() < 0.6:
        return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.7, 2.2))
    kernel, reach = np.zeros((15, 15), np.uint8), rng.uniform(-5, 5, 2)
    stroke(kernel, [7 - reach, 7 + reach], 255)
    return cv2.filter2D(picture, -1, kernel / np.float32(kernel.sum()))


def dim(picture, rng: np.random.Generator):
    """The picture in poor light: dark, noisy and coarsely compressed."""
    noise = rng.uniform(0.5, 3) * smooth_noise(rng, rng.integers(SIDE // 3, SIDE))
    dark = (picture * rng.uniform(0.15, 0.5) + rng.uniform(0, 15) + noise).clip(0, 255).astype(np.uint8)
    data = cv2.imencode(".jpg", dark, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])[1]
    return cv2.imdecode(data, cv2.IMREAD_GRAYSCALE).astype(np.float32)
