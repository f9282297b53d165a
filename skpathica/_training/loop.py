"""One training run: its loop, when it stops, and which checkpoint it returns."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .._demixers.base import apply_forward
from .._dependence.contrast import CONTRAST_SAMPLES
from .._dependence.rotation import estimate_rotation
from .._execution import one_blas_thread, run_in_background
from .._objectives.base import StageParams
from .._objectives.subsequences import BLOCK_STEPS, Subsequences
from .._preprocessing.recordings import Recordings
from .schedule import Schedule
from .step import Stage, TrainingState, evaluate_batches, take_steps

LEARNING_RATE = 0.04
LOSS_TOLERANCE = 0.05  # nats for each source, for an earlier checkpoint to replace the last
N_REPLICAS = 2  # whatever the number of cores, so that the result does not depend on it

type Status = Literal["converged", "stopped", "diverged"]


class TrainingOptions(NamedTuple):
    max_iter: int
    learning_rate: float = LEARNING_RATE
    tol: float = 0
    rotation_depth: int | None = None  # of the contrast that rotates the outputs; None for none
    min_gain: float | None = None  # for each source; with less, the initial demixer is returned
    is_frozen: bool = False  # train only the objective's parameters
    verbose: bool = False


class Checkpoint(NamedTuple):
    """Averaged parameters, with their loss on each tenth of the validation data."""

    step: int
    params: StageParams
    losses: np.ndarray

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def has_lower_loss(self, other: Checkpoint, margin: float) -> bool:
        """Whether it is better by `margin` for each source, and by two standard errors more."""
        if not np.isfinite([self.loss, other.loss]).all():
            return self.loss < other.loss
        gains, n_sources = other.losses - self.losses, len(self.params.increment_scales)
        return bool(gains.mean() > margin * n_sources + 2 * gains.std(ddof=1) / np.sqrt(len(gains)))


class TrainingResult(NamedTuple):
    stage: Stage
    is_baseline: bool  # the initial demixer, with the objective's parameters fitted to it
    losses: np.ndarray  # one for each step
    validation_loss: float
    gain: float  # of the best checkpoint over the baseline, on validation data
    status: Status
    best: Checkpoint


class _Progress(NamedTuple):
    """What a run has decided. Its first checkpoint is the baseline."""

    schedule: Schedule
    checkpoints: tuple[Checkpoint, ...] = ()
    status: Status = "stopped"
    selected: Checkpoint | None = None  # which ends the run

    @property
    def validated(self) -> list[Checkpoint]:
        """The checkpoints that have not learned from the validation data."""
        return [c for c in self.checkpoints if c.step <= self.schedule.decay_middle]

    @property
    def best(self) -> Checkpoint:
        return min(self.validated, key=lambda checkpoint: checkpoint.loss)


def train_stage(
    stage: Stage, data: Recordings, options: TrainingOptions, seed: int
) -> TrainingResult:
    """One run or, if that diverges, the better of it and a slower one in the steps that remain."""
    sampler = stage.objective.make_sampler(data, len(stage.params.increment_scales)).with_cache()
    first = _run_training(stage, sampler, options, seed)
    if first.status != "diverged" or not (n_remaining := options.max_iter - len(first.losses)):
        return first
    slower = options._replace(max_iter=n_remaining, learning_rate=options.learning_rate / 3)
    second = _run_training(stage, sampler, slower, seed)
    best = min(first, second, key=lambda result: result.validation_loss)
    return best._replace(losses=np.r_[first.losses, second.losses])


def train_against(
    reference: Stage, stage: Stage, data: Recordings, options: TrainingOptions, seed: int
) -> TrainingResult:
    """`train_stage`, with `reference` as the baseline in place of the initial demixer."""
    baseline = train_stage(reference, data, options._replace(is_frozen=True), seed)
    if options.is_frozen or not (n_remaining := options.max_iter - len(baseline.losses)):
        return baseline
    result = train_stage(stage, data, options._replace(max_iter=n_remaining, min_gain=None), seed)
    is_better = result.best.has_lower_loss(baseline.best, options.min_gain or -np.inf)
    return (result._replace(is_baseline=False) if is_better else baseline)._replace(
        losses=np.r_[baseline.losses, result.losses],
        gain=max(0, baseline.best.loss - result.best.loss),
        status=result.status,
    )


def _run_training(
    stage: Stage, sampler: Subsequences, options: TrainingOptions, seed: int
) -> TrainingResult:
    demixer, objective, initial = stage
    (training, validation), n_sources = sampler.split(), len(initial.increment_scales)
    validation_batches = validation.sample_evenly(shuffle=objective.needs_shuffling)
    rate_factor = objective.scale_learning_rate(demixer.get_learning_rate_factor(n_sources))
    schedule = Schedule.from_budget(
        options.max_iter,
        options.learning_rate * rate_factor,
        1 / training.starts.n_points,
        objective.relative_duration,
        objective.get_decay_fraction(n_sources),
    )
    options = options._replace(tol=objective.scale_tolerance(options.tol))
    progress = _Progress(schedule if initial.objective else schedule._replace(baseline_end=1))
    state, losses = TrainingState.from_params(initial), np.empty(0)
    rngs, depth = np.random.default_rng(seed).spawn(N_REPLICAS), options.rotation_depth
    bar = tqdm(total=schedule.end, disable=not options.verbose, desc=demixer.name, unit="step")
    # `transform` compiles on the core that tracing the steps leaves idle.
    warm_up = partial(
        apply_forward, demixer, initial.demixer, validation_batches.values[0, ..., 0].T
    )

    with run_in_background(warm_up), one_blas_thread, bar:
        while not progress.selected:
            schedule, stop = progress.schedule, progress.schedule.get_next_checkpoint(state.n_steps)
            # Nothing is decided after the middle, and slow sources need all the data there are.
            source = training if state.n_steps < schedule.decay_middle else sampler
            replicas = [source.sample_randomly(rng) for rng in rngs]
            for first in range(state.n_steps, stop, BLOCK_STEPS):
                rates, n_steps = schedule.get_rates(first), min(BLOCK_STEPS, stop - first)
                state, block_losses = take_steps(stage, state, replicas, rates, n_steps)
                losses = np.r_[losses, block_losses]
                bar.set_postfix(loss=f"{block_losses.mean():.3f}", refresh=False)
                bar.update(n_steps)
            params = state.params if stop == schedule.end else state.average
            if not progress.checkpoints:
                params = params._replace(demixer=initial.demixer)  # without any rounding
            fit_terms = evaluate_batches(stage._replace(params=params), validation_batches)
            fit_terms = np.where(np.isfinite(fit_terms), fit_terms.astype(float), np.inf)
            latest = Checkpoint(stop, params, fit_terms.reshape(10, -1).mean(axis=1))
            progress = _add_checkpoint(progress, latest, objective.max_loss_increase, options)
            if stop in (progress.schedule.decay_start, schedule.decay_middle):
                state = state._replace(
                    params=objective.refine_params(demixer, state.params, sampler.data)
                )
            if options.rotation_depth and stop == schedule.decay_middle and not progress.selected:
                # The remaining steps correct the marginals, which a rotation distorts a little.
                params, depth = _rotate_outputs(stage._replace(params=state.params), sampler, depth)
                state = state._replace(params=params)
        bar.total = bar.n

    selected, baseline, best = progress.selected, progress.checkpoints[0], progress.best
    params, is_last = selected.params, selected.step == progress.schedule.end
    if options.rotation_depth and is_last and selected is not baseline:
        params, _ = _rotate_outputs(stage._replace(params=params), sampler, depth)
    return TrainingResult(
        stage._replace(params=objective.align_outputs(demixer, params)),
        selected is baseline,
        losses,
        validation_loss=(progress.validated[-1] if is_last else selected).loss,
        gain=baseline.loss - best.loss if np.isfinite(best.loss) else 0.0,
        status=progress.status,
        best=best,
    )


def _rotate_outputs(
    stage: Stage, sampler: Subsequences, depth: int | None
) -> tuple[StageParams, int | None]:
    """Rotate as the objective asks, then by the contrast. Gives `depth` back if that rotated."""
    demixer, objective, (params, _, scales) = stage
    matrix = objective.estimate_rotation(
        partial(apply_forward, demixer, params), sampler, len(scales)
    )
    params = params if matrix is None else demixer.rotate_outputs(params, matrix)
    if depth:
        series, segments = sampler.data.series(CONTRAST_SAMPLES)
        outputs = apply_forward(demixer, params, series.T).T
        if (matrix := estimate_rotation(outputs, segments, depth)) is not None:
            std = outputs.std(axis=1, keepdims=True)
            params = demixer.rotate_outputs(params, std * matrix / std.T)
    return stage.params._replace(demixer=params), None if matrix is None else depth


def _add_checkpoint(
    progress: _Progress, latest: Checkpoint, max_loss_increase: float, options: TrainingOptions
) -> _Progress:
    """A checkpoint may start the decay, or end the run."""
    progress = progress._replace(checkpoints=(*progress.checkpoints, latest))
    schedule, (baseline, *later), best = progress.schedule, progress.checkpoints, progress.best
    n_sources = len(latest.params.increment_scales)
    if options.is_frozen:
        return progress._replace(status="converged", selected=baseline)

    if schedule.baseline_end < latest.step <= schedule.decay_start:
        if not latest.loss < baseline.loss + max_loss_increase * n_sources:
            return progress._replace(status="diverged", selected=best)
        # The last checkpoint but two lies halfway back through the constant-rate phase.
        min_decrease = options.tol * n_sources * (latest.step - schedule.baseline_end) / 2 / 1000
        if len(later) > 2 and later[-3].loss - latest.loss <= min_decrease:
            progress = progress._replace(
                status="converged", schedule=schedule.start_decay(latest.step)
            )

    if latest.step == schedule.decay_middle:
        if options.min_gain and not best.has_lower_loss(baseline, options.min_gain):
            return progress._replace(selected=baseline)
        if baseline.has_lower_loss(latest, LOSS_TOLERANCE) and np.isfinite(latest.loss):
            return progress._replace(selected=best)  # it has overfitted, as on a short recording

    if latest.step == schedule.end:
        status = progress.status if np.isfinite(latest.loss) else "diverged"
        selected = best if best.has_lower_loss(latest, LOSS_TOLERANCE) else latest
        return progress._replace(status=status, selected=selected)
    return progress
