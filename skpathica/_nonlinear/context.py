"""The candidates for rows that are mostly noise, which learn from neighbouring rows too.

Each infers a trajectory under a decoder and the sources' dynamics. An encoder then learns to
predict the best trajectory from single rows, so that the model stays pointwise.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import scale
from sklearn.utils.extmath import randomized_svd

from .._demixers.autoencoder import MAX_SPECTRAL_SOURCES, Autoencoder
from .._demixers.base import LinearMap, apply_forward
from .._demixers.spectral import N_PAIRS, estimate_sources
from .._dependence.contrast import CONTRAST_SAMPLES
from .._input.paths import Paths
from .._objectives.info_nce import InfoNCE
from .._preprocessing.factors import N_FACTORS, Factors
from .._preprocessing.recordings import Recordings
from .._preprocessing.sensors import get_imputer
from .._preprocessing.whitening import Whitening, make_identity
from .._smoothing.latent import improve_trajectory, measure_residual_signal, rotate_trajectory
from .._smoothing.sample import Sample, estimate_context
from .._training.regression import regress_outputs
from .._training.step import Stage
from .candidates import Candidate, FitOptions, Proposal, make_stage
from .selection import ScoredCandidate, score_candidate

MAX_ROWS = 2**16
MIN_ROWS = 1024
MIN_REDUNDANCY = 4  # channels for each source
MIN_GAIN = 1.2  # in the variance that half of the channels explain of the others
MIN_WIDTH = 2.3
MAX_SPIKES = 5  # in a row, for each source, for counts to need context whatever its gain
START_WIDTH, START_LAG = 0.6, 1.8  # in widths; at that lag, smoothed rows share little noise
N_ITERATIONS = 2  # for each start, and again for the best


class Context(NamedTuple):
    sample: Sample
    width: float  # of the Gaussian kernel that best removes the noise, in rows

    def get_lag(self, n_widths: float) -> int:
        longest = self.sample.blocks.typical_length() // 2
        return int(np.clip(round(n_widths * self.width), 1, longest))


class Trajectory(NamedTuple):
    sources: np.ndarray  # for each row of the sample
    residual: float  # as `measure_residual_signal` gives
    scored: ScoredCandidate  # which has no stages


def find_context(paths: Paths, data: Recordings, options: FitOptions) -> Context | None:
    """None if single rows are enough to learn from, or the options name another model."""
    d, has_sizes = data.n_components, options.architecture.hidden_layer_sizes is not None
    is_redundant = paths.rows.shape[1] >= MIN_REDUNDANCY * d
    if options.is_forced or has_sizes or options.dynamics == "coupled" or not is_redundant:
        return None
    sample = Sample.from_paths(paths, data.ignored, MAX_ROWS // 4)
    is_short = sample.blocks.typical_length() < 8 or len(sample.rows) < MIN_ROWS
    if is_short or not data.factors or not options.can_identify(Autoencoder(), data):
        return None
    width, gain = estimate_context(sample, data.factors, d)
    is_sparse = sample.is_counts and np.nanmean(sample.rows) * paths.rows.shape[1] < MAX_SPIKES * d
    if not (is_sparse or (gain > MIN_GAIN and width > MIN_WIDTH)):
        return None
    sample = Sample.from_paths(paths, data.ignored, MAX_ROWS * max(1, int(width // 4)))
    return Context(sample, max(width, MIN_WIDTH))


def infer_trajectories(context: Context, data: Recordings, options: FitOptions) -> list[Trajectory]:
    """One from each start. The one with the least residual is then rotated and refined."""
    sample, width = context

    def make_trajectory(name: str, start: np.ndarray) -> Trajectory:
        sources, decoder = improve_trajectory(start, sample, width, N_ITERATIONS)
        residual = measure_residual_signal(decoder, sources, sample)
        sources = rotate_trajectory(sources, sample, width)
        paths, identity = replace(sample.paths, rows=sources), make_identity(data.n_components)
        lag, blocks = context.get_lag(START_LAG), sample.blocks
        outputs = Recordings(paths, blocks, identity, lag, blocks).series(CONTRAST_SAMPLES)
        candidate = Candidate(name, (), data, outputs, False)
        return Trajectory(sources, residual, score_candidate(candidate, options.depth))

    trajectories = [make_trajectory(*start) for start in _propose_starts(context, data, options)]
    best = int(np.argmin([trajectory.residual for trajectory in trajectories]))
    sources, residual, scored = trajectories[best]
    trajectories[best] = make_trajectory(scored.candidate.name, sources)
    # The residuals are compared after equally many iterations.
    trajectories[best] = trajectories[best]._replace(residual=residual)
    return trajectories


def _propose_starts(
    context: Context, data: Recordings, options: FitOptions
) -> Iterator[tuple[str, np.ndarray]]:
    """Smoothing reveals the manifold behind sparse rows, but blurs it where sources move fast."""
    sample, width, d = context.sample, START_WIDTH * context.width, data.n_components
    if sample.is_counts:  # square roots make the noise even, and bursts count for less
        smoothed = np.sqrt(sample.smooth(np.sqrt(abs(sample.rows)), width) + 0.02)
    else:
        smoothed = sample.smooth(scale(sample.rows), width)
    smoothed = scale(smoothed.astype(float))
    some = smoothed[sample.blocks.sample(4 * sample.n_summary_rows)]
    smoothed = smoothed @ randomized_svd(some, max(N_FACTORS, d), n_iter=2, random_state=0)[2].T
    if d > MAX_SPECTRAL_SOURCES:
        yield "context from linear", smoothed[:, :d]
        return
    single = np.nan_to_num(
        read_inputs(sample, data.add_discarded_components().input_whitening, data.factors)
    )
    for seed in options.seeds:
        for name, x, n_widths in ("smoothed", smoothed, START_LAG), ("single", single, 0.5):
            lag, sources = context.get_lag(n_widths), np.full((len(x), d), np.nan)
            rows = sample.blocks.followed_by(lag).sample(N_PAIRS) + np.c_[[0, lag]]
            sources[rows] = estimate_sources(x[rows], d, options.depth, np.random.default_rng(seed))
            yield f"context from {name} rows", sample.smooth(sources, width).astype(float)


def read_inputs(sample: Sample, whitening: Whitening, factors: Factors | None) -> np.ndarray:
    """The sample as the encoder reads it, with NaN where imputation cannot complete a row."""
    return sample.paths.mapped(whitening.apply, len(whitening.matrix), get_imputer(factors))


def train_encoder(
    x: np.ndarray, sources: np.ndarray, inputs: Recordings, options: FitOptions
) -> tuple[Stage, np.ndarray]:
    """A stage on `inputs` that predicts each row of `sources` from that of `x`, and its losses."""
    is_complete, rng = ~np.isnan(x).any(axis=1), np.random.default_rng(seed := options.seeds[0])
    x, z, demixer = x[is_complete], sources[is_complete], Autoencoder()
    linear = LinearMap(np.linalg.lstsq(x, z)[0].T, np.linalg.lstsq(z, x)[0].T)
    params = demixer.init_params(inputs, linear, rng)
    params, losses = regress_outputs(demixer, params, x, z, options.training, seed)
    objective = InfoNCE.from_data(inputs, options.depth).adapt_to(demixer, inputs)
    demix = partial(apply_forward, demixer, params)
    return make_stage(Proposal(demixer, objective), params, demix, inputs, rng), losses
