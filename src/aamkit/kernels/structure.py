"""A deformable 3D shape, seen by a scaled orthographic camera, fitted to 2D points.

A `basis` is (L, 3, COLUMNS) float32 and the shape is `basis @ state`. Its first POSE columns are zero, the modes
follow, and the last is the mean, for which `state` holds 1. A `camera` is (3, 4): a rotation, and beside it the shift
in x and y, and the scale. The unknowns of a step are a shift, a change of scale, a small rotation about the camera's
axes, and the modes.
"""

import math

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.linear import BLOCK_COLUMNS, back_substitute, eliminate, multiply
from aamkit.kernels.simd import WIDTH, kernel, load, splat, store, total

COLUMNS, POSE = BLOCK_COLUMNS, 6
LAST = COLUMNS - 1
MOST_STEPS = 12
SETTLED = 0.01  # radians: the step after one this small is far below the noise of a pose
LONGEST_TURN = 0.7  # radians in one step, beyond which the linearisation is no guide
DAMPING = 1.0  # keeps a pose that the points do not determine where it is


@kernel
def start_camera(basis: Array, points: Array, weights: Array, camera: Array) -> None:
    """Set `camera` to the mean view, or its mirror image if that is nearer, under the best similarity transform."""
    mass = u = v = x = y = uu = ux = uy = vx = vy = 0.0
    for i in range(len(basis)):
        w, px, py, pu, pv = weights[i], points[i, 0], points[i, 1], basis[i, 0, LAST], basis[i, 1, LAST]
        if w > 0 and math.isfinite(px + py):
            mass, u, v, x, y = mass + w, u + w * pu, v + w * pv, x + w * px, y + w * py
            uu, ux, uy = uu + w * (pu * pu + pv * pv), ux + w * pu * px, uy + w * pu * py
            vx, vy = vx + w * pv * px, vy + w * pv * py
    ux, uy, vx, vy = ux - u * x / mass, uy - u * y / mass, vx - v * x / mass, vy - v * y / mass
    side, norm = -1.0 if ux * vy < uy * vx else 1.0, uu - (u * u + v * v) / mass
    a, b = (side * ux + vy) / norm, (side * uy - vx) / norm
    scale = math.sqrt(a * a + b * b)
    camera[0, 0], camera[0, 1], camera[0, 2] = side * a / scale, -b / scale, 0.0
    camera[1, 0], camera[1, 1], camera[1, 2] = side * b / scale, a / scale, 0.0
    camera[2, 0], camera[2, 1], camera[2, 2] = 0.0, 0.0, 1.0
    camera[0, 3], camera[1, 3], camera[2, 3] = (
        (x - a * side * u + b * v) / mass,
        (y - b * side * u - a * v) / mass,
        scale,
    )


@kernel
def _linearise(basis: Array, state: Array, camera: Array, points: Array, jacobian: Array, placed: Array) -> None:
    """The (L, 3) shape in pixels, and its (2 L, COLUMNS) Jacobian in the model's unit, with the residual last."""
    scale, first, second = camera[2, 3], load(state, 0), load(state, WIDTH)
    for i in range(len(basis)):
        x = y = z = 0.0
        u0 = u1 = v0 = v1 = splat(0)
        for k in range(3):
            b0, b1 = load(basis, (i, k, 0)), load(basis, (i, k, WIDTH))
            p = total(b0 * first + b1 * second)
            x, y, z = x + camera[0, k] * p, y + camera[1, k] * p, z + camera[2, k] * p
            u0, u1, v0, v1 = (
                u0 + camera[0, k] * b0,
                u1 + camera[0, k] * b1,
                v0 + camera[1, k] * b0,
                v1 + camera[1, k] * b1,
            )
        store(jacobian, (2 * i, 0), u0), store(jacobian, (2 * i, WIDTH), u1)
        store(jacobian, (2 * i + 1, 0), v0), store(jacobian, (2 * i + 1, WIDTH), v1)
        placed[i, 0], placed[i, 1], placed[i, 2] = scale * x + camera[0, 3], scale * y + camera[1, 3], scale * z
        dx, dy = (points[i, 0] - placed[i, 0]) / scale, (points[i, 1] - placed[i, 1]) / scale
        if not math.isfinite(dx + dy):
            dx = dy = 0.0
        row, below = 2 * i, 2 * i + 1
        jacobian[row, 0], jacobian[row, 2], jacobian[row, 4], jacobian[row, 5], jacobian[row, LAST] = 1, x, z, -y, dx
        jacobian[below, 1], jacobian[below, 2], jacobian[below, 3], jacobian[below, 5] = 1, y, -z, x
        jacobian[below, LAST] = dy


