"""Whether other data and another start find the same components.

Two fresh fits each get half of the segments. They share no rows, so what they both find is in the
signal and not in the sampling error of this recording.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import optimize, stats
from tqdm.auto import tqdm

from .._execution import JaxSettings
from .._input.paths import Paths
from .._input.segments import Segments
from .._model import SeparationModel
from .._warnings import suppress_warnings
from .statistics import DiagnosticStatistics

N_BLOCKS = 8
MAX_VALUES = 2**26  # of longer data, an even fraction of the segments is enough
N_COMPARED = 2**12


type Refit = Callable[[Paths, int], SeparationModel]


def compare_refits(
    model: SeparationModel,
    paths: Paths,
    refit: Refit,
    rng: np.random.RandomState,
    n_jobs: int | None,
    verbose: bool,
) -> np.ndarray:
    """Each component's concordance with its match in each half's fit, then between those two."""
    n_compared = min(N_COMPARED, MAX_VALUES // 4 // paths.rows.shape[1])
    compared = paths.only(np.unique(paths.recordings.sample(n_compared)))
    seeds = [rng.randint(2**31) for _ in range(2)]
    # As for restarts, a partial keeps Dask from scattering the data to one worker.
    tasks = [
        partial(JaxSettings.current().call, _transform_by_refit, refit, half, seed, compared)
        for seed, half in zip(seeds, split_in_halves(paths, rng), strict=True)
    ]
    results = Parallel(n_jobs, return_as="generator")(delayed(task)() for task in tasks)
    bar = tqdm(results, "Refitting to each half", len(tasks), leave=False, disable=not verbose)
    tables: Any = np.array(np.broadcast_arrays(model.transform(compared), *bar), dtype=float)
    tables = tables[:, np.isfinite(tables).all(axis=(0, 2))].mT
    if tables.shape[2] < 3:
        return np.zeros(tables.shape[:2])
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant agrees with nothing
        matched = [table[_match_components(tables[0], table)] for table in tables]
        pairs = combinations(matched, 2)
        return np.array([list(map(_compute_concordance, *pair, strict=True)) for pair in pairs])


def compute_stability(agreement: np.ndarray, statistics: DiagnosticStatistics | None) -> np.ndarray:
    """The least agreement, but no more than Gaussian pairs would usually have.

    Two arbitrary rotations of a pair come out alike one time in four.
    """
    max_angle = np.minimum(2 * statistics.angle.max(axis=1), np.pi / 4) if statistics else 0
    return np.minimum(agreement.min(axis=0), 1 - 2 / np.pi * max_angle)


def split_in_halves(paths: Paths, rng: np.random.RandomState) -> list[Paths]:
    """Two sets of segments. Of each pair of neighbours, a coin toss gives one to each set."""
    n_rows, n_features = paths.rows.shape
    n_most = MAX_VALUES // n_features
    blocks = paths.recordings.select(paths.lengths > 0)
    # Whole recordings keep their time since the start, which the sources may follow.
    if len(blocks.starts) < N_BLOCKS or blocks.lengths.max() > n_rows / 4:
        blocks = blocks.cut(-(-min(n_rows, n_most) // N_BLOCKS))
    blocks = blocks.thin(n_most, n_rows)
    index = np.arange(len(blocks.starts))
    sides = (index + rng.randint(2, size=len(index))[index // 2]) % 2
    return [_extract_blocks(paths, blocks.select(sides == side)) for side in (0, 1)]


def _match_components(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    both, d = np.r_[ours, theirs], len(ours)
    plain, ranked = (abs(np.corrcoef(x)[:d, d:]) for x in (both, both.argsort().argsort()))
    return optimize.linear_sum_assignment(np.fmax(plain, ranked), maximize=True)[1]


def _compute_concordance(first: np.ndarray, second: np.ndarray) -> float:
    """Kendall's tau, or the one that the ordinary correlation implies if that is higher.

    The ranks of a sparse source are mostly those of its faintest leak.
    """
    implied = np.arcsin(np.corrcoef(first, second)[0, 1]) * 2 / np.pi
    return np.nan_to_num(np.abs([stats.kendalltau(first, second).statistic, implied])).max()


def _extract_blocks(paths: Paths, blocks: Segments) -> Paths:
    """These blocks, with a row of NaN after each that its recording goes on from."""
    cut_short = ~np.isin(blocks.ends, np.r_[paths.recordings.ends, blocks.starts])
    kept = Segments(blocks.starts, blocks.lengths + cut_short)
    half = paths.only(kept.rows())
    rows = half.rows.astype(paths.float_dtype, copy=False)
    rows[(kept.lengths.cumsum() - 1)[cut_short]] = np.nan
    return replace(half, rows=rows, lengths=half.lengths[half.lengths > 0])


def _transform_by_refit(refit: Refit, half: Paths, seed: int, compared: Paths) -> Any:
    try:
        with suppress_warnings():  # only the user's own fit should warn
            return refit(half, seed).transform(compared)
    except ValueError:  # half of the data is too little, or lacks a source
        return np.nan
