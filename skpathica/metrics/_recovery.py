"""Scores against the true sources."""

from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import optimize, stats
from sklearn.utils import check_array

from .._execution import map_in_threads
from .._input.axis_order import check_width
from .._input.labels import align_by_index
from .._input.paths import Paths, as_paths

type RankMethod = Literal["kendall", "spearman"]


def concordance_matrix(
    S_true: Any, S_estimated: Any, *, method: RankMethod = "kendall", per_time: bool = False
) -> np.ndarray:
    """Compute the absolute rank correlation of each true source with each estimate.

    Parameters
    ----------
    S_true, S_estimated : paths
        A recording, a stack or a list, of the same lengths. Rows with NaN in either are skipped.
    method : {"kendall", "spearman"}, default="kendall"
    per_time : bool, default=False
        Correlate across paths at each time and average over time, as in Definition 10 of Schell
        and Oberhauser. That needs many paths. By default all points are pooled.

    Returns
    -------
    ndarray of shape (n_true, n_estimated)
        A constant estimate gets a column of zeros.

    Examples
    --------
    >>> S = np.array([[0, 1], [1, 3], [2, 0], [3, 2]])
    >>> concordance_matrix(S, np.exp(-S[:, ::-1]))
    array([[0., 1.],
           [1., 0.]])
    """
    if method not in ("kendall", "spearman"):
        raise ValueError(f"method must be 'kendall' or 'spearman', got {method!r}.")
    true, estimated, times = _aligned(S_true, S_estimated)
    if not per_time:
        return _correlations(true, estimated, method)
    groups = np.split(np.argsort(times, kind="stable"), np.bincount(times).cumsum()[:-1])
    # A time at which all paths agree, such as a common start, has no ranks to compare.
    groups = [rows for rows in groups if len(rows) > 2 and np.ptp(true[rows], axis=0).all()]
    if not groups:
        raise ValueError("per_time=True needs at least 3 paths, and many for a useful result.")
    return np.mean([_correlations(true[rows], estimated[rows], method) for rows in groups], axis=0)


def monomial_discordance(
    S_true: Any, S_estimated: Any, *, method: RankMethod = "kendall", per_time: bool = False
) -> float:
    """Measure how far estimates are from the sources, up to order and monotone maps.

    This is the distance from `concordance_matrix`, whose arguments it takes, to the nearest
    permutation matrix, divided by ``sqrt(d (d - 1))`` for ``d`` sources. It is 0 at best and 1
    at worst. Each constant estimate counts as wrong for every source.

    Examples
    --------
    >>> S = np.array([[0, 1], [1, 3], [2, 0], [3, 2]])
    >>> monomial_discordance(S, S[:, ::-1] ** 3)
    0.0
    """
    concordance = _square(concordance_matrix(S_true, S_estimated, method=method, per_time=per_time))
    d = len(concordance)
    errors = concordance.copy()
    errors[optimize.linear_sum_assignment(concordance, maximize=True)] -= 1
    # A column of zeros lies only 1 from a permutation, so many channels would hide it.
    errors[:, ~concordance.any(axis=0)] = 1
    return min(1.0, float(np.linalg.norm(errors) / np.sqrt(max(1, d * (d - 1)))))


def discordance_scorer(estimator: Any, X: Any, S: Any = None) -> float:
    """Return minus the discordance of ``estimator.transform(X)`` from the true sources `S`.

    Pass this function itself as ``scoring=``, and the true sources as ``y``.
    """
    if S is None:
        raise ValueError(
            "discordance_scorer needs the true sources: pass them as y, as in "
            "search.fit(paths, sources). Without them, leave out `scoring` to use `score`."
        )
    return -monomial_discordance(S, estimator.transform(X))


