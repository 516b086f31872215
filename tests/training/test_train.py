import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import aamkit
from aamkit import Labels
from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.errors import AamkitWarning, LabelError, OptionError
from aamkit.fitters.cascade.settings import PRESETS
from aamkit.shape.model import train_shape
from aamkit.training.examples import symmetric_partners

SPINE = np.array([(0, -45), (0, -15), (0, 15), (0, 45)], float)


def error(model, labels):
    boxes = [(*label.points.min(0) - 2, *np.ptp(label.points, axis=0) + 8) for label in labels]
    fits = [model.fit(label.image, box) for label, box in zip(labels, boxes, strict=True)]
    return np.linalg.norm([fit.points for fit in fits] - labels.points, axis=2).mean()


def fast(labels, **options):
    return aamkit.train(labels, preset="fast", **options)


def test_a_seed_gives_one_model_on_any_number_of_threads(heads):
    shares = []
    first = fast(heads[:8], jobs=1, progress=lambda what, share: shares.append(share))
    assert first.to_bytes() == fast(heads[:8], jobs=3).to_bytes() != fast(heads[:8], seed=1).to_bytes()
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)


def test_heads_are_seen_to_be_symmetric_and_upright(model):
    assert model.summary.symmetric and not model.mirror and model.rotation < 60


@pytest.mark.parametrize("outline", [SPINE, SPINE[::3]], ids=["in a line", "two"])
def test_few_points_work(drawn, outline):
    assert error(fast(drawn(10, outline)), drawn(6, outline, seed=1)) < 1


def test_one_image_trains_with_a_warning(drawn):
    with pytest.warns(AamkitWarning, match="too few images"):
        model = fast(drawn(1))
    assert model.summary.error is None and error(model, drawn(6, seed=1)) < 1.5


def test_missing_points_and_unlabelled_images_are_passed_over(drawn):
    labels = drawn(16)
    points = labels.points
    points[np.arange(16), np.arange(16) % 5], points[3] = np.nan, np.nan
    model = fast(Labels.from_arrays([label.image for label in labels], points))
    assert model.summary.examples == 15 and error(model, drawn(6, seed=1)) < 1


def test_an_object_that_faces_any_way_gets_several_starts(drawn):
    model = fast(drawn(20, turn=180))
    assert model.rotation == 180 and error(model, drawn(12, seed=1, turn=180)) < 1


def test_left_and_right_are_learned_as_one_object(drawn):
    model, tests = fast(drawn(12, mixed=True)), drawn(6, seed=1, mixed=True)
    assert model.mirror and not model.summary.symmetric and error(model, tests) < 1
    assert [model.fit(label.image).mirrored for label in tests] == [True, False, False] * 2
    assert model.fit(tests[0].image, start=tests[0].points + 3).mirrored


@pytest.mark.parametrize(
    "options",
    [{"method": "x"}, {"preset": "x"}, {"rotation": 181}, {"seed": -1}, {"jobs": 0}, {"form": "x"}, {"groups": [1]}],
)
def test_bad_options_are_named(heads, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        aamkit.train(heads, **options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p * np.nan, "no image has two"),
        (lambda p: p / 160, "not pixels"),
        (lambda p: p + 500, "lies within"),
        (lambda p: p * np.array([[np.nan], [1], [1], [1], [1]]), "landmarks p0"),
    ],
)
def test_labels_that_cannot_teach_are_refused(drawn, change, cause):
    labels = drawn(3)
    with pytest.raises(LabelError, match=cause):
        aamkit.train(Labels.from_arrays([label.image for label in labels], change(labels.points)))


def test_an_exception_from_progress_stops_the_threads(drawn):
    calls = []

    def progress(what, share):
        calls.append(what)
        if "Holding images out" in calls:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fast(drawn(8), jobs=2, progress=progress)
    assert "Training" not in calls


def test_an_earlier_model_stands_in_for_the_held_out_pass_if_it_is_of_the_same_object(drawn):
    earlier, steps = fast(drawn(8)), []
    model = fast(drawn(9), like=earlier, progress=lambda what, share: steps.append(what))
    assert "Holding images out" not in steps and model.verifier.calibrated and model.summary.examples == 9
    assert model.fit(drawn(1, seed=1)[0].image).confidence > 0.9
    upside_down = [label.image[::-1, ::-1] for label in drawn(8)]
    assert fast(Labels.from_arrays(upside_down, 159 - drawn(8).points), like=earlier).summary.held_out == 8


def test_a_symmetric_object_may_lie_on_its_side(heads):
    def turned(labels):
        points = labels.points[..., ::-1] * (1, -1) + (0, labels[0].image.shape[1] - 1)
        return Labels.from_arrays([np.rot90(label.image) for label in labels], points)

    model, tests = fast(turned(heads[:10])), turned(heads[10:16])
    assert model.summary.symmetric and model.rotation < 60
    assert np.linalg.norm([model.fit(label.image).points for label in tests] - tests.points, axis=2).mean() < 2


def test_the_legs_and_wings_of_real_flies_pair_up(shared):
    flies = aamkit.read_labels(shared / "data/flies/train.json")
    shape, scenes = train_shape(flies.points), (Pyramid.of(aamkit.read_image(label.image)) for label in flies)
    examples = [Example(s, s, shape.complete(x.points), x.present, 0, 0) for s, x in zip(scenes, flies, strict=True)]
    assert symmetric_partners(examples, shape).tolist() == [0, 1, 2, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11]


def test_the_recipe_is_plain_and_trains_the_same_model(drawn):
    model = fast(drawn(6), rotation=np.float32(20), settings=PRESETS["fast"])
    assert "settings" not in model.recipe and aamkit.train(drawn(6), **model.recipe).to_bytes() == model.to_bytes()


def test_curves_pass_to_the_model(drawn):
    curves = (aamkit.Curve((0, 1, 2, 3)),)
    with pytest.warns(AamkitWarning, match="too few images"):
        assert fast(replace(drawn(2, SPINE), curves=curves)).curves == curves


def test_real_wings_are_fitted_to_about_two_pixels(shared):
    train, test = (aamkit.read_labels(shared / "data" / "wings" / f"{part}.json") for part in ("train", "test"))
    model = aamkit.train(train)
    gaps = np.linalg.norm([model.fit(label.image, label.box).points for label in test] - test.points, axis=2)
    assert gaps.mean() < 2.05 and model.summary.error == pytest.approx(gaps.mean(), rel=0.15)


def test_the_blas_that_training_uses_is_loaded_before_its_threads_are_limited():
    code = "import sys, aamkit; aamkit.train; print('scipy.linalg' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True"
