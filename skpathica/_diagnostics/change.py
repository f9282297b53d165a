"""Whether the mixing changes within the data, and where.

Under a fixed mixing, the components' increments stay independent however their variances vary. One
matrix can decorrelate both sides of a change, so their correlation alone would often miss it.
"""

from typing import NamedTuple

import numpy as np

from .._input.paths import CHUNK_VALUES, Paths
from .._model import SeparationModel
from .._statistics import compute_correlations

N_BLOCKS = 40
MIN_BLOCKS = 4  # on each side of a change
BLOCK_INCREMENTS = 32, 512  # the least and the most that are read in each
LONG_LAG = 4  # in lags
NOISE_STD = 0.02  # added, or the faintest leak would dominate the increments of a smooth source
MIN_CHANGE = 0.25  # in a correlation
# Factors that bring the fourth-order moments of a rotated pair to the scale of a correlation.
ODD_FACTOR, EVEN_FACTOR = 10, 2.5
MIN_T_STATISTIC = 7  # the largest of many, among blocks that are not quite independent


class MixingChange(NamedTuple):
    row: int | None  # of the input
    is_affected: np.ndarray  # for each component


def find_mixing_change(model: SeparationModel, paths: Paths, lag: int) -> MixingChange:
    """The split into early and late blocks at which the joint moments differ most."""
    long_lag = lag * int(np.clip(paths.recordings.typical_length() // (2 * lag), 1, LONG_LAG))
    d, starts = model.n_components, paths.recordings.followed_by(long_lag)
    n_increments = min(starts.n_points // N_BLOCKS // lag, BLOCK_INCREMENTS[1])
    if n_increments < BLOCK_INCREMENTS[0]:
        return MixingChange(None, np.zeros(d, bool))
    rows = starts.spread(N_BLOCKS * n_increments)
    sources = np.array([_transform_rows(model, paths, rows + k) for k in (0, lag, long_lag)])
    is_known = np.isfinite(sources).all(axis=(0, 2))
    if (n_increments := is_known.sum() // N_BLOCKS) < BLOCK_INCREMENTS[0]:
        return MixingChange(None, np.zeros(d, bool))
    kept = np.flatnonzero(is_known)[: N_BLOCKS * n_increments]
    rows, sources = rows[kept], sources[:, kept]
    noise = np.random.default_rng(0).normal(0, NOISE_STD, sources.shape[1:])
    short, long = (sources[1:] - sources[0] + noise).reshape(2, N_BLOCKS, -1, d)
    blocks = np.array(list(map(_compute_moments, short, long, strict=True)))

    def explain_variance(split: int) -> float:
        difference = blocks[:split].mean(axis=0) - blocks[split:].mean(axis=0)
        return split * (N_BLOCKS - split) * np.sum(difference**2)

    split = max(range(MIN_BLOCKS, N_BLOCKS - MIN_BLOCKS + 1), key=explain_variance)
    early, late = blocks[:split], blocks[split:]
    difference = abs(early.mean(axis=0) - late.mean(axis=0))
    # A few blocks can agree by chance, so neither side counts as steadier than both together.
    pooled = (len(early) * early.var(axis=0) + len(late) * late.var(axis=0)) / N_BLOCKS
    variances = (np.maximum(side.var(axis=0), pooled) / len(side) for side in (early, late))
    error = np.sqrt(sum(variances) + 1 / rows.size)
    is_affected = (difference > np.maximum(MIN_CHANGE, MIN_T_STATISTIC * error)).any(axis=(0, 2))
    row = int(paths.locate_in_input(rows[[split * n_increments]])[0])
    return MixingChange(row if is_affected.any() else None, is_affected)


def _transform_rows(model: SeparationModel, paths: Paths, rows: np.ndarray) -> np.ndarray:
    """In parts, because a copy of that many wide rows would be large."""
    parts = np.array_split(rows, 1 + len(rows) * paths.rows.shape[1] // CHUNK_VALUES)
    return np.vstack([model.transform(paths.only(part)) for part in parts])


def _compute_moments(short: np.ndarray, long: np.ndarray) -> np.ndarray:
    """Four (d, d) tables for one block of increments, each 0 for independent components."""
    # A burst in two components cannot dominate signs.
    signs = np.sign([short, long])
    correlations = np.sin(np.pi / 2 * signs.mT @ signs / np.maximum(abs(signs).mT @ abs(signs), 1))
    scores = (short / (1.25 * abs(short).mean(axis=0) + 1e-300)).clip(-5, 5)
    odd = np.tanh(scores).T @ scores / len(scores)
    sizes = abs(scores) - abs(scores).mean(axis=0)
    even = compute_correlations(sizes.T @ sizes)
    moments = np.array([*correlations, ODD_FACTOR * (odd - odd.T), EVEN_FACTOR * even])
    return moments * (1 - np.eye(len(odd)))
