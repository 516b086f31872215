import numpy as np
import pytest

from aamkit.kernels.descriptor import FAINT, histograms
from aamkit.kernels.experts import FREEDOM, _loss_gradient


def slow_histograms(grid, cells):
    """Each gradient as a sum of the two nearest of eight unit vectors, pooled with triangles."""
    gradients = (grid[1:-1, 2:] - grid[1:-1, :-2]) + 1j * (grid[2:, 1:-1] - grid[:-2, 1:-1])
    inner = len(gradients)
    bins = np.zeros((inner, inner, 8))
    for (i, j), gradient in np.ndenumerate(gradients):
        below = int(np.floor(np.angle(gradient) / (np.pi / 4)))
        units = np.exp(1j * np.pi / 4 * np.array([below, below + 1]))
        bins[i, j, [below % 8, (below + 1) % 8]] = np.linalg.solve(
            [units.real, units.imag], [gradient.real, gradient.imag]
        )
    pitch = inner / cells
    pool = np.maximum(1 - abs((np.arange(inner) + 0.5) / pitch - 0.5 - np.arange(cells)[:, None]), 0)
    pooled = np.einsum("ai,bj,ijd->abd", pool, pool, bins).ravel().clip(min=0)
    return np.sqrt(pooled * pooled.size / (pooled.sum() + FAINT * inner**2))


@pytest.mark.parametrize(("side", "cells"), [(14, 3), (14, 4), (18, 4)])
def test_histograms_equal_the_slow_ones(side, cells):
    grid = np.random.default_rng(0).uniform(0, 255, (side, side, 16)).astype(np.float32)
    out = np.empty((cells * cells * 8, 16), np.float32)
    histograms(grid, cells, out, 0)
    for lane in (0, 15):
        assert out[:, lane] == pytest.approx(slow_histograms(grid[..., lane], cells), abs=1e-3)


def test_the_loss_gradient_matches_finite_differences():
    def loss(o):
        gap = np.array([[np.exp(o[2]), o[4]], [0, np.exp(o[3])]]) @ (o[:2] - (1.5, -0.5))
        return (FREEDOM + 2) / 2 * np.log1p(gap @ gap / FREEDOM) - o[2] - o[3]

    outputs = np.array([0.3, 0.8, -0.2, 0.4, 0.6])
    expected = [(loss(outputs + step) - loss(outputs - step)) / 2e-5 for step in 1e-5 * np.eye(5)]
    _loss_gradient(outputs, 1.5, -0.5)
    assert outputs == pytest.approx(expected, abs=1e-5)
