"""How many sources there are, for a nonlinear mixing into few channels.

An autoencoder's code grows one output at a time. Its residuals are autocorrelated as long as a
source is missing. After that only the sensors' white noise is left.
"""

import numpy as np

from .._demixers.autoencoder import Autoencoder
from .._demixers.base import LinearMap, apply_forward, apply_inverse
from .._objectives.info_nce import InfoNCE
from .._preprocessing.counting import Count
from .._preprocessing.recordings import Recordings
from .._training.loop import LEARNING_RATE, TrainingOptions, train_stage
from .candidates import Proposal, make_stage

MAX_SOURCES = 10
N_STEPS = 350  # for each size of the code
MIN_DROP = 4  # the factor by which the last source lowers the residuals' autocovariance
MAX_RESIDUAL = 0.03  # of the data's autocovariance, for a count to be accepted
MIN_RESIDUAL = 1e-3  # of the same: less is the decoder's approximation error, not a source


def count_sources(data: Recordings, linear: Count, seed: int) -> Count:
    """`data` has as many components as `linear` found, up to `MAX_SOURCES`."""
    demixer, objective, rng = Autoencoder(), InfoNCE(), np.random.default_rng(seed)
    inputs, max_size = demixer.prepare_inputs(data), data.n_components
    encoding = data.whitening.matrix @ inputs.whitening.inverse
    linear_map = LinearMap(encoding, inputs.whitening.matrix @ data.whitening.inverse)
    params = demixer.init_params(inputs, linear_map, rng)
    stage = make_stage(Proposal(demixer, objective), params, lambda x: x @ encoding.T, inputs, rng)
    rows = objective.make_sampler(inputs, max_size).split()[1].starts.sample(4096)
    pairs = inputs.read(np.r_[rows, rows + inputs.lag])

    def compute_autocovariance(errors: np.ndarray) -> float:
        now, later = np.split(errors - errors.mean(axis=0), 2)
        return float(np.vdot(now, later))

    residuals, n_sources = [1.0], linear.n_components
    for size in range(1, max_size + 1):
        params = stage.params.demixer | {"mask": np.float32(np.arange(max_size)[:, None] < size)}
        stage = stage._replace(params=stage.params._replace(demixer=params))
        stage = train_stage(stage, inputs, TrainingOptions(N_STEPS, LEARNING_RATE), seed).stage
        params = stage.params.demixer
        errors = pairs - apply_inverse(demixer, params, apply_forward(demixer, params, pairs))
        fraction = compute_autocovariance(errors) / compute_autocovariance(pairs)
        residuals.append(max(fraction, MIN_RESIDUAL))
        if residuals[-1] < min(MAX_RESIDUAL, residuals[-2] / MIN_DROP):
            n_sources = min(size + linear.n_white, linear.n_components)
        elif residuals[-2] < MAX_RESIDUAL and n_sources < linear.n_components:
            break
        if residuals[-1] == MIN_RESIDUAL:
            return Count(min(n_sources, size + linear.n_white), np.array(residuals))
    return Count(n_sources, np.array(residuals))
