"""Equation 81 of Schell and Oberhauser, with nothing added."""

import math
from dataclasses import dataclass, replace
from typing import Self

from .._preprocessing.recordings import Recordings
from ..signatures._plain_contrast import plain_contrast
from .base import LossTerms, Objective, Outputs, StageParams
from .subsequences import Subsequences


@dataclass(frozen=True)
class PlainContrast(Objective):
    name, contrast, max_loss_increase = "plain_contrast", "plain", math.inf

    depth: int = 3
    window: int = 2

    def configure(self, depth: int, window: int) -> Self:
        return replace(self, depth=depth, window=window)

    def make_sampler(self, data: Recordings, n_sources: int) -> Subsequences:
        if n_sources <= 2:  # in the plane the contrast depends on a window's two ends alone
            data = data._replace(lag=data.lag * (self.window - 1))
            return Subsequences.from_recordings(data, 2, get_batch_size(2))
        return Subsequences.from_recordings(data, self.window, get_batch_size(self.window))

    def compute_terms(self, params: StageParams, outputs: Outputs) -> LossTerms:
        return LossTerms(plain_contrast(outputs.values.transpose(1, 2, 0), self.depth))

    def scale_learning_rate(self, demixer_factor: float) -> float:
        return 1


def get_batch_size(window: int) -> int:
    """Cumulants of high order need many windows, or their squares are mostly noise."""
    return min(4096, 2 ** int(math.log2(2**16 / window)))
