"""Standardising the channels, finding their rank, and reducing them by PCA."""

from typing import NamedTuple

import numpy as np

from .._input.paths import Paths
from .._input.segments import Segments
from .._statistics import compute_principal_axes

SAMPLE_VALUES = 2**22
MAX_COMMON_ERROR = 0.02  # of a channel's standard deviation
SMOOTHEST = 0.005  # in mean squared steps over the variance, lest a noise-free channel outweigh all


class Whitening(NamedTuple):
    """An affine map to uncorrelated principal components of unit variance."""

    mean: np.ndarray
    matrix: np.ndarray  # (n_components, n_features)
    inverse: np.ndarray  # (n_features, n_components)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.matrix.T

    def after(self, first: Whitening | None) -> Whitening:
        """The one map that applies `first` and then this."""
        if first is None:
            return self
        mean = first.mean + first.inverse @ self.mean
        return Whitening(mean, self.matrix @ first.matrix, first.inverse @ self.inverse)


def make_identity(n_features: int) -> Whitening:
    return Whitening(np.zeros(n_features), np.eye(n_features), np.eye(n_features))


def get_sample_size(paths: Paths) -> int:
    """How many samples to hold in memory for statistics that more would barely change."""
    n_features = paths.rows.shape[1]
    return max(min(2**19, SAMPLE_VALUES // n_features), 64 * n_features)


def fit_whitening(paths: Paths, segments: Segments, n_components: int | None) -> Whitening:
    """Standardise the channels and keep their leading principal components."""
    sample = paths.rows[segments.sample(get_sample_size(paths))].astype(np.float64)
    if n_components is not None:
        # Standardising would give a trigger channel the weight of a sensor in the reduction.
        usual = np.median(sample[:: len(sample) // 256 + 1], axis=0)
        idle = (sample == usual).mean(axis=0) > 0.98
        if np.count_nonzero(~idle) >= n_components:
            sample[:, idle] = usual[idle]
    # Subtracting one row first leaves a flat channel at exactly zero.
    origin = sample[0].copy()
    sample -= origin
    grid = _find_binary_grid(sample[:: len(sample) // 256 + 1])
    mean = origin + sample.mean(axis=0)
    sample -= sample.mean(axis=0)
    peak = abs(sample).max(axis=0)
    if not peak.any():
        raise ValueError("All rows are equal: with no variance in any channel, there is no signal.")
    sample /= np.where(peak > 0, peak, 1)
    covariance = sample.T @ sample / len(sample)
    deviation = np.sqrt(np.where(peak > 0, covariance.diagonal(), 1))
    spread, axes = compute_principal_axes(covariance / np.outer(deviation, deviation))
    scale = np.where(peak > 0, peak * deviation, np.inf)

    # A direction counts if it rises above rounding, also where float64 data were once float32.
    rounding = np.finfo(paths.float_dtype).eps * np.linalg.norm(axes.T * (mean / scale), axis=1)
    # Offsets that were subtracted earlier still show in the grid that the values lie on.
    rounding = np.maximum(
        rounding, 2 * np.linalg.norm(axes.T * (grid / scale), axis=1).clip(1e-6, 5e-5)
    )
    # An average reference subtracts one rounded mean, whose error is common to all its channels.
    weights = axes.T * (scale.min() / scale)
    alignment = weights.sum(axis=1) ** 2 / (np.vecdot(weights, weights) + 1e-300) / len(mean)
    common_error = abs(axes.T @ (grid / scale)) * np.sqrt(len(mean))
    rounding = np.maximum(rounding, alignment**2 * np.minimum(common_error, MAX_COMMON_ERROR))
    kept = np.flatnonzero(spread > rounding)
    if not len(kept):
        raise ValueError("All rows are equal, up to rounding, so there is no signal.")
    if n_components is not None and n_components > len(kept):
        raise ValueError(
            f"n_components={n_components}, but the data have rank {len(kept)} (n_features="
            f"{len(mean)}, n_samples={segments.n_points}). Flat, duplicated or average-referenced "
            f"channels lower the rank. Ask for at most {len(kept)}, or leave n_components=None."
        )
    axes, spread = axes[:, kept], spread[kept]
    matrix, inverse = (axes / spread).T / scale, axes * spread * (peak * deviation)[:, None]
    if n_components in (None, len(kept)):
        return Whitening(mean, matrix, inverse)
    # The reduction weighs each channel by its signal over its noise, which its steps measure.
    pairs = segments.followed_by(1).sample(2**14)
    steps = (paths.rows[pairs + 1].astype(float) - paths.rows[pairs]) / scale
    weighted = axes * spread / np.sqrt(np.mean(steps**2, axis=0) + SMOOTHEST)[:, None]
    weighted = inverse if paths.even_noise else weighted
    leading = compute_principal_axes(weighted.T @ weighted)[1][:, :n_components]
    return Whitening(mean, leading.T @ matrix, inverse @ leading)


def _find_binary_grid(values: np.ndarray) -> np.ndarray:
    """For each column, the largest power of two that divides it all, or 0 if it is all zero."""
    fractions, exponents = np.frexp(values)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    lowest = np.ldexp(digits & -digits, exponents - 53)
    return np.nan_to_num(lowest.min(axis=0, where=lowest > 0, initial=np.inf), posinf=0)


def estimate_min_rank(paths: Paths, most: int) -> int:
    """A quick lower bound on the rank, from enough of the data to show if it exceeds `most`."""
    stride = max(1, paths.rows.shape[1] // (2 * most + 2))
    rows = paths.rows[paths.recordings.sample(min(paths.rows.shape[1], 2 * most) + 16), ::stride]
    steps = np.diff(rows[np.isfinite(rows).all(axis=1)].astype(np.float64), axis=0)
    steps /= abs(steps).max(axis=0, initial=1e-300)
    return max(1, int(np.linalg.matrix_rank(steps.T @ steps, rtol=1e-8, hermitian=True)))
