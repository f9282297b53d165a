"""Telling artifacts from the events of a sparse source.

Both are far from what their channel usually does. A source reaches several channels, in the same
proportions each time. A artifact hits one channel, or takes a new direction each time.
"""

import numpy as np

from .._input.paths import Paths
from .._input.segments import Segments
from .._statistics import compute_principal_axes
from .contamination import find_contaminated_readings
from .repeats import SAMPLE_POINTS

FAR = 5  # in usual increments for a spike, and in the range of 98% of the samples for a level
SPIKE_LENGTH = 3
NEARBY = np.arange(-8, 8)
MIN_EVENTS = 4  # rows, to show that a direction is kept
SPARE = 4  # channels for each component
MAX_SPIKE_RATE = 0.03  # among redundant channels, more spikes are the sensors' normal response
CROWDED = 0.002  # of the rows: so many spikes hide each other, and call for another look
LEVERAGE = 0.2  # a row that alone holds this fraction of a direction's variance is an event
SPREAD = 0.15  # the sine of the angle within which events share a direction


def find_outliers(paths: Paths, usable: np.ndarray, n_components: int | None) -> np.ndarray:
    """Flag the artifacts among the `usable` rows."""
    outlier_channels = find_contaminated_readings(paths, usable)
    artifacts = outlier_channels >= 0
    finders = [_find_excursions, _find_spikes]
    while finders:
        segments = Segments.of(usable & ~artifacts, paths.lengths)
        if segments.followed_by(1).n_points < len(NEARBY):
            break
        rows, events = (find := finders.pop())(paths, segments)
        is_redundant = paths.rows.shape[1] > SPARE * (n_components or np.inf)
        if find is _find_spikes and is_redundant and len(rows) > MAX_SPIKE_RATE * usable.sum():
            rows, events = _keep_out_of_range(paths, segments, rows, events)
        is_source, outlier_channels[rows] = _classify_events(rows, events.clip(-1e100, 1e100))
        artifacts[rows] = ~is_source
        if find is _find_spikes and np.sum(~is_source) > CROWDED * usable.sum():
            finders.append(_find_spikes)
    if (suspects := np.unique(outlier_channels[artifacts & (outlier_channels >= 0)])).size:
        rest = Segments.of(usable & ~artifacts, paths.lengths)
        artifacts &= ~np.isin(
            outlier_channels, _find_required_channels(paths, rest, suspects, n_components)
        )
    return artifacts


