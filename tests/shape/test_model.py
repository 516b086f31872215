import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from aamkit.shape.model import POSE_DEVIATION, Votes, pose_columns, train_shape
from aamkit.shape.procrustes import align, as_complex, as_points


def posed(shapes, rng):
    factor = rng.uniform(50, 200, (len(shapes), 1)) * np.exp(1j * rng.uniform(-1, 1, (len(shapes), 1)))
    return as_points(as_complex(shapes) * factor + rng.uniform(0, 300, (len(shapes), 1)) * (1 + 1j))


def family(count, landmarks, rng):
    base, modes = rng.uniform(-0.5, 0.5, (landmarks, 2)), rng.normal(0, 0.03, (2, landmarks, 2))
    return posed(base + np.tensordot(rng.normal(size=(count, 2)), modes, 1), rng)


def test_two_modes_explain_a_family_of_two_whatever_its_poses():
    shapes = family(40, 15, np.random.default_rng(0))
    model = train_shape(shapes)
    assert model.variances[:2].sum() > 0.999 * model.variances.sum()
    assert model.instance(model.project(shapes[3])) == pytest.approx(align(shapes[3], model.mean), abs=1e-6)


def test_missing_points_are_recovered():
    rng = np.random.default_rng(1)
    shapes = family(60, 15, rng)
    holed = np.where(rng.random((60, 15, 1)) < 0.2, np.nan, shapes)
    model = train_shape(holed)
    errors = [
        np.linalg.norm(model.complete(a) - b, axis=1)[np.isnan(a[:, 0])] for a, b in zip(holed, shapes, strict=True)
    ]
    assert np.concatenate(errors).mean() < 0.6


@pytest.mark.parametrize("landmarks", [2, 5, 16, 70])
def test_the_posterior_equals_the_dense_formula(landmarks):
    rng = np.random.default_rng(2)
    shapes = family(10, landmarks, rng)
    model, near = train_shape(shapes), shapes[0]
    roots = rng.normal(size=(landmarks, 2, 2))
    votes = Votes(near + rng.normal(size=near.shape), roots @ roots.swapaxes(1, 2) + 0.1 * np.eye(2))
    factor, shift = model.pose(near)
    turn = np.kron(np.eye(landmarks), [[factor.real, -factor.imag], [factor.imag, factor.real]])
    basis = np.hstack([POSE_DEVIATION * pose_columns(model.mean), model.deformations])
    prior = turn @ (basis @ basis.T + model.floor * np.eye(2 * landmarks)) @ turn.T
    centre = as_points(as_complex(model.mean) * factor + shift).ravel()
    weight = block_diag(*votes.precision) / 3
    covariance = np.linalg.inv(np.linalg.inv(prior) + weight)

    result = model.posterior(near, Votes.together([votes._replace(precision=votes.precision / 6)] * 2))
    assert result.points.ravel() == pytest.approx(
        centre + covariance @ weight @ (votes.points.ravel() - centre), abs=0.01
    )
    blocks = np.array([covariance[i : i + 2, i : i + 2] for i in range(0, 2 * landmarks, 2)])
    assert np.linalg.inv(result.precision) == pytest.approx(blocks, rel=0.01, abs=1e-3)


def test_log_likelihood_differences_are_gaussian():
    shapes = family(30, 8, np.random.default_rng(3))
    model = train_shape(shapes[2:])
    basis = model.deformations.astype(float)
    density = multivariate_normal(model.mean.ravel(), basis @ basis.T + model.floor * np.eye(16))
    first, second = density.logpdf(align(shapes[:2], model.mean).reshape(2, 16))
    assert model.log_likelihood(shapes[0]) - model.log_likelihood(shapes[1]) == pytest.approx(first - second, abs=0.01)
