import cmath
import math

import cv2
import numpy as np
import pytest

from aamkit.appearance.pyramid import Pyramid
from aamkit.finding.clutter import clutter
from aamkit.finding.finder import Finder, as_places
from aamkit.finding.window import Window
from aamkit.kernels.cells import CHANNELS, FAINT, HARMONICS, RIM, describe, pool
from aamkit.kernels.finder import distinct, outside

TRIANGLE = np.array([(-0.5, -0.2), (0.5, -0.3), (0.1, 0.4)])


@pytest.fixture(scope="module")
def pyramid():
    return Pyramid.of(cv2.GaussianBlur(clutter(np.random.default_rng(3)), (0, 0), 1.5))


def samples(pyramid, corner, step, rows, columns, side):
    down, across = np.indices(((rows + 1) * side + 2, (columns + 1) * side + 2)) - side - 0.5
    where = corner + step / side * (across + 1j * down)
    return pyramid.sample(np.stack([where.real, where.imag], -1), abs(step) / side)


def slow_grid(grey, rows, columns, side):
    gradient = (grey[1:-1, 2:] - grey[1:-1, :-2]) + 1j * (grey[2:, 1:-1] - grey[:-2, 1:-1])
    waves = [abs(gradient) * np.exp(1j * k * np.angle(gradient)) for k in range(1, HARMONICS + 1)]
    planes = np.array([abs(gradient), *(part for wave in waves for part in (wave.real, wave.imag))])

    def pooling(count):
        return (1 - abs((np.arange((count + 1) * side) + 0.5) / side - 1 - np.arange(count)[:, None])).clip(0) / side

    cells = pooling(rows) @ planes @ pooling(columns).T
    return cells / np.sqrt(cv2.blur(cells[0] ** 2, (3, 3)) + FAINT**2)


@pytest.mark.parametrize(("rows", "columns", "side"), [(7, 5, 4), (9, 21, 4), (8, 35, 3), (6, 6, 2)])
def test_a_grid_is_pooled_and_normalised_gradients(pyramid, rows, columns, side):
    grid = describe(pyramid.pixels, pyramid.levels, 60 + 50j, 6 + 2.5j, 1.0, rows, columns, side)
    found = grid[:, : rows * columns].reshape(CHANNELS, rows, columns)
    expected = slow_grid(samples(pyramid, 60 + 50j, 6 + 2.5j, rows, columns, side), rows, columns, side)
    np.testing.assert_allclose(found[:, RIM:-RIM, RIM:-RIM], expected[:, RIM:-RIM, RIM:-RIM], atol=2e-3)


def test_a_crop_is_pooled_alike(pyramid):
    crop = samples(pyramid, 60 + 50j, 6 + 2.5j, 5, 9, 4)
    found = pool(crop, 5, 9).reshape(CHANNELS, 5, 9)
    np.testing.assert_allclose(found[:, 1:-1, 1:-1], slow_grid(crop, 5, 9, 4)[:, 1:-1, 1:-1], atol=2e-3)


def finder_of(window, values, rotation):
    """A finder whose filter is these values of a window, less their means, and scores them 1."""
    planes = values.reshape(CHANNELS, -1)
    weights = (planes - planes.mean(1, keepdims=True)).ravel()
    rough = np.append(weights / (weights @ weights), np.float32(0))
    return Finder(window, rough, window, np.zeros((4, len(rough)), np.float32), rough, rotation, True, 80.0, 0.3)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("degrees", "rotation"), [(0, 0), (24, 20), (48, 50), (96, 180), (-144, 180)])
def test_a_turned_filter_peaks_where_its_window_was_taken(pyramid, degrees, rotation, mirrored):
    window, factor = Window.round(TRIANGLE, 8, 3), cmath.rect(80, math.radians(degrees))
    seen = (pyramid.mirrored(), -121 + 133j) if mirrored else (pyramid, 121 + 133j)
    finder = finder_of(window, window.describe(*seen, factor), rotation)
    best = as_places(finder.scan(pyramid, [100, 80, 64]))[0]
    assert abs(best.middle - seen[1]) < 3 and (best.factor, best.mirrored) == (pytest.approx(factor), mirrored)
    assert best.score == pytest.approx(1, rel=0.3)
    assert finder.align(pyramid, [best._replace(middle=seen[1])])[0].score == pytest.approx(1, abs=1e-3)


def test_a_scan_in_bytes_scores_as_the_filter_does(pyramid):
    window = Window.round(TRIANGLE, 8)
    finder = finder_of(window, window.describe(pyramid, 121 + 133j, 64), 0)
    peaks = [place for place in as_places(finder.scan(pyramid, [64])) if not place.mirrored]
    cells = [127.5 + 127.5j + 8 * np.round((place.middle - 127.5 - 127.5j) / 8) for place in peaks]
    assert len(peaks) > 5
    np.testing.assert_allclose([p.score for p in peaks], [finder.score(pyramid, z, 64) for z in cells], atol=0.01)


def test_places_are_the_same_only_on_one_side_and_near_in_position_size_and_angle():
    rows = [(0, 100, 1), (10, 110, 1), (0, 100, -1), (30, 100, 1), (0, 100j, 1), (0, 250, 1), (31, 100, 1)]
    kept = distinct(np.array([(k, *row) for k, row in enumerate(rows)]))
    assert kept[:, 0].tolist() == [0, 2, 3, 4, 5]


def test_what_is_outside_a_hull_agrees_with_opencv():
    rng = np.random.default_rng(0)
    hull, points = cv2.convexHull(rng.normal(size=(9, 2)).astype(np.float32))[:, 0], rng.normal(size=(60, 2))
    hands = rng.choice([-1, 1], 60)
    places = np.array([(0, complex(x * hand, y), 1, hand) for (x, y), hand in zip(points, hands, strict=True)])
    assert outside(hull, places).tolist() == [cv2.pointPolygonTest(hull, point, False) < 0 for point in points]


@pytest.mark.parametrize("value", [0, 1e30, np.inf, np.nan])
def test_a_wild_place_is_described_within_the_image(pyramid, value):
    window = Window.round(TRIANGLE, 8)
    assert np.isfinite(window.describe(pyramid, complex(value, 0), complex(0, value))).all()
