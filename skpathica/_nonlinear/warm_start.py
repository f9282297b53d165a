"""A warm start, as an update of running averages: new data count in proportion to their size."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import optimize

from .._demixers.base import apply_forward
from .._input.paths import Paths
from .._preprocessing.conventions import Scaling, fit_scaling
from .._preprocessing.factors import get_factor_sample_size
from .._preprocessing.patterns import Patterns, compute_average_patterns
from .._preprocessing.recordings import Recordings
from .._smoothing.latent import fit_decoder
from .._smoothing.sample import Sample
from .._training.loop import Status
from .._training.regression import regress_outputs
from .._training.step import Stage
from .candidates import (
    Candidate,
    FitOptions,
    Proposal,
    make_stage,
    propose_objectives,
    sample_outputs,
    solve_on_outputs,
    train_restarts,
)
from .context import MAX_ROWS, read_inputs
from .fitting import NonlinearFit, add_smoother, make_model
from .model import NonlinearModel, Stages, read_outputs, unmix_rows
from .selection import (
    is_dependent,
    score_candidate,
    select_candidate,
    shows_coupling,
    tabulate_scores,
)

ASSUMED_SAMPLES = 10_000  # for a model of format 1, which did not count them
MIN_RETRAINING_WEIGHT = 1 / 3
UPDATE_STEPS = 600
UPDATE_RATE_FACTOR = 0.1
MAX_Z_SCORE = 4  # at most a sixteenth of the fitted data lie beyond it
MIN_SCALE_RATIO = 1 / 8


def check_channel_ranges(model: NonlinearModel, paths: Paths) -> None:
    """Refuse channels whose offset or scale differs grossly from that of the fit."""
    whitening, factors, _, lag = model.preprocessor
    stds = factors.channel_deviations if factors else np.hypot.reduce(whitening.inverse, axis=1)
    sample = paths.rows[paths.recordings.sample(get_factor_sample_size(len(stds)))]
    varies = whitening.matrix.any(axis=0)
    z = np.ma.masked_invalid((sample - whitening.mean)[:, varies] / stds[varies])
    # A short recording of slow sources covers only a part of their range.
    min_ratio = MIN_SCALE_RATIO * min(1, len(paths.rows) / (lag or 1) / 1000) ** 0.5
    is_outside = ((abs(z) > MAX_Z_SCORE).mean(axis=0) > 0.25) | (z.std(axis=0) < min_ratio)
    if len(channels := np.flatnonzero(varies)[is_outside.filled(False)]):
        raise ValueError(
            f"warm_start needs the units of the earlier recordings, but channels "
            f"{paths.describe_channels(channels)} are out of their earlier range, by an offset or "
            "a factor. Convert them, or set warm_start=False."
        )


def continue_fit(
    model: NonlinearModel, patterns: Patterns, paths: Paths, data: Recordings, options: FitOptions
) -> NonlinearFit:
    """`data` are the prepared `paths`."""
    weight = data.usable.n_points / (
        data.usable.n_points + (model.n_samples_seen or ASSUMED_SAMPLES)
    )
    if model.smoother and model.smoother.n_refinements:
        return _update_with_context(model, patterns, paths, data, options, weight)
    fit = _update_stages(model, patterns, data, options, weight)
    if model.smoother and weight < MIN_RETRAINING_WEIGHT:
        return fit._replace(model=replace(fit.model, smoother=model.smoother))
    return add_smoother(fit, paths, data)


def _update_with_context(
    model: NonlinearModel,
    patterns: Patterns,
    paths: Paths,
    data: Recordings,
    options: FitOptions,
    weight: float,
) -> NonlinearFit:
    """Fit the decoder and the encoder to the trajectory that the model infers for the new data."""
    smoother: Any = model.smoother
    sample, (old,) = Sample.from_paths(paths, data.ignored, MAX_ROWS), model.stages
    sources = model.smooth(sample.paths, False)[0].mean
    decoder = fit_decoder(sources, sample, smoother.decoder)
    decoder = decoder._replace(
        weights=_interpolate(smoother.decoder.weights, decoder.weights, weight),
        dispersions=_interpolate(smoother.decoder.dispersions, decoder.dispersions, weight),
    )
    x, targets = read_inputs(sample, *model.preprocessor[:2]), sources * smoother.noise.gains
    params, losses = regress_outputs(
        old.demixer,
        old.params.demixer,
        x,
        model.scaling.invert(targets),
        options.with_training(
            learning_rate=options.training.learning_rate * UPDATE_RATE_FACTOR
        ).training,
        options.seeds[0],
    )
    params = _interpolate(old.params.demixer, params, weight)
    stages = (old._replace(params=old.params._replace(demixer=params)),)
    updated = Candidate(
        "averaged", stages, data, sample_outputs(stages, data), False, losses=losses
    )
    n_seen, scored = (
        model.n_samples_seen + data.usable.n_points,
        score_candidate(updated, options.depth),
    )
    model, coupling = make_model(updated, model.preprocessor, model.scaling, n_seen)
    model = replace(model, smoother=smoother._replace(decoder=decoder))
    results = tabulate_scores([scored], scored)
    return NonlinearFit(model, coupling, results, losses, 0, patterns, "converged", True)


def _update_stages(
    model: NonlinearModel, patterns: Patterns, data: Recordings, options: FitOptions, weight: float
) -> NonlinearFit:
    """Average in an update. A model that a large sample shows to be poor is retrained instead."""
    n_seen, n_new = model.n_samples_seen or ASSUMED_SAMPLES, data.usable.n_points
    n_remaining = options.training.max_iter
    outputs = sample_outputs(model.stages, data)
    previous = Candidate("previous", model.stages, data, outputs, model.is_linear)
    is_identifiable = options.can_identify(model.stages[0].demixer, data) or (
        model.is_coupled and shows_coupling(previous)
    )
    scored = [selected := score_candidate(previous, options.depth)]
    if is_identifiable and weight >= MIN_RETRAINING_WEIGHT and is_dependent(selected):
        retrained = _train_further("retrained", model, data, options, 1)
        scored.append(score_candidate(retrained, options.depth, scored[0]))
        selected, n_remaining = select_candidate(scored), n_remaining - len(retrained.losses)
    if selected.candidate is not previous:
        n_seen = 0  # the parameters no longer reflect the earlier data
    elif n_remaining:
        # Far-apart solutions differ in parametrisation, so only nearby ones can be averaged.
        options = options.with_training(
            max_iter=min(n_remaining, UPDATE_STEPS * len(model.stages)),
            learning_rate=options.training.learning_rate * UPDATE_RATE_FACTOR,
            rotation_depth=None,
            min_gain=None,
            is_frozen=model.is_linear or not is_identifiable,
        )
        averaged = _train_further("averaged", model, data, options, weight)
        averaged = averaged._replace(gain=0.0, status="converged")
        scored.append(selected := score_candidate(averaged, options.depth, scored[0]))

    winner = selected.candidate
    scaling = _update_scaling(model, winner.stages, data, weight)
    new = compute_average_patterns(
        data, partial(unmix_rows, winner.stages, data.whitening, scaling=scaling)
    )
    return NonlinearFit(
        *make_model(winner, model.preprocessor, scaling, n_seen + n_new),
        tabulate_scores(scored, selected),
        np.concatenate([s.candidate.losses for s in scored]),
        winner.gain,
        new if patterns.patterns is None else _interpolate(patterns, new, weight),
        scored[-1].candidate.status,
        is_identifiable,
        excess=selected.excess,
    )


def _train_further(
    name: str, model: NonlinearModel, data: Recordings, options: FitOptions, weight: float
) -> Candidate:
    """Train each stage in turn, and move its parameters by `weight` towards the result."""
    stages: Stages = ()
    status: Status = "stopped"
    losses, gain, is_linear = np.zeros(0), 0.0, model.is_linear
    for k, old in enumerate(model.stages):
        if not (max_iter := (options.training.max_iter - len(losses)) // (len(model.stages) - k)):
            stages += (old,)
            continue
        start = _configure_stage(old, inputs := read_outputs(stages, data), options)
        if model.is_linear and options.training.is_frozen:
            start = _solve_linear_again(start, inputs, options.seeds[0])
        result = train_restarts(
            [start] * len(options.seeds), inputs, options.with_training(max_iter=max_iter)
        )
        stages += (
            result.stage if weight == 1 else _average_stages(old, result.stage, weight, options),
        )
        losses, status = np.r_[losses, result.losses], result.status
        if not result.is_baseline:
            gain, is_linear = gain + result.gain, is_linear and not old.demixer.is_flexible
    return Candidate(
        name, stages, data, sample_outputs(stages, data), is_linear, True, losses, gain, status
    )


def _solve_linear_again(stage: Stage, data: Recordings, seed: int) -> Stage:
    """A linear model stays linear: it takes the linear solution of `data`, in its own order."""
    if not (solution := solve_on_outputs(read_outputs((stage,), data), seed)):
        return stage
    matrix = solution.separation.unmixing @ solution.data.whitening.matrix
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    matrix = matrix[optimize.linear_sum_assignment(abs(matrix).T, maximize=True)[1]]
    params = stage.demixer.rotate_outputs(
        stage.params.demixer, np.copysign(1, matrix.diagonal())[:, None] * matrix
    )
    return stage._replace(params=stage.params._replace(demixer=params))


def _configure_stage(stage: Stage, inputs: Recordings, options: FitOptions) -> Stage:
    """Apply the estimator's current options to the stage's objective."""
    demixer, objective, params = stage
    if objective.contrast == options.contrast:
        return stage._replace(objective=objective.configure(options.depth, options.window))
    proposal = Proposal(demixer, propose_objectives(inputs, options.contrast, options)[0])
    demix, rng = partial(apply_forward, demixer, params.demixer), np.random.default_rng(0)
    return make_stage(proposal, params.demixer, demix, inputs, rng)


def _average_stages(old: Stage, new: Stage, weight: float, options: FitOptions) -> Stage:
    if old.objective.contrast != options.contrast:  # its objective only serves `score`
        new = old._replace(params=old.params._replace(demixer=new.params.demixer))
    return old._replace(params=_interpolate(old.params, new.params, weight))


def _interpolate[T](old: T, new: T, weight: float) -> T:
    return jax.tree.map(lambda a, b: a + weight * (b - a), old, new)


def _update_scaling(
    model: NonlinearModel, stages: Stages, data: Recordings, weight: float
) -> Scaling:
    """Keep the sources' order and signs, and standardise them over the old and the new data."""
    previous = partial(unmix_rows, model.stages, data.whitening, scaling=model.scaling)
    on_new, _ = fit_scaling(data, partial(unmix_rows, stages, data.whitening), previous)
    # On the old data the previous sources had mean 0 and variance 1. The new ones follow them.
    reference, _ = fit_scaling(data, previous, previous)
    mean, std = reference.mean, 1 / reference.matrix.diagonal()
    pooled_std = np.sqrt(1 - weight + weight * (std**2 + (1 - weight) * mean**2))
    matrix = (std / pooled_std)[:, None] * on_new.matrix
    return Scaling(on_new.mean - np.linalg.solve(matrix, (1 - weight) * mean / pooled_std), matrix)
