"""Nonlinear separation against the peers: median discordances. `fit_speed.py` has the times."""

import argparse
from functools import partial

import numpy as np
import peers
import suites
from common import discordance, header, row
from scipy.stats import gmean

METHODS = peers.LINEAR_PEERS | {
    "PCL": peers.contrastive,
    "PCL, our flow": partial(peers.contrastive, invertible=True),
    "Ours": peers.ours,
}
PROBLEMS = suites.TUNED | suites.HELD_OUT | suites.LARGE


def errors(draw, seed):
    X, S = draw(seed)
    return [discordance(S, method(X, S.shape[-1], seed)) for method in METHODS.values()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(suites.HELD_OUT), help=", ".join(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=3)
    args, ratios = parser.parse_args(), []
    header("Problem", *METHODS)
    for name in args.names:
        medians = np.median([errors(PROBLEMS[name], seed) for seed in range(args.seeds)], axis=0)
        row(f"`{name}`", *medians)
        ratios.append(medians[-1] / medians[:-1].min())
    print(f"\nOurs: {gmean(ratios):.2f} of the best peer's error, in the geometric mean")
