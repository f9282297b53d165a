"""A randomisation test of whether channels are independent as processes."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import stats
from sklearn.utils import check_scalar

from .._dependence.surrogates import shift_channels
from .._dependence.terms import RIDGE, compute_lifted_terms
from .._execution import map_rows
from .._input.axis_order import check_time_series
from .._input.paths import as_paths
from .._input.segments import Segments
from .._preprocessing.time_scale import estimate_hold_length
from .._statistics import (
    as_random_state,
    compute_normal_scores,
    compute_ridge_whitener,
    subtract_null_correlation,
)

WINDOW = 4
SCALES = (1, 4, 16, 64)
MAX_WINDOWS = 2**14
MIN_WINDOWS = 16
MIN_PATHS = 10
MAX_CHANNELS = 128
N_NULL_CORRELATIONS = 9  # arrangements whose largest canonical correlation is the null level


class IndependenceResult(NamedTuple):
    """The outcome of `independence_test`.

    Attributes
    ----------
    statistic : float
        The largest statistic over pairs and time scales, in standard deviations above the null.
    pvalue : float
        For the hypothesis that all pairs of channels are independent.
    dependence : ndarray of shape (n_features, n_features)
        For each pair, the largest correlation between a feature of one and a feature of the
        other, above its null level. It is 0 under independence, the ordinary correlation for a
        Gaussian pair, and 1 for a copy through any monotone map.
    pairwise_pvalues : ndarray of shape (n_features, n_features)
        Adjusted for testing all pairs. The diagonal is 0.
    """

    statistic: float
    pvalue: float
    dependence: np.ndarray
    pairwise_pvalues: np.ndarray


def independence_test(
    Y: Any, *, depth: int = 3, n_resamples: int = 199, random_state: Any = None
) -> IndependenceResult:
    """Test whether channels are independent as processes, allowing for autocorrelation.

    Each pair's statistic is the sum of squared joint cumulants between the two channels' lifted
    signatures, on windows of 4, 16, 64 and 256 points. The null is sampled by shifting each
    channel on its own. With 10 or more paths of similar length, whole paths are exchanged, so
    they need not be stationary. Otherwise time is shifted, which assumes that they are.

    Parameters
    ----------
    Y : paths
        A recording, a stack or a list, usually the output of ``transform``.
    depth : int, default=3
        The signatures' truncation depth, from 1 to 5.
    n_resamples : int, default=199
        The smallest possible p-value is ``1 / (n_resamples + 1)``.
    random_state : int, RandomState, Generator or None, default=None

    Returns
    -------
    IndependenceResult

    Examples
    --------
    >>> from skpathica.datasets import make_mixture
    >>> X, S = make_mixture(5000, random_state=0)
    >>> independence_test(X, random_state=0).pvalue
    0.005
    >>> independence_test(S, random_state=0).pvalue > 0.05
    True
    """
    check_scalar(depth, "depth", Integral, min_val=1, max_val=5)
    check_scalar(n_resamples, "n_resamples", Integral, min_val=19, max_val=10**5)
    rng, paths = as_random_state(random_state), as_paths(Y)
    check_time_series(paths)
    d = paths.rows.shape[1]
    if not 2 <= d <= MAX_CHANNELS:
        raise ValueError(f"The test takes 2 to {MAX_CHANNELS} channels, got {d}.")
    segments = Segments.of(paths.complete_rows(), paths.lengths)
    if (hold := estimate_hold_length(paths, segments)) > 1:
        # Channels that are held together would look dependent.
        paths = paths.every(hold)
        segments = Segments.of(paths.complete_rows(), paths.lengths)
    groups = _replicates(segments, paths.recordings)
    if groups:
        size = MAX_WINDOWS * WINDOW / sum(rows.size for rows in groups)
        groups = [rows[: max(MIN_PATHS, int(len(rows) * size)), : 2**14] for rows in groups]
        segments = Segments.packed(np.concatenate([[g.shape[1]] * len(g) for g in groups]))
        rows = np.concatenate([group.ravel() for group in groups])
    else:
        segments = segments.thin(MAX_WINDOWS * WINDOW, 4096)
        rows, segments = segments.rows(), Segments.packed(segments.lengths)
    values = paths.rows[rows].T.astype(np.float64)
    if not (spread := np.ptp(values, axis=1)).all():
        raise ValueError(f"Channel {paths.describe_channels(spread.argmin())} is constant.")

    shifts = rng.uniform(size=(n_resamples + 1, d))
    shifts[0] = 0
    scales = _terms_by_scale(
        compute_normal_scores(values), segments, [len(g) for g in groups], int(depth)
    )
    measured = [_pair_statistics(blocks, shifts) for blocks in scales]
    if not measured:
        raise ValueError(f"The test needs {MIN_WINDOWS} windows of {WINDOW} points without a gap.")

    sums, sizes = map(np.array, zip(*measured, strict=True))
    # Scale by the spread of all arrangements, the observed one too, to keep them exchangeable.
    excess = sums - np.median(sums, axis=1, keepdims=True)
    noise = np.quantile(abs(excess), 0.8, axis=1, keepdims=True) / stats.norm.ppf(0.9) + 1e-9
    z_scores = (excess / noise).max(axis=0)
    pvalues = (z_scores.max(axis=1)[:, None] >= z_scores[0]).mean(axis=0)
    sizes = np.max(sizes * (excess > 3 * noise)[:, 0], axis=0)
    return IndependenceResult(
        float(z_scores[0].max()),
        float(pvalues.min()),
        _symmetric(sizes, d, 1),
        _symmetric(pvalues, d, 0),
    )


def _symmetric(pairs: np.ndarray, d: int, diagonal: float) -> np.ndarray:
    matrix = np.zeros((d, d))
    matrix[np.triu_indices(d, 1)] = pairs
    return matrix + matrix.T + diagonal * np.eye(d)


def _replicates(segments: Segments, recordings: Segments) -> list[np.ndarray]:
    """Row numbers (n_paths, n_times) of groups of paths, each cropped to its group's shortest."""
    leading = np.isin(segments.starts, recordings.starts)
    heads = segments.select(leading & (segments.lengths >= WINDOW))
    if len(heads.starts) < MIN_PATHS:
        return []
    heads = heads.select(np.argsort(-heads.lengths, kind="stable"))
    groups, first = [], 0
    while first < len(heads.starts):
        last = max(first + MIN_PATHS, int(np.sum(heads.lengths >= 0.8 * heads.lengths[first])))
        last = len(heads.starts) if last + MIN_PATHS > len(heads.starts) else last
        groups.append(heads.starts[first:last, None] + np.arange(heads.lengths[last - 1]))
        first = last
    return groups if sum(rows.size for rows in groups) >= segments.n_points / 4 else []


