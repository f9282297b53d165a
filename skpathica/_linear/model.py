"""A fitted linear model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dependence.contrast import CONTRAST_SAMPLES, compute_contrast
from .._input.paths import Paths
from .._model import SeparationModel
from .._preprocessing.recordings import Recordings
from .autoregression import map_windows


@dataclass(frozen=True, eq=False)
class LinearModel(SeparationModel):
    unmixing: np.ndarray
    mixing: np.ndarray
    mean: np.ndarray
    lags: Any = None  # of the predictor, in rows
    predictor: Any = None  # of whitened samples

    @property
    def n_components(self) -> int:
        return len(self.unmixing)

    def unmix(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.unmixing.T

    def unmix_whitened(self, rows: np.ndarray) -> np.ndarray:
        return rows @ (self.unmixing @ self.preprocessor.whitening.inverse).T

    def mix(self, sources: np.ndarray) -> np.ndarray:
        return sources @ self.mixing.T + self.mean

    def score(self, data: Recordings) -> float:
        series, segments = data.series(CONTRAST_SAMPLES)
        return -compute_contrast(self.unmix_whitened(series.T).T, segments)

    def compute_innovations(self, paths: Paths) -> np.ndarray:
        """Each row less its prediction, in the units of `paths`."""
        whitening = self.preprocessor.whitening
        paths.complete_rows()  # refuses data that have none

        def subtract_prediction(rows: np.ndarray, past: np.ndarray) -> np.ndarray:
            past = whitening.apply(past)
            predicted = self.predictor.predict(past.reshape(len(rows), past.size // len(rows)))
            return (whitening.apply(rows) - predicted.reshape(len(rows), -1)) @ whitening.inverse.T

        return map_windows(paths, self.lags, subtract_prediction)
