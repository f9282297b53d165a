"""Linear separation of series of shape (n_channels, n_points): the candidates, and the choice.

No one model suits all signals. Predicting each source is the most precise, unless the innovations
are mostly sensor noise, or the sources' increments coincide. The values are then the better guide.
"""

from typing import NamedTuple

import numpy as np

from .._dependence.contrast import N_WINDOWS, compute_contrast
from .._execution import map_in_threads
from .._input.segments import Segments
from .._statistics import compute_correlations, compute_whitening_matrix, is_approximately_gaussian
from .autoregression import (
    NOISE_FLOOR,
    LaggedMoments,
    compute_information_criteria,
    compute_lagged_moments,
    get_predictable_rows,
    innovations,
)
from .fixed_point import separate_values
from .likelihood import Separation, compute_prediction_errors, fit_prediction_filters, refine

HIGH_FLOOR = 0.1  # of the variance: above the noise of most sensors
INFINITE_FLOOR = np.inf  # under an infinite floor, the past predicts nothing
# Factors on a likelihood solution's contrast, where it agrees with the values' and where it does
# not. Where both find the same sources it is the more precise. Elsewhere it has more to prove,
# because it has more freedom, and the high floor also fits the contrast's own terms.
PENALTY_FACTORS = {NOISE_FLOOR: (0.9, 1.1), HIGH_FLOOR: (0.95, 1.4), INFINITE_FLOOR: (1, 1)}
COMPLEXITY_PENALTY = 150  # over the number of samples: the gain from fitting the values' noise
MAX_CORRELATION = 0.2  # between outputs, where only their independence justifies a solution
MAX_CROSS_TALK = 0.06  # of an output's variance, between solutions with the same sources
TRIAL_STEPS = 12
N_POINTS = 2**14
TRIMMED = 0.02
MIN_TRIMMED_VARIANCE = 0.1  # of the variance in any direction, after trimming


class SolverOptions(NamedTuple):
    seed: int
    max_iter: int
    tol: float


def separate(
    series: np.ndarray, segments: Segments, moments: LaggedMoments, options: SolverOptions
) -> Separation:
    """Separate independent processes. Each candidate gets a short trial, and the best goes on."""
    by_values = separate_values(series, *options)
    targets, n_trial = (
        get_predictable_rows(segments, moments.lags),
        min(TRIAL_STEPS, options.max_iter),
    )

    def refined(start: Separation, floor: float, n_steps: int = n_trial) -> Separation:
        return refine(start.unmixing, series, targets, moments, n_steps, options.tol, floor)

    def finished(trial: Separation, floor: float) -> Separation:
        if trial.converged or n_trial == options.max_iter:
            return trial
        result = refined(trial, floor, options.max_iter - n_trial)
        return result._replace(n_iter=n_trial + result.n_iter)

    precise = refined(by_values, NOISE_FLOOR)
    if _is_identified_by_innovations(precise, by_values, series, targets, moments):
        return finished(precise, NOISE_FLOOR)

    def score(candidate: Separation, floor: float) -> float:
        near, far = PENALTY_FACTORS[floor]
        factor = near if _have_same_sources(candidate, by_values) else far
        is_penalized = floor != NOISE_FLOOR and not _have_same_sources(candidate, precise)
        return (
            factor * compute_contrast(candidate.unmixing @ series, segments)
            + is_penalized * penalty
        )

    penalty = COMPLEXITY_PENALTY / series.shape[1]
    trials = {
        NOISE_FLOOR: precise,
        HIGH_FLOOR: refined(by_values, HIGH_FLOOR),
        INFINITE_FLOOR: by_values,
    }
    scores = dict(zip(trials, map_in_threads(lambda f: score(trials[f], f), trials), strict=True))
    floor = min(scores, key=scores.__getitem__)
    if floor == INFINITE_FLOOR:
        return by_values
    result = _limit_correlation(finished(trials[floor], floor), series)
    # A trial can win before it has gone far, and then diverge from it.
    return (
        result
        if _have_same_sources(result, trials[floor])
        or score(result, floor) < scores[INFINITE_FLOOR]
        else by_values
    )


def _limit_correlation(separation: Separation, series: np.ndarray) -> Separation:
    """Whiten outputs that share a predictable component, which the likelihood barely penalises."""
    matrix = compute_correlations(np.atleast_2d(np.cov(outputs := separation.unmixing @ series)))
    if abs(matrix).max() <= MAX_CORRELATION:
        return separation
    whitening = compute_whitening_matrix(matrix + np.eye(len(matrix))) / outputs.std(axis=1)
    return separation._replace(unmixing=whitening @ separation.unmixing)


def _compute_cross_talk(first: Separation, second: Separation) -> np.ndarray:
    """The fraction of each output of `first` that is not its closest output of `second`."""
    powers = (first.unmixing @ np.linalg.inv(second.unmixing)) ** 2
    return 1 - powers.max(axis=1) / powers.sum(axis=1)


def _have_same_sources(first: Separation, second: Separation) -> bool:
    return bool(_compute_cross_talk(first, second).max() < MAX_CROSS_TALK)


def _is_identified_by_innovations(
    trial: Separation,
    by_values: Separation,
    series: np.ndarray,
    targets: Segments,
    moments: LaggedMoments,
) -> bool:
    """Whether the innovations settle it alone, so that the values are free to be dependent."""
    rows = targets.sample(N_POINTS)
    filters = fit_prediction_filters(trial.unmixing, moments, NOISE_FLOOR)
    if (filters.noise > filters.variances.diagonal() / 4).any():
        return False  # a deterministic output has no innovations to speak of
    # The contrast cannot rank solutions that differ by less than its sampling error.
    if _compute_cross_talk(trial, by_values).mean() < (len(series) - 1) / N_WINDOWS:
        return True
    ours, theirs = (
        compute_prediction_errors(c.unmixing, series, rows, moments) for c in (trial, by_values)
    )
    standard_error = len(rows) ** -0.5
    return _is_non_gaussian(ours) and _compute_magnitude_correlation(_decorrelate(theirs)) > 3 * (
        _compute_magnitude_correlation(ours) + standard_error
    )


