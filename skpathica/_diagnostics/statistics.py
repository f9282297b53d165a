"""Diagnostic statistics that need no refit: dependence, autocorrelation and identifiability."""

from typing import NamedTuple

import numpy as np

from .._dependence.contrast import correlate_at_lags, correlate_terms, make_segment_trend
from .._dependence.coupling import read_lagged
from .._dependence.surrogates import make_surrogate
from .._dependence.terms import soft_clip
from .._input.paths import Paths
from .._input.segments import Segments
from .._linear.model import LinearModel
from .._model import SeparationModel
from .._preprocessing.recordings import prepare_like
from .._preprocessing.whitening import Whitening
from .._statistics import (
    MIN_EFFECTIVE_SAMPLE_SIZE,
    bound_noise_variance,
    compute_lagged_sums,
    compute_normal_scores,
    estimate_entropy,
    estimate_noise_fraction,
    is_approximately_gaussian,
    make_random_features,
    subtract_null_correlation,
)
from .change import MixingChange, find_mixing_change

N_POINTS = 2**16
N_WINDOWS = 2**13
N_PERTURBED = 512
MIN_WINDOWS = 32
N_FEATURES = 128  # random functions of the components, to tell a curve from another source
NOISE_STD = 0.2  # added noise, which drowns leaks too small to matter
NULL_MARGIN = 1.25  # one shift gives only a typical value
MAX_LAG = 64  # over which spectra are compared


class DiagnosticStatistics(NamedTuple):
    """Each array has the components on its first axis."""

    is_linear: bool
    is_linear_estimator: bool
    dependence: np.ndarray  # (d, d), above the null distribution
    leak: np.ndarray  # (d, d): how far another's terms predict one's value and increment
    kurtosis: np.ndarray
    is_gaussian: np.ndarray  # approximately
    autocorrelation: np.ndarray  # at one lag
    exposure: np.ndarray  # the variance of signals that the model leaves out, over its own
    curvature: np.ndarray  # (d, d): how far the values predict a pair's joint increments
    n_stretches: np.ndarray  # the effective sample size
    has_temporal_dependence: np.ndarray
    noise: np.ndarray  # the fraction of each one's variance that is white noise on a slow signal
    change: MixingChange
    lagged: np.ndarray  # (d, d): the correlation of a pair's innovations, one sample apart
    angle: np.ndarray  # (d, d): the standard error of a Gaussian pair's rotation; else 0


def compute_statistics(
    model: SeparationModel, paths: Paths, rng: np.random.RandomState
) -> DiagnosticStatistics | None:
    """None if the data are too short to show anything."""
    sources, others, segments, fraction, lag = _read(model, paths)
    if segments.followed_by(3).n_points < MIN_WINDOWS:
        return None
    d, is_gaussian = len(sources), is_approximately_gaussian(sources, 0.04)
    kurtosis = np.mean(np.square(_standardize(sources) ** 2), axis=1)
    # A nonlinear fit leaves each source's monotone map open.
    series, runs = model.extract_independent(sources, segments)
    sources, series = (
        _standardize(x if model.is_linear else compute_normal_scores(x)) for x in (sources, series)
    )
    observed, null = (
        _measure_dependence(x, runs) for x in (series, make_surrogate(series, runs, rng))
    )
    leak = np.maximum(observed[1] - NULL_MARGIN * null[1], 0)
    innovations = _compute_innovations(series, runs)
    autocorrelation = _compute_autocorrelations(
        np.r_[sources, _standardize(abs(sources))], segments
    )
    effective_size = segments.n_points / np.maximum(
        2 * np.sum(autocorrelation[:d] ** 2, axis=1) - 1, 1
    )
    n_pairs = segments.followed_by(1).n_points
    return DiagnosticStatistics(
        model.is_linear,
        isinstance(model, LinearModel),
        subtract_null_correlation(observed[0], NULL_MARGIN * null[0]).max(axis=0),
        np.minimum(leak, _bound_leak(innovations[0])),
        kurtosis,
        is_gaussian,
        autocorrelation[:d, 1],
        _estimate_exposure(sources, others, segments),
        _estimate_curvature(sources, segments),
        effective_size / fraction,
        (abs(autocorrelation[:, 1:4]) > 0.02 + 4 / np.sqrt(n_pairs))
        .reshape(2, d, -1)
        .any(axis=(0, 2)),
        np.minimum.reduce(
            [
                estimate_noise_fraction(autocorrelation[:d, 1:4].T),
                bound_noise_variance(sources, segments) / 2,  # an increment holds the noise twice
                _bound_sensor_noise(model, paths),
            ]
        ),
        find_mixing_change(model, paths, lag),
        _correlate_lagged_innovations(*innovations),
        _estimate_angle_errors(sources, segments, fraction),
    )


