"""Whether channels have white noise, where no redundant channel shows it."""

import numpy as np

from .._statistics import compute_correlations
from .recordings import Recordings

MAX_NOISE_FRACTION = 0.15  # of a squared increment


def has_sensor_noise(data: Recordings) -> bool:
    """Whether white noise is much of the increments of slow signals, in some direction.

    Their variogram grows smoothly with the lag, so what is left at lag 0 is noise.
    """
    rows = data.segments.followed_by(3 * data.lag).sample(2**15)
    if len(rows) < 2**11:
        return False
    increments = [data.read(rows + k * data.lag) - data.read(rows) for k in (1, 2, 3)]
    first, second, third = (x.T @ x / (2 * len(rows)) for x in increments)
    variances, axes = np.linalg.eigh(noise := 3 * first - 3 * second + third)
    semivariance = axes[:, -1] @ first @ axes[:, -1]
    is_noisy = MAX_NOISE_FRACTION * semivariance < variances[-1] and semivariance < 0.25
    # Rough sources leave some too, but theirs is correlated across channels as they are.
    loadings = data.whitening.inverse
    loadings = loadings / (abs(loadings).max(axis=1, keepdims=True) + 1e-300)
    own, shared = (compute_correlations(loadings @ c @ loadings.T) for c in (noise, first - noise))
    return bool(is_noisy and np.linalg.norm(own) < 0.7 * np.linalg.norm(shared))
