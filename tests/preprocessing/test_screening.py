"""A fit to damaged data separates the undamaged data about as well as a fit to those does."""

import warnings
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone

from skpathica import InnovationICA, NonlinearPathICA
from skpathica._input.paths import as_paths
from skpathica._preprocessing.screening import screen
from skpathica.datasets import make_mixture
from skpathica.metrics import (
    amari_distance,
    concordance_matrix,
    independence_test,
    monomial_discordance,
)

pytestmark = pytest.mark.usefixtures("short_training")
N = 20_000
KINDS = pytest.mark.parametrize(
    "kind", ["linear", pytest.param("nonlinear", marks=pytest.mark.slow)]
)


def burst(X, rng):
    X[7000:7020, 0] += 100 * rng.choice([-1, 1], 20)
    X[9000:9010] += 100 * rng.normal(size=(10, 3))
    return X


def small_spikes(X, rng):
    return X + 8 * X.std(axis=0) * (rng.uniform(size=X.shape) < 0.001)


def missing_value_codes(X, rng):
    X[rng.uniform(size=N) < 0.05, 1] = -9999
    X[500:505] = 9.97e36
    return X


def dead_for_a_while(X, rng):
    X[5000:9000, 1] = 0
    return X


def forward_filled(X, rng):
    return X[np.maximum.accumulate(np.arange(N) * (rng.uniform(size=N) > 0.05))]


def held(X, rng):
    return X.repeat(7, axis=0)


def zero_padded(X, rng):
    return np.stack([np.pad(x, ((0, 400 - len(x)), (0, 0))) for x in np.array_split(X, 190)])


def zero_filled(X, rng):
    return X * (rng.uniform(size=(N, 1)) > 0.05)


@cache
def problem(kind):
    """An estimator, a mixture, its sources, and the discordance of a fit to the clean data."""
    if kind == "linear":
        # Gaussian sources are told apart by their spectra alone, which any fault outweighs.
        ica, options = InnovationICA(random_state=0), {"sources": "ou", "mixing": "linear"}
    else:
        ica, options = NonlinearPathICA(max_iter=500, random_state=0), {"mixing": "leaky"}
    X, S = make_mixture(N, 3, random_state=0, **options)
    clean = monomial_discordance(S, ica.fit_transform(X))
    assert clean < 0.05
    return ica, X, S, clean


@KINDS
@pytest.mark.parametrize(
    "damage",
    [
        burst,
        small_spikes,
        missing_value_codes,
        dead_for_a_while,
        forward_filled,
        held,
        zero_padded,
        zero_filled,
    ],
)
def test_damage_does_not_spread_to_the_good_points(kind, damage):
    ica, X, S, clean = problem(kind)
    Y = ica.fit(damage(X.copy(), np.random.default_rng(0))).transform(X)
    assert monomial_discordance(S, Y) < clean + 0.015
    assert_allclose(Y.std(axis=0), 1, atol=0.15)


@KINDS
def test_a_glitch_or_a_trigger_in_a_flat_channel_is_no_source(kind):
    ica, X, S, clean = problem(kind)
    glitch, trigger = np.arange(N) == 777, np.arange(N) % 2000 < 5
    assert monomial_discordance(S, ica.fit_transform(np.c_[X, glitch])) < clean + 0.015
    Y = clone(ica).set_params(n_components=3).fit_transform(np.c_[X, trigger])
    assert monomial_discordance(S, Y) < clean + 0.015


def test_a_trigger_that_is_kept_leaves_the_other_sources_alone():
    ica, X, S, _ = problem("linear")
    Y = ica.fit_transform(np.c_[X, np.arange(N) % 2000 < 5])
    assert Y.shape[1] == 4 and (concordance_matrix(S, Y).max(axis=1) > 0.95).all()


def test_sparse_channels_are_sources():
    rng = np.random.default_rng(0)
    S = (rng.uniform(size=(5000, 3)) < 0.02) * rng.normal(size=(5000, 3))
    mixing = np.tril(np.ones((3, 3)))
    ica = InnovationICA(random_state=0).fit(S @ mixing.T)
    assert amari_distance(ica.components_, mixing) < 0.02


@pytest.mark.parametrize("share", [0.001, 0.03, 0.05])
def test_spikes_in_one_channel_are_listed_and_do_no_harm(share):
    ica, X, S, clean = problem("linear")
    rng = np.random.default_rng(0)
    rows, spiky = np.flatnonzero(rng.uniform(size=N) < share), X.copy()
    spiky[rows, 1] += (
        X[:, 1].std() * rng.uniform(5, 100, len(rows)) * rng.choice([-1, 1], len(rows))
    )
    assert monomial_discordance(S, ica.fit(spiky).transform(X)) < clean + 0.015
    assert np.isin(rows, ica.ignored_rows_).mean() > 0.97
    assert len(ica.ignored_rows_) < 1.3 * len(rows) + 5