def _read(
    model: SeparationModel, paths: Paths
) -> tuple[np.ndarray, np.ndarray, Segments, float, int]:
    """A sample of the components and, if some are left out, of the principal components.

    Also its segments, the fraction of the increments that it holds, and its lag in input rows.
    """
    whitening, factors, _, lag = model.preprocessor
    d, n_extra = len(whitening.matrix), 0
    if factors:
        _, extra, inverse = factors.projection
        matrices = np.r_[whitening.matrix, extra], np.c_[whitening.inverse, inverse]
        whitening, n_extra = Whitening(whitening.mean, *matrices), len(extra)
    data = prepare_like(paths, factors, whitening, lag, n_extra)
    # Samples closer than the lag are nearly copies, so only one phase of the lag is read.
    blocks = data.segments.thin(N_POINTS * data.lag, 8192 * data.lag)
    increments = Segments(blocks.starts, -(-blocks.lengths // data.lag))
    points, fraction = (
        data.read(increments.rows(data.lag)),
        blocks.n_points / data.segments.n_points,
    )
    sources = model.unmix_whitened(points[:, :d]).T
    lag = data.lag * data.spacing
    return sources, points[:, d:].T, Segments.packed(increments.lengths), fraction, lag


def _standardize(signals: np.ndarray) -> np.ndarray:
    signals = signals - signals.mean(axis=1, keepdims=True)
    return signals / (signals.std(axis=1, keepdims=True) + 1e-300)


def _estimate_exposure(sources: np.ndarray, others: np.ndarray, segments: Segments) -> np.ndarray:
    """A source without a component leaves autocorrelation that the components do not explain."""
    if not len(others):
        return np.zeros(len(sources))
    d, n = sources.shape
    features = make_random_features(sources, min(N_FEATURES, n // 20))
    some = segments.sample(N_WINDOWS)
    x, y = features[:, some], others[:, some]
    errors = others - np.linalg.solve(x @ x.T + 1e-3 * np.eye(len(x)), x @ y.T).T @ features
    rows = segments.followed_by(1).sample(4 * N_WINDOWS)
    lagged = errors[:, rows] @ errors[:, rows + 1].T / len(rows)
    left = np.linalg.eigvalsh(lagged + lagged.T)[-1] / 2
    gains = np.linalg.pinv(np.linalg.lstsq(x[:d].T, (y - y.mean(axis=1, keepdims=True)).T)[0])
    return left * np.sum(gains**2, axis=0)


def _measure_dependence(series: np.ndarray, segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's largest canonical correlation at each lag, and the leak between them.

    A leak changes a component's conditional mean. A shared variance, as in an EEG, does not.
    """
    blocks = np.array(list(correlate_at_lags(series, segments, noise_std=NOISE_STD)))
    correlations = np.sqrt(abs(np.linalg.eigvalsh(blocks @ blocks.mT)[..., -1]))
    return correlations, np.sum(blocks[:, :, :, :2] ** 2, axis=(3, 4)).mean(axis=0)


def _bound_leak(innovations: np.ndarray) -> np.ndarray:
    """Independent innovations rule a leak out, as far as one of the two is not Gaussian."""
    clipped = soft_clip(innovations)
    terms = np.stack([clipped, clipped**2, clipped**2 * clipped], axis=1)
    contrast = np.sum(correlate_terms(terms - terms.mean(axis=2, keepdims=True)) ** 2, axis=(2, 3))
    negentropy = -estimate_entropy(_standardize(innovations))
    return 2 * contrast + 0.2 / (1 + 50 * np.maximum.outer(negentropy, negentropy)) ** 2


def _bound_sensor_noise(model: SeparationModel, paths: Paths) -> np.ndarray:
    """A rough source mimics noise. Redundant channels show how much of it there can be."""
    factors, d = model.preprocessor.factors, model.n_components
    if not factors or len(factors.noise) < 2 * d:
        return np.ones(d)
    rows = factors.fill(paths.rows[paths.recordings.sample(N_PERTURBED)].astype(float))
    if len(rows := rows[np.isfinite(rows).all(axis=1)]) < MIN_WINDOWS:
        return np.ones(d)
    noise = factors.noise * np.random.default_rng(0).standard_normal(rows.shape)
    clean, noisy = model.unmix(rows), model.unmix(rows + noise)
    return 2 * (noisy - clean).var(axis=0) / (clean.var(axis=0) + 1e-300)


def _compute_autocorrelations(signals: np.ndarray, segments: Segments) -> np.ndarray:
    """Of standardised rows, from lag 0 until those of slow signals have faded, and then 0."""
    max_lag = max(4, min(segments.typical_length() // 4, segments.n_points // 8))
    counted = np.r_[signals, np.ones_like(signals[:1])].astype(np.float32)
    sums = compute_lagged_sums(counted, segments.lengths, max_lag)
    autocorrelation = sums[:-1] / np.maximum(sums[-1], 1)
    # Past the first clear fall to zero there is only noise, or the echoes of a rhythm.
    return np.where(
        (np.cumsum(autocorrelation < 0.05, axis=1) == 0) | (np.arange(max_lag) < 4),
        autocorrelation,
        0,
    )


def _compute_innovations(series: np.ndarray, segments: Segments) -> np.ndarray:
    """A sample of each row's prediction errors, and of those one lag earlier."""
    windows, errors = read_lagged(series, segments, 3).swapaxes(0, 1), []
    windows = windows[..., :: 1 + windows.shape[2] // N_WINDOWS // 2]
    # Without noise, the faintest leak would be all the innovation of a sine or a ramp.
    for window in windows + np.random.default_rng(0).normal(0, NOISE_STD / 4, windows.shape):
        taps = _fit_filter(np.cov(window[:3]) + 1e-9 * np.eye(3))
        errors.append([taps @ window[:3], taps @ window[1:]])
    return np.swapaxes(errors, 0, 1)


def _correlate_lagged_innovations(now: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """A channel that lags leaks one source's past into another component."""
    now, earlier = _standardize(soft_clip(now)), _standardize(soft_clip(earlier))
    correlations = abs(now @ earlier.T) / now.shape[1] * (1 - np.eye(len(now)))
    return np.maximum(correlations, correlations.T)


def _estimate_curvature(sources: np.ndarray, segments: Segments) -> np.ndarray:
    """A matrix mixes increments alike everywhere. A curved map does not."""
    rows = segments.followed_by(1).sample(N_WINDOWS)
    values = soft_clip(sources[:, rows] + sources[:, rows + 1])
    signs = np.sign(_standardize(sources[:, rows + 1] - sources[:, rows])).astype(np.float32)
    terms = np.r_[values, values**2]
    axes = np.linalg.qr((terms - terms.mean(axis=1, keepdims=True)).T)[0].astype(np.float32)
    explained = np.array([np.sum((sign * signs @ axes) ** 2, axis=1) for sign in signs])
    return np.sqrt(np.maximum(explained - 2 * len(terms), 0) / len(rows))


def _estimate_angle_errors(sources: np.ndarray, segments: Segments, fraction: float) -> np.ndarray:
    """Only their spectra tell Gaussian sources apart, and the Cramér-Rao bound says how well."""
    d, max_lag = len(sources), int(np.clip(segments.typical_length() // 4, 1, MAX_LAG))
    rows = segments.followed_by(max_lag).rows() + max_lag
    # Means over ever longer segments of the past predict as well as all its samples would.
    edges = np.unique(np.minimum(np.r_[0, 2 ** np.arange(7)], max_lag))
    moments, gaussian = [], []
    for source in sources:
        totals = np.r_[0, source.cumsum()]
        table = np.r_[[source[rows]], -np.diff(totals[rows - edges[:, None]], axis=0)]
        moments.append(np.cov(table) + 1e-9 * np.eye(len(table)))
        errors = _fit_filter(moments[-1]) @ table
        # A small sample does not fix the monotone map either, so the increments' scale varies.
        slack = 0.04 * (len(rows) * errors.var() / 2 < MIN_EFFECTIVE_SAMPLE_SIZE)
        gaussian.append(
            is_approximately_gaussian(errors[None], slack)[0]
            or _is_gaussian(errors, make_segment_trend(segments, rows))
        )
    taps = np.array([_fit_filter(moment) for moment in moments])
    left = np.einsum("ia,jab,ib->ij", taps, moments, taps)  # by filter i, of source j
    ratios = left / left.diagonal()
    null_level = len(edges) + 2 * np.sqrt(2 * len(edges))
    information = (len(rows) * (ratios * ratios.T - 1) - 4 * null_level) / fraction
    both = np.outer(gaussian, gaussian) & ~np.eye(d, dtype=bool)
    return np.where(both, 1 / np.sqrt(np.maximum(information, 1)), 0)


def _fit_filter(moments: np.ndarray) -> np.ndarray:
    return np.r_[1, -np.linalg.solve(moments[1:, 1:], moments[1:, 0])]


def _is_gaussian(errors: np.ndarray, trend: np.ndarray) -> bool:
    """Whether innovations have a Gaussian's shape, and a size that does not drift."""
    n, sizes = len(errors), _standardize(abs(errors - errors.mean())[None])[0]
    blocks = sizes[: n - n % MAX_LAG].reshape(-1, MAX_LAG).sum(axis=1) ** 2 / MAX_LAG
    is_heteroscedastic = blocks.sum() > 1.2 * len(blocks) + 6 * np.sqrt(len(blocks))
    steady = not is_heteroscedastic and np.sum((trend @ sizes) ** 2) < 20 + n / 500
    return bool(steady and is_approximately_gaussian(errors[None], 0.005 + 0.8 / np.sqrt(n))[0])
