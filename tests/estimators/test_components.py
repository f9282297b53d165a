"""What a component is, and how it is taken out of a table."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

from skpathica import InnovationICA
from skpathica.datasets import copula_chain, ornstein_uhlenbeck


@pytest.mark.parametrize("n_channels", [3, 200])
def test_patterns_and_shares_are_in_the_inputs_units(quick, n_channels):
    S = copula_chain(10_000, [4, 2, 1], random_state=0)
    S, rng = (S - S.mean(axis=0)) / S.std(axis=0), np.random.default_rng(0)
    mixing = 1e-6 * np.linalg.qr(rng.normal(size=(n_channels, 3)))[0] * [1, 2, 3]
    quick.set_params(n_components=3).fit(S @ mixing.T + 7e-5)
    signs = np.sign(np.vecdot(quick.patterns_.T, mixing.T))
    assert np.linalg.norm(quick.patterns_ * signs - mixing) < 0.08 * np.linalg.norm(mixing)
    assert_allclose(quick.explained_variance_ratio_, np.array([1, 4, 9]) / 14, atol=0.04)


def test_a_networks_pattern_is_its_mean_slope(fitted, mixture):
    Y = fitted.transform(mixture[0][::10])
    moved = [[fitted.inverse_transform(Y + sign * 0.01 * e) for e in np.eye(3)] for sign in (1, -1)]
    slopes = np.subtract(*moved).mean(axis=1).T / 0.02
    assert np.linalg.norm(fitted.patterns_ - slopes) < 0.15 * np.linalg.norm(slopes)
    assert 0.6 < fitted.explained_variance_ratio_.sum() < 1


def test_a_search_without_true_sources_finds_that_gaussians_need_their_past():
    X = ornstein_uhlenbeck(30_000, [0.3, 0.1, 0.03], random_state=0) @ (np.eye(3) + 0.5)
    search = GridSearchCV(InnovationICA(random_state=0), {"order": [0, 1]}, cv=2).fit(X)
    poor, good = search.cv_results_["mean_test_score"]
    assert poor < 3 * good < 0


@pytest.mark.parametrize("library", [pd, pl])
def test_removing_components_from_frames(mixture, library):
    X = mixture[0][:2000]
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    if library is pd:
        frame.index = pd.date_range("2020", periods=len(X), freq="s")
    ica = InnovationICA(random_state=0).fit(frame)
    expected = ica.remove_components(frame, [0, 2])
    assert isinstance(expected, np.ndarray)
    with config_context(transform_output=library.__name__):
        assert isinstance(ica.remove_components(frame, 0), library.DataFrame)
    names = list(ica.set_output(transform=library.__name__).transform(frame).columns)
    for chosen in [names[0], names[2]], [0, names[2]], pd.Index(names)[::2]:
        cleaned = ica.remove_components(frame, chosen)
        assert isinstance(cleaned, library.DataFrame) and list(cleaned.columns) == list("abc")
        assert_array_equal(cleaned, expected)
    first, second = ica.remove_components([frame[:5], frame[5:]], names[1])
    assert_allclose(np.r_[first.to_numpy(), second.to_numpy()], ica.remove_components(frame, 1))
    if library is pd:
        assert cleaned.index.equals(frame.index) and second.index.equals(frame.index[5:])
    for wrong in "a", [True], 0.5, -1:
        with pytest.raises(ValueError, match="or names from 'innovationica0'"):
            ica.remove_components(frame, wrong)


def test_numbered_columns_and_arrays_follow_set_output(mixture):
    frame = pd.DataFrame(mixture[0], columns=[5, 6, 7])
    ica = InnovationICA(random_state=0).set_output(transform="pandas").fit(frame)
    assert list(ica.remove_components(frame, 0)) == [5, 6, 7]
    assert list(ica.remove_components(mixture[0], 0)) == ["x0", "x1", "x2"]
    assert ica.remove_components(mixture[0].reshape(4, -1, 3), 0).shape == (4, 2500, 3)


@pytest.mark.parametrize("form", [np.asarray, lambda X: [X[:100], X[100:]]])
def test_rows_that_cannot_be_cleaned_are_returned_unchanged(quick, mixture, form):
    X = mixture[0].copy()
    expected = quick.fit(X).remove_components(X, 0)
    X[200:700, 1] = X[900] = np.nan
    with warnings.catch_warnings(action="error"):
        assert_allclose(np.vstack(quick.remove_components(form(X), [])), X, atol=1e-6)
    with pytest.warns(UserWarning, match=r"500 rows were returned unchanged.*rows 200 to 699\."):
        cleaned = np.vstack(quick.remove_components(form(X), 0))
    assert_allclose(cleaned, np.where(np.isnan(X).any(axis=1, keepdims=True), X, expected))
