"""Made eyes: lids that shut, squint or open wide, and irises that look elsewhere."""

from dataclasses import replace

import cv2
import numpy as np
from landmarks import IRISES, LOWER_LIDS, UPPER_LIDS
from portraits import UNIT, Portrait, X, Y, between, blend, ramp, smooth_noise

LID_HEIGHT, LASH_LINE = 0.12 * UNIT, 0.016 * UNIT  # the skin that stretches above an eye, and the edge that does not
# MediaPipe leaves about this share of an eye's opening between the lids of a shut eye.
SHUT_GAP = 0.2
LEAST_PIXELS, LEAST_CONTRAST = 40, 0.35  # of an eye that can be edited; the second is a share of the skin's grey level


def move_lids(portrait: Portrait, eye: int, closure: float, lift: float, rng: np.random.Generator) -> Portrait:
    """One eye with its lids moved, column by column.

    Args:
        portrait: To edit.
        eye: 0 for the right one, 1 for the left.
        closure: The share of the opening that the upper lid covers: 1 shuts the eye, and below 0 widens it.
        lift: The share of the opening by which the lower lid first rises, as in a squint or a wink.
        rng: For the look of the lid and the lashes.
    """
    mesh, picture, uppers, lowers = portrait.mesh.copy(), portrait.picture.copy(), UPPER_LIDS[eye], LOWER_LIDS[eye]
    window = _round_eye(mesh, eye)
    x, y = X[window], Y[window]
    upper, lower = between(mesh, uppers, lowers, x[0])
    gap = np.maximum(lower - upper, 0)
    new_lower = lower - lift * gap
    new_upper = upper + closure * (new_lower - upper)

    # Each lid's edge moves whole, the skin behind it stretches, and what shows of the eyeball stays where it is.
    def stretched(past_edge, moved):
        return moved * np.clip(1 - (past_edge - LASH_LINE) / (LID_HEIGHT + moved), 0, 1)

    def sampled(rows):
        return cv2.remap(portrait.picture, x, rows.astype(np.float32), cv2.INTER_CUBIC)

    lid = sampled(y - stretched(new_upper - y, new_upper - upper))
    under = sampled(y + stretched(y - new_lower, lower - new_lower))
    shut, middle = np.clip(closure, 0, 1), gap / (gap.max() + 1e-6)
    # A lowered lid loses its crease and catches the light, and its lashes hang below its edge.
    tone = rng.uniform(0.8, 1.15) * np.median(sampled(lower + y * 0 + 0.1 * UNIT)) * (0.7 + 0.3 * middle)
    bulge = np.exp(-(((new_upper - y - LASH_LINE - 0.6 * gap) / (0.55 * gap + 0.5)) ** 2)) * np.sqrt(middle)
    lid = blend(lid, tone, shut * rng.uniform(0.3, 1) * bulge * ramp(new_upper - y - LASH_LINE, 2))
    edited = blend(blend(picture[window], under, ramp(y - new_lower + 0.5)), lid, ramp(new_upper - y + 0.5 * shut))
    length = rng.uniform(0.008, 0.024) * UNIT * (0.4 + 0.6 * middle)
    lashes = np.exp(-(((y - new_upper - 0.2 * length) / length) ** 2)) * np.sqrt(middle)
    lashes *= rng.uniform(0.25, 0.85) * np.clip(1 + 0.2 * rng.standard_normal(len(gap)), 0, 1.15)
    picture[window] = edited * (1 - shut**2 * lashes)

    opening = mesh[lowers, 1] - mesh[uppers, 1]
    left_open = opening * (1 - lift) * (1 - closure) + SHUT_GAP * opening * shut**2
    mesh[lowers, 1] += opening * (SHUT_GAP / 2 * shut**2 - lift)
    mesh[uppers, 1] = mesh[lowers, 1] - left_open
    mesh[uppers, ::2] = blend(mesh[uppers, ::2], mesh[lowers, ::2], (1 - SHUT_GAP) * shut)
    iris = list(IRISES.values())[eye]
    line = np.mean(between(mesh, uppers, lowers, mesh[iris, 0])) - 0.01 * UNIT
    mesh[iris : iris + 5, 1] += shut**2 * (line - mesh[iris, 1])
    return replace(portrait, picture=picture, mesh=mesh)


