import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from skpathica.metrics import (
    amari_distance,
    concordance_matrix,
    discordance_scorer,
    mean_correlation,
    monomial_discordance,
)

S = np.random.default_rng(0).standard_normal((600, 3))
MIXED = S @ [[1, 0.5, 0], [0, 1, 0.2], [0.3, 0, -1]]


def test_kendall_against_counting_pairs():
    signs = [np.sign(x[:, None] - x) for x in (S, MIXED)]
    expected = abs(np.einsum("abi,abj->ij", *signs)) / (600 * 599)
    assert_allclose(concordance_matrix(S, MIXED), expected)
    assert monomial_discordance(S, MIXED) == pytest.approx(
        np.linalg.norm(expected - np.eye(3)) / 6**0.5
    )


def test_spearman_and_pearson():
    spearman = abs(stats.spearmanr(S, MIXED).statistic[:3, 3:])
    assert_allclose(concordance_matrix(S, MIXED, method="spearman"), spearman)
    assert mean_correlation(S, MIXED[:, ::-1]) == pytest.approx(
        abs(stats.pearsonr(S, MIXED).statistic).mean()
    )


@given(st.permutations(range(3)), st.sampled_from([np.exp, np.cbrt, np.negative]))
def test_order_sign_and_monotone_maps_do_not_matter(order, warp):
    assert monomial_discordance(S, warp(MIXED[:, order])) == pytest.approx(
        monomial_discordance(S, MIXED)
    )


def test_per_time_ignores_a_trend_that_pooling_sees():
    stack = S.reshape(100, 6, 3)
    drifting = stack + 5 * np.arange(6)[:, None]
    assert_allclose(concordance_matrix(stack, drifting, per_time=True).diagonal(), 1)
    assert concordance_matrix(stack, drifting).max() < 0.5
    with pytest.raises(ValueError, match="3 paths"):
        concordance_matrix(S, S, per_time=True)


def test_forms_and_gaps():
    gappy = MIXED.copy()
    gappy[500:, 1] = np.nan
    assert monomial_discordance(np.split(S, [50]), np.split(gappy, [50])) == monomial_discordance(
        S[:500], MIXED[:500]
    )


def test_constant_estimates_score_badly():
    assert monomial_discordance(S, np.ones_like(S)) == 1
    assert monomial_discordance(S, S * [1, 1, 0]) > 0.7
    assert mean_correlation(S, np.ones_like(S)) == 0


@pytest.mark.parametrize(
    ("true", "estimated", "message"),
    [
        (S * [1, 0, 1], S, "source 1 is constant"),
        (S, S[1:], "lengths must match"),
        (S, S[:, :2], "3 true sources and 2"),
    ],
)
def test_mismatches_are_named(true, estimated, message):
    with pytest.raises(ValueError, match=message):
        monomial_discordance(true, estimated)


def test_scorer(fitted, mixture):
    X, sources = mixture
    assert discordance_scorer(fitted, X, sources) == -monomial_discordance(
        sources, fitted.transform(X)
    )
    with pytest.raises(ValueError, match="needs the true sources"):
        discordance_scorer(fitted, X)


def test_amari_distance():
    mixing = S[:3]
    assert amari_distance(np.diag([2, -1, 5])[::-1] @ np.linalg.inv(mixing), mixing) < 1e-12
    assert amari_distance(np.ones((3, 3)), np.eye(3)) == 1
    assert amari_distance([[1, 0.2], [0, 1]], np.eye(2)) == pytest.approx(0.1)
