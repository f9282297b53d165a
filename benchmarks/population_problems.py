"""A population of problems. Each index draws its own sources, sensors and noise."""

import numpy as np
from scipy import signal, special, stats
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from skpathica import datasets as ds


def filter_exponentially(x, time_constant):
    return signal.lfilter([1], [1, -np.exp(-1 / time_constant)], x, axis=0)


def draw_diffusions(rng, n, d, time_constant):
    return ds.ornstein_uhlenbeck(n, 2.2 ** np.arange(d) / (2 * time_constant), random_state=rng)


def draw_frank_chains(rng, n, d, time_constant):
    return ds.copula_chain(n, rng.uniform(8, 20, d), copula="frank", random_state=rng)


def draw_shot_noise(rng, n, d, time_constant):
    pulses = rng.exponential(size=(n, d)) * (rng.uniform(size=(n, d)) < 4 / time_constant)
    return filter_exponentially(pulses, time_constant)


def draw_cruises(rng, n, d, time_constant):
    """Constant velocities that change at random times, reflected at the walls of a box."""
    legs = (rng.uniform(size=(n, d)) < 2 / time_constant).cumsum(axis=0)
    velocities = np.take_along_axis(rng.normal(size=(n + 1, d)), legs, axis=0)
    return np.arcsin(np.sin(velocities.cumsum(axis=0) * 1.5 / time_constant))


def draw_volatile_walks(rng, n, d, time_constant):
    volatility = np.exp(ds.ornstein_uhlenbeck(n, [0.3 / time_constant] * d, random_state=rng) / 2)
    return filter_exponentially(volatility * rng.normal(size=(n, d)), time_constant)


def measure_gas_array(rng, position):
    """Power-law responses to blends of concentrations."""
    n = rng.integers(12, 40)
    blends = (0.05 + position) @ rng.dirichlet([0.7] * position.shape[1], n).T
    return blends ** rng.uniform(0.3, 2.5, n)


def measure_light_sensors(rng, position):
    """Inverse-square illumination from a moving lamp."""
    sensors = rng.uniform(-0.1, 1.1, (rng.integers(20, 70), position.shape[1]))
    return 1 / (0.08 + np.sum((position[:, None] - sensors) ** 2, axis=2))


def measure_interference(rng, position):
    """Fringes, each with its own direction and phase."""
    n = rng.integers(24, 100)
    return np.cos(position @ rng.normal(0, 3, (position.shape[1], n)) + rng.uniform(0, 7, n))


def measure_arm_markers(rng, position):
    """Markers along a planar arm, whose joint angles are the sources."""
    links = np.exp(1j * (2.2 * position).cumsum(axis=1))
    markers = links.cumsum(axis=1)[..., None] - links[..., None] * [0, 0.3, 0.6]
    return np.c_[markers.real, markers.imag].reshape(len(position), -1)


def measure_tuning_curves(rng, position):
    n = rng.integers(40, 120)
    drive = (position - rng.uniform(size=(n, 1, position.shape[1]))).transpose(1, 0, 2)
    return special.expit(np.sum(drive * rng.normal(0, 6, (n, position.shape[1])), axis=2))


def measure_square_network(rng, position):
    mixing = ds.random_network(position.shape[1], random_state=rng)
    return mixing.mix(special.ndtri(position))


def draw_white_noise(rng, shape):
    return rng.normal(size=shape)


def draw_pink_noise(rng, shape):
    return stats.zscore(
        sum(filter_exponentially(rng.normal(size=shape), 4**k) / 2**k for k in range(3))
    )


def draw_impulsive_noise(rng, shape):
    return stats.zscore(rng.normal(size=shape) * np.where(rng.uniform(size=shape) < 0.03, 6, 1))


def draw_noise_with_dropouts(rng, shape):
    is_missing = rng.uniform(size=shape) < rng.uniform(0.03, 0.15) * (shape[1] > 11)
    return np.where(is_missing, np.nan, rng.normal(size=shape))


SOURCES = draw_diffusions, draw_frank_chains, draw_shot_noise, draw_cruises, draw_volatile_walks
SENSORS = {  # the most sources, and the least signal-to-noise ratio in dB
    measure_gas_array: (4, 18),
    measure_light_sensors: (3, 10),
    measure_interference: (4, 6),
    measure_arm_markers: (4, 20),
    measure_tuning_curves: (5, 6),
    measure_square_network: (3, 28),
}
NOISES = draw_white_noise, draw_pink_noise, draw_impulsive_noise, draw_noise_with_dropouts


def draw_problem(index):
    """The readings, the sources and a description."""
    rng = np.random.default_rng(index)
    draw_sources, measure = SOURCES[index % len(SOURCES)], list(SENSORS)[index % len(SENSORS)]
    draw_noise, (max_sources, min_decibels) = NOISES[rng.integers(len(NOISES))], SENSORS[measure]
    n, d = rng.integers(12_000, 40_000), rng.integers(2, max_sources + 1)
    S = draw_sources(rng, n, d, rng.uniform(6, 30))
    clean = measure(rng, special.ndtr(stats.zscore(S).clip(-5, 5)))
    decibels = min_decibels + rng.uniform(0, 16)
    X = clean + clean.std(axis=0).mean() * 10 ** (-decibels / 20) * draw_noise(rng, clean.shape)
    sources, sensors, noise = (
        f.__name__.partition("_")[2] for f in (draw_sources, measure, draw_noise)
    )
    return X, S, f"{d} {sources}, {X.shape[1]} {sensors}, {decibels:.0f} dB {noise}"


def predict_supervised(components, S):
    """Held-out predictions of the sources' ranks, by kernel ridge regression on single rows."""
    ranks = stats.rankdata(S, axis=0) / len(S)
    x = PCA(min(40, components.shape[1]), random_state=0).fit_transform(components)
    kernels = Nystroem(gamma=0.5 / x.var(axis=0).sum(), n_components=600, random_state=0)
    return cross_val_predict(Ridge(1e-3), kernels.fit_transform(x), ranks, cv=5)
