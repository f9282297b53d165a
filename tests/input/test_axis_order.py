import numpy as np
import pandas as pd
import pytest
from scipy import signal

from skpathica import InnovationICA
from skpathica._input.axis_order import check_axis_order
from skpathica._input.paths import as_paths
from skpathica.datasets import make_mixture
from skpathica.metrics import monomial_discordance


@pytest.mark.parametrize(
    "swap", [np.transpose, lambda X: X.reshape(200, 50, 3).mT, lambda X: [X[:500].T, X[500:1000].T]]
)
def test_time_on_the_last_axis_is_refused(quick, mixture, swap):
    with pytest.raises(ValueError, match=r"axis order.*X\.T"):
        quick.fit(swap(mixture[0]))


def test_a_swapped_axis_is_named_after_fitting_and_in_the_metrics(quick, mixture):
    X, S = mixture
    with pytest.raises(ValueError, match="axis order"):
        quick.fit(X).transform(X.T)
    with pytest.raises(ValueError, match="axis order"):
        monomial_discordance(S.T, X.T)


@pytest.mark.parametrize("shape", [(100, 128), (128, 128), (200, 306)])
def test_epochs_with_many_channels_are_told_from_their_transposes(shape):
    epochs = as_paths(np.random.default_rng(0).normal(size=(5, *shape)).cumsum(axis=1))
    check_axis_order(epochs)
    with pytest.raises(ValueError, match="axis order"):
        check_axis_order(as_paths(epochs.restore(epochs.rows).mT))


@pytest.mark.parametrize(("shape", "n_channels"), [((60, 100), 128), ((200,), 400)])
def test_really_wide_data_fit(shape, n_channels):
    rng = np.random.default_rng(0)
    S = signal.lfilter([1], [1, -0.7], rng.laplace(size=(*shape, 5)), axis=-2)
    X = S @ rng.normal(size=(5, n_channels)) + 0.1 * rng.normal(size=(*shape, n_channels))
    assert monomial_discordance(S, InnovationICA(5, random_state=0).fit_transform(X)) < 0.15


def test_named_columns_insist_on_the_order():
    S = make_mixture(200, 2, random_state=0)[1]
    spectra = S @ np.exp(-((np.linspace(0, 3, 400) - [[1], [2]]) ** 2))
    with pytest.raises(ValueError, match="pass DataFrames with named columns"):
        InnovationICA(2).fit(spectra)
    Y = InnovationICA(2, random_state=0).fit_transform(pd.DataFrame(spectra).add_prefix("band"))
    assert monomial_discordance(S, Y) < 0.2


def test_short_paths_may_have_more_channels_than_points():
    X, S = make_mixture(5, 6, sources="frank", mixing="linear", n_paths=500, random_state=0)
    Y = InnovationICA(random_state=0).fit_transform(X + 3 * np.arange(6))
    assert Y.shape == X.shape
    assert monomial_discordance(S, Y) < monomial_discordance(S, X) / 2


@pytest.mark.parametrize("seed", range(5))
def test_trials_of_sparse_counts_have_the_right_order(seed):
    rng = np.random.default_rng(seed)
    latents = signal.lfilter([0.3], [1, -0.95], rng.normal(size=(400, 40, 3)), axis=1)
    counts = rng.poisson(0.06 * np.exp(0.5 * latents @ rng.normal(size=(3, 100))))
    assert InnovationICA(3, random_state=0).fit_transform(counts).shape == (400, 40, 3)


@pytest.mark.parametrize("n_channels", [4, 8, 30])
def test_correlated_channels_on_short_paths_are_no_evidence_of_transposition(n_channels):
    for rng in np.random.default_rng(0).spawn(20):
        mixing = rng.uniform(-0.5, 1, (n_channels, n_channels))
        paths = rng.normal(size=(2000, 3, n_channels)) @ mixing
        check_axis_order(as_paths(paths))
    with pytest.raises(ValueError, match="axis order"):
        check_axis_order(as_paths(rng.normal(size=(2000, 3, n_channels + 8)).cumsum(axis=2)))
