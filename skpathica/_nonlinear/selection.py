"""The selection among finished candidates, by the signature contrast of their outputs.

Validation losses cannot decide it. They differ between objectives, and a likelihood rewards a
predictable output without bound. The contrast assumes no model of the sources, but a demixer can
lower it by amplifying white noise, so the outputs' autocorrelation counts too.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from .._dependence.contrast import Dependence, estimate_dependence
from .._dependence.coupling import compute_cross_coupling
from .._input.segments import Segments
from .candidates import Candidate
from .dynamics import has_identifiable_innovations, standardize_innovations

CONTRAST_FLOOR = 0.08  # an output's excess contrast that sensor noise alone can leave
DECORRELATION_EXPONENT = 3.25
MIN_DECORRELATION = 0.01  # less white noise than this hides no dependence
COMPLEXITY_PENALTY = 0.1  # the relative gain for which a candidate replaces the one before
MAX_COST_RATIO = 3
MIN_RELATIVE_AUTOCORRELATION = 0.7  # with less, outputs may be independent only as noise is
MIN_Z_SCORE = 2
MIN_EXCESS = 0.01  # for a further candidate to be worth its time
FAILED_EXCESS = 0.2
MEMORIZED_INCREMENTS = 100  # a network makes so few independent, whatever the sources
MAX_RESIDUAL_DEPENDENCE = 0.1  # of the outputs' dependence, left in a coupled model's innovations
MIN_COUPLING = 0.005  # nats; independent sources under sensor noise show about 0.001


class ScoredCandidate(NamedTuple):
    candidate: Candidate
    dependence: Dependence
    autocorrelation: float  # at one lag, in absolute value and in the mean over the outputs
    # The series whose contrast was taken.
    series: Literal["outputs", "increments", "detrended", "innovations"] = "outputs"

    @property
    def overfitting_allowance(self) -> float:
        """The excess contrast that a network could remove by memorising these data."""
        return (MEMORIZED_INCREMENTS / self.candidate.n_increments) ** 2

    @property
    def excess(self) -> float:
        """An output's contrast with all others together, above its null mean."""
        return max(self.dependence.excess, 0) * (len(self.candidate.outputs[0]) - 1)


def score_candidate(
    candidate: Candidate,
    depth: int,
    first: ScoredCandidate | None = None,
    detrended: tuple[np.ndarray, Segments] | None = None,
) -> ScoredCandidate:
    """Score the first candidate, or a later one by the same statistic as `first`.

    `detrended` are the first candidate's outputs without the data's baselines, if there are any.
    """
    outputs, segments = candidate.outputs
    if not (np.isfinite(outputs).all() and np.ptp(outputs, axis=1).all()):
        return ScoredCandidate(candidate, Dependence(np.inf, np.finfo(float).max, 0), 0)
    rows = (starts := segments.followed_by(1)).rows()
    autocorrelation = _compute_autocorrelation(outputs, rows)
    if len(candidate.stages) > 1:  # a later stage may only have stretched its inputs' tails
        ranks = stats.rankdata(outputs, axis=1)
        autocorrelation = max(autocorrelation, _compute_autocorrelation(ranks, rows))
    if candidate.is_coupled:
        innovations = standardize_innovations(candidate.stages[-1], outputs, segments)
        dependence = estimate_dependence(*innovations, depth)
        return ScoredCandidate(candidate, dependence, autocorrelation, "innovations")
    if detrended:
        dependence = estimate_dependence(*detrended, depth)
        return ScoredCandidate(candidate, dependence, autocorrelation, "detrended")
    if first.series == "increments" if first else 1 - autocorrelation < MIN_DECORRELATION:
        # The values of slow diffusions are too dependent by chance to show anything.
        increments = outputs[:, rows + 1] - outputs[:, rows]
        dependence = estimate_dependence(increments, Segments.packed(starts.lengths), depth)
        return ScoredCandidate(candidate, dependence, autocorrelation, "increments")
    dependence = estimate_dependence(outputs, segments, depth)
    if first and first.series == "detrended":
        # Baselines widen the null distribution, which must not excuse a network.
        dependence = first.dependence._replace(contrast=dependence.contrast)
    return ScoredCandidate(candidate, dependence, autocorrelation)


def _compute_autocorrelation(outputs: np.ndarray, rows: np.ndarray) -> float:
    centred = outputs - outputs.mean(axis=1, keepdims=True)
    now, later = centred[:, rows], centred[:, rows + 1]
    variances = (np.vecdot(now, now) + np.vecdot(later, later)) / 2 + 1e-300
    return float(np.mean(abs(np.vecdot(now, later)) / variances))


