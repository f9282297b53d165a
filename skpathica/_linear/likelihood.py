"""Maximum likelihood for a linear unmixing, where each source has its own autoregression."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import signal

from .._execution import map_in_threads
from .._input.segments import Segments
from .autoregression import NOISE_FLOOR, LaggedMoments

SCALE_DECAY = 0.9
DECORRELATION_WEIGHT = 0.01  # the least weight on uncorrelated outputs, against copies
MOSTLY_SIGNAL = 0.15  # the assumed noise's share of the innovations
SAFE_STEP = 0.05  # smaller steps need no line search
CACHED_VALUES = 2**17


class Separation(NamedTuple):
    unmixing: np.ndarray
    n_iter: int
    converged: bool


class PredictionFilters(NamedTuple):
    taps: np.ndarray  # each source's prediction-error filter, at the moments' lags
    variances: np.ndarray  # what filter i leaves of source j, with the assumed noise
    noise: np.ndarray  # the assumed noise's part of the diagonal


def fit_prediction_filters(
    unmixing: np.ndarray, moments: LaggedMoments, floor: float
) -> PredictionFilters:
    """Predict each source from its own past, assuming white noise of variance `floor`."""
    gains = floor * (unmixing**2).sum(axis=1)
    own = np.einsum("kali,ia->ikl", moments.covariance @ unmixing.T, unmixing)
    own += gains[:, None, None] * np.eye(len(moments.lags))
    taps = np.c_[np.ones(len(own)), -np.linalg.solve(own[:, 1:, 1:], own[:, 1:, :1])[..., 0]]
    variances = (taps[:, :, None] * taps[:, None]).reshape(len(own), -1) @ own.reshape(
        len(own), -1
    ).T
    return PredictionFilters(taps, variances, gains * (taps**2).sum(axis=1))


def compute_prediction_errors(
    unmixing: np.ndarray, series: np.ndarray, rows: np.ndarray, moments: LaggedMoments
) -> np.ndarray:
    """What each source's own past fails to predict at `rows`."""
    taps = fit_prediction_filters(unmixing, moments, NOISE_FLOOR).taps.astype(np.float32)
    sources = (unmixing @ series).astype(np.float32)
    return sum(
        (
            tap[:, None] * sources.take(rows - lag, axis=1)
            for tap, lag in zip(taps.T, moments.lags, strict=True)
        ),
        np.zeros(1),
    )


