"""Ordinary ICA, which ignores the order of the samples: Hyvärinen's fixed-point iteration."""

import numpy as np

from .._statistics import compute_whitening_matrix, find_nearest_orthogonal
from .likelihood import Separation

N_ITER_NO_CHANGE = 10


def separate_values(series: np.ndarray, seed: int, max_iter: int, tol: float) -> Separation:
    """Find uncorrelated outputs that are as far from Gaussian as they can be.

    The kurtosis goes first, because it has no false optima. The log cosh then gives the precision.
    """
    series = series - series.mean(axis=1, keepdims=True)
    whitening = compute_whitening_matrix(series @ series.T / series.shape[1])
    white = (whitening @ series).astype(np.float32)
    rotation = find_nearest_orthogonal(np.random.RandomState(seed).normal(size=whitening.shape))
    rotation = _iterate(
        white, rotation, min(max_iter, 2 * N_ITER_NO_CHANGE), 0.02, cubic=True
    ).unmixing
    result = _iterate(white, rotation, max_iter, tol, cubic=False)
    return result._replace(unmixing=result.unmixing @ whitening)


def _iterate(
    white: np.ndarray, rotation: np.ndarray, max_iter: int, tol: float, *, cubic: bool
) -> Separation:
    n, objective_values = white.shape[1], []
    for iteration in range(1, max_iter + 1):
        y = rotation.astype(np.float32) @ white
        scores = y * y * y if cubic else np.tanh(y)
        slopes = 3 if cubic else 1 - np.einsum("ij,ij->i", scores, scores) / n
        moments = (scores @ y.T).astype(float) / n - slopes * np.eye(len(y))
        # The diagonal vanishes for Gaussian outputs. Those rotate for ever, and gain nothing by it.
        objective_values.append(np.sum(moments.diagonal() ** 2))
        update = find_nearest_orthogonal(moments * np.where(moments.diagonal() < 0, -1, 1)[:, None])
        rotation = update @ rotation
        stalled = iteration > N_ITER_NO_CHANGE and max(objective_values) < 1.0001 * max(
            objective_values[:-N_ITER_NO_CHANGE]
        )
        if stalled or np.mean((update - np.eye(len(y))) ** 2) < (tol / 2) ** 2:
            return Separation(rotation, iteration, True)
    return Separation(rotation, max_iter, False)
