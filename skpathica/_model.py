"""The interface of a fitted separation, which estimators, diagnostics and storage share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._input.paths import Paths
from ._input.segments import Segments
from ._preprocessing.factors import Factors
from ._preprocessing.recordings import Recordings, prepare_like
from ._preprocessing.sensors import get_imputer
from ._preprocessing.whitening import Whitening


class Preprocessor(NamedTuple):
    """How a fit read its input, so that other data are read in the same way."""

    whitening: Whitening
    factors: Factors | None  # of the channels, if some are redundant
    sentinels: np.ndarray | None = None
    lag: int | None = None  # in rows; None if other data may choose their own

    def prepare(self, paths: Paths) -> Recordings:
        return prepare_like(paths, self.factors, self.whitening, self.lag)


@dataclass(frozen=True, eq=False)
class SeparationModel(ABC):
    """A pointwise map from channels to sources, and back. Samples are rows."""

    preprocessor: Preprocessor
    is_linear: bool

    @property
    @abstractmethod
    def n_components(self) -> int: ...

    @abstractmethod
    def unmix(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def unmix_whitened(self, rows: np.ndarray) -> np.ndarray:
        """The sources, up to their means, of rows that have had the preprocessor's whitening."""

    @abstractmethod
    def mix(self, sources: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def score(self, data: Recordings) -> float: ...

    def extract_independent(
        self, sources: np.ndarray, segments: Segments
    ) -> tuple[np.ndarray, Segments]:
        """The series that this model takes to be independent, from columns of `unmix_whitened`."""
        return sources, segments

    def transform(self, paths: Paths) -> np.ndarray:
        """One row of sources for each row, with NaN where its measurements determine none."""
        return paths.mapped(self.unmix, self.n_components, get_imputer(self.preprocessor.factors))