def _filter(signals: np.ndarray, taps: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Convolve each row with its own taps, skipping the zeros between runs of `lags`."""
    out = np.zeros((len(signals), signals.shape[1] + lags[-1]), dtype=signals.dtype)
    for run in np.split(lags, np.flatnonzero(np.diff(lags) > 1) + 1):
        for total, row, kernel in zip(out, signals, taps[:, run], strict=True):
            total[run[0] : run[-1] + len(row)] += np.convolve(row, kernel)
    return out


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def _fit_score_functions(
    errors: np.ndarray, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit each score function as `a e + b e damping` (Pham and Garat), and give its mean slope.

    Heavy tails get the second term alone, which falls back to zero and so ignores outliers.
    """
    n, robust = errors.shape[1], errors * damping
    ee, er, rr = (
        _dot(*pair) / n + 1e-12 for pair in [(errors, errors), (errors, robust), (robust, robust)]
    )
    slope = 2 * _dot(damping, damping) / n - damping.mean(axis=1)
    b = np.clip((slope * ee - er) / np.maximum(rr * ee - er**2, 1e-12), -8 / ee, 1 / er)
    a = (1 - b * er) / ee
    return a[:, None], b[:, None], (a + b * slope)[:, None]


def _loss(errors: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The mean negative log-density, up to a constant, whose scores have these weights."""
    squares = errors * errors
    totals = a[:, 0] / 2 * squares.sum(axis=1) + b[:, 0] * np.log(1 + squares / 2).sum(axis=1)
    return totals / errors.shape[1]


def _estimate_local_scales(errors: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """Scales that follow the recent errors, as far as those predict the next one's size."""
    sizes = abs(errors)
    typical = sizes.mean(axis=1, keepdims=True) + 1e-12
    sizes -= typical
    smoothing = np.array([[0, 1 - SCALE_DECAY], [1, -SCALE_DECAY]], np.float32)
    recent = signal.lfilter(*smoothing, sizes)
    # Take out what the filter carried over from the segment before.
    young = np.flatnonzero(ages < 100)
    recent[:, young] -= recent[:, young - ages[young]] * SCALE_DECAY ** ages[young]
    trust = np.clip(_dot(sizes, recent) / (_dot(recent, recent) + 1e-12), 0, 0.97)
    return typical + trust[:, None] * recent


def _compute_newton_step(gradient: np.ndarray, curvature: np.ndarray, n_points: int) -> np.ndarray:
    """Each pair of sources has its own 2 x 2 block [[h_ij, 1], [1, h_ji]] of the Hessian."""
    curvature = np.maximum(curvature, 1e-3)
    curvature *= np.maximum(1, (1 + 1 / n_points) / np.sqrt(curvature * curvature.T))
    step = (curvature.T * gradient - gradient.T) / (curvature * curvature.T - 1)
    return step / np.maximum(1, np.maximum(abs(step), abs(step.T)) / 0.3)


def _map_sources(function: Callable[[slice], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Join the results for groups of sources that fit in the cache, computed on all cores."""
    size = max(1, CACHED_VALUES // shape[1])
    groups = [slice(first, first + size) for first in range(0, shape[0], size)]
    return np.concatenate(map_in_threads(function, groups) if groups[1:] else [function(groups[0])])


def refine(
    unmixing: np.ndarray,
    series: np.ndarray,
    targets: Segments,
    moments: LaggedMoments,
    max_iter: int,
    tol: float,
    floor: float,
) -> Separation:
    """Quasi-Newton steps on the likelihood of sources with their own spectra, scales and tails."""
    d, rows, reach = len(series), targets.rows(), int(moments.lags.max())
    n = len(rows)
    ages = targets.ages()
    is_target = targets.flags(series.shape[1])
    taps = np.zeros((d, reach + 1), dtype=np.float32)
    series = series.astype(np.float32, order="C")

    precision, squares = np.empty((2, d, n), np.float32)
    pulled = np.empty_like(series)

    def predict_errors(sources: np.ndarray, group: slice) -> np.ndarray:
        errors = _filter(sources[group], taps[group], moments.lags).take(rows, axis=1)
        return errors - errors.mean(axis=1, keepdims=True)

    def fit_densities(sources: np.ndarray, group: slice) -> np.ndarray:
        """Also fills the group's rows of `precision`, `squares` and `pulled`."""
        raw = predict_errors(sources, group)
        precision[group], squares[group] = 1 / _estimate_local_scales(raw, ages), raw * raw
        errors = raw * precision[group]
        damping = 2 / (2 + errors * errors)
        a, b, slope = _fit_score_functions(errors, damping)
        scores, known = np.zeros_like(series[group]), errors * (a + b * damping) * precision[group]
        for row, values in zip(scores, known, strict=True):  # far quicker than one 2-D assignment
            row[is_target] = values - values.mean()
        pulled[group] = _filter(scores, taps[group, ::-1], reach - moments.lags[::-1])[:, reach:]
        return np.c_[a, b, slope, _dot(errors, errors) / n, _loss(errors, a, b)]

    def compute_losses(sources: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _map_sources(
            lambda k: _loss(predict_errors(sources, k) * precision[k], a[k], b[k]), series.shape
        )

    pace, previous = 1.0, np.zeros((d, d))
    for iteration in range(1, max_iter + 1):
        taps[:, moments.lags], variances, noise = fit_prediction_filters(unmixing, moments, floor)
        assumed = np.maximum(noise / variances.diagonal(), DECORRELATION_WEIGHT)[:, None]
        unmixing = unmixing / np.sqrt(variances.diagonal())[:, None]
        variances = variances / variances.diagonal()
        sources = unmixing.astype(np.float32) @ series
        densities = _map_sources(partial(fit_densities, sources), series.shape)
        a, b, slope, mean_square, losses = np.hsplit(densities, 5)
        overlap = unmixing @ unmixing.T
        overlap /= overlap.diagonal()[:, None]
        gradient = ((1 - assumed) * (pulled @ sources.T) / n + assumed * overlap) * (1 - np.eye(d))

        sharpness = slope * (precision**2 @ squares.T) / n / np.maximum(1 - assumed.T, 1e-6)
        # The noise's part damps the steps. Gaussian outputs have so little curvature that even a
        # small part would stall them.
        gaussian = slope * mean_square < 1.01
        damped = np.where(gaussian & (assumed < MOSTLY_SIGNAL), 1 - assumed, 1)
        curvature = (damped * (1 - assumed) * sharpness + assumed) * variances
        step = _compute_newton_step(gradient, curvature, n)
        # The curvature assumes independence. Where that fails, steps overshoot and turn back.
        pace *= 0.5 if np.sum(step * previous) < -0.7 * np.sum(previous**2) else 1
        previous = step = pace * step
        # Stop at steps that are tiny, or far smaller than their own sampling error.
        if np.mean(step**2) < tol**2 or n * np.sum(step * gradient) < 0.01 * d * d:
            return Separation(unmixing - step @ unmixing, iteration, True)

        if abs(step).max() < SAFE_STEP:
            unmixing -= step @ unmixing
            continue
        before = np.vdot(losses, 1 - assumed)
        for _ in range(8):
            update = np.eye(d) - step
            after = compute_losses(update.astype(np.float32) @ sources, a, b)
            growth = ((update @ unmixing) ** 2).sum(axis=1) / (unmixing**2).sum(axis=1) - 1
            after = after @ (1 - assumed[:, 0]) + growth @ assumed[:, 0] / 2
            if after - np.linalg.slogdet(update)[1] < before:
                break
            step = step / 2
        else:
            return Separation(unmixing, iteration, True)
        unmixing = update @ unmixing
    return Separation(unmixing, max_iter, False)
