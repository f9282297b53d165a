"""A first estimate of the sources behind redundant sensors, which needs no gradient descent.

The slowest functions of independent processes are functions of single sources, or products of such
functions (Sprekeler, Zito and Wiskott, 2014). So a generalised eigenproblem unfolds a manifold that
PCA would fold onto itself.
"""

from functools import partial

import numpy as np
from scipy import linalg, special, stats
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import PolynomialFeatures

from .._dependence.contrast import correlate_terms
from .._dependence.jacobi import find_rotation
from .._dependence.terms import compute_window_terms
from .._statistics import compute_whitening_matrix

N_PAIRS = 2**14
N_KERNELS = 384
KERNEL_QUANTILE = 1 / 16  # of the squared distances between centres, for a kernel's variance
RIDGE = 0.01


def estimate_sources(
    pairs: np.ndarray, n_sources: int, depth: int, rng: np.random.Generator
) -> np.ndarray:
    """Whitened sources (2, n_pairs, n_sources) for `pairs` (2, n_pairs, n_inputs) one lag apart."""
    features, rates = _compute_slow_features(pairs, 8 * n_sources + 8, rng)
    sources = features @ _select_directions(features[0, ::2], rates, n_sources)
    sources = sources @ compute_whitening_matrix(np.cov(sources[0].T))
    return sources @ find_rotation(sources[:, ::3].mT, partial(_compute_contrast, depth=depth)).T


def _compute_slow_features(
    pairs: np.ndarray, n_features: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The slowest combinations of normalised Gaussian kernels, and their decorrelation rates.

    The inputs themselves are no features: slow sensor noise would then rank above the sources.
    """
    points = pairs.reshape(-1, pairs.shape[2]).astype(np.float32)
    centres = rng.choice(points, N_KERNELS)
    variances = np.quantile(euclidean_distances(centres, squared=True), KERNEL_QUANTILE, axis=1)
    logits = euclidean_distances(points, centres, squared=True) / np.float32(-2 * variances - 1e-6)
    # The floor keeps denormal numbers, which are slow, out of the products.
    kernels = np.maximum(special.softmax(logits, axis=1), 1e-9)
    kernels -= kernels.mean(axis=0)
    now, later = np.split(kernels, 2)
    covariance, lagged = (kernels.T @ kernels).astype(float), (now.T @ later).astype(float)
    covariance += (RIDGE * covariance.diagonal().mean() + 1e-9) * np.eye(N_KERNELS)
    correlations, axes = (
        x[..., ::-1][..., :n_features] for x in linalg.eigh(lagged + lagged.T, covariance)
    )
    features = (kernels @ axes.astype(np.float32)).reshape(2, len(now), -1).astype(float)
    return features, -np.log(correlations.clip(1e-3, 1 - 1e-4))


def _select_directions(features: np.ndarray, rates: np.ndarray, n_sources: int) -> np.ndarray:
    """Slow combinations of the features, each unpredictable from those before it."""
    directions = np.eye(len(rates), 1)
    for k in range(1, n_sources):
        earlier = np.tanh(np.nan_to_num(stats.zscore(features @ directions)) / 2.5)
        degree = next((p for p in range(7, 1, -1) if special.comb(k + p, p) <= 56), 1)
        basis = np.linalg.qr(PolynomialFeatures(degree).fit_transform(earlier))[0]
        predicted = basis @ (basis.T @ features)
        novelty = np.cov((features - predicted).T) - 2 * np.cov(predicted.T)
        directions = np.c_[directions, linalg.eigh(novelty, np.diag(rates))[1][:, -1]]
    return directions


def _compute_contrast(windows: np.ndarray, depth: int) -> float:
    terms = compute_window_terms(windows, depth)
    return np.sum(correlate_terms(terms - terms.mean(axis=2, keepdims=True)) ** 2)
