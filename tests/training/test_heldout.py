from dataclasses import dataclass, replace

import numpy as np
import pytest

import aamkit
from aamkit import Labels
from aamkit.appearance.example import Example
from aamkit.fitters.loop import Estimate
from aamkit.shape.model import ShapeModel
from aamkit.training.description import describe_training
from aamkit.training.heldout import Fold, folds_of, number_groups, tune
from aamkit.training.regressions import error_scales, logistic


@pytest.mark.parametrize(("count", "drafts"), [(5, 0), (12, 3), (400, 2)])
def test_every_example_is_held_out_once_with_its_group(count, drafts):
    groups = number_groups(range(count), ["abcd"[i % 4] for i in range(count)])
    folds = folds_of(groups)
    assert len(folds) == drafts and not any(set(groups[held]) & set(groups[~held]) for held in folds)
    assert not folds or (np.sum(folds, 0) == 1).all()


def test_near_duplicates_do_not_flatter_the_held_out_error(drawn):
    """Each label is off by its own error, which only a draft that has seen a copy of the image could match."""
    rng, labels = np.random.default_rng(0), drawn(9)
    points, order = labels.points + rng.normal(0, 1.5, (9, 5, 2)), rng.permutation(36) % 9
    images = [labels[i].image + rng.integers(3, size=(160, 160), dtype=np.uint8) for i in order]
    copies = Labels.from_arrays(images, points[order])
    grouped, leaking = (aamkit.train(copies, preset="fast", groups=groups) for groups in (None, range(36)))
    assert grouped.summary.coverage.near_duplicates == 36 and grouped.summary.error > 1.25 * leaking.summary.error
    assert "36 of them are near-duplicates" in describe_training(grouped, copies)


def test_the_summary_gives_the_range_of_the_labels(model, heads):
    covered, poses = model.summary.coverage, np.array([model.shape.pose(points)[0] for points in heads.points])
    expected = np.ptp(np.angle(poses, deg=True)), abs(poses).min(), abs(poses).max()
    assert (covered.degrees, covered.smallest, covered.largest) == pytest.approx(expected, rel=0.02)


@dataclass(frozen=True)
class Drifting:
    """A fitter that moves its start along x by a share of the object's size."""

    shape: ShapeModel
    drift: float

    def stages(self, spread, fused):
        return [self]

    def starts(self, pyramid, start, spread):
        return ()

    def run(self, context, estimate):
        return Estimate(estimate.points + np.array([self.drift * self.shape.size(estimate.points), 0]), np.ones(1))

    def variants(self):
        yield (replace(self, drift=drift) for drift in (2.0, 0.5, 0.0, 0.7))


def test_settings_that_end_worse_than_they_start_are_not_chosen(model, heads):
    """The labels are so unlike the mean shape that every variant's error is over the cap."""
    rng = np.random.default_rng(0)
    examples = [Example(None, None, p + rng.normal(0, 20, p.shape), np.ones(len(p), bool), 0, 0) for p in heads.points]
    [fold] = tune([Fold(replace(model, fitter=Drifting(model.shape, 2.0)), examples, [])], 15, 0, 1)
    assert fold.draft.fitter.drift == 0


def test_the_regressions_recover_known_weights():
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=(4000, 3)), np.array([1.5, -0.5, 0.0])
    truths = rng.random(4000) < 1 / (1 + np.exp(-design @ weights))
    np.testing.assert_allclose(logistic(design, truths, 1.0, np.full(3, -5.0), np.full(3, 10.0)), weights, atol=0.15)

    causes, powers, own = rng.normal(size=(1000, 4, 2)), np.array([0.8, 0.2]), np.array([-4.0, -4.5, -3.5, -4.0])
    lengths = np.hypot(*rng.normal(size=(2, 1000, 4))) / np.sqrt(rng.chisquare(4, (1000, 4)) / 4)
    gaps = np.where(rng.random((1000, 4)) < 0.2, np.nan, lengths * np.exp(own + causes @ powers))
    found = error_scales(causes, gaps, 3000, np.array([0.3, 0.3]), 1.0, 1.0)
    np.testing.assert_allclose(np.concatenate(found), [*powers, *own], atol=0.08)
