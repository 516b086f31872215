import numpy as np
from scipy.interpolate import RBFInterpolator

from aamkit.morphometrics.space import spline_weights


def test_the_grid_bends_as_a_thin_plate_spline():
    landmarks, moves, places = np.random.default_rng(0).normal(size=(3, 12, 2))
    expected = RBFInterpolator(landmarks, moves, kernel="thin_plate_spline")(places)
    np.testing.assert_allclose(spline_weights(landmarks, places) @ moves, expected, atol=1e-6)


def test_landmarks_in_a_line_carry_the_grid_along():
    line = np.array([[0.0, 0], [1, 0], [2, 0]])
    np.testing.assert_allclose(spline_weights(line, np.array([[1.0, 0.5], [3, -1]])).sum(1), 1, atol=1e-6)
