"""Contiguous segments of rows, and ways to sample them."""

from typing import NamedTuple

import numpy as np


class Segments(NamedTuple):
    """Runs of usable rows. None spans two recordings."""

    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, usable: np.ndarray, recording_lengths: np.ndarray) -> Segments:
        """Find the runs of true flags within each recording."""
        edges = np.flatnonzero(usable[1:] != usable[:-1]) + 1
        edges = np.unique(np.r_[0, edges, recording_lengths.cumsum()])
        keep = usable[edges[:-1]]
        return cls(edges[:-1][keep], np.diff(edges)[keep])

    @classmethod
    def packed(cls, lengths: np.ndarray) -> Segments:
        """Segments that follow each other with nothing between."""
        return cls(lengths.cumsum() - lengths, lengths)

    @property
    def n_points(self) -> int:
        return int(self.lengths.sum())

    @property
    def ends(self) -> np.ndarray:
        return self.starts + self.lengths

    def select(self, which: np.ndarray) -> Segments:
        return Segments(self.starts[which], self.lengths[which])

    def followed_by(self, span: int) -> Segments:
        """The rows that have at least `span` more after them in their segment."""
        return Segments(self.starts, self.lengths - span).select(self.lengths > span)

    def rows_at(self, ranks: np.ndarray) -> np.ndarray:
        """Row numbers of the points with these ranks, counted across the segments."""
        ends = self.lengths.cumsum()
        segment = ends.searchsorted(ranks, side="right")
        return ranks + (self.starts - ends + self.lengths)[segment]

    def around(self, rows: np.ndarray) -> Segments:
        """The segment that holds each of `rows`, or else the last one before it."""
        return self.select(np.maximum(self.starts.searchsorted(rows, side="right") - 1, 0))

    def latest(self, rows: np.ndarray) -> np.ndarray:
        """Move each of `rows` that lies in a gap back to the last row before it."""
        starts, lengths = self.around(rows)
        return rows.clip(starts, starts + lengths - 1)

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return self.latest(rows) == rows

    def joined(self, linked: np.ndarray) -> Segments:
        """Merge each segment that `linked` flags with the next, and with the rows between."""
        starts = self.starts[np.r_[True, ~linked]]
        return Segments(starts, self.ends[np.r_[~linked, True]] - starts)

    def ages(self) -> np.ndarray:
        """For each point, how many come before it in its segment."""
        before = self.lengths.cumsum() - self.lengths
        return np.arange(self.n_points) - np.repeat(before, self.lengths)

    def rows(self, stride: int = 1) -> np.ndarray:
        """Row numbers of all points, where those of a segment lie `stride` rows apart."""
        return np.repeat(self.starts, self.lengths) + stride * self.ages()

    def flags(self, n_rows: int) -> np.ndarray:
        """For each of `n_rows` rows, whether a segment holds it."""
        edges = np.c_[self.starts, self.ends].ravel()
        return np.repeat(np.arange(len(edges) + 1) % 2 == 1, np.diff(np.r_[0, edges, n_rows]))

    def spread(self, count: int) -> np.ndarray:
        """Row numbers of `count` points in order, one from each equal share of the segments."""
        # The golden ratio varies the place within a share, so no period in the data is matched.
        shares = np.arange(count) + np.arange(count) * 0.6180339887 % 1
        return self.rows_at((shares * (self.n_points / max(count, 1))).astype(np.int64))

    def sample(self, most: int) -> np.ndarray:
        """Row numbers spread over the segments: `most` of them, or all if there are fewer."""
        return self.spread(min(most, self.n_points))

    def cut(self, length: int) -> Segments:
        """Cut the longer segments into nearly equal pieces of at most `length`."""
        counts = -(-self.lengths // length)
        index = Segments.packed(counts).ages()
        start, size, count = (np.repeat(a, counts) for a in (*self, counts))
        first, last = size * index // count, size * (index + 1) // count
        return Segments(start + first, last - first)

    def thin(self, n_points: int, length: int) -> Segments:
        """Keep about `n_points`, in pieces of at most `length` from all over."""
        if self.n_points <= n_points:
            return self
        pieces = self.cut(length)
        count = len(pieces.starts)
        every = Segments.packed(np.array([count]))
        n_kept = max(1, count * n_points // self.n_points)
        while (kept := pieces.select(np.unique(every.spread(n_kept)))).n_points < n_points // 2:
            n_kept *= 2  # it fell on the scraps between gaps
        return kept

    def running_sums(self, values: np.ndarray, reach: int) -> np.ndarray:
        """For packed segments, the sum over each row's neighbours within `reach` in its segment."""
        rows, (starts, ends) = (
            np.arange(len(values)),
            np.repeat([self.starts, self.ends], self.lengths, 1),
        )
        totals = np.insert(values.cumsum(axis=0, dtype=float), 0, 0, axis=0)
        return totals[np.minimum(rows + reach + 1, ends)] - totals[np.maximum(rows - reach, starts)]

    def typical_length(self) -> int:
        """The greatest length reached by segments that together hold half of the points."""
        lengths = np.sort(self.lengths)[::-1]
        return int(lengths[lengths.cumsum().searchsorted(self.n_points / 2)])
