"""Circular-shift surrogates, which keep each channel's dynamics and break any dependence."""

from collections.abc import Iterable

import numpy as np

from .._input.segments import Segments


def shift_channels(channels: Iterable[np.ndarray], shifts: Iterable, axis: int = -1) -> np.ndarray:
    """Roll each channel along its own `axis`, by its own number of samples."""
    return np.array([np.roll(x, int(k), axis) for x, k in zip(channels, shifts, strict=True)])


def make_surrogate(
    series: np.ndarray, segments: Segments, rng: np.random.RandomState
) -> np.ndarray:
    """Shift the rows of `series` so that no two stay near their original alignment."""
    fractions = (np.arange(len(series)) + rng.uniform(0, 0.5, len(series))) / len(series)
    shifts = (fractions * segments.n_points).astype(int)
    if len(segments.starts) > 4 * len(series):  # by whole paths, which need not be stationary
        shifts = segments.around(shifts).starts
    return shift_channels(series, -shifts)
