from dataclasses import replace

import cv2
import numpy as np
import pytest

import aamkit
from aamkit import Labels
from aamkit.demo import draw_heads


def without_dot(labels, landmark, which):
    """Some figures lose the dot on one corner, and their labels lose that point."""
    images, points = [label.image.copy() for label in labels], labels.points
    for i in which:
        cv2.circle(images[i], np.rint(points[i, landmark]).astype(int).tolist(), 9, 50, -1)
        points[i, landmark] = np.nan
    return Labels.from_arrays(images, points)


def likelihoods(model, labels):
    return np.array([model.fit(label.image).likelihood for label in labels])


def test_a_point_that_is_not_there_is_unlikely(drawn):
    model = aamkit.Model.from_bytes(aamkit.train(without_dot(drawn(24), 1, range(0, 24, 3)), preset="fast").to_bytes())
    said = likelihoods(model, without_dot(drawn(8, seed=1), 1, range(4)))
    assert said[:4, 1].max() < 0.3 and said[4:].min() > 0.8


def test_a_landmark_that_a_file_never_had_is_not_taken_for_hidden(drawn):
    labels, lacking = drawn(18), np.arange(5) == 2
    items = [replace(each, points=np.where(lacking[:, None], np.nan, each.points)) for each in labels[6:]]
    said = {}
    for meaning, unknown in {"hidden": None, "unknown": lacking}.items():
        some = replace(labels, items=(*labels[:6], *(replace(each, unknown=unknown) for each in items)))
        said[meaning] = likelihoods(aamkit.train(some, preset="fast"), drawn(4, seed=1))[:, 2].mean()
    assert said["hidden"] < 0.7 and said["unknown"] > 0.9


def test_which_points_are_there_may_depend_on_the_side(drawn):
    labels = drawn(18, mixed=True)
    points = labels.points
    points[::3, 2] = np.nan
    model = aamkit.train(Labels.from_arrays([label.image for label in labels], points), preset="fast")
    said = likelihoods(model, drawn(3, seed=1, mixed=True))[:, 2]
    assert said[0] < 0.3 and said[1:].min() > 0.8


def test_the_likelihood_is_the_share_of_points_that_are_right(model):
    """Half the starts are far off, so that many points are wrong."""
    said, right, rng = [], [], np.random.default_rng(0)
    for i, label in enumerate(draw_heads(40, seed=3)):
        size = model.shape.size(label.points)
        fit = model.fit(label.image, start=label.points + i % 2 * rng.normal(0, 0.4 * size, 2))
        said.append(fit.likelihood), right.append(np.linalg.norm(fit.points - label.points, axis=1) < 0.05 * size)
    said, right = np.ravel(said), np.ravel(right)
    assert 1 - right.mean() > 0.1 and right[said > 0.9].mean() > 0.99 and right[said < 0.1].mean() < 0.15
    assert abs(said.mean() - right.mean()) < 0.06


def test_a_model_of_two_labels_ranks_its_points(drawn):
    with pytest.warns(aamkit.AamkitWarning, match="too few"):
        model = aamkit.train(drawn(2), preset="fast")
    tests = without_dot(drawn(4, seed=1), 1, range(4))
    said = np.array([model.fit(label.image, start=label.points).likelihood for label in tests])
    assert (said.argmin(1) == 1).all() and np.median(said) > 0.9


def test_points_that_the_wide_search_does_not_look_for_get_a_likelihood(model, new_heads):
    pyramid, support = model.pyramid(new_heads[0].image), np.full(len(model.names), np.nan)
    estimate, support[:2] = model.refine(pyramid, new_heads[0].points), (0.9, 0.01)
    plain, said = (model.describe(pyramid, each) for each in (estimate, estimate._replace(support=support)))
    growth = said.radius / plain.radius
    assert growth[0] < growth[2] < growth[1] and np.isfinite(said.likelihood).all()
