"""Linear mixtures of everyday signals, against linear peers."""

import argparse

import numpy as np
from common import header, row, timed
from everyday_signals import HELD_OUT, TUNED
from peers import fastica, picard, sobi
from scipy import optimize, stats

from skpathica import InnovationICA, NonlinearPathICA

METHODS = {
    "FastICA": fastica,
    "Picard": picard,
    "SOBI": sobi,
    "Ours": lambda X, d, seed: InnovationICA(d, random_state=seed).fit_transform(X),
}


def error(S, estimate):
    """The share, in amplitude, of the worst source's best match that is something else."""
    match = abs(np.corrcoef(S.T, estimate.T)[: S.shape[1], S.shape[1] :])
    return np.sqrt(1 - match[optimize.linear_sum_assignment(match, maximize=True)].min() ** 2)


def measure(draw, seed):
    X, S = draw(np.random.default_rng(seed))
    fits = [timed(method, stats.zscore(X), S.shape[1], seed) for method in METHODS.values()]
    return [(error(S, estimate), seconds) for estimate, seconds in fits]


def table(title, problems, n_seeds):
    header(title, *METHODS, "Runs lost to FastICA")
    runs = np.array(
        [[measure(draw, seed) for seed in range(n_seeds)] for draw in problems.values()]
    )
    errors, seconds = np.moveaxis(runs, -1, 0)
    lost = (errors[..., -1] > 1.2 * errors[..., 0] + 0.01).sum(axis=1)
    for name, medians, count in zip(problems, np.median(errors, axis=1), lost, strict=True):
        row(f"`{name}`", *medians, count)
    row("Geometric mean", *stats.gmean(np.median(errors, axis=1)), lost.sum())
    row("Median seconds", *np.median(seconds, axis=(0, 1)), "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--nonlinear", action="store_true", help="use NonlinearPathICA as ours")
    args = parser.parse_args()
    if args.nonlinear:
        METHODS["Ours"] = lambda X, d, seed: NonlinearPathICA(d, random_state=seed).fit_transform(X)
    table("Tuned", TUNED, args.seeds)
    table("Held out", HELD_OUT, args.seeds)
