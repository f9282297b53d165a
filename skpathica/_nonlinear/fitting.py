"""A whole nonlinear fit: train the candidates, select one, and make it a model."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import scale

from .._dependence.coupling import estimate_coupling
from .._input.paths import Paths
from .._model import Preprocessor
from .._preprocessing.conventions import Scaling, fit_scaling
from .._preprocessing.patterns import Patterns, compute_average_patterns
from .._preprocessing.recordings import Recordings
from .._preprocessing.sensor_noise import has_sensor_noise
from .._smoothing.noise import fit_latent_smoother, fit_smoother
from .._smoothing.sample import Sample
from .._training.loop import Status
from .candidates import Candidate, FitOptions, sample_outputs, solve_initial
from .context import Context, find_context, infer_trajectories, read_inputs, train_encoder
from .dynamics import fit_predictor, has_identifiable_innovations
from .model import NonlinearModel, unmix_rows
from .search import fit_linear_candidate, train_candidates
from .selection import CONTRAST_FLOOR, has_failed, select_candidate, tabulate_scores

SMOOTHER_ROWS = 2**14
MAX_SIGNAL_FRACTION = 0.93  # of the variance of each pointwise output, for a fit with context
MAX_RESIDUAL = 0.05  # of the signal that channels share, beyond which a fit with context warns


class NonlinearFit(NamedTuple):
    model: NonlinearModel
    coupling: np.ndarray
    selection_results: dict[str, np.ndarray]
    losses: np.ndarray  # of all candidates, in the order of their training
    gain: float
    patterns: Patterns
    status: Status  # of the training that matters for the result
    is_identifiable: bool  # the data have temporal dependence, so the demixer could train
    baselines: str = ""  # their kind, if they may have kept the demixer from learning
    failed_contrast: float = 0  # the outputs' excess contrast, if they are clearly dependent
    has_gaussian_innovations: bool = False  # in a coupled model, which they leave undetermined
    excess: float = 0  # the outputs' excess contrast
    residual_signal: float = 0  # what a trajectory leaves unexplained, if that is much


def fit_nonlinear(paths: Paths, data: Recordings, options: FitOptions) -> NonlinearFit:
    """`data` are the prepared `paths`."""
    if context := find_context(paths, data, options):
        fit = _fit_with_context(context, data, options)
        # Where single rows prove to be precise, the alternation converges too slowly.
        if fit.model.smoother and fit.model.smoother.noise.gains.min() ** 2 < MAX_SIGNAL_FRACTION:
            return fit
    return add_smoother(_fit_single_rows(data, options), paths, data)


def add_smoother(fit: NonlinearFit, paths: Paths, data: Recordings) -> NonlinearFit:
    sample = Sample.from_paths(paths, data.ignored, SMOOTHER_ROWS)
    outputs = fit.model.transform(sample.paths)
    smoother = fit_smoother(outputs, sample, has_sensor_noise(data), fit.excess)
    return fit._replace(model=replace(fit.model, smoother=smoother))


def _fit_with_context(context: Context, data: Recordings, options: FitOptions) -> NonlinearFit:
    (sample, width), trajectories = context, infer_trajectories(context, data, options)
    sources, residual, selected = min(trajectories, key=lambda trajectory: trajectory.residual)
    inputs = data.add_discarded_components()
    x = read_inputs(sample, inputs.input_whitening, data.factors)
    stage, losses = train_encoder(x, sources, inputs, options)
    outputs = sample_outputs((stage,), inputs)
    winner = selected.candidate._replace(stages=(stage,), inputs=inputs, outputs=outputs)
    model, coupling, patterns = _make_scaled_model(winner, data)

    sources = scale(model.scaling.apply(sources))
    smoother = fit_latent_smoother(model.transform(sample.paths), sources, sample, width)
    results = tabulate_scores([trajectory.scored for trajectory in trajectories], selected)
    results["criterion"] = np.array([trajectory.residual for trajectory in trajectories])
    results["n_iter"] = len(losses) * results["selected"]
    model, gain = replace(model, smoother=smoother), np.log(losses[0] / losses[-16:].mean()) / 2
    fields = model, coupling, results, losses, max(gain * data.n_components, 0), patterns
    return NonlinearFit(
        *fields, "converged", True, residual_signal=residual * (residual > MAX_RESIDUAL)
    )


def _fit_single_rows(data: Recordings, options: FitOptions) -> NonlinearFit:
    linear = solve_initial(data, options.seeds[0])
    data, (scored, is_identifiable) = linear.data, train_candidates(linear, options)
    selected, trained = select_candidate(scored), [s.candidate for s in scored[1:]]
    winner, results = selected.candidate, tabulate_scores(scored, selected)
    if not winner.stages:
        winner = fit_linear_candidate(linear, options)
        if not trained:
            trained, results["n_iter"][0] = [winner], len(winner.losses)
        winner = winner._replace(status=trained[0].status)

    model, coupling, patterns = _make_scaled_model(winner, data)
    is_resolved = selected.excess < CONTRAST_FLOOR
    return NonlinearFit(
        model,
        coupling,
        results,
        np.concatenate([candidate.losses for candidate in trained]),
        winner.gain,
        patterns,
        "converged" if winner.is_linear and is_resolved else winner.status,
        is_identifiable,
        "" if is_resolved else linear.baselines,
        selected.excess * has_failed(selected),
        winner.is_coupled and not has_identifiable_innovations(winner.stages[-1], *winner.outputs),
        selected.excess,
    )


def _make_scaled_model(
    winner: Candidate, data: Recordings
) -> tuple[NonlinearModel, np.ndarray, Patterns]:
    inputs, stages = winner.inputs, winner.stages
    scaling, _ = fit_scaling(inputs, partial(unmix_rows, stages, inputs.whitening))
    unmix = partial(unmix_rows, stages, inputs.whitening, scaling=scaling)
    preprocessor = Preprocessor(inputs.input_whitening, data.factors, lag=data.spacing * data.lag)
    model, coupling = make_model(winner, preprocessor, scaling, data.usable.n_points)
    return model, coupling, compute_average_patterns(inputs, unmix)


def make_model(
    candidate: Candidate, preprocessor: Preprocessor, scaling: Scaling, n_samples_seen: int
) -> tuple[NonlinearModel, np.ndarray]:
    """The model of a selected candidate, and the coupling between its sources."""
    outputs, segments = candidate.outputs
    sources = scaling.apply(outputs.T).T
    predictor = None if candidate.is_coupled else fit_predictor(sources, segments)
    fields = candidate.is_linear, candidate.stages, scaling, n_samples_seen, predictor
    return NonlinearModel(preprocessor, *fields), estimate_coupling(sources, segments)
