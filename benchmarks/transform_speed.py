"""The nonlinear `transform` against FastICA's, for one row and for many, once compiled."""

from timeit import repeat

import numpy as np
from common import header, row
from sklearn.decomposition import FastICA

from skpathica import NonlinearPathICA
from skpathica.datasets import make_mixture


def measure_milliseconds(transform, X, n_calls):
    transform(X)
    return 1e3 * np.median(repeat(lambda: transform(X), number=n_calls, repeat=5)) / n_calls


if __name__ == "__main__":
    X = make_mixture(50_000, 4, mixing="leaky", random_state=0)[0].astype(np.float32)
    theirs = FastICA(random_state=0).fit(X)
    ours = NonlinearPathICA(max_iter=500, random_state=0).fit(X)
    header("4 channels of float32", "FastICA (ms)", "Ours (ms)", "Ratio")
    for name, transform, rows, n_calls in [
        ("One row", ours.transform, X[:1], 200),
        ("One row of a causal stream", ours.make_stream().transform, X[:1], 200),
        ("3 million rows", ours.transform, np.tile(X, (60, 1)), 1),
    ]:
        times = [measure_milliseconds(f, rows, n_calls) for f in (theirs.transform, transform)]
        row(name, *(f"{time:.2f}" for time in times), f"{times[1] / times[0]:.1f}")
