"""Causal smoothing of a recording that arrives a few rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._input.paths import Paths
from .._nonlinear.model import NonlinearModel


class SourceStream:
    """What `NonlinearPathICA.make_stream` returns. It keeps only the filter's state."""

    def __init__(self, model: NonlinearModel, read: Callable[[Any], Paths]) -> None:
        self._model, self._read = model, read
        self._states: Any = None

    def transform(self, X: Any) -> np.ndarray:
        """The sources of the next rows, `X` of shape (n_times, n_features)."""
        if (paths := self._read(X)).form != "recording":
            raise ValueError("A stream takes rows of one recording, as (n_times, n_features).")
        estimate, self._states = self._model.smooth(paths, True, self._states)
        return estimate.mean.astype(paths.float_dtype)
