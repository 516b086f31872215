from dataclasses import replace

import numpy as np
import pytest

import aamkit
from aamkit.core.errors import LabelError, OptionError
from aamkit.evaluation import fitting as evaluation
from aamkit.morphometrics.units import parse_spacing, with_spacing
from aamkit.shape.procrustes import bounding_box


def test_errors_are_those_of_fits_from_the_boxes(model, new_heads):
    errors = [np.linalg.norm(model.fit(x.image, box=x.box).points - x.points, axis=1).mean() for x in new_heads]
    result = aamkit.evaluate(model, new_heads)
    np.testing.assert_allclose(result.errors, errors, atol=1e-3)
    in_mm = aamkit.evaluate(model, with_spacing(new_heads, parse_spacing("0.5mm")))
    assert (result.unit, in_mm.unit) == ("pixels", "mm") and in_mm.mean == pytest.approx(result.mean / 2)


def test_a_box_made_from_the_points_is_not_a_start(model, new_heads):
    tight = replace(new_heads[0], box=tuple(np.round(bounding_box(new_heads[0].points))))
    result = aamkit.evaluate(model, replace(new_heads, items=(tight,)))
    np.testing.assert_allclose(result.points[0], model.fit(tight.image).points, atol=1e-3)


def test_errors_in_percent_of_a_distance(model, new_heads):
    length = np.linalg.norm(new_heads[0].points[0] - new_heads[0].points[5])
    result = aamkit.evaluate(model, new_heads[:1], between=(model.names[0], model.names[5]))
    assert result.mean == pytest.approx(100 * aamkit.evaluate(model, new_heads[:1]).mean / length)
    with pytest.raises(OptionError, match="no landmark is named tail"):
        aamkit.evaluate(model, new_heads, between=("tail", model.names[0]))


def test_without_boxes_each_of_several_objects_gets_its_own_fit(model, new_heads):
    pair, shift = np.hstack([new_heads[0].image, new_heads[1].image]), (new_heads[0].image.shape[1], 0)
    points = [new_heads[1].points + shift, new_heads[0].points, new_heads[0].points + np.array([0, 900])]
    result = aamkit.evaluate(model, aamkit.Labels.from_arrays([pair] * 3, points, model.names))
    assert (result.errors[:2] < 3).all() and (result.missed, result.extras, result.objects) == (1, 0, (2, 1, 3))


@pytest.mark.parametrize(("rule", "passed_over"), [("left", 1), ("right", 0)])
def test_the_labelled_object_is_scored_whichever_the_model_would_take(model, new_heads, rule, passed_over):
    pair, shift = np.hstack([new_heads[0].image, new_heads[1].image]), (new_heads[0].image.shape[1], 0)
    labels = aamkit.Labels.from_arrays([pair], [new_heads[1].points + shift], model.names)
    result = aamkit.evaluate(replace(model, choice=aamkit.Choice(rule)), labels)
    assert result.mean < 3 and (result.missed, result.extras, result.passed_over) == (0, 1, passed_over)


def test_a_pull_towards_the_mean_shows_in_the_groups_and_a_labellers_scatter_is_told_from_it():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(12), 6)
    mean = rng.normal(0, 100, (15, 2))
    departures = rng.normal(0, 2, (12, 15, 2))[groups]

    def compared(fitted, manual):
        fits = tuple(aamkit.Fit(mean + each, np.ones(15), np.ones(15), 1.0, True) for each in fitted)
        labels = aamkit.Labels.from_arrays([f"{i}.png" for i in range(len(groups))], mean + manual)
        return aamkit.compare_groups(aamkit.Evaluation(labels, fits, mean, np.ones((72, 2)), "pixels"), groups)

    pulled = compared(0.8 * departures, departures)
    assert (pulled.ratio, pulled.corrected_ratio, len(pulled.pairs)) == pytest.approx((0.8, 0.8, 66), abs=0.01)
    assert pulled.groups[0].bias == pytest.approx(0.2 * np.linalg.norm(departures[0], axis=1).mean())
    scattered = compared(departures, departures + rng.normal(0, 3, departures.shape))
    assert scattered.ratio < 0.9 and scattered.corrected_ratio == pytest.approx(1, abs=0.05)


def test_labels_without_points_are_refused(model, new_heads):
    empty = replace(new_heads, items=(replace(new_heads[0], points=new_heads[0].points * np.nan),))
    with pytest.raises(LabelError, match="no image has any points"):
        aamkit.evaluate(model, empty)


def test_cross_validation_holds_each_subject_out_whole(model, new_heads, monkeypatch):
    seen = []
    monkeypatch.setattr(evaluation, "train", lambda labels, **options: seen.append((set(labels), options)) or model)
    result = aamkit.cross_validate(new_heads, 3, groups="abcabcabcabc", preset="fast")
    assert [set(new_heads) - trained for trained, _ in seen] == [set(new_heads[start::3]) for start in range(3)]
    assert seen[0][1]["preset"] == "fast"
    np.testing.assert_array_equal(result.errors, aamkit.evaluate(model, new_heads).errors)
    aamkit.cross_validate(new_heads, 3, groups="aaabbbcccddd", spread=True)
    assert [set(new_heads) - trained for trained, _ in seen[3:]] == [set(new_heads[start::3]) for start in range(3)]
    with pytest.raises(OptionError, match="3 images or groups cannot make 4 folds"):
        aamkit.cross_validate(new_heads, 4, groups="abcabcabcabc")


def test_shapes_ignore_pose_and_side_and_keep_size(model, new_heads):
    points = new_heads[0].points
    gap = points.copy()
    gap[3] = np.nan
    variants = [points, 2 * points @ [[0, 1], [-1, 0]] + 7, points * (-1, 1), gap]
    labels = with_spacing(aamkit.Labels.from_arrays([new_heads[0].image] * 4, variants), parse_spacing("0.1mm"))
    shapes = aamkit.analyse_shapes(replace(model, mirror=True), labels)
    size = 0.1 * np.linalg.norm(points - points.mean(0))
    np.testing.assert_allclose(shapes.sizes, [size, 2 * size, size, np.nan])
    np.testing.assert_allclose(shapes.coordinates[1:3], shapes.coordinates[[0, 0]], atol=1e-12)
    np.testing.assert_allclose(shapes.scores[:3], [model.shape.project(points)] * 3, atol=1e-9)
    assert shapes.unit == "mm" and shapes.mirrored.tolist() == [False, False, True, False]
    assert np.linalg.norm(shapes.coordinates[0]) == pytest.approx(1) and np.isnan(shapes.scores[3]).all()
