"""Sentinel values such as -9999, which a fit recognises and later calls treat as missing."""

from dataclasses import replace

import numpy as np

from .._input.paths import Paths
from .factors import get_factor_sample_size

MAX_SENTINELS = 8
MIN_RANGE = 32  # in quantisation steps, so that a high count is never a sentinel


def find_sentinels(paths: Paths, ignored_rows: np.ndarray) -> np.ndarray | None:
    """Repeated values in `ignored_rows` that are a channel's whole range away from any other.

    The result is (n_sentinels, n_features), with NaN where a channel could measure that value.
    """
    n_samples = get_factor_sample_size(paths.rows.shape[1])
    used_rows = np.setdiff1d(paths.recordings.sample(n_samples), ignored_rows)
    if not (len(ignored_rows) and len(used_rows)):
        return None
    used = np.sort(paths.rows[used_rows].astype(float), axis=0)
    low, high, spacings = np.fmin.reduce(used), np.fmax.reduce(used), np.diff(used, axis=0)
    resolution = spacings.min(axis=0, where=spacings > 0, initial=np.inf)
    margin = np.maximum(high - low, MIN_RANGE * resolution)

    def is_outside(values: np.ndarray) -> np.ndarray:
        return (values < low - margin) | (values > high + margin)

    ignored = paths.rows[ignored_rows[:: len(ignored_rows) // n_samples + 1]].astype(float)
    outside, found = is_outside(ignored), []
    for channel in np.flatnonzero(outside.any(axis=0)):
        column = ignored[outside[:, channel], channel]
        values, counts = np.unique(column, return_counts=True)
        # Quantised spikes coincide too, but no value stands out among its neighbours.
        ordered = np.sort(column)
        nearby = np.diff(ordered.searchsorted(values + margin[channel] * np.c_[[-1, 1]]), axis=0)
        found.append(column[np.isin(column, values[2 * counts >= nearby[0]])])
    values, counts = np.unique(np.concatenate([[], *found]), return_counts=True)
    values = values[counts > 1][np.argsort(-counts[counts > 1])[:MAX_SENTINELS], None]
    return np.where(is_outside(values), values, np.nan) if len(values) else None


def mask_sentinels(paths: Paths, sentinels: np.ndarray | None) -> Paths:
    """Replace the sentinels by NaN. The rows are copied only if they hold one."""
    rows = paths.rows
    for values in () if sentinels is None else sentinels:
        # A sentinel such as -999.9 differs between float32 and float64 data.
        with np.errstate(over="ignore"):
            is_sentinel = rows == values.astype(paths.float_dtype)[None]
            is_sentinel |= rows == values.astype(np.float32)[None]
        if is_sentinel.any():
            rows = np.where(is_sentinel, paths.float_dtype.type(np.nan), rows)
    return replace(paths, rows=rows)
