import numpy as np
import pytest

from aamkit.kernels.linear import back_substitute, eliminate, multiply

RNG = np.random.default_rng(0)


def test_multiply_equals_matmul():
    a, b = RNG.standard_normal((37, 12), np.float32), RNG.standard_normal((37, 64), np.float32)
    out = np.empty((12, 64), np.float32)
    multiply(a, b, out, False)
    assert out == pytest.approx(a.T @ b, abs=1e-4)


def test_the_upper_triangle_alone_goes_into_a_wider_array():
    a, out = RNG.standard_normal((37, 64), np.float32), np.zeros((64, 96), np.float32)
    multiply(a, a, out, True)
    assert np.triu(out[:, :64]) == pytest.approx(np.triu(a.T @ a), abs=1e-4)
    assert not out[32:, :32].any() and not out[:, 64:].any()


@pytest.mark.parametrize("count", [1, 7, 32, 45])
def test_elimination_solves_a_system(count):
    root, right = RNG.normal(size=(count, 2 * count)), RNG.normal(size=count)
    matrix = root @ root.T + np.eye(count)
    system, solution = np.zeros((count, 96), np.float32), np.empty(64, np.float32)
    system[:, :count], system[:, -1] = matrix, right
    eliminate(system, count)
    back_substitute(system, count, 95, solution)
    assert solution[:count] == pytest.approx(np.linalg.solve(matrix, right), abs=1e-4)