def compute_criteria(scored: list[ScoredCandidate]) -> np.ndarray:
    """Lower is better. The first candidate is the simplest, or the one already in use."""
    contrast, null_mean, _ = np.transpose([s.dependence for s in scored])
    n_others, is_later = max(len(scored[0].candidate.outputs[0]) - 1, 1), np.arange(len(scored)) > 0
    # The lowest null serves all, or outputs could gain by having dependent surrogates.
    # Innovations are white, so their null is lower than that of any outputs.
    is_coupled = np.array([s.candidate.is_coupled for s in scored])
    null = np.where(is_coupled, null_mean, null_mean.min(where=~is_coupled, initial=np.inf))
    excess = np.maximum(contrast - null, 0) * n_others
    costs = CONTRAST_FLOOR + excess
    decorrelation = np.maximum([1 - s.autocorrelation for s in scored], MIN_DECORRELATION)
    decorrelation[is_coupled] = decorrelation.min()  # coupled sources need not be slow
    # Such a network is rough only where a source is, and the first candidate may lack that source.
    ignores_noise = [
        not any(t.objective.assumes_no_noise for t in s.candidate.stages) for s in scored
    ]
    is_far_better = ignores_noise & ~is_coupled & (MAX_COST_RATIO * costs < costs[0])
    is_far_better &= 1 - decorrelation > MIN_RELATIVE_AUTOCORRELATION * scored[0].autocorrelation
    decorrelation[0] = decorrelation.max(where=is_far_better, initial=decorrelation[0])
    penalties = (1 + COMPLEXITY_PENALTY) ** np.arange(len(scored))
    criteria = costs * penalties * decorrelation**DECORRELATION_EXPONENT
    # A model of noise-free data that leaves most of the dependence does not fit these data.
    is_misfit = excess > max(excess[0] / 2, excess[0] - 2 * CONTRAST_FLOOR)
    is_misfit &= [any(t.objective.assumes_no_noise for t in s.candidate.stages[:1]) for s in scored]
    # Smoother outputs excuse neither far more dependence than another network's, nor the first's.
    is_misfit |= costs > MAX_COST_RATIO * costs.min(where=is_later & ~is_coupled, initial=np.inf)
    is_misfit |= costs * (1 + COMPLEXITY_PENALTY) + scored[0].overfitting_allowance >= costs[0]
    is_rejected = is_later & is_misfit
    return np.maximum(criteria, is_rejected * (1 + COMPLEXITY_PENALTY) * criteria[0])


def select_candidate(scored: list[ScoredCandidate]) -> ScoredCandidate:
    eligible = np.flatnonzero([s.candidate.is_eligible for s in scored])
    return scored[eligible[compute_criteria(scored)[eligible].argmin()]]


def is_dependent(scored: ScoredCandidate) -> bool:
    """Whether the excess contrast is worth removing.

    A large one counts even if it is not significant: periodic sources have a wide null.
    """
    is_significant = scored.dependence.excess > MIN_Z_SCORE * scored.dependence.null_std
    threshold = MIN_EXCESS if is_significant else CONTRAST_FLOOR
    return scored.excess > threshold + scored.overfitting_allowance


def has_failed(scored: ScoredCandidate) -> bool:
    """Whether more dependence remains than sensor noise explains."""
    is_significant = scored.dependence.excess > MIN_Z_SCORE * scored.dependence.null_std
    return is_significant and scored.excess > FAILED_EXCESS


def shows_coupling(candidate: Candidate, threshold: float = MIN_COUPLING) -> bool:
    return compute_cross_coupling(*candidate.outputs) > threshold


def admit_coupled(coupled: ScoredCandidate, earlier: list[ScoredCandidate]) -> ScoredCandidate:
    """A predictor absorbs some of any dependence, so a coupled model must remove most of it."""
    candidate = coupled.candidate
    coupling = compute_cross_coupling(*candidate.outputs)
    dependence = coupling + min(s.excess for s in earlier if not s.candidate.is_coupled)
    is_eligible = (
        coupling > MIN_COUPLING
        and coupled.excess < MAX_RESIDUAL_DEPENDENCE * dependence
        and has_identifiable_innovations(candidate.stages[-1], *candidate.outputs)
    )
    return coupled._replace(candidate=candidate._replace(is_eligible=is_eligible))


def tabulate_scores(scored: list[ScoredCandidate], selected: ScoredCandidate) -> dict:
    """The value of `selection_results_`."""
    columns = {
        "candidate": [s.candidate.name for s in scored],
        **dict(zip(Dependence._fields, np.transpose([s.dependence for s in scored]), strict=True)),
        "autocorrelation": [s.autocorrelation for s in scored],
        "criterion": compute_criteria(scored),
        "n_iter": [len(s.candidate.losses) for s in scored],
        "selected": [s is selected for s in scored],
    }
    return {name: np.array(column) for name, column in columns.items()}
