import warnings

import numpy as np
import pytest
from scipy import ndimage, signal

from skpathica import InnovationICA, NonlinearPathICA
from skpathica._input.paths import as_paths
from skpathica._preprocessing.baselines import subtract_drift
from skpathica._preprocessing.recordings import ComponentLimit, prepare, remove_baselines
from skpathica.datasets import make_mixture, ornstein_uhlenbeck
from skpathica.metrics import monomial_discordance

N = 20_000


def mixture(mixing):
    S = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).laplace(size=(N, 3)), axis=0)
    X, S = make_mixture(sources=S, mixing=mixing, random_state=0)
    return X / X.std(axis=0), S


def wander(size):
    walk = np.random.default_rng(1).normal(size=(N, 3)).cumsum(axis=0)
    walk = ndimage.gaussian_filter1d(walk, 100, axis=0)
    return size * walk / walk.std(axis=0)


def sessions(X, size):
    offsets = size * np.random.default_rng(1).normal(size=(4, 3))
    return [part + offset for part, offset in zip(np.split(X, 4), offsets, strict=True)]


@pytest.mark.parametrize("size", [2, 10, 50])
def test_sessions_give_the_same_sources_up_to_a_level_for_each(quick, size):
    X, S = mixture("linear")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*offsets")
        parts = quick.fit_transform(sessions(X, size))
    assert monomial_discordance(S, np.vstack([Y - Y.mean(axis=0) for Y in parts])) < 0.025


@pytest.mark.parametrize("size", [1, 3, 30])
def test_wandering_baselines_leave_the_unmixing_as_it_was(quick, size):
    X, S = mixture("linear")
    assert monomial_discordance(S, quick.fit(X + wander(size)).transform(X)) < 0.025


@pytest.mark.parametrize("size", [0.4, 1])
def test_a_weak_drift_in_one_channel_at_most_doubles_the_error(size):
    (X, S), ica = mixture("linear"), InnovationICA(random_state=0)
    clean = monomial_discordance(S, ica.fit_transform(X))
    assert monomial_discordance(S, ica.fit(X + wander(size) * [0, 1, 0]).transform(X)) < 2 * clean


def test_only_the_drifting_channel_loses_a_baseline():
    X, drift = mixture("leaky")[0], wander(1) * [0, 1, 0]
    data = prepare(as_paths(X + drift), None, ComponentLimit(3))
    removed = X + drift - subtract_drift(data.paths, data.usable, data.whitening).rows
    assert not removed[:, [0, 2]].any() and np.std(removed[:, 1] - drift[:, 1]) < 0.2


@pytest.mark.slow
def test_a_flow_learns_a_curved_mixing_through_a_drift():
    X, S = mixture("leaky")
    drifting = X + wander(1) * [0, 1, 0]
    ica = NonlinearPathICA(random_state=0).fit(drifting - (drifting - X).mean(axis=0))
    linear = InnovationICA(random_state=0).fit_transform(X)
    assert monomial_discordance(S, ica.transform(X)) < monomial_discordance(S, linear) / 3


@pytest.mark.parametrize(
    ("damage", "cause"), [(lambda X: X + wander(3), "drift"), (lambda X: sessions(X, 5), "offsets")]
)
@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_baselines_on_a_curved_mixture_are_named(damage, cause):
    with pytest.warns(UserWarning, match=cause):
        NonlinearPathICA(max_iter=250, random_state=0).fit(damage(mixture("leaky")[0]))


def test_the_levels_of_slow_sources_are_not_offsets():
    S = ornstein_uhlenbeck(300, [0.1, 0.01, 0.001], n_paths=30, random_state=0)
    assert remove_baselines(prepare(as_paths(S), None, ComponentLimit(3))) is None


@pytest.mark.parametrize("sources", ["ou", "clayton"])
def test_many_sessions_of_slow_sources(sources):
    X, S = make_mixture(N, 3, sources=sources, mixing="linear", random_state=0)
    ica = InnovationICA(random_state=0)
    clean = monomial_discordance(S, ica.fit_transform(X))
    offsets = 5 * np.random.default_rng(0).normal(size=(10, 1, 3))
    ica.fit(X.reshape(10, -1, 3) + offsets)
    assert monomial_discordance(S, ica.transform(X)) < clean + 0.015 < 0.06
