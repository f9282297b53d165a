import numpy as np
import pytest

from skpathica.datasets import brownian_motion, ornstein_uhlenbeck
from skpathica.metrics import independence_test


def slow(seed):
    return ornstein_uhlenbeck(2000, [0.05, 0.02], random_state=seed)


def growing(seed):
    return brownian_motion(20, lambda t: (0.2 + 3 * t) * [1, 1], 2, n_paths=100, random_state=seed)


def ragged(seed):
    return [path[: 8 + i % 13] for i, path in enumerate(growing(seed))]


@pytest.mark.parametrize("draw", [slow, growing, ragged])
def test_pvalues_are_uniform_under_independence(draw):
    pvalues = np.array(
        [independence_test(draw(s), n_resamples=39, random_state=s).pvalue for s in range(120)]
    )
    assert np.mean(pvalues <= 0.05) < 0.11
    assert 0.43 < pvalues.mean() < 0.6


def test_rejects_a_gaussian_rotation(rotated_ou):
    assert independence_test(rotated_ou[1][:5000], random_state=0).pvalue == 0.005


@pytest.mark.parametrize("lag", [1, 10, 50])
def test_rejects_dependence_at_a_lag(lag):
    Y = ornstein_uhlenbeck(20_000, [1, 1], random_state=0)
    Y[lag:, 1] += Y[:-lag, 0]
    assert independence_test(Y, random_state=0).pvalue <= 0.01


def test_the_matrix_shows_which_pair_shares_its_variance():
    Y = ornstein_uhlenbeck(10_000, [0.5, 0.5, 0.5, 0.02], random_state=0)
    result = independence_test(Y[:, :3] * np.exp(Y[:, 3:] * [0.5, 0, 0.5]), random_state=0)
    assert result.pairwise_pvalues[0, 2] == result.pvalue == 0.005
    assert result.dependence[2, 0] > 0.15 > max(result.dependence[1, [0, 2]])


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        (slow(0)[:20], "16 windows"),
        (slow(0) * [1, 0], "constant"),
        (slow(0)[:, :1], "2 to"),
        (slow(0).T, "axis order"),
    ],
)
def test_refusals(Y, message):
    with pytest.raises(ValueError, match=message):
        independence_test(Y)


def test_dependence_is_on_the_scale_of_a_correlation():
    first, second = ornstein_uhlenbeck(20_000, [0.3, 0.3], random_state=0).T
    for correlation in 0, 0.2, 0.5, 0.8, 0.95, 1:
        other = correlation * first + np.sqrt(1 - correlation**2) * second
        result = independence_test(np.c_[first, np.exp(other)], random_state=0)
        assert result.dependence[0, 1] == pytest.approx(correlation, abs=0.06)
