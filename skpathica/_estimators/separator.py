"""What both separators share: a fitted model, and the methods that apply it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._input.labels import get_column_labels, get_row_index
from .._input.paths import Paths, as_paths
from .._model import SeparationModel
from .._preprocessing.counting import Count, count_by_variance, count_linear_sources
from .._preprocessing.recordings import (
    ComponentLimit,
    Recordings,
    prepare,
    prepare_all,
    reduce_components,
)
from .._preprocessing.sensors import get_imputer
from .._preprocessing.sentinels import find_sentinels, mask_sentinels
from .._preprocessing.sharing import count_shared_signals
from .._warnings import emit_warning
from .path_transformer import PathTransformer, get_output_container, is_frame_list

MAX_COUNTED_SOURCES = 128
MAX_LISTED_RUNS = 10


def check_n_components(value: Any) -> None:
    match value:
        case None | "auto":
            return
        case Integral() if int(value) >= 1:
            return
        case Real() if 0 < float(value) < 1:
            return
    raise ValueError(
        "n_components must be None, 'auto', a positive integer or a fraction between 0 and 1, got "
        f"{value!r}."
    )


def resolve_components(components: Any, names: Any) -> np.ndarray:
    """The indices among `names` of one component or several, each given by number or by name."""
    indices = {name: k for k, name in enumerate(names)}
    single = isinstance(components, str) or not np.iterable(components)
    numbers = [
        indices.get(item) if isinstance(item, str) else item
        for item in ([components] if single else components)
    ]
    if not all(type(k) is not bool and isinstance(k, Integral) for k in numbers) or not all(
        0 <= k < len(names) for k in np.array(numbers)
    ):
        raise ValueError(
            f"components must be integers from 0 to {len(names) - 1}, or names from {names[0]!r} "
            f"to {names[-1]!r}, got {components!r}."
        )
    return np.array(numbers, dtype=int)


def _warn_about_unchanged_rows(rows: np.ndarray) -> None:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1)[:MAX_LISTED_RUNS] + 1)
    listed = [f"{run[0]}" + f" to {run[-1]}" * (len(run) > 1) for run in runs[:MAX_LISTED_RUNS]]
    emit_warning(
        f"{len(rows)} rows were returned unchanged, because their measurements do not determine "
        f"the sources: rows {', '.join(listed)}{', ...' * (len(runs) > len(listed))}. They are "
        "the rows for which transform(X) gives NaN."
    )


class Separator(ClassNamePrefixFeaturesOutMixin, PathTransformer):
    """A fitted pointwise map from channels to sources, and back."""

    n_components: Any
    model_: Any  # a `SeparationModel`

    @property
    def n_components_(self) -> int:
        return self.model_.n_components

    def _read(self, X: Any, *, reset: bool = False) -> Paths:
        paths = super()._read(X, reset=reset)
        return paths if reset else mask_sentinels(paths, self.model_.preprocessor.sentinels)

    def _prepare(self, paths: Paths, n_components: Any, limit: ComponentLimit) -> Recordings:
        """Prepare training data, and resolve the number of components."""
        check_n_components(n_components)
        self.residual_memory_ = None
        if isinstance(n_components, Integral | None):
            return prepare(paths, None if n_components is None else int(n_components), limit)
        if n_components == "auto":
            data = prepare_all(paths, MAX_COUNTED_SOURCES)
            count = self._count_sources(data, paths)
        else:
            count = count_by_variance(data := prepare_all(paths, limit.most + 1), n_components)
        limit.check(count.n_components)
        self.residual_memory_ = count.residual_memory
        return reduce_components(data, paths, count.n_components)

    def _count_sources(self, data: Recordings, paths: Paths) -> Count:
        count, n_shared = count_linear_sources(data), count_shared_signals(paths)
        if n_shared and n_shared < count.n_components:  # the other directions are slow noise
            return Count(n_shared, count.residual_memory)
        return count

    def _set_model(self, model: SeparationModel, data: Recordings, paths: Paths) -> None:
        """Store a model, with the sentinels among the rows that its fit ignored."""
        found = [model.preprocessor.sentinels, find_sentinels(paths, data.ignored)]
        tables = [table for table in found if table is not None]
        preprocessor = model.preprocessor._replace(sentinels=np.vstack(tables) if tables else None)
        self.model_ = replace(model, preprocessor=preprocessor)
        self.ignored_rows_ = paths.locate_in_input(data.ignored)

    def _get_refit_params(self) -> dict[str, Any]:
        """Options to change for a fit that only checks this one."""
        raise NotImplementedError

    def _transform(self, X: Any) -> Any:
        paths = self._read(X)
        return paths.restore(self.model_.transform(paths))

    def inverse_transform(self, X: Any) -> Any:
        """Rebuild the channels, in their own units, from sources in any form of paths.

        With fewer components than the data's rank, the result lacks what the model leaves
        out, which is mostly noise. `remove_components` keeps that.
        """
        check_is_fitted(self)
        sources = as_paths(X)
        if sources.rows.shape[1] != self.n_components_:
            raise ValueError(f"Expected {self.n_components_} sources, got {sources.rows.shape[1]}.")
        names = list(self.get_feature_names_out())
        if sources.labels != names and set(sources.labels or ()) == set(names):
            raise ValueError("The sources' columns must be in the order that transform gave them.")
        return sources.map(self.model_.mix, self.n_features_in_)

    def remove_components(self, X: Any, components: Any) -> Any:
        """Rebuild `X` with some sources held at their mean, and all else unchanged.

        Parameters
        ----------
        X : paths
        components : int, str or list of them
            Columns of the output of `transform`, by number or by name.

        Returns
        -------
        paths
            In the form and units of `X`, including what the reduction left out. `set_output`
            applies as in `transform`, and keeps the columns and the index of `X`. Rows whose
            measurements do not determine the sources are returned unchanged, with a warning.
        """
        paths = PathTransformer._read(self, X)
        chosen = resolve_components(components, self.get_feature_names_out())

        def remove_sources(rows: np.ndarray) -> np.ndarray:
            sources = self.model_.unmix(rows)
            left_out = rows - self.model_.mix(sources)
            sources[:, chosen] = 0
            return self.model_.mix(sources) + left_out

        masked = mask_sentinels(paths, self.model_.preprocessor.sentinels)
        cleaned = masked.mapped(
            remove_sources, self.n_features_in_, get_imputer(self.model_.preprocessor.factors)
        )
        is_missing = np.isnan(masked.rows)
        is_unchanged = np.isnan(cleaned).any(axis=1) & ~is_missing.all(axis=1)
        np.copyto(cleaned, paths.rows, "unsafe", is_missing | np.isnan(cleaned))
        if len(chosen) and is_unchanged.any():
            _warn_about_unchanged_rows(paths.locate_in_input(np.flatnonzero(is_unchanged)))
        if is_frame_list(X):
            return list(map(self._wrap_like, X, paths.restore(cleaned), strict=True))
        if paths.form in ("recording", "long"):
            return self._wrap_like(X, paths.restore(cleaned))
        return paths.restore(cleaned)

    def _wrap_like(self, X: Any, rows: np.ndarray, names: list | None = None) -> Any:
        """`rows` in the container that `set_output` asks for, with `names` or the labels of `X`."""
        container = get_output_container(self) or get_config()["transform_output"]
        if container == "default":
            return rows
        numbered = [f"x{k}" for k in range(self.n_features_in_)]
        labels = names or get_column_labels(X) or list(getattr(self, "feature_names_in_", numbered))
        if container != "pandas":
            return nw.from_numpy(rows, list(map(str, labels)), backend=container).to_native()
        frame = nw.from_numpy(np.asarray(rows), backend="pandas").to_native()
        is_pandas = nw.dependencies.is_pandas_dataframe(X)
        frame = frame.set_axis(X.columns if is_pandas and not names else labels, axis=1)
        return frame if (index := get_row_index(X)) is None else frame.set_axis(index)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def get_diagnostic_inputs(estimator: Separator, X: Any) -> tuple[SeparationModel, Paths, Callable]:
    """The fitted model, `X` as it reads it, and a function ``refit(paths, seed)`` like its fit."""
    paths = estimator._read(X)
    params = estimator._get_refit_params() | {"n_components": estimator.n_components_}
    return estimator.model_, paths, partial(_refit, clone(estimator).set_params(**params))


def _refit(template: Separator, paths: Paths, seed: int) -> SeparationModel:
    return clone(template).set_params(random_state=seed).fit(paths).model_
