"""From a flagged component's largest error to its cause, and what to do about it."""

from typing import NamedTuple

import numpy as np

from .._statistics import MIN_EFFECTIVE_SAMPLE_SIZE
from .concordance import MAX_PAIR_ANGLE, MIN_CONCORDANCE, ErrorVariances
from .statistics import DiagnosticStatistics

TARGET_CONCORDANCE = 0.95  # of the advice to record longer
MIN_LAGGED = 0.1
MIN_CURVATURE = 0.1
MIN_DEPENDENCE = 0.36  # for it to explain instability
MIN_NOISE_FRACTION = 0.1  # which ties components together


class Finding(NamedTuple):
    cause: str  # a key that programs can test; "" if the component is reliable
    reason: str = ""
    advice: str = ""


def classify_component(k: int, statistics: DiagnosticStatistics, errors: ErrorVariances) -> Finding:
    """The finding for component `k`."""
    if (concordance := errors.concordance[k]) >= MIN_CONCORDANCE:
        return Finding("")
    if errors.change[k]:
        return Finding(
            "changing",
            f"The mixing changes near row {statistics.change.row}.",
            f"Fit the rows before and after row {statistics.change.row} separately.",
        )
    largest = errors._fields[np.argmax(errors, axis=0)[k]]
    is_unidentified = largest in ("instability", "rotation", "white")
    has_memory = statistics.has_temporal_dependence
    if not has_memory.any() or (is_unidentified and not has_memory[k]):
        return Finding(
            "no_memory",
            "It has no significant autocorrelation at lags 1 to 3.",
            "Check that the rows are in order, or sample faster. It may be only noise.",
        )
    # A curved mixing makes the refits differ too, and its folds mimic noise.
    is_curved = statistics.curvature[k].max() > MIN_CURVATURE or largest == "curvature"
    has_noise = statistics.noise[[k, statistics.dependence[k].argmax()]].max() > MIN_NOISE_FRACTION
    if largest in ("noise", "white") or (largest == "leak" and has_noise and not is_curved):
        return Finding("noisy", "Sensor noise remains in it.", "Smooth it, or add sensors.")
    if largest == "exposure":
        return Finding(
            "more_sources",
            "There are more sources than components, and it shares in the others.",
            "Raise n_components.",
        )
    if is_unidentified and not is_curved:
        return _explain_instability(k, statistics, concordance)
    return _explain_dependence(k, statistics, is_curved)


def _explain_instability(k: int, statistics: DiagnosticStatistics, concordance: float) -> Finding:
    if (n_stretches := statistics.n_stretches[k]) < MIN_EFFECTIVE_SAMPLE_SIZE:
        # Errors fall with the square root of the length.
        shortfall = ((1 - concordance) / (1 - TARGET_CONCORDANCE)) ** 2
        factor = float(f"{max(2, shortfall, MIN_EFFECTIVE_SAMPLE_SIZE / n_stretches):.1g}")
        return Finding(
            "too_short",
            f"The effective sample size is only about {n_stretches:.0f}.",
            f"Record about {factor:.0f} times as long.",
        )
    if statistics.angle[k].max() > MAX_PAIR_ANGLE:
        partner = statistics.angle[k].argmax()
        return Finding(
            "gaussian",
            f"Cannot be told from component {partner}: both are Gaussian with one spectrum.",
            "Their rotation is not identifiable. Use them together, as a subspace.",
        )
    if statistics.dependence[k].max() > MIN_DEPENDENCE:
        return _explain_dependence(k, statistics, is_curved=False)
    advice = "Record for longer."
    if not statistics.is_linear_estimator:
        advice = "Raise max_iter or n_init, or record for longer."
    return Finding("unstable", "Each half of the data gives another component.", advice)


def _explain_dependence(k: int, statistics: DiagnosticStatistics, is_curved: bool) -> Finding:
    partner = statistics.dependence[k].argmax()
    if statistics.lagged[[k, partner]].max() > max(MIN_LAGGED, 2 * statistics.curvature[k].max()):
        return Finding(
            "not_instantaneous",
            f"It leads or follows component {statistics.lagged[k].argmax()}: the mixing is not "
            "instantaneous, or the sources drive each other.",
            "Undo each channel's delay or lag. If there is none, see dynamics='coupled'.",
        )
    advice = (
        "Use NonlinearPathICA." if statistics.is_linear_estimator else "Raise max_iter or n_init."
    )
    if is_curved and statistics.is_linear:
        return Finding("nonlinear", "The mixing is not linear.", advice)
    if statistics.is_linear_estimator:
        advice = "Add sensors: the sources may outnumber them."
    reason = f"Still mixed with component {partner}."
    return Finding(
        "mixed", reason, f"{advice} If it stays, the sources are dependent: use the two together."
    )
