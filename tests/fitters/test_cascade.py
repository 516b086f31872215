from dataclasses import replace

import numpy as np
import pytest

import aamkit
from aamkit.fitters.cascade.experts import KIN, splice
from aamkit.fitters.cascade.training import telling_landmarks
from aamkit.kernels.simd import WIDTH
from aamkit.shape.model import train_shape


def test_a_spliced_view_is_made_of_whole_cells_of_itself_and_its_kin():
    count = 2 * KIN * WIDTH
    sources = splice(np.arange(count, dtype=np.uint8).repeat(128).reshape(count, 128), 3, np.random.default_rng(0))
    sources, own = sources.reshape(3, count, 16, 8), np.arange(count)[:, None, None]
    assert (sources == sources[..., :1]).all()
    assert (sources % WIDTH == own % WIDTH).all() and (sources // (KIN * WIDTH) == own // (KIN * WIDTH)).all()
    assert (sources != own).mean() == pytest.approx(0.25, abs=0.04)


def test_a_landmark_that_moves_on_its_own_gets_an_expert():
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 120, endpoint=False)
    shapes = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.normal(1, 0.05, (200, 1, 2))
    shapes[:, [17, 18, 90]] += rng.normal(0, 0.05, (200, 3, 2))
    sites = telling_landmarks(train_shape(shapes), 10)
    assert len(set(sites)) == 10 and {17, 18, 90} < set(sites)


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
