"""Baselines that belong to the sensors: offsets for each session, and slow drift.

Subtracting them changes no linear mixing, so the linear stage can learn from what is left.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._input.paths import Paths
from .._input.segments import Segments
from .._statistics import compute_correlations, compute_principal_axes
from .whitening import Whitening, get_sample_size

OFFSETS = "Each recording has offsets of its own"
DRIFT = "The channels' baselines drift"
N_PAIRS = 4096
MIN_PAIRS = 32
SETTLED = 1.35  # increments twice as long are less than this much larger, in the mean square
FAR_SLOWER = 16
MAX_BLOCKS = 512
MAX_DRIFT_RESIDUAL = 0.8  # of the block means' variance, after a smoother that finds a drift


class Detrended(NamedTuple):
    """A sample of some paths without their baselines, with NaN in the rows that are not usable."""

    paths: Paths
    cause: str


def detrend(paths: Paths, usable: Segments, whitening: Whitening) -> Detrended | None:
    """Subtract the baselines, if there seem to be any."""
    if usable.followed_by(1).n_points < MIN_PAIRS:
        return None
    if _has_offsets(paths, usable, whitening):
        flat = _subtract_running_mean(paths, usable, paths.lengths.max())
        return Detrended(flat, OFFSETS)
    if (settling := _estimate_decorrelation_time(paths, usable, whitening)) is None:
        return None
    # Only what is far slower than the sources counts as drift, but a short mean removes more of it.
    gentle = _subtract_running_mean(paths, usable, FAR_SLOWER * settling)
    fast_shares = np.linalg.eigvalsh(np.cov(whitening.matrix @ _sample(gentle).T))
    if fast_shares[0] > 0.9:
        return None
    flat = _subtract_running_mean(paths, usable, settling)
    if _slow_part_is_sources(paths, usable, flat, gentle, dominates=fast_shares[0] < 0.1):
        return None
    return Detrended(flat, DRIFT)


def subtract_drift(paths: Paths, usable: Segments, whitening: Whitening) -> Paths | None:
    """All rows, less each channel's baseline about its mean, for a nonlinear demixer to learn from.

    A short running mean would distort a nonlinear mixing. So each channel gets the smoother that
    best predicts its block means from the other blocks, which is a constant if it has no drift.
    """
    if (settling := _estimate_decorrelation_time(paths, usable, whitening)) is None:
        return None
    blocks = usable.cut(max(4 * settling, usable.n_points // MAX_BLOCKS))
    blocks = blocks.select(
        np.unique(Segments.packed(np.array([len(blocks.starts)])).sample(MAX_BLOCKS))
    )
    means = np.array(
        [
            paths.rows[a:b].mean(axis=0, dtype=float)
            for a, b in zip(blocks.starts, blocks.ends, strict=True)
        ]
    )
    means -= np.average(means, axis=0, weights=blocks.lengths)
    times = blocks.starts + blocks.lengths / 2
    baselines, least = np.zeros_like(means), MAX_DRIFT_RESIDUAL * blocks.lengths @ means**2
    for width in np.geomspace(8 * settling, len(paths.rows) / 2, 12):
        kernel = np.exp(-0.5 * (np.subtract.outer(times, times) / width) ** 2) * blocks.lengths
        others = kernel - np.diag(kernel.diagonal()) + 1e-12
        errors = blocks.lengths @ (means - others @ means / others.sum(axis=1)[:, None]) ** 2
        baselines = np.where(
            errors < least, kernel @ means / kernel.sum(axis=1)[:, None], baselines
        )
        least = np.minimum(errors, least)
    if not baselines.any():
        return None
    rows = paths.rows.astype(paths.float_dtype)
    for channel in np.flatnonzero(baselines.any(axis=0)):
        rows[:, channel] -= np.interp(np.arange(len(rows)), times, baselines[:, channel])
    return replace(paths, rows=rows)


def _has_offsets(paths: Paths, usable: Segments, whitening: Whitening) -> bool:
    """Whether each recording keeps to a level of its own, as separate sessions do."""
    if len(paths.lengths) == 1:
        return False
    rows = usable.sample(2**17)
    points = whitening.apply(paths.rows[rows])

    def means(groups: np.ndarray) -> np.ndarray:
        counts = np.bincount(groups)[groups]
        return np.stack([np.bincount(groups, column)[groups] / counts for column in points.T], 1)

    starts, lengths = paths.recordings.around(rows)
    halves = np.unique(starts + (rows - starts) * 2 // lengths, return_inverse=True)[1]
    levels = means(np.unique(starts, return_inverse=True)[1])
    # The values of a slow source differ too, but they also drift within a recording.
    drift = np.mean((means(halves) - levels) ** 2)
    return bool(20 * drift < min(levels.var(axis=0).mean(), (points - levels).var()))


def _estimate_decorrelation_time(
    paths: Paths, usable: Segments, whitening: Whitening
) -> int | None:
    """The lag by which the increments have grown and then stopped growing, in every direction.

    There is none if some direction holds only a slow source, or nothing slower is left by then.
    """

    def covariance(lag: int) -> np.ndarray:
        # Second differences, which a smooth drift barely moves.
        rows = paths.recordings.followed_by(2 * lag).spread(N_PAIRS)[:, None] + lag * np.arange(3)
        before, now, after = paths.rows[rows[usable.holds(rows).all(axis=1)].T].astype(float)
        bends = ((after - now) - (now - before)) @ whitening.matrix.T
        return bends.T @ bends / (6 * len(bends) + 1e-9)

    length = paths.recordings.typical_length()
    if length < 16 or len(whitening.matrix) < 2:
        return None
    axes = compute_principal_axes(covariance(1))[1].T
    lags = [2**k for k in range(int(np.log2(length)) - 1)]
    sizes = np.array([np.vecdot(axes @ covariance(lag), axes) for lag in lags]) + 1e-300
    growth = sizes[1:] / sizes[:-1]
    # White noise is settled from the start, and says nothing about the sources.
    settled = (
        (growth < SETTLED) & (growth < np.maximum.accumulate(growth) - 0.1) & (sizes[1:] > 1e-5)
    )
    if not settled.any(axis=0).all():
        return None
    return int(lags[settled.argmax(axis=0).max() + 1])


def _slow_part_is_sources(
    paths: Paths, usable: Segments, flat: Paths, gentle: Paths, dominates: bool
) -> bool:
    """It is if the rest is only each sensor's own noise, or if both parts are mixed alike."""
    rows, fast = usable.followed_by(1).sample(4 * N_PAIRS), _sample(flat)
    peak = np.where(fast.any(axis=0), abs(fast).max(axis=0), np.inf)
    whole, later = (paths.rows[r] / peak for r in (rows, rows + 1))
    total, quick, steps = (np.cov(x.T) for x in (whole, fast / peak, later - whole))
    links, slow_links, step_links = map(compute_correlations, (quick, total - quick, steps))
    if np.median(abs(step_links).max(axis=1)) < 0.2:
        return True
    # A weak drift hides in the sources' slow part, but far slower still it has a channel to itself.
    variances = total.diagonal()
    shares = np.sort((variances - np.var(_sample(gentle) / peak, axis=0)) / (variances + 1e-300))
    if shares[-1] > 3 * shares[-2]:
        return False
    return not dominates and bool(np.linalg.norm(slow_links - links) < np.linalg.norm(links) / 2)


def _sample(paths: Paths) -> np.ndarray:
    return paths.rows[Segments.of(paths.complete_rows(), paths.lengths).sample(4 * N_PAIRS)]


def _subtract_running_mean(paths: Paths, usable: Segments, max_lag: int) -> Paths:
    """Blocks of the recordings, less the mean of the usable rows within `max_lag` of each row."""
    blocks = paths.recordings.select(paths.lengths > 0).thin(get_sample_size(paths), 2**14)
    rows, packed = blocks.rows(), Segments.packed(blocks.lengths)
    good = usable.holds(rows)
    values = paths.rows[rows] - paths.rows[usable.starts[0]].astype(float)
    values[~good] = 0
    values -= (
        packed.running_sums(values, max_lag)
        / np.maximum(packed.running_sums(good, max_lag), 1)[:, None]
    )
    values[~good] = np.nan
    return replace(paths, rows=values, lengths=blocks.lengths, form="list")
