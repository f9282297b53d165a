"""Cold fits of clean problems against PCL's, and a grid search in units of a cold fit."""

import numpy as np
import peers
from common import header, in_fresh_process, row, timed
from scipy.stats import gmean
from sklearn.model_selection import GridSearchCV
from suites import HELD_OUT

from skpathica import NonlinearPathICA

NAMES = "f2_gamma_exponential", "leaky3_changing_variance", "post4_gamma_exponential"
SEEDS = range(3)


def search_depths(X, d, seed):
    GridSearchCV(NonlinearPathICA(d, random_state=seed), {"depth": [2, 3, 4]}, cv=2).fit(X)


def measure_seconds(method, name, seed):
    X, S = HELD_OUT[name](seed)
    return in_fresh_process(timed, method, X, S.shape[-1], seed)[1]


if __name__ == "__main__":
    header("Problem", "PCL (s)", "Ours (s)", "Ratio", "Grid search, in fits")
    ratios = []
    for search_seed, name in zip(SEEDS, NAMES, strict=True):
        methods = peers.contrastive, peers.ours
        times = [[measure_seconds(method, name, seed) for method in methods] for seed in SEEDS]
        theirs, ours = np.median(times, axis=0)
        ratios.append((ours / theirs, measure_seconds(search_depths, name, search_seed) / ours))
        row(f"`{name}`", f"{theirs:.1f}", f"{ours:.1f}", *(f"{x:.2f}" for x in ratios[-1]))
    row("Geometric mean", "", "", *(f"{x:.2f}" for x in gmean(ratios)))
