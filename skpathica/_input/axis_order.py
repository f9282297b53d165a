"""Recognising input that has time on its last axis, as MNE and many file formats have."""

import numpy as np
from scipy import stats

from .conversion import check_channel_count
from .paths import Paths

MIN_WIDE_CHANNELS = 64
MAX_TRANSPOSED_TIMES = 1024  # more than transposed data are likely to have channels
MAX_CHANNELS_PER_SAMPLE = 6
MAX_ROUGHNESS = 0.8  # of the last axis, where the order along the time axis is uninformative
SIGNIFICANCE = 1e-4


def check_time_series(paths: Paths) -> None:
    """Refuse input that no estimator can learn from because of its shape."""
    if paths.lengths.max() < 2:
        raise ValueError("Each recording has 1 sample. A time series needs at least 2.")
    check_axis_order(paths)
    check_channel_count(paths.rows.shape[1])


def check_axis_order(paths: Paths) -> None:
    """Refuse unnamed channels if there is positive evidence that the last axis is time."""
    if not paths.is_named and _is_transposed(paths):
        raise make_axis_order_error(
            paths, " If the order is right, pass DataFrames with named columns."
        )


def _is_transposed(paths: Paths) -> bool:
    """Compare the axes' von Neumann ratios, which are 1 where the order is exchangeable."""
    n_times, (n_rows, n_features) = paths.lengths.max(), paths.rows.shape
    min_features = n_times if len(paths.lengths) == 1 else n_times / 2
    if not (2 <= n_times <= MAX_TRANSPOSED_TIMES and n_features > max(min_features, 2)):
        return False
    rows = paths.recordings.followed_by(1).sample(512)
    starts, lengths = paths.recordings.around(rows)
    others = starts + (rows - starts + np.random.default_rng(0).integers(1, lengths)) % lengths
    values = np.ma.masked_invalid(paths.rows[[rows, rows + 1, others], :2048].astype(float))
    values -= values.mean(axis=(0, 1))
    values /= abs(values).mean(axis=(0, 1))  # which masks the constant channels
    adjacent, distant = (np.ma.mean((values[k] - values[0]) ** 2) for k in (1, 2))
    in_time = np.ma.filled(np.ma.divide(adjacent, distant), 1.0)
    squares = np.ma.mean(np.diff(values, axis=2) ** 2, axis=(0, 1))
    across = np.ma.compressed(squares / (2 * values.var(axis=2, ddof=1).mean()))
    # Far more channels than samples is evidence in itself, unless the time axis is autocorrelated.
    is_too_wide = n_features > max(MIN_WIDE_CHANNELS, MAX_CHANNELS_PER_SAMPLE * n_rows)
    if is_too_wide and (n_rows < MIN_WIDE_CHANNELS or in_time > MAX_ROUGHNESS):
        return True
    if len(across) < 2:
        return False
    upper_bound = across.mean() + stats.t.isf(SIGNIFICANCE, len(across) - 1) * stats.sem(across)
    # Among a few rows, neighbours can be alike by chance, so `in_time` gets an allowance too.
    return bool(upper_bound < MAX_ROUGHNESS * min(in_time + 0.6 / n_times, 1) ** 2)


def check_width(paths: Paths) -> None:
    """Refuse by shape alone, for sources, which never have so many channels."""
    if paths.rows.shape[1] > max(paths.lengths.max(), MIN_WIDE_CHANNELS):
        raise make_axis_order_error(paths)


def make_axis_order_error(paths: Paths, advice: str = "") -> ValueError:
    return ValueError(
        f"Got {paths.rows.shape[1]} channels of {paths.lengths.max()} time points, so the axis "
        "order looks wrong. Time must be the second-last axis and channels the last: pass X.T "
        "for (channels, time), or X.swapaxes(1, 2) for MNE's (epochs, channels, time)." + advice
    )
