"""Section 8.3 of Schell and Oberhauser, with their sampling: 250,000 points."""

import sys

import numpy as np
from common import discordance, header, row
from peers import amuse, ours

from skpathica import datasets as ds

N = 250_000
FOUR_RATES = np.linspace(0.00048, 0.001, 4)


def planar_ou(seed):
    sources = ds.ornstein_uhlenbeck(N, [0.00025, 0.00012], random_state=seed)
    return ds.make_mixture(sources=sources, mixing="henon")


def planar_clayton(seed):
    return ds.make_mixture(
        sources=ds.copula_chain(N, [0.5, 1.5], random_state=seed), mixing="henon"
    )


def four_sources(seed):
    S = ds.ornstein_uhlenbeck(N, FOUR_RATES, random_state=seed)
    return ds.random_network(4, n_layers=4, random_state=seed).mix(S), S


def errors(draw, n_seeds, method=ours, **options):
    draws = enumerate(map(draw, range(n_seeds)))
    return [discordance(S, method(X, S.shape[1], seed, **options)) for seed, (X, S) in draws]


def amuse_on_linear(draw, n_seeds):
    def linear(seed):
        return ds.make_mixture(sources=draw(seed)[1], mixing="linear", random_state=seed)

    return np.median(errors(linear, n_seeds, amuse))


PRINTED = {"contrast": "plain", "demixer": "mlp", "learning_rate": 0.15}
PLANAR = PRINTED | {"hidden_layer_sizes": (4, 32), "depth": 6, "window": 50, "max_iter": 500}
FOUR = PRINTED | {
    "hidden_layer_sizes": (1024,),
    "activation": "leaky_relu",
    "depth": 5,
    "window": 10,
    "max_iter": 100,
}
EXPERIMENTS = {
    "planar_clayton": (planar_clayton, 0.222, PLANAR),
    "planar_ou": (planar_ou, 0.199, PLANAR),
    "four_sources": (four_sources, 0.165, FOUR),
}

if __name__ == "__main__":
    header("Experiment", "Published", "Plain, best", "Plain, median", "Default", "AMUSE, linear")
    for name in sys.argv[1:] or EXPERIMENTS:
        draw, published, options = EXPERIMENTS[name]
        plain, default = errors(draw, 5, **options), np.median(errors(draw, 5))
        row(name, published, min(plain), np.median(plain), default, amuse_on_linear(draw, 5))
