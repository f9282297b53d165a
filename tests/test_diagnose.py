"""Diagnoses of good fits, and of each kind of failure."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import linalg, signal
from sklearn.decomposition import FastICA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpathica import InnovationICA, NonlinearPathICA, diagnose
from skpathica._diagnostics.stability import split_in_halves
from skpathica._input.paths import as_paths
from skpathica.datasets import make_mixture
from skpathica.datasets import ornstein_uhlenbeck as ou
from skpathica.metrics import concordance_matrix

N = 20_000


def bursts(d, n=N):
    return signal.lfilter([1], [1, -0.7], np.random.default_rng(1).laplace(size=(n, d)), axis=0)


def mixed(S, n_channels=None, noise=0.0):
    rng = np.random.default_rng(0)
    X = (
        S
        / S.std(axis=0)
        @ np.linalg.qr(rng.normal(size=(n_channels or S.shape[1], S.shape[1])))[0].T
    )
    return X + noise * rng.standard_normal(X.shape)


def run_diagnosis(X, n_components=None):
    return diagnose(InnovationICA(n_components, random_state=0).fit(X), X, random_state=0)


@pytest.mark.slow
def test_a_good_nonlinear_fit_is_reliable_and_left_alone(fitted, mixture, capsys):
    before = fitted.transform(mixture[0])
    result = diagnose(fitted, mixture[0], random_state=0)
    assert result.reliable.tolist() == [True] * 3 and result.causes == [""] * 3
    assert result.stability.min() > 0.9 and "Refitting" in capsys.readouterr().err
    assert_array_equal(fitted.transform(mixture[0]), before)


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_an_unfinished_fit_is_still_mixed(mixture):
    result = diagnose(NonlinearPathICA(max_iter=20, random_state=0).fit(mixture[0]), mixture[0], 0)
    assert not result.reliable.any() and set(result.causes) <= {"mixed", "nonlinear"}
    assert not any("NonlinearPathICA" in advice for advice in result.advice)


@pytest.mark.parametrize(
    ("X", "n_components", "causes"),
    [
        (mixed(bursts(3)), None, ["", "", ""]),
        (mixed(bursts(2), 200, 0.005), 2, ["", ""]),
        (bursts(1), None, [""]),
        (mixed(np.c_[ou(N, [0.1, 0.1], random_state=0), bursts(1)]), None, ["gaussian"] * 2 + [""]),
        (mixed(ou(5000, [0.002, 0.003], random_state=0)), None, ["too_short"] * 2),
        (mixed(bursts(5), 8, 0.01), 2, ["more_sources"] * 2),
        (make_mixture(mixing="leaky", random_state=0)[0], None, ["nonlinear"] * 2),
        (np.random.default_rng(0).normal(size=(N, 2)), None, ["no_memory"] * 2),
        (mixed(ou(N, [0.1, 0.02], random_state=0), noise=0.5), None, ["noisy"] * 2),
        (mixed(bursts(2)) * np.exp(ou(N, [0.01], random_state=0)), None, ["mixed"] * 2),
    ],
)
def test_each_cause_is_named(X, n_components, causes):
    result = run_diagnosis(X, n_components)
    assert result.causes == causes
    assert result.reliable.tolist() == [not cause for cause in causes]


def compute_true_concordance(ica, X, S):
    return concordance_matrix(S[::4], ica.transform(X)[::4]).max(axis=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_interval_covers_the_true_concordance_as_it_falls(seed):
    rng, estimates = np.random.default_rng(seed), []
    S, mixing = bursts(3), rng.normal(size=(3, 6))
    for gain in 0.01, 0.3, 1:
        X = np.tanh(gain * S @ mixing / 2)
        ica = InnovationICA(3, random_state=0).fit(X)
        result, true = diagnose(ica, X, 0, verbose=False), compute_true_concordance(ica, X, S)
        low, high = result.concordance_interval.mean(axis=0)
        assert low < true.mean() < high
        estimates.append(result.concordance.mean())
    assert estimates[0] > estimates[1] > estimates[2]


def test_a_sparse_source_is_reliable_among_dependent_ones():
    rng = np.random.default_rng(0)
    blinks = signal.lfilter([1], [1, -0.9], rng.exponential(size=N) * (rng.uniform(size=N) < 0.003))
    S = np.c_[blinks, ou(N, [0.1] * 4, random_state=0) * np.exp(ou(N, [0.01], random_state=1) / 2)]
    ica = InnovationICA(random_state=0).fit(X := mixed(S, noise=0.01))
    index = abs(np.corrcoef(blinks, ica.transform(X).T)[0, 1:]).argmax()
    result = diagnose(ica, X, 0)
    assert result.concordance[index] > 0.95 and np.sort(result.strongest_dependence)[1] > 0.2


def assess_fit(estimator, X, S):
    """The causes, and the true concordance in the mean over the components."""
    causes = diagnose(estimator.set_params(random_state=0).fit(X), X, 0, verbose=False).causes
    return causes, compute_true_concordance(estimator, X, S).mean()


def test_more_components_cure_more_sources():
    X = mixed(S := bursts(5), 8, 0.01)
    (causes, before), (cured, after) = (assess_fit(InnovationICA(d), X, S) for d in (2, 5))
    assert set(causes) == {"more_sources"} and not any(cured) and after > before + 0.1


def test_more_sensors_cure_noise():
    S, rng = ou(N, [0.1, 0.02], random_state=0), np.random.default_rng(0)
    X = np.tile(mixed(S), 30) + 0.5 * rng.standard_normal((N, 60))
    (causes, before), (cured, after) = (assess_fit(InnovationICA(2), X[:, :n], S) for n in (2, 60))
    assert set(causes) == {"noisy"} and not any(cured) and after > before + 0.1


def test_ordered_rows_cure_no_memory():
    X = mixed(S := ou(N, [0.3, 0.03], random_state=0))
    order = np.random.default_rng(0).permutation(N)
    causes, before = assess_fit(InnovationICA(), X[order], S[order])
    cured, after = assess_fit(InnovationICA(), X, S)
    assert set(causes) == {"no_memory"} and not any(cured) and after > max(before, 0.95)


def test_a_gaussian_pair_spans_its_sources():
    X = mixed(S := np.c_[ou(N, [0.1, 0.1], random_state=0), bursts(1)])
    ica = InnovationICA(random_state=0).fit(X)
    pair = ica.transform(X)[:, np.equal(diagnose(ica, X, 0).causes, "gaussian")]
    angles = linalg.subspace_angles(pair, S[:, :2] - S[:, :2].mean(axis=0))
    assert pair.shape[1] == 2 and angles.max() < 0.05


@pytest.mark.slow
def test_the_nonlinear_estimator_cures_nonlinear(fitted, mixture):
    causes, before = assess_fit(InnovationICA(), *mixture)
    assert set(causes) == {"nonlinear"}
    assert compute_true_concordance(fitted, *mixture).mean() > max(before + 0.1, 0.9)


@pytest.mark.parametrize("first_swapped", [5000, 14_000])
@pytest.mark.parametrize("seed", range(3))
def test_swapped_channels_are_located_and_separate_fits_are_reliable(first_swapped, seed):
    X = bursts(4) @ np.random.default_rng(seed).normal(size=(4, 4))
    X[first_swapped:, :2] = X[first_swapped:, 1::-1]
    result = run_diagnosis(X)
    assert result.causes.count("changing") >= 2
    row = int(result.reasons[result.causes.index("changing")].split()[-1].rstrip("."))
    assert abs(row - first_swapped) <= N / 40
    assert all(run_diagnosis(part).reliable.all() for part in (X[: row - 500], X[row + 500 :]))


@pytest.mark.parametrize("taps", [([0, 1], [1]), ([0.4], [1, -0.6])], ids=["delay", "lag"])
def test_a_late_channel_is_named_and_undoing_that_is_enough(taps):
    X = bursts(3) @ np.random.default_rng(0).normal(size=(3, 3))
    X[:, 0] = signal.lfilter(*taps, X[:, 0])
    assert set(run_diagnosis(X).causes) - {""} == {"not_instantaneous"}
    is_delay = taps[0][0] == 0
    X[:, 0] = np.roll(X[:, 0], -1) if is_delay else signal.lfilter(*taps[::-1], X[:, 0])
    assert run_diagnosis(X[:-1]).reliable.all()


def test_a_change_in_variance_is_no_change_in_the_mixing():
    gains = np.where(np.arange(N)[:, None] < 12_000, 1, [5, 1, 1])
    assert run_diagnosis(mixed(bursts(3) * gains)).reliable.all()


def test_a_channel_of_white_noise_is_flagged():
    X = np.c_[mixed(bursts(3)), np.random.default_rng(0).normal(size=N)]
    assert run_diagnosis(X).causes == ["", "", "", "no_memory"]


def test_the_advised_length_is_enough():
    S = ou(400_000, [0.002, 0.006], random_state=0)
    advice = filter(None, run_diagnosis(mixed(S[:5000])).advice)
    factor = max(int(text.split()[2]) for text in advice)
    assert 2 <= factor <= 80 and run_diagnosis(mixed(S[: 5000 * factor])).reliable.all()


@pytest.mark.usefixtures("short_training")
def test_stability_sees_that_equal_gaussians_cannot_be_separated():
    X = mixed(ou(N, [0.1] * 3, random_state=0))
    ica = NonlinearPathICA(n_init=2, max_iter=250, random_state=0).fit(X)
    assert ica.stability_.mean() < 0.8 and not diagnose(ica, X, 0).reliable.any()


def test_the_table_and_its_html():
    result = run_diagnosis(mixed(np.c_[ou(N, [0.1, 0.1], random_state=0), bursts(1)]))
    lines = str(result).splitlines()
    assert lines[0] == "Reliable components: 1 of 3." and lines[5].split()[:2] == ["2", "yes"]
    assert "Cannot be told from component 1" in lines[3] and lines[-1].startswith("For 0, 1: ")
    assert result._repr_html_().count("<tr>") == 4 and result.advice[0] in result._repr_html_()


@pytest.mark.parametrize(
    "form", [pd.DataFrame, lambda X: X.reshape(100, -1, 3), lambda X: [X[:9], X[:0], X[9:]]]
)
def test_any_form_with_gaps(form):
    X = mixed(bursts(3))
    X[::500] = np.nan
    assert run_diagnosis(form(X)).reliable.all()


@pytest.mark.slow
def test_pipelines_and_jobs():
    X = mixed(bursts(3))
    pipeline = make_pipeline(StandardScaler(), InnovationICA(random_state=0)).fit(X)
    one, two = (diagnose(pipeline, X, 0, n_jobs=n, verbose=False) for n in (1, 2))
    assert one.reliable.all()
    assert_array_equal(one.stability, two.stability)


@given(st.lists(st.integers(20, 500), min_size=1, max_size=12), st.integers(0, 99))
def test_halves_share_no_row_and_join_nothing(lengths, seed):
    recordings = [1000 * k + np.arange(n)[:, None] for k, n in enumerate(lengths)]
    parts = split_in_halves(as_paths(recordings), np.random.RandomState(seed))
    values = np.concatenate([part.rows for part in parts])
    assert_array_equal(np.sort(values[~np.isnan(values)]), np.concatenate(recordings).ravel())
    for part in parts:
        assert len(part.rows) > sum(lengths) / 8
        for recording in part.restore(part.rows):
            assert (np.nan_to_num(np.diff(recording[:, 0]), nan=1) == 1).all()


def test_refusals():
    X = mixed(bursts(2))
    with pytest.raises(TypeError, match="not FastICA"):
        diagnose(FastICA().fit(X), X)
    with pytest.raises(NotFittedError):
        diagnose(InnovationICA(), X)
    with pytest.raises(ValueError, match="at least 32 windows"):
        diagnose(InnovationICA().fit(X), X[:20])
