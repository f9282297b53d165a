"""Each component's concordance with its source, estimated without the source.

A component that is its source plus independent errors lies at an angle to it. The errors' variances
add up to that angle's squared tangent, and for Gaussians Kendall's tau is 1 less the angle over a
right angle. The factors on the statistics were fitted to problems with known sources.
"""

from typing import NamedTuple

import numpy as np

from .statistics import DiagnosticStatistics

MIN_CONCORDANCE = 0.87  # of the estimate, for a component to be reliable
# For estimates as in the first row, the 5% and 95% quantiles of the true concordance.
QUANTILES = np.array(
    [
        [0.0, 0.53, 0.65, 0.75, 0.83, 0.90, 0.94, 0.97, 1.0],
        [0.0, 0.12, 0.38, 0.45, 0.48, 0.65, 0.88, 0.94, 0.96],
        [0.5, 0.80, 0.88, 0.90, 0.99, 1.00, 1.00, 1.00, 1.0],
    ]
)
MAX_EXPOSURE = 0.1  # that statistic is an upper bound, and a loose one where it is large
MAX_PAIR_ANGLE = 0.1  # the standard error, in radians, of a pair that its spectra identify
MAX_ANGLE_ERROR = 0.4  # radians; an arbitrary rotation has no more
MIN_GAUSSIAN_SAMPLES = 50  # effective ones; with fewer, any source passes for a Gaussian
MIN_INSTABILITY = 0.005
ARBITRARY = 0.3  # the error variance of a component that is no one source


class ErrorVariances(NamedTuple):
    """For each component, what each kind of error adds, relative to the source's variance."""

    instability: np.ndarray
    rotation: np.ndarray  # within a Gaussian pair
    white: np.ndarray
    noise: np.ndarray
    exposure: np.ndarray
    curvature: np.ndarray
    leak: np.ndarray
    lagged: np.ndarray
    change: np.ndarray

    @property
    def concordance(self) -> np.ndarray:
        return 1 - 2 / np.pi * np.arctan(np.sqrt(np.sum(self, axis=0)))

    @property
    def interval(self) -> np.ndarray:
        """Of 90%, as (n_components, 2)."""
        return np.transpose([np.interp(self.concordance, QUANTILES[0], q) for q in QUANTILES[1:]])


def estimate_errors(statistics: DiagnosticStatistics, agreement: np.ndarray) -> ErrorVariances:
    """`agreement` is as `compare_refits` gives it."""
    # The geometric mean of the two squared angles forgives one refit that fails.
    instability = np.prod(np.pi / 2 * (1 - agreement[:2]), axis=0)
    # A Gaussian pair can only rotate together, so one member's agreement is chance.
    is_pair = (statistics.angle > MAX_PAIR_ANGLE) | np.eye(len(instability), dtype=bool)
    instability = np.max(is_pair * instability, axis=1)
    # Errors that are spread over all rows barely disturb the events of a sparse source.
    density = 3 / np.maximum(statistics.kurtosis, 3)
    exposure, angle = density * statistics.exposure.clip(0), statistics.angle.max(axis=1)
    # A pair's dependence counts against the component that the refits reproduce less well.
    squares = (instability + MIN_INSTABILITY) ** 2
    shares = squares[:, None] / np.add.outer(squares, squares)
    is_known_gaussian = statistics.n_stretches > MIN_GAUSSIAN_SAMPLES
    return ErrorVariances(
        0.85 * np.sqrt(density) * instability,
        0.5 * is_known_gaussian * np.minimum(angle, MAX_ANGLE_ERROR) ** 2,
        ARBITRARY * statistics.is_gaussian * (1 - abs(statistics.autocorrelation)) ** 8,
        0.3 * statistics.noise,
        (2.4 if statistics.is_linear else 0.9) * exposure / (1 + exposure / MAX_EXPOSURE),
        4.8 * _get_median_partner(statistics.curvature**2),
        np.max(shares * statistics.leak, axis=1),
        np.max(shares * statistics.lagged**2, axis=1),
        ARBITRARY * statistics.change.is_affected,
    )


def _get_median_partner(table: np.ndarray) -> np.ndarray:
    """A curved mixing affects all pairs. Dependent sources, such as one heart's, affect a few."""
    d = len(table)
    return np.median(table[~np.eye(d, dtype=bool)].reshape(d, -1), axis=1) if d > 1 else np.zeros(1)
