"""Whether `independence_test` and `score` can be believed."""

import numpy as np
from common import discordance, header, row
from scipy.stats import spearmanr
from suites import TUNED

from skpathica import NonlinearPathICA
from skpathica import datasets as ds
from skpathica.metrics import independence_test


def ou(seed, rates=(0.05, 0.02), n=5000):
    return ds.ornstein_uhlenbeck(n, rates, random_state=seed)


def rotated(seed):
    S = ou(seed, (0.2, 0.05))
    return S / np.diff(S, axis=0).std(axis=0) @ [[1, 1], [-1, 1]]


def lagged(seed):
    Y = ou(seed, (1, 1))
    Y[10:, 1] += Y[:-10, 0]
    return Y


def shared_variance(seed):
    Y = ou(seed, (0.5, 0.5, 0.02))
    return Y[:, :2] * np.exp(Y[:, 2:] / 2)


def growing(seed):
    return ds.geometric_brownian_motion(
        30, lambda t: (0.2 + t) * [1, 1], 1, n_paths=150, random_state=seed
    )


CASES = {
    "Independent, neighbours correlated at 0.95 and 0.98": (ou, 500),
    "Independent, 150 paths whose mean and variance grow": (growing, 500),
    "Gaussian sources rotated by 45 degrees": (rotated, 100),
    "Dependent only at lag 10": (lagged, 100),
    "Dependent only in the variances": (shared_variance, 100),
}
GOOD_AND_POOR = [
    {"max_iter": 30},
    {"max_iter": 150},
    {"max_iter": 600},
    {"max_iter": 2000},
    {"max_iter": 600, "learning_rate": 0.001},
    {"max_iter": 600, "hidden_layer_sizes": (4,)},
    {"max_iter": 300, "contrast": "plain"},
]

if __name__ == "__main__":
    header("Data, about 5,000 points", "Draws", "Rejected at 5%")
    for name, (draw, n) in CASES.items():
        rejected = np.mean(
            [independence_test(draw(s), random_state=s).pvalue <= 0.05 for s in range(n)]
        )
        row(name, n, f"{rejected:.1%}")

    header("Problem", "Spearman of score and -discordance", "Worst round trip")
    for name, draw in TUNED.items():
        X, S = draw(0)
        d = S.shape[-1]
        fits = [NonlinearPathICA(d, random_state=0, **options).fit(X) for options in GOOD_AND_POOR]
        agreement = spearmanr(
            [f.score(X) for f in fits], [-discordance(S, f.transform(X)) for f in fits]
        )
        error = abs(fits[3].inverse_transform(fits[3].transform(X)) - X).max() / X.std()
        row(f"`{name}`", f"{agreement.statistic:.2f}", f"{error:.0e}")
