"""Linear mixtures of what people try first. FastICA, on the same data, sets the standard."""

import warnings

import numpy as np
import pytest
from scipy import optimize, signal, stats
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from skpathica import InnovationICA, NonlinearPathICA
from skpathica._objectives.likelihood import Likelihood

N = 8000
T = np.arange(N)


def coloured(rng, d=3):
    return signal.lfilter([1], [1, -0.7], rng.laplace(size=(d, N)))


def events(rng, rate, response, d=3):
    return signal.lfilter(response, [1], rng.binomial(1, rate, (d, N)) * rng.gamma(9, size=(d, N)))


def carriers(rng):
    return np.sin(np.cumsum(0.2 + 0.003 * signal.lfilter([1], [1, -0.98], coloured(rng) / 2), 1))


# Each kind's sources as rows, and the sensor noise on them.
KINDS = {
    "waves": (lambda r: [np.sin(T / 31), signal.square(T / 17), signal.sawtooth(T / 11)], 0),
    "tones": (lambda r: [np.sin(T / 23), np.cos(T / 9)], 0.001),
    "hum": (lambda r: [*coloured(r, 2), np.sin(T / 4)], 0),
    "decay": (lambda r: [*coloured(r, 2), np.exp(-2 * T / N)], 0),
    "carriers": (carriers, 0.03),
    "transients": (lambda r: events(r, 0.004, np.exp(-np.arange(99) / 20)), 0.05),
    "spikes": (lambda r: events(r, 0.004, [1, -0.5]), 0.05),
    "pulses": (lambda r: [*coloured(r, 2), T % 450 < 2], 0),
    "switches": (lambda r: np.cumsum(r.uniform(size=(4, N)) < 0.01, axis=1) % 2, 0.05),
    "bits": (lambda r: r.choice([-1, 1], (3, N // 16)).repeat(16, axis=1), 0.02),
}


def mixed(sources, noise, rng):
    S = stats.zscore(np.array(sources, dtype=float).T)
    left, right = stats.ortho_group.rvs(S.shape[1], size=2, random_state=rng)
    X = S @ (left * np.linspace(1, 0.4, S.shape[1])) @ right
    return X + noise * X.std(axis=0) * rng.normal(size=X.shape), S


def draw(kind, seed=0):
    rng, (sources, noise) = np.random.default_rng(seed), KINDS[kind]
    return mixed(sources(rng), noise, rng)


def error(S, Y):
    """The share, in amplitude, of the worst source's best match that is something else."""
    match = abs(np.corrcoef(S.T, Y.T)[: S.shape[1], S.shape[1] :])
    return np.sqrt(1 - match[optimize.linear_sum_assignment(match, maximize=True)].min() ** 2)


def assert_as_good_as_fastica(estimator, X, S):
    with warnings.catch_warnings(action="error"):
        Y = estimator.fit_transform(X)
    peer = FastICA(random_state=0, max_iter=1000).fit_transform(stats.zscore(X))
    assert Y.shape == S.shape and error(S, Y) < min(1.2 * error(S, peer) + 0.01, 0.15)
    ours, true = (abs(np.triu(np.corrcoef(Z.T), 1)).max() for Z in (Y, S))
    assert ours < true + 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_the_linear_estimator(kind, seed):
    assert_as_good_as_fastica(InnovationICA(random_state=0), *draw(kind, seed))


@pytest.mark.parametrize("kind", ["waves", "spikes", "pulses", "bits"])
@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_the_flow_does_not_spoil_a_linear_solution(kind):
    ica = NonlinearPathICA(max_iter=500, random_state=0)
    with warnings.catch_warnings():
        X, S = draw(kind)
        linear = error(S, InnovationICA(random_state=0).fit_transform(X))
        warnings.filterwarnings("error", "Training diverged")
        assert error(S, ica.fit_transform(X)) < linear + 0.001 < 0.15
    assert ica.is_linear_


@pytest.mark.parametrize("kind", KINDS)
def test_order_zero_converges(kind):
    assert_as_good_as_fastica(InnovationICA(order=0, random_state=0), *draw(kind))


def test_a_time_column_is_one_component_and_leaves_the_rest_alone():
    rng = np.random.default_rng(0)
    X, S = mixed(coloured(rng), 0, rng)
    Y = InnovationICA(random_state=0).fit_transform(np.c_[1.8e9 + T / 100, X])
    assert error(np.c_[T, S], Y) < 0.05


def test_a_sparse_source_is_neither_ignored_nor_lost_from_the_rank():
    ica = InnovationICA(random_state=0).fit(draw("pulses")[0])
    assert ica.n_components_ == 3 and not (ica.ignored_rows_ % 450 < 2).any()


def test_a_slower_channel_that_is_forward_filled():
    rng = np.random.default_rng(0)
    X, S = mixed(signal.lfilter([1], [1, -0.9], coloured(rng) ** 3), 0, rng)
    X[:, 0] = X[T // 4 * 4, 0]
    ica = InnovationICA(random_state=0).fit(X)
    assert error(S[::4], ica.transform(X[::4])) < 0.05
    assert (ica.ignored_rows_ % 4 != 0).mean() > 0.99


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_divergence_at_the_default_rate_gets_advice_that_fits(monkeypatch):
    monkeypatch.setattr(Likelihood, "max_loss_increase", -100)  # so that any run diverges
    X, _ = draw("hum")
    ica = NonlinearPathICA(max_iter=200, random_state=0)
    with pytest.warns(ConvergenceWarning, match="diverged.*exactly predictable") as caught:
        ica.fit(X + 0.3 * np.sin(2 * X[:, ::-1]))
    assert len(caught) == 1 and "learning_rate" not in str(caught[0].message)
