"""A Kalman filter for each coordinate of a pose and a shape, with process noise that follows the innovations.

A row of `state` is one coordinate: four of pose `(a, b, x, y)` in pixels, then x and y of each landmark in the model's
frame. Its velocity is driven by white noise of density AGILITY. Variances are in units of the object's size, squared.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.posterior import pose_of, to_model, turn_form
from aamkit.kernels.simd import kernel

VALUE, VELOCITY, VARIANCE, COVARIANCE, VELOCITY_VARIANCE, AGILITY = range(6)
POSE = 4

# An innovation whose square is over this many times its variance shows that the motion has changed.
SURPRISE = 2.0
# Seconds in which the process noise falls by e while nothing surprises, and the least that it falls to.
CALMING, LEAST_AGILITY = 0.25, 1e-6
# Seconds for which a velocity lasts: an object travels on, but it does not go on deforming.
POSE_PERSISTENCE, SHAPE_PERSISTENCE = 2.0, 0.3


@kernel
def _disturb(row: Array, agility: float, seconds: float) -> None:
    """P += Q."""
    row[VARIANCE] += agility * seconds**3 / 3
    row[COVARIANCE] += agility * seconds**2 / 2
    row[VELOCITY_VARIANCE] += agility * seconds


@kernel
def _write_points(state: Array, points: Array) -> None:
    a, b, x, y = state[0, VALUE], state[1, VALUE], state[2, VALUE], state[3, VALUE]
    for i in range(len(points)):
        u, v = state[POSE + 2 * i, VALUE], state[POSE + 2 * i + 1, VALUE]
        points[i, 0], points[i, 1] = a * u - b * v + x, b * u + a * v + y


@kernel
def predict(state: Array, seconds: float, points: Array) -> float:
    """x = F x and P = F P F' + Q. Writes the (L, 2) points, and returns how far off their pose may be."""
    spread, calming = 0.0, np.exp(-seconds / CALMING)
    pose_kept, shape_kept = np.exp(-seconds / POSE_PERSISTENCE), np.exp(-seconds / SHAPE_PERSISTENCE)
    for k in range(len(state)):
        row = state[k]
        kept, persistence = (pose_kept, POSE_PERSISTENCE) if k < POSE else (shape_kept, SHAPE_PERSISTENCE)
        travel = persistence * (1 - kept)
        row[VALUE] += travel * row[VELOCITY]
        row[VELOCITY] *= kept
        row[VARIANCE] += travel * (2 * row[COVARIANCE] + travel * row[VELOCITY_VARIANCE])
        row[COVARIANCE] = kept * (row[COVARIANCE] + travel * row[VELOCITY_VARIANCE])
        row[VELOCITY_VARIANCE] *= kept * kept
        _disturb(row, row[AGILITY], seconds)
        row[AGILITY] = LEAST_AGILITY + calming * row[AGILITY]
        if k < POSE:
            # A change of angle or scale moves the points about half as far as it moves the size's end.
            spread += row[VARIANCE] / 4 if k < 2 else row[VARIANCE]
    _write_points(state, points)
    return float(np.sqrt(spread))


@kernel
def _observe(row: Array, value: float, noise: float, unit: float, seconds: float) -> None:
    innovation = value - row[VALUE]
    if not np.isfinite(innovation + noise):
        return
    excess = (innovation / unit) ** 2 / SURPRISE - row[VARIANCE] - noise
    if excess > 0:
        row[AGILITY] += 3 * excess / seconds**3
        _disturb(row, 3 * excess / seconds**3, seconds)
    # K = P H' / S; x += K innovation; P -= K S K', written so that rounding cannot make it negative.
    variance, covariance, total = row[VARIANCE], row[COVARIANCE], row[VARIANCE] + noise
    determinant = max(variance * row[VELOCITY_VARIANCE] - covariance * covariance, 0.0)
    row[VALUE] += variance / total * innovation
    row[VELOCITY] += covariance / total * innovation
    row[VARIANCE], row[COVARIANCE] = variance * noise / total, covariance * noise / total
    row[VELOCITY_VARIANCE] = (determinant + row[VELOCITY_VARIANCE] * noise) / total


@kernel
def correct(state: Array, mean: Array, measured: Array, precision: Array, seconds: float, points: Array) -> None:
    """Take in (L, 2) points of (L, 2, 2) precision, `seconds` after the last ones, and write the filtered points."""
    pose = pose_of(mean, measured)
    information = 0.0
    for i in range(len(mean)):
        xx, xy, yy = turn_form(pose[0], -pose[1], precision[i, 0, 0], precision[i, 0, 1], precision[i, 1, 1])
        u, v = to_model(pose, measured[i, 0], measured[i, 1])
        _observe(state[POSE + 2 * i], u, yy / (xx * yy - xy * xy), 1.0, seconds)
        _observe(state[POSE + 2 * i + 1], v, xx / (xx * yy - xy * xy), 1.0, seconds)
        information += (xx + yy) / 2
    # Neighbouring points err together, so the pose is known no better than a typical point.
    noise, size = len(mean) / information, np.hypot(pose[0], pose[1])
    for k in range(POSE):
        _observe(state[k], pose[k], 4 * noise if k < 2 else noise, size, seconds)
    _write_points(state, points)


@kernel
def smooth(points: Array, weights: Array, step: float, rounds: int) -> Array:
    """The (T, L, 2) paths that minimise `weights * |path - points|^2` plus a cost for each step from frame to frame.

    That cost is the step's square while it is under `step`, and grows only in proportion beyond. So a point of
    little (T, L) weight is drawn to its neighbours in time, while a real jump stays sharp. Each of the `rounds` of
    reweighted least squares solves a tridiagonal system.
    """
    count, paths = len(points), points.copy()
    links, carried = np.zeros(count + 1), np.zeros(count)
    for i in range(points.shape[1]):
        links[1:count] = 1.0
        for _ in range(rounds):
            x = y = before = 0.0
            for t in range(count):
                pivot = weights[t, i] + links[t] * (1 - before) + links[t + 1]
                x = (weights[t, i] * points[t, i, 0] + links[t] * x) / pivot
                y = (weights[t, i] * points[t, i, 1] + links[t] * y) / pivot
                paths[t, i, 0], paths[t, i, 1] = x, y
                carried[t] = before = links[t + 1] / pivot
            for t in range(count - 2, -1, -1):
                paths[t, i, 0] += carried[t] * paths[t + 1, i, 0]
                paths[t, i, 1] += carried[t] * paths[t + 1, i, 1]
                dx, dy = paths[t + 1, i, 0] - paths[t, i, 0], paths[t + 1, i, 1] - paths[t, i, 1]
                links[t + 1] = step / np.sqrt(step * step + dx * dx + dy * dy)
    return paths
