import numpy as np
import pytest

from aamkit.appearance.warp import build_warp
from aamkit.kernels import gauss_newton
from aamkit.shape.procrustes import as_complex, as_points, mean_shape

POSE = 70 + 40j


def scene(xy):
    """Two smooth channels, end to end."""
    x, y = xy.astype(float) / 16
    return np.concatenate([np.sin(x) * np.cos(0.8 * y), np.cos(0.6 * x - y)])


@pytest.fixture(params=["affine", "spline"])
def problem(request):
    """A warp, points, each pixel's precision, and a function from a residual to the step's pull and Hessian."""
    mean = mean_shape(np.random.default_rng(1).normal(size=(1, 7, 2)))
    warp, points = build_warp(mean, 4096, 0.15, request.param), as_points(POSE * as_complex(mean))
    precision = warp.grid[2][1] * warp.focus
    slopes = gauss_newton.slopes_of(warp.grid, scene(warp.locate(points)).astype(np.float32))

    def step(residual):
        votes, blocks = gauss_newton.votes_for(warp.mesh, slopes, residual.astype(np.float32), precision, points, 1.0)
        return np.einsum("lij,lj->li", blocks, votes - points), blocks

    return warp, points, np.tile(precision, 2), step


def jacobian(warp, points, delta=0.05):
    """(2 L, D) by central differences."""
    nudges = delta * np.eye(points.size).reshape(-1, *points.shape)
    return np.array([scene(warp.locate(points + d)) - scene(warp.locate(points - d)) for d in nudges]) / (2 * delta)


def test_the_pull_is_the_gradient_by_finite_differences(problem):
    warp, points, precision, step = problem
    residual = np.random.default_rng(0).normal(size=len(precision))
    expected = -jacobian(warp, points) @ (precision * residual)
    np.testing.assert_allclose(step(residual)[0].ravel(), expected, atol=0.01 * abs(expected).max())


def test_the_lumped_hessian_is_near_that_of_a_shift_and_never_below_it(problem):
    warp, points, precision, step = problem
    shifts = jacobian(warp, points).reshape(len(points), 2, -1).sum(0)
    ratios = np.linalg.eigvals(np.linalg.solve(shifts * precision @ shifts.T, step(0 * precision)[1].sum(0)))
    # A spline's negative weights count by their size.
    assert 0.99 < ratios.min() <= ratios.max() < (1.03 if warp.weights.min() > -1e-6 else 2)
