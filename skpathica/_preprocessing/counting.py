"""How many components there are, for a linear mixing."""

from typing import NamedTuple

import numpy as np

from .._statistics import compute_principal_axes, is_approximately_gaussian
from .recordings import Recordings

LAGS = (1, 2, 4, 16)
N_POINTS = 2**15


class Count(NamedTuple):
    n_components: int
    residual_memory: np.ndarray | None  # the share that 0, 1, 2, ... components leave unexplained
    n_white: int = 0  # sources without autocorrelation, if the channels hold nothing but sources


def count_by_variance(data: Recordings, share: float) -> Count:
    """The fewest principal components of the standardised channels that hold `share`."""
    loadings = _standardize_loadings(data)
    held = np.cumsum(np.linalg.svdvals(loadings) ** 2) / np.count_nonzero(loadings.any(axis=1))
    return Count(int(min(held.searchsorted(share, side="right") + 1, len(held))), None)


def is_mostly_noise(data: Recordings, fraction: float = 1 / 2, ratio: float = 0.7) -> bool:
    """Whether that `fraction` of the components are faint, and rougher by `ratio`."""
    if (d := len(data.whitening.matrix)) < 8:
        return False
    loadings, rows = _standardize_loadings(data), data.segments.followed_by(data.lag).sample(4096)
    sizes, axes = compute_principal_axes(loadings.T @ loadings)
    autocorrelation = np.mean(
        (data.read(rows) @ axes) * (data.read(rows + data.lag) @ axes), axis=0
    )
    faint = np.median(sizes) < sizes[0] / 4
    return bool(
        faint
        and np.mean(autocorrelation[int((1 - fraction) * d) :])
        < ratio * np.mean(autocorrelation[:2])
    )


def count_linear_sources(data: Recordings) -> Count:
    """The number of directions that are autocorrelated, which the sensors' white noise has not."""
    series, segments = data.series(N_POINTS)
    starts = {lag: segments.followed_by(lag).rows() for lag in LAGS}
    lagged = [
        series[:, rows] @ series[:, rows + lag].T / np.sqrt(len(rows))
        for lag, rows in starts.items()
        if len(rows) > segments.n_points / 4
    ]
    stacked = np.hstack(lagged or [np.zeros((len(series),) * 2)])
    axes, strengths, _ = np.linalg.svd(stacked, full_matrices=False)
    # The largest singular value of a matrix of standard normal noise, with room for chance.
    null_level = 1.25 * np.sqrt(stacked.shape).sum() + 2
    n_autocorrelated = int(np.sum(strengths > null_level))
    n_white = _count_white_sources(data, series, axes[:, n_autocorrelated:])
    n_sources = n_autocorrelated + n_white or len(series)
    left = np.r_[np.cumsum(strengths[::-1] ** 2)[::-1], 0]
    return Count(
        n_sources,
        left / (left[0] + 1e-300),
        (n_sources - n_autocorrelated) * (n_sources == len(series)),
    )


def _count_white_sources(data: Recordings, series: np.ndarray, axes: np.ndarray) -> int:
    """White directions count if they stand out from the others, or are not Gaussian."""
    if not axes.size:
        return 0
    loadings, n_autocorrelated = _standardize_loadings(data), len(axes) - axes.shape[1]
    rotation = compute_principal_axes(axes.T @ loadings.T @ loadings @ axes)[1]
    gaussian = is_approximately_gaussian(
        (axes @ rotation).T @ series, 0.02 + 1 / np.sqrt(series.shape[1])
    )
    if len(rotation) < 4 or not (n_autocorrelated or gaussian.any()):
        return int(np.sum(~gaussian))
    sizes = np.linalg.svdvals(loadings)[n_autocorrelated:]
    return int(np.sum(sizes > 3 * np.median(sizes)))


def _standardize_loadings(data: Recordings) -> np.ndarray:
    loadings = data.input_whitening.inverse
    if data.reduction and data.factors:
        return loadings / data.factors.channel_deviations[:, None]
    loadings = loadings / (abs(loadings).max(axis=1, keepdims=True) + 1e-300)
    return loadings / (np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-300)
