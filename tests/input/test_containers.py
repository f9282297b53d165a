"""Frames, sparse matrices and nested lists give the results of plain arrays, or a clear error."""

import pickle

import mne
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpathica import InnovationICA, Pointwise, SourceCalibration
from skpathica._input.labels import attach_labels
from skpathica._input.paths import as_paths
from skpathica.metrics import independence_test, monomial_discordance
from skpathica.signatures import signature, signature_cumulants


def make_long_frame(stack, names=("instance", "time")):
    instances = [f"trial{k}" for k in range(len(stack))]
    index = pd.MultiIndex.from_product([instances, range(stack.shape[1])], names=names)
    return pd.DataFrame(stack.reshape(-1, stack.shape[2]), index).add_prefix("channel")


LAYOUTS = {
    "by_instance": lambda frame: frame,
    "by_time": lambda frame: frame.sort_index(level=1, sort_remaining=False),
    "time_first": lambda frame: frame.swaplevel(),
}


@pytest.mark.parametrize("rearrange", LAYOUTS.values(), ids=LAYOUTS)
def test_a_long_frame_has_one_path_for_each_instance(quick, mixture, rearrange):
    stack, S = (x.reshape(10, -1, 3) for x in mixture)
    frame, model = (
        rearrange(make_long_frame(stack)),
        make_pipeline(Pointwise(StandardScaler()), quick),
    )
    expected = model.fit_transform(stack)
    assert_allclose(Y := model.fit_transform(frame), rearrange(make_long_frame(expected)))
    assert model.set_output(transform="pandas").fit_transform(frame).index.equals(frame.index)
    for true_sources in make_long_frame(S), rearrange(make_long_frame(S)).to_numpy():
        if isinstance(true_sources, np.ndarray) or true_sources.index.names == frame.index.names:
            assert monomial_discordance(true_sources, Y) == monomial_discordance(S, expected)


@pytest.mark.parametrize("rearrange", LAYOUTS.values(), ids=LAYOUTS)
def test_functions_of_a_long_frame(mixture, rearrange):
    stack = mixture[0][:600].reshape(10, -1, 3)
    frame = rearrange(make_long_frame(stack))
    for function in signature, signature_cumulants:
        assert_allclose(function(frame, 2), function(stack, 2))
    assert (
        independence_test(frame, random_state=0)[:2] == independence_test(stack, random_state=0)[:2]
    )
    ica = InnovationICA(random_state=0).fit(frame)
    expected = InnovationICA(random_state=0).fit(stack).innovations(stack)
    assert_allclose(ica.innovations(frame), rearrange(make_long_frame(expected)))
    reference = (2 * frame["channel1"]).iloc[::20]
    for y in reference, reference.reindex(frame.index).to_numpy():
        assert_allclose(SourceCalibration().fit_transform(frame, y)[:, 0], 2 * frame["channel1"])


def test_an_ambiguous_time_level_is_refused():
    index = pd.MultiIndex.from_product([pd.date_range("2020", periods=50), range(4)])
    frame = pd.DataFrame(np.zeros((200, 2)), index)
    with pytest.raises(ValueError, match="Name the time level"):
        as_paths(frame)
    assert as_paths(frame.rename_axis(["time", "site"])).lengths.tolist() == [50] * 4


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        np.matrix,
        lambda X: pd.DataFrame.sparse.from_spmatrix(sparse.csc_matrix(X)),
        lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
    ],
)
def test_other_containers_give_the_dense_result(quick, mixture, convert):
    counts = np.round(20 * mixture[0].clip(-1) + 20).astype(int)
    expected = quick.fit_transform(counts)
    assert_allclose(quick.fit_transform(convert(counts)), expected, atol=1e-9)
    assert_allclose(signature(convert(counts[:9]), 2), signature(counts[:9], 2))
    parts = quick.transform([convert(counts[:70]), convert(counts[70:])])
    assert_allclose(np.vstack(parts), expected, atol=1e-9)


def test_unsupported_forms_name_the_valid_ones(quick, mixture):
    X = mixture[0]
    raw = mne.io.RawArray(X.T, mne.create_info(3, 100, "eeg"), verbose=False)
    long_frame = make_long_frame(X.reshape(10, -1, 3))
    for unsupported, advice in [
        ([[X[:50], X[50:90]], [X[90:200]]], "Flatten sessions"),
        ([X[:60].reshape(2, -1, 3), X[:90].reshape(3, -1, 3)], "Flatten sessions"),
        (raw, "mne_data"),
        ([raw, raw], "mne_data"),
        ([long_frame, long_frame], "pd.concat"),
    ]:
        with pytest.raises(ValueError, match=f"Expected a recording.*a stack.*{advice}"):
            quick.fit(unsupported)


def test_pyarrow_columns_are_names(mixture):
    columns = dict(zip("abc", mixture[0].T, strict=True))
    ica = InnovationICA(random_state=0).set_output(transform="pandas").fit(pa.table(columns))
    assert list(ica.remove_components(pa.table(columns), 0)) == list("abc")
    references = pa.table({"volts": columns["b"][:200]})
    calibration = SourceCalibration().fit(mixture[0][:200], references)
    assert list(calibration.get_feature_names_out()) == ["volts"]
    with pytest.raises(ValueError, match="'b' is all NaN"):
        ica.fit(pa.table(columns | {"b": pa.nulls(10_000, pa.float64())}))


def test_multiindex_columns_are_kept_and_their_order_is_checked(mixture):
    columns = pd.MultiIndex.from_tuples(
        [("l", "x"), ("l", "y"), ("r", "x")], names=["side", "axis"]
    )
    frame = pd.DataFrame(mixture[0], columns=columns)
    ica = InnovationICA(random_state=0).set_output(transform="pandas").fit(frame)
    assert ica.remove_components(frame, 0).columns.identical(columns)
    with pytest.raises(ValueError, match="same order"):
        ica.transform(frame.iloc[:, ::-1])


def test_a_polars_target_has_a_row_for_each_recording(mixture):
    stack, y = mixture[0][:9000].reshape(3, -1, 3), np.array([[1.0, 5, 2], [0, 3, 9], [4, 4, 1]])
    fits = [Pointwise(PLSRegression(1)).fit(stack, t) for t in (y, pl.DataFrame(y, orient="row"))]
    assert_array_equal(*(fit.transformer_.coef_ for fit in fits))


def test_channel_names_follow_only_operations_that_keep_the_channels():
    X = attach_labels(np.arange(12.0).reshape(4, 3), ("a", "b", "c"))
    for kept in X[1:], 2 * X, X.copy(), pickle.loads(pickle.dumps(X)), X[[0, 2]]:
        assert as_paths(kept).channel_names == ("a", "b", "c")
    for moved in X[:, ::-1], X[..., :2], X.T:
        assert as_paths(moved).channel_names is None
    assert isinstance(X.mean(), float)
