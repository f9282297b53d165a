"""From sources, known only up to order and a monotone map, to physical units."""

from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import optimize, stats
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._input.labels import align_by_index, is_frame
from .._input.paths import Paths, as_paths
from .._monotone import estimate_error, fit_monotone
from .path_transformer import PathTransformer

MIN_REFERENCES = 5
MIN_CORRELATION = 0.8  # an even blend of two sources reaches 0.71 with each
SIGNIFICANCE = 0.01
MAX_REFERENCES = 2000  # more would barely change so smooth a map


class SourceCalibration(PathTransformer):
    """Turn separated sources into physical quantities, from a few reference measurements.

    Each reference is matched to the component that follows it, and gets a smooth, strictly
    monotone map. Beyond the references the map goes on straight, or exponentially if
    cross-validation prefers that for a positive quantity.

    Attributes
    ----------
    matches_ : ndarray of shape (n_references,)
        The component that each reference follows.
    held_out_error_ : ndarray of shape (n_references,)
        A cautious estimate of the root mean square error over the sources' distribution, in the
        reference's units. It is the cross-validated error, raised for a small number of
        references and for the part of the sources' range that they do not cover.
    maps_ : list of callable
        For each reference, the map from its component.
    reference_names_ : list of str
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the sources had names.

    Examples
    --------
    >>> sources = np.random.default_rng(0).standard_normal((1000, 2))
    >>> metres = np.full(1000, np.nan)
    >>> metres[::100] = 5 - 2 * sources[::100, 1]
    >>> calibration = SourceCalibration().fit(sources, metres)
    >>> calibration.matches_, calibration.transform([[0, 1]]).round(3)
    (array([1]), array([[3.]]))
    """

    def fit(self, X: Any, y: Any = None) -> SourceCalibration:
        """Match the references to the sources, and learn a map for each.

        Parameters
        ----------
        X : paths
            The sources.
        y : array, DataFrame or Series
            The references: a column for each quantity and a row for each time point of `X`, with
            NaN where it was not measured. For a stack or a list, it has the same form. If
            both have a pandas index, rows are matched by it, and unmeasured rows may be absent.

        Raises `ValueError` for a reference with under 5 values, or that no component follows.
        """
        return super().fit(X, y)

    def _fit(self, X: Any, y: Any) -> None:
        sources = self._read(X, reset=True)
        references, names = _read_references(sources, X, y)
        complete = sources.complete_rows()
        samples = [
            _sample(sources.rows, column, complete, name)
            for column, name in zip(references.T, names, strict=True)
        ]
        self.matches_ = _match(samples, names)
        quantiles = np.nanquantile(sources.rows, (np.arange(1000) + 0.5) / 1000, axis=0)
        curves, errors = [], []
        for (x, values), k in zip(samples, self.matches_, strict=True):
            source_range = (
                float(np.nanmin(sources.rows[:, k])),
                float(np.nanmax(sources.rows[:, k])),
            )
            curves.append(fit_monotone(x[:, k], values, source_range))
            errors.append(estimate_error(x[:, k], values, curves[-1], quantiles[:, k]))
        self.maps_, self.held_out_error_ = curves, np.array(errors)
        self.reference_names_ = names

    def _transform(self, X: Any) -> Any:
        sources = self._read(X)
        quantities = np.empty((len(sources.rows), len(self.maps_)), sources.float_dtype)
        for where, chunk in sources.chunks():
            columns = zip(self.maps_, chunk.T[self.matches_], strict=True)
            quantities[where] = np.transpose([curve(source) for curve, source in columns])
        return sources.restore(quantities)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The references' names, or "reference0", "reference1" and so on."""
        check_is_fitted(self)
        return np.array(self.reference_names_, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "matches_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _read_references(sources: Paths, X: Any, y: Any) -> tuple[np.ndarray, list[str]]:
    if y is None:
        raise ValueError("SourceCalibration requires y, the references, but the target y is None.")

    def convert_to_table(part: Any, n_time_axes: int = 1) -> Any:
        if hasattr(part, "to_frame"):  # a Series
            return part.to_frame("reference0" if part.name in (None, "") else part.name)
        is_column = not is_frame(part) and np.ndim(part) == n_time_axes
        return np.expand_dims(part, -1) if is_column else part

    if sources.form in ("stack", "list") and isinstance(y, list | tuple):
        parts = zip_longest(list(X)[: len(y)], y)
        y = [align_by_index(part, convert_to_table(references)) for part, references in parts]
    else:
        is_stacked = np.shape(y) == (len(sources.lengths), sources.lengths[0])
        y = align_by_index(X, convert_to_table(y, 2 if is_stacked else 1))
    references = as_paths(y).arrange_like(sources)
    pooled = references.form in ("recording", "long") and len(references.rows) == len(sources.rows)
    if not (pooled or np.array_equal(references.lengths, sources.lengths)):
        raise ValueError(
            f"The references have {len(references.rows)} rows and the sources {len(sources.rows)}. "
            "Give a row for each time point of each recording, with NaN where none was measured."
        )
    numbered = [f"reference{k}" for k in range(references.rows.shape[1])]
    values = np.concatenate([chunk for _, chunk in references.chunks()])
    if references.form == "long" and sources.form == "recording":
        values = values[references.row_order.argsort()]
    return values, list(references.channel_names or numbered)


def _sample(
    sources: np.ndarray, reference: np.ndarray, complete: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(complete & ~np.isnan(reference))
    if len(rows) < MIN_REFERENCES:
        raise ValueError(
            f"Reference {name!r} has {len(rows)} values in rows that have sources. It needs at "
            f"least {MIN_REFERENCES}."
        )
    if not np.ptp(reference[rows]):
        raise ValueError(f"Reference {name!r} has the same value each time. Measure other levels.")
    if len(rows) > MAX_REFERENCES:
        rows = np.random.default_rng(0).choice(rows, MAX_REFERENCES, replace=False)
    return sources[rows].astype(float), reference[rows]


def _match(samples: list[tuple[np.ndarray, np.ndarray]], names: list[str]) -> np.ndarray:
    """A component for each reference, and different ones where the correlations allow."""
    strengths = np.array([_correlations(*sample) for sample in samples])
    degrees = np.array([[len(values) - 2] for _, values in samples])
    t = stats.t.isf(SIGNIFICANCE / 2 / strengths.shape[1], degrees)
    needed = np.maximum(t / np.sqrt(degrees + t * t), MIN_CORRELATION)
    for name, row, (least,) in zip(names, strengths, needed, strict=True):
        if row.max() < least:
            raise ValueError(
                f"No component follows reference {name!r}. The closest, component {row.argmax()}, "
                f"has a correlation of {row.max():.2f}, and this many values need {least:.2f}. "
                "Check the separation with diagnose, and that the rows line up."
            )
    matches, follows = strengths.argmax(axis=1), strengths >= needed
    rows, columns = optimize.linear_sum_assignment(strengths * follows, maximize=True)
    matches[rows] = np.where(follows[rows, columns], columns, matches[rows])
    return matches


def _correlations(sources: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of the ranks or, since few or tied values have coarse ranks, of the values if higher."""
    table = np.c_[values / abs(values).max(), sources].T
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant source follows nothing
        plain, ranked = (np.corrcoef(x)[0, 1:] for x in (table, stats.rankdata(table, axis=1)))
    # Ranks agree by chance in one of 60 orders of five values, so those are not enough alone.
    return np.nan_to_num(np.maximum(abs(plain), abs(ranked) * (1 - 1 / len(values) ** 2)))
