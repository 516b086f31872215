"""Predicting where the object will be, and steadying where it is."""

import math
from dataclasses import dataclass

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels import kalman as kernels
from aamkit.kernels.kalman import AGILITY, COVARIANCE, POSE, VALUE, VARIANCE, VELOCITY_VARIANCE
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import align


@dataclass(frozen=True, kw_only=True)
class KalmanSettings:
    """What the filter assumes. Lengths are shares of the object's size.

    Attributes:
        first_deviation: Of a new object's points.
        first_speed: The deviation of its speed, a second.
        first_deforming: The deviation of the speed at which its shape changes.
        jitter: Most of a fit's error lasts from frame to frame. The measurement noise is this share of the radius...
        jitter_margin: ...plus so many times the jitter that the filter has seen...
        most_jitter: ...and at most this.
        jitter_rate: The weight of each frame in the estimate of that jitter.
    """

    first_deviation: float = 0.01
    first_speed: float = 2.0
    first_deforming: float = 0.1
    jitter: float = 0.015
    jitter_margin: float = 2.0
    most_jitter: float = 0.002
    jitter_rate: float = 0.1


SETTINGS = KalmanSettings()


class KalmanFilter:
    """A filter over pose and shape, each coordinate with its own velocity.

    After Chan (2005), but the process noise is not fixed. When a fit lies much further from the prediction than the
    filter expects, the noise is raised at once by enough to explain that, and it then decays. So a still object is
    averaged over many frames, and a quick one is followed without lag.
    """

    def __init__(self, shape: ShapeModel, points: Array) -> None:
        factor, shift = shape.pose(points)
        self._mean, self._seconds = shape.mean, 1.0
        self._points, self._velocity, self._bend, self._noise = points, 0 * points, 0 * points, 0.0
        self._state = np.zeros((POSE + points.size, AGILITY + 1))
        self._state[:, VALUE] = factor.real, factor.imag, shift.real, shift.imag, *align(points, shape.mean).ravel()
        self._state[:, VARIANCE] = SETTINGS.first_deviation**2
        self._state[:POSE, VELOCITY_VARIANCE] = SETTINGS.first_speed**2
        self._state[POSE:, VELOCITY_VARIANCE] = SETTINGS.first_deforming**2

    @property
    def covariance(self) -> Array:
        """(4 + 2 L, 2, 2) for each coordinate and its velocity, in units of the object's size."""
        return self._state[:, [[VARIANCE, COVARIANCE], [COVARIANCE, VELOCITY_VARIANCE]]]

    def jitter(self, points: Array, most: float) -> float:
        """Note the fit of the predicted frame, and give the deviation, up to `most`, by which fits jitter at random.

        Smooth motion bends the same way in two frames running. White noise of variance v bends back, so that the
        product of two such second differences has a mean of -4 v.
        """
        velocity = (points - self._points) / self._seconds
        bend = (velocity - self._velocity) * self._seconds
        variance = -float(np.vdot(bend, self._bend)) / points.size / 4
        self._points, self._velocity, self._bend = points, velocity, bend
        self._noise += SETTINGS.jitter_rate * (min(max(variance, -(most**2)), most**2) - self._noise)
        return math.sqrt(max(self._noise, 0))

    def predict(self, seconds: float) -> tuple[Array, float]:
        """Go forward in time. Gives the (L, 2) points, and how far off they may be as a share of the size."""
        self._seconds, points = seconds, np.empty_like(self._mean)
        return points, kernels.predict(self._state, seconds, points)

    def correct(self, measured: Votes) -> Array:
        """Take in the fit of the frame that was predicted, and give the filtered (L, 2) points."""
        points = np.empty_like(self._mean)
        kernels.correct(self._state, self._mean, *measured, self._seconds, points)
        return points

    def steady(self, points: Array, precision: Array, radius: Array, size: float) -> Array:
        """`correct` with a fit's points and precision, which is first scaled to how much fits jitter."""
        most = SETTINGS.most_jitter * size
        noise = SETTINGS.jitter * radius.sum() / len(points) + SETTINGS.jitter_margin * self.jitter(points, most)
        typical = np.einsum("lii->", precision) / points.size
        return self.correct(Votes(points, precision / (typical * min(noise, most) ** 2)))
