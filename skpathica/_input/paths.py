"""Where input enters: every accepted form becomes one table of rows, and can go back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .conversion import VALID_FORMS, convert_to_numbers, is_mne_object
from .labels import (
    ChannelNames,
    attach_labels,
    get_column_labels,
    get_row_index,
    group_instances,
    is_frame,
)
from .segments import Segments

CHUNK_VALUES = 2**20
type RowMap = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Paths:
    """Recordings laid end to end. `rows` keeps the input's dtype and, if it can, its memory."""

    rows: np.ndarray
    lengths: np.ndarray
    form: Literal["recording", "stack", "list", "long"]
    labels: list | None = None  # of the input's columns
    even_noise: bool = False  # the channels are principal components, with noise of one size
    row_index: Any = None  # in the long form, the input's MultiIndex
    row_order: Any = None  # in the long form, the input's row number for each of `rows`

    @property
    def float_dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.rows.dtype == np.float32 else np.float64)

    @property
    def is_named(self) -> bool:
        """Whether the channels came with strings for labels."""
        return bool(self.labels and isinstance(self.labels[0], str))

    @property
    def channel_names(self) -> ChannelNames | None:
        return tuple(map(str, self.labels)) if self.labels else None

    def describe_channels(self, channels: Any) -> str:
        """The labels or numbers of one channel or several, for a message."""
        labels, channels = self.labels or range(self.rows.shape[1]), np.atleast_1d(channels)
        listed = ", ".join(repr(labels[k]) for k in channels[:8])
        return listed if len(channels) <= 8 else f"{listed} and {len(channels) - 8} more"

    @property
    def recordings(self) -> Segments:
        return Segments.packed(self.lengths)

    def every(self, stride: int) -> Paths:
        """Keep every `stride`-th point of each recording."""
        kept = Segments(self.recordings.starts, -(-self.lengths // stride))
        return replace(self, rows=self.rows[kept.rows(stride)], lengths=kept.lengths)

    def only(self, rows: np.ndarray) -> Paths:
        """Keep these rows, which are in order."""
        lengths = np.diff(rows.searchsorted(np.r_[0, self.lengths.cumsum()]))
        return replace(self, rows=self.rows[rows], lengths=lengths)

    def restore(self, rows: np.ndarray) -> Any:
        """Give `rows`, one for each of ours, the form that the input had."""
        if self.form == "stack":
            return rows.reshape(len(self.lengths), -1, rows.shape[1])
        if self.form == "long":
            # The index travels with the result, so the next step of a pipeline sees the instances.
            return attach_labels(rows[self.row_order.argsort()], row_index=self.row_index)
        return np.split(rows, self.lengths.cumsum()[:-1]) if self.form == "list" else rows

    def locate_in_input(self, rows: np.ndarray) -> np.ndarray:
        """The input's row numbers for these of ours, in ascending order."""
        return np.sort(self.row_order[rows]) if self.form == "long" else rows

    def arrange_like(self, other: Paths) -> Paths:
        """Give a plain table the instances of `other`, if that is long-format and as long."""
        if (self.form, other.form) != ("recording", "long") or len(self.rows) != len(other.rows):
            return self
        return replace(self, rows=self.rows[other.row_order], lengths=other.lengths, form="list")

    def targets(self, y: Any) -> np.ndarray:
        """One entry of `y` for each row, from one for each time point or for each recording."""
        y = np.asarray(y) if is_frame(y) else y
        if self.form != "recording" and len(y) == len(self.lengths):
            parts = [np.asarray(part) for part in y]
            if [part.shape[:1] for part in parts] == [(n,) for n in self.lengths]:
                return np.concatenate(parts)
            if len({part.shape for part in parts}) == 1:
                return np.repeat(parts, self.lengths, axis=0)
        elif len(targets := np.asarray(y)) == len(self.rows):
            return targets[self.row_order] if self.form == "long" else targets
        raise ValueError("y must have one entry for each time point of X, or for each recording.")

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield float64 copies of a few rows at a time, with where they lie."""
        size = max(1, CHUNK_VALUES // self.rows.shape[1])
        for start in range(0, len(self.rows), size):
            where = slice(start, start + size)
            chunk = np.array(self.rows[where], dtype=np.float64, order="C")
            if np.isinf(chunk).any():
                name = self.describe_channels(np.isinf(chunk).any(axis=0).argmax())
                raise ValueError(f"Channel {name} contains infinity. Mark bad points with NaN.")
            yield where, chunk

    def complete_rows(self, *, required: bool = True) -> np.ndarray:
        """Flag the rows without NaN, and refuse a channel that has nothing else."""
        complete = np.ones(len(self.rows), dtype=bool)
        empty = np.ones(self.rows.shape[1], dtype=bool)
        with np.errstate(over="ignore", invalid="ignore"):
            if np.isfinite(self.rows.sum()):  # one quick pass settles the usual case
                return complete
        for where, chunk in self.chunks():
            missing = np.isnan(chunk)
            if missing.any():
                complete[where] = ~missing.any(axis=1)
                empty &= missing.all(axis=0)
            else:
                empty[:] = False
        if empty.any():
            raise ValueError(
                f"Channel {self.describe_channels(empty.argmax())} is all NaN. Drop it."
            )
        if required and not complete.any():
            raise ValueError("Every time point has NaN in some channel, so none can be used.")
        return complete

    def map(self, function: RowMap, width: int, fill: RowMap | None = None) -> Any:
        """The result of `mapped`, in the form that the input had."""
        return self.restore(self.mapped(function, width, fill))

    def mapped(self, function: RowMap, width: int, fill: RowMap | None = None) -> np.ndarray:
        """Apply `function` to the rows that are complete after `fill`. The others give NaN."""
        out = np.empty((len(self.rows), width), dtype=self.float_dtype)
        for where, chunk in self.chunks():
            chunk = fill(chunk) if fill else chunk
            if not np.isnan(chunk).any():
                out[where] = function(chunk)
                continue
            out[where] = np.nan
            if (complete := ~np.isnan(chunk).any(axis=1)).any():
                out[where][complete] = function(chunk[complete])
        return out


def is_recording_list(X: Any) -> bool:
    """Whether `X` is a sequence of tables. `loadmat` and `groupby` give those as objects."""
    objects = getattr(X, "ndim", 0) == 1 and X.dtype == object
    if not (objects or isinstance(X, list | tuple)):
        return False
    first = next(iter(X), 0)
    if isinstance(first, list | tuple):  # `np.ndim` raises for ragged lists
        return all(np.ndim(row) == 1 for row in first[:1]) and bool(first)
    return len(getattr(first, "shape", ())) == 2 or is_mne_object(first)


def as_paths(X: Any) -> Paths:
    """Read one recording, a stack, a list of recordings or a long-format frame."""
    if isinstance(X, Paths):
        return X
    if is_recording_list(X):
        return _read_list(list(X))
    array, labels = convert_to_numbers(X), get_column_labels(X)
    if array.ndim > 3 or not array.size:
        raise ValueError(f"{VALID_FORMS}, with at least one value; got shape {array.shape}.")
    if getattr(index := get_row_index(X), "nlevels", 1) > 1:
        order, lengths = group_instances(index)
        return Paths(array[order], lengths, "long", labels, row_index=index, row_order=order)
    lengths = np.full(len(array) if array.ndim == 3 else 1, array.shape[-2])
    rows = array.reshape(-1, array.shape[-1])
    return Paths(rows, lengths, "stack" if array.ndim == 3 else "recording", labels)


def _read_list(recordings: list) -> Paths:
    arrays = [convert_to_numbers(recording, min_samples=0) for recording in recordings]
    labels = get_column_labels(recordings[0])
    for k, (recording, array) in enumerate(zip(recordings, arrays, strict=True)):
        if array.shape[1:] != arrays[0].shape[1:]:
            raise ValueError(
                f"Recording {k} has shape {array.shape} and recording 0 has {arrays[0].shape}. "
                "Each must be (n_times, n_features), with the same channels; transpose any "
                "that has its channels first."
            )
        if labels and get_column_labels(recording) not in (None, labels):
            raise ValueError(f"Recording {k} has other columns, or another order, than the first.")
        index = get_row_index(recording)
        if getattr(index, "nlevels", 1) > 1 and len(group_instances(index)[1]) > 1:
            raise ValueError(
                f"{VALID_FORMS}, but recording {k} of the list holds several instances. Join the "
                "frames with pd.concat(X, keys=range(len(X)))."
            )
    rows = np.concatenate(arrays)
    if not len(rows):
        raise ValueError("Every recording is empty.")
    return Paths(rows, np.array([len(array) for array in arrays]), "list", labels)
