"""Made expressions and turns: the mesh is moved in 3D, and the picture is drawn again on it.

Turning follows the face profiling of Zhu, Lei, Liu, Shi and Li (2016): rings round the face give hair, neck and
background a depth too.
"""

from dataclasses import replace

import cv2
import numba
import numpy as np
from landmarks import EARS, LOWER_LIDS, LOWER_LIP, OVAL, SKIN, UPPER_LIDS, UPPER_LIP
from portraits import UNIT, Portrait, X, Y, between, blend, pose_of, ramp, smooth_noise, turn_of
from scipy.spatial import Delaunay

from aamkit.shape.camera import rotation

# Each ring's size over the face's outline, how far its depth has gone to the background's, and how much of the
# outline's movement in an expression it shares.
RINGS = ((1.13, 0.35, 0.85), (1.35, 1.0, 0.35), (4.0, 1.0, 0.0))
BACKGROUND_DEPTH = 0.35  # behind the ears


class Head:
    """The mean head, with its triangles and the moves that make expressions."""

    def __init__(self, mean):
        self.mean, self.moves = mean, _moves(mean)
        self._triangles = Delaunay(_with_rings(mean, 1.0)[:, :2]).simplices

    def posed(self, portrait: Portrait, amounts: dict[str, float], view=None, nearness: float = 0.0):
        """The portrait with an expression, and the (SIDE, SIDE) depth of its pixels.

        Args:
            portrait: To edit.
            amounts: How much of each of `moves` to add.
            view: The yaw and pitch to turn it to, in degrees; None leaves it as it faces.
            nearness: The eye distance over the camera's, which adds perspective.
        """
        before, turn = _with_rings(portrait.mesh[:SKIN], UNIT), turn_of(portrait.mesh[:SKIN], self.mean)
        move = UNIT * sum((amount * self.moves[name] for name, amount in amounts.items()), 0 * self.mean) @ turn.T
        after = before + np.vstack([move, *(share * move[OVAL] for *_, share in RINGS)])
        irises = portrait.mesh[SKIN:] + np.repeat([move[lid].mean(0) for lid in LOWER_LIDS], 5, 0)
        after, middle = np.vstack([after, irises]), portrait.mesh[:SKIN].mean(0)
        if view is not None:
            after = (after - middle) @ (rotation(*view, pose_of(portrait.mesh, self.mean)[2]) @ turn.T).T + middle
        after[:, :2] = middle[:2] + (after - middle)[:, :2] / (1 + nearness * (after - middle)[:, 2:] / UNIT)
        still = slice(len(before) - len(OVAL), len(before))  # The outermost ring stays, behind all else.
        after[still] = before[still] + (0, 0, 3 * UNIT)
        source = np.dstack([X, Y, np.full_like(X, 10 * UNIT)])
        _draw_triangles(after[self._triangles], before[self._triangles], source)
        picture = cv2.remap(portrait.picture, source[..., :2], None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        return replace(portrait, picture=picture, mesh=np.vstack([after[:SKIN], after[-len(irises) :]])), source[..., 2]


def _with_rings(mesh, unit):
    outline, middle = mesh[OVAL], mesh[OVAL].mean(0)
    rings = [middle + size * (outline - middle) for size, *_ in RINGS]
    for ring, (_, sunk, _) in zip(rings, RINGS, strict=True):
        ring[:, 2] = blend(outline[:, 2], mesh[EARS, 2].mean() + BACKGROUND_DEPTH * unit, sunk)
    return np.vstack([mesh, *rings])


def _moves(mean):
    """(SKIN, 3) moves of the mean head's points, each of about unit length where it is largest."""
    x, y, z = mean.T
    zero, mouth, half_width = 0 * x, mean[UPPER_LIP + LOWER_LIP].mean(0), np.ptp(mean[UPPER_LIP, 0]) / 2
    below_seam = y - np.mean(between(mean, UPPER_LIP, LOWER_LIP, x), 0)
    below_seam[UPPER_LIP[1:-1]], below_seam[LOWER_LIP[1:-1]], below_seam[[UPPER_LIP[0], UPPER_LIP[-1]]] = -1e-6, 1e-6, 0
    lower, from_seam = below_seam > 0, abs(below_seam)

    def near(point, width, height, right=0.0, down=0.0):
        return np.exp(-(((x - point[0] - right) / width) ** 2) - ((y - point[1] - down) / height) ** 2)

    # The lips part most in the middle, and their corners go part of the way with the jaw, which hinges at the ears.
    arch = np.clip(1 - abs(x / half_width) ** 2.5, 0, 1) ** 0.6
    parted = 1 - (1 - arch) * np.exp(-from_seam / 0.15)
    with_jaw, hinge = np.where(lower, 0.42 + 0.58 * parted, 0.42 * (1 - parted)), mean[EARS].mean(0)
    lips, below_nose = near(mouth, 0.48, 0.3), ramp(y - mouth[1] + 0.2, 0.2)
    moves = {
        "jaw": with_jaw * np.array([zero, hinge[2] - z, 0.7 * (y - hinge[1])]) / (hinge[2] - mouth[2]),
        "jaw_sideways": np.array([with_jaw * (hinge[2] - z), zero, zero]),
        "upper_lip": np.array([zero, -arch * ~lower * np.exp(-((from_seam / 0.17) ** 2)), zero]),
        "lower_lip": np.array([zero, arch * lower * np.exp(-((from_seam / 0.25) ** 2)), zero]),
        "pout": lips * np.array([-1.5 * x / half_width, zero, -below_nose]),
        "full_lips": np.array([zero, np.clip(below_seam / 0.1, -1, 1) * near(mouth, 0.3, 0.22), zero]),
        "mouth_sideways": np.array([near(mouth, 0.55, 0.33), zero, zero]),
        "mouth_tilt": np.array([mouth[1] - y, x, zero]) * near(mouth, 0.55, 0.33) / half_width,
        "lower_lip_sideways": np.array([lower * arch * near(mouth, 0.55, 0.33), zero, zero]),
        "nose_sideways": np.array([near(mouth, 0.3, 0.25, down=-0.35), zero, zero]),
        "mouth_up": np.array([zero, -near(mouth, 0.5, 0.28), zero]),
    }
    for side, sign, lid, corner in zip(("right", "left"), (-1, 1), UPPER_LIDS, mean[UPPER_LIP][[0, -1]], strict=True):
        eye, lifted = mean[lid].mean(0), near(corner, 0.24, 0.26, right=0.05 * sign)
        above_eye = np.clip((mean[lid, 1].min() - y - 0.01) / 0.12, 0, 1)
        knit = above_eye * near(eye, 0.25, 0.3, right=-0.2 * sign, down=-0.18)
        moves[f"{side}_smile"] = lifted * np.array([[0.6 * sign], [-1], [0.5]])
        wrinkled = np.array([zero, -0.4 * near(mouth, 0.2, 0.2, right=0.2 * sign, down=-0.3), zero])
        moves[f"{side}_sneer"] = moves["upper_lip"] * ramp(sign * x, 0.5) + wrinkled
        moves[f"{side}_droop"] = moves["lower_lip"] * ramp(sign * x, 0.5)
        moves[f"{side}_brow"] = np.array([zero, -above_eye * near(eye, 0.45, 0.4, down=-0.2), zero])
        moves[f"{side}_arch"] = moves[f"{side}_brow"] * np.clip(sign * (x - eye[0]) / 0.2 + 0.5, -1, 1)[None]
        moves[f"{side}_stretch"] = lifted * np.array([[sign], [0], [0.5]])
        moves[f"{side}_frown"] = knit * np.array([[-0.6 * sign], [1], [0]])
        moves[f"{side}_cheek"] = near(corner, 0.22, 0.35, right=0.3 * sign) * np.array([[sign], [0], [-0.5]])
    return {name: move.T for name, move in moves.items()}


@numba.njit
def _draw_triangles(after, before, source):
    """Fill (H, W, 3) `source` with the x and y before, and the depth after, of the nearest of (T, 3, 3) triangles."""
    for (a, b, c), (p, q, r) in zip(after, before):  # noqa: B905 - Numba has no strict zip
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        if abs(area) < 1e-9:
            continue
        left, right = int(min(a[0], b[0], c[0])), int(max(a[0], b[0], c[0])) + 1
        top, bottom = int(min(a[1], b[1], c[1])), int(max(a[1], b[1], c[1])) + 1
        for y in range(max(top, 0), min(bottom, source.shape[0])):
            for x in range(max(left, 0), min(right, source.shape[1])):
                v = ((x - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (y - a[1])) / area
                w = ((b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1])) / area
                u = 1 - v - w
                depth = u * a[2] + v * b[2] + w * c[2]
                if min(u, v, w) >= -1e-6 and depth < source[y, x, 2]:
                    source[y, x, 0] = u * p[0] + v * q[0] + w * r[0]
                    source[y, x, 1] = u * p[1] + v * q[1] + w * r[1]
                    source[y, x, 2] = depth


def fill_mouth(portrait: Portrait, donor: Portrait | None, rng: np.random.Generator) -> Portrait:
    """The portrait with the inside of another's open mouth between its lips, or else with painted teeth and tongue."""
    lips, picture = portrait.mesh[UPPER_LIP + LOWER_LIP, :2], portrait.picture.copy()
    (left, top), (right, bottom) = lips.min(0), lips.max(0)
    window = np.s_[int(top) - 2 : int(bottom) + 4, int(left) - 1 : int(right) + 3]
    x, y = X[window], Y[window]
    upper, lower = between(portrait.mesh, UPPER_LIP, LOWER_LIP, x[0])
    along, down = (x - left) / (right - left), (y - upper) / np.maximum(lower - upper, 1)
    if donor:
        columns = blend(*donor.mesh[UPPER_LIP, 0][[0, -1]], along)
        rows = blend(*between(donor.mesh, UPPER_LIP, LOWER_LIP, columns), down)
        inside = cv2.remap(donor.picture, np.dstack([columns, rows]).astype(np.float32), None, cv2.INTER_LINEAR) * 1.0
        inside /= donor.skin
    else:
        front = np.clip(1 - (2 * along - 1) ** 2, 0, 1)
        inside = rng.uniform(0.03, 0.25) + 0.03 * smooth_noise(rng, 5, x.shape)
        tongue = ramp(down - 1 + rng.uniform(0.2, 0.9) * front, rng.uniform(0.1, 0.5)) * (rng.random() < 0.65)
        inside = blend(inside, rng.uniform(0.25, 0.95) * (1 + 0.1 * smooth_noise(rng, 6, x.shape)), tongue)
        seams = abs(np.cos(np.arcsin(np.clip(2 * along - 1, -1, 1)) * rng.uniform(6, 9) + np.pi / 2))
        enamel = rng.uniform(0.7, 1.4) * (0.35 + 0.65 * front) * (1 - rng.uniform(0.1, 0.35) * (1 - seams) ** 4)
        for past_lip, most, shade in ((lower - y, 0.06, rng.uniform(0.6, 1)), (y - upper, 0.1, 1.0)):
            height = rng.uniform(-0.4, 1) * most * UNIT * front ** rng.uniform(0.2, 1) * (0.9 + 0.1 * seams)
            inside = blend(inside, shade * enamel, ramp(height - past_lip, 1.5) * ramp(height - 1))
        inside *= 1 - rng.uniform(0.1, 0.6) * np.exp(-np.maximum(y - upper, 0) / 1.5)
    opacity = ramp(y - upper, 1.5) * ramp(lower - y, rng.uniform(1.5, 3)) * ramp(lower - upper - 1.5, 2)
    picture[window] = blend(picture[window], np.minimum(inside * portrait.skin, 250), opacity)
    return replace(portrait, picture=picture)
