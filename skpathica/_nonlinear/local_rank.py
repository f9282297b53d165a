"""How many sources redundant channels share, under a nonlinear mixing.

Near any point, a curved manifold has one direction for each source, and polynomials in those give
the others. A sensor's own noise drops out of the covariance between two halves of the channels,
whatever its spectrum.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.extmath import randomized_svd

from .._input.paths import Paths
from .._preprocessing.counting import Count
from .._preprocessing.factors import fit_factors
from .._smoothing.sample import Sample, find_best_width

MAX_ROWS = 2**15
MAX_SOURCES = 16
N_AXES = 24  # of each half
N_SPLITS = 3
N_CLUSTERS = 8  # that are read for each split
CLUSTER_ROWS, SMALL_CLUSTER_ROWS = 700, 300
MAX_SMALL_SOURCES = 6  # more have too many polynomial terms for a small cluster
MAX_NEGATIVE = 0.02  # strengths fall further below 0 where the clusters divide only noise
SMOOTHING = 0.3  # of the best kernel width; more would blur the manifold into further directions
MIN_SMOOTHING_GAIN = 1.05
# Strengths are shared variances, over that of the first direction.
MIN_STRENGTH = 0.08  # curvature and noise can leave this much
# A factor and a margin over all later strengths. The last few also fall steeply by chance.
MIN_GAP, LAST_GAP, GAP_MARGIN = 4, 32, 0.015
MIN_REDUNDANCY = 5  # channels for each source, for a count without such a gap


def count_shared_sources(paths: Paths, ignored: np.ndarray) -> Count | None:
    """The count from halves of the channels. None if the halves are too small to show it."""
    sample, rng = Sample.from_paths(paths, ignored, MAX_ROWS), np.random.default_rng(0)
    rows = sample.rows[:, np.fmax.reduce(sample.rows) > np.fmin.reduce(sample.rows)]
    if (n_features := rows.shape[1]) < 6 or len(rows) < CLUSTER_ROWS:
        return None
    # Square roots give counts noise of one size.
    sample = sample._replace(rows=np.sqrt(rows + 3 / 8) if sample.is_counts else rows)
    splits = (np.array_split(rng.permutation(n_features), 2) for _ in range(N_SPLITS))
    views = [_read_halves(sample, halves) for halves in splits]

    def measure_strengths(n_rows: int, n_directions: int) -> tuple[np.ndarray, int]:
        each = [_measure_strengths(a, b, n_rows, n_directions, rng) for a, b in views]
        mean = np.mean(each, axis=0)
        return mean, int(np.argmax(np.r_[mean, 0] < MIN_STRENGTH))

    strengths, n_strong = measure_strengths(CLUSTER_ROWS, MAX_SOURCES)
    if n_strong <= MAX_SMALL_SOURCES:  # smaller clusters are less curved
        finer = measure_strengths(SMALL_CLUSTER_ROWS, n_strong + 4)
        strengths, n_strong = finer if finer[0].min() > -MAX_NEGATIVE else (strengths, n_strong)
    later = np.maximum.accumulate(abs(strengths)[:0:-1])
    limits = np.maximum(MIN_GAP, LAST_GAP / np.arange(1, len(strengths)) ** 2) * later + GAP_MARGIN
    n_resolved = int(np.flatnonzero(np.r_[True, strengths[:-1] > limits[::-1]])[-1])
    n_sources = max(n_strong, n_resolved)
    is_redundant = n_sources < len(strengths) and MIN_REDUNDANCY * n_sources <= n_features
    if not (n_sources and (n_sources == n_resolved or is_redundant)):
        return None
    return Count(n_sources, np.maximum(strengths[: n_sources + 3], 1e-3))


def _read_halves(sample: Sample, halves: list[np.ndarray]) -> list[np.ndarray]:
    """Each half's principal components. Imputing across the halves would make them share noise."""
    views = []
    for rows in (sample.rows[:, half] for half in halves):
        factors = fit_factors(rows[sample.blocks.sample(2048)], MAX_SOURCES)
        factors = factors._replace(n_needed=1, max_posterior_variance=np.inf)
        x = (factors.fill(rows) - factors.mean) / factors.noise
        some = np.nan_to_num(x[sample.blocks.sample(4096)])
        views.append(x @ randomized_svd(some, N_AXES, n_iter=2, random_state=0)[2].T)
    first, second = (np.nan_to_num(view[:, :6]) for view in views)
    targets = np.linalg.qr(second)[0]

    def explain_variance(x: np.ndarray) -> float:
        return float(np.sum(np.linalg.svdvals(np.linalg.qr(x)[0].T @ targets)[:3] ** 2))

    width, gain = find_best_width(sample, first, explain_variance)
    smooth = partial(sample.smooth, width=SMOOTHING * width)
    is_known = ~np.isnan(np.hstack(views)).any(axis=1)
    return [(smooth(x) if gain > MIN_SMOOTHING_GAIN else x)[is_known] for x in views]


def _measure_strengths(
    first: np.ndarray, second: np.ndarray, n_rows: int, n_directions: int, rng: np.random.Generator
) -> np.ndarray:
    """Each direction's shared variance over the first's, as the median over some clusters."""
    points = np.hstack([first, second], dtype=np.float32)
    n_clusters = max(1, len(points) // n_rows)
    kmeans = KMeans(n_clusters, init="random", n_init=1, max_iter=5, random_state=rng.integers(99))
    labels = kmeans.fit(points[::3]).predict(points)
    large = np.flatnonzero(np.bincount(labels) >= len(points) / n_clusters / 2)
    clusters = (labels == label for label in rng.permutation(large)[:N_CLUSTERS])
    variances = np.array(
        [list(islice(_deflate_views(first[c], second[c]), n_directions)) for c in clusters]
    )
    return np.median(variances / (abs(variances[:, :1]) + 1e-300), axis=0)


def _deflate_views(first: np.ndarray, second: np.ndarray) -> Iterator[float]:
    """The covariance in each next direction, beyond what polynomials in the earlier ones give."""
    a, b = views = [x - x.mean(axis=0, dtype=float) for x in (first, second)]
    scores = np.empty((len(a), 0))
    for k in range(min(a.shape[1], b.shape[1])):
        # Early rows choose the direction for late ones, so that chance adds nothing.
        parts = [x.T @ y for x, y in zip(np.array_split(a, 2), np.array_split(b, 2), strict=True)]
        left, _, right = np.linalg.svd([*parts, sum(parts)])
        yield sum(left[j, :, 0] @ parts[1 - j] @ right[j, 0] for j in (0, 1))
        axes = left[2, :, 0], right[2, 0]
        score = a @ axes[0] + b @ axes[1]
        scores = np.c_[scores, score / (score.std() + 1e-300)]
        views = [x - np.outer(x @ axis, axis) for x, axis in zip(views, axes, strict=True)]
        basis = np.linalg.qr(PolynomialFeatures(3 if k < 3 else 2).fit_transform(scores))[0]
        a, b = (x - basis @ (basis.T @ x) for x in views)
