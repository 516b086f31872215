from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from aamkit.core.errors import ImageError, OptionError
from aamkit.core.pixels import to_grey


def gap(a, b):
    return np.linalg.norm(a - b, axis=-1).mean()


def test_unseen_heads_are_fitted_about_as_well_as_the_summary_says(model, new_heads):
    error = np.mean([gap(model.fit(label.image, label.box).points, label.points) for label in new_heads])
    assert error < 0.6
    assert 0.55 < error / model.summary.error < 1.2


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (12, 1), (0, 3), (-10, 0.7)])
def test_a_moved_turned_or_scaled_image_gives_such_points(model, new_heads, degrees, scale):
    image, box = new_heads[1].image, new_heads[1].box
    move = cv2.getRotationMatrix2D((0, 0), degrees, scale) + np.array([[0, 0, 60.5], [0, 0, 70.25]])
    expected = model.fit(image, box).points @ move[:, :2].T + move[:, 2]
    moved = cv2.warpAffine(image, move, (900, 900), borderMode=cv2.BORDER_REPLICATE)
    assert gap(model.fit(moved, (*expected.min(0), *np.ptp(expected, axis=0))).points, expected) < 0.5 * max(scale, 1)


def test_a_box_that_is_a_little_off_gives_the_same_fit(model, new_heads):
    image, (x, y, w, h) = new_heads[2].image, new_heads[2].box
    points = model.fit(image, (x, y, w, h)).points
    for box in [(x + 8, y - 8, w, h), (x - 0.1 * w, y - 0.25 * h, 1.2 * w, 1.3 * h), (x + 8, y + 8, w - 16, h - 16)]:
        assert gap(model.fit(image, box).points, points) < 0.1


def test_every_form_of_an_image_gives_the_same_points(model, new_heads):
    grey, box = to_grey(new_heads[3].image), new_heads[3].box
    frozen = grey.copy()
    frozen.flags.writeable = False
    forms = [frozen, np.asfortranarray(grey), grey[::-1].copy()[::-1], grey[..., None], np.dstack([grey] * 4)]
    forms += [grey * np.uint16(257), grey / 255, grey.astype(np.float32), grey.astype(np.int64), new_heads[3].image]
    points = model.fit(grey, box).points
    for form in forms:
        assert model.fit(form, box).points == pytest.approx(points, abs=1e-3)
    assert gap(model.fit(grey * np.uint16(16), box).points, points) < 0.1


def test_a_start_may_lack_points(model, new_heads):
    start = new_heads[4].points + 5
    start[::2] = np.nan
    assert gap(model.fit(new_heads[4].image, start=start).points, new_heads[4].points) < 0.7


def test_pinned_points_come_back_unchanged_and_pull_the_rest(model, new_heads):
    label = new_heads[4]
    image, pinned = np.full_like(label.image, 128), np.full_like(label.points, np.nan)
    pinned[::5] = label.points[::5]
    free, held = (model.fit(image, start=label.points + 9, pinned=each) for each in (None, pinned))
    assert np.array_equal(held.points[::5], pinned[::5]) and (held.likelihood[::5] == 1).all()
    assert gap(held.points[1::5], label.points[1::5]) < gap(free.points[1::5], label.points[1::5]) / 2
    for box in (label.box, None):
        fit = model.fit(label.image, box, pinned=pinned)
        assert np.array_equal(fit.points[::5], pinned[::5]) and gap(fit.points, label.points) < 0.5


def test_steps_lead_from_the_start_to_the_fit(model, new_heads):
    fit = model.fit(new_heads[5].image, new_heads[5].box, steps=True)
    assert np.array_equal(fit.steps[-1].points, fit.points)
    assert gap(fit.steps[0].points, new_heads[5].points) > 3 * gap(fit.points, new_heads[5].points)


def test_threads_share_a_model(model, new_heads):
    def points(label):
        return model.fit(label.image, label.box).points

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(points, new_heads)), list(map(points, new_heads)))


@pytest.mark.parametrize(
    "box", [(0, 0, 0, 0), (0, 0, -5, 5), (np.nan, 0, 5, 5), (0, 0, np.inf, 5), (0, 0, 1e30, 5), (1, 2)]
)
def test_an_unusable_box_is_refused(model, new_heads, box):
    with pytest.raises(OptionError, match="box"):
        model.fit(new_heads[0].image, box)


@pytest.mark.parametrize("box", [(-5000, 9000, 50, 50), (3, 3, 1e-3, 1e-3), (-1e6, -1e6, 2e6, 2e6), (5, 5, 0, 90)])
def test_a_box_on_nothing_is_not_found(model, new_heads, box):
    assert not model.fit(new_heads[0].image, box).found


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 0.0])
def test_wild_shapes_are_refused_and_stay_in_bounds_below(model, new_heads, value):
    start = np.full_like(model.shape.mean, value)
    with pytest.raises(OptionError, match="start"):
        model.fit(new_heads[0].image, start=start)
    pyramid = model.pyramid(new_heads[0].image)
    assert not model.describe(pyramid, model.refine(pyramid, start)).found


@pytest.mark.parametrize("image", [np.zeros((0, 5)), np.zeros(9), np.zeros((4, 4, 7)), np.array([["a"]]), [[1, 2]]])
def test_what_is_no_image_is_refused(model, image):
    with pytest.raises(ImageError):
        model.fit(image)


def test_notebooks_show_each_landmark(model, new_heads):
    count, fit = len(model.names), model.fit(new_heads[0].image)
    for value, circles in [(model, count), (new_heads, count), (fit, 2 * count), (model.nothing(), 0)]:
        assert value._repr_html_().count("<circle") == circles
        assert value._repr_html_().startswith(f"<code>&lt;{type(value).__name__}")
