"""What the four classic methods have in common, and what sets each apart."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

import aamkit
from aamkit.appearance.example import Example
from aamkit.appearance.model import CHANNELS, train_appearance
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.errors import OptionError
from aamkit.demo import draw_heads, draw_walkers
from aamkit.fitters import METHODS
from aamkit.fitters.loop import Weights, refine
from aamkit.fitters.protocol import TrainingSet
from aamkit.shape.model import Votes, train_shape

each_method = pytest.mark.parametrize("method", ["asm", "aam", "regression", "ftsm"])


def training_of(labels, preset="fast", **appearance):
    pyramids = [Pyramid.of(label.image, colour=True) for label in labels]
    examples = [Example(p, p, each.points, each.present, 0, 0) for p, each in zip(pyramids, labels, strict=True)]
    shape = train_shape(labels.points)
    return TrainingSet(
        examples, shape, train_appearance(examples, shape, **appearance), labels.edges, 15, preset, 0, 0.4
    )


def trained(training, method, **options):
    return METHODS[method].train(training, METHODS[method].options(**options))


def error(fitter, image, truth, start, *given, **options):
    """The mean distance, as a share of the object's size."""
    points = refine(fitter, Pyramid.of(image, colour=True), start, *given, **options).points
    return np.linalg.norm(points - truth, axis=1).mean() / np.ptp(truth, axis=0).max()


def from_boxes(fitter, labels):
    return np.median([error(fitter, each.image, each.points, fitter.shape.place(each.box)) for each in labels])


@pytest.fixture(scope="module")
def training(heads):
    return training_of(heads)


@pytest.fixture(scope="module")
def fitter_for(training):
    return cache(lambda method: trained(training, method))


@each_method
def test_a_known_warp_is_recovered(heads, method):
    label, fitter = heads[0], trained(training_of(heads[:1], "default"), method)
    move = cv2.getRotationMatrix2D((128, 128), 7, 1.06) + np.array([[0, 0, 4], [0, 0, -5]])
    image = cv2.warpAffine(label.image, move, (256, 256), borderMode=cv2.BORDER_REPLICATE)
    assert error(fitter, image, label.points @ move[:, :2].T + move[:, 2], label.points) < 0.003


@each_method
def test_unseen_heads_are_fitted_from_loose_boxes(fitter_for, new_heads, method):
    assert from_boxes(fitter_for(method), new_heads) < 0.015


@each_method
def test_a_turned_image_gives_turned_points(fitter_for, new_heads, method):
    label, fitter = new_heads[0], fitter_for(method)
    start = fitter.shape.place(label.box)
    upright = refine(fitter, Pyramid.of(label.image), start).points
    truth, start = (np.ascontiguousarray(points[:, ::-1] * (1, -1) + (0, 255)) for points in (upright, start))
    assert error(fitter, np.rot90(label.image), truth, start) < 0.002


@each_method
def test_steps_lead_to_the_result_and_a_small_spread_takes_fewer(fitter_for, new_heads, method):
    label, fitter, far, near = new_heads[0], fitter_for(method), [], []
    pyramid = Pyramid.of(label.image)
    estimate = refine(fitter, pyramid, fitter.shape.place(label.box), steps=far)
    refine(fitter, pyramid, estimate.points, spread=0.0, steps=near)
    assert np.array_equal(far[-1].points, estimate.points) and far[-1].cost == estimate.cost > 0
    assert len(near) < len(far) / 3
    assert (np.linalg.eigvalsh(estimate.precision) > 0).all()


@each_method
def test_a_sure_prior_holds_the_points(fitter_for, new_heads, method):
    label = new_heads[0]
    held = label.points + 4
    assert error(fitter_for(method), label.image, held, held, [Votes.round(held, 0.01)]) < 0.002


