import cv2
import numpy as np
import pytest

import aamkit
from aamkit import Labels
from aamkit.core.errors import AamkitWarning, LabelError, OptionError
from aamkit.training.heldout import folds_of, number_groups

FLAG = np.array([(-30, -40), (35, -25), (5, -5), (-30, 0), (-30, 45)], float)
SPINE = np.array([(0, -45), (0, -15), (0, 15), (0, 45)], float)


def drawn(outline, count, seed=0, turn=10, mixed=False):
    """A bright figure with a dot on each corner, larger on the first, at random poses."""
    rng, images, shapes = np.random.default_rng(seed), [], []
    for i in range(count):
        move = cv2.getRotationMatrix2D((0, 0), rng.uniform(-turn, turn), rng.uniform(0.9, 1.1))[:, :2]
        points = (outline + rng.normal(0, 1, outline.shape)) * (-1 if mixed and i % 3 == 0 else 1, 1) @ move.T
        points += rng.uniform(75, 85, 2)
        image, fine = rng.integers(40, 60, (160, 160), np.uint8), np.rint(points * 16).astype(np.int32)
        cv2.polylines(image, [fine], True, 160, 3, cv2.LINE_AA, 4)
        for k, point in enumerate(fine.tolist()):
            cv2.circle(image, point, 64 if k else 144, 240, -1, cv2.LINE_AA, 4)
        images.append(image), shapes.append(points)
    return Labels.from_arrays(images, shapes)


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
def test_few_points_work(outline):
    assert error(fast(drawn(outline, 10)), drawn(outline, 6, seed=1)) < 1


def test_one_image_trains_with_a_warning():
    with pytest.warns(AamkitWarning, match="too few images"):
        model = fast(drawn(FLAG, 1))
    assert model.summary.error is None and error(model, drawn(FLAG, 6, seed=1)) < 1.5


def test_missing_points_and_unlabelled_images_are_passed_over():
    labels = drawn(FLAG, 16)
    points = labels.points
    points[np.arange(16), np.arange(16) % 5], points[3] = np.nan, np.nan
    model = fast(Labels.from_arrays([label.image for label in labels], points))
    assert model.summary.examples == 15 and error(model, drawn(FLAG, 6, seed=1)) < 1


def test_an_object_that_faces_any_way_gets_several_starts():
    model = fast(drawn(FLAG, 20, turn=180))
    assert model.rotation == 180 and error(model, drawn(FLAG, 12, seed=1, turn=180)) < 1


def test_left_and_right_are_learned_as_one_object():
    model, tests = fast(drawn(FLAG, 12, mixed=True)), drawn(FLAG, 6, seed=1, mixed=True)
    assert model.mirror and not model.summary.symmetric and error(model, tests) < 1
    assert [model.fit(label.image).mirrored for label in tests] == [True, False, False] * 2
    assert model.fit(tests[0].image, start=tests[0].points + 3).mirrored


def test_groups_are_held_out_whole():
    groups = number_groups(drawn(FLAG, 12), list("abcd" * 3))
    parts = folds_of(groups)
    assert len(parts) == 3 and not any(set(groups[held]) & set(groups[~held]) for held in parts)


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
def test_labels_that_cannot_teach_are_refused(change, cause):
    labels = drawn(FLAG, 3)
    with pytest.raises(LabelError, match=cause):
        aamkit.train(Labels.from_arrays([label.image for label in labels], change(labels.points)))


def test_real_wings_are_fitted_to_under_three_pixels(shared):
    train, test = (aamkit.read_labels(shared / "data" / "wings" / f"{part}.json") for part in ("train", "test"))
    model = fast(train)
    assert (
        np.linalg.norm([model.fit(label.image, label.box).points for label in test] - test.points, axis=2).mean() < 2.9
    )
