"""Linear mixtures of everyday signals. Each problem maps a generator to channels and sources."""

import numpy as np
from scipy import signal, stats

N = 16_000
T = np.arange(N)


def mixed(rng, sources, noise=0.0, extra_channels=0):
    """Unit-variance sources through a matrix of condition number 4, with white sensor noise."""
    S = stats.zscore(np.column_stack(sources))
    d = S.shape[1]
    inner, outer = (stats.ortho_group.rvs(n, random_state=rng) for n in (d, d + extra_channels))
    X = S @ (inner * np.geomspace(1, 0.25, d)) @ outer[:d]
    return X + noise * X.std(axis=0) * rng.normal(size=X.shape), S


def angle(rng, period):
    return 2 * np.pi * (T / period / rng.uniform(0.85, 1.15) + rng.uniform())


def coloured(rng, memory, law="laplace"):
    return signal.lfilter([1], [1, -memory], getattr(rng, law)(size=N))


def shots(rng, rate, response):
    return signal.lfilter(response, [1], rng.binomial(1, rate, N) * rng.gamma(8, size=N))


def switch(rng, rate, levels=(-1, 1)):
    return rng.choice(levels, N + 1)[np.cumsum(rng.uniform(size=N) < rate)]


def bursts(rng, rate=0.004):
    """A resonance that is loud at times, as a voice is."""
    pole = 0.95 * np.exp(1j * rng.uniform(0.1, 0.8))
    ring = signal.lfilter([1], np.poly([pole, pole.conj()]), rng.normal(size=N))
    return ring * signal.lfilter([0.02], [1, -0.98], switch(rng, rate, (0.05, 0.3, 1)))


def delayed_microphones(rng):
    X, S = mixed(rng, [bursts(rng) for _ in range(3)], 0.01)
    late = [np.interp(T - rng.uniform(0, 0.5), T, channel) for channel in X.T]
    return np.column_stack(late), S


def counter_column(rng):
    X, S = mixed(rng, [coloured(rng, 0.9), bursts(rng), coloured(rng, 0.5, "uniform")], 0.01)
    return np.c_[X, T], np.c_[S, T]


TUNED = {
    "textbook": lambda r: mixed(
        r, [np.sin(angle(r, 400)), signal.square(angle(r, 260)), signal.sawtooth(angle(r, 130))]
    ),
    "hum": lambda r: mixed(r, [bursts(r), bursts(r), np.sin(angle(r, 20))], 0.002),
    "ramp": lambda r: mixed(r, [coloured(r, 0.8), coloured(r, 0.8), T]),
    "spikes": lambda r: mixed(r, [shots(r, 0.002, [0.3, 1, -0.6]) for _ in range(4)], 0.1, 2),
    "telegraphs": lambda r: mixed(r, [switch(r, 0.02) for _ in range(4)], 0.05),
    "noisy_gaussians": lambda r: mixed(
        r, [coloured(r, a, "normal") for a in (0.7, 0.9, 0.98)], 0.05
    ),
    "noisy_bursts": lambda r: mixed(r, [bursts(r) for _ in range(4)], 0.05),
    "all_kinds": lambda r: mixed(
        r,
        [
            *(coloured(r, a, "normal") for a in (0.5, 0.95)),
            switch(r, 0.03),
            np.sin(angle(r, 50)),
            shots(r, 0.003, np.hanning(12)),
            bursts(r),
        ],
        0.02,
    ),
}
HELD_OUT = {
    "chirps": lambda r: mixed(
        r, [np.sin(angle(r, p) * (1 + T / N)) for p in (90, 140, 300)], 0.005
    ),
    "triangle_and_pulse_width": lambda r: mixed(
        r,
        [
            signal.sawtooth(angle(r, 210), 0.5),
            signal.square(angle(r, 77), 0.15),
            np.cos(angle(r, 33)),
            coloured(r, 0.6),
        ],
    ),
    "hum_with_harmonics": lambda r: mixed(
        r,
        [np.tanh(2 * np.sin(angle(r, 10))), *(coloured(r, a) for a in (0.6, 0.9, 0.9))],
        0.02,
    ),
    "warm_up_and_season": lambda r: mixed(
        r, [np.log1p(T / 900), np.sin(angle(r, 2500)), coloured(r, 0.7), coloured(r, 0.3)], 0.005
    ),
    "counter_column": counter_column,
    "heartbeats": lambda r: mixed(
        r,
        [
            *(np.exp(k * (np.cos(angle(r, p)) - 1)) for k, p in ((150, 200), (100, 115))),
            coloured(r, 0.97, "normal"),
        ],
        0.03,
    ),
    "clicks": lambda r: mixed(r, [shots(r, 0.0008, [1]), coloured(r, 0.8), bursts(r)], 0.01),
    "synaptic_currents": lambda r: mixed(
        r, [shots(r, 0.004, np.exp(-np.arange(120) / 15)) for _ in range(6)], 0.08, 3
    ),
    "four_level_symbols": lambda r: mixed(
        r, [r.choice([-3, -1, 1, 3], N // 8).repeat(8) for _ in range(4)], 0.04
    ),
    "appliances": lambda r: mixed(r, [switch(r, p, (0, 0, 1)) for p in (0.004, 0.01, 0.03)], 0.01),
    "amplitude_modulation": lambda r: mixed(
        r,
        [(1 + np.tanh(coloured(r, 0.99) / 10)) * np.sin(angle(r, 25)) for _ in range(3)],
        0.06,
    ),
    "delayed_microphones": delayed_microphones,
}
