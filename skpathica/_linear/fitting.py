"""A whole linear fit, with each kind of predictor."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from .._dependence.contrast import CONTRAST_SAMPLES, compute_contrast
from .._execution import one_blas_thread
from .._input.segments import Segments
from .._model import Preprocessor
from .._preprocessing.baselines import OFFSETS
from .._preprocessing.conventions import fit_scaling
from .._preprocessing.recordings import Recordings, remove_baselines
from .._preprocessing.whitening import Whitening, get_sample_size
from . import autoregression as ar
from .fixed_point import separate_values
from .likelihood import Separation
from .model import LinearModel
from .separation import SolverOptions, separate_coupled, separate_innovations


class LinearSolution(NamedTuple):
    data: Recordings  # with the whitening and the lag that were used
    learned_from: Recordings  # the same, or a sample of it without its baselines
    baselines: str  # what kind those were, as the start of a sentence, or ""
    lags: np.ndarray
    predictor: Any
    separation: Separation

    def sample_outputs(self) -> tuple[np.ndarray, Segments]:
        series, segments = self.learned_from.series(CONTRAST_SAMPLES)
        return self.separation.unmixing @ series, segments


@one_blas_thread
def solve_linear(
    data: Recordings, order: int | str, predictor: Any, options: SolverOptions, n_points: int
) -> LinearSolution:
    """Separate `data`, less their baselines if that leaves clearly more independent outputs."""

    def solve(source: Recordings, baselines: str = "") -> LinearSolution:
        series, segments = source.series(n_points)
        moments = _moments(series, segments, order, predictor)
        fitted, separation = _separate(series, segments, moments, predictor, options, order == 0)
        whitened = data.read_as(source) if baselines else data
        return LinearSolution(whitened, source, baselines, moments.lags[1:], fitted, separation)

    raw = solve(data)
    if predictor is None and order != 0 and (flat := remove_baselines(data)):
        detrended = solve(*flat)
        # Offsets are plain to see. Drift can also be the slow part of the sources themselves.
        margin = 1 if detrended.baselines == OFFSETS else 1.5
        if margin * compute_contrast(*detrended.sample_outputs()) < compute_contrast(
            *raw.sample_outputs()
        ):
            return detrended
    return raw


def fit_linear(
    data: Recordings, order: int | str, predictor: Any, options: SolverOptions
) -> tuple[LinearModel, Separation]:
    solution = solve_linear(data, order, predictor, options, get_sample_size(data.paths))
    data, separation = solution.data, solution.separation
    matrix = separation.unmixing @ data.whitening.matrix
    scaling, channel_means = fit_scaling(data, lambda rows: (rows - data.whitening.mean) @ matrix.T)
    unmixing = scaling.matrix @ separation.unmixing
    whole = Whitening(
        channel_means, scaling.matrix @ matrix, data.whitening.inverse @ np.linalg.inv(unmixing)
    ).after(data.reduction)
    preprocessor = Preprocessor(data.input_whitening, data.factors)
    lags = data.spacing * data.lag * solution.lags
    matrices = whole.matrix, whole.inverse, whole.mean
    return LinearModel(preprocessor, True, *matrices, lags, solution.predictor), separation


def _moments(
    series: np.ndarray, segments: Segments, order: int | str, predictor: Any
) -> ar.LaggedMoments:
    order = 1 if predictor == "difference" else order
    if isinstance(order, str):
        moments = ar.choose_lags(series, segments)
        # A regressor may find what a linear model cannot, so it always gets some past.
        if len(moments.lags) > 1 or predictor in (None, "var"):
            return moments
        order = 1
    if order == 0 and predictor not in (None, "var"):
        raise ValueError("A regressor needs an order of at least 1.")
    if (n_complete := segments.followed_by(order).n_points) <= max(len(series), 3):
        raise ValueError(
            f"order={order} leaves {n_complete} samples with a complete history; more than "
            f"{max(len(series), 3)} are required. Lower the order."
        )
    return ar.compute_lagged_moments(series, segments, np.arange(1, order + 1))


def _separate(
    series: np.ndarray,
    segments: Segments,
    moments: ar.LaggedMoments,
    predictor: Any,
    options: SolverOptions,
    plain: bool,
) -> tuple[Any, Separation]:
    """The fitted predictor, and the separation of what it leaves."""
    fitted: Any = moments.autoregression
    if predictor is None and plain:
        return fitted, separate_values(series, *options)
    if predictor is None:
        return fitted, separate_coupled(series, segments, moments, options)
    targets = ar.get_predictable_rows(segments, moments.lags)
    if predictor == "difference":
        fitted = fitted._replace(weights=np.eye(len(series)), intercept=np.zeros(len(series)))
    if isinstance(predictor, str):
        errors = ar.innovations(series, targets.rows(), fitted)
    else:
        fitted = clone(predictor)
        if len(series) == 1 or not get_tags(fitted).target_tags.multi_output:
            fitted = MultiOutputRegressor(fitted)
        past = ar.lagged(series, targets.rows(), moments.lags[1:])
        present = series.T[targets.rows()]
        # A flexible regressor would remember the innovations of samples that it was fitted to.
        errors = (present - cross_val_predict(fitted, past, present, cv=3)).T
        fitted.fit(past, present)
    return fitted, separate_innovations(errors, Segments.packed(targets.lengths), options)
