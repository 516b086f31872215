import itertools

import numpy as np
import pytest

from aamkit.shape.model import Votes, train_shape
from aamkit.tracking.kalman import KalmanFilter

POINTS = np.random.default_rng(0).uniform(0, 100, (9, 2))
SHAPE = train_shape(POINTS[None])


def run(times, path, noise, deviation=0.2):
    rng, kalman, results = np.random.default_rng(1), KalmanFilter(SHAPE, POINTS), []
    for before, now in itertools.pairwise(times):
        predicted = kalman.predict(now - before)[0]
        filtered = kalman.correct(Votes.round(POINTS + path(now) + rng.normal(0, noise, POINTS.shape), deviation))
        results.append([predicted - POINTS - path(now), filtered - POINTS - path(now)])
    return np.swapaxes(results, 0, 1)


def test_a_still_object_is_steadied():
    filtered = run(np.arange(200) / 30, lambda _: 0, noise=0.1)[1]
    assert np.diff(filtered[50:], axis=0).std() < 0.15 * 0.1 * np.sqrt(2)


def test_a_quick_object_does_not_lag():
    predicted, filtered = run(np.arange(90) / 30, lambda t: 80 * np.sin(6 * t), noise=0.1)
    assert abs(filtered).mean() < 0.15
    assert abs(predicted[3:]).mean() < 0.3 * 10  # It moves 10 pixels a frame on average.


def test_prediction_uses_the_real_times():
    times = np.cumsum(np.random.default_rng(2).uniform(0.01, 0.1, 60))
    predicted = run(times, lambda t: 100 * (t - times[0]), noise=0)[0]
    assert abs(predicted[5:]).max() < 1  # It moves up to 10 pixels a frame.


@pytest.mark.parametrize("seed", range(3))
def test_the_covariance_stays_positive(seed):
    rng, kalman = np.random.default_rng(seed), KalmanFilter(SHAPE, POINTS)
    for _ in range(1500):
        kalman.predict(10 ** rng.uniform(-4, 2))
        measured = POINTS + rng.normal(0, 10 ** rng.uniform(-3, 1), POINTS.shape)
        points = kalman.correct(Votes.round(measured, 10 ** rng.uniform(-3, 3, len(POINTS))))
        variances, covariance = kalman.covariance[:, [0, 1], [0, 1]], kalman.covariance[:, 0, 1]
        assert np.isfinite(points).all() and (variances > 0).all()
        assert (covariance**2 <= variances.prod(1) * (1 + 1e-9)).all()
