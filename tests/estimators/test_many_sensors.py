"""Many noisy sensors and few sources, with gaps, in the forms that they come in."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from sklearn.decomposition import PCA

from skpathica import InnovationICA, NonlinearPathICA, load, save
from skpathica._input.paths import as_paths
from skpathica._nonlinear.local_rank import count_shared_sources
from skpathica.datasets import make_mixture, make_video, random_network
from skpathica.metrics import monomial_discordance


def decibels(readings, clean):
    return 10 * np.log10(clean.var(axis=0).mean() / np.nanmean((readings - clean) ** 2))


def linear_array(n_sensors, n_times=6000, noise=0.05):
    rng = np.random.default_rng(0)
    S = stats.zscore(signal.lfilter([1], [1, -0.7], rng.laplace(size=(n_times, 3)), axis=0))
    clean = S @ rng.normal(size=(3, n_sensors))
    sizes = noise * clean.std(axis=0) * rng.uniform(0.5, 1.5, n_sensors)
    return clean + rng.normal(0, sizes, clean.shape), S, clean


@pytest.fixture(scope="module")
def video():
    X, S, clean = make_video(12_000, 14, random_state=0)
    return NonlinearPathICA("auto", random_state=0).fit(X), X, S, clean


@pytest.mark.slow
def test_a_video_is_counted_separated_and_denoised(video):
    ica, X, S, clean = video
    Y, drops = ica.transform(X), -np.diff(np.log(ica.residual_memory_))
    assert ica.n_components_ == 3 == drops.argmax() + 1 and not ica.is_linear_
    linear = InnovationICA(3, random_state=0).fit_transform(X)
    assert monomial_discordance(S, Y) < 0.05 < 0.15 < monomial_discordance(S, linear)
    assert decibels(ica.inverse_transform(Y), clean) > decibels(X, clean) + 9
    assert_allclose([Y.mean(axis=0), Y.std(axis=0)], [[0] * 3, [1] * 3], atol=1e-6)
    left_out = X - ica.inverse_transform(Y)
    assert_allclose(ica.remove_components(X, 1) - left_out, ica.inverse_transform(Y * [1, 0, 1]))


@pytest.mark.slow
def test_the_decoder_fills_gaps(video):
    ica, X, S, clean = video
    gappy = np.where(np.random.default_rng(0).uniform(size=X.shape) < 0.2, np.nan, X)[:2000]
    Y = ica.transform(gappy)
    assert (
        monomial_discordance(S[:2000], Y)
        < monomial_discordance(S[:2000], ica.transform(X[:2000])) + 0.01
    )
    assert decibels(np.where(np.isnan(gappy), ica.inverse_transform(Y), np.nan), clean[:2000]) > 20
    assert_array_equal(np.isnan(ica.remove_components(gappy, 0)), np.isnan(gappy))
    gappy[:, 2:] = np.nan
    assert np.isnan(ica.transform(gappy[:50])).all()


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_an_autoencoder_saves_pickles_scores_and_continues(video, tmp_path):
    ica, X, S, _ = video
    save(ica, tmp_path / "model")
    gappy = np.where(np.eye(50, X.shape[1]), np.nan, X[:50])
    for twin in load(tmp_path / "model"), pickle.loads(pickle.dumps(ica)):
        assert_array_equal(Y := twin.transform(gappy), ica.transform(gappy))
        assert_array_equal(twin.inverse_transform(Y), ica.inverse_transform(Y))
        assert twin.score(X) == ica.score(X) > 1
    assert ica.score(np.random.default_rng(0).permutation(X)) < 0
    more = copy.deepcopy(ica).set_params(warm_start=True, max_iter=500).fit(X[:4000])
    assert (np.corrcoef(more.transform(X).T, ica.transform(X).T).diagonal(3) > 0.99).all()
    assert monomial_discordance(S, more.transform(X)) < 0.05


@pytest.mark.slow
def test_noise_with_as_many_sensors_as_sources():
    rng = np.random.default_rng(1)
    S = stats.zscore(signal.lfilter([1], [1, -0.95], rng.laplace(size=(20_000, 2)), axis=0))
    mixing = random_network(2, random_state=2)
    X = mixing.mix(S)
    X += 0.1 * X.std(axis=0) * rng.normal(size=X.shape)
    ica = NonlinearPathICA(random_state=0).fit(X)
    assert ica.model_.stages[0].objective.name == "infonce"
    assert monomial_discordance(S, ica.transform(X)) < 0.2
    assert_allclose(ica.inverse_transform(ica.transform(X)), X, atol=1e-6)


@pytest.mark.parametrize("n_sensors", [12, 300])
@pytest.mark.slow
def test_partly_observed_rows(quick, n_sensors):
    X, S, clean = linear_array(n_sensors)
    gappy = np.where(np.random.default_rng(0).uniform(size=X.shape) < 0.1, np.nan, X)
    gappy[3000:, 0] = gappy[np.arange(len(X)) % 4 > 0, 1] = gappy[7, 2:] = np.nan
    Y = quick.set_params(n_components=3).fit_transform(gappy)
    assert np.isnan(Y[7]).all() and np.isnan(Y).mean() < 0.002
    assert monomial_discordance(S, Y) < 0.04
    assert decibels(quick.inverse_transform(Y), clean) > decibels(X, clean) + 3


def test_a_spare_channel_determines_a_row_exactly():
    X, _, _ = linear_array(4, noise=0)
    ica = InnovationICA(random_state=0).fit(X)
    assert_allclose(
        ica.transform(np.where(np.eye(4), np.nan, X[:4])), ica.transform(X[:4]), atol=1e-3
    )


def test_no_whole_row_and_no_spare_channel_points_to_auto():
    X, S, _ = linear_array(12)
    X[np.arange(len(X)), np.arange(len(X)) % 12] = np.nan
    with pytest.raises(ValueError, match="'auto'"):
        InnovationICA().fit(X)
    assert monomial_discordance(S, InnovationICA("auto", random_state=0).fit_transform(X)) < 0.04


@pytest.mark.parametrize(
    ("n_sensors", "noise"), [(3, 0), (3, 0.1), (5, 0.1), (40, 0.5), (400, 0.3)]
)
def test_linear_sources_are_counted(n_sensors, noise):
    ica = InnovationICA("auto", random_state=0).fit(linear_array(n_sensors, noise=noise)[0])
    assert ica.n_components_ == 3 and ica.residual_memory_[0] == 1


@pytest.mark.parametrize("n_sensors", [9, 16, 200])
@pytest.mark.slow
def test_autocorrelated_noise_is_not_counted(n_sensors):
    X, _, clean = linear_array(n_sensors, noise=0.2)
    slow_noise = clean + signal.lfilter([1], [1, -0.3], X - clean, axis=0)
    low_passed = signal.sosfiltfilt(signal.butter(4, 0.4, output="sos"), X, axis=0)
    for Z in slow_noise, low_passed:
        assert InnovationICA("auto", random_state=0).fit(Z).n_components_ == 3


@pytest.mark.parametrize("n_sources", [8, 12, 20])
def test_as_many_sources_as_channels_are_counted(n_sources):
    rng = np.random.default_rng(n_sources)
    S = signal.lfilter([1], [1, -0.9], rng.laplace(size=(6000, n_sources)), axis=0)
    X = S @ rng.normal(size=(n_sources, n_sources))
    assert InnovationICA("auto", max_iter=5, tol=1).fit(X).n_components_ == n_sources
    assert count_shared_sources(as_paths(X), np.zeros(0, int)) is None


def make_curved_array(n_sources, n_sensors, n_layers, seed, noise_memory=0):
    rng = np.random.default_rng(seed)
    X = signal.lfilter([1], [1, -0.95], rng.laplace(size=(20_000, n_sources)), axis=0)
    for _ in range(n_layers):
        weights = rng.normal(0, 1.5 / np.sqrt(X.shape[1]), (X.shape[1], n_sensors))
        X = np.tanh(stats.zscore(X) @ weights + rng.normal(0, 0.5, n_sensors))
    noise = signal.lfilter([1], [1, -noise_memory], rng.standard_normal(X.shape), axis=0)
    return stats.zscore(X) + 0.06 * stats.zscore(noise)


@pytest.mark.parametrize(
    ("n_sources", "n_sensors", "noise_memory", "missing_fraction"),
    [(2, 10, 0.9, 0), (3, 16, 0.3, 0), (4, 24, 0, 0.15), (8, 30, 0, 0)],
)
def test_curved_sources_are_counted(n_sources, n_sensors, noise_memory, missing_fraction):
    X = make_curved_array(n_sources, n_sensors, 1, 0, noise_memory)
    X[np.random.default_rng(0).uniform(size=X.shape) < missing_fraction] = np.nan
    assert count_shared_sources(as_paths(X), np.zeros(0, int)).n_components == n_sources


@pytest.mark.slow
def test_a_count_that_is_not_found_is_an_error():
    with pytest.raises(ValueError, match="did not find the number of sources"):
        NonlinearPathICA("auto", random_state=0).fit(make_curved_array(14, 30, 2, 0))


def test_all_components_of_noisy_curved_sensors_are_refused():
    with pytest.raises(ValueError, match=r"only about 3 sources.*'auto'"):
        NonlinearPathICA().fit(make_curved_array(3, 16, 1, 0, noise_memory=0.9))


@pytest.mark.parametrize("n_sensors", [3, 20])
def test_sources_without_memory_are_counted(n_sensors):
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(5000, 3)) @ rng.normal(size=(3, n_sensors))
    assert InnovationICA("auto").fit(X + rng.normal(0, 0.1, X.shape)).n_components_ == 3


@pytest.mark.parametrize("share", [0.5, 0.9, 0.97])
@pytest.mark.parametrize("n_sensors", [20, 200])
def test_a_float_is_a_share_of_the_variance(share, n_sensors):
    X = linear_array(n_sensors, noise=0.15)[0]
    expected = PCA(share).fit(stats.zscore(X)).n_components_
    assert InnovationICA(share, max_iter=9, tol=1).fit(X).n_components_ == expected


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_the_rank_of_noisy_sensors_points_to_auto():
    with pytest.warns(UserWarning, match="look like noise.*'auto'"):
        NonlinearPathICA(max_iter=1).fit(linear_array(8)[0])
    with pytest.raises(ValueError, match="'auto'"):
        NonlinearPathICA().fit(linear_array(2000, 2000)[0])


@pytest.mark.slow
def test_a_wide_memory_map_is_not_copied(tmp_path):
    X, S, _ = linear_array(1100, 1000)
    shape = 120_000, X.shape[1]
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, shape)
    mapped.reshape(-1, *X.shape)[:] = X
    tracemalloc.start()
    ica = InnovationICA(3, random_state=0).fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * mapped.nbytes
    Y = ica.transform(X)
    assert monomial_discordance(S, Y) < 0.08
    assert_allclose(ica.components_ @ ica.mixing_, np.eye(3), atol=1e-8)
    correlations = np.corrcoef(Y.T, X.T)[:3, 3:]
    assert (correlations.max(axis=1) > abs(correlations).max(axis=1) - 0.002).all()


def test_the_rank_of_wide_data_without_noise():
    X = linear_array(1100, 2000, noise=0)[0]
    assert InnovationICA().fit(X).n_components_ == 3
    with pytest.raises(ValueError, match="rank 3"):
        InnovationICA(5).fit(X)


def test_units_do_not_matter_among_many_sensors():
    X, _, _ = linear_array(200)
    frame = pd.DataFrame(X * np.geomspace(1e-13, 1e6, 200))
    Y = [InnovationICA(3, random_state=0).fit_transform(Z) for Z in (X, frame)]
    assert_allclose(*Y, atol=0.02)


@pytest.mark.usefixtures("short_training")
def test_a_clean_mixture_keeps_the_likelihood():
    X, _ = make_mixture(20_000, 3, sources="fbm", mixing="leaky", random_state=0)
    ica = NonlinearPathICA(max_iter=1, random_state=0).fit(X)
    assert ica.model_.stages[0].objective.name == "likelihood"
