"""The methods that we compare with. Each maps (X, n_sources, seed) to estimated sources."""

from itertools import combinations

import numpy as np
from pcl import pcl
from picard import Picard
from sklearn.decomposition import PCA, FastICA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpathica import InnovationICA, NonlinearPathICA, Pointwise


def fastica(X, d, seed):
    return Pointwise(FastICA(d, random_state=seed)).fit_transform(X)


def picard(X, d, seed):
    return Pointwise(Picard(d, random_state=seed)).fit_transform(X)


def amuse(X, d, seed):
    """The directions of the whitened signal, from the slowest to the fastest."""
    white = Pointwise(make_pipeline(StandardScaler(), PCA(d, whiten=True))).fit_transform(X)
    return white @ np.linalg.eigh(np.cov(np.diff(white, axis=-2).reshape(-1, d).T))[1]


def sobi(X, d, seed, lags=(*range(1, 13), 16, 24, 32, 48, 64, 96)):
    """Jacobi rotations that make all the lagged covariances as diagonal as they can be."""
    white = make_pipeline(StandardScaler(), PCA(d, whiten=True)).fit_transform(X)
    stack = np.array([white[lag:].T @ white[:-lag] for lag in lags]) / len(white)
    stack, axes = stack + stack.mT, np.eye(d)
    for _ in range(100):
        largest = 0
        for i, j in combinations(range(d), 2):
            gap, link = stack[:, i, i] - stack[:, j, j], 2 * stack[:, i, j]
            angle = np.arctan2(2 * gap @ link, gap @ gap - link @ link) / 4
            turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            for columns in stack, stack.mT, axes:
                columns[..., [i, j]] = columns[..., [i, j]] @ turn
            largest = max(largest, abs(angle))
        if largest < 1e-6:
            break
    return white @ axes


def contrastive(X, d, seed, invertible=False):
    """PCL, from AMUSE where the speeds clearly differ, else from our linear start."""
    linear = InnovationICA(d, random_state=seed).fit(X)
    start = amuse(X, d, seed)
    speeds = np.diff(start, axis=-2).reshape(-1, d).var(axis=0)
    if (speeds[-1] / speeds[0]) ** (1 / (d - 1)) < 1.3:
        start = linear.transform(X)
    # PCL gets our time scale, and the larger budget that its perceptron needs for many sources.
    lag = int(linear.lags_[0]) if len(linear.lags_) else 1
    budget = (60_000, 128) if d > 8 and not invertible else (20_000, 64)
    return pcl(start, *budget, lag, seed, invertible)


def ours(X, d, seed, **options):
    return NonlinearPathICA(d, random_state=seed, **options).fit_transform(X)


LINEAR_PEERS = {"FastICA": fastica, "Picard": picard, "AMUSE": amuse}
