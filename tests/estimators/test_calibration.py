import contextlib
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skpathica import InnovationICA, SourceCalibration

SOURCES = np.random.default_rng(0).standard_normal((2000, 3))
TRUTH = np.c_[np.exp(1 - 0.6 * SOURCES[:, 2]), 3 * np.arcsinh(SOURCES[:, 0]) - 1]


def sparse(truth, n=10, noise=0.0, seed=0):
    rng, references = np.random.default_rng(seed), np.full(truth.shape, np.nan)
    for column, values in zip(references.T, truth.T, strict=True):
        rows = rng.choice(len(values), n, replace=False)
        column[rows] = values[rows] + noise * values.std() * rng.standard_normal(n)
    return references


def test_ten_references_give_physical_units():
    calibration = SourceCalibration().fit(SOURCES, sparse(TRUTH))
    errors = calibration.transform(SOURCES) - TRUTH
    assert_array_equal(calibration.matches_, [2, 0])
    assert abs(errors[:, 0]).max() < 0.01  # an exponential law holds beyond the references too
    assert errors[:, 1].std() < 0.1 * TRUTH[:, 1].std()


@pytest.mark.slow
def test_the_held_out_error_is_about_the_error_on_new_references():
    ratios = []
    for seed in range(8):
        calibration = SourceCalibration().fit(SOURCES, sparse(TRUTH, 25, 0.1, seed))
        fresh = sparse(TRUTH, 2000, 0.1, seed + 100)
        ratios.append(calibration.held_out_error_ / (calibration.transform(SOURCES) - fresh).std(0))
    assert_allclose(np.median(ratios, axis=0), 1, atol=0.3)


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1, 1e9]))
@pytest.mark.slow
def test_maps_are_strictly_monotone_and_finite_far_outside(seed, unit):
    references = unit * sparse(TRUTH[:, seed % 2, None], 12, 0.05, seed)
    calibration = SourceCalibration().fit(SOURCES, references)
    steps = np.diff(calibration.transform(np.linspace([-30] * 3, [30] * 3, 500)), axis=0)
    assert np.isfinite(steps).all() and ((steps > 0) if seed % 2 else (steps < 0)).all()


@pytest.mark.parametrize("library", [pd, pl])
def test_names_in_a_pipeline(library):
    S = np.random.default_rng(0).laplace(size=(3000, 2))
    X = library.DataFrame({"a": S @ [1, 0.4], "b": S @ [0.5, 1]})
    references = library.DataFrame(dict(zip(["metres", "volts"], sparse(S).T, strict=True)))
    model = make_pipeline(InnovationICA(random_state=0), SourceCalibration())
    result = model.set_output(transform=library.__name__).fit_transform(X, references)
    assert isinstance(result, library.DataFrame) and list(result.columns) == ["metres", "volts"]
    assert (result.to_numpy() - S).std() < 0.15
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), result)
    assert list(model.fit(X, references["volts"]).get_feature_names_out()) == ["volts"]


@pytest.mark.parametrize(
    "form", [lambda x: x.reshape(4, 500, *x.shape[1:]), lambda x: [x[:7], x[7:]]]
)
@pytest.mark.parametrize("columns", [0, slice(None)])
def test_stacks_and_lists(form, columns):
    references = sparse(TRUTH)[:, columns]
    expected = SourceCalibration().fit_transform(SOURCES, references)
    assert_allclose(
        np.vstack(SourceCalibration().fit_transform(form(SOURCES), form(references))), expected
    )


def test_a_gap_in_one_source_leaves_the_others():
    result = SourceCalibration().fit(SOURCES, sparse(TRUTH)).transform([[np.nan, 0, 0]])
    assert_allclose(result, [[np.e, np.nan]], atol=0.01)


def test_unrelated_references_are_refused():
    def accepted(seed):
        unrelated = np.random.default_rng(seed + 1).normal(size=(2000, 1))
        try:
            return bool(SourceCalibration().fit(SOURCES, sparse(unrelated, 5 + seed % 10)))
        except ValueError as error:
            assert "No component follows reference 'reference0'" in str(error)
            return False

    assert np.mean([accepted(seed) for seed in range(300)]) < 0.03


@pytest.mark.parametrize(
    ("references", "message"),
    [
        (None, "requires y"),
        (sparse(TRUTH, 4), "at least 5"),
        (0 * sparse(TRUTH), "same value"),
        (TRUTH[:10], "10 rows"),
        (sparse(SOURCES[:, :1] + SOURCES[:, 1:2], 200), "No component follows"),
        (np.nan_to_num(sparse(TRUTH), nan=np.inf), "infinity"),
    ],
)
def test_refusals(references, message):
    with pytest.raises(ValueError, match=message):
        SourceCalibration().fit(SOURCES, references)


def test_the_error_estimate_from_five_references_covers_the_true_error():
    ratios = []
    for seed in range(30):
        truth = TRUTH[:, seed % 2, None]
        with contextlib.suppress(ValueError):  # five references are often too few to match
            calibration = SourceCalibration().fit(SOURCES, sparse(truth, 5, 0.02, seed))
            error = np.sqrt(np.mean((calibration.transform(SOURCES) - truth) ** 2))
            ratios.append(error / calibration.held_out_error_[0])
    assert len(ratios) > 15 and max(ratios) < 2 and np.median(ratios) > 0.25


def test_references_are_aligned_by_their_index():
    sources = pd.DataFrame(SOURCES, index=100 + np.arange(2000))
    references = pd.DataFrame(sparse(TRUTH), index=sources.index)
    expected = SourceCalibration().fit_transform(sources, references)
    for reordered in references[::-1], references.dropna(how="all"):
        assert_allclose(SourceCalibration().fit_transform(sources, reordered), expected)
    parts = SourceCalibration().fit_transform(
        [sources[:700], sources[700:]], [references[:700][::-1], references[700:][::-1]]
    )
    assert_allclose(np.vstack(parts), expected)
    with pytest.raises(ValueError, match="not in the index of X"):
        SourceCalibration().fit(sources, references.set_axis(references.index + 1500))
