"""How the outputs of a fit depend on their past: innovations, and predictors of single sources."""

from typing import Any

import numpy as np
from scipy import linalg

from .._dependence.coupling import read_lagged, select_order
from .._input.segments import Segments
from .._linear.autoregression import Autoregression, compute_lagged_moments
from .._statistics import is_approximately_gaussian
from .._training.step import Stage


def compute_innovations(
    stage: Stage, outputs: np.ndarray, segments: Segments
) -> tuple[np.ndarray, np.ndarray]:
    """A sample of a coupled stage's prediction errors, and their predicted log-scales."""
    objective: Any = stage.objective
    present, *lagged = read_lagged(outputs, segments, objective.order)
    mean, log_scale = objective.predict(stage.params, np.concatenate(lagged))
    return present - mean, log_scale


def standardize_innovations(
    stage: Stage, outputs: np.ndarray, segments: Segments
) -> tuple[np.ndarray, Segments]:
    """The innovations over their scales. These are white, so one segment can hold them all."""
    errors, log_scale = compute_innovations(stage, outputs, segments)
    return errors * np.exp(-log_scale.clip(-20, 20)), Segments.packed(np.array([errors.shape[1]]))


def has_identifiable_innovations(stage: Stage, outputs: np.ndarray, segments: Segments) -> bool:
    """Whether at most one is Gaussian. A scale that the past modulates makes them non-Gaussian."""
    errors, _ = compute_innovations(stage, outputs, segments)
    return bool(is_approximately_gaussian(errors, 0.005 + errors.shape[1] ** -0.5).sum() <= 1)


def fit_predictor(sources: np.ndarray, segments: Segments) -> Autoregression:
    """An autoregression of each source on its own past alone."""
    lags = np.arange(1, select_order(sources, segments) + 1)
    fits = [compute_lagged_moments(row[None], segments, lags).autoregression for row in sources]
    weights = np.hstack([linalg.block_diag(*(fit.weights[:, k] for fit in fits)) for k in lags - 1])
    return Autoregression(lags, weights, np.concatenate([fit.intercept for fit in fits]))
