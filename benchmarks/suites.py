"""Separation problems. Each maps a seed to a mixture and its sources.

The defaults were tuned on problems of the kinds in TUNED. HELD_OUT was written apart from those,
though one rule for spikes was changed after a loss on it.
"""

from functools import partial

import numpy as np
from scipy import signal, stats

from skpathica import datasets as ds


def problem(sources, mixing):
    def draw(seed):
        rng = np.random.default_rng(seed)
        return ds.make_mixture(sources=sources(random_state=rng), mixing=mixing, random_state=rng)

    return draw


def named(sources, mixing, *shape, n_paths=None):
    return lambda seed: ds.make_mixture(
        *shape, sources=sources, mixing=mixing, n_paths=n_paths, random_state=seed
    )


def laplace_ar(n, d, random_state):
    return signal.lfilter([1], [1, -0.7], random_state.laplace(size=(n, d)), axis=0)


def saturating_sensors(seed):
    """Three sources, read by twelve sensors with 1% noise."""
    rng = np.random.default_rng(seed)
    S = ds.copula_chain(50_000, [0.7, 1.5, 2.5], random_state=rng)
    X = np.tanh(S @ rng.normal(0, 0.46, (3, 12)) + rng.normal(0, 0.4, 12))
    return X + rng.normal(0, 0.01 * X.std(axis=0), X.shape), S


def changing_variance(random_state):
    fast, slow = (
        ds.ornstein_uhlenbeck(50_000, [rate] * 3, random_state=random_state) for rate in (0.5, 0.01)
    )
    return fast * np.exp(slow / 2)


def oversampled(random_state):
    return ds.gamma_exponential(400_000, [60, 130, 280], 2, random_state=random_state)


def slow(rate, d, rng, n=50_000):
    return ds.ornstein_uhlenbeck(n, np.broadcast_to(rate, d), random_state=rng)


def breathing(random_state, depth=0.15, rate=0.003, d=3):
    """One speed, and sizes that wander a little over hundreds of steps."""
    return slow(0.3, d, random_state) * np.exp(depth * slow(rate, d, random_state))


def changing_pace(random_state):
    """Each source fades between a quick and a calm process."""
    blend = np.pi / 4 * (1 + np.tanh(slow(0.004, 2, random_state) / 2))
    return np.cos(blend) * slow(0.5, 2, random_state) + np.sin(blend) * slow(0.2, 2, random_state)


def faint_rhythms(random_state, periods=(30, 70, 200), size=0.35):
    """One background, under narrow bands at different periods."""
    bands = [
        signal.lfilter([1], [1, -1.98 * np.cos(2 * np.pi / period), 0.9801], noise)
        for period, noise in zip(periods, slow(9, len(periods), random_state).T, strict=True)
    ]
    return slow(0.3, len(periods), random_state) + size * stats.zscore(np.transpose(bands))


def echoes(random_state):
    """One spectrum at short lags, with an echo after a different delay in each."""
    S = slow(0.4, 3, random_state)
    return S + 0.5 * np.transpose([np.roll(s, k) for s, k in zip(S.T, (12, 35, 90), strict=True)])


def counted(seed):
    """Two slow Gaussian sources, seen through the spike counts of 80 tuned cells."""
    rng = np.random.default_rng(seed)
    S = slow([0.03, 0.015], 2, rng, 30_000)
    distances = np.linalg.norm(S[:, None] - rng.uniform(-2.5, 2.5, (80, 2)), axis=2)
    return rng.poisson(0.1 + 3 * np.exp(-(distances**2))), S


def noisy_array(sources):
    def draw(seed):
        rng = np.random.default_rng(seed)
        S = stats.zscore(sources(rng))
        X = np.tanh(S @ rng.normal(0, 0.6, (S.shape[1], 24)) + rng.normal(0, 0.5, 24))
        return X + rng.normal(0, 0.1 * X.std(axis=0), X.shape), S

    return draw


# What an objective cannot see. The rotation by the contrast was developed on the first three.
LONG_MEMORY = {
    "tanh3_breathing": problem(breathing, "tanh"),
    "leaky3_rhythms": problem(faint_rhythms, "leaky"),
    "counts2_slow": counted,
    "post2_pace": problem(changing_pace, "post_nonlinear"),
    "tanh3_echoes": problem(echoes, "tanh"),
    "array2_breathing": noisy_array(partial(breathing, depth=0.2, rate=0.01, d=2)),
}
TUNED = {
    "linear2_ou": problem(partial(ds.ornstein_uhlenbeck, 50_000, [0.2, 0.05]), "linear"),
    "henon2_ou": problem(partial(ds.ornstein_uhlenbeck, 50_000, [0.025, 0.012]), "henon"),
    "henon2_clayton": problem(partial(ds.copula_chain, 50_000, [0.5, 1.5]), "henon"),
    "tanh4_ou": problem(partial(ds.ornstein_uhlenbeck, 50_000, [0.2, 0.1, 0.05, 0.025]), "tanh"),
    "tanh4_clayton": problem(partial(ds.copula_chain, 50_000, [0.5, 1, 1.5, 2.5]), "tanh"),
    "leaky4_ar": problem(partial(laplace_ar, 50_000, 4), "leaky"),
    "leaky3_short": problem(partial(laplace_ar, 3000, 3), "leaky"),
    "tanh3_gbm_paths": named("gbm", "tanh", 50, 3, n_paths=1000),
    "sensors12_clayton": saturating_sensors,
}
LARGE = {f"leaky{d}_ar": problem(partial(laplace_ar, 2**18, d), "leaky") for d in (20, 50)}
HELD_OUT = {
    "f1_frank": named("frank", "f1", 50_000, 2),
    "f2_gamma_exponential": named("gamma_exponential", "f2", 50_000, 2),
    "f3_frank": named("frank", "f3", 50_000, 2),
    "f4_frank": named("frank", "f4", 50_000, 3),
    "post2_fgm": named("fgm", "post_nonlinear", 50_000, 2),
    "post4_gamma_exponential": named("gamma_exponential", "post_nonlinear", 50_000, 4),
    "leaky3_fbm_paths": named("fbm", "leaky", 100, 3, n_paths=500),
    "post3_brownian_paths": named("brownian", "post_nonlinear", 50, 3, n_paths=1000),
    "leaky3_changing_variance": problem(changing_variance, "leaky"),
    "post3_oversampled": problem(oversampled, "post_nonlinear"),
}


def recorded(path):
    """Mixtures of three of your own signals: the first array in an .npz file, time first."""
    signals = next(x for x in np.load(path).values() if x.ndim == 2)[:, -4:-1]
    return {"post3_recorded": problem(lambda random_state: signals, "post_nonlinear")}