@kernel
def _move(camera: Array, state: Array, step: Array) -> float:
    """Take a step, and give the angle by which it asked to turn."""
    angle = math.sqrt(step[3] * step[3] + step[4] * step[4] + step[5] * step[5] + 1e-30)
    share = min(1.0, LONGEST_TURN / angle)
    x, y, z, c, s = step[3] / angle, step[4] / angle, step[5] / angle, math.cos(share * angle), math.sin(share * angle)
    for k in range(3):  # Rodrigues' formula, on each column.
        p, q, r = camera[0, k], camera[1, k], camera[2, k]
        along = (1 - c) * (x * p + y * q + z * r)
        camera[0, k] = c * p + s * (y * r - z * q) + along * x
        camera[1, k] = c * q + s * (z * p - x * r) + along * y
        camera[2, k] = c * r + s * (x * q - y * p) + along * z
    camera[0, 3] += camera[2, 3] * share * step[0]
    camera[1, 3] += camera[2, 3] * share * step[1]
    camera[2, 3] *= math.exp(share * step[2])
    for k in range(POSE, LAST):
        state[k] += share * step[k]
    return angle


@kernel
def fit_camera(
    basis: Array, modes: int, noise: float, points: Array, weights: Array, precision: Array, camera: Array, state: Array
) -> tuple[Array, Array, Array, Array]:
    """Improve `camera` and `state` by Gauss-Newton steps, with a standard normal prior on the modes.

    A point departs from the model with the variance `noise / weights[i]`, in the model's unit, and is itself measured
    with an (L, 2, 2) `precision` in pixels, or exactly if that array is empty.

    Returns:
        The (L, 3) shape in pixels; its Jacobian; each point's (L, 3) weight as xx, xy, yy; and the (COLUMNS, COLUMNS)
        covariance of the unknowns.
    """
    count, used = len(basis), POSE + modes
    placed, forms = np.empty((count, 3)), np.zeros((count, 3))
    jacobian, weighted = np.empty((2 * count, COLUMNS), np.float32), np.empty((2 * count, COLUMNS), np.float32)
    normal, covariance = np.empty(((used + 3) // 4 * 4, COLUMNS), np.float32), np.empty((COLUMNS, COLUMNS), np.float32)
    system, step = np.empty((used, 2 * COLUMNS), np.float32), np.zeros(COLUMNS, np.float32)
    area = camera[2, 3] * camera[2, 3]
    for i in range(count):
        xx, xy, yy = 1 / noise, 0.0, 1 / noise
        if len(precision):
            xx, xy, yy = precision[i, 0, 0] * area, precision[i, 0, 1] * area, precision[i, 1, 1] * area
            both = noise * (xx * yy - xy * xy)
            shrink = 1 / (1 + noise * (xx + yy + both))
            xx, xy, yy = (xx + both) * shrink, xy * shrink, (yy + both) * shrink
        if weights[i] > 0 and math.isfinite(points[i, 0] + points[i, 1] + xx + xy + yy):
            forms[i, 0], forms[i, 1], forms[i, 2] = weights[i] * xx, weights[i] * xy, weights[i] * yy

    turned = 1.0
    for taken in range(MOST_STEPS + 1):
        _linearise(basis, state, camera, points, jacobian, placed)
        if taken == MOST_STEPS or not turned > SETTLED:
            break
        for i in range(count):
            for j in range(0, COLUMNS, WIDTH):
                u, v = load(jacobian, (2 * i, j)), load(jacobian, (2 * i + 1, j))
                store(weighted, (2 * i, j), forms[i, 0] * u + forms[i, 1] * v)
                store(weighted, (2 * i + 1, j), forms[i, 1] * u + forms[i, 2] * v)
        multiply(jacobian, weighted, normal, False)
        for k in range(used):  # Rows of [J'WJ + prior, J'Wr | I].
            for j in range(0, COLUMNS, WIDTH):
                store(system, (k, j), load(normal, (k, j))), store(system, (k, COLUMNS + j), splat(0))
            system[k, k] += DAMPING if k < POSE else 1.0
            system[k, LAST] -= state[k]
            system[k, COLUMNS + k] = 1
        eliminate(system, used)
        back_substitute(system, used, LAST, step)
        turned = _move(camera, state, step)

    factor = np.empty((used, COLUMNS), np.float32)
    for k in range(used):
        for j in range(0, COLUMNS, WIDTH):
            store(factor, (k, j), load(system, (k, COLUMNS + j)))
    multiply(factor, factor, covariance, False)
    return placed, jacobian, forms, covariance


@kernel
def predict_points(
    placed: Array, jacobian: Array, forms: Array, covariance: Array, scale: float, noise: float, doubt: float
) -> tuple[Array, Array]:
    """From what `fit_camera` gives: where the other points put each point, and the precision of that over `doubt`."""
    points, precision = np.empty((len(placed), 2)), np.empty((len(placed), 2, 2))
    for i in range(len(placed)):
        u0 = u1 = v0 = v1 = splat(0)
        for k in range(LAST):
            c0, c1, a, b = (
                load(covariance, (k, 0)),
                load(covariance, (k, WIDTH)),
                jacobian[2 * i, k],
                jacobian[2 * i + 1, k],
            )
            u0, u1, v0, v1 = u0 + a * c0, u1 + a * c1, v0 + b * c0, v1 + b * c1
        x0, x1 = load(jacobian, (2 * i, 0)), load(jacobian, (2 * i, WIDTH))
        y0, y1 = load(jacobian, (2 * i + 1, 0)), load(jacobian, (2 * i + 1, WIDTH))
        xx, xy, yy = total(u0 * x0 + u1 * x1), total(u0 * y0 + u1 * y1), total(v0 * y0 + v1 * y1)
        # Taking away the point's own weight W turns its covariance C into C (I - W C)^-1.
        wxx, wxy, wyy = forms[i, 0], forms[i, 1], forms[i, 2]
        p, q, r, s = 1 - wxx * xx - wxy * xy, -wxx * xy - wxy * yy, -wxy * xx - wyy * xy, 1 - wxy * xy - wyy * yy
        inverse = 1 / max(p * s - q * r, 1e-4)
        cxx, cxy, cyy = (xx * s - xy * r) * inverse, (xy * p - xx * q) * inverse, (yy * p - xy * q) * inverse
        dx, dy = jacobian[2 * i, LAST], jacobian[2 * i + 1, LAST]
        dx, dy = wxx * dx + wxy * dy, wxy * dx + wyy * dy
        points[i, 0] = placed[i, 0] - scale * (cxx * dx + cxy * dy)
        points[i, 1] = placed[i, 1] - scale * (cxy * dx + cyy * dy)
        cxx, cyy = cxx + noise, cyy + noise
        inverse = 1 / ((cxx * cyy - cxy * cxy) * scale * scale * doubt)
        if not (inverse > 0 and cxx > 0):
            inverse = 0.0
        precision[i, 0, 0], precision[i, 1, 1] = cyy * inverse, cxx * inverse
        precision[i, 0, 1] = precision[i, 1, 0] = -cxy * inverse
    return points, precision