def mean_correlation(
    S_true: Any, S_estimated: Any, *, method: RankMethod | Literal["pearson"] = "pearson"
) -> float:
    """Compute the mean absolute correlation (MCC) of optimally matched sources; 1 is best.

    Use ``method="spearman"`` or ``"kendall"`` for nonlinear separation, which recovers each
    source only up to a monotone map.

    Examples
    --------
    >>> S = np.array([[0, 1], [1, 3], [2, 0], [3, 2]])
    >>> round(mean_correlation(S, -2 * S[:, ::-1]), 9)
    1.0
    """
    if method not in ("pearson", "kendall", "spearman"):
        raise ValueError(f"method must be 'pearson', 'kendall' or 'spearman', got {method!r}.")
    correlations = _square(_correlations(*_aligned(S_true, S_estimated)[:2], method))
    return float(correlations[optimize.linear_sum_assignment(correlations, maximize=True)].mean())


def amari_distance(unmixing: Any, mixing: Any) -> float:
    """Measure how far ``unmixing @ mixing`` is from a scaled permutation, from 0 to 1.

    Parameters
    ----------
    unmixing : array of shape (n_components, n_features)
        An estimate, such as ``components_``.
    mixing : array of shape (n_features, n_components)
        The true matrix. The distance weighs sources equally if they have equal variances.

    Examples
    --------
    >>> amari_distance([[0, 2], [3, 0]], np.eye(2))
    0.0
    """
    unmixing, mixing = check_array(unmixing, dtype=float), check_array(mixing, dtype=float)
    if unmixing.shape != mixing.shape[::-1]:
        raise ValueError(
            "Expected shapes (n_components, n_features) and (n_features, n_components), got "
            f"{unmixing.shape} and {mixing.shape}."
        )
    gains = abs(unmixing @ mixing)
    if not (gains.any(axis=0).all() and gains.any(axis=1).all()):
        return 1.0
    d = len(gains)
    leaks = sum(np.sum(gains.sum(axis) / gains.max(axis) - 1) for axis in (0, 1))
    return float(leaks / max(1, 2 * d * (d - 1)))


def _aligned(S_true: Any, S_estimated: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that are complete in both, and each one's time within its path."""
    true, estimated = as_paths(S_true), as_paths(S_estimated)
    if true.form == estimated.form == "long":
        true = as_paths(align_by_index(S_estimated, S_true))
    true, estimated = true.arrange_like(estimated), estimated.arrange_like(true)
    if not np.array_equal(true.lengths, estimated.lengths):
        raise ValueError(
            f"The true sources have {_describe(true)} and the estimates {_describe(estimated)}. "
            "Their lengths must match, path by path."
        )
    check_width(true)
    complete = true.complete_rows() & estimated.complete_rows()
    if complete.sum() < 2:
        raise ValueError("Fewer than 2 samples are free of NaN in both sets of sources.")
    rows = true.rows[complete].astype(np.float64)
    if not (spread := np.ptp(rows, axis=0)).all():
        raise ValueError(f"True source {true.describe_channels(spread.argmin())} is constant.")
    times = true.recordings.ages()
    return rows, estimated.rows[complete].astype(np.float64), times[complete]


def _describe(paths: Paths) -> str:
    return f"{len(paths.rows)} points in {len(paths.lengths)} path(s)"


def _square(correlations: np.ndarray) -> np.ndarray:
    n_true, n_estimated = correlations.shape
    if n_true != n_estimated:
        raise ValueError(
            f"There are {n_true} true sources and {n_estimated} estimates, and the numbers must "
            f"match. Set n_components={n_true}."
        )
    return correlations


def _correlations(true: np.ndarray, estimated: np.ndarray, method: str) -> np.ndarray:
    correlations = np.zeros((true.shape[1], estimated.shape[1]))
    varies = np.ptp(estimated, axis=0) > 0
    a, b = np.ascontiguousarray(true.T), np.ascontiguousarray(estimated.T[varies])
    if method == "kendall":
        correlations[:, varies] = map_in_threads(partial(_kendall_taus, b), a)
    elif varies.any():
        if method == "spearman":
            a, b = stats.rankdata(a, axis=1), stats.rankdata(b, axis=1)
        correlations[:, varies] = np.corrcoef(a, b)[: len(a), len(a) :]
    return abs(correlations)


def _kendall_taus(estimates: np.ndarray, source: np.ndarray) -> list[float]:
    # SciPy sorts both arguments for each pair, which is far quicker if one is sorted already.
    order = source.argsort()
    return [stats.kendalltau(y[order], source[order]).statistic for y in estimates]
