"""Fitting a `Smoother` to a demixer's outputs: how noisy they are, and how their sources move."""

import numpy as np

from .._input.segments import Segments
from .._statistics import bound_noise_variance
from .decoder import Decoder, estimate_dispersions, fit_weights, make_decoder
from .dynamics import MIN_VARIANCE, Dynamics, fit_dynamics
from .latent import fit_decoder, fit_latent_dynamics
from .sample import Sample
from .smoother import INFORMATION_FLOOR, OutputNoise, Smoother, refine_sources

N_CENTRES = 96
N_REFINEMENTS = 3
# The fit's own error, calibrated on problems with known sources. Beyond `MAX_EXCESS`, the true
# sources are often dependent themselves.
SAMPLING_FACTOR, EXCESS_FACTOR, MAX_EXCESS = 0.7, 0.12, 0.2
DECODER_VARIANCE = 0.01  # in place of the excess contrast, which a trajectory's noise inflates
MAX_SMOOTH_PARTIAL = -0.3  # at lag 2; rough sources have 0
MAX_INEFFICIENCY = 2  # of a demixer: its noise variance over the Cramér-Rao bound


def fit_smoother(
    outputs: np.ndarray, sample: Sample, has_sensor_noise: bool, excess: float
) -> Smoother:
    """A rough source resembles a smooth one plus noise, so the channels bound the noise.

    Redundant channels do so by their residuals. Otherwise it takes a differentiable source, or
    `has_sensor_noise`, to confirm that there is any. `excess` is the outputs' excess contrast.
    """
    segments, d, n_features = sample.find_segments(outputs), len(outputs.T), len(sample.rows.T)
    known, is_redundant = segments.rows(), n_features > d
    outputs, rows, segments = outputs[known], sample.rows[known], Segments.packed(segments.lengths)
    if segments.lengths.max() < 2:  # as where each measurement is repeated, and the copies ignored
        segments = Segments.packed(np.array([len(known)]))
    decoder = make_decoder(outputs, rows, sample.is_counts and is_redundant, N_CENTRES)
    decoder = fit_weights(decoder, outputs, rows)
    some = segments.followed_by(1).sample(sample.n_summary_rows)
    # Without redundancy there are no residuals, and the channels' own increments stand in.
    baseline = decoder._replace(weights=decoder.weights * is_redundant)
    white, total = (
        estimate_dispersions(baseline, outputs, rows, some, np.array(taps))
        for taps in ([1, -1], [1])
    )
    decoder = decoder._replace(dispersions=white)
    information, shapes = _summarize_information(decoder, outputs[some], rows[some])
    if is_redundant:
        # The sources absorb `d` of each row's degrees of freedom.
        bounds = shapes * n_features / (n_features - d)
        max_noise, total_noise = MAX_INEFFICIENCY * bounds, bounds * np.median(total / white)
    else:
        max_noise = bound_noise_variance(outputs.T, segments)
    dynamics, noise = fit_dynamics(outputs, segments, max_noise)
    if not is_redundant:
        # Noise that may be roughness counts in the standard errors, but is not smoothed away.
        is_confirmed = has_sensor_noise | (dynamics.partials[1] < MAX_SMOOTH_PARTIAL)
        total_noise, noise = noise, np.where(is_confirmed, noise, MIN_VARIANCE)
    slow = np.maximum(total_noise - noise, 0)
    model = _estimate_sampling_variances(dynamics, sample) + EXCESS_FACTOR * min(excess, MAX_EXCESS)
    output_noise = OutputNoise(np.ones(d), information, noise / shapes, slow / shapes, model)
    return Smoother(decoder, dynamics, output_noise, 0)


def fit_latent_smoother(
    outputs: np.ndarray, sources: np.ndarray, sample: Sample, width: float
) -> Smoother:
    """For a demixer that was trained to predict `sources`, which were inferred with context."""
    decoder, known = fit_decoder(sources, sample), sample.find_segments(outputs)
    dynamics = fit_latent_dynamics(decoder, sources, sample, width)
    some = known.sample(sample.n_summary_rows)
    y, z = outputs[known.rows()], sources[known.rows()]
    gains = np.vecdot(y.T, z.T) / np.vecdot(z.T, z.T)
    information, shapes = _summarize_information(decoder, outputs[some] * gains, sample.rows[some])
    estimate, _ = refine_sources(decoder, dynamics, sources, sample.rows, sample.blocks.ages() == 0)
    white = (np.var(y / gains - z, axis=0) + estimate.variance.mean(axis=0)) / shapes
    model = _estimate_sampling_variances(dynamics, sample) + DECODER_VARIANCE
    noise = OutputNoise(gains, information, white, 0 * white, model)
    return Smoother(decoder, dynamics, noise, N_REFINEMENTS)


def _estimate_sampling_variances(dynamics: Dynamics, sample: Sample) -> np.ndarray:
    """Each other source leaks in by about its chance correlation with this one."""
    times = dynamics.compute_correlation_times()
    return np.minimum(SAMPLING_FACTOR * (len(times) - 1) * times / sample.n_input_rows, 1)


def _summarize_information(decoder: Decoder, sources: np.ndarray, rows: np.ndarray) -> tuple:
    """Its mean, and the mean of each source's variance under it."""
    information = decoder.linearize(sources, rows).information
    mean = information.mean(axis=0)
    mean += (1e-9 * mean.trace() + 1e-9) * np.eye(len(mean))
    return mean, np.linalg.inv(information + INFORMATION_FLOOR * mean).mean(axis=0).diagonal()
