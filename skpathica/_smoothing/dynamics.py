"""Each source as a second-order autoregression, fitted to observations with white noise."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import optimize, signal

from .._input.segments import Segments

MAX_WINDOW = 48
N_WINDOWS = 2**13
MAX_PARTIAL = 7  # the arctanh of a partial autocorrelation
MIN_VARIANCE = 1e-7


class StateSpace(NamedTuple):
    transition: np.ndarray
    noise: np.ndarray
    covariance: np.ndarray  # stationary


class Dynamics(NamedTuple):
    variances: np.ndarray
    partials: np.ndarray  # (2, n_sources): the partial autocorrelations at lags 1 and 2

    def compute_correlation_times(self) -> np.ndarray:
        """The sum of each source's squared autocorrelations over all lags."""
        first, b = self.partials
        a = first * (1 - b)
        moving = first * b  # the autocorrelations are the response of an ARMA(2, 1) filter
        total = (1 - b) * (1 + moving**2) + 2 * a * moving
        return 2 * total / ((1 + b) * ((1 - b) ** 2 - a**2)) - 1

    def to_state_space(self) -> StateSpace:
        (first, second), variance = self.partials, self.variances
        zero, innovation = 0 * first, variance * (1 - first**2) * (1 - second**2)
        tables = (
            [[first * (1 - second), second], [zero + 1, zero]],
            [[innovation, zero], [zero, zero]],
            [[variance, variance * first], [variance * first, variance]],
        )
        return StateSpace(*(np.block([list(map(np.diag, row)) for row in t]) for t in tables))


def fit_dynamics(
    observations: np.ndarray, segments: Segments, max_noise: np.ndarray, block_length: int = 1
) -> tuple[Dynamics, np.ndarray]:
    """Maximum likelihood on windows of block means. Also gives each column's noise variance."""
    n_rows = min(max(2, segments.typical_length() * 3 // 4), segments.lengths.max())
    block_length = int(np.clip(block_length, 1, max(1, n_rows // 16)))
    n_blocks = min(MAX_WINDOW, n_rows // block_length)
    starts = segments.followed_by(n_blocks * block_length - 1).sample(N_WINDOWS)
    edges = starts[:, None] + block_length * np.arange(n_blocks + 1)
    fits = [
        _fit_source(np.diff(np.r_[0, x.cumsum()][edges]) / block_length, block_length, bound)
        for x, bound in zip(np.nan_to_num(observations.T), max_noise, strict=True)
    ]
    first, second, variances, noise = np.transpose(fits)
    return Dynamics(variances, np.array([first, second])), noise


def _fit_source(windows: np.ndarray, block_length: int, max_noise: float) -> np.ndarray:
    """Both partial autocorrelations, then the variances of the source and of the noise."""
    moments, indices = windows.T @ windows / len(windows), np.arange(windows.shape[1])
    total, lags = moments.diagonal().mean() + MIN_VARIANCE, abs(indices[:, None] - indices)
    impulse, offsets = signal.unit_impulse(len(lags) * block_length), np.arange(block_length)
    offsets, counts = np.unique_counts(offsets[:, None] - offsets)
    row_lags, weights = abs(block_length * indices[:, None] + offsets), counts / counts.sum()

    def decode(params: np.ndarray) -> np.ndarray:
        return np.r_[np.tanh(params[:2]), np.exp(params[2:])]

    def compute_autocovariance(params: np.ndarray) -> np.ndarray:
        first, second, variance, noise = decode(params)
        poles = [1, -first * (1 - second), -second]
        response = signal.lfilter([variance, variance * first * second], poles, impulse)
        return (response + noise * impulse)[row_lags] @ weights

    def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        precision = np.linalg.inv(compute_autocovariance(params)[lags])
        slopes = np.bincount(lags.ravel(), (precision - precision @ moments @ precision).ravel())
        # A complex step gives exact derivatives, which a nearly singular covariance needs.
        tangents = [compute_autocovariance(params + step).imag for step in 1e-20j * np.eye(4)]
        loss = np.vdot(precision, moments) - np.linalg.slogdet(precision)[1]
        return loss / len(lags), 1e20 * np.array(tangents) @ slopes / len(lags)

    min_noise = total * MIN_VARIANCE
    max_noise = np.clip(max_noise, 2 * min_noise, total * block_length)
    curvature = np.diff(windows, min(2, len(lags) - 1))
    noise = min(max_noise, block_length * np.mean(curvature**2) / 6 + min_noise)
    # A positive second partial autocorrelation would imitate white noise.
    bounds = [(-MAX_PARTIAL, MAX_PARTIAL), (-MAX_PARTIAL, 0)]
    bounds += list(np.log([[total / 1e3, 2 * total], [min_noise, max_noise]]))
    grid = product(np.arange(5) + np.log(block_length), [0, -1], [np.log(0.7 * total)])
    starts = [np.r_[params, np.log(noise)] for params in grid]
    start = min(starts, key=lambda params: compute_loss(params)[0])
    return decode(optimize.minimize(compute_loss, start, jac=True, bounds=bounds, tol=1e-8).x)
