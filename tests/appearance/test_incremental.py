import numpy as np

from aamkit.appearance.incremental import Subspace
from aamkit.core.pca import principal_axes


def test_incremental_equals_batch():
    samples = np.random.default_rng(0).normal(size=(30, 12)) * np.arange(1, 13)
    subspace = Subspace.of(samples[0])
    for n, sample in enumerate(samples[1:], 1):
        subspace = subspace.updated(sample, 1 / (n + 1))
    modes, variances = principal_axes(samples - samples.mean(0))
    np.testing.assert_allclose(subspace.mean, samples.mean(0), atol=1e-10)
    np.testing.assert_allclose(subspace.variances, variances)
    np.testing.assert_allclose(abs(subspace.modes @ modes.T), np.eye(12), atol=1e-7)


def test_modes_stay_few_and_orthonormal_in_single_precision():
    rng = np.random.default_rng(1)
    axes = rng.normal(size=(3, 64))
    subspace = Subspace.of(np.zeros(64, np.float32))
    for _ in range(3000):
        sample = rng.normal(size=3) @ axes + 1e-3 * rng.normal(size=64)
        subspace = subspace.updated(sample.astype(np.float32), 0.02, 4)
    assert subspace.modes.dtype == np.float32 and len(subspace.modes) <= 4
    np.testing.assert_allclose(subspace.modes @ subspace.modes.T, np.eye(len(subspace.modes)), atol=1e-3)
    np.testing.assert_allclose(axes @ subspace.modes.T @ subspace.modes, axes, atol=0.01)


def test_a_sample_that_is_the_mean_adds_no_mode():
    subspace = Subspace.of(np.ones(5)).updated(np.ones(5), 0.5)
    assert subspace.modes.shape == (0, 5)
    np.testing.assert_array_equal(subspace.mean, np.ones(5))
