import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from aamkit.appearance.pyramid import Pyramid

RNG = np.random.default_rng(0)
NOISE = RNG.integers(0, 256, (61, 83), np.uint8)
RAMP = np.add.outer(np.arange(128), np.arange(128)).astype(np.uint8)


def test_sampling_is_bilinear_and_repeats_the_edge():
    points = RNG.uniform(-10, 100, (200, 2))
    expected = map_coordinates(NOISE.astype(float), points.T[::-1], order=1, mode="nearest")
    assert Pyramid.of(NOISE).sample(points, 1) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("step", [1, 2, 4, 8])
@pytest.mark.parametrize(
    "form", [RAMP, np.asfortranarray(RAMP), np.dstack([RAMP] * 4), RAMP * np.uint16(257), RAMP / 255]
)
def test_every_level_of_a_window_keeps_the_images_coordinates(step, form):
    points = RNG.uniform(45, 75, (20, 2))
    pyramid = Pyramid.of(form, (41, 43, 40, 40), step)
    assert pyramid.sample(points, step) == pytest.approx(points.sum(1), abs=0.01)
    assert pyramid.mirrored().sample(points * (-1, 1), step) == pytest.approx(points.sum(1), abs=0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, -1e30, 0])
def test_wild_boxes_and_points_stay_in_bounds(value):
    pyramid = Pyramid.of(NOISE, (value, value, value, value), value)
    assert np.isfinite(pyramid.sample(np.full((3, 2), value), value)).all()
