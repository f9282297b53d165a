"""Batches of short subsequences, read from recordings."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._input.segments import Segments
from .._preprocessing.recordings import Recordings

BLOCK_STEPS = 50  # batches that one compiled call steps through
MAX_CACHED_VALUES = 2**22
VALIDATION_PERIOD = 10  # one in so many blocks of rows is held out


class Batch(NamedTuple):
    values: Any  # (n_features, n_subsequences, n_times), whitened
    elapsed: Any  # (n_subsequences, n_times): the time since the recording began, from -1 to 1
    depth: Any = 0  # of the contrast on it, as data, so that depths can share compiled code


class Subsequences(NamedTuple):
    """The subsequences of `n_times` samples that begin at any of `starts`."""

    data: Recordings
    starts: Segments
    n_times: int
    batch_size: int
    duration: int = 0  # rows over which the elapsed time runs from -1 to 1; 0 holds it at 0
    dither: Any = ()  # rows of whitened steps, each added with a uniform weight from -0.5 to 0.5
    lags: tuple[int, ...] = ()  # for equal shares of a batch, in place of the longer `data.lag`
    depth: int = 0  # as in `Batch`
    cache: Any = None  # the whitened rows

    @classmethod
    def from_recordings(cls, data: Recordings, n_times: int, batch_size: int) -> Subsequences:
        span = (n_times - 1) * data.lag
        starts = data.segments.followed_by(span)
        if not starts.n_points:
            raise ValueError(
                f"The model needs {span + 1} consecutive samples, and the longest segment without "
                f"missing values has {data.segments.lengths.max()}. Pass longer recordings, or "
                "lower window if you raised it."
            )
        return cls(data, starts, n_times, batch_size)

    def with_cache(self) -> Subsequences:
        """Whiten a short recording once, because a training run reads each row many times."""
        shape = len(self.data.paths.rows), self.data.n_components
        if math.prod(shape) > MAX_CACHED_VALUES:
            return self
        cache, rows = np.zeros(shape, np.float32), self.data.segments.rows()
        cache[rows] = self.data.read(rows)
        return self._replace(cache=cache)

    def split(self) -> tuple[Subsequences, Subsequences]:
        """Training and validation subsequences, in blocks from all over the recordings."""
        span = (self.n_times - 1) * self.data.lag
        length = min(max(self.starts.n_points // 50, 2 * span), 256 * self.data.lag)
        blocks = self.starts.cut(length)
        is_held_out = np.arange(len(blocks.starts)) % VALIDATION_PERIOD == VALIDATION_PERIOD // 2
        if not is_held_out.any():
            return self, self
        training, validation = blocks.select(~is_held_out), blocks.select(is_held_out)
        if length < 8 * span:
            # Much of a short block also lies in its neighbours' subsequences, hiding overfitting.
            training = _trim_blocks(training, validation, span)
        return self._replace(starts=training), self._replace(starts=validation)

    def sample_randomly(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield stacks of `BLOCK_STEPS` batches."""
        while True:
            ranks = rng.integers(self.starts.n_points, size=(BLOCK_STEPS, self.batch_size))
            yield self._read_batches(self.starts.rows_at(ranks), rng)

    def sample_evenly(self, *, shuffle: bool) -> Batch:
        """One stack of batches that covers the data evenly, and is the same at every call."""
        rng, first = np.random.default_rng(0), self.starts.spread(BLOCK_STEPS * self.batch_size)
        first = rng.permutation(first) if shuffle else first
        return self._read_batches(first.reshape(BLOCK_STEPS, -1), rng)

    def _read_batches(self, first: np.ndarray, rng: np.random.Generator) -> Batch:
        lags = np.repeat(lags := self.lags or (self.data.lag,), first.shape[1] // len(lags))
        rows = first[..., None] + np.outer(lags, np.arange(self.n_times))
        read = self.data.read if self.cache is None else partial(self.cache.take, axis=0)
        # One small product for each batch: a large one wakes BLAS threads that compete with JAX.
        values = read(rows.reshape(BLOCK_STEPS, -1)).astype(np.float32, copy=False)
        if len(self.dither):
            weights = rng.random((*values.shape[:2], len(self.dither)), np.float32) - 0.5
            values += weights @ self.dither.astype(np.float32)
        elapsed = np.zeros(rows.shape, dtype=np.float32)
        if self.duration:
            offsets = rows - self.data.paths.recordings.around(first).starts[..., None]
            elapsed[:] = np.minimum(2 * self.data.spacing * offsets / self.duration - 1, 1)
        values = np.moveaxis(values.reshape(*rows.shape, -1), -1, 1)
        return Batch(values, elapsed, np.full(BLOCK_STEPS, self.depth, np.int32))


def _trim_blocks(blocks: Segments, others: Segments, distance: int) -> Segments:
    """Trim `blocks` to lie further than `distance` from all `others`, if that leaves any rows."""
    following = others.starts.searchsorted(blocks.starts)
    starts = np.maximum(blocks.starts, np.r_[0, others.ends + distance][following])
    ends = np.minimum(blocks.ends, np.r_[others.starts - distance, blocks.ends[-1]][following])
    return Segments(starts, ends - starts).select(ends > starts) if any(ends > starts) else blocks
