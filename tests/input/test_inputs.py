"""Data as users really have it."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from skpathica import InnovationICA, NonlinearPathICA
from skpathica._input.paths import as_paths
from skpathica._preprocessing.recordings import ComponentLimit, prepare
from skpathica.datasets import copula_chain, make_mixture, random_network
from skpathica.metrics import monomial_discordance

BOTH = pytest.mark.parametrize(
    ("estimator", "mixing"),
    [(InnovationICA, "linear"), (partial(NonlinearPathICA, max_iter=700), "leaky")],
    ids=["linear", "nonlinear"],
)
pytestmark = pytest.mark.usefixtures("short_training")


@pytest.fixture(
    params=["linear", "nonlinear-on-linear", pytest.param("nonlinear", marks=pytest.mark.slow)]
)
def case(request, mixture, short_training):
    """An estimator, a mixture, its sources and a bound that only a correct fit meets."""
    if request.param == "nonlinear":  # the linear solution has a discordance of over 0.15
        return NonlinearPathICA(max_iter=300, random_state=0), *mixture, 0.07
    estimator = (
        InnovationICA if request.param == "linear" else partial(NonlinearPathICA, max_iter=250)
    )
    return (
        estimator(random_state=0),
        *make_mixture(10_000, 3, mixing="linear", random_state=0),
        0.03,
    )


def discordance(estimator, X, S):
    return monomial_discordance(S, estimator.fit_transform(X))


@BOTH
@pytest.mark.slow
def test_units_and_offsets(estimator, mixing):
    X, S = make_mixture(10_000, 3, mixing=mixing, random_state=0)
    ica = estimator(random_state=0)
    rescaled = discordance(ica, (X + 1e7) * [1e-200, 1e-13, 1e6], S)
    assert rescaled < discordance(ica, X, S) + 0.01 < 0.06


@pytest.mark.parametrize("dtype", [np.int16, np.uint8])
def test_integers_equal_their_float_values(case, dtype):
    ica, X, S, bound = case
    limits = np.iinfo(dtype)
    X = np.interp(X, (X.min(), X.max()), (limits.min, limits.max)).astype(dtype)
    assert discordance(ica, X, S) < bound + 0.01
    assert_array_equal(ica.transform(X), ica.fit_transform(X.astype(float)))


def test_float32_stays_float32(case):
    ica, X, S, bound = case
    Y = ica.fit_transform(X.astype(np.float32))
    assert Y.dtype == ica.inverse_transform(Y).dtype == np.float32
    assert monomial_discordance(S, Y) < bound
    assert_allclose(ica.inverse_transform(Y), X, atol=1e-5)
    assert not jax.config.jax_enable_x64 and jax.config.jax_default_matmul_precision is None


def test_the_users_x64_setting_changes_nothing(quick, mixture):
    expected = quick.fit_transform(mixture[0])
    with jax.enable_x64(True):
        assert_array_equal(quick.fit_transform(mixture[0]), expected)


def referenced(X):
    X = np.c_[X, X[:, 0] * 0]
    return X - X.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "widen",
    [
        referenced,
        lambda X: referenced(X).astype(np.float32),
        lambda X: X[:, [0, 1, 2, 1]],
        lambda X: np.c_[X, 0 * X[:, 0] + 0.1],
    ],
)
def test_rank_deficient_channels(case, widen):
    ica, X, S, bound = case
    X = widen(X)
    Y = ica.fit_transform(X)
    assert Y.shape[1] == 3 and monomial_discordance(S, Y) < bound
    assert_allclose(ica.inverse_transform(Y), X, atol=1e-4)
    with pytest.raises(ValueError, match="rank 3"):
        ica.set_params(n_components=4).fit(X)


@pytest.mark.parametrize("seed", range(5))
def test_float32_rounding_at_offsets_that_are_gone_is_no_component(seed):
    rng = np.random.default_rng(seed)
    X = make_mixture(5000, 8, mixing="linear", random_state=seed)[0]
    X = (30 * X / X.std(axis=0) + rng.uniform(2000, 6000, 8)).astype(np.float32)
    assert InnovationICA().fit(X - X.mean(axis=0)).n_components_ == 8
    X -= X.mean(axis=1, keepdims=True)
    assert InnovationICA().fit(X - X.mean(axis=0)).n_components_ == 7


def test_gaps_give_nan_in_just_their_rows(case):
    ica, X, S, bound = case
    X = X.copy()
    X[100:300], X[5000::97, 1] = np.nan, np.nan
    nullable = pd.DataFrame(X).astype("Float64")
    for gappy in X, np.ma.masked_invalid(X), nullable, nullable.values:
        Y = ica.fit_transform(gappy)
        assert_array_equal(np.isnan(Y), np.isnan(X).any(axis=1)[:, None].repeat(3, axis=1))
        assert monomial_discordance(S, Y) < bound


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.nan, "'b' is all NaN"),
        (np.inf, "'b' contains infinity"),
        ("left", "'b' holds text"),
        (pd.Timestamp("2020-01-01"), "'b' holds dates"),
    ],
)
def test_a_bad_channel_is_named(quick, mixture, values, message):
    with pytest.raises(ValueError, match=message):
        quick.fit(pd.DataFrame(mixture[0], columns=list("abc")).assign(b=values))


def test_polars_dates_are_named(quick, mixture):
    frame = pl.DataFrame(mixture[0], list("abc"))
    with pytest.raises(ValueError, match="'b' holds dates"):
        quick.fit(frame.with_columns(b=pl.int_range(len(frame)).cast(pl.Datetime)))


def test_a_failed_refit_keeps_the_earlier_model(quick, mixture):
    frame = pd.DataFrame(mixture[0], columns=list("abc"))
    expected = quick.fit_transform(frame)
    with pytest.raises(ValueError, match="All rows are equal"):
        quick.fit(np.ones((100, 5)))
    assert list(quick.feature_names_in_) == list("abc")
    assert_array_equal(quick.transform(frame), expected)


@pytest.mark.parametrize("X", [np.full((100, 3), 0.1), np.tile(np.arange(8.0), (3, 1))])
def test_equal_rows(quick, X):
    with pytest.raises(ValueError, match="All rows are equal: with no variance"):
        quick.fit(X)


@BOTH
@pytest.mark.slow
def test_spikes_clipping_and_quantisation(estimator, mixing):
    S = copula_chain(20_000, [1, 1.7, 2.5], random_state=1)
    truth = random_network(
        3, n_layers=1 if mixing == "linear" else 3, activation="leaky", random_state=1
    )
    X = truth.mix(S)
    rng = np.random.default_rng(0)
    hit = rng.uniform(size=X.shape) < 0.001
    spiky = X + 100 * X.std(axis=0) * hit * rng.choice([-1, 1], X.shape)
    # One fit's error varies by a seventh with the seed or the processor, so compare means.
    icas = [estimator(max_iter=1200, random_state=seed) for seed in range(5)]
    clean, with_spikes = (np.mean([discordance(ica, Z, S) for ica in icas]) for Z in (X, spiky))
    assert with_spikes < 1.5 * clean < 0.05
    assert np.isin(np.flatnonzero(hit.any(axis=1)), icas[0].ignored_rows_).all()
    clipped = X.clip(*np.quantile(X, [0.02, 0.98], axis=0))
    assert np.mean([discordance(ica, clipped, S) for ica in icas]) < 0.06
    ica = estimator(max_iter=1200, random_state=0)
    # Rounding destroys information, so the true inverse sets the standard.
    coarse = np.round(5 * X / X.std(axis=0)) * X.std(axis=0) / 5
    assert discordance(ica, coarse, S) < monomial_discordance(S, truth.unmix(coarse)) + 0.015


def test_recordings_shorter_than_a_window_are_returned_too(case):
    ica, X, S, bound = case
    parts = ica.fit_transform(np.split(X, [1, 1, 4, 6000]))
    assert [len(Y) for Y in parts] == [1, 0, 3, 5996, 4000]
    assert_array_equal(np.vstack(parts), ica.transform(X))
    assert monomial_discordance(S, np.vstack(parts)) < bound


def test_recordings_in_containers_of_objects(quick, mixture):
    parts = np.split(mixture[0], [3000, 7000])
    expected = np.vstack(quick.fit_transform(parts))
    for container in np.array(parts, dtype=object), pd.Series(parts, index=[7, 8, 9]):
        assert_array_equal(np.vstack(quick.fit_transform(container)), expected)


def test_late_text_is_named_and_missing_objects_are_gaps(mixture):
    frame = pd.DataFrame(mixture[0], columns=list("abc"), dtype=object)
    frame.loc[5000, "b"] = pd.NA
    Y = InnovationICA(random_state=0).fit_transform(frame)
    assert np.isnan(Y).sum() == np.isnan(Y[5000]).sum() == 3
    frame.loc[9000, "c"] = "Bad input"
    with pytest.raises(ValueError, match="'c' holds text"):
        InnovationICA().fit(frame)


def test_a_time_index_is_kept_and_reordered_columns_are_refused(quick, mixture):
    frame = pd.DataFrame(mixture[0], pd.date_range("2020", periods=10_000, freq="s"), list("abc"))
    assert quick.set_output(transform="pandas").fit_transform(frame).index.equals(frame.index)
    for reordered in frame[list("cab")], [frame, frame[list("cab")]]:
        with pytest.raises(ValueError, match="order"):
            quick.transform(reordered)
    with pytest.raises(ValueError, match="order"):
        quick.inverse_transform(quick.transform(frame).iloc[:, ::-1])


def test_memory_layout_does_not_matter(quick, mixture, tmp_path):
    X = mixture[0]
    expected = quick.fit_transform(X)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(as_paths(mapped).rows, mapped)
    for view in mapped, np.asfortranarray(X), X.repeat(2, axis=0)[::2]:
        assert_array_equal(quick.fit_transform(view), expected)
        assert_array_equal(view, np.load(tmp_path / "X.npy"))


def test_shuffled_rows_give_the_linear_solution(mixture):
    X = np.random.default_rng(0).permutation(mixture[0])
    with pytest.warns(UserWarning, match="nonlinear separation is impossible"):
        ica = NonlinearPathICA(random_state=0).fit(X)
    assert ica.is_linear_
    assert_allclose(
        ica.transform(X), InnovationICA(max_iter=30, random_state=0).fit_transform(X), atol=1e-3
    )


@pytest.mark.parametrize("sources", ["ou", "clayton"])
def test_a_linear_mixture_loses_nothing(sources):
    X, S = make_mixture(20_000, 3, sources=sources, mixing="linear", random_state=0)
    linear = discordance(InnovationICA(random_state=0), X, S)
    assert discordance(NonlinearPathICA(random_state=0), X, S) < max(2 * linear, 0.01) < 0.08


@BOTH
@pytest.mark.slow
def test_oversampled_signals(estimator, mixing):
    rng, ica = np.random.default_rng(0), estimator(random_state=0)
    slow = make_mixture(4000, 3, random_state=0)[1]
    X, S = make_mixture(sources=ndimage.zoom(slow, (100, 1)), mixing=mixing, random_state=0)
    X += 0.003 * rng.standard_normal(X.shape)
    assert discordance(ica, X, S) < 0.08
    X += 100 * X.std(axis=0) * (rng.uniform(size=X.shape) < 0.001)
    X[rng.uniform(size=len(X)) < 0.01] = np.nan
    assert discordance(ica, X, S) < 0.08


def test_the_sample_of_an_oversampled_signal_covers_the_recording():
    X = ndimage.zoom(make_mixture(2000, 2, random_state=0)[1], (100, 1))
    data = prepare(as_paths(X), None, ComponentLimit(2))
    series, segments = data.series(2**14)
    assert data.lag >= 16 and 2**13 < segments.n_points <= 2**14
    # Whitened over the whole recording, so a short segment would not have these moments.
    assert_allclose(np.c_[np.cov(series), series.mean(axis=1)], np.eye(2, 3), atol=0.01)


def test_a_gap_between_unrelated_segments_is_never_closed():
    phase = np.linspace(0, 2 * np.pi, 2000)[:, None]
    pieces = [np.sin(phase + np.array([0, 1.5]) + 2 * k) for k in range(50)]
    for piece in pieces:
        piece[[500, 1300, -1]] = np.nan
    data = prepare(as_paths(np.vstack(pieces)), None, ComponentLimit(2))
    assert data.lag == 32
    assert_array_equal(data.segments, [2000 * np.arange(50), np.full(50, 1999)])


def test_sizes_that_cannot_fit_are_refused():
    X = np.random.default_rng(0).standard_normal((2000, 40))
    with pytest.raises(ValueError, match=r"limit.*Lower depth"):
        NonlinearPathICA(contrast="plain", depth=8).fit(X)
    with pytest.raises(ValueError, match="limit is 16384"):
        InnovationICA().fit(np.zeros((3000, 20_000), dtype=np.int8))


def test_too_many_components_are_refused_before_the_data_are_read(quick):
    X = np.random.default_rng(0).standard_normal((5000, 600))
    X[1, 0] = np.inf  # reading all rows would raise another error
    with pytest.raises(ValueError, match=r"limit is \d+ components"):
        quick.fit(X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    lengths=st.lists(st.sampled_from([1, 2, 3, 13, 40, 300]), min_size=1, max_size=4),
    d=st.integers(1, 3),
    dtype=st.sampled_from([np.float32, np.float64, np.int8, bool]),
    gaps=st.sampled_from([0, 0, 0.03, 0.5]),
    estimator=st.one_of(
        st.builds(
            InnovationICA,
            st.sampled_from([None, 1, 2]),
            order=st.sampled_from(["auto", 0, 3]),
            predictor=st.sampled_from([None, "var", "difference"]),
        ),
        st.builds(
            NonlinearPathICA,
            st.sampled_from([None, 3]),
            max_iter=st.integers(1, 60),
            learning_rate=st.sampled_from([0.02, 100]),
        ),
    ),
)
@pytest.mark.slow
def test_any_input_gives_finite_output_or_a_clear_error(seed, lengths, d, dtype, gaps, estimator):
    rng = np.random.default_rng(seed)
    X = [rng.normal(size=(n, d)).cumsum(axis=0).astype(int).astype(dtype) for n in lengths]
    X = [
        np.where(rng.uniform(size=x.shape) < gaps, np.nan, x + rng.uniform(size=x.shape))
        if gaps
        else x
        for x in X
    ]
    try:
        Y = estimator.set_params(random_state=seed).fit_transform(X)
    except ValueError as error:
        # Our own messages are sentences; NumPy's, and its LinAlgError, are not.
        assert type(error) is ValueError and str(error).endswith((".", "?"))
        # Plenty of clean, varying data must never be refused.
        assert gaps or max(lengths) < 300 or dtype is bool or (estimator.n_components or 0) > d
    else:
        complete = ~np.isnan(np.vstack(X)).any(axis=1)
        finite, observed = (
            np.isfinite(np.vstack(Y)).all(axis=1),
            ~np.isnan(np.vstack(X)).all(axis=1),
        )
        # Only a spare channel, in enough data, can determine a row that has a gap.
        spare = estimator.n_components_ < d and sum(lengths) >= 32
        assert (complete <= finite).all() and (finite <= (observed if spare else complete)).all()
        assert np.ptp(np.vstack(Y)[complete], axis=0).min() > 0.1


@pytest.mark.parametrize("n_channels", [4, 12, 64])
def test_a_float32_average_reference_at_large_offsets_lowers_the_rank(n_channels):
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(3000, n_channels)).cumsum(axis=0) % 9 + rng.uniform(3e3, 9e3, n_channels)
    X = X.astype(np.float32)
    for Z, rank in (X, n_channels), (X - X.mean(axis=1, keepdims=True), n_channels - 1):
        assert len(prepare(as_paths(Z), None, ComponentLimit(64)).whitening.matrix) == rank


def test_sessions_that_share_no_channel_are_refused(quick, mixture):
    X = np.full((10_000, 12), np.nan)
    X[:5000, :6], X[5000:, 6:] = np.tile(mixture[0][:5000], 2), np.tile(mixture[0][5000:], 2)
    for n_components in None, 3, "auto":
        with pytest.raises(ValueError, match=r"No row links channels 0, .* 5 to channels 6, "):
            quick.set_params(n_components=n_components).fit([X[:5000], X[5000:]])
