"""The rotation of whitened signals that minimises a cost, found for one pair at a time."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from .._statistics import make_plane_rotation

N_ANGLES = 8


def find_rotation(windows: np.ndarray, compute_cost: Callable[[np.ndarray], float]) -> np.ndarray:
    """Jacobi sweeps over `windows` (n_times, n_sources, n_windows). The cost gets two sources."""
    rotation, windows = np.eye(n_sources := windows.shape[1]), windows.astype(np.float32)
    # The cost has period pi / 2, so its first harmonics interpolate between a few angles.
    grid = [make_plane_rotation(k * np.pi / 2 / N_ANGLES) for k in range(N_ANGLES)]
    for pair in list(map(list, combinations(range(n_sources), 2))) * min(2, n_sources - 1):
        costs = [compute_cost(np.float32(matrix @ rotation[pair]) @ windows) for matrix in grid]
        angle = np.deg2rad(np.fft.irfft(np.fft.rfft(costs)[:4], 90).argmin())
        rotation[pair] = make_plane_rotation(angle) @ rotation[pair]
    return rotation