def separate_innovations(
    errors: np.ndarray, segments: Segments, options: SolverOptions
) -> Separation:
    """Separate series that are innovations already, and so get no further prediction."""
    errors = errors - errors.mean(axis=1, keepdims=True)
    scale = np.sqrt(np.mean(errors**2))
    if not scale > 1e-12:
        raise ValueError("The predictor leaves no innovations: it predicts the signal exactly.")
    errors /= scale
    usual, _ = _trim_outliers(errors[:, segments.sample(max(N_POINTS, 20 * len(errors)))])
    start = _initialize_unmixing(usual, options.seed)
    moments = compute_lagged_moments(errors, segments, np.arange(0))
    return refine(start, errors, segments, moments, options.max_iter, options.tol, NOISE_FLOOR)


def separate_coupled(
    series: np.ndarray, segments: Segments, moments: LaggedMoments, options: SolverOptions
) -> Separation:
    """Separate sources that may drive each other, as long as their innovations are independent.

    Letting sources see each other's past gives up separation by spectra. So that solution is
    kept only where they are coupled, or share rare shocks, and its innovations are non-Gaussian
    and independent.
    """
    separation = separate(series, segments, moments, options)
    d, n_lags = len(series), len(moments.lags) - 1
    targets = get_predictable_rows(segments, moments.lags)
    n_points = min(targets.n_points, 2**15)
    variances = fit_prediction_filters(separation.unmixing, moments, NOISE_FLOOR).variances
    uncoupled = np.log(variances.diagonal()).sum() - 2 * np.linalg.slogdet(separation.unmixing)[1]
    uncoupled += n_lags * d * np.log(n_points) / n_points
    if n_lags == 0:
        return separation
    sample = innovations(series, targets.spread(min(n_points, N_POINTS)), moments.autoregression)
    if np.linalg.eigvalsh(np.atleast_2d(np.cov(sample)))[0] < 4 * NOISE_FLOOR:
        return separation
    usual, fraction = _trim_outliers(sample)
    if (
        fraction > 0.5
        and uncoupled < compute_information_criteria(moments, n_points)[-1] + 1e-3 * d
    ):
        return separation
    sample = usual if fraction <= 0.5 else sample
    errors = _initialize_unmixing(usual, options.seed) @ sample
    ours, theirs = (
        _compute_magnitude_correlation(errors),
        _compute_magnitude_correlation(_decorrelate(separation.unmixing @ sample)),
    )
    standard_error = 1 / np.sqrt(sample.shape[1])
    if not (
        _is_non_gaussian(errors)
        and ours < 0.03 + 2 * standard_error
        and theirs > 2 * (ours + standard_error)
    ):
        return separation
    if fraction <= 0.5 and is_approximately_gaussian(errors, 0.03).any():
        return separation  # the shocks are a source's own, and without them it is only noise
    errors = innovations(series, targets.rows(), moments.autoregression)
    return separate_innovations(errors, Segments.packed(targets.lengths), options)


def _decorrelate(errors: np.ndarray) -> np.ndarray:
    """Correlated noise alone would give the rows a shared size."""
    errors = errors / (errors.std(axis=1, keepdims=True) + 1e-300)
    return compute_whitening_matrix(np.cov(errors)) @ errors


def _is_non_gaussian(errors: np.ndarray) -> bool:
    """Whether at most one row is Gaussian, as ICA needs."""
    return bool(is_approximately_gaussian(errors, 1 / np.sqrt(errors.shape[1])).sum() <= 1)


def _compute_magnitude_correlation(errors: np.ndarray) -> float:
    """The correlation between the rows' sizes, in root mean square over the pairs."""
    if len(errors) < 2:
        return 0.0
    errors = errors - errors.mean(axis=1, keepdims=True)
    sizes = np.log1p(errors**2 / (errors.var(axis=1, keepdims=True) + 1e-300))
    sizes -= sizes.mean(axis=1, keepdims=True)
    sizes /= np.linalg.norm(sizes, axis=1, keepdims=True) + 1e-300
    return float(np.sqrt(np.mean((sizes @ sizes.T)[np.triu_indices(len(errors), 1)] ** 2)))


def _trim_outliers(errors: np.ndarray) -> tuple[np.ndarray, float]:
    """All but the largest innovations, as in section 5 of Hyvärinen's paper.

    Also gives the least fraction of the variance that they keep in any direction.
    """
    centred = errors - np.median(errors, axis=1, keepdims=True)
    spread = compute_whitening_matrix(np.cov(errors, bias=True)) @ centred
    sizes = np.linalg.norm(spread, axis=0)
    kept = sizes <= np.quantile(sizes, 1 - TRIMMED, method="higher")
    fraction = np.linalg.eigvalsh(np.atleast_2d(np.cov(spread[:, kept], bias=True)))[0]
    # A sparse source can lie wholly in the largest ones, and would then leak into all the others.
    return (errors[:, kept], fraction) if fraction > MIN_TRIMMED_VARIANCE else (errors, 1.0)


def _initialize_unmixing(errors: np.ndarray, seed: int) -> np.ndarray:
    return separate_values(errors, seed, max_iter=20, tol=0.03).unmixing