@each_method
def test_what_weights_hide_does_not_count(fitter_for, training, new_heads, method):
    label, fitter = new_heads[1], fitter_for(method)
    middle = int(label.points[:, 1].mean())
    image = label.image.copy()
    image[middle:] = np.roll(image[middle:], 7, axis=1)
    weights = Weights(1.0 * (training.shape.mean[:, 1] < -0.1), 1.0 * (training.appearance.warp.pixels[:, 1] < -0.1))
    seeing, blind = (error(fitter, image, label.points, label.points, (), w, spread=0.03) for w in (None, weights))
    assert blind < 0.5 * seeing


@each_method
@pytest.mark.parametrize("scale", [1e-9, 1, 1e7])
def test_a_blank_image_gives_finite_points(fitter_for, method, scale):
    fitter = fitter_for(method)
    estimate = refine(fitter, Pyramid.of(np.zeros((1, 1), np.uint8)), fitter.shape.mean * scale)
    assert np.isfinite(estimate.points).all() and estimate.cost > 0


@each_method
@pytest.mark.parametrize("landmarks", [2, 3])
def test_points_in_a_line_train_and_fit(method, landmarks):
    points = np.linspace((40, 50), (90, 70), landmarks)
    away = np.linalg.norm(np.indices((128, 128)).T[:, :, None] - points, axis=3)
    image = (40 + 180 * np.exp(-np.square(away / 6)).max(2)).astype(np.uint8)
    fitter = trained(training_of(aamkit.Labels.from_arrays([image], [points])), method)
    assert error(fitter, image, points, points + np.array([2, -2])) < 0.005


@each_method
def test_a_saved_model_fits_alike(heads, new_heads, method):
    model = aamkit.train(heads[:12], method=method, preset="fast", wavelet_ratio=4, iterations=np.int64(5))
    label, loaded = new_heads[0], aamkit.Model.from_bytes(model.to_bytes())
    fit = loaded.fit(label.image, box=label.box, steps=True)
    assert np.array_equal(fit.points, model.fit(label.image, box=label.box).points) and len(fit.steps) > 2


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        ("asm", "form", "project-out"),
        ("asm", "limit", np.nan),
        ("aam", "form", "wiberg"),
        ("aam", "iterations", 0),
        ("regression", "modes", 2.5),
        ("ftsm", "shape_modes", -1),
    ],
)
def test_a_bad_option_is_named(heads, method, option, value):
    with pytest.raises(OptionError, match=option):
        aamkit.train(heads, method=method, **{option: value})


@pytest.mark.parametrize("method", ["aam", "regression", "ftsm"])
def test_further_modes_lower_the_cost_of_what_they_describe(fitter_for, training, new_heads, method):
    label, fitter, appearance = new_heads[2], fitter_for(method), training.appearance
    pyramid = Pyramid.of(label.image)
    residual = appearance.explain(appearance.sample(pyramid, label.points).texture)[1]
    energy = residual @ residual
    extended = fitter.extended(residual[None] / np.sqrt(energy), np.array([energy], float))
    before, after = (refine(each, pyramid, label.points, spread=0.0).cost for each in (fitter, extended))
    assert after < 0.9 * before


def test_asm_needs_no_outlines(training, new_heads):
    assert from_boxes(trained(replace(training, edges=()), "asm"), new_heads) < 0.015


def test_asm_keeps_within_its_limit(training, new_heads):
    label = max(new_heads, key=lambda each: abs(training.shape.project(each.points)[0]))
    points = refine(trained(training, "asm", limit=0.3), Pyramid.of(label.image), label.points).points
    assert abs(training.shape.project(points)[0]) < 0.33 * np.sqrt(training.shape.variances[0])


@pytest.mark.parametrize("texture", CHANNELS)
def test_aam_fits_with_any_texture(heads, new_heads, texture):
    assert from_boxes(trained(training_of(heads, texture=texture), "aam"), new_heads) < 0.015


def test_project_out_follows_one_person():
    photographs = draw_heads(11, turn=12, person=3)
    assert from_boxes(trained(training_of(photographs[:5]), "aam", form="project-out"), photographs[5:]) < 0.012


