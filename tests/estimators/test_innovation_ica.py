import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVR

from skpathica import InnovationICA
from skpathica.datasets import ornstein_uhlenbeck
from skpathica.metrics import amari_distance, monomial_discordance

A = np.array([[1, 0.6, -0.3], [0.4, -1, 0.5], [0.2, 0.7, 1]])


def noise(law="laplace", n=20_000):
    e = getattr(np.random.default_rng(0), law)(size=(n, 3))
    return e - e.mean(axis=0)


def error(S, **options):
    return amari_distance(
        InnovationICA(random_state=0, **options).fit(S @ A.T).components_, A * S.std(axis=0)
    )


@pytest.mark.parametrize(
    "predictor", [None, "var", "difference", LinearSVR(C=0.1, loss="squared_epsilon_insensitive")]
)
@pytest.mark.parametrize("law", ["laplace", "uniform"])
def test_separates_sources_with_one_spectrum(predictor, law):
    assert error(signal.lfilter([1], [1, -0.95], noise(law), axis=0), predictor=predictor) < 0.02


def test_short_recordings_are_not_left_to_the_levels_luck():
    parts = np.split(signal.lfilter([1], [1, -0.7], noise(n=5500), axis=0), 11)
    assert np.median([error(S) for S in parts]) < 0.06


def test_separates_gaussian_sources_by_their_spectra():
    # The first two agree at lag 1, so a first-order method cannot tell them apart.
    filters = [1, 0, -0.6], [1, 0, 0.6], [1, -0.8]
    S = np.stack(
        [signal.lfilter([1], a, e) for a, e in zip(filters, noise("normal").T, strict=True)], axis=1
    )
    assert error(S) < 0.015
    assert error(S, predictor="var") > 0.1


def test_separates_dependent_sources_with_independent_innovations():
    S, coupling = noise(), np.array([[0.6, 0.3, 0], [0.3, 0.5, 0.2], [0, 0.3, 0.6]])
    for t in range(1, len(S)):
        S[t] += coupling @ S[t - 1]
    assert np.corrcoef(S.T)[0, 1] > 0.5
    assert error(S) < 0.015 < 0.1 < error(S, order=0)


def test_a_regressor_finds_nonlinear_dependence():
    S = noise("uniform", 6000)
    for t in range(1, len(S)):
        S[t] += np.cos(2.5 * S[t - 1, 0])
    assert error(S, predictor=KNeighborsRegressor(10)) < 0.05 < error(S, predictor="var")


def test_ignores_outlying_innovations():
    e = noise()
    e[::100] += 15 * np.random.default_rng(1).choice([-1, 1], (200, 1))
    assert error(signal.lfilter([1], [1, -0.9], e, axis=0)) < 0.02


def test_finds_the_order_the_period_and_the_innovations():
    X = signal.lfilter([1], [1, -0.5, 0.2, -0.3], noise(), axis=0) @ A.T
    ica = InnovationICA(random_state=0).fit(X)
    assert ica.lags_.tolist() == [1, 2, 3]
    assert_allclose(ica.innovations(X)[3:], (noise() @ A.T)[3:], atol=0.3)
    assert_allclose(ica.innovations([X[:50], X[50:90]])[1], ica.innovations(X[50:90]))
    echoing = signal.lfilter([1], np.r_[1, -0.3, np.zeros(38), -0.6], noise(), axis=0)
    assert 40 in InnovationICA(random_state=0).fit(echoing).lags_


def test_attributes_mean_what_they_do_in_fastica():
    X = noise() @ A.T + 7
    ica = InnovationICA(2, random_state=0).fit(X)
    assert_allclose(ica.transform(X), (X - ica.mean_) @ ica.components_.T)
    assert_allclose(ica.components_ @ ica.mixing_, np.eye(2), atol=1e-12)
    assert_allclose(ica.mean_, X.mean(axis=0))


def test_a_generator_seeds_a_fit_and_moves_on(quick, mixture):
    def fit(generator):
        return quick.set_params(random_state=generator).fit_transform(mixture[0])

    used, untouched = np.random.default_rng(5), np.random.default_rng(5)
    assert_array_equal(fit(used), fit(np.random.default_rng(5)))
    assert used.random() != untouched.random()


def test_warns_when_stopped_early(rotated_ou):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        InnovationICA(max_iter=1, random_state=0).fit(rotated_ou[1])


@pytest.mark.parametrize(
    "options",
    [{"order": -1}, {"order": "x"}, {"order": 5000}, {"predictor": "x"}, {"n_components": 0}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        InnovationICA(**options).fit(noise())


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_slow_gaussians_reach_the_solution_that_their_speeds_give(seed):
    S = ornstein_uhlenbeck(75_000, [0.002, 0.006], random_state=seed)
    Y = InnovationICA(random_state=0).fit_transform(S @ [[1, 0.5], [0.3, 1]])
    assert monomial_discordance(S, Y) < 0.06


@pytest.mark.parametrize("seed", range(4))
def test_a_shared_slow_component_is_not_copied_into_several_outputs(seed):
    rng = np.random.default_rng(seed)
    S = signal.lfilter([1], [1, -0.8], rng.normal(size=(2000, 14)), axis=0)
    S[:, :2] = signal.filtfilt(*signal.butter(2, 0.004), S[:, :2], axis=0) * 100
    S[:, 2] = 5 * np.sin(np.arange(2000) / 3)
    X = S @ rng.normal(size=(14, 40)) + 0.05 * rng.normal(size=(2000, 40))
    Y = InnovationICA(12, random_state=seed).fit_transform(X)
    assert abs(np.triu(np.corrcoef(Y.T), 1)).max() < 0.25


def test_no_output_of_a_real_meg_copies_another(recordings):
    X = np.load(recordings / "meg_kit.npz")["X"]
    for n_components, seed in [(8, 0), (12, 1), (16, 1)]:
        Y = InnovationICA(n_components, random_state=seed).fit_transform(X)
        assert abs(np.triu(np.corrcoef(Y.T), 1)).max() < 0.25
