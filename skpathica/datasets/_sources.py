"""Independent source processes, from section 6 of Schell and Oberhauser.

Each model takes one parameter value for each source, and returns one path of shape
(n_times, n_sources) or, with `n_paths`, a stack. Time is counted in samples.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, signal, special
from sklearn.utils import check_scalar

type Coefficient = ArrayLike | Callable[[np.ndarray], ArrayLike]


def ornstein_uhlenbeck(
    n_times: int, rates: ArrayLike, *, n_paths: int | None = None, random_state: Any = None
) -> np.ndarray:
    """Stationary Gaussian processes with covariance ``exp(-rate * lag)``.

    Examples
    --------
    >>> ornstein_uhlenbeck(100, [0.2, 0.05], n_paths=3, random_state=0).shape
    (3, 100, 2)
    """
    decays = np.exp(-_within(rates, "rates", 0, np.inf))
    noise = np.random.default_rng(random_state).standard_normal(
        _shape(n_paths, n_times, len(decays))
    )
    noise[..., 1:, :] *= np.sqrt(1 - decays**2)
    return np.stack(
        [signal.lfilter([1], [1, -a], noise[..., i]) for i, a in enumerate(decays)], axis=-1
    )


def gamma_exponential(
    n_times: int,
    scales: ArrayLike,
    gammas: ArrayLike = 1.5,
    *,
    n_paths: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Stationary Gaussian processes with covariance ``exp(-(lag / scale) ** gamma)``.

    `gammas` lie in (0, 2]: 1 gives Ornstein-Uhlenbeck processes, and 2 smooth ones.
    """
    scale, gamma = np.broadcast_arrays(
        _within(scales, "scales", 0, np.inf), _within(gammas, "gammas", 0, 2, closed=True)
    )
    shape = _shape(n_paths, n_times, len(scale))
    # A concave start embeds in a circle only once the covariance has died away.
    reach = max(n_times, int(np.max(scale * (gamma > 1) * 20 ** (1 / np.maximum(gamma, 1)))))
    lags = np.arange(fft.next_fast_len(reach) + 1)[:, None]
    return _stationary_gaussian(np.exp(-((lags / scale) ** gamma)), shape, random_state)


def fractional_brownian_motion(
    n_times: int, hurst: ArrayLike, *, n_paths: int | None = None, random_state: Any = None
) -> np.ndarray:
    """Gaussian processes that start at 0, with variance ``t ** (2 * hurst)`` after `t` steps."""
    power = 2 * _within(hurst, "hurst", 0, 1)
    shape = _shape(n_paths, n_times, len(power))
    lags = np.arange(fft.next_fast_len(n_times) + 1.0)[:, None]
    covariance = ((lags + 1) ** power + abs(lags - 1) ** power) / 2 - lags**power
    steps = _stationary_gaussian(covariance, shape, random_state)
    steps[..., 0, :] = 0
    return steps.cumsum(axis=-2)