def paint_eyeball(portrait: Portrait, original: Portrait, eye: int, gaze, rng: np.random.Generator) -> Portrait:
    """One eye painted anew in the original's tones, with its iris moved by `gaze`, x and y in radii of the iris."""
    mesh, picture, iris = portrait.mesh.copy(), portrait.picture.copy(), list(IRISES.values())[eye]
    window = _round_eye(mesh, eye)
    x, y = X[window], Y[window]
    radius = np.linalg.norm(mesh[iris + 1 : iris + 5] - mesh[iris], axis=1).mean()
    dark, coloured, white = np.percentile(_eyeball(original, eye), (4, 25, 96))
    mesh[iris : iris + 5, :2] += radius * np.asarray(gaze)
    upper, lower = between(mesh, UPPER_LIDS[eye], LOWER_LIDS[eye], x[0])
    inside = ramp(y - upper - 0.3) * ramp(lower - y - 0.3) * ramp(lower - upper - 1)
    away = np.hypot(x - mesh[iris, 0], y - mesh[iris, 1]) / radius
    corners = mesh[UPPER_LIDS[eye], 0][[0, -1]]
    ball = max(white, rng.uniform(0.7, 1.1) * original.skin) * (1 - 1.4 * ((x - corners.mean()) / np.ptp(corners)) ** 2)
    ball = blend(ball, coloured * (1 - 0.3 * away**4 + 0.08 * smooth_noise(rng, 24, x.shape)), ramp(1 - away, 0.3))
    ball = blend(ball, dark, ramp(rng.uniform(0.3, 0.55) - away, 0.25))
    glint = mesh[iris, :2] + radius * rng.uniform(-0.45, 0.3, 2)
    ball = blend(ball, 240, rng.random() * np.exp(-((x - glint[0]) ** 2 + (y - glint[1]) ** 2)))
    ball *= 1 - rng.uniform(0.3, 0.7) * np.exp(-np.maximum(y - upper, 0) / (0.025 * UNIT))
    picture[window] = blend(picture[window], ball, inside)
    return replace(portrait, picture=picture, mesh=mesh)


def make_up(portrait: Portrait, rng: np.random.Generator) -> Portrait:
    """The portrait with a dark line round each eye, and shadow on its lid."""
    picture = portrait.picture.copy()
    line, under, shadow = rng.uniform(0, 1, 3) * (0.85, 0.6, 0.65)
    width, reach = rng.uniform(0.012, 0.035) * UNIT, rng.uniform(0.04, 0.11) * UNIT
    for eye in (0, 1):
        window = _round_eye(portrait.mesh, eye, 0.2)
        x, y, corners = X[window], Y[window], portrait.mesh[UPPER_LIDS[eye], 0][[0, -1]]
        upper, lower = between(portrait.mesh, UPPER_LIDS[eye], LOWER_LIDS[eye], x[0])
        beside = np.maximum(abs(x - corners.mean()) - np.ptp(corners) / 2, 0)
        away, above = np.hypot(beside / 2, np.maximum(upper - y, y - lower).clip(0)), y < (upper + lower) / 2
        dark = np.where(above, line, under) * np.exp(-((away / width) ** 2))
        dark = blend(
            dark, 1, shadow * np.exp(-((away / np.where(above, reach, reach / 2)) ** 2) - (beside / reach) ** 2)
        )
        picture[window] *= 1 - dark * ramp(np.maximum(upper - y, y - lower) + 0.5)
    return replace(portrait, picture=picture)


def eyes_show(portrait: Portrait) -> bool:
    """Whether both eyes are open and plain to see, and so not behind dark glasses."""
    balls = [_eyeball(portrait, eye) for eye in (0, 1)]
    return all(len(ball) > LEAST_PIXELS and np.ptp(ball) > LEAST_CONTRAST * portrait.skin for ball in balls)


def _eyeball(portrait, eye):
    """The grey levels between an eye's lids."""
    window = _round_eye(portrait.mesh, eye)
    upper, lower = between(portrait.mesh, UPPER_LIDS[eye], LOWER_LIDS[eye], X[window][0])
    return portrait.picture[window][(Y[window] > upper + 0.3) & (Y[window] < lower - 0.3)]


def _round_eye(mesh, eye, beside=0.02):
    points = mesh[UPPER_LIDS[eye] + LOWER_LIDS[eye], :2]
    (left, top), (right, bottom) = points.min(0) / UNIT, points.max(0) / UNIT
    top, bottom, left, right = (int(UNIT * edge) for edge in (top - 0.22, bottom + 0.18, left - beside, right + beside))
    return np.s_[top:bottom, left : right + 1]
