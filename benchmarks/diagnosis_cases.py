"""Good and failed fits. Each case maps a seed to an estimator, a mixture and its sources.

A case's first entry is the cause that it was built to show, or "" if it should mostly succeed.
Seed 0 of TUNED and seed 3 of HELD_OUT calibrated `diagnose`, so HELD_OUT runs from seed 6.
"""

from functools import partial

import everyday_signals
import numpy as np
import sensor_problems
import suites
from suites import laplace_ar

from skpathica import InnovationICA, NonlinearPathICA
from skpathica import datasets as ds

ou = ds.ornstein_uhlenbeck


def case(method, cause, draw, n_components=None, **options):
    def build(seed):
        X, S = draw(seed)[:2]
        d = n_components or min(S.shape[-1], X.shape[-1])
        return method(d, random_state=seed, **options), X, S

    return cause, build


linear, nonlinear = partial(case, InnovationICA), partial(case, NonlinearPathICA)


def mixed(sources, mixing="linear"):
    return suites.problem(lambda random_state: sources(random_state), mixing)


def sensed(sources, n_sensors, noise=0.0):
    def draw(seed):
        rng = np.random.default_rng(seed)
        S = sources(rng)
        X = S / S.std(axis=0) @ rng.standard_normal((S.shape[1], n_sensors))
        return X + rng.normal(0, noise * X.std(axis=0), X.shape), S

    return draw


def shuffled(draw):
    def rows(seed):
        X, S = draw(seed)
        order = np.random.default_rng(seed).permutation(len(X))
        return X[order], S[order]

    return rows


def everyday(problems):
    return {
        name: linear("", lambda seed, draw=draw: draw(np.random.default_rng(seed)))
        for name, draw in problems.items()
    }


def gaussians(n, rates):
    return lambda rng: ou(n, rates, random_state=rng)


def twins(n, rate, n_twins, n_others):
    return lambda rng: np.c_[
        ou(n, [rate] * n_twins, random_state=rng), laplace_ar(n, n_others, rng)
    ]


def chains(n, thetas, copula="clayton"):
    return lambda rng: ds.copula_chain(n, thetas, copula, random_state=rng)


def white(n, n_white, n_others):
    return lambda rng: np.c_[rng.normal(size=(n, n_white)), laplace_ar(n, n_others, rng)]