def brownian_motion(
    n_times: int,
    volatility: Coefficient,
    drift: Coefficient = 0.0,
    *,
    n_paths: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Solutions of ``dS = drift(t) dt + volatility(t) dB`` from 0, on the unit interval.

    A coefficient is one value for each source, or a function from a column of times to an array
    with a column for each source.

    Examples
    --------
    >>> brownian_motion(50, lambda t: np.hstack([1 + t, 2 - t]), n_paths=10).shape
    (10, 50, 2)
    """
    return _diffusion(n_times, volatility, drift, 0, n_paths, random_state)


def geometric_brownian_motion(
    n_times: int,
    volatility: Coefficient,
    drift: Coefficient = 0.0,
    *,
    n_paths: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Solutions of ``dS = S (drift(t) dt + volatility(t) dB)`` from 1; see `brownian_motion`."""
    return np.exp(_diffusion(n_times, volatility, drift, 0.5, n_paths, random_state))


def copula_chain(
    n_times: int,
    thetas: ArrayLike,
    copula: str = "clayton",
    *,
    n_paths: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Stationary Markov chains with standard normal margins and a copula between neighbours.

    `copula` is "clayton" (theta above 0), "fgm" for Farlie-Gumbel-Morgenstern (from -1 to 1) or
    "frank" (not 0, and between -30 and 30).
    """
    if copula not in _COPULAS:
        raise ValueError(f"copula must be one of {sorted(_COPULAS)}, got {copula!r}.")
    advance, low, high = _COPULAS[copula]
    theta = _within(thetas, "thetas", low, high, closed=True)
    if copula == "frank" and not theta.all():
        raise ValueError("Frank's copula needs thetas other than 0.")
    noise = np.random.default_rng(random_state).uniform(
        1e-12, 1 - 1e-12, _shape(n_paths, n_times, len(theta))
    )
    chain = _run_chain(lambda u, w: advance(u, w, theta), np.moveaxis(noise, -2, 0))
    return np.ascontiguousarray(np.moveaxis(special.ndtri(chain.clip(1e-15, 1 - 1e-15)), 0, -2))


def _run_chain(
    advance: Callable[[np.ndarray, np.ndarray], np.ndarray], noise: np.ndarray
) -> np.ndarray:
    """Run a chain along the first axis, many stretches at once.

    Each stretch first guesses its start, then reruns from its predecessor's end until no start
    changes. The chains forget quickly, so that takes two or three rounds.
    """
    n_times, length = len(noise), min(len(noise), 2048)
    padded = (
        np.resize(noise, (-(-n_times // length), length, *noise.shape[1:])).swapaxes(0, 1).copy()
    )
    chain = padded.copy()
    while True:
        for t in range(1, length):
            chain[t] = advance(chain[t - 1], padded[t])
        starts = advance(chain[-1, :-1], padded[0, 1:])
        if np.allclose(starts, chain[0, 1:], rtol=1e-12, atol=0):
            return chain.swapaxes(0, 1).reshape(-1, *noise.shape[1:])[:n_times]
        chain[0, 1:] = starts


def _clayton(u: np.ndarray, w: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return u * (w ** (-theta / (1 + theta)) - 1 + u**theta) ** (-1 / theta)


def _fgm(u: np.ndarray, w: np.ndarray, theta: np.ndarray) -> np.ndarray:
    tilt = theta * (1 - 2 * u)
    return 2 * w / (1 + tilt + np.sqrt((1 + tilt) ** 2 - 4 * tilt * w))


def _frank(u: np.ndarray, w: np.ndarray, theta: np.ndarray) -> np.ndarray:
    rest = (1 - w) * np.exp(-theta * u)
    return np.log((rest + w) / (rest + w * np.exp(-theta))) / theta


_COPULAS = {"clayton": (_clayton, 0, 100), "fgm": (_fgm, -1 - 1e-12, 1), "frank": (_frank, -30, 30)}


def _diffusion(
    n_times: int,
    volatility: Coefficient,
    drift: Coefficient,
    ito: float,
    n_paths: int | None,
    random_state: Any,
) -> np.ndarray:
    _shape(n_paths, n_times, 1)
    dt = 1 / max(1, n_times - 1)
    middles = np.maximum(np.arange(n_times)[:, None] - 0.5, 0) * dt
    sigma, mu, _ = np.broadcast_arrays(
        *(np.asarray(c(middles) if callable(c) else c) for c in (volatility, drift)), middles
    )
    noise = np.random.default_rng(random_state).standard_normal(_shape(n_paths, *sigma.shape))
    steps = (mu - ito * sigma**2) * dt + sigma * np.sqrt(dt) * noise
    steps[..., 0, :] = 0
    return steps.cumsum(axis=-2)


def _stationary_gaussian(
    covariance: np.ndarray, shape: tuple[int, ...], random_state: Any
) -> np.ndarray:
    """Sample exactly, by embedding the covariances at lags 0, 1, ... in a circulant matrix."""
    size = 2 * (len(covariance) - 1)
    gains = np.sqrt(np.maximum(fft.dct(covariance, type=1, axis=0), 0))
    rng = np.random.default_rng(random_state)
    sources = np.empty(shape)
    for i, gain in enumerate(gains.T):
        noise = rng.standard_normal((*shape[:-2], size))
        sources[..., i] = fft.irfft(fft.rfft(noise) * gain)[..., : shape[-2]]
    return sources


def _shape(n_paths: int | None, n_times: int, n_sources: int) -> tuple[int, ...]:
    check_scalar(n_times, "n_times", Integral, min_val=1)
    if n_paths is None:
        return n_times, n_sources
    return check_scalar(n_paths, "n_paths", Integral, min_val=1), n_times, n_sources


def _within(
    values: ArrayLike, name: str, low: float, high: float, closed: bool = False
) -> np.ndarray:
    array = np.atleast_1d(np.asarray(values, dtype=float))
    if (
        array.ndim != 1
        or not ((low < array) & ((array <= high) if closed else (array < high))).all()
    ):
        raise ValueError(
            f"{name} must hold one value for each source, between {low:g} and {high:g}; "
            f"got {values!r}."
        )
    return array
