"""The lifted contrast of whole series. It is in NumPy: compiling takes longer than a linear fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._input.segments import Segments
from .._statistics import compute_ridge_whitener
from .surrogates import make_surrogate
from .terms import RIDGE, compute_window_terms, make_trend_basis, remove_trend

CONTRAST_SAMPLES = 2**16
LAGS = (1, 4, 16)
DEFAULT_DEPTH = 3
N_WINDOWS = 2**14
NOISE_STD = 0.05


class Dependence(NamedTuple):
    """A contrast, and its mean and standard deviation if the same series were independent."""

    contrast: float
    null_mean: float
    null_std: float

    @property
    def excess(self) -> float:
        return self.contrast - self.null_mean


def estimate_dependence(series: np.ndarray, segments: Segments, depth: int) -> Dependence:
    # The mean over more pairs varies less, so it needs fewer surrogates.
    rng, n_surrogates = np.random.RandomState(0), max(3, 24 // len(series))
    surrogates = (make_surrogate(series, segments, rng) for _ in range(n_surrogates))
    null = np.array([compute_contrast(surrogate, segments, depth) for surrogate in surrogates])
    return Dependence(
        compute_contrast(series, segments, depth), float(null.mean()), float(null.std(ddof=1))
    )


def compute_contrast(series: np.ndarray, segments: Segments, depth: int = DEFAULT_DEPTH) -> float:
    """The squared canonical correlations of a pair of rows, in the mean over pairs and lags."""
    totals = [np.sum(blocks**2) for blocks in correlate_at_lags(series, segments, depth)]
    return float(np.mean(totals or 0) / max(1, len(series) * (len(series) - 1)))


def correlate_at_lags(
    series: np.ndarray, segments: Segments, depth: int = DEFAULT_DEPTH, noise_std: float = NOISE_STD
) -> Iterator[np.ndarray]:
    """For each lag, `correlate_terms` of the two-sample windows of the rows of `series`."""
    series = np.subtract(series, series.mean(axis=1, keepdims=True), order="C")
    series /= np.sqrt(np.vecdot(series, series) / series.shape[1])[:, None] + 1e-300
    series = series.astype(np.float32)
    # Without noise, the faintest cross-talk would dominate the increments of a smooth source.
    rng = np.random.default_rng(0)
    noise = np.float32(noise_std) * rng.standard_normal((2, len(series), N_WINDOWS), np.float32)
    for lag in LAGS:
        if len(rows := segments.followed_by(lag).sample(N_WINDOWS)) > 1:
            windows = np.array([series.take(rows + k, axis=1) for k in (0, lag)])
            terms = compute_window_terms(windows + noise[..., : len(rows)], depth)
            yield correlate_terms(remove_trend(terms, make_segment_trend(segments, rows)))


def make_segment_trend(segments: Segments, rows: np.ndarray) -> np.ndarray:
    """`make_trend_basis` at `rows`. Only many segments can show a trend that they share."""
    has_trend = len(segments.starts) >= 8 and segments.typical_length() >= 6
    elapsed = 2 * (rows - segments.around(rows).starts) / segments.lengths.max() - 1
    return make_trend_basis(has_trend * elapsed).astype(np.float32)


def correlate_terms(terms: np.ndarray) -> np.ndarray:
    """Correlations between the channels' centred, whitened terms, as (d, d, n_terms, n_terms).

    A block's singular values are that pair's canonical correlations. A channel's own block is 0.
    """
    d, n_terms, n_windows = terms.shape
    flat = terms.reshape(-1, n_windows)
    covariance = (flat @ flat.T / n_windows).astype(float).reshape(d, n_terms, d, -1).swapaxes(1, 2)
    whiteners = compute_ridge_whitener(covariance[np.arange(d), np.arange(d)], RIDGE)
    return whiteners[:, None] @ covariance @ whiteners.mT * (1 - np.eye(d))[..., None, None]
