"""Which demixers and objectives to try on some data, and the training of one such candidate."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from joblib import Parallel, delayed

from .._demixers.base import DEMIXERS, Demixer, DemixerOptions, LinearMap, apply_forward
from .._demixers.flow import Flow
from .._dependence.contrast import CONTRAST_SAMPLES
from .._execution import JaxSettings
from .._input.segments import Segments
from .._linear.fitting import LinearSolution, solve_linear
from .._linear.separation import SolverOptions
from .._objectives.base import OBJECTIVES, Objective, StageParams
from .._objectives.coupled import NETWORK_WIDTH, CoupledLikelihood
from .._objectives.likelihood import Likelihood
from .._preprocessing.recordings import Recordings
from .._preprocessing.time_scale import has_temporal_dependence
from .._preprocessing.whitening import fit_whitening, get_sample_size
from .._training.loop import Status, TrainingOptions, TrainingResult, train_against, train_stage
from .._training.step import Stage
from .model import Stages, apply_stages

MIN_GAIN = 0.002  # nats for each source and sample, to leave the initialisation


class FitOptions(NamedTuple):
    architecture: DemixerOptions
    contrast: str
    dynamics: str
    depth: int
    window: int
    training: TrainingOptions
    seeds: list[int]  # one for each restart
    n_jobs: int | None

    @property
    def is_forced(self) -> bool:
        """Whether the options name a model, so that the linear solution cannot replace it."""
        return self.architecture.demixer is not None or self.contrast != "lifted"

    @property
    def allows_coupling(self) -> bool:
        is_flow = self.architecture.demixer in (None, "flow")
        return self.dynamics != "independent" and self.contrast == "lifted" and is_flow

    def with_training(self, **changes: Any) -> FitOptions:
        return self._replace(training=self.training._replace(**changes))

    def can_identify(self, demixer: Demixer, data: Recordings) -> bool:
        """Without temporal dependence, a flexible demixer has many equally independent outputs."""
        needs_dependence = demixer.is_flexible and self.contrast == "lifted"
        return not needs_dependence or has_temporal_dependence(data.read, data.segments, data.lag)


class Proposal(NamedTuple):
    demixer: Demixer
    objective: Objective

    @property
    def name(self) -> str:
        return f"{self.demixer.name}/{self.objective.label}"


class Candidate(NamedTuple):
    """A finished separation."""

    name: str
    stages: Stages
    inputs: Recordings  # of the first stage
    outputs: tuple[np.ndarray, Segments]  # a sample, as `Recordings.series` gives
    is_linear: bool
    is_eligible: bool = True  # for selection
    losses: np.ndarray = np.zeros(0)  # of the last stage's training, as are the fields below
    gain: float = 0.0
    status: Status = "converged"

    @property
    def n_increments(self) -> float:
        """How many fit into the data without overlap."""
        return self.inputs.segments.n_points / self.inputs.lag

    @property
    def is_coupled(self) -> bool:
        return bool(self.stages) and self.stages[-1].objective.is_coupled


def solve_initial(data: Recordings, seed: int) -> LinearSolution:
    """The linear solution, with outputs of unit variance."""
    n_samples = min(2**17, get_sample_size(data.paths))
    solution = solve_linear(data, "auto", None, SolverOptions(seed, 200, 2e-3), n_samples)
    unmixing = solution.separation.unmixing
    unmixing = unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True)
    return solution._replace(separation=solution.separation._replace(unmixing=unmixing))


def solve_on_outputs(outputs: Recordings, seed: int) -> LinearSolution | None:
    """`solve_initial` for data that `read_outputs` gave, or None if they lack a dimension."""
    whitened = outputs._replace(whitening=fit_whitening(outputs.paths, outputs.usable, None))
    return solve_initial(whitened, seed) if whitened.n_components == outputs.n_components else None


def propose_candidates(data: Recordings, options: FitOptions) -> list[Proposal]:
    """Every pair of demixer and objective that the options allow, the most promising first."""
    option, sizes, _ = options.architecture
    if option is None and sizes is None and not options.is_forced:
        kinds = [kind for kind in dict.fromkeys(DEMIXERS.values()) if kind.is_automatic]
        demixers = [kind.from_options(options.architecture, data) for kind in kinds]
        demixers = [demixer for demixer in demixers if demixer.is_applicable(data)]
        demixers.sort(key=lambda demixer: not demixer.has_decoder)
    else:
        kind = DEMIXERS["function" if isinstance(option, tuple) else option or "flow"]
        demixers = [kind.from_options(options.architecture, data)]
    objectives = propose_objectives(data, options.contrast, options)
    if option is None and sizes is not None:  # documented to keep the likelihood, whatever the data
        objectives = [
            objective for objective in objectives if objective.assumes_no_noise or options.is_forced
        ]
    return [Proposal(d, o.adapt_to(d, data)) for d in demixers for o in objectives if o.supports(d)]


def propose_flow(data: Recordings, options: FitOptions) -> Proposal:
    """The flow with its likelihood, which is the most precise model of data without noise."""
    likelihood = Likelihood.from_data(data, options.depth).configure(options.depth, options.window)
    return Proposal(Flow.from_options(options.architecture, data), likelihood)


def propose_coupled(data: Recordings, options: FitOptions) -> list[Proposal]:
    """The flow with a linear transition, then with a nonlinear one."""
    flow, linear = (
        Flow.from_options(options.architecture, data),
        CoupledLikelihood.from_data(data, 0),
    )
    return [Proposal(flow, linear), Proposal(flow, replace(linear, width=NETWORK_WIDTH))]


def propose_objectives(data: Recordings, contrast: str, options: FitOptions) -> list[Objective]:
    kinds = [
        kind for kind in OBJECTIVES.values() if kind.contrast == contrast and not kind.is_coupled
    ]
    objectives = [k.from_data(data, options.depth) for k in kinds]
    objectives = [objective.configure(options.depth, options.window) for objective in objectives]
    return sorted(objectives, key=lambda objective: -objective.get_priority(data))


def initialize_restarts(
    proposal: Proposal, inputs: Recordings, linear: LinearSolution, seeds: list[int]
) -> list[Stage]:
    """For each seed, a stage on `inputs` that starts as the linear solution, if it can."""
    demixer, own, whitening = proposal.demixer, inputs.whitening, linear.data.whitening
    unmixing = linear.separation.unmixing
    linear_map = LinearMap(
        unmixing @ whitening.matrix @ own.inverse,
        own.matrix @ whitening.inverse @ np.linalg.inv(unmixing),
    )

    def initialize_stage(rng: np.random.Generator) -> Stage:
        params = demixer.init_params(inputs, linear_map, rng)
        demix: Any = partial(apply_forward, demixer, params)
        if demixer.starts_linear:  # which needs no compilation
            demix = lambda rows: rows @ linear_map.unmixing.T  # noqa: E731
        return make_stage(proposal, params, demix, inputs, rng)

    return [initialize_stage(np.random.default_rng(seed)) for seed in seeds]


def make_stage(
    proposal: Proposal, params: Any, demix: Any, inputs: Recordings, rng: np.random.Generator
) -> Stage:
    """Add to the demixer's `params` the objective's, to suit the outputs of `demix`."""
    rows = inputs.segments.followed_by(inputs.lag).spread(2048)
    increments = demix(inputs.read(rows + inputs.lag)) - demix(inputs.read(rows))
    scales = np.maximum(1.25 * abs(increments).mean(axis=0), 1e-4)
    params = StageParams(params, proposal.objective.init_params(scales, rng), scales)
    return Stage(*proposal, jax.tree.map(lambda leaf: leaf.astype(np.float32), params))


def train_restarts(
    restarts: list[Stage], inputs: Recordings, options: FitOptions, *, improve_start: bool = False
) -> TrainingResult:
    """Train each restart, and return the one with the least validation loss."""
    demixer, is_lifted = restarts[0].demixer, options.contrast == "lifted"
    training = options.training._replace(
        rotation_depth=options.training.rotation_depth
        if is_lifted and demixer.is_flexible and not restarts[0].objective.is_coupled
        else None,
        min_gain=options.training.min_gain if is_lifted and demixer.starts_linear else None,
    )
    # Bound in a partial, the data travel with the task, which Dask can rerun on another worker.
    train: Any = (
        partial(_train_from_improved_start, depth=options.depth) if improve_start else train_stage
    )
    tasks = [
        partial(JaxSettings.current().call, train, stage, inputs, training, seed)
        for stage, seed in zip(restarts, options.seeds, strict=True)
    ]
    results = Parallel(options.n_jobs if len(tasks) > 1 else 1)(delayed(task)() for task in tasks)
    best = min(results, key=lambda result: result.validation_loss)
    if best.stage.objective.stored_name:
        return best
    return best._replace(stage=_fit_scoring_objective(best.stage, inputs, options))


def _train_from_improved_start(
    stage: Stage, inputs: Recordings, options: TrainingOptions, seed: int, depth: int
) -> TrainingResult:
    """Train from the demixer's improved start, if it has one. `stage` is still the baseline."""
    demixer, rng = stage.demixer, np.random.default_rng(seed)
    params = demixer.improve_params(stage.params.demixer, inputs, depth, rng)
    if params is stage.params.demixer:
        return train_stage(stage, inputs, options, seed)
    demix = partial(apply_forward, demixer, params)
    improved = make_stage(Proposal(*stage[:2]), params, demix, inputs, rng)
    return train_against(stage, improved, inputs, options, seed)