def _terms_by_scale(
    values: np.ndarray, segments: Segments, group_sizes: list[int], depth: int
) -> Iterator[list[np.ndarray]]:
    """For each scale, whitened terms in blocks (n_channels, n_terms, n_exchangeable, n_rest)."""
    totals = np.pad(values.cumsum(axis=1), ((0, 0), (1, 0)))
    for scale in SCALES:
        counts = segments.lengths // (scale * WINDOW)
        if counts.sum() < MIN_WINDOWS * (1 if scale == 1 else 4):
            return
        first = Segments(segments.starts, counts).rows(scale * WINDOW)
        means = np.diff(totals[:, first + scale * np.arange(WINDOW + 1)[:, None]], axis=1)
        increments = np.diff(means, axis=1)
        increments = (
            compute_normal_scores(increments.reshape(len(increments), -1))
            .reshape(increments.shape)
            .swapaxes(0, 1)
        )
        windows = np.r_[[compute_normal_scores(means[:, 0])], increments / np.sqrt(WINDOW - 1)].T
        terms = map_rows(partial(_compute_clipped_terms, depth), None, windows.astype(np.float32))
        terms = np.ascontiguousarray(terms.T, dtype=np.float64)
        # Centring across exchangeable units removes what all paths do at the same time.
        sizes = group_sizes or [len(first)]
        edges = counts.cumsum()[np.cumsum(sizes)[:-1] - 1]
        blocks = [
            b.reshape(*b.shape[:2], n, -1)
            for b, n in zip(np.split(terms, edges, axis=-1), sizes, strict=True)
            if b.size
        ]
        blocks = [block - block.mean(axis=2, keepdims=True) for block in blocks]
        flat = np.concatenate([block.reshape(*block.shape[:2], -1) for block in blocks], axis=-1)
        root = compute_ridge_whitener(flat @ flat.mT, RIDGE)
        yield [
            (root @ b.reshape(*b.shape[:2], -1)).reshape(b.shape).astype(np.float32) for b in blocks
        ]


@partial(jax.jit, static_argnums=0)
def _compute_clipped_terms(depth: int, _: None, windows: Array) -> Array:
    """The lifted terms of windows (n_windows, n_channels, a value and then the increments)."""
    values, increments = windows.T[0], windows.T[1:]
    return compute_lifted_terms(2 * jnp.tanh(values / 2), jnp.tanh(increments), depth).T


def _pair_statistics(blocks: list[np.ndarray], shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums of squared correlations (n_arrangements, n_pairs), and each pair's dependence."""
    d, n_terms = blocks[0].shape[:2]
    first, second = np.triu_indices(d, 1)
    sums: list[np.ndarray] = []
    largest: list[Any] = []
    for shift in shifts:
        covariance = np.zeros((d * n_terms, d * n_terms))
        for block in blocks:
            rolled = shift_channels(block, shift * block.shape[2], axis=1).reshape(d * n_terms, -1)
            covariance += rolled @ rolled.T
        pairs = covariance.reshape(d, n_terms, d, n_terms)[first, :, second]
        sums.append(np.square(pairs).sum(axis=(1, 2)))
        if len(largest) <= N_NULL_CORRELATIONS:
            largest.append(np.linalg.matrix_norm(pairs, ord=2))
    return np.array(sums), subtract_null_correlation(largest[0], np.max(largest[1:], axis=0))
