"""Sources that drive each other, and whose innovations alone are independent."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

SPECTRAL_RADIUS = 0.9
BURN_IN = 100


def make_coupled_sources(
    n_times: int = 20_000,
    n_sources: int = 3,
    *,
    density: float = 0.3,
    n_paths: int | None = None,
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Generate a stationary first-order vector autoregression with Laplace innovations.

    Parameters
    ----------
    n_times, n_sources : int
    density : float, default=0.3
        The fraction of the ordered pairs of sources in which one drives the other.
    n_paths : int or None, default=None
        None gives one recording, and a number gives a stack.
    random_state : int, Generator or None, default=None

    Returns
    -------
    S : ndarray of shape (n_times, n_sources) or (n_paths, n_times, n_sources)
        Sources of unit variance, which `make_mixture` takes as `sources`.
    graph : ndarray of bool, of shape (n_sources, n_sources)
        Whether source j drives source i, at [i, j]. The diagonal is False.

    Examples
    --------
    >>> S, graph = make_coupled_sources(1000, 4, density=0.25, random_state=0)
    >>> S.shape, int(graph.sum())
    ((1000, 4), 3)
    """
    check_scalar(n_times, "n_times", Integral, min_val=2)
    check_scalar(n_sources, "n_sources", Integral, min_val=1)
    check_scalar(density, "density", Real, min_val=0, max_val=1)
    stack = () if n_paths is None else (check_scalar(n_paths, "n_paths", Integral, min_val=1),)
    rng, graph = np.random.default_rng(random_state), np.zeros((n_sources, n_sources), bool)
    pairs = np.flatnonzero(~np.eye(n_sources, dtype=bool))
    graph.flat[rng.choice(pairs, round(density * len(pairs)), replace=False)] = True
    strengths = rng.uniform(0.25, 0.5, graph.shape) * rng.choice([-1, 1], graph.shape)
    transition = graph * strengths + np.diag(rng.uniform(0.5, 0.85, n_sources))
    transition *= min(1, SPECTRAL_RADIUS / abs(np.linalg.eigvals(transition)).max())
    sources = rng.laplace(size=(BURN_IN + n_times, *stack, n_sources))
    for t in range(1, len(sources)):
        sources[t] += sources[t - 1] @ transition.T
    sources = np.moveaxis(sources[BURN_IN:], 0, -2)
    return sources / sources.reshape(-1, n_sources).std(axis=0), graph
