import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, signal
from sklearn.base import clone

from skpathica import NonlinearPathICA
from skpathica.datasets import make_mixture
from skpathica.metrics import monomial_discordance

pytestmark = pytest.mark.usefixtures("short_training")


def draw_mixture(mixing, n_times, upsampling=1):
    S = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).laplace(size=(n_times, 3)), axis=0)
    return make_mixture(sources=ndimage.zoom(S, (upsampling, 1)), mixing=mixing, random_state=0)


def test_warm_start_continues_on_new_recordings(mixture):
    X, S = mixture
    ica = NonlinearPathICA(max_iter=150, warm_start=True, random_state=0).fit(X[:5000])
    before = ica.transform(X)
    after = ica.set_params(max_iter=700).fit([X[5000:7000], X[7000:]]).transform(X)
    assert (
        ica.loss_curve_[:20].mean()
        < clone(ica).set_params(max_iter=100).fit(X).loss_curve_[:20].mean() - 0.3
    )
    assert monomial_discordance(S, after) < monomial_discordance(S, before)
    assert (np.corrcoef(before.T, after.T)[:3, 3:].diagonal() > 0.7).all()
    with pytest.raises(ValueError, match="warm_start cannot change"):
        ica.set_params(n_components=2).fit(X)


@pytest.mark.slow
def test_warm_start_keeps_a_good_model_from_poor_recordings(fitted, mixture):
    X, S = mixture
    ica = copy.deepcopy(fitted).set_params(warm_start=True, max_iter=1000)
    with pytest.warns(UserWarning, match="the earlier demixer"):
        ica.fit(np.random.default_rng(0).permutation(X))
    assert monomial_discordance(S, ica.fit(X[:200]).transform(X)) < 0.05
    assert ica.nonlinear_gain_ == fitted.nonlinear_gain_
    for rescaled in 1000 * X, X / 1000:
        with pytest.raises(ValueError, match="units"):
            ica.fit(rescaled)


@pytest.mark.slow
def test_a_little_more_data_of_the_same_kind_never_makes_a_warm_start_worse():
    X, S = make_mixture(24_000, mixing="henon", random_state=1)
    ica = NonlinearPathICA(max_iter=700, warm_start=True, random_state=0).fit(X[:20_000])
    before = monomial_discordance(S, ica.transform(X))
    for more in X[20_000:23_000], X[23_000:23_300]:
        assert monomial_discordance(S, ica.fit(more).transform(X)) < before + 0.002 < 0.05


@pytest.mark.parametrize("mixing", ["linear", "leaky"])
@pytest.mark.parametrize(("upsampling", "n_new"), [(1, 100), (16, 600)])
@pytest.mark.slow
def test_a_short_update_barely_changes_the_sources(mixing, upsampling, n_new):
    X, S = draw_mixture(mixing, 30_000 // upsampling + 100, upsampling)
    ica = NonlinearPathICA(max_iter=300, warm_start=True, random_state=0).fit(X[:-n_new])
    before, was_linear = ica.transform(X), ica.is_linear_
    after = ica.fit(X[-n_new:]).transform(X)
    assert monomial_discordance(S, after) < monomial_discordance(S, before) + 0.003
    assert np.sqrt(np.mean((after - before) ** 2)) < 0.03 and ica.is_linear_ == was_linear


@pytest.mark.parametrize("mixing", ["linear", "leaky"])
@pytest.mark.slow
def test_updates_accumulate_like_one_longer_recording(mixing):
    X, S = draw_mixture(mixing, 12_000)
    ica = NonlinearPathICA(max_iter=700, warm_start=True, random_state=0).fit(X[:2000])
    first = monomial_discordance(S, ica.transform(X))
    for recording in np.split(X[2000:], 5):
        Y = ica.set_params(max_iter=300).fit(recording).transform(X)
    assert monomial_discordance(S, Y) < 0.7 * first and ica.is_linear_ == (mixing == "linear")
    assert_allclose([Y.mean(axis=0), Y.std(axis=0)], [[0] * 3, [1] * 3], atol=0.02)


def test_the_mean_and_scale_are_pooled_over_all_data(fitted, mixture):
    X, ica = mixture[0], copy.deepcopy(fitted).set_params(warm_start=True, max_iter=200)
    shifted = fitted.inverse_transform(0.7 * fitted.transform(X[:2500]) + 0.8)
    Y = ica.fit(shifted).transform(np.r_[X, shifted])
    assert_allclose([Y.mean(axis=0), Y.std(axis=0)], [[0] * 3, [1] * 3], atol=0.04)


@pytest.mark.parametrize(
    ("convert", "channels"),
    [
        (lambda X: X + 273.15, "'a', 'b', 'c'"),
        (lambda X: 10 * X, "'a', 'b', 'c'"),
        (lambda X: X * [1, 0.1, 1], "'b'"),
        (lambda X: X - [0, 0, 20], "'c'"),
    ],
)
def test_channels_out_of_range_are_named(mixture, convert, channels):
    frame = pd.DataFrame(mixture[0], columns=list("abc"))
    ica = NonlinearPathICA(max_iter=10, warm_start=True, random_state=0).fit(frame)
    with pytest.raises(ValueError, match=f"channels {channels} are out of"):
        ica.fit(convert(frame))
