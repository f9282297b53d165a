"""Sources behind rows that are mostly noise: a decoder and a trajectory, fitted in alternation."""

import numpy as np

from .._dependence.jacobi import find_rotation
from .._statistics import compute_whitening_matrix, estimate_entropy
from .decoder import Decoder, estimate_dispersions, fit_weights, make_decoder
from .dynamics import Dynamics, fit_dynamics
from .sample import Sample
from .smoother import refine_sources

CENTRES_PER_SOURCE = 16
DISPERSION_ROWS = 5  # over which bursts are summed
RESIDUAL_LAG = 2
VALUE_WEIGHT = 0.2  # beside the increments, which a distorted trajectory misleads less


def fit_decoder(sources: np.ndarray, sample: Sample, basis: Decoder | None = None) -> Decoder:
    """With the centres and units of `basis`, if that is given."""
    n_centres = CENTRES_PER_SOURCE * sources.shape[1] + 8
    basis = basis or make_decoder(sources, sample.rows, sample.is_counts, n_centres)
    decoder = fit_weights(basis, sources, sample.rows)
    taps = np.ones(min(DISPERSION_ROWS, sample.blocks.typical_length()))
    starts = sample.blocks.followed_by(len(taps) - 1).sample(sample.n_summary_rows)
    dispersions = estimate_dispersions(decoder, sources, sample.rows, starts, taps)
    return decoder._replace(dispersions=dispersions)


def fit_latent_dynamics(
    decoder: Decoder, sources: np.ndarray, sample: Sample, width: float
) -> Dynamics:
    """Smoothed sources are too smooth. With each row's score, their errors are nearly white."""
    score, information, _ = decoder.linearize(sources, sample.rows)
    observations = sources + score @ np.linalg.pinv(information.mean(axis=0))
    unbounded = np.full(sources.shape[1], np.inf)
    return fit_dynamics(observations, sample.blocks, unbounded, round(width / 3))[0]


def improve_trajectory(
    sources: np.ndarray, sample: Sample, width: float, n_iterations: int
) -> tuple[np.ndarray, Decoder]:
    """The whitened trajectory, and a decoder for it."""
    sources, is_start = _whiten(sources), sample.blocks.ages() == 0
    decoder = fit_decoder(sources, sample)
    dynamics = fit_latent_dynamics(decoder, sources, sample, width)
    for _ in range(n_iterations):
        sources = _whiten(refine_sources(decoder, dynamics, sources, sample.rows, is_start)[0].mean)
        decoder = fit_decoder(sources, sample)
    return sources, decoder


def rotate_trajectory(sources: np.ndarray, sample: Sample, width: float) -> np.ndarray:
    """The likelihood barely depends on the rotation, so minimise the marginal entropies."""
    lag = max(1, round(min(width, sample.blocks.typical_length() / 2)))
    rows = sample.blocks.followed_by(lag).sample(2**13)
    now, later = sources[rows].T, sources[rows + lag].T
    rotation = find_rotation(
        np.array([now + later, later - now]),
        lambda pair: np.sum(np.array([VALUE_WEIGHT, 1]) @ estimate_entropy(pair)),
    )
    return sources @ rotation.T


def measure_residual_signal(decoder: Decoder, sources: np.ndarray, sample: Sample) -> float:
    """The fraction of the lagged covariance between channels, squared, that the residuals keep."""
    rows = sample.blocks.followed_by(RESIDUAL_LAG).sample(8 * sample.n_summary_rows)
    rows, stride = np.r_[rows, rows + RESIDUAL_LAG], sample.rows.shape[1] // 256 + 1
    values = np.ma.masked_invalid(decoder.standardize(sample.rows[rows])[:, ::stride])

    def sum_squares(errors: np.ma.MaskedArray) -> float:
        now, later = np.split((errors / values.std(axis=0)).filled(0), 2)
        lagged = now.T @ later
        return np.sum(np.triu(lagged + lagged.T, 1) ** 2) + 1e-300

    residuals = values - decoder.predict(sources[rows])[:, ::stride]
    return float(sum_squares(residuals) / sum_squares(values - values.mean(axis=0)))


def _whiten(sources: np.ndarray) -> np.ndarray:
    return (sources - sources.mean(axis=0)) @ compute_whitening_matrix(np.cov(sources.T))
