"""The sequence of candidates. Each is trained only while the best so far is still dependent."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from .._demixers.flow import Flow
from .._dependence.contrast import CONTRAST_SAMPLES
from .._linear.fitting import LinearSolution
from .._preprocessing.baselines import DRIFT, subtract_drift
from .._preprocessing.recordings import Recordings
from .candidates import (
    Candidate,
    FitOptions,
    Proposal,
    initialize_restarts,
    make_candidate,
    propose_candidates,
    propose_coupled,
    propose_flow,
    solve_on_outputs,
    train_restarts,
)
from .model import read_outputs
from .selection import (
    CONTRAST_FLOOR,
    ScoredCandidate,
    admit_coupled,
    has_failed,
    is_dependent,
    score_candidate,
    select_candidate,
    shows_coupling,
)


class StageInput(NamedTuple):
    """What a candidate's last stage reads, and where it starts."""

    data: Recordings
    linear: LinearSolution
    parent: Candidate | None = None  # whose outputs `data` are
    variant: Literal["", " from linear", " without drift"] = ""  # ends the candidate's name


def train_candidates(
    linear: LinearSolution, options: FitOptions
) -> tuple[list[ScoredCandidate], bool]:
    """The scored candidates, the linear solution first, and whether the data identify a network."""
    data, n_remaining = linear.data, options.training.max_iter
    proposals, is_coupled = propose_candidates(data, options), options.dynamics == "coupled"
    series, segments = data.series(CONTRAST_SAMPLES)
    outputs = linear.separation.unmixing @ series, segments
    first = Candidate("linear", (), data, outputs, True, not (options.is_forced or is_coupled))
    detrended = linear.sample_outputs() if linear.baselines else None
    scored = [score_candidate(first, options.depth, detrended=detrended)]
    is_identifiable = options.can_identify(proposals[0].demixer, data)
    if not is_identifiable and options.allows_coupling and shows_coupling(first):
        # No source predicts itself, so only an encoder or a coupled model can learn anything.
        proposals = [p for p in proposals if p.demixer.has_decoder or options.is_forced]
        is_identifiable = True

    def needs_candidate() -> bool:
        if not any(s.candidate.is_eligible for s in scored):
            return True
        return n_remaining > 0 and is_identifiable and is_dependent(select_candidate(scored))

    sequence = _propose_in_order(proposals, StageInput(data, linear), scored, options)
    while needs_candidate() and (task := next(sequence, None)):
        is_eligible = task[0].objective.is_coupled or not is_coupled
        max_iter = max(1, n_remaining if is_eligible else n_remaining // 2)
        budget = options.with_training(max_iter=max_iter, is_frozen=not is_identifiable)
        candidate = _train(*task, budget)._replace(is_eligible=is_eligible)
        latest = score_candidate(candidate, options.depth, scored[0])
        if task[1].variant == " without drift":
            # Drift is smooth, so its removal must not count as noise. The scaling sees all of it.
            candidate = candidate._replace(inputs=data)
            latest = latest._replace(candidate=candidate, autocorrelation=scored[0].autocorrelation)
        is_optional = candidate.is_coupled and not is_coupled
        scored.append(admit_coupled(latest, scored) if is_optional else latest)
        n_remaining -= len(candidate.losses)
    return scored, is_identifiable


def _propose_in_order(
    proposals: list[Proposal], raw: StageInput, scored: list[ScoredCandidate], options: FitOptions
) -> Iterator[tuple[Proposal, StageInput]]:
    """The caller appends each trained candidate to `scored` before it asks for the next."""
    encoders = [proposal for proposal in proposals if proposal.demixer.has_decoder]
    others = [proposal for proposal in proposals if proposal not in encoders]
    is_coupled, base = options.dynamics == "coupled", raw
    for proposal in encoders:
        yield proposal, raw
        base = _read_encoder(scored[-1].candidate, options) or raw
    if base.parent and not is_coupled:
        # An encoder finds the manifold, and a flow on its outputs adds the likelihood's precision.
        yield propose_flow(base.data, options), base
    elif others and not is_coupled:
        yield (proposal := others.pop(0)), raw
        if steady := _remove_drift(raw):
            yield proposal, steady

    if is_coupled or (
        options.allows_coupling and shows_coupling(select_candidate(scored).candidate)
    ):
        linear_transition, nonlinear_transition = propose_coupled(base.data, options)
        yield linear_transition, base
        # Under weak coupling, an MLP would not be admitted, and it takes four times as long.
        if is_coupled or shows_coupling(scored[-1].candidate, CONTRAST_FLOOR):
            yield nonlinear_transition, base
    if (best := select_candidate(scored)).candidate.is_coupled:
        return

    # Kernels on single rows mislead the spectral start where those are mostly noise.
    for proposal in encoders if best.excess > CONTRAST_FLOOR else ():
        yield proposal, raw._replace(variant=" from linear")
        if second := _read_encoder(scored[-1].candidate, options):
            yield propose_flow(second.data, options), second
    # A flow on principal components is rarely better than an encoder that has learned something.
    if base.parent:
        best = select_candidate(scored)
        others = others[:1] if has_failed(best) or not best.candidate.stages else []
    yield from ((proposal, raw) for proposal in others)


def _read_encoder(encoder: Candidate, options: FitOptions) -> StageInput | None:
    if options.is_forced or encoder.is_linear:
        return None
    data = read_outputs(encoder.stages, encoder.inputs)
    linear = solve_on_outputs(data, options.seeds[0])
    return linear and StageInput(data, linear, encoder)


def _remove_drift(raw: StageInput) -> StageInput | None:
    data = raw.data
    has_drift = raw.linear.baselines == DRIFT
    if has_drift and (paths := subtract_drift(data.paths, data.usable, data.whitening)):
        return raw._replace(data=data._replace(paths=paths), variant=" without drift")
    return None


def fit_linear_candidate(linear: LinearSolution, options: FitOptions) -> Candidate:
    """The linear solution as a flow at its initialisation, with an objective fitted for `score`."""
    proposal, inputs = propose_flow(linear.data, options), StageInput(linear.data, linear)
    options = options._replace(seeds=options.seeds[:1]).with_training(is_frozen=True)
    # A flow without layers has the same outputs, and compiles and trains far faster.
    candidate = _train(proposal._replace(demixer=Flow(())), inputs, options)
    (stage,) = initialize_restarts(proposal, linear.data, linear, options.seeds)
    params = candidate.stages[0].params._replace(demixer=stage.params.demixer)
    return candidate._replace(stages=(stage._replace(params=params),))


def _train(proposal: Proposal, source: StageInput, options: FitOptions) -> Candidate:
    inputs = proposal.demixer.prepare_inputs(source.data)
    restarts = initialize_restarts(proposal, inputs, source.linear, options.seeds)
    result = train_restarts(
        restarts, inputs, options, improve_start=source.variant != " from linear"
    )
    return make_candidate(proposal.name + source.variant, result, inputs, source.parent)
