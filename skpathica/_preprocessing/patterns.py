"""What each source looks like in the channels, and how much of their variance it explains."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .conventions import Unmixing
from .recordings import Recordings

N_POINTS = 2**13
DEGREE = 6  # of the polynomial in a source's rank that predicts the channels


class Patterns(NamedTuple):
    patterns: np.ndarray  # (n_features, n_components), in the input's units
    shares: np.ndarray  # of the input's total variance


def compute_variance_ratios(data: Recordings, mixing: np.ndarray) -> np.ndarray:
    """The fraction of the variance that removing each source, of unit variance, would take away."""
    unit = abs(mixing).max()
    return np.sum((mixing / unit) ** 2, axis=0) / _total_variance(data, unit)


def compute_average_patterns(data: Recordings, unmix: Unmixing) -> Patterns:
    """The channels' least-squares slopes on the sources, and what each source alone predicts."""
    channels = data.channels(data.usable.sample(N_POINTS))
    sources = np.nan_to_num(unmix(channels))
    sources, channels = sources - sources.mean(axis=0), channels - channels.mean(axis=0)

    def in_input(slopes: np.ndarray) -> np.ndarray:
        return data.reduction.inverse @ slopes.T if data.reduction else slopes.T

    patterns = in_input(np.linalg.lstsq(sources, channels)[0])
    unit, explained = abs(patterns).max(), []
    for source in sources.T:
        ranks = 2 * stats.rankdata(source) / len(source) - 1
        terms = np.c_[source, np.vander(ranks, DEGREE + 1)]
        axes, sizes, _ = np.linalg.svd(terms, full_matrices=False)
        axes = axes[:, sizes > 1e-8 * sizes[0]]
        explained.append(np.sum((in_input(axes.T @ channels) / unit) ** 2) / len(source))
    return Patterns(patterns, np.array(explained) / _total_variance(data, unit))


def _total_variance(data: Recordings, unit: float) -> float:
    """In multiples of `unit` squared, so that no choice of units overflows."""
    if data.reduction and data.factors:
        return float(np.sum((data.factors.channel_deviations / unit) ** 2))
    return float(np.sum((data.channels(data.usable.sample(4 * N_POINTS)) / unit).var(axis=0)))
