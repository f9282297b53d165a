"""Sources from neighbouring rows: each row's evidence, combined through the sources' dynamics.

The first pass takes the demixer's outputs as noisy observations. Where single rows are mostly
noise, further passes linearise the channels' own likelihood at the estimate of the pass before.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .decoder import Decoder, Linearization
from .dynamics import Dynamics
from .kalman import CHUNK_VALUES, Estimate, Evidence, FilterState, infer_sources

INFORMATION_FLOOR = 0.1  # of its mean, where the decoder is flat
ARTIFACT_WEIGHT = 0.03
STEP_SIZE = 0.8  # of a Gauss-Newton step


class OutputNoise(NamedTuple):
    """The demixer's outputs are `gains` times the sources plus noise.

    The noise's covariance follows the inverse of the decoder's information in each row. It is
    multiplied by the factors here, one for each source.
    """

    gains: np.ndarray
    mean_information: np.ndarray
    white_factors: np.ndarray
    slow_factors: np.ndarray  # for autocorrelated noise, which no smoothing removes
    model_variances: np.ndarray  # from the fit's own error


class Smoother(NamedTuple):
    decoder: Decoder
    dynamics: Dynamics
    noise: OutputNoise
    n_refinements: int

    def compute_information(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        sources = np.nan_to_num(outputs * self.noise.gains)
        return apply_floor(self.decoder.linearize(sources, rows), self.noise.mean_information)

    def estimate_variances(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of pointwise outputs."""
        gains, _, white, slow, model = self.noise
        variances, size = np.empty_like(outputs), 1 + CHUNK_VALUES // len(gains) ** 2
        for where in (slice(k, k + size) for k in range(0, len(rows), size)):
            covariances = np.linalg.inv(self.compute_information(outputs[where], rows[where]))
            variances[where] = covariances.diagonal(axis1=1, axis2=2) * (white + slow) + model
        return np.where(np.isnan(outputs), np.nan, gains**2 * variances)

    def smooth(
        self,
        outputs: np.ndarray,
        rows: np.ndarray,
        is_start: np.ndarray,
        is_causal: bool,
        states: list[FilterState | None] | None = None,
    ) -> tuple[Estimate, list[FilterState | None]]:
        """The posterior at each row, and each pass's state for the rows that follow."""
        first, *later = states or [None] * (1 + self.n_refinements)
        read = partial(self._read_outputs, outputs, rows)
        estimate, state = infer_sources(self.dynamics, read, is_start, is_causal, first)
        states = [state]
        for previous in later:
            estimate, state = refine_sources(
                self.decoder, self.dynamics, estimate.mean, rows, is_start, is_causal, previous
            )
            states.append(state)
        return estimate, states

    def add_lasting_errors(self, variances: np.ndarray) -> np.ndarray:
        _, information, _, slow, model = self.noise
        return np.maximum(variances, 0) + slow * np.linalg.inv(information).diagonal() + model

    def _read_outputs(self, outputs: np.ndarray, rows: np.ndarray, where: slice) -> Evidence:
        outputs, scales = outputs[where], self.noise.white_factors**-0.5
        precision = self.compute_information(outputs, rows[where]) * np.outer(scales, scales)
        precision[~np.isfinite(outputs).all(axis=1)] = 0
        observed = np.where(np.isfinite(outputs), outputs / self.noise.gains, 0)
        return Evidence(np.matvec(precision, observed), precision)


def apply_floor(linearization: Linearization, mean_information: np.ndarray) -> np.ndarray:
    """The information, with a floor for all rows but artifacts."""
    floor = INFORMATION_FLOOR * np.minimum(linearization.weight / ARTIFACT_WEIGHT, 1)
    return linearization.information + floor[:, None, None] * mean_information


def refine_sources(
    decoder: Decoder,
    dynamics: Dynamics,
    sources: np.ndarray,
    rows: np.ndarray,
    is_start: np.ndarray,
    is_causal: bool = False,
    state: FilterState | None = None,
) -> tuple[Estimate, FilterState]:
    """One Gauss-Newton step from `sources` towards the posterior's mode."""

    def read_channels(where: slice) -> Evidence:
        score, information, _ = decoder.linearize(sources[where], rows[where])
        return Evidence(score + np.matvec(information, sources[where]), information)

    (mean, variance), state = infer_sources(dynamics, read_channels, is_start, is_causal, state)
    return Estimate(sources + STEP_SIZE * (mean - sources), variance), state
