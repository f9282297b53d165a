"""A Gaussian model of the channels at one moment: a few factors, and each sensor's own noise.

It gives a missing measurement from the rest of its row. A neighbour in time would do that too, but
would leak time into the row, and a demixer would learn the leak.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._statistics import compute_principal_axes
from .clusters import BLOCK_VALUES, Clusters, fit_clusters
from .whitening import Whitening

N_FACTORS = 48
MAX_POSTERIOR_VARIANCE = 0.3  # of a component of unit variance, given an incomplete row
MIN_ROWS = 32  # fewer say too little about the channels to fill any gap
N_ROUNDS = 8
ROUNDING = 1e-5  # of the largest standard deviation: a factor below this is empty
EXACT_UP_TO = 256  # channels; beyond that the principal axes are found by random projection
HELD_OUT_PERIOD = 67  # a prime over the channel count, so that each channel has its turn
MAX_CLUSTERED_FEATURES = 64  # with more, the factors already impute well


class Factors(NamedTuple):
    """In units of `noise`, channels have these principal axes, and `rest` in other directions."""

    mean: np.ndarray
    noise: np.ndarray
    axes: np.ndarray  # (n_features, n_factors)
    deviations: np.ndarray
    rest: float
    n_needed: int  # how many of the factors a row must determine
    max_posterior_variance: float = MAX_POSTERIOR_VARIANCE
    clusters: Clusters | None = None  # in units of `noise`; they refine the imputed values

    @property
    def channel_deviations(self) -> np.ndarray:
        return self.noise * np.sqrt(
            self.axes**2 @ (self.deviations**2 - self.rest**2) + self.rest**2
        )

    @property
    def projection(self) -> Whitening:
        """The map to the principal components, in which the noise is about even."""
        axes = self.axes[:, : max(1, np.sum(self.deviations > 2 * ROUNDING * self.deviations[0]))]
        return Whitening(self.mean, axes.T / self.noise, axes * self.noise[:, None])

    def fill(self, rows: np.ndarray) -> np.ndarray:
        """Put in each missing measurement's expected value, unless its row says too little."""
        missing = np.isnan(rows)
        if not missing.any():
            return rows
        values, posterior_variance = self._expected((rows - self.mean) / self.noise)
        missing &= (posterior_variance < self.max_posterior_variance)[:, None] & ~missing.all(
            axis=1, keepdims=True
        )
        if self.clusters and (is_imputed := missing.any(axis=1)).any():
            values[is_imputed] = self.clusters.impute(values[is_imputed], missing[is_imputed])
        return np.where(missing, values * self.noise + self.mean, rows)

    def _root(self) -> np.ndarray:
        """`V`, where the inverse of the covariance is ``(I - V @ V.T) / rest**2``."""
        return self.axes * np.sqrt(np.maximum(1 - (self.rest / self.deviations) ** 2, 0))

    def _expected(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standardised samples with their gaps filled, and the variance that those leave open."""
        missing, root = np.isnan(points), self._root()
        points, posterior_variance = np.where(missing, 0, points), np.zeros(len(points))
        needed = (self.axes * self.rest / self.deviations)[:, : self.n_needed]
        seen, counts, k = points @ root, missing.sum(axis=1), root.shape[1]
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, -(-len(alike) * count * k // BLOCK_VALUES)):
                gaps = np.nonzero(missing[rows])[1].reshape(len(rows), count)
                v = root[gaps]
                sides = np.concatenate([v @ seen[rows, :, None], needed[gaps]], axis=2)
                if count <= k:
                    solved = np.linalg.solve(np.eye(count) - v @ v.mT, sides)
                else:  # the same by Woodbury's identity, with smaller matrices
                    solved = sides + v @ np.linalg.solve(np.eye(k) - v.mT @ v, v.mT @ sides)
                points[rows[:, None], gaps] = solved[..., 0]
                posterior_variance[rows] = np.linalg.norm(
                    sides[..., 1:].mT @ solved[..., 1:], axis=(1, 2)
                )
        return points, posterior_variance


def get_factor_sample_size(n_features: int) -> int:
    return int(np.clip(2**24 // n_features, 2048, 8192))


def fit_factors(sample: np.ndarray, n_factors: int) -> Factors:
    """Fit to rows that may have NaN. At first, a row must determine all factors above rounding."""
    n_features, n_gaps = sample.shape[1], np.isnan(sample).sum(axis=1)
    enough = np.sum(n_gaps == 0) > max(len(sample) / 10, min(10 * n_features, len(sample) / 2))
    points, origin, unit = _winsorize(sample[n_gaps < (1 if enough else n_features)])
    missing, rng = np.isnan(points), np.random.default_rng(0)
    k = max(1, min(n_factors, n_features - 1, len(points) - 2))
    filled = np.where(missing, 0, points) if missing.any() else points
    factors = _principal(filled, np.maximum(filled.std(axis=0), 1e-3), k)
    # Stochastic EM: fill the gaps with draws, because expected values would have too little noise.
    for _ in range(N_ROUNDS if missing.any() else 0):
        draws = rng.standard_normal((len(points), k)) @ (factors._root() * factors.deviations).T
        draws += factors.rest * rng.standard_normal(points.shape)
        residuals = (points - factors.mean) / factors.noise - draws
        draws += factors._replace(n_needed=0)._expected(residuals)[0]  # no variance is needed
        filled = draws * factors.noise + factors.mean
        factors = _principal(filled, _noise(filled, factors), k)
    if not missing.any():
        factors = _principal(filled, _noise(filled, factors), k)
    if len(points) < MIN_ROWS:
        factors = factors._replace(max_posterior_variance=0)
    return factors._replace(mean=origin + unit * factors.mean, noise=unit * factors.noise)


def add_clusters(factors: Factors, sample: np.ndarray) -> Factors:
    """Add a model for each cluster of rows, if that predicts held-out measurements better."""
    if sample.shape[1] > MAX_CLUSTERED_FEATURES:
        return factors
    is_held_out = np.arange(sample.size).reshape(sample.shape) % HELD_OUT_PERIOD == 0
    masked = np.where(is_held_out, np.nan, sample)
    actual, linear = ((x - factors.mean) / factors.noise for x in (sample, factors.fill(masked)))
    # Artifacts would take clusters of their own, and dominate the covariances of the others.
    is_usual = (abs(linear) < 10 * factors.channel_deviations / factors.noise).all(axis=1)
    if is_usual.sum() < N_FACTORS * MIN_ROWS:
        return factors
    actual, linear, is_missing = actual[is_usual], linear[is_usual], np.isnan(masked[is_usual])
    clusters = fit_clusters(linear, is_missing, factors.rest)
    errors = [np.nansum(abs(x - actual)) for x in (clusters.impute(linear, is_missing), linear)]
    return factors._replace(clusters=clusters) if errors[0] < 0.9 * errors[1] else factors


def _winsorize(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Robustly standardised rows, with their origin and unit. Wild rows keep their direction."""
    few = sample[:: len(sample) // 256 + 1].astype(float)
    ordered, n_measured = np.sort(few, axis=0), np.sum(~np.isnan(few), axis=0)
    # `np.nanmedian` would warn of a channel that has no measurement among so few rows.
    middle = np.take_along_axis(ordered, np.array([(n_measured - 1) // 2, n_measured // 2]), 0)
    origin = np.nan_to_num(middle.mean(axis=0))
    unit = np.sort(np.nan_to_num(abs(few - origin)), axis=0)[len(few) * 49 // 50]
    points = sample - origin
    unit[unit == 0] = np.nan_to_num(abs(points[:, unit == 0])).max(axis=0, initial=0)
    unit[unit == 0] = 1
    points /= unit
    points /= np.maximum(np.fmax(np.nanmax(points, axis=1), -np.nanmin(points, axis=1)) / 10, 1)[
        :, None
    ]
    return points, origin, unit


def _principal(points: np.ndarray, noise: np.ndarray, k: int) -> Factors:
    mean, (n, n_features) = points.mean(axis=0), points.shape
    points = points - mean
    points /= noise
    if n_features <= EXACT_UP_TO:
        deviations, axes = compute_principal_axes(points.T @ points / n)
        deviations, axes = deviations[:k], axes[:, :k]
    else:
        _, singular, axes = randomized_svd(points, k, n_iter=2, random_state=0)
        deviations, axes = singular / np.sqrt(n), axes.T
    left = (np.vdot(points, points) / n - np.sum(deviations**2)) / max(1, n_features - k)
    least = ROUNDING * deviations[0] + 1e-12
    rest, rank = max(np.sqrt(abs(left)), least), int(np.sum(deviations > 2 * least))
    n_needed = n_features if rest > 2 * least else max(rank, 1)
    return Factors(mean, noise, axes, np.maximum(deviations, rest), float(rest), n_needed)


def _noise(points: np.ndarray, factors: Factors) -> np.ndarray:
    """What the other channels fail to predict of each, with a floor for those that have a copy."""
    root, squares = factors._root(), np.zeros(points.shape[1])
    for block in np.array_split(points, 1 + points.size // BLOCK_VALUES):
        standard = (block - factors.mean) / factors.noise
        squares += np.sum((standard - standard @ root @ root.T) ** 2, axis=0)
    spread = np.maximum(points.std(axis=0), 1e-3)
    shares = np.sqrt(squares / len(points)) / (1 - np.vecdot(root, root)) * factors.noise / spread
    return spread * shares.clip(max(np.median(shares) / 3, 1e-4), 1)
