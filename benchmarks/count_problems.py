"""Sparse spike counts: 0.05 to 0.2 in a bin, from 40 to 150 neurons tuned to smooth latents."""

import numpy as np
from population_problems import draw_cruises, filter_exponentially
from scipy import ndimage, special, stats


def draw_gaussian_processes(rng, n, d, time_constant):
    widths = time_constant / 3 * 1.7 ** np.arange(d)
    return np.transpose([ndimage.gaussian_filter1d(rng.normal(size=n), w) for w in widths])


def draw_reaches(rng, n, d, time_constant):
    """Sparse pushes through two lags."""
    pushes = rng.normal(size=(n, d)) * (rng.uniform(size=(n, d)) < 2 / time_constant)
    return filter_exponentially(filter_exponentially(pushes, time_constant / 2), time_constant / 2)


def tune_log_linearly(rng, S, n_neurons):
    return np.exp(S.clip(-3, 3) @ rng.normal(0, 0.8 / S.shape[1] ** 0.5, (S.shape[1], n_neurons)))


def tune_to_places(rng, S, n_neurons):
    centres = rng.uniform(-0.1, 1.1, (n_neurons, S.shape[1]))
    distances = np.linalg.norm(special.ndtr(S)[:, None] - centres, axis=2)
    return 0.03 + np.exp(-0.5 * (distances / (0.08 * S.shape[1])) ** 2)


def tune_through_network(rng, S, n_neurons):
    hidden = np.tanh(S @ rng.normal(0, 0.8, (S.shape[1], 16)) + rng.normal(0, 0.7, 16))
    return np.logaddexp(0, 2 * stats.zscore(hidden @ rng.normal(size=(16, n_neurons))))


LATENTS = draw_gaussian_processes, draw_cruises, draw_reaches
TUNINGS = tune_log_linearly, tune_to_places, tune_through_network


def draw_counts(index):
    """The counts, the latents and a description. Odd indices are trials of 50 bins."""
    rng = np.random.default_rng([24, index])
    draw_latents, tune = LATENTS[(index + index // 3) % 3], TUNINGS[index % 3]
    d, n_neurons, mean_count = rng.integers(2, 4), rng.integers(40, 151), rng.uniform(0.05, 0.2)
    S = stats.zscore(draw_latents(rng, 20_000, d, rng.uniform(15, 40)))
    rates = tune(rng, S, n_neurons)
    X = rng.poisson(rates / rates.mean(axis=0) * mean_count * rng.uniform(0.4, 1.6, n_neurons))
    names = (f.__name__.partition("_")[2] for f in (draw_latents, tune))
    description = f"{d} {', '.join(names)}; {n_neurons} neurons at {mean_count:.2f}"
    if index % 2:
        order = rng.permutation(400)
        X, S = (x.reshape(400, 50, -1)[order] for x in (X, S))
    return X, S, description
