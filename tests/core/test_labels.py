from dataclasses import replace

import numpy as np
import pytest

from aamkit.core.errors import LabelError
from aamkit.core.labels import Labels, Spacing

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
    later = Labels.from_arrays(
        ["new", "two", "b", "a"], np.array([SHAPE, SHAPE + 51, NONE, SHAPE + 90])[:, ::-1], "ZYX"
    )
    merged = Labels.merge([first, later])
    assert merged.titles == ("a", "b", "two #1", "two #2", "new")
    assert np.array_equal(merged.points, [SHAPE + 90, SHAPE, SHAPE, SHAPE + 51, SHAPE])
    assert (merged.names, merged.edges, merged[0].spacing) == (first.names, first.edges, first[0].spacing)


def test_numbered_landmarks_match_by_order_and_named_ones_only_by_name():
    numbered = Labels.from_arrays(["a"], [SHAPE], ["1", "2", "3"])
    named = Labels.from_arrays(["b"], [SHAPE], ["x", "y", "z"])
    assert Labels.merge([numbered, named]).names == named.names
    with pytest.raises(LabelError, match="differ in z, w"):
        named.in_order(["x", "y", "w"])
