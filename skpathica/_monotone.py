"""A smooth, strictly monotone curve through a few points: a penalised quadratic spline."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import interpolate, optimize, stats

N_SLOPES = 8
STIFFNESSES = 1e4, 1, 0.1, 0.01, 1e-3, 1e-4  # the first gives a straight line
MIN_SLOPE = 0.05  # of the mean slope
N_FOLDS = 10
SLOPE_CHANGE = 0.35  # relative, for each standard deviation of extrapolation

_KNOTS = np.r_[0, np.linspace(0, 1, N_SLOPES), 1]
_RISES = interpolate.BSpline(_KNOTS, np.eye(N_SLOPES), 1).antiderivative()


class MonotoneMap(NamedTuple):
    start: float  # the range of the points, in the order in which the curve rises
    stop: float
    weights: np.ndarray  # the value at `start`, then the slopes at even distances
    ceiling: float | None  # if the spline gives a logarithm: where the exponential goes on straight

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = _terms((x - self.start) / (self.stop - self.start)) @ self.weights
        if self.ceiling is None:
            return z
        return np.exp(np.minimum(z, self.ceiling)) * (1 + np.maximum(z - self.ceiling, 0))


def fit_monotone(x: np.ndarray, y: np.ndarray, reach: tuple[float, float]) -> MonotoneMap:
    """Choose the stiffness, and whether to fit logarithms, by cross-validation.

    `reach` is the range of `x` in ordinary use. Beyond it the curve never grows exponentially.
    """

    def error(form: tuple[bool, float]) -> float:
        return sum(
            abs(_fit(x[~out], y[~out], reach, *form)(x[out]) - y[out]).sum() for out in _folds(x)
        )

    forms = product([False, True] if y.min() > 0 else [False], STIFFNESSES)
    return _fit(x, y, reach, *min(forms, key=error))


def estimate_error(x: np.ndarray, y: np.ndarray, curve: MonotoneMap, inputs: np.ndarray) -> float:
    """The root mean square error of `curve`, fitted to `x` and `y`, at typical `inputs`."""
    reach = inputs.min(), inputs.max()
    errors = [fit_monotone(x[~out], y[~out], reach)(x[out]) - y[out] for out in _folds(x)]
    # Few residuals often understate their variance, so take its upper confidence limit.
    degrees = len(x) - 2
    variance = np.mean(np.concatenate(errors) ** 2) * degrees / stats.chi2.ppf(0.25, degrees)
    # No residual shows the error beyond the points, where the slope may change.
    nearest = inputs.clip(x.min(), x.max())
    slope_errors = SLOPE_CHANGE * (inputs - nearest) / (inputs.std() or 1)
    return float(
        np.sqrt(variance + np.mean((slope_errors * (curve(inputs) - curve(nearest))) ** 2))
    )


def _folds(x: np.ndarray) -> np.ndarray:
    return x.argsort().argsort() % N_FOLDS == np.arange(min(N_FOLDS, len(x)))[:, None]


def _fit(
    x: np.ndarray, y: np.ndarray, reach: tuple[float, float], logarithmic: bool, stiffness: float
) -> MonotoneMap:
    z = np.log(y) if logarithmic else y
    start, stop = (x.min(), x.max() if np.ptp(x) else x.max() + 1)
    if (x - x.mean()) @ z < 0:
        start, stop = stop, start
    terms, least = _terms((x - start) / (stop - start))[:, 1:], MIN_SLOPE * np.ptp(z)
    bends = np.sqrt(stiffness) * np.diff(np.eye(N_SLOPES), axis=0)
    left = z - least * terms.sum(axis=1)
    system = np.r_[terms - terms.mean(axis=0), bends]
    slopes = least + optimize.nnls(system, np.r_[left - left.mean(), np.zeros(len(bends))])[0]
    curve = MonotoneMap(start, stop, np.r_[np.mean(z - terms @ slopes), slopes], None)
    # Nor does it beyond twice the points' own range, lest a glitch in `reach` overflow it.
    ceiling = min(curve(np.array(reach)).max(), z.max() + 2 * np.ptp(z))
    return curve._replace(ceiling=ceiling) if logarithmic else curve


def _terms(u: np.ndarray) -> np.ndarray:
    """A constant, and the integral of each slope's hat function, straight outside 0 to 1."""
    rises = _RISES(u.clip(0, 1))
    rises[:, 0] += np.minimum(u, 0)
    rises[:, -1] += np.maximum(u - 1, 0)
    return np.c_[np.ones(len(u)), rises]
