"""An adapter that lets ordinary transformers take stacks and lists of recordings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._input.paths import RowMap, as_paths
from .path_transformer import PathTransformer


class Pointwise(PathTransformer):
    """Apply a scikit-learn transformer to every time point of paths in any form.

    Rows with NaN are left out of the fit and come out as NaN. The transformer also gets `y`,
    which holds a target for each time point, in the form of `X`, or one for each recording.

    Parameters
    ----------
    transformer : estimator
        Such as ``StandardScaler()`` or ``PCA(3)``. It gets arrays of shape (n_points, n_features).

    Attributes
    ----------
    transformer_ : estimator
        The fitted clone.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> stack = np.random.default_rng(0).standard_normal((10, 50, 4))
    >>> Pointwise(PCA(2)).fit_transform(stack).shape
    (10, 50, 2)
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def _fit(self, X: Any, y: Any) -> None:
        if not (hasattr(self.transformer, "fit") and hasattr(self.transformer, "transform")):
            raise TypeError(f"transformer must have fit and transform, got {self.transformer!r}.")
        paths = self._read(X, reset=True)
        # Indexing copies, so a transformer that works in place cannot change the input.
        complete = paths.complete_rows()
        rows = paths.rows[complete].astype(np.float64, copy=False)
        targets = None if y is None else paths.targets(y)[complete]
        example = rows[:1].copy()
        self.transformer_ = clone(self.transformer).fit(rows, targets)
        self.n_features_out_ = self.transformer_.transform(example).shape[1]

    def _transform(self, X: Any) -> Any:
        paths = self._read(X)
        return paths.map(_densify_output(self.transformer_.transform), self.n_features_out_)

    @available_if(lambda self: hasattr(self.transformer, "inverse_transform"))
    def inverse_transform(self, X: Any) -> Any:
        """Apply the transformer's inverse to every time point."""
        check_is_fitted(self)
        inverse = _densify_output(self.transformer_.inverse_transform)
        return as_paths(X).map(inverse, self.n_features_in_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The transformer's names for its outputs.

        If it has none, outputs keep the inputs' names where their numbers agree, as in
        `FunctionTransformer`, and are numbered otherwise.
        """
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if hasattr(self.transformer_, "get_feature_names_out"):
            return self.transformer_.get_feature_names_out(names)
        numbered = np.array([f"pointwise{k}" for k in range(self.n_features_out_)], dtype=object)
        return names if len(names) == len(numbered) else numbered

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_out_")


def _densify_output(function: Callable[[np.ndarray], Any]) -> RowMap:
    return lambda rows: y.toarray() if sparse.issparse(y := function(rows)) else np.asarray(y)
