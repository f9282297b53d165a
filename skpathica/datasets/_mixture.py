"""Ready-made separation problems."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from . import _mixings, _sources

PAPER_SIZES = {"f1": 2, "f2": 2, "f3": 2, "f4": 3, "henon": 2}
RANDOM_MIXINGS: dict[str, Callable[..., _mixings.Mixing]] = {
    "tanh": _mixings.random_network,
    "leaky": partial(_mixings.random_network, activation="leaky"),
    "post_nonlinear": _mixings.post_nonlinear,
    "linear": _mixings.random_linear,
}


def make_mixture(
    n_times: int = 20_000,
    n_sources: int = 2,
    *,
    sources: Any = "clayton",
    mixing: str = "tanh",
    n_paths: int | None = None,
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Generate independent sources and a mixture of them.

    Parameters
    ----------
    n_times, n_sources : int
    sources : str or array, default="clayton"
        "clayton", "fgm", "frank", "ou", "gamma_exponential", "fbm", "brownian" or "gbm", with
        parameters that differ between the sources. The last three are not stationary and suit
        stacks. An array holds your own sources, and then sets the shape.
    mixing : str, default="tanh"
        "tanh" or "leaky" for `random_network`, "post_nonlinear", "linear", or a name that
        `paper_mixing` takes.
    n_paths : int or None, default=None
        None gives one recording, and a number gives a stack.
    random_state : int, Generator or None, default=None

    Returns
    -------
    X, S : ndarray of shape (n_times, n_sources) or (n_paths, n_times, n_sources)
        The mixture and the sources. These are centred, and scaled to a largest absolute value
        of 1 for the paper's mixings and to unit variance for the others.

    Examples
    --------
    >>> X, S = make_mixture(500, 3, sources="ou", mixing="leaky", n_paths=20, random_state=0)
    >>> X.shape
    (20, 500, 3)
    """
    if mixing not in PAPER_SIZES | RANDOM_MIXINGS:
        raise ValueError(
            f"mixing must be one of {sorted(PAPER_SIZES | RANDOM_MIXINGS)}, got {mixing!r}."
        )
    rng = np.random.default_rng(random_state)
    if isinstance(sources, str):
        check_scalar(n_times, "n_times", Integral, min_val=2)
        check_scalar(n_sources, "n_sources", Integral, min_val=1)
        sources = _named_sources(sources, n_sources)(n_times, n_paths=n_paths, random_state=rng)
    S = np.array(sources, dtype=np.float64)
    rows = S.reshape(-1, S.shape[-1])
    rows -= rows.mean(axis=0)
    if mixing in RANDOM_MIXINGS:
        S /= rows.std(axis=0)
        return RANDOM_MIXINGS[mixing](S.shape[-1], random_state=rng).mix(S), S
    if S.shape[-1] != PAPER_SIZES[mixing]:
        raise ValueError(
            f"Mixing {mixing!r} takes {PAPER_SIZES[mixing]} sources, not {S.shape[-1]}."
        )
    S /= abs(rows).max(axis=0)
    return _mixings.paper_mixing(mixing).mix(S), S


def _named_sources(name: str, d: int) -> Any:
    def volatility(t: np.ndarray) -> np.ndarray:
        """Each source is at its most volatile at another time."""
        return 0.2 * np.exp(np.cos(np.pi * (t - np.linspace(0, 1, d)) * max(1, d / 2)))

    models = {
        "clayton": partial(_sources.copula_chain, thetas=np.linspace(1, 2.5, d)),
        "fgm": partial(
            _sources.copula_chain, thetas=np.linspace(1, -1, d + d % 2)[:d], copula="fgm"
        ),
        "frank": partial(_sources.copula_chain, thetas=np.linspace(4, 12, d), copula="frank"),
        "ou": partial(_sources.ornstein_uhlenbeck, rates=np.geomspace(0.3, 0.03, d)),
        "gamma_exponential": partial(
            _sources.gamma_exponential,
            scales=np.geomspace(4, 20, d),
            gammas=np.linspace(0.8, 1.7, d),
        ),
        "fbm": partial(_sources.fractional_brownian_motion, hurst=np.linspace(0.25, 0.75, d)),
        "brownian": partial(_sources.brownian_motion, volatility=volatility),
        "gbm": partial(_sources.geometric_brownian_motion, volatility=volatility),
    }
    if name not in models:
        raise ValueError(f"sources must be an array or one of {sorted(models)}, got {name!r}.")
    return models[name]
