from dataclasses import replace

import cv2
import numpy as np
import pytest

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.demo import draw_heads, draw_video
from aamkit.finding.verifier import Verifier, observe
from aamkit.fitters.loop import Estimate, Weights
from aamkit.shape.model import Votes


def test_nine_in_ten_points_lie_within_their_radius(model):
    labels = draw_heads(30, seed=2)
    fits = [model.fit(label.image, box=label.box) for label in labels]
    gaps = np.linalg.norm([fit.points for fit in fits] - labels.points, axis=2)
    radii = np.array([fit.radius for fit in fits])
    assert (gaps < radii).mean() == pytest.approx(0.9, abs=0.07)
    assert gaps[radii > np.median(radii)].mean() > 1.3 * gaps[radii < np.median(radii)].mean()


def test_right_fits_are_found_and_upside_down_ones_are_not(model, new_heads):
    for label in new_heads:
        right = model.fit(label.image, box=label.box)
        wrong = model.fit(label.image, start=2 * label.points.mean(0) - label.points)
        assert right.found and not wrong.found and 1 >= right.confidence > 0.8 and 0.5 > wrong.confidence >= 0
        assert wrong.radius.min() > np.median(right.radius)


def test_erased_points_get_larger_radii(model, new_heads):
    growth = []
    for label in new_heads:
        image, x = to_grey(label.image).copy(), label.points[:, 0]
        cut = int(x.min() + 0.4 * np.ptp(x))
        image[:, :cut] = np.median(image)
        ratio = model.fit(image, box=label.box).radius / model.fit(label.image, box=label.box).radius
        growth.append((np.median(ratio[x < cut - 5]), np.median(ratio[x > cut + 15])))
    erased, kept = np.median(growth, axis=0)
    assert erased > 2 and kept < 1.5


def test_what_weights_hide_does_not_count_against_a_fit(model, new_heads):
    label = new_heads[0]
    middle, radius = label.points[label.points[:, 1].argmax()], 0.5 * model.shape.size(label.points)
    estimate = model.refine(model.pyramid(label.image), label.points)
    pyramid = model.pyramid(cv2.circle(to_grey(label.image), middle.astype(int).tolist(), round(radius), 128, -1))
    places = label.points, model.appearance.warp.locate(label.points).T
    weights = Weights(*((np.linalg.norm(each - middle, axis=1) > radius).astype(float) for each in places))
    plain, weighted = (model.describe(pyramid, estimate, weights=each) for each in (None, weights))
    assert weighted.found and weighted.confidence > plain.confidence


def test_the_signs_of_a_shape_follow_their_definitions(model, new_heads):
    shape, pyramid = model.shape, model.pyramid(new_heads[0].image)
    column = shape.deformations[:, 1].astype(float)
    points = 100 * (shape.mean + 3 * column.reshape(-1, 2)) + 128
    estimate = Estimate(points, Votes.round(points, 2.0).precision, 1.0)
    signs, doubts, size = observe(shape, model.appearance, pyramid, estimate)
    distance = 9 * column @ column / (column @ column + shape.floor)
    texture = model.appearance.sample(pyramid, points).texture
    left = np.square(model.appearance.explain(texture)[1]).sum() / np.square(texture).sum()
    assert (size, signs.strange, signs.unexplained) == pytest.approx((100, np.log1p(distance) / 2, left), abs=0.02)
    np.testing.assert_allclose(np.exp([signs.spread, *doubts[0]]), np.sqrt(8) / 100, rtol=1e-3)


@pytest.mark.parametrize("value", [0, 1e300, np.inf, np.nan])
def test_a_degenerate_fit_is_not_found(model, new_heads, value):
    points, pyramid = np.full_like(model.shape.mean, value), model.pyramid(new_heads[0].image)
    estimate = Estimate(points, np.full((len(points), 2, 2), float(value)), 1.0)
    for verifier in (model.verifier, Verifier.cautious(model.finder)):
        fit = replace(model, verifier=verifier).describe(pyramid, estimate)
        assert not fit.found and 0 <= fit.confidence < 0.5 and not np.isnan(fit.radius).any()


def test_a_model_of_one_frame_is_cautious_but_finds_the_next():
    first, *later = draw_video(8)
    with pytest.warns(aamkit.AamkitWarning, match="cautious"):
        model = aamkit.train(aamkit.Labels.from_arrays([first.image], [first.points]), preset="fast")
    fits = [model.fit(frame.image) for frame in later]
    gaps = np.linalg.norm(np.subtract([fit.points for fit in fits], [frame.points for frame in later]), axis=2)
    assert all(fit.found and fit.confidence < 0.97 for fit in fits)
    assert (gaps < [fit.radius for fit in fits]).mean() > 0.9
    assert not model.fit(np.zeros_like(first.image), start=first.points).found
