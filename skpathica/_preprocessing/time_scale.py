"""How far apart to read samples, and whether their order matters at all."""

from bisect import bisect
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import stats

from .._input.paths import Paths
from .._input.segments import Segments
from .whitening import Whitening

type Reader = Callable[[np.ndarray], np.ndarray]
N_PAIRS = 4096
FAIR_CHANGE = 0.25
SIGNAL_AUTOCORRELATION = 0.93
MIN_INCREMENTS = 32  # that a typical segment must hold at the chosen lag


def choose_lag(paths: Paths, usable: Segments, whitening: Whitening) -> int:
    """The shortest lag, found by doubling, at which the whitened increments are informative.

    That is where they become a fair fraction of the signal, or sooner if their mean square
    grows about in proportion to the lag. Such a signal diffuses, so each sample brings news.
    Faster growth means oversampling, and slower growth means that the increments are sensor noise.
    """

    @cache
    def change(lag: int) -> float:
        first = paths.recordings.followed_by(lag).spread(N_PAIRS)
        first = first[usable.holds(first) & usable.holds(first + lag)]
        steps = _steps(paths, whitening, first, first + lag)
        return float(np.minimum(steps**2, 4).sum() / max(steps.size, 1)) + 1e-300

    shortest = lag = estimate_hold_length(paths, usable)
    length = paths.recordings.typical_length()
    # Offsets between recordings and rare events count in the whitening, but not in most increments.
    fair = FAIR_CHANGE * min(1, max(change(length // k) for k in (2, 3, 7)))
    while 2 * lag * MIN_INCREMENTS <= length and change(lag) < fair:
        growth = np.diff(np.log2([change(lag * 2**k) for k in range(4)]))
        if growth[0] > 0.6 and growth.max() < 1.25:
            break
        lag *= 2
    while lag > shortest:
        if (
            find_readable_segments(paths, usable, whitening, lag).typical_length()
            >= MIN_INCREMENTS * lag
        ):
            break
        lag //= 2
    return lag


def estimate_signal_lag(read: Reader, segments: Segments, lag: int) -> int:
    """From `lag` up, the longest lag that keeps most of the autocorrelation at one row.

    White noise scales all autocorrelations alike, so it does not shorten this lag.
    """

    def compute_autocorrelation(lag: int) -> float:
        rows = segments.followed_by(lag).sample(2 * N_PAIRS)
        now, later = read(rows), read(rows + lag)
        return 2 * np.vdot(now, later) / (np.vdot(now, now) + np.vdot(later, later) + 1e-300)

    threshold = SIGNAL_AUTOCORRELATION * abs(compute_autocorrelation(1))
    while (longer := lag + max(1, lag // 2)) * MIN_INCREMENTS <= segments.typical_length():
        if compute_autocorrelation(longer) < threshold:
            break
        lag = longer
    return lag


def find_readable_segments(
    paths: Paths, usable: Segments, whitening: Whitening, lag: int
) -> Segments:
    """Where the fit may read: between the gaps, if that leaves enough.

    Scattered drop-outs and spikes would cut an oversampled signal into blocks too short for its
    time scale. Then a gap is closed if it is far shorter than a increment and the signal runs on.
    """
    if lag < 4 or usable.typical_length() >= MIN_INCREMENTS * lag:
        return usable
    before, after = usable.ends[:-1] - 1, usable.starts[1:]
    linked = after - before - 1 <= lag // 4
    linked &= paths.recordings.around(after).starts <= before
    jumps = _steps(paths, whitening, before[linked], after[linked])
    linked[linked] = (jumps**2).mean(axis=1) < FAIR_CHANGE
    return usable.joined(linked)


def estimate_hold_length(paths: Paths, segments: Segments) -> int:
    """For how many rows each measurement is repeated, as after upsampling by a forward fill."""

    def repeats(lag: int) -> float:
        first = segments.followed_by(lag).spread(N_PAIRS)
        return float((paths.rows[first + lag] == paths.rows[first]).all(axis=1).mean())

    longest = segments.typical_length() // 4
    if longest < 2 or (share := repeats(1)) < 0.25:
        return 1
    # Signals that jump at random times also repeat, but take several mean waits to all change.
    lags = range(1, min(longest, int(2 / max(1 - share, 1 / N_PAIRS))) + 1)
    found = bisect(lags, False, key=lambda lag: repeats(lag) < 0.005)
    return lags[found] if found < len(lags) else 1


def has_temporal_dependence(read: Reader, segments: Segments, lag: int) -> bool:
    """Whether the rank of any channel, or its distance from the median, predicts its next one."""
    rows = segments.followed_by(lag).sample(4 * N_PAIRS)
    if len(rows) < 8:
        return False
    ranks = stats.rankdata(np.stack([read(rows), read(rows + lag)]), axis=1) / (len(rows) + 1)
    features = np.concatenate([ranks, abs(ranks - 0.5)], axis=-1)
    now, later = features - features.mean(axis=1, keepdims=True)
    spread = np.sqrt((now**2).mean(axis=0) * (later**2).sum(axis=0))
    return bool(
        (abs((now * later).sum(axis=0)) > stats.norm.isf(1e-4 / len(spread)) * spread).any()
    )


def _steps(paths: Paths, whitening: Whitening, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return whitening.apply(paths.rows[end]) - whitening.apply(paths.rows[start])