def test_counts_are_no_spikes():
    rates = np.exp(problem("linear")[2] @ np.random.default_rng(0).normal(0, 0.4, (3, 40)) - 2)
    assert screen(as_paths(np.random.default_rng(0).poisson(rates)), 3).usable.n_points > 0.9 * N


def test_a_rare_and_huge_source_is_signal():
    rng = np.random.default_rng(0)
    S = problem("linear")[2] * [1, 1, 0]
    for start in rng.integers(N - 40, size=4):
        S[start : start + 40, 2] += 100 * np.hanning(40)
    Y = InnovationICA(random_state=0).fit_transform(S @ rng.normal(size=(3, 3)))
    assert (abs(np.corrcoef(S.T, Y.T)[:3, 3:]).max(axis=1) > 0.99).all()


@pytest.mark.parametrize(
    "sense", [np.asarray, np.round, lambda X: X.clip(-1, 1), lambda X: np.round(5 * X).clip(0)]
)
def test_clean_clipped_and_quantised_points_are_kept(sense):
    assert screen(as_paths(sense(problem("linear")[1])), None).usable.n_points > 0.98 * N


def test_a_sensor_with_an_exponential_law_has_no_spikes():
    X, _ = make_mixture(N, 3, sources="ou", mixing="post_nonlinear", random_state=10)
    assert screen(as_paths(X), None).usable.n_points > 0.998 * N


def test_held_readings_are_not_dependence():
    S = problem("linear")[2]
    expected = independence_test(S, random_state=0)
    assert independence_test(S.repeat(10, axis=0), random_state=0)[:2] == expected[:2]


def draw_counts(mean_count):
    log_rates = problem("linear")[2][:8000] @ np.random.default_rng(0).normal(0, 0.4, (3, 50))
    return np.random.default_rng(0).poisson(mean_count * np.exp(log_rates)).astype(float)


@pytest.mark.parametrize("n_components", [3, None])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("mean_count", [0.02, 0.5])
def test_smoothed_counts_are_neither_stalls_nor_outliers(mean_count, width, n_components):
    rates = ndimage.gaussian_filter1d(draw_counts(mean_count), width, axis=0)
    assert len(screen(as_paths(rates), n_components).ignored) < 0.02 * len(rates)


def test_round_off_on_quantised_channels_is_no_stall_but_a_forward_fill_is():
    rng = np.random.default_rng(0)
    counts = np.round(12 * problem("linear")[2] @ rng.normal(size=(3, 15)))
    baseline = rng.uniform(100, 900, (N, 15)).astype(np.float32)
    X = (np.float32(2.4) * counts.astype(np.float32) + baseline) - baseline
    assert len(screen(as_paths(X), 3).ignored) < 0.002 * N
    X[3000:3200, 4] = X[3000, 4]
    assert np.isin(np.arange(3001, 3200), screen(as_paths(X), 3).ignored).all()


def test_many_quantised_channels_with_missing_values_draw_no_warning():
    rng = np.random.default_rng(0)
    X = problem("linear")[2] @ rng.normal(size=(3, 60)) + 0.1 * rng.normal(size=(N, 60))
    X = np.where(rng.uniform(size=X.shape) < 0.1, np.nan, np.round(8 * X / X.std(axis=0)))
    with warnings.catch_warnings(action="error"):
        assert len(InnovationICA(3, random_state=0).fit(X).ignored_rows_) < 0.02 * N


@pytest.mark.parametrize("fraction", [0.0005, 0.05])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_sentinel_of_the_fit_is_missing_in_later_calls(quick, fraction, dtype):
    X = problem("linear")[1].astype(dtype)
    training = X.copy()
    training[np.random.default_rng(0).uniform(size=N) < fraction, 1] = -999.9
    quick.fit(training)
    coded, missing = X[:500].copy(), X[:500].copy()
    coded[[3, 9], [1, 2]], missing[[3, 9], [1, 2]] = -999.9, np.nan
    assert_array_equal(quick.transform(coded), quick.transform(missing))
    assert np.isnan(quick.transform(coded)).any(axis=1).sum() == 2
    assert quick.score(coded) == quick.score(missing)
    with pytest.warns(UserWarning, match="rows 3, 9"):
        assert_array_equal(quick.remove_components(coded, 0)[[3, 9]], coded[[3, 9]])


def test_quantised_spikes_and_high_counts_are_no_sentinels():
    rng = np.random.default_rng(0)
    spikes = (rng.uniform(size=(N, 3)) < 0.01) * rng.integers(500, 1500, (N, 3))
    for X in np.round(20 * problem("linear")[1]) + spikes, draw_counts(0.02):
        assert np.isfinite(InnovationICA(3, random_state=0).fit_transform(X)).all()
