"""Labels of channels and rows, on data frames and on arrays that stand for labelled data."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

type ChannelNames = tuple[str, ...]


class LabelledArray(np.ndarray):
    """An array that keeps MNE's channel names, or the row index of a long-format frame.

    Element-wise operations and copies keep the labels. Indexing an axis drops that axis's labels.
    """

    labels: tuple[tuple[int, ...], ChannelNames | None, Any] = (), None, None  # with their shape

    @property
    def channel_names(self) -> ChannelNames | None:
        return self.labels[1] if self.labels[0] == self.shape else None

    @property
    def row_index(self) -> Any:
        return self.labels[2] if self.labels[0] == self.shape else None

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, LabelledArray):
            self.labels = parent.labels

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else super().__array_wrap__(array, context)

    def __getitem__(self, key: Any) -> Any:
        result = np.asarray(self)[key]
        keys = key if isinstance(key, tuple) else (key,)
        keeps_channels = len(keys) < self.ndim and all(k is not Ellipsis for k in keys)
        if self.channel_names and keeps_channels and np.ndim(result) >= 2:
            return attach_labels(result, self.channel_names)
        return result

    def __reduce__(self) -> tuple:
        return attach_labels, (np.asarray(self), self.channel_names, self.row_index)


def attach_labels(
    array: np.ndarray, channel_names: ChannelNames | None = None, row_index: Any = None
) -> LabelledArray:
    labelled = array.view(LabelledArray)
    labelled.labels = array.shape, channel_names, row_index
    return labelled


def is_frame(X: Any) -> bool:
    # For an array, narwhals' search takes longer than transforming a row.
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


def get_column_labels(X: Any) -> list | None:
    """The labels of the last axis, of any type, or None if `X` has none."""
    if isinstance(X, LabelledArray):
        return list(X.channel_names) if X.channel_names else None
    if not is_frame(X):
        return None
    if nw.dependencies.is_pandas_like_dataframe(X):
        return list(X.columns)  # narwhals refuses duplicate labels, which pandas allows
    return nw.from_native(X).columns


def get_row_index(X: Any) -> Any:
    """The pandas index of the rows of `X`, or None."""
    if isinstance(X, np.ndarray):
        return X.row_index if isinstance(X, LabelledArray) else None
    if nw.dependencies.is_pandas_like_dataframe(X) or nw.dependencies.is_pandas_like_series(X):
        return X.index
    return None


def align_by_index(X: Any, y: Any) -> Any:
    """Reorder the rows of a pandas `y` to match the index of `X`, with NaN where it has none."""
    index, y_index = get_row_index(X), get_row_index(y)
    if index is None or y_index is None or isinstance(y, np.ndarray) or index.equals(y_index):
        return y
    y = y.dropna(how="all")
    advice = "Give both the same index, or pass y.to_numpy() to match the rows by position."
    if not (index.is_unique and y.index.is_unique):
        raise ValueError(f"X and y have different indices, with duplicate labels. {advice}")
    if len(unmatched := y.index[~y.index.isin(list(index))]):
        raise ValueError(
            f"The index of y has {len(unmatched)} labels that are not in the index of X, such as "
            f"{unmatched[0]!r}. {advice}"
        )
    return y.reindex(index)


def group_instances(index: Any) -> tuple[np.ndarray, np.ndarray]:
    """The row order that puts each instance of a MultiIndex in time order, and their lengths."""
    time_level = _find_time_level(index)
    instances = index.droplevel(time_level).factorize(use_na_sentinel=False)[0]
    times = index.get_level_values(time_level)
    # Text does not sort in time order ("t10" < "t2"), so those rows keep their order.
    ranks = times.factorize(sort=True)[0] if times.dtype.kind in "iufmM" else np.arange(len(index))
    return np.lexsort((ranks, instances)), np.bincount(instances)


def _find_time_level(index: Any) -> int:
    """The level whose name contains "time", or else the last one of numbers or dates."""
    kinds = [level.dtype.kind for level in index.levels]
    named = [k for k, name in enumerate(index.names) if "time" in str(name).lower()]
    ordered = [k for k, kind in enumerate(kinds) if kind in "iufmM"] or [index.nlevels - 1]
    if not named and kinds[ordered[-1]] in "iu" and "M" in kinds:
        raise ValueError(
            f"The index has a level of dates and a later level of integers ({list(index.names)}), "
            "so either could be time. Name the time level 'time'."
        )
    return (named or ordered)[-1]
