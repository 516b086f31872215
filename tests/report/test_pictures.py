from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import aamkit
from aamkit.core.errors import LabelError, OptionError
from aamkit.report import plots
from aamkit.report.numbering import number_places
from aamkit.report.overlay import DOUBTFUL, GOOD, HIDDEN, draw_fits
from aamkit.report.page import plain_number
from aamkit.report.sheet import GUTTER, TILE, close_up, contact_sheet


def test_points_are_drawn_on_a_copy_with_hidden_ones_red_and_unlikely_ones_amber(new_heads, state_of):
    label, hidden = new_heads[0], np.arange(36) == 4
    before = label.image.copy()
    state = replace(state_of(label.points, occluded=hidden), likelihood=np.where(np.arange(36) < 2, 0.9, 0.1))
    picture = draw_fits(label.image, state, new_heads.edges)
    np.testing.assert_array_equal(label.image, before)
    for index, colour in ((0, GOOD), (2, DOUBTFUL), (4, HIDDEN)):
        x, y = np.rint(label.points[index]).astype(int)
        np.testing.assert_allclose(picture[y, x], colour, atol=30)


def test_an_image_with_nothing_found_says_so_in_its_corner(model):
    picture = draw_fits(np.zeros((200, 300), np.uint16), model.nothing())
    assert picture[:30, :100].any()
    assert not picture[30:].any()


@pytest.mark.parametrize(("reach", "x", "y"), [(20, 700, 400), (350, 700, 400), (60, 12, 790)])
def test_a_close_up_keeps_points_on_their_pixels(reach, x, y):
    image = np.zeros((800, 1000), np.uint8)
    image[y - 3 : y + 4, x - 3 : x + 4] = 255
    tile, (points,) = close_up(image, [np.array([(x, y), (x - reach, y - reach), (np.nan, np.nan)])])
    weights = np.maximum(tile[..., 0] - 40.0, 0)
    found = (np.indices(weights.shape) * weights).sum((1, 2))[::-1] / weights.sum()
    np.testing.assert_allclose(found, points[0], atol=0.3)


def test_the_contact_sheet_shows_only_labelled_images(heads):
    items = [replace(label, points=label.points * np.nan) if i > 1 else label for i, label in enumerate(heads)]
    labels = replace(heads, items=tuple(items))
    assert contact_sheet(labels).shape == (TILE + 2 * GUTTER, 2 * TILE + 3 * GUTTER, 3)
    with pytest.raises(LabelError, match="no labelled points"):
        contact_sheet(labels[2:])


def test_plots_draw_their_data_on_the_given_axes(model, new_heads):
    result, axes = aamkit.evaluate(model, new_heads[:4]), Figure().subplots(1, 5)
    fit = plots.plot_fit(new_heads[0].image, result.fits[0], model.edges, ax=axes[0])
    np.testing.assert_array_equal(fit.lines[0].get_xydata(), result.fits[0].points)
    assert fit.yaxis_inverted()
    assert plots.plot_error_curve(result, axes[1]).lines[0].get_xydata()[-1] == pytest.approx((result.errors.max(), 1))
    dots = plots.plot_landmark_errors(result, axes[2]).collections[-1]
    np.testing.assert_array_equal(dots.get_array(), result.landmark_errors)
    assert [bar.get_height() for bar in plots.plot_variances(np.array([3.0, 1.0]), axes[3]).patches] == [0.75, 0.25]
    mean, below, above = (line.get_xydata() for line in plots.plot_mode(model, 1, ax=axes[4]).lines)
    np.testing.assert_allclose((below + above) / 2, mean, atol=1e-12)
    with pytest.raises(OptionError, match="no shape mode"):
        plots.plot_mode(model, 999, ax=axes[4])


def test_numbers_follow_the_names_skip_the_inside_of_curves_and_cover_nothing(heads):
    assert aamkit.landmark_numbers(["p0", "p1"]) == ["0", "1"] and aamkit.landmark_numbers(["1", "2"]) == ["1", "2"]
    assert aamkit.landmark_numbers(list("abcde"), [aamkit.Curve((1, 2, 3, 4))]) == ["1", "2", "", "", "5"]
    points = heads[0].points
    centres = np.array([place for _, place in number_places(points, aamkit.landmark_numbers(heads.names), 8)])
    gaps = np.linalg.norm(centres[:, None] - np.vstack([centres, points]), axis=2)
    assert len(centres) > 25 and np.sort(gaps)[:, 1].min() > 3


def test_numbers_on_pages_have_no_exponent():
    assert [plain_number(x) for x in (2440.2, 99.97, 1.234, 0.0000123)] == ["2,440", "100", "1.23", "0.0000123"]