def make_candidate(
    name: str, result: TrainingResult, inputs: Recordings, parent: Candidate | None
) -> Candidate:
    demixer, gain = result.stage.demixer, result.gain * (not result.is_baseline)
    stages: Stages = (result.stage,)
    is_linear = demixer.starts_linear and (result.is_baseline or not demixer.is_flexible)
    if parent:
        name, stages, inputs = f"{parent.name} + {name}", parent.stages + stages, parent.inputs
        is_linear, gain = is_linear and parent.is_linear, gain + parent.gain
    record = result.losses, gain, result.status
    return Candidate(name, stages, inputs, sample_outputs(stages, inputs), is_linear, True, *record)


def sample_outputs(stages: Stages, inputs: Recordings) -> tuple[np.ndarray, Segments]:
    series, segments = inputs.series(CONTRAST_SAMPLES)
    return apply_stages(stages, series.T).T, segments


def _fit_scoring_objective(stage: Stage, inputs: Recordings, options: FitOptions) -> Stage:
    """The plain contrast models no sources, but `score` needs such a model."""
    objectives = propose_objectives(inputs, "lifted", options._replace(depth=3, window=2))
    proposal = Proposal(stage.demixer, next(o for o in objectives if o.supports(stage.demixer)))
    demix, seed = partial(apply_forward, stage.demixer, stage.params.demixer), options.seeds[0]
    stage = make_stage(proposal, stage.params.demixer, demix, inputs, np.random.default_rng(seed))
    return train_stage(stage, inputs, TrainingOptions(1000, is_frozen=True), seed).stage
