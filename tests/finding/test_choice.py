import numpy as np
import pytest

import aamkit
from aamkit.core.fit import Fit
from aamkit.finding.choice import Choice, learn_choice, match, object_numbers, reading_order

LEAF = np.array([[-20.0, 0], [0, -4], [20, 0], [5, 4]])


def leaf(x, y, confidence=0.99, scale=1.0, mirrored=False):
    return Fit(LEAF * scale + (x, y), np.ones(4), np.ones(4), confidence, True, mirrored)


def learned(scenes):
    """The choice from scenes of finds, of which the first is labelled, and how many images were searched."""
    images = [np.zeros((300, 400), np.uint8) for _ in scenes]
    finds, searched = dict(zip(map(id, images), scenes, strict=True)), []
    labels = aamkit.Labels.from_arrays(images, [scene[0].points for scene in scenes])
    return learn_choice(labels, lambda image: searched.append(image) or finds[id(image)][::-1]), len(searched)


@pytest.mark.parametrize(
    ("pick", "index"), [("best", 0), ("left", 1), ("right", 2), ("top", 2), ("bottom", 1), ("largest", 3)]
)
def test_a_learned_rule_passes_over_a_doubtful_find_and_a_given_one_does_not(pick, index):
    good = [leaf(200, 100, 0.999), leaf(100, 150), leaf(300, 50), leaf(200, 120, scale=1.2)]
    doubtful = [leaf(390, 10, 0.8, scale=2), leaf(10, 290, 0.7)]
    ranked = Choice(pick, agreed=9, contested=9).ranked(doubtful + good, (300, 400))
    assert ranked[0] is good[index] and ranked[-2:] == doubtful
    assert (Choice(pick).ranked(doubtful + good, (300, 400))[0] in doubtful) == (pick != "best")


@pytest.mark.parametrize("rule", ["right", "top", "largest", "mirrored", "place"])
def test_the_rule_that_the_labels_follow_is_learned(rule):
    def scene(rng):
        x, y = rng.permutation([100, 300]) + rng.normal(0, 9, 2), rng.permutation([80, 220]) + rng.normal(0, 9, 2)
        return {
            "right": [leaf(x.max(), y[0]), leaf(x.min(), y[1])],
            "top": [leaf(205, y.min()), leaf(200, y.max())],  # It is also a little to the right, every time.
            "largest": [leaf(x[0], y[0], scale=1.3), leaf(x[1], y[1])],
            "mirrored": [leaf(x[0], y[0], mirrored=True), leaf(x[1], y[1])],
            "place": [leaf(200, 150), leaf(x[0], y[0]), leaf(x[1], y[1])],
        }[rule]

    choice, _ = learned([scene(np.random.default_rng(seed)) for seed in range(12)])
    assert (choice.rule, choice.agreed, choice.contested) == (rule, 12, 12)


def test_no_rule_is_learned_from_labels_that_follow_none_or_are_too_few():
    right, left = [leaf(300, 100), leaf(100, 100)], [leaf(100, 100), leaf(300, 100)]
    assert learned([right, left] * 6)[0] == Choice(contested=12)
    assert learned([right] * 3)[0].rule == "best" and learned([right] * 5)[0].rule == "right"
    assert learned([[leaf(300, 100)]] * 30) == (Choice(), 4)


def test_objects_are_read_in_rows_though_these_are_tilted_close_or_incomplete():
    places = [(100 * column, 14 * row + 3 * column) for row in range(3) for column in range(4)][:-1]
    shuffled = np.random.default_rng(0).permutation(len(places))
    shapes = [leaf(*places[i]).points for i in shuffled]
    assert object_numbers(shapes) == (shuffled + 1).tolist()
    assert reading_order([LEAF * np.nan, leaf(0, 90).points, leaf(300, 0).points]) == [2, 1, 0]


def test_each_label_gets_the_fit_that_lies_on_it_and_no_fit_serves_twice():
    near, backwards, far = leaf(100, 100), leaf(300, 100, scale=-1), leaf(200, 250)
    shapes = [leaf(104, 100).points, leaf(101, 100).points, leaf(300, 100).points, leaf(20, 20).points]
    assert match(shapes, [far, backwards, near]) == [None, near, backwards, None]


def test_rivals_are_found_where_they_fill_less_of_the_image_than_in_training(model, new_heads):
    pairs = (np.hstack([new_heads[i].image, new_heads[i + 1].image]) for i in range(6))
    assert [len(model.find(pair, rivals=True)) for pair in pairs] == [2] * 6
