"""Time and peak memory as recordings grow, and the time of everything else that users call."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import header, in_fresh_process, row, timed

from skpathica import InnovationICA, NonlinearPathICA, metrics
from skpathica import datasets as ds
from skpathica.signatures import signature


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # as Linux counts


def write_mixture(path, n, d):
    np.save(path, ds.make_mixture(n, d, sources="ou", mixing="leaky", random_state=0)[0])


def write_video(path, n, side):
    np.save(path, ds.make_video(n, side, random_state=0)[0])


def fit_from_disk(path, ica):
    X = np.load(path, mmap_mode="r")
    times = timed(ica.fit, X)[1], timed(ica.transform, X)[1]
    return *(f"{t:.1f}" for t in times), f"{X.nbytes / 2**30:.2f}", f"{peak_gigabytes():.2f}"


def fifty_fits():
    peaks = []
    for seed in range(50):
        X, _ = ds.make_mixture(5000 + 100 * seed, sources="ou", random_state=seed)
        NonlinearPathICA(max_iter=100, random_state=seed).fit_transform(X)
        peaks.append(peak_gigabytes())
    return f"\nPeak memory after 10 fits: {peaks[9]:.2f} GB; after 50: {peaks[49]:.2f} GB"


def other_calls():
    X, S = ds.make_mixture(50_000, 4, random_state=0)
    big = ds.ornstein_uhlenbeck(10**6, [0.1] * 4, random_state=0)
    ica = NonlinearPathICA(max_iter=200, random_state=0).fit(X)
    calls = {
        "`inverse_transform`, 50,000 x 4": lambda: ica.inverse_transform(S),
        "`score`, 50,000 x 4": lambda: ica.score(X),
        "`score`, 1 million x 4": lambda: ica.score(big),
        "`monomial_discordance`, 50,000 x 4": lambda: metrics.monomial_discordance(S, X),
        "`monomial_discordance`, 1 million x 4": lambda: metrics.monomial_discordance(
            big, big[::-1]
        ),
        "`independence_test`, 50,000 x 4": lambda: metrics.independence_test(S),
        "`signature`, 1 million x 4, depth 4": lambda: signature(big, 4),
        "`make_mixture`, Clayton, 1 million x 4": lambda: ds.make_mixture(10**6, 4),
        "`make_mixture`, fractional, 1 million x 4": lambda: ds.make_mixture(
            10**6, 4, sources="fbm"
        ),
    }
    header("Call", "First (s)", "Again (s)")
    row(
        "`import skpathica`",
        timed(subprocess.run, [sys.executable, "-c", "import skpathica"])[1],
        "",
    )
    for name, call in calls.items():
        row(name, timed(call)[1], timed(call)[1])


if __name__ == "__main__":
    header("Points, channels", "Estimator", "Fit (s)", "Transform (s)", "Input (GB)", "Peak (GB)")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "X.npy")
        sizes = (10**5, 8), (10**6, 8), (10**7, 8), (800_000, 64)
        jobs = [(f"{n:,} x {d}", None, write_mixture, n, d) for n, d in sizes]
        sizes = (20_000, 32), (200_000, 32), (20_000, 128)
        jobs += [(f"{n:,} x {side**2:,}, uint8", 3, write_video, n, side) for n, side in sizes]
        for name, d, write, *shape in jobs:
            in_fresh_process(write, path, *shape)
            # A fixed number of steps, so that the sizes differ only in the amount of data.
            for ica in (
                InnovationICA(d, random_state=0),
                NonlinearPathICA(d, max_iter=1000, random_state=0),
            ):
                row(name, type(ica).__name__, *in_fresh_process(fit_from_disk, path, ica))
    print(in_fresh_process(fifty_fits))
    other_calls()
