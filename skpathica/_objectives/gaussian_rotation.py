"""The rotation of outputs with Gaussian increments, in closed form from the whole data.

Rotating such sources leaves their increments independent, and changes the likelihood only as far as
their decorrelation rates differ. So training settles at whichever angle is easiest to represent.
The right one makes the values uncorrelated as well as the increments.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from .._dependence.terms import make_trend_basis, remove_trend
from .._statistics import (
    MIN_EFFECTIVE_SAMPLE_SIZE,
    compute_whitening_matrix,
    is_approximately_gaussian,
    make_plane_rotation,
)
from .subsequences import Subsequences

GAUSSIAN_TOLERANCE = 0.025
N_SWEEPS = 4


def estimate_gaussian_rotation(
    demix: Callable[[np.ndarray], np.ndarray], sampler: Subsequences, n_sources: int
) -> np.ndarray | None:
    """A matrix that rotates the outputs with Gaussian increments, and leaves the others alone."""
    n_increments = sampler.starts.n_points / sampler.data.lag
    batch_size = int(np.clip(sampler.starts.n_points // 50, 64, 2**15 // n_sources))
    batches = sampler._replace(n_times=2, batch_size=batch_size).sample_evenly(shuffle=False)
    pairs = batches.values.transpose(3, 0, 2, 1).reshape(2, batches.elapsed.size // 2, -1)
    now, later = (demix(rows).T for rows in pairs)
    if not np.isfinite(now + later).all():
        return None
    trend = make_trend_basis(batches.elapsed[..., 0].ravel().astype(float))
    values, increments = remove_trend(now, trend), remove_trend(later - now, trend)
    chosen = np.flatnonzero(is_approximately_gaussian(increments, GAUSSIAN_TOLERANCE))
    if len(chosen) < 2:
        return None
    if np.linalg.eigvalsh(correlations := np.corrcoef(increments[chosen]))[0] < 0.1:
        return None
    rotation = compute_whitening_matrix(correlations) / increments[chosen].std(axis=1)
    covariance = np.cov(values[chosen])
    for pair in map(list, N_SWEEPS * list(combinations(range(len(chosen)), 2))):
        (a, b), (_, c) = rotation[pair] @ covariance @ rotation[pair].T
        # With unit increments, a value's variance is about its autocorrelation time.
        standard_error = np.sqrt(max(1, a + c) / n_increments)
        rates_differ = np.hypot(a - c, 2 * b) / (a + c) > 0.02 + 3 * standard_error
        is_correlated = 2 * abs(b) / (a + c) > standard_error / 2
        # In so small a sample no difference is significant, but nothing else favours any angle.
        if standard_error**-2 < MIN_EFFECTIVE_SAMPLE_SIZE or (rates_differ and is_correlated):
            angle = np.arctan2(2 * b * np.copysign(1, a - c), abs(a - c)) / 2
            rotation[pair] = make_plane_rotation(angle) @ rotation[pair]
    scales = np.sqrt(covariance.diagonal() / (rotation @ covariance @ rotation.T).diagonal())
    matrix = np.eye(n_sources)
    matrix[np.ix_(chosen, chosen)] = scales[:, None] * rotation
    return matrix
