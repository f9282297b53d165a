"""`smoothing`, `estimate_std` and the Poisson decoder, on known sources."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal, special, stats
from sklearn.decomposition import PCA
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression, Ridge

from skpathica import NonlinearPathICA, load, save
from skpathica._input.paths import as_paths
from skpathica._smoothing.sample import Sample
from skpathica.metrics import concordance_matrix, monomial_discordance


def draw_sources(rng, n_times):
    noise = rng.normal(size=(n_times, 2))
    return stats.zscore(
        np.transpose(list(map(ndimage.gaussian_filter1d, noise.T, (12, 5), strict=True)))
    )


def with_smoothing(ica, smoothing):
    return copy.copy(ica).set_params(smoothing=smoothing)


def measure_coverage(ica, X, S):
    Y, std = ica.transform(X), ica.estimate_std(X)
    matched = S.T[concordance_matrix(S, Y).argmax(axis=0)]
    aligned = list(
        map(IsotonicRegression(increasing="auto").fit_transform, matched, Y.T, strict=True)
    )
    return np.mean(abs(Y - np.transpose(aligned)) < 1.645 * std)


def draw_counts():
    """12,000 bins of 60 neurons with 0.15 spikes in a bin."""
    rng = np.random.default_rng(0)
    S = draw_sources(rng, 12_000)
    return rng.poisson(0.11 * np.exp(S @ rng.normal(0, 0.55, (2, 60)))).astype(float), S


@pytest.fixture(scope="module")
def counts():
    X, S = draw_counts()
    return NonlinearPathICA(2, random_state=0).fit(X[:8000]), X[8000:], S[8000:]


@pytest.fixture(scope="module")
def array():
    """A linear fit to 10 noisy sensors."""
    rng = np.random.default_rng(1)
    S = draw_sources(rng, 12_000)
    X = S @ rng.normal(size=(2, 10)) + 0.7 * rng.normal(size=(len(S), 10))
    with pytest.MonkeyPatch.context() as patch:  # the candidates would take most of the time
        patch.setattr("skpathica._nonlinear.search.is_dependent", lambda _: False)
        return NonlinearPathICA(2, random_state=0).fit(X[:8000]), X[8000:], S[8000:]


@pytest.fixture(params=["counts", "array"])
def problem(request):
    return request.getfixturevalue(request.param)


def test_more_context_gives_less_error(problem):
    ica, X, S = problem
    pointwise, causal, two_sided = (
        1 - concordance_matrix(S, with_smoothing(ica, option).transform(X)).max(axis=0).mean()
        for option in (None, "causal", "two-sided")
    )
    assert two_sided < 0.9 * causal and causal < 0.9 * pointwise


def test_sparse_counts_are_fitted_with_context_and_beat_smoothed_pca(counts):
    ica, X, S = counts
    assert all(name.startswith("context") for name in ica.selection_results_["candidate"])
    Y = with_smoothing(ica, "two-sided").transform(X)
    peers = [PCA(2).fit_transform(ndimage.gaussian_filter1d(X, w, axis=0)) for w in (2, 3, 5)]
    ours, *others = (LinearRegression().fit(Z, S).score(Z, S) for Z in [Y, *peers])
    assert ours > max(others) and monomial_discordance(S, Y) < 0.22


def test_very_noisy_sensors_are_fitted_with_context():
    rng = np.random.default_rng(2)
    S = draw_sources(rng, 8000)
    X = np.tanh(S @ rng.normal(size=(2, 40))) + 2 * rng.normal(size=(len(S), 40))
    ica = NonlinearPathICA(2, smoothing="two-sided", random_state=0).fit(X * 1e-9 + 1e-6)
    assert ica.selection_results_["candidate"][0].startswith("context")
    assert monomial_discordance(S, ica.transform(X * 1e-9 + 1e-6)) < 0.22


def test_without_smoothing_rows_may_be_shuffled(problem):
    ica, X, _ = problem
    order = np.random.default_rng(0).permutation(len(X))
    for method in ica.transform, ica.estimate_std:
        assert_allclose(method(X[order]), method(X)[order], rtol=1e-4)


def test_causal_smoothing_reads_no_later_row(problem):
    ica, X = with_smoothing(problem[0], "causal"), problem[1][:600]
    changed = np.r_[X[:300], X[:299:-1]]
    for method in ica.transform, ica.estimate_std:
        assert_array_equal(method(changed)[:300], method(X)[:300])
    assert abs(ica.transform(X[290:])[0] - ica.transform(X)[290]).max() > 0.01


def test_a_stream_equals_causal_smoothing(problem):
    ica, X = problem[0], problem[1][:40].copy()
    X[20], stream = np.nan, ica.make_stream()
    parts = [stream.transform(rows) for rows in np.split(X, [1, 2, 20, 21])]
    assert_allclose(np.concatenate(parts), with_smoothing(ica, "causal").transform(X), atol=1e-5)
    with pytest.raises(ValueError, match="one recording"):
        stream.transform([X, X])


@pytest.mark.parametrize("smoothing", ["causal", "two-sided"])
def test_recordings_are_smoothed_separately(problem, smoothing):
    ica, X = with_smoothing(problem[0], smoothing), problem[1]
    recordings = [X[:300], X[:0], X[1000:1001], X[2000:2400]]
    for recording, sources in zip(recordings, ica.transform(recordings), strict=True):
        assert_allclose(sources, ica.transform(recording) if len(recording) else sources, atol=1e-5)
    stack = X.reshape(8, -1, X.shape[1]).astype(np.float32)
    assert ica.transform(stack).dtype == ica.estimate_std(stack).dtype == np.float32
    assert_allclose(ica.estimate_std(stack)[3], ica.estimate_std(stack[3]), rtol=1e-4)


def test_missing_rows_are_bridged_with_larger_errors(problem):
    ica, X = with_smoothing(problem[0], "two-sided"), problem[1]
    is_missing = np.arange(len(X)) % 50 // 5 == 4
    gappy = np.where(is_missing[:, None], np.nan, X)
    assert np.std((ica.transform(gappy) - ica.transform(X))[is_missing]) < 0.3
    assert np.median((ica.estimate_std(gappy) / ica.estimate_std(X))[is_missing]) > 1.05
    assert_array_equal(np.isnan(problem[0].estimate_std(gappy)).all(axis=1), is_missing)


def test_missing_channels_raise_the_standard_error(problem):
    ica, X, _ = problem
    gappy = np.where(np.arange(X.shape[1]) % 5 == 0, np.nan, X)
    assert np.median(ica.estimate_std(gappy) / ica.estimate_std(X)) > 1.03


@pytest.mark.parametrize("smoothing", [None, "causal", "two-sided"])
def test_intervals_cover_the_sources(problem, smoothing):
    ica, X, S = problem
    assert 0.8 < measure_coverage(with_smoothing(ica, smoothing), X, S) < 0.97


def test_an_artifact_does_not_spread(array):
    ica, X = with_smoothing(array[0], "two-sided"), array[1][:500]
    spiked = X.copy()
    spiked[250, 0] += 300
    assert abs(ica.transform(spiked) - ica.transform(X)).max() < 0.2


def test_clean_rough_sources_are_unchanged(fitted, mixture):
    X = mixture[0]
    assert np.std(with_smoothing(fitted, "two-sided").transform(X) - fitted.transform(X)) < 0.002


@pytest.mark.usefixtures("short_training")
def test_smooth_sources_are_smoothed_without_redundant_sensors():
    rng = np.random.default_rng(0)
    S = stats.zscore(signal.lfilter([1], [1, -1.8, 0.81], rng.laplace(size=(6000, 1)), axis=0))
    X = S + 0.3 * rng.normal(size=S.shape)
    Y = NonlinearPathICA(smoothing="two-sided", max_iter=60, random_state=0).fit_transform(X)
    assert np.std(Y - S) < 0.15


def test_held_out_neurons_are_predicted_better_than_by_ridge_regression(counts):
    ica, X = with_smoothing(counts[0], "two-sided"), counts[1]
    is_held_out = np.arange(X.shape[1]) % 4 == 0
    rates = ica.inverse_transform(ica.transform(np.where(is_held_out, np.nan, X)))
    assert rates.min() > 0 and ica.inverse_transform([[50, -50]]).min() > 0
    everything, actual = draw_counts()[0], X[:, is_held_out]
    smoothed = ndimage.gaussian_filter1d(everything[:, ~is_held_out], 4, axis=0)
    regressor = Ridge().fit(smoothed[:8000], everything[:8000, is_held_out])
    ridge = regressor.predict(smoothed[8000:]).clip(0.01)
    ours, peer = (np.sum(special.xlogy(actual, r) - r) for r in (rates[:, is_held_out], ridge))
    assert ours > peer


def test_a_saved_model_smooths_alike(problem, tmp_path):
    ica, X = with_smoothing(problem[0], "two-sided"), problem[1][:500]
    save(ica, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(Y := loaded.transform(X), ica.transform(X))
    assert_array_equal(loaded.estimate_std(X), ica.estimate_std(X))
    assert_array_equal(loaded.inverse_transform(Y), ica.inverse_transform(Y))


@pytest.mark.parametrize("n_rows", [200, 4000])
def test_a_warm_start_keeps_a_fit_with_context(counts, n_rows):
    ica, X = with_smoothing(counts[0], "two-sided"), counts[1]
    updated = copy.deepcopy(ica).set_params(warm_start=True).fit(X[:n_rows])
    assert 0 < np.std(updated.transform(X) - ica.transform(X)) < 0.02 + n_rows / 40_000
    assert np.isfinite(updated.score(X))


def test_standard_errors_follow_set_output(array):
    ica = copy.deepcopy(array[0]).set_output(transform="pandas")
    frame = pd.DataFrame(array[1][:50], index=range(100, 150))
    std, sources = ica.estimate_std(frame), ica.transform(frame)
    assert std.index.equals(sources.index) and std.columns.equals(sources.columns)


def test_the_sample_finds_a_short_segment_among_long_gaps():
    X = np.full((1_000_000, 2), np.nan)
    X[300_000:302_000] = 1
    sample = Sample.from_paths(as_paths(X), np.zeros(0, int), 2**14)
    assert np.isfinite(sample.rows).sum() == 4000


@pytest.mark.filterwarnings("ignore:These data show no dependence")
def test_ten_rows_give_finite_estimates():
    X = np.random.default_rng(0).normal(size=(10, 2))
    ica = NonlinearPathICA(smoothing="two-sided", max_iter=10, random_state=0).fit(X)
    assert np.isfinite([ica.transform(X), ica.estimate_std(X)]).all()


def test_an_unknown_smoothing_is_refused(array):
    ica, X, _ = array
    for method in with_smoothing(ica, "both").transform, NonlinearPathICA(smoothing=True).fit:
        with pytest.raises(ValueError, match="smoothing must be one of"):
            method(X)
