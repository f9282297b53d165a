"""How much the past of one series predicts another (Granger causality), by ridge regression."""

import numpy as np
from scipy import stats

from .._input.segments import Segments

MAX_ORDER = 4
MAX_LAGGED_VALUES = 320  # sources times lags
MIN_LAG_GAIN = 0.01  # nats for each source, for one more lag
N_ROWS = 2**15
N_BLOCKS = 20  # which alternate between the two folds


def read_lagged(series: np.ndarray, segments: Segments, order: int) -> np.ndarray:
    """A sample of windows as (order + 1, n_series, n_windows), with the latest sample first."""
    # A repeated row would give all innovations an increment of zero at once, which is dependence.
    rows = np.unique(segments.followed_by(order).sample(N_ROWS)) + order
    return np.array([series.take(rows - k, axis=1) for k in range(order + 1)])


def select_order(series: np.ndarray, segments: Segments) -> int:
    """The number of lags after which a vector autoregression gains little."""
    d = len(series)
    # Most of a short path should be left to predict.
    length = segments.typical_length()
    most = max(1, min(MAX_ORDER, length - 1, max(2, length // 3), MAX_LAGGED_VALUES // d))
    windows = read_lagged(series, segments, most).reshape((most + 1) * d, -1)
    windows = windows - windows.mean(axis=1, keepdims=True)
    moments = windows @ windows.T / windows.shape[1] + 1e-6 * np.eye(len(windows))
    costs = [
        np.linalg.slogdet(moments[:end, :end])[1] - np.linalg.slogdet(moments[d:end, d:end])[1]
        for end in d * np.arange(2, most + 2)
    ]
    penalty = 2 * d * MIN_LAG_GAIN + 2 * d * d / windows.shape[1]
    return 1 + int(np.argmin(costs + penalty * np.arange(most)))


def estimate_coupling(series: np.ndarray, segments: Segments) -> np.ndarray:
    """Entry [i, j] is the held-out gain, in nats, from the past of row j in predicting row i.

    That is the gain in predicting its value, plus that in predicting its error's magnitude.
    """
    d, series = len(series), stats.zscore(series, axis=1)
    present, *lagged = read_lagged(series, segments, select_order(series, segments))
    if present.shape[1] < 2 * N_BLOCKS or not np.isfinite(series).all():
        return np.full((d, d), np.nan)
    past = np.stack(lagged, axis=1)
    bounded = np.tanh(past)
    features = np.concatenate([past, bounded, bounded**2], axis=1)
    gains, errors = _compute_gains(features - features.mean(axis=2, keepdims=True), present)
    # Each series' own error magnitudes would otherwise be read from the others' values.
    recent = np.sqrt(abs(np.diff(past, axis=1)))
    features = np.concatenate([bounded, bounded**2, recent], axis=1)
    features -= features.mean(axis=2, keepdims=True)
    return gains + _compute_gains(features, np.sqrt(abs(errors)))[0]


def compute_cross_coupling(series: np.ndarray, segments: Segments) -> float:
    """What the other series add to the prediction of one, in nats and in the mean over them."""
    coupling = np.nan_to_num(estimate_coupling(series, segments))
    return float(coupling.sum() - coupling.trace()) / len(series)


def _compute_gains(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half the log-ratio of each target's error without and with each series' features.

    `features` is (n_series, n_each, n_samples). Also gives the held-out errors with all features.
    """
    d, n_each, n = features.shape
    x, y = features.reshape(-1, n), targets - targets.mean(axis=1, keepdims=True)
    errors, without = np.empty_like(y), np.zeros((d, d))
    is_odd = np.arange(n) * N_BLOCKS // n % 2 == 1
    for is_test in (is_odd, ~is_odd):
        training, test = x[:, ~is_test], x[:, is_test]
        inverse = np.linalg.inv(training @ training.T + 1e-7 * n * np.eye(len(x)))
        weights, duals = y[:, ~is_test] @ training.T @ inverse, inverse @ test
        errors[:, is_test] = held_out = y[:, is_test] - weights @ test
        for j, block in enumerate(np.arange(len(x)).reshape(d, n_each)):
            # Removing a block of regressors changes the prediction by this much.
            change = weights[:, block] @ np.linalg.inv(inverse[np.ix_(block, block)]) @ duals[block]
            without[:, j] += np.sum((held_out + change) ** 2, axis=1)
    return np.log((without + 1e-300) / (np.vecdot(errors, errors)[:, None] + 1e-300)) / 2, errors
