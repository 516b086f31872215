from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from aamkit.core.curves import Curve, sliders, space_evenly
from aamkit.core.errors import LabelError
from aamkit.core.labels import Label, Labels, Negative, Spacing

SHAPE = np.array([[0.0, 0], [10, 0], [10, 20]])
NONE = SHAPE * np.nan


def test_subsets():
    labels = Labels.from_arrays(["a/1.png", "b/1.png", "b/1.png"], [SHAPE, NONE, SHAPE + 1])
    assert labels.titles == ("a/1.png", "b/1.png #1", "b/1.png #2")
    for subset in labels[::2], labels[[0, 2]], labels[np.array([True, False, True])], labels.labelled():
        assert subset.items == (labels[0], labels[np.int64(-1)])
    assert labels[[]].points.shape == (0, 3, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((["a", "b", "c"], [SHAPE[:2], SHAPE, SHAPE]), r"a has points of shape \(2, 2\)"),
        ((["a"], [np.ones((3, 3))]), r"shape \(3, 3\)"),
        ((["a", "b"], [SHAPE]), "2 images and 1"),
        ((["a"], [SHAPE + np.inf]), "beyond"),
        (([None], [SHAPE]), "paths or NumPy arrays"),
        ((["a"], [SHAPE], ["x", "y", "x"]), "named 'x'"),
        ((["a"], [SHAPE], None, [(0, 3)]), "do not exist"),
    ],
)
def test_bad_arrays_are_named(arguments, cause):
    with pytest.raises(LabelError, match=cause):
        Labels.from_arrays(*arguments)


def test_later_labels_win_but_lose_nothing():
    first = Labels.from_arrays(["a", "b", "two", "two"], [SHAPE, SHAPE, SHAPE, SHAPE + 50], ["x", "y", "z"], [(0, 1)])
    first = replace(first, items=(replace(first[0], spacing=Spacing(2, 2, "mm")), *first[1:]))
    later = Labels.from_arrays(["new", "two", "b", "a"], np.array([SHAPE, SHAPE + 51, NONE, SHAPE + 2])[:, ::-1], "ZYX")
    merged = Labels.merge([first, later])
    assert merged.titles == ("a", "b", "two #1", "two #2", "new")
    assert np.array_equal(merged.points, [SHAPE + 2, SHAPE, SHAPE, SHAPE + 51, SHAPE])
    assert (merged.names, merged.edges, merged[0].spacing) == (first.names, first.edges, first[0].spacing)


def test_numbered_landmarks_match_by_order_and_named_ones_only_by_name():
    numbered = Labels.from_arrays(["a"], [SHAPE], ["1", "2", "3"])
    named = Labels.from_arrays(["b"], [SHAPE], ["x", "y", "z"])
    assert Labels.merge([numbered, named]).names == named.names
    with pytest.raises(LabelError, match="differ in z, w"):
        named.in_order(["x", "y", "w"])


ANIMAL = np.array([[0.0, 0], [20, 12], [20, -12], [60, 14], [60, -14], [100, 0]]) @ [[0.8, 0.6], [-0.6, 0.8]]


@pytest.mark.parametrize(
    ("later", "same"),
    [
        (ANIMAL + 300, False),
        (np.add(ANIMAL, (-18, 24)), False),  # Side by side, with boxes that mostly overlap.
        ((ANIMAL - ANIMAL.mean(axis=0)) @ [[0, 1], [-1, 0]] + ANIMAL.mean(axis=0), False),
        (np.add(ANIMAL, (8, 3)), True),
        (ANIMAL[::-1], True),
        (np.vstack([ANIMAL[:5], [[-300, 400]]]), True),
        (np.vstack([ANIMAL[:2] + 1, np.full((4, 2), np.nan)]), True),
    ],
)
def test_a_later_label_replaces_only_the_object_that_it_lies_on(later, same):
    merged = Labels.merge([Labels.from_arrays(["a"], [ANIMAL]), Labels.from_arrays(["a"], [later])])
    assert np.array_equal(merged.points, [later] if same else [ANIMAL, later], equal_nan=True)


def test_a_correction_takes_over_the_record():
    waiting = tuple(Label(Path("a"), NONE, extra={"id": name, "note": name}) for name in "AB")
    merged = Labels.merge(
        [Labels(waiting, tuple("xyz")), Labels((Label(Path("a"), SHAPE, extra={"id": "B"}),), tuple("xyz"))]
    )
    assert [(label.empty, label.extra["note"]) for label in merged] == [(True, "A"), (False, "B")]


def test_a_landmark_that_one_set_lacks_is_unknown_there():
    early = Labels.from_arrays(["a", "b"], [SHAPE[:2], SHAPE[:2] + 1], ["x", "y"])
    early = replace(early, negatives=(Negative(Path("a"), (1, 2, 3, 4)),))
    late = Labels.from_arrays(["b", "c"], [SHAPE, SHAPE * [[1], [1], [np.nan]]], ["x", "y", "z"])
    merged = Labels.merge([late, early, early])
    assert (merged.titles, merged.negatives) == (("b", "c", "a"), early.negatives)
    assert merged[0].points.tolist() == [[1, 1], [11, 1], [10, 20]]
    assert [label.unknown for label in merged[:2]] == [None, None]
    assert merged[2].unknown.tolist() == [False, False, True]
    with pytest.raises(LabelError, match="2 landmarks where 3"):
        Labels.from_arrays(["a"], [SHAPE[:2]]).in_order(["p0", "p1", "p2"])


def test_curves_follow_a_model_s_own():
    labels = Labels.from_arrays(["a"], [[[5, 50], [0, 0], [10, 0], [40, 0]]])
    labels = replace(labels, curves=(Curve((1, 2, 3)),))
    longer = labels.in_order("123456", [Curve((1, 2, 3, 4, 5))])
    assert longer[0].points.tolist() == [[5, 50], [0, 0], [10, 0], [20, 0], [30, 0], [40, 0]]
    assert (labels.in_order(["tip"]).points.tolist(), labels.in_order(["tip"]).curves) == ([[[5, 50]]], ())
    assert labels.in_order(["tip"]).in_order(longer.names, longer.curves)[0].unknown.tolist() == [False] + [True] * 5


def test_points_slide_along_their_curves():
    points = np.array([[7.0, 7], [0, 0], [1, 0], [10, 0], [0, 0], [8, 0], [8, 4], [0, 4]])
    curves = [Curve((1, 2, 3)), Curve((4, 5, 6, 7), closed=True)]
    assert space_evenly(points, curves).tolist() == [[7, 7], [0, 0], [5, 0], [10, 0], [0, 0], [6, 0], [8, 4], [2, 4]]
    assert sliders(curves) == [(2, 3, 4), (8, 5, 6), (5, 6, 7), (6, 7, 8), (7, 8, 5)]
