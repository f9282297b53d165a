import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skpathica._preprocessing.factors import Factors, fit_factors


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 8))
def test_gaps_get_the_gaussian_conditional_mean_and_variance(seed, k, n_missing):
    rng = np.random.default_rng(seed)
    axes, deviations = np.linalg.qr(rng.normal(size=(10, k)))[0], rng.uniform(2, 9, k)
    factors = Factors(np.zeros(10), np.ones(10), axes, deviations, 0.7, k)
    covariance = axes * (deviations**2 - 0.49) @ axes.T + 0.49 * np.eye(10)
    row, gone = rng.normal(size=10), rng.permutation(10) < n_missing
    gain = covariance[gone][:, ~gone] @ np.linalg.inv(covariance[~gone][:, ~gone])
    spread = covariance[gone][:, gone] - gain @ covariance[~gone][:, gone]
    targets = (axes / deviations)[gone]
    filled, posterior_variance = factors._expected(np.where(gone, np.nan, row)[None])
    assert_allclose(filled[0, gone], gain @ row[~gone], atol=1e-9)
    assert_allclose(posterior_variance[0], np.linalg.norm(targets.T @ spread @ targets))


def test_each_sensors_noise_is_found_without_a_whole_row():
    rng = np.random.default_rng(0)
    noise = rng.uniform(0.1, 0.3, 30)
    X = rng.normal(size=(4000, 2)) @ rng.normal(size=(2, 30)) + rng.normal(0, noise, (4000, 30))
    X[rng.uniform(size=X.shape) < 0.2] = np.nan
    assert_allclose(np.median(fit_factors(X, 48).noise / noise), 1.04, atol=0.08)
