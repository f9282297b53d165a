"""Conversion of one array, sparse matrix or data frame to a NumPy array of numbers."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .labels import get_column_labels, is_frame

MAX_CHANNELS = 2**14
VALID_FORMS = (
    "Expected a recording (n_times, n_features), a stack (n_paths, n_times, n_features), a flat "
    "list of recordings, or a DataFrame indexed by (instance, time)"
)


def convert_to_numbers(X: Any, min_samples: int = 1) -> np.ndarray:
    """Missing values become NaN. A numeric array keeps its dtype and its memory."""
    if is_mne_object(X):
        raise ValueError(
            f"{VALID_FORMS}, got MNE's {type(X).__name__}. Pass skpathica.interop.mne_data(inst), "
            "or call fit_mne_ica(inst)."
        )
    labels = get_column_labels(X)
    if sparse.issparse(X):
        check_channel_count(X.shape[-1])
        X = X.toarray()
    elif is_frame(X):
        X = _convert_frame(X)
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    try:
        X = np.asarray(X)
    except ValueError as error:
        raise ValueError(
            f"{VALID_FORMS}, got nested sequences of unequal lengths. Flatten sessions of trials "
            "with [trial for session in X for trial in session]."
        ) from error
    if X.dtype.kind == "f" and X.ndim > 1 and X.size:
        return X  # which `check_array` would accept, in the time that one row's transform takes
    if X.dtype == object and (pandas := nw.dependencies.get_pandas()):
        X = np.where(pandas.isna(X), np.nan, X)  # NumPy cannot convert pd.NA
    try:
        array = check_array(
            X, allow_nd=True, ensure_all_finite=False, ensure_min_samples=min_samples
        )
    except (ValueError, TypeError) as error:
        _check_elements(X, labels, error)
        raise
    if array.dtype.kind in "mM":
        raise ValueError("The channels hold dates or times, not numbers.")
    return array


def is_mne_object(X: Any) -> bool:
    return hasattr(X, "ch_names") and hasattr(X, "get_data")


def check_channel_count(n_features: int) -> None:
    if n_features > MAX_CHANNELS:
        raise ValueError(
            f"Got {n_features} channels, and the limit is {MAX_CHANNELS}. Check the axis order "
            "(time second-last, channels last), or pool neighbouring channels."
        )


def _convert_frame(X: Any) -> np.ndarray:
    labels = get_column_labels(X) or []
    if nw.dependencies.is_pandas_like_dataframe(X):
        X = X.set_axis(range(len(labels)), axis=1)
    frame = nw.from_native(X, eager_only=True)
    for label, dtype in zip(labels, frame.schema.dtypes(), strict=True):
        if dtype.is_temporal():
            raise ValueError(f"Channel {label!r} holds dates or times. Leave it out.")
    return frame.to_numpy()


def _check_elements(table: np.ndarray, labels: list | None, error: Exception) -> None:
    """Name the channel that is not numeric, which scikit-learn's error does not."""
    if table.dtype.kind not in "OUS" or not table.size:
        return
    if table.ndim < 2 or isinstance(table.flat[0], list | np.ndarray):
        raise ValueError(f"{VALID_FORMS}, got objects of shape {table.shape}.") from error
    for k, column in enumerate(table.reshape(-1, table.shape[-1]).T):
        for value in column.tolist():
            if isinstance(value, str) or hasattr(value, "strftime"):
                raise ValueError(
                    f"Channel {labels[k] if labels else k!r} holds text or dates, such as "
                    f"{value!r}. Drop or convert it."
                ) from error
