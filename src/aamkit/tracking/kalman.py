"""Predicting where the object will be, and steadying where it is."""

import math

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels import kalman as kernels
from aamkit.kernels.kalman import AGILITY, COVARIANCE, POSE, VALUE, VARIANCE, VELOCITY_VARIANCE
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import align

# What is not known of a new object, in sizes and in sizes a second.
FIRST_DEVIATION, FIRST_SPEED, FIRST_DEFORMING = 0.01, 2.0, 0.1
# The weight of each frame in the estimate of how much fits shake.
SHAKE_RATE = 0.1


class KalmanFilter:
    """A filter over pose and shape, each coordinate with its own velocity.

    The process noise rises at once to explain a surprise and falls slowly after it. So a still object is averaged
    over many frames, and a quick one is followed without lag.
    """

    def __init__(self, shape: ShapeModel, points: Array) -> None:
        factor, shift = shape.pose(points)
        self._mean, self._seconds = shape.mean, 1.0
        self._points, self._velocity, self._bend, self._noise = points, 0 * points, 0 * points, 0.0
        self._state = np.zeros((POSE + points.size, AGILITY + 1))
        self._state[:, VALUE] = factor.real, factor.imag, shift.real, shift.imag, *align(points, shape.mean).ravel()
        self._state[:, VARIANCE] = FIRST_DEVIATION**2
        self._state[:POSE, VELOCITY_VARIANCE] = FIRST_SPEED**2
        self._state[POSE:, VELOCITY_VARIANCE] = FIRST_DEFORMING**2

    @property
    def covariance(self) -> Array:
        """(4 + 2 L, 2, 2) for each coordinate and its velocity, in units of the object's size."""
        return self._state[:, [[VARIANCE, COVARIANCE], [COVARIANCE, VELOCITY_VARIANCE]]]

    def shake(self, points: Array, most: float) -> float:
        """Note the fit of the predicted frame, and give the deviation, up to `most`, by which fits shake at random.

        Smooth motion bends the same way in two frames running. White noise of variance v bends back, so that the
        product of two such second differences has a mean of -4 v.
        """
        velocity = (points - self._points) / self._seconds
        bend = (velocity - self._velocity) * self._seconds
        variance = -float(np.vdot(bend, self._bend)) / points.size / 4
        self._points, self._velocity, self._bend = points, velocity, bend
        self._noise += SHAKE_RATE * (min(max(variance, -(most**2)), most**2) - self._noise)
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
