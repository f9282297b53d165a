"""Vector autoregressions on series of shape (n_channels, n_points), from their lagged moments."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._input.paths import CHUNK_VALUES, Paths
from .._input.segments import Segments
from .._statistics import compute_lagged_sums

MAX_AUTO_ORDER = 8
CHUNK_ROWS = 1024
MAX_PERIOD = 512
PERIOD_WIDTH = 4  # lags on each side of a period
MAX_REGRESSORS = 4096
# Predictors assume this much white noise, so that they do not amplify the sensors' own.
NOISE_FLOOR = 1e-4


class Autoregression(NamedTuple):
    """A linear prediction of each point from those `lags` before it."""

    lags: np.ndarray
    weights: np.ndarray  # (n_channels, n_lags * n_channels)
    intercept: np.ndarray

    def predict(self, past: np.ndarray) -> np.ndarray:
        return past @ self.weights.T + self.intercept


@dataclass(frozen=True)
class LaggedMoments:
    """Covariances between a series' values at `lags`, the first of which is 0."""

    lags: np.ndarray
    covariance: np.ndarray  # (n_lags, n_channels, n_lags, n_channels)
    mean: np.ndarray  # (n_lags, n_channels)

    def first(self, count: int) -> LaggedMoments:
        return LaggedMoments(
            self.lags[:count], self.covariance[:count, :, :count], self.mean[:count]
        )

    def floored(self) -> np.ndarray:
        """The covariances as one matrix, with the assumed noise added."""
        size = self.mean.size
        return self.covariance.reshape(size, size) + NOISE_FLOOR * np.eye(size)

    @cached_property
    def autoregression(self) -> Autoregression:
        d, covariance = self.mean.shape[1], self.floored()
        weights = np.linalg.solve(covariance[d:, d:], covariance[d:, :d]).T
        intercept = self.mean[0] - weights @ self.mean[1:].ravel()
        return Autoregression(self.lags[1:], weights, intercept)


def get_predictable_rows(segments: Segments, lags: np.ndarray) -> Segments:
    """The rows whose whole past, at these lags, lies in their own segment."""
    reach = int(lags.max(initial=0))
    first = segments.followed_by(reach)
    return Segments(first.starts + reach, first.lengths)


def lagged(series: np.ndarray, rows: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """The values at `lags` before each of `rows`, as (n_rows, n_lags * n_channels)."""
    values = np.ascontiguousarray(series.T).take(rows[:, None] - lags, axis=0)
    return values.reshape(len(rows), len(lags) * len(series))


def compute_lagged_moments(
    series: np.ndarray, segments: Segments, lags: np.ndarray
) -> LaggedMoments:
    lags = np.r_[0, lags].astype(int)
    size = len(lags) * len(series)
    rows = get_predictable_rows(segments, lags).sample(max(2**15, 16 * size))
    series = np.asfortranarray(series)
    total, products = np.zeros(size), np.zeros((size, size))
    for part in np.array_split(rows, -(-len(rows) // CHUNK_ROWS)):
        values = lagged(series, part, lags)
        total += values.sum(axis=0)
        products += values.T @ values
    mean = total / len(rows)
    covariance = products / len(rows) - np.outer(mean, mean)
    return LaggedMoments(
        lags,
        covariance.reshape(len(lags), -1, len(lags), len(series)),
        mean.reshape(len(lags), -1),
    )


def innovations(series: np.ndarray, rows: np.ndarray, model: Autoregression) -> np.ndarray:
    """What `model` fails to predict at `rows`, as (n_channels, n_rows)."""
    series = np.asfortranarray(series)
    parts = np.array_split(rows, -(-len(rows) // CHUNK_ROWS))
    predictions = np.concatenate(
        [model.predict(lagged(series, part, model.lags)) for part in parts]
    )
    return series[:, rows] - predictions.T


def map_windows(paths: Paths, lags: np.ndarray, function: Callable) -> np.ndarray:
    """``function(rows, past)`` at the complete rows, where `past` is (n_rows, n_lags, n_channels).

    The first row of a segment stands in for the rows before it.
    """
    segments = Segments.of(paths.complete_rows(required=False), paths.lengths)
    errors = np.full(paths.rows.shape, np.nan, dtype=paths.float_dtype)
    chunk_size = max(1, CHUNK_VALUES // (paths.rows.shape[1] * max(len(lags), 1)))
    for start in range(0, segments.n_points, chunk_size):
        rows = segments.rows_at(np.arange(start, min(start + chunk_size, segments.n_points)))
        past = paths.rows[np.maximum(rows[:, None] - lags, segments.around(rows).starts[:, None])]
        errors[rows] = function(paths.rows[rows], past)
    return errors


def compute_information_criteria(moments: LaggedMoments, n_points: int) -> np.ndarray:
    """Schwarz's criterion per point, for the models that use the first 0, 1, 2, ... lags."""
    d, covariance = moments.mean.shape[1], moments.floored()
    root = np.linalg.cholesky(covariance[d:, d:])
    explained = np.linalg.solve(root, covariance[d:, :d]).reshape(-1, d, d)
    gains = np.concatenate([np.zeros((1, d, d)), explained.mT @ explained])
    residual = covariance[:d, :d] - gains.cumsum(axis=0)
    penalty = np.arange(len(residual)) * d * d * np.log(n_points) / n_points
    return np.linalg.slogdet(residual)[1] + penalty


def choose_lags(series: np.ndarray, segments: Segments) -> LaggedMoments:
    """Choose the order by Schwarz's criterion, then add the lags round a period if that pays.

    The period can be a heartbeat, a voice's pitch or the width of a scanned image.
    """
    d, n_points = series.shape
    length = segments.typical_length()
    most = min(MAX_AUTO_ORDER, length // 4, n_points // (10 * d), MAX_REGRESSORS // (2 * d))
    moments = compute_lagged_moments(
        series, segments, np.arange(1, max(most, length > 1 and n_points > 10 * d) + 1)
    )
    n_points = min(n_points, 2**15)
    criteria = compute_information_criteria(moments, n_points)
    order = int(criteria.argmin())
    moments = moments.first(order + 1)

    longest = min(MAX_PERIOD, length // 8)
    if order == 0 or longest <= most + 2 * PERIOD_WIDTH:
        return moments
    strength, shortest = (
        _compute_residual_autocorrelation(series, segments, moments, longest),
        most + PERIOD_WIDTH + 1,
    )
    period = shortest + int(strength[shortest:].argmax())
    if strength[period] < 0.02:
        return moments
    around = np.arange(period - PERIOD_WIDTH, period + PERIOD_WIDTH + 1)
    periodic = compute_lagged_moments(series, segments, np.r_[moments.lags[1:], around])
    criteria = compute_information_criteria(periodic, n_points)
    return periodic if criteria[-1] < criteria[order] else moments


def _compute_residual_autocorrelation(
    series: np.ndarray, segments: Segments, moments: LaggedMoments, longest: int
) -> np.ndarray:
    """The innovations' mean squared autocorrelation at each lag below `longest`."""
    targets = get_predictable_rows(segments, moments.lags).thin(2**14, 4096)
    errors = innovations(series, targets.rows(), moments.autoregression)
    echo = compute_lagged_sums(errors, targets.lengths, longest)
    return ((echo / (echo[:, :1] + 1e-300)) ** 2).mean(axis=0)
