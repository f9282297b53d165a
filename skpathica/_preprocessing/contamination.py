"""A noise model for a faulty sensor: each reading is correct, or else has a large error of its own.

Rare spikes stand out from quantiles. Frequent ones distort those, but a mixture still fits them.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special, stats

from .._input.paths import Paths
from .._input.segments import Segments
from .sensors import WIDE

N_ROWS = 2**12
MIN_RATE, MAX_RATE = 0.02, 0.45
MIN_SCALE_RATIO = 5  # of the errors, over that of a correct reading's residual
MAX_ASSOCIATION = 0.1  # the correlation of the errors' occurrence with anything else
N_NEIGHBOURS = 2  # on each side
N_ROUNDS = 8
HEAVY_TAILS, LIGHT_TAILS = 3, 30  # degrees of freedom of a correct reading's residual


class Mixture(NamedTuple):
    posterior: np.ndarray  # of an error, for each residual
    rate: np.ndarray  # of the errors, in each column
    scale_ratio: np.ndarray  # their root mean square, over the other residuals' scale
    log_likelihood: float


def find_contaminated_readings(paths: Paths, usable: np.ndarray) -> np.ndarray:
    """For each row, the channel whose reading is probably an error, or else -1."""
    channels = np.full(len(usable), -1, dtype=np.int16)
    rows = Segments.of(usable, paths.lengths).thin(N_ROWS, N_ROWS // 8).rows()
    # Among very many channels, one faulty channel has little weight.
    if len(rows) >= N_ROWS // 8 and paths.rows.shape[1] <= WIDE:
        for channel in _find_faulty_channels(paths.rows[rows].astype(float)):
            for part in np.array_split(np.flatnonzero(usable), 1 + usable.sum() // 2**16):
                posterior = _infer_errors(paths.rows[part].astype(float), channel)
                channels[part[posterior > posterior.mean()]] = channel  # a likelihood ratio over 1
    return channels


def _find_faulty_channels(sample: np.ndarray) -> np.ndarray:
    """Those whose large residuals occur independently of each other, and of the other channels'."""
    residuals = sample - np.transpose([ndimage.median_filter(x, 15) for x in sample.T])
    residuals /= abs(residuals).max(axis=0) + 1e-300
    posterior, rate, scale_ratio, _ = _fit_scale_mixture(residuals)
    is_faulty = (rate > MIN_RATE) & (rate < MAX_RATE) & (scale_ratio > MIN_SCALE_RATIO)
    # Counts and held readings have no correct residuals but zero.
    is_faulty &= np.mean(residuals == 0, axis=0) < 0.25
    for channel in np.flatnonzero(is_faulty):
        others = np.delete(np.sqrt(abs(residuals)), channel, axis=1)
        others = np.c_[others, np.roll(posterior[:, channel], 1)]
        associations = _standardize(posterior[:, [channel]]).T @ _standardize(others) / len(sample)
        is_faulty[channel] = abs(associations).max() < MAX_ASSOCIATION
    return np.flatnonzero(is_faulty & (3 * is_faulty.sum() <= len(is_faulty) + 1))


def _infer_errors(sample: np.ndarray, channel: int) -> np.ndarray:
    """Each reading's posterior probability of an error, by expectation-maximisation.

    A reading is predicted from the other channels, and from its neighbours with errors imputed.
    """
    sample = _standardize(sample)
    readings, others = sample[:, [channel]], np.delete(sample, channel, axis=1)
    others = others @ np.linalg.eigh(others.T @ others)[1][:, -16:]
    shifts = [k for k in range(-N_NEIGHBOURS, N_NEIGHBOURS + 1) if k]
    fixed = np.hstack([np.ones_like(readings), *(np.roll(others, k, 0) for k in (-1, 0, 1))])
    # The shorter half of the readings' range holds the correct ones, whatever the errors' sign.
    ordered = np.sort(readings[:, 0])
    start = np.argmin(ordered[len(ordered) // 2 :] - ordered[: (len(ordered) + 1) // 2])
    predicted = np.full_like(readings, ordered[start + len(ordered) // 4])
    for _ in range(N_ROUNDS):
        posterior = _fit_scale_mixture(readings - predicted).posterior
        imputed = readings + posterior * (predicted - readings)
        x = np.hstack([fixed, *(np.roll(imputed, k, 0) for k in shifts)])
        weighted = x * (1 - posterior)
        predicted = x @ np.linalg.lstsq(weighted.T @ x, weighted.T @ readings)[0]
    fits = (_fit_scale_mixture(readings - predicted, k) for k in (HEAVY_TAILS, LIGHT_TAILS))
    return max(fits, key=lambda fit: fit.log_likelihood).posterior[:, 0]


def _fit_scale_mixture(residuals: np.ndarray, degrees: float = HEAVY_TAILS) -> Mixture:
    """Fit each column with a narrow Student's t plus a wide Gaussian."""
    squares, log_peak = residuals**2 + 1e-24, stats.t.logpdf(0, degrees)
    narrow = np.quantile(squares[:: 1 + len(squares) // 512], 0.5, axis=0)
    posterior = squares / (squares + 16 * narrow)
    for _ in range(N_ROUNDS):
        rate = posterior.mean(axis=0).clip(1e-6, 1 - 1e-6)
        deviations = (residuals - np.mean(posterior * residuals, axis=0) / rate) ** 2
        wide = np.mean(posterior * deviations, axis=0) / rate + narrow
        weights = (1 - posterior) * (degrees + 1) / (degrees + squares / narrow)
        narrow = np.mean(weights * squares, axis=0) / (1 - rate) + 1e-24
        log_error = np.log(rate / np.sqrt(2 * np.pi * wide)) - deviations / wide / 2
        log_correct = log_peak + np.log((1 - rate) / np.sqrt(narrow))
        log_correct = log_correct - (degrees + 1) / 2 * np.log1p(squares / narrow / degrees)
        posterior = special.expit(log_error - log_correct)
    scale_ratio = np.sqrt(np.mean(posterior * squares, axis=0) / rate / narrow)
    return Mixture(posterior, rate, scale_ratio, np.logaddexp(log_error, log_correct).sum())


def _standardize(x: np.ndarray) -> np.ndarray:
    x = x / (abs(x).max(axis=0) + 1e-300)
    return (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)
