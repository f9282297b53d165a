"""The filter, the smoother and the dynamics, against dense Gaussian algebra and simulations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, signal

from skpathica._input.segments import Segments
from skpathica._smoothing import kalman
from skpathica._smoothing.dynamics import Dynamics, fit_dynamics


def compute_autocorrelation(first, second, n_lags):
    values = [1, first]
    while len(values) < n_lags:
        values.append(first * (1 - second) * values[-1] + second * values[-2])
    return np.array(values[:n_lags])


def solve_densely(dynamics, shift, precision):
    n_rows, d = shift.shape
    prior = sum(
        variance * np.kron(linalg.toeplitz(compute_autocorrelation(*p, n_rows)), np.diag(unit))
        for variance, p, unit in zip(
            dynamics.variances, dynamics.partials.T, np.eye(d), strict=True
        )
    )
    covariance = np.linalg.inv(np.linalg.inv(prior) + linalg.block_diag(*precision))
    return (covariance @ shift.ravel()).reshape(-1, d), covariance.diagonal().reshape(-1, d)


@settings(max_examples=8)
@given(st.lists(st.integers(1, 15), min_size=2, max_size=4), st.integers(0, 99))
def test_the_posterior_is_that_of_the_joint_gaussian(lengths, seed):
    rng, n_rows = np.random.default_rng(seed), sum(lengths)
    dynamics = Dynamics(rng.uniform(0.5, 2, 2), rng.uniform(-0.95, 0.95, (2, 2)))
    roots = rng.normal(size=(n_rows, 2, 2)) * (rng.uniform(size=(n_rows, 1, 1)) > 0.3)
    shift, precision = np.matvec(roots, rng.normal(size=(n_rows, 2))), roots @ roots.mT
    recordings = Segments.packed(np.array(lengths))

    def infer(is_causal):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kalman, "MAX_CHUNK_ROWS", 7)
            return kalman.infer_sources(
                dynamics,
                lambda where: kalman.Evidence(shift[where], precision[where]),
                recordings.ages() == 0,
                is_causal,
            )[0]

    smoothed, filtered = np.array(infer(False)), np.array(infer(True))
    for start, end in zip(recordings.starts, recordings.ends, strict=True):
        expected = solve_densely(dynamics, shift[start:end], precision[start:end])
        assert_allclose(smoothed[:, start:end], expected, atol=1e-8)
        stop = (start + end) // 2 + 1
        expected = solve_densely(dynamics, shift[start:stop], precision[start:stop])
        assert_allclose(filtered[:, stop - 1], np.array(expected)[:, -1], atol=1e-8)


@given(st.floats(-0.95, 0.95), st.floats(-0.9, 0.9))
def test_the_correlation_time_sums_the_squared_autocorrelations(first, second):
    times = Dynamics(np.ones(1), np.c_[[first, second]]).compute_correlation_times()
    assert_allclose(times, 2 * np.sum(compute_autocorrelation(first, second, 9000) ** 2) - 1)


@pytest.mark.parametrize("block_length", [1, 3])
def test_known_dynamics_and_noise_are_recovered(block_length):
    rng = np.random.default_rng(0)
    source = signal.lfilter([1], [1, -0.99 * 1.8, 0.8], rng.normal(size=60_000))
    noisy = (source / source.std() + 0.5 * rng.normal(size=len(source)))[:, None]
    arguments = noisy, Segments.packed(np.array([len(source)]))
    dynamics, noise = fit_dynamics(*arguments, [np.inf], block_length)
    assert_allclose([*dynamics.partials[:, 0], *noise], [0.99, -0.8, 0.25], atol=0.04)
    assert fit_dynamics(*arguments, [0.1], block_length)[1] == pytest.approx(0.1)
