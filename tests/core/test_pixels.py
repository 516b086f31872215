import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aamkit.core.pixels import to_grey
from aamkit.io.images import load_image


@pytest.fixture(scope="module")
def grey(new_heads):
    return to_grey(load_image(new_heads[0].image))


def hot_pixels(image, value):
    image[[5, 40, 90], [7, 100, 31]] = value, value * 0.9, value * 0.6


def marker(image, value):
    ink = cv2.putText(np.zeros(image.shape, np.uint8), "L", (4, 40), cv2.FONT_HERSHEY_SIMPLEX, 1.3, 255, 5, cv2.LINE_AA)
    image[:] = image + ink / 255 * (value - image.astype(float))


@pytest.mark.parametrize("spoil", [hot_pixels, marker])
@pytest.mark.parametrize(
    ("white", "value", "kind"),
    [(1023, 4095, np.uint16), (4095, 65535, np.uint16), (1023, -32768, np.int16), (1, 1e30, np.float32)],
)
def test_outliers_leave_the_rest_of_the_picture_as_it_was(grey, spoil, white, value, kind):
    clean = (grey / 255 * white + (white > 1) / 2).astype(kind)
    spoil(image := clean.copy(), value)
    result, same = to_grey(image), image == clean
    assert np.corrcoef(result[same], grey[same])[0, 1] > 0.9998
    assert np.ptp(result[same]) > 0.45 * np.ptp(grey)
    assert (result[image == kind(value)] == (255 if value > 0 else 0)).all()


def test_a_small_bright_subject_on_a_dark_ground_is_no_outlier():
    random = np.random.default_rng(0)
    image = random.normal(100, 8, (1000, 1000)) + np.linspace(0, 100, 1000)
    image[500:530, 500:530] += np.linspace(2000, 3800, 30)
    assert np.abs(to_grey(image.astype(np.uint16)) - image / 4095 * 255).max() < 0.6


def test_an_overexposed_subject_on_noise_keeps_its_contrast():
    image = np.random.default_rng(0).normal(100, 8, (200, 200)).astype(np.uint16)
    image[50:80, 50:80] = 4095
    assert np.abs(to_grey(image) - image / 4095 * 255).max() < 0.6


def test_a_silhouette_stays_darker_than_a_saturated_ground():
    image = np.full((200, 200), 4095, np.uint16)
    image[50:150, 50:150] = np.add.outer(np.arange(100), np.arange(100)) + 50
    result = to_grey(image)
    assert result[50:150, 50:150].max() < 0.6 * result[0, 0]


@given(st.sampled_from(["uint16", "int16", "int32", "float16", "float32", "float64", "bool"]), st.integers(0, 10**6))
def test_a_window_has_the_bytes_of_the_whole(kind, seed):
    random = np.random.default_rng(seed)
    image = (random.random((40, 70, 3)).cumsum(axis=1) * 10 ** random.uniform(-2, 2.5)).astype(kind)
    if "float" in kind:
        image[3, 4] = np.nan, np.inf, -np.inf
    top, left = random.integers(0, 30, 2)
    window = slice(top, top + random.integers(1, 40)), slice(left, left + random.integers(1, 40))
    assert np.array_equal(to_grey(image, window), to_grey(image)[window])