def _find_spikes(paths: Paths, segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """The rows that leave both their neighbours far behind, and by how many times the limit."""
    pairs = segments.followed_by(1).sample(SAMPLE_POINTS)
    steps = abs(_read(paths, pairs + 1) - _read(paths, pairs))
    typical = np.maximum(1.5 * np.median(steps, axis=0), _estimate_amplitude(_read(paths, pairs)))
    limit = _limit(steps, typical)
    usable, found = segments.flags(len(paths.rows)), []
    for where, chunk in paths.chunks():
        unusable = np.flatnonzero(~usable[where])
        chunk[unusable] = paths.rows[segments.latest(where.start + unusable)]
        padded = np.pad(chunk, ((SPIKE_LENGTH, SPIKE_LENGTH), (0, 0)), "edge")
        sides = padded[: len(chunk)], padded[-len(chunk) :]
        excess = chunk - chunk.clip(np.fmin(*sides), np.fmax(*sides))
        rows, channels = np.divmod(np.flatnonzero(abs(excess) > limit), len(limit))
        # Where a source is loud or a sensor's gain is high, all increments are large.
        nearby = chunk[(rows[:, None] + NEARBY).clip(0, len(chunk) - 1), channels[:, None]]
        local = np.sort(abs(np.diff(nearby)))[:, len(NEARBY) // 2]
        rows = np.unique(rows[(abs(excess[rows, channels]) > FAR * local) & usable[where][rows]])
        found.append((where.start + rows, excess[rows] / limit))
    return np.concatenate([rows for rows, _ in found]), np.concatenate([e for _, e in found])


def _keep_out_of_range(
    paths: Paths, segments: Segments, rows: np.ndarray, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The spikes that land well outside their channel's range. Redundancy absorbs the others."""
    low, high = np.quantile(_read(paths, segments.sample(SAMPLE_POINTS)), [0.05, 0.95], axis=0)
    outside = abs(_read(paths, rows) - (low + high) / 2) > 2 * (high - low)
    kept = (outside & (abs(events) > 1)).any(axis=1)
    return rows[kept], events[kept]


def _find_excursions(paths: Paths, segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lie far from the median, and by how many times the limit."""
    sample = _read(paths, segments.sample(SAMPLE_POINTS))
    centre = np.median(sample, axis=0)
    distances, far = abs(sample - centre), segments.flags(len(paths.rows))
    typical = np.maximum(np.quantile(distances, 0.98, axis=0), _estimate_amplitude(sample))
    limit = _limit(distances, typical)
    for where, chunk in paths.chunks():
        far[where] &= (abs(chunk - centre) > limit).any(axis=1)
    rows = np.flatnonzero(far)
    return rows, (_read(paths, rows) - centre) / limit


def _classify_events(rows: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flag the events of sources, and give the channel of those that keep to one, or else -1.

    Each round takes out the events along the commonest direction that is left.
    """
    d = events.shape[1]
    is_source, outlier_channels = np.zeros(len(rows), dtype=bool), np.full(len(rows), -1)
    left = np.arange(len(rows))
    # Exact copies are sentinels. Only a noise-free source, in vast units, makes them too.
    _, copy_of, n_copies = np.unique(events, axis=0, return_inverse=True, return_counts=True)
    left = left[(n_copies[copy_of.ravel()] == 1) | (abs(events).max(axis=1, initial=0) > 1e50)]
    while len(left) >= MIN_EVENTS:
        pool = left[:: len(left) // 256 + 1]
        along = _along(events[pool], events[pool])
        members = pool[along[:, along.sum(axis=0).argmax()]]
        if len(members) < max(MIN_EVENTS, len(pool) / (2 * d)):
            break
        first = int(abs(events[members]).sum(axis=0).argmax())
        mean = np.sign(events[members, first]) @ events[members] / len(members)
        found = left[_along(events[left], mean[None])[:, 0] | np.isin(left, members)]
        others = abs(mean) * (np.arange(d) != first)
        n_occasions = min(1 + int(np.sum(np.diff(rows[found]) > 1)), len(members), 100)
        if others.max() < 1 / np.sqrt(n_occasions):
            outlier_channels[found] = first
        else:  # unless it is two faulty channels that coincide
            is_source[found] = 10 * len(found) > min(
                np.sum(outlier_channels == c) for c in (first, others.argmax())
            )
        left = np.setdiff1d(left, found)
    return is_source, outlier_channels


def _along(events: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """For each event and direction, whether what is left of the event beside it is ordinary."""
    squares = np.vecdot(events, events)[:, None]
    beside = squares - (events @ (directions.T / np.linalg.norm(directions, axis=1))) ** 2
    return beside < np.maximum(SPREAD**2 * squares, 0.5 + 2 * events.shape[1] / FAR**2)


def _find_required_channels(
    paths: Paths, rest: Segments, suspects: np.ndarray, n_components: int | None
) -> np.ndarray:
    """The channels whose own events fill a wanted dimension that nothing else could."""
    sample = _read(paths, rest.sample(SAMPLE_POINTS))
    sample -= sample[:1]
    sample /= np.where(sample.any(axis=0), abs(sample).max(axis=0, initial=0), 1)
    for _ in range(8):  # a few events may have been missed, and would hold a dimension up
        deviations, axes = compute_principal_axes(sample.T @ sample)
        sample = sample[np.sum((sample @ (axes / deviations)) ** 2, axis=1) < LEVERAGE]
    empty = deviations < max(1e-6 * deviations[0], 1e-9)
    if np.count_nonzero(~empty) >= (n_components or len(empty)):
        return suspects[:0]
    loadings = axes[suspects][:, empty].round(4)
    return suspects[np.vecdot(loadings, np.linalg.pinv(loadings).T) > 0.99]


def _estimate_amplitude(sample: np.ndarray) -> np.ndarray:
    """Each channel's typical peak if most rise from a lower bound, as counts do; otherwise 0."""
    heights = np.sort(sample - sample.min(axis=0), axis=0)
    n_active = np.count_nonzero(heights, axis=0)
    high = heights[-1 - n_active // 10, np.arange(len(n_active))]
    is_bounded = (n_active > 0.004 * len(sample)) & (high > 2 * heights[len(heights) // 2])
    return high * is_bounded * (is_bounded.mean() > 0.5)


def _limit(sizes: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """In a channel that is nearly always still, any movement is an event. One more count is not."""
    unit = sizes.min(axis=0, where=sizes > 0, initial=np.inf)
    counts = np.mean(sizes == unit, axis=0) > 0.005
    return np.maximum(FAR * np.where(counts & (usual == 0), unit, usual), 1e-100)


def _read(paths: Paths, rows: np.ndarray) -> np.ndarray:
    return paths.rows[rows].astype(float)
