import numpy as np
import pytest

from aamkit.shape.model import train_shape
from aamkit.shape.shrinkage import SETTINGS, Shrinkage, learn_shrinkage

RNG = np.random.default_rng(0)
MEAN, MODE = RNG.normal(0, 100, (2, 10, 2))
DEPARTURES = RNG.normal(0, 0.05, (60, 1, 1)) * MODE
SHAPE = train_shape(MEAN + DEPARTURES)


def held_out(fits, labels):
    return [(SHAPE, fit, label) for fit, label in zip(fits, labels, strict=True)]


def test_a_known_pull_is_undone_in_any_pose():
    shrinkage = learn_shrinkage(SHAPE, held_out(MEAN + 0.8 * DEPARTURES, MEAN + DEPARTURES))
    assert shrinkage.gain == pytest.approx(0.25 * SETTINGS.final_share, abs=0.01)
    truth = SHAPE.instance([0.2]) @ [[0, 300], [-300, 0]] + (50, 70)
    pulled = SHAPE.instance([0.16]) @ [[0, 300], [-300, 0]] + (50, 70)
    np.testing.assert_allclose(Shrinkage.of(SHAPE, 0.25).undone(pulled), truth, atol=1e-6)


def test_the_gain_stops_where_it_would_cost_accuracy():
    seen = DEPARTURES + np.random.default_rng(1).normal(0, 0.025, (60, 1, 1)) * MODE
    fits, labels = MEAN + 0.8 * seen, MEAN + DEPARTURES  # 0.8 is the best guess from evidence this noisy.
    shrinkage = learn_shrinkage(SHAPE, held_out(fits, labels))
    before, after = (np.linalg.norm(x - labels, axis=2).mean() for x in (fits, [shrinkage.undone(x) for x in fits]))
    assert shrinkage.gain < 0.2 and after < 1.01 * before


def test_fits_without_a_pull_are_left_alone():
    assert learn_shrinkage(SHAPE, held_out(MEAN + 1.1 * DEPARTURES, MEAN + DEPARTURES)) is None
    assert learn_shrinkage(SHAPE, held_out(MEAN + 0.99 * DEPARTURES, MEAN + DEPARTURES)) is None
    assert learn_shrinkage(SHAPE, []) is None
    one = train_shape(MEAN[None])
    assert learn_shrinkage(one, [(one, MEAN, MEAN + 1)]) is None
