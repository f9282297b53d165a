"""Seconds for `InnovationICA.fit`, against its peers at their best number of BLAS threads."""

import argparse

import numpy as np
from common import header, row, timed
from picard import Picard
from recordings import mixed
from scipy import signal
from scipy.stats import gmean
from sklearn.decomposition import FastICA
from threadpoolctl import threadpool_limits

from skpathica import InnovationICA

THREAD_LIMITS = {FastICA: (None, 1), Picard: (None, 1), InnovationICA: (None,)}


def measure_seconds(method, X, n_threads):
    with threadpool_limits(n_threads, "blas"):
        return np.median([timed(method(random_state=seed).fit, X)[1] for seed in range(3)])


def draw_autoregressions(n_times, n_sources, rng):
    innovations = rng.laplace(size=(n_sources, n_times))
    poles = np.linspace(0.3, 0.9, n_sources)
    sources = [signal.lfilter([1], [1, -p], x) for p, x in zip(poles, innovations, strict=True)]
    return mixed(np.transpose(sources), rng)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio", metavar="FILE", help="as for recordings.py")
    parser.add_argument("--eeg", metavar="FILE", help="as for recordings.py")
    args, rng, ratios = parser.parse_args(), np.random.default_rng(0), []
    problems = {"Autoregressions": draw_autoregressions(40_000, 64, rng)}
    if args.audio:
        problems["Audio"] = mixed(np.load(args.audio)["S"].astype(float), rng)[0]
    if args.eeg:
        problems["EEG"] = np.load(args.eeg)["X"].astype(float)
    header("Data", *(method.__name__ for method in THREAD_LIMITS), "Over Picard")
    for name, X in problems.items():
        times = [min(measure_seconds(m, X, n) for n in ns) for m, ns in THREAD_LIMITS.items()]
        ratios.append(times[2] / times[1])
        row(f"{name}, {len(X):,} x {X.shape[1]}", *(f"{x:.2f}" for x in (*times, ratios[-1])))
    print(f"\nOver Picard: {gmean(ratios):.2f}, in the geometric mean")
