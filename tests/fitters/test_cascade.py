from dataclasses import replace

import numpy as np
import pytest

import aamkit
from aamkit.fitters.cascade.experts import splices
from aamkit.fitters.cascade.settings import PRESETS
from aamkit.fitters.cascade.training import telling_landmarks
from aamkit.shape.model import train_shape


def test_a_splice_takes_whole_cells_and_a_quarter_of_them_on_average():
    masks = splices(128, 0.5, np.random.default_rng(0)).reshape(-1, 16, 8)
    assert (masks == masks[..., :1]).all()
    assert masks.mean() == pytest.approx(0.25, abs=0.02)


def test_a_landmark_that_moves_on_its_own_gets_an_expert():
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 120, endpoint=False)
    shapes = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.normal(1, 0.05, (200, 1, 2))
    shapes[:, [17, 18, 90]] += rng.normal(0, 0.05, (200, 3, 2))
    sites = telling_landmarks(train_shape(shapes), 10)
    assert len(set(sites)) == 10 and {17, 18, 90} < set(sites)


def test_an_expert_of_two_members_is_no_worse_than_one(heads, new_heads):
    fast = PRESETS["fast"]
    models = [aamkit.train(heads[:8], settings=replace(fast, experts=replace(fast.experts, members=n))) for n in (1, 2)]
    fits = [[model.fit(label.image, box=label.box).points for label in new_heads] for model in models]
    one, two = np.linalg.norm(fits - new_heads.points, axis=3).mean((1, 2))
    assert models[1].fitter.experts.bias.shape[2] == 2 * fast.experts.units and two < one


def test_landmarks_without_an_expert_follow_the_others(heads, new_heads):
    def dense(labels):
        ends, shares = labels.points[:, np.array(labels.edges)], np.arange(6)[:, None, None, None] / 6
        points = np.concatenate(ends[:, :, 0] * (1 - shares) + ends[:, :, 1] * shares, axis=1)
        return aamkit.Labels.from_arrays([label.image for label in labels], points)

    model, tests = aamkit.train(dense(heads[:20]), preset="fast"), dense(new_heads)
    gaps = np.linalg.norm([model.fit(label.image).points for label in tests] - tests.points, axis=2).mean(0)
    experts = model.fitter.experts
    followers = np.delete(gaps, experts.sites)
    assert len(followers) > 50 and followers.mean() < min(1.0, 1.2 * gaps[experts.sites].mean())
    with pytest.raises(ValueError, match="landmarks"):
        replace(model.fitter, experts=replace(experts, sites=experts.sites + len(gaps)))
