"""What all transformers share: they take paths in any form, and return that form."""

import copy
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._input.axis_order import make_axis_order_error
from .._input.labels import ChannelNames, is_frame
from .._input.paths import Paths, as_paths, is_recording_list


def check_channel_names(paths: Paths, expected: ChannelNames | None) -> None:
    """Cover the labels that scikit-learn does not check: MNE's, and those that are not strings."""
    names = paths.channel_names
    if not (names and expected) or names == expected:
        return
    if (paths.is_named and not expected[0].isdigit()) or sorted(names) == sorted(expected):
        missing, unseen = (
            [name for name in a if name not in b] for a, b in [(expected, names), (names, expected)]
        )
        difference = f"Missing: {missing}. Not in the fit: {unseen}." if missing or unseen else ""
        raise ValueError(
            f"The channels must be those of the fit, in the same order. {difference}".strip()
        )


def is_frame_list(X: Any) -> bool:
    return is_recording_list(X) and all(is_frame(part) and len(part) for part in X)


class _TableTransformer(TransformerMixin, BaseEstimator):
    """The methods that `set_output` wraps, which works only on one recording at a time."""

    def transform(self, X: Any) -> Any:
        return self._transform(X)

    def _transform(self, X: Any) -> Any:
        raise NotImplementedError


class _AnyForm:
    """Kept apart from `TransformerMixin`, which would wrap stacks and lists in a DataFrame."""

    def transform(self: Any, X: Any) -> Any:
        """Transform each time point on its own, unless the estimator's `smoothing` is set.

        Parameters
        ----------
        X : paths
            A recording (n_times, n_features), a stack (n_paths, n_times, n_features) or a list
            of recordings.

        Returns
        -------
        paths
            In the form of `X`, with NaN in the rows whose measurements do not determine the result.
            `set_output` applies to one recording and to a list of DataFrames.
        """
        if is_frame_list(X):
            return [_TableTransformer.transform(self, recording) for recording in X]
        if is_recording_list(X) or getattr(X, "ndim", 2) == 3:
            return self._transform(X)
        return _TableTransformer.transform(self, X)

    def fit_transform(self: Any, X: Any, y: Any = None) -> Any:
        """Fit to `X`, then transform it."""
        return self.fit(X, y).transform(X)


class PathTransformer(_AnyForm, _TableTransformer):
    n_features_in_: int
    channel_names_in_: ChannelNames | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a recording, a stack or a list of recordings. Separators ignore `y`.

        A fit that fails or is interrupted leaves the estimator as it was.
        """
        draft = copy.copy(self)
        draft._fit(X, y)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Any, y: Any) -> None:
        raise NotImplementedError

    def _read(self, X: Any, *, reset: bool = False) -> Paths:
        """Convert `X`, and record or check the number and names of its channels."""
        if not reset:
            check_is_fitted(self)
        if isinstance(X, Paths) and not reset:
            return X  # read already
        first = next(iter(X)) if is_recording_list(X) else X
        if is_frame(first):
            validate_data(self, first, skip_check_array=True, reset=reset)
        paths = as_paths(X)
        if reset:
            self.channel_names_in_ = paths.channel_names
        elif paths.lengths.max() == self.n_features_in_ < paths.rows.shape[1]:
            raise make_axis_order_error(paths)
        else:
            check_channel_names(paths, self.channel_names_in_)
        if not is_frame(first):
            validate_data(self, paths.rows, skip_check_array=True, reset=reset)
        return paths

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags


def get_output_container(estimator: BaseEstimator) -> Any:
    """What `set_output` was last given. scikit-learn has no public way to read it."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform")
