"""How many signals the channels share. A sensor's own noise is in none, whatever its spectrum."""

from typing import Any

import numpy as np
from sklearn.preprocessing import scale
from sklearn.utils.extmath import randomized_svd

from .._input.paths import Paths
from .factors import get_factor_sample_size

N_SPLITS = 3
MAX_AXES = 48  # of each half
NULL_MARGIN = 2  # one shift gives only a typical value
MIN_LAST_CORRELATION = 0.5


def count_shared_signals(paths: Paths) -> int | None:
    """The directions in which half of the channels predict the others.

    None if the halves may hide more. Slow signals widen the null distribution of the values, so
    the increments are read too.
    """
    n_rows, starts = get_factor_sample_size(paths.rows.shape[1]), paths.recordings.followed_by(1)
    values = paths.rows[rows := starts.sample(n_rows)].astype(float)
    if not 0 < (n_shared := _count_correlations(values, 0)) < np.inf:
        return None
    n_shared = _count_correlations(paths.rows[rows + 1] - values, n_shared)
    return n_shared if n_shared < np.inf else None


def _count_correlations(rows: np.ndarray, n_known: int) -> Any:
    """The most over several splits and `n_known`, or infinity if they may fill a half."""
    rows = rows[:, np.fmax.reduce(rows, initial=-np.inf) > np.fmin.reduce(rows, initial=np.inf)]
    if min(rows.shape) < 4:
        return np.inf
    rows, rng, counts = np.nan_to_num(scale(rows)), np.random.default_rng(0), [n_known]
    for _ in range(N_SPLITS):
        halves = np.array_split(rng.permutation(rows.shape[1]), 2)
        first, second = (_find_axes(rows[:, half]) for half in halves)
        shifted = np.roll(second, len(rows) // 3, axis=0)
        correlations, null = (np.linalg.svdvals(first.T @ x) for x in (second, shifted))
        # Periodic sources stay correlated under a shift, and then the count is 0.
        counts.append(n := int(np.sum(correlations > NULL_MARGIN * null[0])))
        # With as many sources as channels, the correlations fall gradually to 0.
        is_gradual = 2 * n > len(correlations) and correlations[n - 1] < MIN_LAST_CORRELATION
        if n > n_known and (n == len(correlations) or is_gradual):
            return np.inf
    return max(counts)


def _find_axes(rows: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span the leading principal components."""
    axes, sizes, _ = randomized_svd(rows, MAX_AXES, n_iter=1, random_state=0)
    return axes[:, sizes > 1e-6 * sizes[0]]
