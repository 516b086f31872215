import numpy as np

from aamkit.kernels.online import FIRST_MOMENT, LAST, RECONSTRUCTED, SECOND_MOMENT, STABLE, VARIANCE, agreement
from aamkit.tracking.online import RATE, OnlineAppearance

RNG = np.random.default_rng(0)
LOOK, OTHER = RNG.uniform(-0.5, 0.5, (2, 256)).astype(np.float32)
ALL = np.ones(256, np.float32)


def test_a_step_follows_the_equations_of_em():
    online = OnlineAppearance(LOOK)
    online.mixture[LAST] = OTHER
    before, frame = online.mixture.astype(float), LOOK + np.float32(0.1)
    means = np.array([online.stable, OTHER, 0.9 * frame])
    owned = before[: RECONSTRUCTED + 1] * (1 + (frame - means) ** 2 / before[VARIANCE] / 16) ** -8
    owned /= owned.sum(0)
    online.learn(online.judge(frame, 0.9 * frame, ALL), ALL)
    weights = (1 - RATE) * before[: RECONSTRUCTED + 1] + RATE * owned
    first = (1 - RATE) * before[FIRST_MOMENT] + RATE * owned[STABLE] * frame
    second = (1 - RATE) * before[SECOND_MOMENT] + RATE * owned[STABLE] * frame**2
    np.testing.assert_allclose(online.mixture[: RECONSTRUCTED + 1], weights, atol=1e-5)
    np.testing.assert_allclose(online.stable, first / weights[STABLE], atol=1e-5)
    np.testing.assert_allclose(online.mixture[VARIANCE], second / weights[STABLE] - online.stable**2, atol=1e-5)


def test_any_component_may_explain_a_pixel():
    online, new = OnlineAppearance(LOOK), LOOK + np.float32(1)
    assert online.judge(LOOK, OTHER, ALL).outliers < 0.01
    assert online.judge(new, LOOK, ALL).outliers > 0.99
    assert online.judge(new, new, ALL).outliers < 0.01
    online.learn(online.judge(new, LOOK, ALL), ALL)
    assert online.judge(new, LOOK, ALL).outliers < 0.01
    assert np.median(online.strangeness(new, LOOK)) > 9


def test_pixels_without_weight_learn_nothing():
    online, weights = OnlineAppearance(LOOK), (np.arange(256) < 100).astype(np.float32)
    before = online.mixture.copy()
    online.learn(online.judge(OTHER, OTHER, weights), weights)
    np.testing.assert_allclose(online.mixture[:, 100:], before[:, 100:], atol=1e-6)
    np.testing.assert_allclose(online.mixture[LAST, :100], OTHER[:100], atol=1e-6)


def test_agreement_is_the_weighted_correlation_and_error():
    seen, weights = LOOK + OTHER, (np.arange(256) % 3 > 0).astype(np.float32)
    kept = weights > 0
    expected = np.corrcoef(seen[kept], LOOK[kept])[0, 1], np.sqrt(np.mean(OTHER[kept] ** 2))
    np.testing.assert_allclose(agreement(seen, LOOK, weights), expected, rtol=1e-4)
