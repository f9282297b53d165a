"""Many noisy sensors. Each problem maps a seed to readings, sources and noise-free readings."""

import numpy as np
from scipy import special, stats

from skpathica import datasets as ds


def patchy(seed):
    """A fifth of the readings is missing, and a quarter of the sensors report every third row."""
    X, S, clean = ds.make_sensor_array(n_sensors=40, noise=0.05, random_state=seed)
    X[np.random.default_rng(seed).uniform(size=X.shape) < 0.2] = np.nan
    X[np.arange(len(X)) % 3 > 0, :10] = np.nan
    return X, S, clean


def spectra(seed):
    """Two overlapping peaks that shift, as Gaussian processes of different speeds."""
    rng = np.random.default_rng(seed)
    S = ds.ornstein_uhlenbeck(20_000, [0.1, 0.03], random_state=rng)
    places = special.ndtr(stats.zscore(S)) * 0.4 + [0.15, 0.45]
    offsets = (np.linspace(0, 1, 200) - places[..., None]) / [[0.03], [0.07]]
    clean = (1 / (1 + offsets**2)).sum(axis=1)
    return clean + rng.normal(0, 0.05, clean.shape), S, clean


def clayton_array(seed):
    """Sources whose memory lies in their lower tails, seen by saturating sensors."""
    rng = np.random.default_rng(seed)
    S = stats.zscore(ds.copula_chain(30_000, [1.5, 2.5, 4], random_state=rng))
    clean = np.tanh(S @ rng.normal(0, 0.7, (3, 20)) + rng.normal(0, 0.5, 20))
    return clean + rng.normal(0, 0.08 * clean.std(axis=0), clean.shape), S, clean


HELD_OUT = {
    "array3_in_24": lambda seed: ds.make_sensor_array(random_state=seed),
    "array5_in_60": lambda seed: ds.make_sensor_array(40_000, 5, 60, random_state=seed),
    "patchy3_in_40": patchy,
    "place_cells": lambda seed: ds.make_place_cells(random_state=seed),
    "video": lambda seed: ds.make_video(random_state=seed),
    "spectra": spectra,
    "clayton3_in_20": clayton_array,
}