TUNED = everyday(everyday_signals.TUNED) | {
    "linear_laplace": linear("", mixed(partial(laplace_ar, 20_000, 5))),
    "linear_short": linear("", mixed(partial(laplace_ar, 1000, 3))),
    "linear_gaussians": linear("", mixed(gaussians(30_000, [0.3, 0.1, 0.03]))),
    "linear_chains": linear("", sensed(chains(20_000, [1, 2, 3]), 10, 0.02)),
    "linear_twins": linear("gaussian", mixed(twins(20_000, 0.1, 2, 2))),
    "linear_triplets": linear("gaussian", mixed(gaussians(50_000, [0.05] * 3))),
    "linear_slow": linear("too_short", mixed(gaussians(5000, [0.002, 0.003, 0.005]))),
    "linear_tiny": linear("too_short", mixed(chains(150, [1, 2, 3]))),
    "linear_too_few": linear("more_sources", sensed(partial(laplace_ar, 20_000, 6), 8, 0.01), 3),
    "linear_too_few_ou": linear(
        "more_sources", sensed(gaussians(30_000, [0.4, 0.2, 0.1, 0.05, 0.02]), 6), 3
    ),
    "linear_crowded": linear("mixed", sensed(partial(laplace_ar, 20_000, 5), 3)),
    "linear_on_leaky": linear("nonlinear", suites.TUNED["leaky4_ar"]),
    "linear_on_tanh": linear("nonlinear", suites.TUNED["tanh4_ou"]),
    "linear_on_chains": linear("nonlinear", suites.TUNED["tanh4_clayton"]),
    "linear_on_henon": linear("nonlinear", suites.TUNED["henon2_ou"]),
    "linear_on_array": linear("nonlinear", sensor_problems.HELD_OUT["array3_in_24"]),
    "linear_on_video": linear("nonlinear", sensor_problems.HELD_OUT["video"]),
    "linear_white": linear("no_memory", mixed(white(10_000, 3, 1))),
    "linear_noisy": linear("noisy", sensed(gaussians(30_000, [0.1, 0.03, 0.01]), 3, 0.4)),
    "henon": nonlinear("", suites.TUNED["henon2_clayton"]),
    "tanh_ou": nonlinear("", suites.TUNED["tanh4_ou"]),
    "leaky": nonlinear("", suites.TUNED["leaky4_ar"]),
    "paths": nonlinear("", suites.TUNED["tanh3_gbm_paths"]),
    "array": nonlinear("", sensor_problems.HELD_OUT["array3_in_24"]),
    "cells": nonlinear("", sensor_problems.HELD_OUT["place_cells"]),
    "untrained": nonlinear("mixed", suites.TUNED["leaky4_ar"], max_iter=100),
    "triplets": nonlinear("gaussian", mixed(gaussians(30_000, [0.1] * 3), "tanh")),
    "slow": nonlinear("too_short", mixed(gaussians(20_000, [0.001, 0.0015, 0.002]), "tanh")),
    "too_few": nonlinear("more_sources", sensor_problems.HELD_OUT["array5_in_60"], 3),
    "too_few_square": nonlinear("more_sources", suites.TUNED["tanh4_clayton"], 2),
    "shuffled": nonlinear("no_memory", shuffled(suites.TUNED["leaky4_ar"])),
}
HELD_OUT = everyday(everyday_signals.HELD_OUT) | {
    "linear_frank": linear("", mixed(chains(30_000, [3, 6, 9, 12], "frank"))),
    "linear_many": linear("", sensed(partial(laplace_ar, 30_000, 10), 24, 0.02)),
    "linear_paths": linear("", suites.named("brownian", "linear", 60, 3, n_paths=400)),
    "linear_twins": linear("gaussian", sensed(twins(8000, 0.3, 2, 3), 9, 0.01)),
    "linear_quadruplets": linear("gaussian", mixed(gaussians(100_000, [0.02] * 4))),
    "linear_slow": linear("too_short", mixed(gaussians(20_000, [3e-4, 5e-4, 7e-4, 1e-3]))),
    "linear_tiny": linear("too_short", mixed(chains(200, [4, 6, 8], "frank"))),
    "linear_too_few": linear("more_sources", sensed(chains(30_000, [1, 2] * 4), 16, 0.02), 4),
    "linear_crowded": linear("mixed", sensed(chains(30_000, [1, 1.5, 2, 2.5, 3, 4]), 4)),
    "linear_on_post": linear("nonlinear", suites.HELD_OUT["post4_gamma_exponential"]),
    "linear_on_f2": linear("nonlinear", suites.HELD_OUT["f2_gamma_exponential"]),
    "linear_on_f4": linear("nonlinear", suites.HELD_OUT["f4_frank"]),
    "linear_on_paths": linear("nonlinear", suites.HELD_OUT["leaky3_fbm_paths"]),
    "linear_on_spectra": linear("nonlinear", sensor_problems.HELD_OUT["spectra"]),
    "linear_white": linear("no_memory", mixed(white(30_000, 4, 1))),
    "linear_noisy": linear("noisy", sensed(chains(30_000, [8, 12, 20], "frank"), 3, 0.3)),
    "f1": nonlinear("", suites.HELD_OUT["f1_frank"]),
    "post": nonlinear("", suites.HELD_OUT["post4_gamma_exponential"]),
    "variance": nonlinear("", suites.HELD_OUT["leaky3_changing_variance"]),
    "fbm": nonlinear("", suites.HELD_OUT["leaky3_fbm_paths"]),
    "video": nonlinear("", sensor_problems.HELD_OUT["video"]),
    "patchy": nonlinear("", sensor_problems.HELD_OUT["patchy3_in_40"]),
    "untrained": nonlinear("mixed", suites.HELD_OUT["f4_frank"], max_iter=60),
    "twins": nonlinear("gaussian", mixed(twins(30_000, 0.2, 2, 1), "leaky")),
    "slow": nonlinear("too_short", mixed(gaussians(10_000, [0.002, 0.003, 0.004]), "leaky")),
    "too_few": nonlinear("more_sources", sensor_problems.HELD_OUT["array3_in_24"], 2),
    "shuffled": nonlinear("no_memory", shuffled(suites.HELD_OUT["post4_gamma_exponential"])),
}
