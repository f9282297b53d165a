"""Sources that drive each other."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, signal
from sklearn.metrics import roc_auc_score

from skpathica import NonlinearPathICA, load, save
from skpathica._demixers.flow import Flow
from skpathica._diagnostics.statistics import compute_statistics
from skpathica._input.paths import as_paths
from skpathica._input.segments import Segments
from skpathica._nonlinear.dynamics import has_identifiable_innovations
from skpathica._objectives.base import StageParams, demix_batch
from skpathica._objectives.coupled import CoupledLikelihood
from skpathica._objectives.subsequences import Batch
from skpathica._training.step import Stage
from skpathica.datasets import make_coupled_sources, make_mixture
from skpathica.plotting import CouplingDisplay

IS_PAIR = ~np.eye(3, dtype=bool)


def match_sources(S, estimate):
    correlations = abs(np.corrcoef(S.T, estimate.T)[:3, 3:])
    matches = optimize.linear_sum_assignment(correlations, maximize=True)
    return matches[1], correlations[matches].mean()


@pytest.fixture(scope="module")
def coupled_fit():
    S, graph = make_coupled_sources(20_000, 3, density=0.5, random_state=0)
    X, S = make_mixture(sources=S, mixing="leaky", random_state=0)
    return NonlinearPathICA(random_state=0).fit(X), X, S, graph


@pytest.mark.slow
def test_a_default_fit_recovers_coupled_sources_and_their_graph(coupled_fit):
    ica, X, S, graph = coupled_fit
    order, correlation = match_sources(S, sources := ica.transform(X))
    assert ica.is_coupled_ and correlation > 0.99
    assert roc_auc_score(graph[IS_PAIR], ica.coupling_[np.ix_(order, order)][IS_PAIR]) == 1
    edges = {(order[cause], order[effect]) for effect, cause in np.argwhere(graph)}
    assert set(CouplingDisplay.from_estimator(ica).arrows_) == edges
    assert_allclose(ica.inverse_transform(sources), X, atol=1e-6)

    true_innovations = S[1:] - S[:-1] @ np.linalg.lstsq(S[:-1], S[1:])[0]
    innovations = ica.innovations(X)[1:, order]
    assert (abs(np.corrcoef(true_innovations.T, innovations.T).diagonal(3)) > 0.98).all()
    assert_allclose(innovations.std(axis=0), true_innovations.std(axis=0), rtol=0.05)

    statistics = compute_statistics(ica.model_, as_paths(X), np.random.RandomState(0))
    assert (
        statistics.dependence.max()
        < 0.1
        < 0.3
        < abs(np.corrcoef(S[1:].T, S[:-1].T)[:3, 3:][IS_PAIR]).max()
    )


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_a_coupled_model_is_saved_scored_and_updated(coupled_fit):
    ica, X, S, _ = coupled_fit
    save(ica, "model")
    loaded = load("model")
    assert_array_equal(loaded.innovations(X), ica.innovations(X))
    assert_array_equal(loaded.coupling_, ica.coupling_)
    assert loaded.score(X) == ica.score(X) > ica.score(X[::-1]) + 0.3
    loaded.set_params(warm_start=True, max_iter=200).fit(X[:3000])
    assert loaded.is_coupled_ and match_sources(S, loaded.transform(X))[1] > 0.99
    with pytest.raises(ValueError, match="dynamics that were selected"):
        copy.deepcopy(loaded).set_params(dynamics="independent").fit(X)


def test_independent_sources_have_no_coupling_and_are_predicted_separately(fitted, mixture):
    assert not fitted.is_coupled_
    assert abs(fitted.coupling_[IS_PAIR]).max() < 0.003 < 0.1 < fitted.coupling_.diagonal().min()
    first, second = fitted.innovations([mixture[0][:9000], mixture[0][9000:]])
    order = len(fitted.model_.predictor.lags)
    for source, innovations in zip(fitted.transform(mixture[0][:9000]).T, first.T, strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(source, order + 1)
        past, present = windows[:, :-1], windows[:, -1]
        assert_allclose(
            innovations[order:], present - past @ np.linalg.lstsq(past, present)[0], atol=0.05
        )
    assert_allclose(second[10:], fitted.innovations(mixture[0])[9010:])


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("dynamics", ["independent", "coupled"])
@pytest.mark.slow
def test_dynamics_forces_the_model(coupled_fit, dynamics):
    ica = NonlinearPathICA(dynamics=dynamics, max_iter=20, random_state=0).fit(coupled_fit[1])
    names = ica.selection_results_["candidate"][1:]
    assert ica.is_coupled_ == (dynamics == "coupled") == all("coupled" in name for name in names)


@pytest.mark.parametrize(
    "options",
    [{"dynamics": "linked"}, {"dynamics": "coupled", "demixer": "mlp"}],
)
def test_impossible_dynamics_are_refused(mixture, options):
    with pytest.raises(ValueError, match="dynamics"):
        NonlinearPathICA(**options).fit(mixture[0])


@pytest.mark.parametrize("width", [0, 5])
def test_aligning_the_outputs_keeps_the_likelihood(width):
    rng, flow, objective = np.random.default_rng(0), Flow(()), CoupledLikelihood(4, 2, width)
    scales = np.array([0.3, 0.6, 1.1])
    weights = objective.init_params(scales, rng)
    weights = {name: x + 0.3 * rng.normal(size=x.shape) for name, x in weights.items()}
    params = StageParams({"last": np.eye(3, 4)}, weights, scales)
    batch = Batch(rng.normal(size=(3, 50, 4)), np.zeros((50, 4)))
    aligned = objective.align_outputs(flow, params)
    before, after = (
        objective.compute_terms(p, demix_batch(flow, p.demixer, batch)).fit
        for p in (params, aligned)
    )
    assert_allclose(after, before, rtol=1e-4)
    assert_allclose(aligned.objective["unmixing"] * IS_PAIR, 0, atol=1e-6)


@pytest.mark.parametrize(("n_gaussian", "expected"), [(1, True), (2, False)])
def test_two_gaussian_innovations_are_not_identifiable(n_gaussian, expected):
    rng, objective = np.random.default_rng(0), CoupledLikelihood(2, 1)
    shocks = np.r_[
        rng.normal(size=(n_gaussian, 20_000)), rng.laplace(size=(3 - n_gaussian, 20_000))
    ]
    params = StageParams({}, objective.init_params(np.ones(3), rng), np.ones(3))
    outputs, segments = signal.lfilter([1], [1, -0.5], shocks), Segments.packed(np.array([20_000]))
    assert (
        has_identifiable_innovations(Stage(None, objective, params), outputs, segments) == expected
    )
