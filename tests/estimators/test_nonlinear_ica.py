import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skpathica import InnovationICA, NonlinearPathICA
from skpathica.datasets import (
    copula_chain,
    make_mixture,
)
from skpathica.metrics import concordance_matrix, monomial_discordance


def test_defaults_undo_a_nonlinear_mixing(fitted, mixture):
    X, S = mixture
    linear = InnovationICA(random_state=0).fit_transform(X)
    assert (
        monomial_discordance(S, fitted.transform(X)) < 0.05 < 0.15 < monomial_discordance(S, linear)
    )
    assert fitted.nonlinear_gain_ > 0.3 and not fitted.is_linear_
    assert len(fitted.loss_curve_) == fitted.n_iter_ < fitted.max_iter


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_separates_a_stack_of_non_stationary_paths():
    X, S = make_mixture(40, 3, sources="gbm", n_paths=500, random_state=0)
    ica = NonlinearPathICA(max_iter=700, random_state=0)
    assert monomial_discordance(S, ica.fit_transform(X)) < 0.06


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_paths_that_spread_from_one_point_keep_their_flow():
    X, S = make_mixture(
        50, 3, sources="brownian", mixing="post_nonlinear", n_paths=1000, random_state=0
    )
    assert (
        monomial_discordance(S, NonlinearPathICA(max_iter=500, random_state=0).fit_transform(X))
        < 0.06
    )


def test_scale_order_and_sign(quick, mixture):
    X = mixture[0]
    Y = quick.fit_transform(X)
    assert quick.model_.is_linear == isinstance(quick, InnovationICA)
    assert_allclose([Y.mean(axis=0), Y.var(axis=0)], [[0] * 3, [1] * 3], atol=1e-9)
    assert (np.diff(np.diff(Y, axis=0).var(axis=0)) > 0).all()
    correlations = np.corrcoef(Y.T, X.T)[:3, 3:]
    assert (correlations.max(axis=1) == abs(correlations).max(axis=1)).all()


def test_removing_components_keeps_what_the_reduction_left_out(quick, mixture):
    X = mixture[0] @ np.random.default_rng(0).standard_normal((3, 5))
    X += 0.05 * np.random.default_rng(1).standard_normal(X.shape)
    if isinstance(quick, NonlinearPathICA):
        quick.set_params(hidden_layer_sizes=(12,) * 8)  # only a flow has an exact inverse
    Y = quick.set_params(n_components=3).fit_transform(X)
    cleaned = quick.remove_components(X, [1])
    assert_allclose(quick.transform(cleaned), Y * [1, 0, 1], atol=1e-6)
    left_out = X - quick.inverse_transform(Y)
    assert 0.01 < left_out.std() < 0.06
    assert_allclose(cleaned - quick.inverse_transform(Y * [1, 0, 1]), left_out, atol=1e-6)
    assert_allclose(quick.remove_components(X, []), X, atol=1e-6)
    with pytest.raises(ValueError, match="from 0 to 2"):
        quick.remove_components(X, 3)


@pytest.mark.usefixtures("short_training")
def test_score_ranks_fits_and_rejects_collapse(fitted, mixture):
    X = mixture[0]
    early = NonlinearPathICA(max_iter=250, random_state=0).fit(X)
    collapsed = copy.deepcopy(fitted)
    last_map = collapsed.model_.stages[0].params.demixer["last"]
    last_map[1] = last_map[0] + 1e-3
    shuffled = np.random.default_rng(0).permutation(X)
    assert fitted.score(X) > early.score(X) > collapsed.score(X)
    assert fitted.score(shuffled) < early.score(X)
    assert copy.deepcopy(fitted).set_params(depth=2, window=6).score(X) == fitted.score(X)


@pytest.mark.usefixtures("short_training")
def test_depth_changes_the_loss(mixture):
    first = [
        NonlinearPathICA(depth=depth, max_iter=5, random_state=0).fit(mixture[0]).loss_curve_[0]
        for depth in (1, 3)
    ]
    assert first[1] > first[0] + 0.005


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_restarts_mark_the_unidentifiable_components():
    """Two white sources can be warped into each other freely; the autocorrelated one cannot."""
    rng = np.random.default_rng(0)
    X, S = make_mixture(
        sources=np.c_[copula_chain(10_000, [3], random_state=0), rng.normal(size=(10_000, 2))],
        random_state=0,
    )
    ica = NonlinearPathICA(n_init=2, max_iter=500, random_state=0).fit(X)
    assert concordance_matrix(S, ica.transform(X))[0, 0] > 0.85
    assert ica.stability_[0] > ica.stability_[1:].max() + 0.03


def test_score_takes_segments_shorter_than_those_of_the_fit(fitted, mixture):
    X = mixture[0].copy()
    whole = fitted.score(X)
    X[::8] = np.nan
    assert fitted.score(X) == pytest.approx(whole, abs=0.1)


def test_linear_demixer():
    X, S = make_mixture(mixing="linear", random_state=0)
    ica = NonlinearPathICA(demixer="linear", random_state=0).fit(X)
    assert monomial_discordance(S, ica.transform(X)) < 0.02
    assert_allclose(
        ica.transform(X[:9] / 2 + X[9:18] / 2), ica.transform(X[:18]).reshape(2, 9, 2).mean(axis=0)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 0},
        {"depth": 2.5},
        {"depth": 30},
        {"window": 1},
        {"window": 10**6},
        {"contrast": "x"},
        {"demixer": "x"},
        {"demixer": (lambda w, X: w * X.sum(), 1.0)},
        {"hidden_layer_sizes": (0,)},
        {"hidden_layer_sizes": (10**6, 10**6)},
        {"learning_rate": 0},
        {"tol": np.nan},
        {"max_iter": 0},
        {"n_init": 0},
    ],
)
def test_bad_options_are_named(options, mixture):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        NonlinearPathICA(**options).fit(mixture[0])
