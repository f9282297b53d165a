"""Many noisy sensors that a few sources drive. Each function returns `X`, `S` and `clean`.

`X` is what the sensors read, `S` holds the sources, and `clean` is `X` without its noise.
"""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import signal, stats
from sklearn.utils import check_scalar

type Problem = tuple[np.ndarray, np.ndarray, np.ndarray]


def make_sensor_array(
    n_times: int = 20_000,
    n_sources: int = 3,
    n_sensors: int = 24,
    *,
    noise: float = 0.1,
    random_state: Any = None,
) -> Problem:
    """Saturating sensors, each with a ripple along a direction of its own.

    `noise` is the standard deviation of each sensor's white noise, over that of its signal.

    Examples
    --------
    >>> X, S, clean = make_sensor_array(1000, random_state=0)
    >>> X.shape, S.shape
    ((1000, 24), (1000, 3))
    """
    check_scalar(n_sensors, "n_sensors", Integral, min_val=1)
    rng = np.random.default_rng(random_state)
    S = _roaming(n_times, n_sources, rng)
    drive, ripple = (S - 0.5) @ rng.normal(0, 4 / np.sqrt(n_sources), (2, n_sources, n_sensors))
    phases = rng.uniform(0, 2 * np.pi, n_sensors)
    clean = np.arctan(drive + np.sin(1.5 * ripple + phases))
    return clean + rng.normal(0, noise * clean.std(axis=0), clean.shape), S, clean


def make_place_cells(
    n_times: int = 20_000, n_cells: int = 80, *, peak: float = 5, random_state: Any = None
) -> Problem:
    """Poisson spike counts of cells that each fire near one place, as an animal roams a square.

    `peak` is a cell's mean count at the centre of its field. `S` is the position, from 0 to 1.
    """
    check_scalar(n_cells, "n_cells", Integral, min_val=1)
    rng = np.random.default_rng(random_state)
    S = _roaming(n_times, 2, rng)
    centres, widths = rng.uniform(-0.05, 1.05, (n_cells, 2)), rng.uniform(0.12, 0.22, n_cells)
    squares = ((S[:, None] - centres) ** 2).sum(axis=2)
    rates = peak * (0.02 + np.exp(-squares / (2 * widths**2)))
    return rng.poisson(rates), S, rates


def make_video(
    n_times: int = 20_000, side: int = 24, *, noise: float = 8, random_state: Any = None
) -> Problem:
    """Flattened uint8 frames of a bright streak. The sources are its row, column and tilt.

    `noise` is in grey levels. The streak is 180 levels above a background of 40.
    """
    check_scalar(side, "side", Integral, min_val=2)
    rng = np.random.default_rng(random_state)
    S = _roaming(n_times, 3, rng)
    grid = np.indices((side, side), dtype=np.float32).reshape(2, -1) / (side - 1)
    row, column, tilt = S.T[..., None].astype(np.float32)
    down, right = grid[0] - 0.25 - row / 2, grid[1] - 0.25 - column / 2
    cosine, sine = np.cos(np.pi / 2 * tilt), np.sin(np.pi / 2 * tilt)
    along, across = right * cosine + down * sine, down * cosine - right * sine
    clean = 40 + 180 * np.exp(-((along / 0.3) ** 2) - (across / 0.13) ** 2)
    frames = clean + noise * rng.standard_normal(clean.shape, np.float32)
    return frames.round().clip(0, 255).astype(np.uint8), S, clean


def _roaming(n_times: int, n_sources: int, rng: np.random.Generator) -> np.ndarray:
    """Independent sources that cover 0 to 1 evenly, in steps that are now and then large."""
    check_scalar(n_times, "n_times", Integral, min_val=2)
    check_scalar(n_sources, "n_sources", Integral, min_val=1)
    levels = signal.lfilter([1], [1, -0.93], rng.standard_t(3, (n_times, n_sources)), axis=0)
    return stats.rankdata(levels, axis=0) / (n_times + 1)
