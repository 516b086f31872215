import json
from dataclasses import replace

import numpy as np
import pytest

from aamkit.core.errors import AamkitWarning, OptionError
from aamkit.core.fit import Fit
from aamkit.core.labels import Labels, Spacing
from aamkit.evaluation.files import write_summary
from aamkit.evaluation.scores import Evaluation
from aamkit.morphometrics.units import common_spacings, parse_spacing

SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
RING = [(0, 1), (1, 2), (2, 3), (3, 0)]
TRUTH = 100 * SQUARE + 200


def moved(x, y):
    return TRUTH + np.array([x, y])


def compare(fitted, truth, scale=(1, 1), edges=(), mirrored=False):
    labels = Labels.from_arrays([np.zeros((1, 1))] * len(truth), truth, edges=edges)
    fits = tuple(
        Fit(points, np.full(4, 2.0), np.ones(4), 1.0, bool(np.isfinite(points).all()), mirrored) for points in fitted
    )
    return Evaluation(labels, fits, SQUARE, np.tile(scale, (len(truth), 1)), "pixels")


def test_known_offsets_give_known_figures():
    result = compare([moved(shift, 0) for shift in (0, 1, 3, 20)], [TRUTH] * 4)
    assert (result.mean, result.median, result.failure_rate) == (6, 2, 0.25)
    assert result.auc == pytest.approx((1 + 0.8 + 0.4) / 4)
    assert result.grades == ("good", "good", "good", "misaligned")
    assert (result.within(3), result.coverage, result.worst(2)) == (0.75, 0.5, [3, 2])
    np.testing.assert_allclose(result.curve(), [[0, 1, 3, 20], [0.25, 0.5, 0.75, 1]])


def test_an_object_that_is_not_found_fails_without_entering_the_means(tmp_path):
    result = compare([moved(0, 1), TRUTH * np.nan], [TRUTH] * 2)
    assert (result.mean, result.failure_rate, result.within(5), result.worst(1)) == (1, 0.5, 0.5, [1])
    write_summary(tmp_path / "scores.json", result)
    assert json.loads((tmp_path / "scores.json").read_text())["objects"][1]["error"] is None


@pytest.mark.filterwarnings("error")
def test_nothing_found_at_all_gives_no_figure_and_no_warning():
    result = compare([TRUTH * np.nan], [TRUTH], edges=RING)
    figures = [result.mean, result.median, result.variance_ratio, *result.bias[0], *result.outline_means[0]]
    assert np.isnan(figures).all() and (result.failure_rate, result.auc) == (1, 0)


def test_missing_labels_are_left_out_and_pixels_need_not_be_square():
    truth = TRUTH.copy()
    truth[0] = np.nan
    result = compare([moved(3, 2)], [truth], scale=(0.1, 0.2))
    assert result.mean == pytest.approx(0.5) and np.isnan(result.landmark_errors[0]) and result.within(0.6) == 1


@pytest.mark.parametrize("mirrored", [False, True])
def test_bias_is_in_the_frame_of_the_object(mirrored):
    turns = [np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in np.radians([0, 90, 180, 270])]
    side = (-1 if mirrored else 1, 1)
    fitted, truth = ([points @ turn * side for turn in turns] for points in (moved(2, 0), TRUTH))
    np.testing.assert_allclose(compare(fitted, truth, mirrored=mirrored).bias, [[2, 0]] * 4, atol=1e-9)


def test_a_pull_towards_the_mean_shows_in_the_variance_ratio():
    deviations = np.random.default_rng(0).normal(0, 1, (50, 4, 2))
    assert compare(TRUTH + deviations / 2, TRUTH + deviations).variance_ratio == pytest.approx(0.25, abs=0.01)


def test_closed_outlines_get_dice_and_distance():
    result = compare([moved(10, 0)], [TRUTH], edges=RING)
    assert result.outline_means[0] == pytest.approx([0.9, 5], rel=0.03)
    assert replace(result, scale=result.scale / 10).outline_means[0] == pytest.approx([0.9, 0.5], rel=0.03)


@pytest.mark.parametrize(
    ("text", "spacing"),
    [("0.1", (0.1, 0.1, "mm")), (".1 x 0.2mm", (0.1, 0.2, "mm")), ("4 µm", (4, 4, "µm")), ("1e-3m", (1e-3, 1e-3, "m"))],
)
def test_spacings_as_typed(text, spacing):
    assert parse_spacing(text) == spacing


@pytest.mark.parametrize("text", ["", "0", "-1mm", "0,1mm", "mm", "nan", "1e999", "0.1x"])
def test_odd_spacings_are_refused(text):
    with pytest.raises(OptionError, match="size of a pixel"):
        parse_spacing(text)


@pytest.mark.parametrize("other", [None, Spacing(1, 1, "units")])
def test_units_are_not_mixed_silently(other):
    with pytest.warns(AamkitWarning, match="do not share a unit"):
        assert common_spacings([Spacing(0.1, 0.1, "mm"), other], "errors") == [(1, 1, "pixels")] * 2
