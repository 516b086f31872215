import warnings
from dataclasses import replace

import numpy as np
import pytest

import aamkit
from aamkit.core.curves import along
from aamkit.shape.traces import evenly_spaced, traced_alike

VEIN, RIM = np.arange(3, 9), np.arange(9, 49)
CURVES = (aamkit.Curve(tuple(VEIN)), aamkit.Curve(tuple(RIM), closed=True))


def leaves(count=12, turn=np.pi, mirrored=True):
    """(N, 49, 2) lopsided leaves, each with three landmarks, a short vein and a rim."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, len(RIM), endpoint=False)
    rim = 2 * np.cos(angles) + 1j * np.sin(angles) + 0.3 * np.exp(2j * angles) + 0.2j * np.exp(-2j * angles)
    leaf = np.concatenate([[2.2, -1.7, 0.5j], np.linspace(0, 0.5 - 0.2j, len(VEIN)), rim])
    z = leaf + 0.02 * (rng.normal(size=(count, len(leaf), 2)) @ (1, 1j))
    z[1::3] = z[1::3].conj() if mirrored else z[1::3]
    z = 200 + 200j + 50 * z * np.exp(1j * rng.uniform(-turn, turn, (count, 1)))
    return np.stack([z.real, z.imag], -1)


def labelled(points, curves=CURVES):
    return replace(aamkit.Labels.from_arrays([f"{i}.png" for i in range(len(points))], points), curves=curves)


def test_labels_that_agree_are_left_alone():
    labels = labelled(leaves())
    assert traced_alike(labels) is labels and traced_alike(labels, labels[1].points) is labels


def test_traces_that_run_backwards_or_begin_elsewhere_are_put_right_and_named():
    truth = leaves()
    truth[5, :3] = truth[7, RIM] = np.nan
    points = truth.copy()
    points[0, VEIN], points[7, VEIN] = truth[0, VEIN[::-1]], truth[7, VEIN[::-1]]
    points[4, RIM], points[5, RIM] = truth[4, RIM[::-1]], truth[5, np.roll(RIM, 13)]
    with pytest.warns(aamkit.AamkitWarning, match="4 of 12 .*: 0.png, 4.png, 5.png, 7.png"):
        np.testing.assert_array_equal(traced_alike(labelled(points)).points, truth)


def test_a_reference_overrules_the_majority():
    truth = leaves()
    points = truth.copy()
    points[:, VEIN] = truth[:, VEIN[::-1]]
    with pytest.warns(aamkit.AamkitWarning, match="12 of 12"):
        np.testing.assert_array_equal(traced_alike(labelled(points), truth[0]).points, truth)


def test_lone_outlines_that_begin_anywhere_get_one_start():
    truth = leaves(turn=0.3, mirrored=False)[:, RIM]
    points = [np.roll(each, 7 * i, axis=0) for i, each in enumerate(truth)]
    with pytest.warns(aamkit.AamkitWarning):
        ordered = traced_alike(labelled(points, (aamkit.Curve(tuple(range(len(RIM))), closed=True),))).points
    shifts = {int(np.linalg.norm(own - each[0], axis=1).argmin()) for own, each in zip(truth, ordered, strict=True)}
    assert len(shifts) == 1


@pytest.mark.parametrize("head", [0, 1])
def test_a_worm_is_not_reversed_for_the_way_that_it_bends(head):
    z = 10 * np.exp(1j * np.random.default_rng(0).normal(0, 0.4, (60, 15)).cumsum(1)).cumsum(1)
    labels = labelled(np.stack([z.real, z.imag], -1), (aamkit.Curve(tuple(range(head, 15))),))
    assert traced_alike(labels) is labels


def test_training_learns_evenly_spaced_curves_from_any_traces(heads):
    """The jaw is a curve, clicked unevenly, and in every third head from the other side."""
    jaw, shares = np.arange(9), np.linspace(0, 1, 9) ** 2
    labels = replace(heads[:12], curves=(aamkit.Curve(tuple(jaw.tolist())),))
    points = labels.points
    points[:, jaw] = [along(each[jaw], shares, closed=False) for each in points]
    expected = evenly_spaced(replace(labels, items=tuple(map(aamkit.Label, (x.image for x in labels), points.copy()))))
    points[::3, jaw] = points[::3, jaw[::-1]]
    traced = replace(labels, items=tuple(map(aamkit.Label, (x.image for x in labels), points)))
    with warnings.catch_warnings(action="ignore", category=aamkit.AamkitWarning):
        model = aamkit.train(traced, preset="fast")
        assert np.array_equal(aamkit.evaluate(model, traced).labels.points.round(6), expected.points.round(6))
    steps = np.linalg.norm(np.diff(model.shape.mean[jaw], axis=0), axis=1)
    assert steps.std() < 0.1 * steps.mean() and model.summary.relative_error < 0.03
