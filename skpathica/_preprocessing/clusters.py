"""A Gaussian model for each cluster of rows, which imputes missing values on a curved manifold."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq

MAX_CLUSTERS = 48
CLUSTER_SIZE = 320  # rows
N_ITERATIONS = 4
BLOCK_VALUES = 2**21


class Clusters(NamedTuple):
    means: np.ndarray  # (n_clusters, n_features)
    precisions: np.ndarray  # (n_clusters, n_features, n_features)

    def impute(self, points: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
        """Improve the estimates that `points` hold where `is_missing`."""
        points = points.copy()
        for _ in range(2):  # a better estimate may lie in another cluster
            labels = vq(points, self.means)[0]
            for k in np.unique(labels):
                rows = labels == k
                points[rows] = _condition(
                    points[rows], is_missing[rows], self.means[k], self.precisions[k]
                )[0]
        return points


def fit_clusters(points: np.ndarray, is_missing: np.ndarray, noise_std: float) -> Clusters:
    """Expectation-maximisation with hard assignments. `points` hold first estimates."""
    points, n_features = points.copy(), points.shape[1]
    distinct = np.unique(points, axis=0)
    n_clusters = np.clip(len(distinct) // CLUSTER_SIZE, 1, MAX_CLUSTERS)
    means = np.random.default_rng(0).choice(distinct, n_clusters, replace=False)
    prior = n_features * noise_std**2 * np.eye(n_features)
    precisions = np.tile(np.eye(n_features), (n_clusters, 1, 1))
    uncertainties = np.zeros_like(precisions)
    for _ in range(N_ITERATIONS):
        labels = vq(points, means)[0]
        for k in np.unique(labels):
            rows = labels == k
            means[k] = points[rows].mean(axis=0)
            scatter = (points[rows] - means[k]).T @ (points[rows] - means[k]) + uncertainties[k]
            precisions[k] = np.linalg.inv((scatter + prior) / (rows.sum() + n_features))
            points[rows], uncertainties[k] = _condition(
                points[rows], is_missing[rows], means[k], precisions[k]
            )
    return Clusters(means, precisions)


def _condition(
    points: np.ndarray, is_missing: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Conditional means in place of the missing values, and the sum of their covariances."""
    centred, counts, n = np.where(is_missing, 0, points - mean), is_missing.sum(axis=1), len(mean)
    projected, total = centred @ precision, np.zeros(n * n)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, -(-len(alike) * count**2 // BLOCK_VALUES)):
            gaps = np.nonzero(is_missing[rows])[1].reshape(-1, count)
            entries = gaps[:, :, None] * n + gaps[:, None]
            covariances = np.linalg.inv(precision.take(entries))
            centred[rows[:, None], gaps] = -np.matvec(covariances, projected[rows[:, None], gaps])
            total += np.bincount(entries.ravel(), covariances.ravel(), n * n)
    return centred + mean, total.reshape(n, n)