def test_the_robust_loss_withstands_an_occluder(heads):
    training, truth = training_of(heads[:1]), heads[0].points
    image = cv2.circle(heads[0].image.copy(), truth[20].astype(int).tolist(), 20, (255, 255, 255), -1)
    robust, plain = (
        error(trained(training, "aam", robust=r), image, truth, truth + 1, spread=0.02) for r in (True, False)
    )
    assert robust < 0.6 * plain


def test_wavelets_shrink_the_regression_and_keep_its_accuracy(heads, new_heads):
    plain, packed = (trained(training_of(heads, "default", wavelet_ratio=ratio), "regression") for ratio in (None, 10))
    sizes = [
        sum(c.matrix.nbytes + c.combined.appearance.modes.nbytes for c in each.corrections) for each in (plain, packed)
    ]
    assert 0.09 < sizes[1] / sizes[0] < 0.13
    assert from_boxes(packed, new_heads) < 1.25 * from_boxes(plain, new_heads)
    name, picture = packed.corrections[-1].maps()[2]
    assert name == "x" and picture.shape == packed.levels[-1].warp.mask.shape


@pytest.mark.parametrize("form", ["alternating", "project-out"])
def test_an_updated_aam_fits_a_stranger_whom_it_did_not(heads, form):
    stranger = draw_heads(9, turn=10, person=5)
    before = updated = trained(training_of(heads[:1]), "aam", form=form)
    for count, label in enumerate(stranger[:4], 1):
        updated = updated.updated(Pyramid.of(label.image), label.points, 1 / count)
    assert from_boxes(updated, stranger[4:]) < 0.7 * from_boxes(before, stranger[4:])


def test_an_update_learns_nothing_of_what_is_hidden(fitter_for, training, new_heads):
    label, fitter, hidden = new_heads[0], fitter_for("aam"), training.appearance.warp.pixels[:, 1] > 0
    covered, weights = label.image.copy(), Weights(np.ones(len(label.points)), 1.0 - hidden)
    covered[int(label.points[:, 1].mean()) + 15 :: 8] = 0
    clear, masked, unmasked = (
        fitter.updated(Pyramid.of(image), label.points, 0.5, weights=given).levels[-1].mean
        for image, given in ((label.image, weights), (covered, weights), (covered, None))
    )
    assert np.linalg.norm(masked - clear) < 0.25 * np.linalg.norm(unmasked - clear)


@pytest.fixture(scope="module")
def walkers():
    drawn = draw_walkers(160)
    return training_of(drawn[:120], "default"), drawn[120:]


def walker_errors(fitter, labels, shift=0):
    return np.array([error(fitter, w.image, w.points, fitter.shape.place(w.box) + shift) for w in labels])


@pytest.mark.parametrize(("method", "share"), [("asm", 0.6), ("ftsm", 0.4)])
def test_walkers_in_clutter_end_far_nearer_than_they_start(walkers, method, share):
    training, new = walkers
    start = np.mean(
        [abs((training.shape.place(w.box) - w.points) @ (1, 1j)).mean() / np.ptp(w.points[:, 1]) for w in new]
    )
    assert walker_errors(trained(training, method), new).mean() < share * start


def test_ftsm_brings_walkers_in_from_farther_than_aam(walkers):
    training, new = walkers
    ftsm, aam = (walker_errors(trained(training, method), new[:20], np.array([10, -20])) for method in ("ftsm", "aam"))
    assert (ftsm < 0.05).mean() >= 0.7 > 0.4 >= (aam < 0.05).mean()


@each_method
def test_held_out_images_can_choose_to_keep_the_start(fitter_for, new_heads, method):
    fitter, rng = fitter_for(method), np.random.default_rng(0)
    noise = [cv2.resize(rng.integers(0, 255, (24, 24), np.uint8), (256, 256)) for _ in range(4)]
    starts = [fitter.shape.place(label.box) for label in new_heads[:4]]
    moves = [
        np.mean([error(variant, image, start, start) for image, start in zip(noise, starts, strict=True)])
        for variant in next(fitter.variants())
    ]
    assert min(moves) < 0.002 < 0.03 < max(moves)
