"""Values that were not measured: stalls, forward fills, padding and sentinels for "missing".

They give themselves away by repeating a value exactly, which a live sensor does only as often as
its quantisation allows.
"""

import numpy as np

from .._input.paths import Paths
from .._input.segments import Segments

SAMPLE_POINTS = 2**13
SIGNIFICANCE = 1e-6  # a repetition less likely than this is no accident
EXCESS = 4  # and nor is one that is this many times as common as it should be
RESOLUTION = 1e-3  # of a large increment: smaller differences between increments are round-off
RESTING = 2 / 3  # a channel with one value for this fraction of the time is at rest there


def find_repeated_measurements(paths: Paths, complete: Segments) -> tuple[np.ndarray, np.ndarray]:
    """Flag the rows in which some channel repeats itself, and those in which all do."""
    some, every = np.zeros((2, len(paths.rows)), dtype=bool)
    if not (pairs := complete.followed_by(1)).n_points:
        return some, every
    rows = pairs.sample(SAMPLE_POINTS)
    now, later = (paths.rows[r].T.astype(float) for r in (rows, rows + 1))
    longest, sentinel, rest, *limits = np.transpose(
        list(map(_describe_ties, now, later, strict=True))
    )
    for where, chunk in paths.chunks():
        ties = np.r_[np.zeros_like(chunk[:1], dtype=bool), chunk[1:] == chunk[:-1]]
        if not (is_sentinel := chunk == sentinel).any() and not ties.any():
            continue
        runs = Segments.of(ties.T.ravel(), np.array([ties.size]))
        runs = runs.select(runs.lengths > longest[runs.starts // len(ties)])
        is_repeated = runs.flags(ties.size).reshape(-1, len(ties)).T | is_sentinel
        # Clipped samples stay: excluding them selects on the mixture, and makes sources dependent.
        is_repeated &= (chunk != limits[0]) & (chunk != limits[1])
        every[where] = is_repeated.any(axis=1) & (ties | is_sentinel).all(axis=1)
        some[where] = (is_repeated & (chunk != rest)).any(axis=1)
    return some & ~every, every


def estimate_quantization_steps(paths: Paths, segments: Segments) -> np.ndarray:
    """The spacing of each channel's values if they often coincide, else 0."""
    sample = paths.rows[segments.sample(SAMPLE_POINTS)].astype(float)
    gaps = np.diff(np.sort(sample, axis=0), axis=0).T
    return np.array(
        [np.quantile(g[g > 0], 0.25) if 0 < np.mean(g > 0) < 0.25 else 0.0 for g in gaps]
    )


def _describe_ties(values: np.ndarray, successors: np.ndarray) -> tuple[float, ...]:
    """A channel's longest plausible run of ties, its sentinel, resting value and saturation limits.

    NaN stands for a value that it does not have.
    """
    (levels, counts), steps = np.unique(values, return_counts=True), abs(successors - values)
    if len(levels) < 2 or not steps.any():
        return np.inf, np.nan, np.nan, np.nan, np.nan
    gaps = np.diff(levels)
    is_saturation_limit = gaps[[0, -1]] < max(10 * np.median(gaps), gaps.sum() / 20)
    limits = np.where(is_saturation_limit, levels[[0, -1]], np.nan)
    # In a live sensor, no increment is more likely to be zero than to have its commonest size.
    sizes = steps[steps > 0]
    bins = np.round(sizes / (RESOLUTION * np.quantile(sizes, 0.75)))
    tie_probability = np.unique(bins, return_counts=True)[1].max() / len(sizes)
    longest = np.log(SIGNIFICANCE) / np.log(tie_probability) if tie_probability < 1 else np.inf
    if np.mean((steps == 0) & ~np.isin(values, limits)) > EXCESS * tie_probability:
        longest = 0
    usual, (second, first) = levels[counts.argmax()], np.sort(counts)[-2:]
    return (
        longest,
        usual if first > EXCESS * (second + 2) and len(levels) > 2 else np.nan,
        usual if first > RESTING * len(values) else np.nan,
        *limits,
    )
