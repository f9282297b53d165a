"""Small statistical tools that several stages share."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import fft, special, stats
from sklearn.utils import check_random_state

from ._input.segments import Segments

MIN_EFFECTIVE_SAMPLE_SIZE = 400  # below it, independent sources are clearly correlated by chance


def as_random_state(random_state: Any) -> np.random.RandomState:
    """scikit-learn's `check_random_state`, which here also draws from a `Generator`."""
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return check_random_state(random_state)


def compute_principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard deviations, the largest first and none zero, and their axes as columns."""
    variances, axes = np.linalg.eigh(np.atleast_2d(covariance))
    return np.sqrt(np.maximum(variances, 1e-14 * variances[-1] + 1e-20))[::-1], axes[:, ::-1]


def compute_whitening_matrix(covariance: np.ndarray) -> np.ndarray:
    """The symmetric matrix that leaves uncorrelated signals of unit variance."""
    deviations, axes = compute_principal_axes(covariance)
    return axes / deviations @ axes.T


def compute_correlations(covariance: np.ndarray) -> np.ndarray:
    """The correlations between different signals, with a diagonal of zeros."""
    spread = np.sqrt(abs(covariance.diagonal())) + 1e-150
    return (covariance / np.outer(spread, spread)).clip(-1, 1) * (1 - np.eye(len(spread)))


def map_matrices(function: Callable, stack: jax.Array) -> Any:
    """Apply a JAX factorisation to one matrix at a time.

    Given a large stack, it would wait for the CPU's other threads. If those are waiting in the same
    way, as the other replica of a training run may be, none ever goes on.
    """
    return jax.lax.map(function, stack)


def compute_ridge_whitener(moments: Any, ridge: float) -> Any:
    """Whitening matrices for terms with these moments, each with a share `ridge` of noise added.

    Takes a stack of NumPy matrices, or one JAX matrix.
    """
    xp = moments.__array_namespace__()
    identity = xp.broadcast_to(xp.eye(moments.shape[-1], dtype=moments.dtype), moments.shape)
    root = xp.linalg.cholesky(moments + identity * (ridge * moments + 1e-12))
    if xp is np:
        return np.linalg.inv(root)
    return jax.scipy.linalg.solve_triangular(root, identity, lower=True)  # quicker than inv


def compute_normal_scores(signals: np.ndarray) -> np.ndarray:
    """Each row, through the monotone map that makes it standard normal."""
    return special.ndtri(stats.rankdata(signals, axis=1) / (signals.shape[1] + 1))


def subtract_null_correlation(correlation: np.ndarray, null_level: np.ndarray) -> np.ndarray:
    """A correlation whose square counts only the variance that chance leaves unexplained."""
    return np.sqrt(
        np.clip((correlation**2 - null_level**2) / np.maximum(1 - null_level**2, 1e-6), 0, 1)
    )


def find_nearest_orthogonal(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def estimate_effective_sample_size(values: np.ndarray, increments: np.ndarray) -> np.ndarray:
    """For rows that diffuse: the length over twice the autocorrelation time."""
    return increments.shape[1] * increments.var(axis=1) / values.var(axis=1) / 2


def compute_lagged_sums(signals: np.ndarray, lengths: np.ndarray, max_lag: int) -> np.ndarray:
    """For each row, the sum of its products at each lag below `max_lag`, within its blocks."""
    # Zeros between the blocks keep every lag within one of them.
    slots = Segments.packed(lengths + max_lag)
    spaced = np.zeros((len(signals), fft.next_fast_len(slots.n_points, True)), signals.dtype)
    spaced[:, Segments(slots.starts, lengths).rows()] = signals
    return fft.irfft(abs(fft.rfft(spaced)) ** 2, spaced.shape[1])[:, :max_lag]


def make_random_features(signals: np.ndarray, n: int) -> np.ndarray:
    """Standardised rows, `n` smooth functions of them and a constant, to regress on."""
    d, rng = len(signals), np.random.default_rng(0)
    hidden = rng.normal(0, 0.75 / np.sqrt(d), (n, d)) @ signals + rng.normal(size=(n, 1))
    return np.r_[signals, np.tanh(hidden, dtype=np.float32), np.ones_like(signals[:1])]


def estimate_noise_fraction(autocorrelation: np.ndarray) -> np.ndarray:
    """White noise's share in slow signals, from their autocorrelations at lags 1, 2 and 3.

    Without it, those would lead back to 1 at lag 0.
    """
    first, second, third = np.maximum(autocorrelation, 1e-6)
    slow = (first > 0.1) & (third > 0.5 * first)
    return np.where(slow, np.clip(1 - third * (first / second) ** 3, 0, 1), 0)


def bound_noise_variance(sources: np.ndarray, segments: Segments) -> np.ndarray:
    """Additive noise enters the increments at every value, so their least variance bounds it."""
    rows = segments.followed_by(1).sample(2**13)
    now, later = sources[:, rows], sources[:, rows + 1]
    increments = np.take_along_axis(later - now, (now + later).argsort(axis=1), axis=1)
    parts = np.array_split(increments, min(16, len(rows)), axis=1)
    return np.min([np.mean(part**2, axis=1) for part in parts], axis=0)


def estimate_entropy(signals: np.ndarray) -> np.ndarray:
    """Of each row, above a standard normal's, from one even and one odd moment."""
    std = signals.std(axis=-1, keepdims=True) + 1e-20
    scores = (signals - signals.mean(axis=-1, keepdims=True)) / std
    even = np.mean(np.logaddexp(scores, -scores), axis=-1) - np.log(2) - 0.37457
    odd = np.mean(scores * np.exp(-scores * scores / 2), axis=-1)
    return np.log(std[..., 0]) - 79.047 * even**2 - 7.4129 * odd**2


def make_plane_rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def is_approximately_gaussian(signals: np.ndarray, tolerance: float) -> np.ndarray:
    """Flag the rows whose mean size and skewness are near a Gaussian's.

    In `n` samples of a Gaussian, those have standard errors of 0.21 and 2.45 over ``sqrt(n)``.
    """
    scores = signals - signals.mean(axis=1, keepdims=True)
    scores /= scores.std(axis=1, keepdims=True) + 1e-300
    size, skewness = abs(scores).mean(axis=1), (scores * scores * scores).mean(axis=1)
    return (abs(size - np.sqrt(2 / np.pi)) < tolerance) & (abs(skewness) < 12 * tolerance)
