import cmath
import math

import cv2
import numpy as np
import pytest

from aamkit.appearance.pyramid import Pyramid
from aamkit.finding.clutter import clutter
from aamkit.finding.window import Window
from aamkit.kernels import finder as kernels
from aamkit.kernels.finder import CELL, CHANNELS, FAINT, HARMONICS

TRIANGLE = np.array([(-0.5, -0.2), (0.5, -0.3), (0.1, 0.4)])


@pytest.fixture(scope="module")
def pyramid():
    return Pyramid.of(cv2.GaussianBlur(clutter(np.random.default_rng(3)), (0, 0), 1.5))


def slow_grid(pyramid, corner, step, rows, columns):
    down, across = np.indices(((rows + 1) * CELL + 2, (columns + 1) * CELL + 2)) - CELL - 0.5
    where = corner + step / CELL * (across + 1j * down)
    grey = pyramid.sample(np.stack([where.real, where.imag], -1), abs(step) / CELL)
    gradient = (grey[1:-1, 2:] - grey[1:-1, :-2]) + 1j * (grey[2:, 1:-1] - grey[:-2, 1:-1])
    waves = [abs(gradient) * np.exp(1j * k * np.angle(gradient)) for k in range(1, HARMONICS + 1)]
    planes = np.array([abs(gradient), *(part for wave in waves for part in (wave.real, wave.imag))])

    def pooling(count):
        return (1 - abs((np.arange((count + 1) * CELL) + 0.5) / CELL - 1 - np.arange(count)[:, None])).clip(0) / CELL

    cells = pooling(rows) @ planes @ pooling(columns).T
    return cells / np.sqrt(cv2.blur(cells[0] ** 2, (3, 3)) + FAINT**2)


@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (7, 19)])
def test_a_grid_is_pooled_and_normalised_gradients(pyramid, rows, columns):
    grid = kernels.describe(pyramid.pixels, pyramid.levels, 60.0, 50.0, 6.0, 2.5, rows, columns)
    found = grid[:, : rows * columns].reshape(CHANNELS, rows, columns)
    expected = slow_grid(pyramid, 60 + 50j, 6 + 2.5j, rows, columns)
    np.testing.assert_allclose(found[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=2e-3)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 24, 90, -140])
def test_a_turned_filter_peaks_where_its_window_was_taken(pyramid, degrees, mirrored):
    window, middle, factor = Window.round(TRIANGLE, 8), 121 + 133j, cmath.rect(80, math.radians(degrees))
    seen = (pyramid.mirrored(), -middle.conjugate()) if mirrored else (pyramid, middle)
    values = window.describe(*seen, factor).reshape(CHANNELS, -1)
    weights = (values - values.mean(1, keepdims=True)).ravel()
    (peaks,) = window.scan(pyramid, (0j, 255 + 255j), 80, [window.turned(weights, degrees, mirrored)], 0)
    score, x, y = peaks[peaks[:, 0].argmax()]
    assert abs(complex(x, y) - middle) < 3
    assert score == pytest.approx(weights @ weights, rel=0.3)


@pytest.mark.parametrize("value", [0, 1e30, np.inf, np.nan])
def test_a_wild_place_is_described_within_the_image(pyramid, value):
    window = Window.round(TRIANGLE, 8)
    assert np.isfinite(window.describe(pyramid, complex(value, 0), complex(0, value))).all()
