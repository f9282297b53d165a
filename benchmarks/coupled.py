"""Sources that drive each other: two published settings, and the recovery of sparse graphs."""

import argparse

import numpy as np
from common import header, in_fresh_process, row, timed
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

from skpathica import NonlinearPathICA
from skpathica.datasets import make_coupled_sources, make_mixture


def apply_leaky_relu(x):
    return np.maximum(x, 0.2 * x)


def draw_transitions(rng):
    """Two matrices of uniform entries with unit columns, from the better conditioned quarter."""
    matrices = rng.uniform(-1, 1, (200, 8, 8))
    matrices /= np.linalg.norm(matrices, axis=1, keepdims=True)
    return matrices[rng.choice(np.linalg.cond(matrices).argsort()[:50], 2, replace=False)]


def mix_sources(rng, S):
    X = S
    for _ in range(2):
        X = apply_leaky_relu(X) @ stats.ortho_group.rvs(8, random_state=rng)
    return X, S, None


def draw_leap(rng):
    """Yao and others (2022a): a linear transition with two lags, and Laplace innovations."""
    samples, (first, second) = list(rng.normal(size=(2, 50_000, 8))), draw_transitions(rng)
    for shock in rng.laplace(0, 0.1, (4, 50_000, 8)):
        samples.append(samples[-1] @ first + samples[-2] @ second + shock)
    return mix_sources(rng, np.stack(samples, axis=1))


def draw_tdrl(rng):
    """Yao and others (2022b): a nonlinear transition, and noise whose scale the past sets."""
    earlier, recent, noise = rng.normal(size=(3, 100_000, 8))
    drive = apply_leaky_relu([recent, earlier] @ draw_transitions(rng)).sum(axis=0)
    present = apply_leaky_relu(drive + 0.05 * (earlier + recent) * noise)
    return mix_sources(rng, np.stack([earlier, recent, present], axis=1))


def draw_sparse_system(rng, n_sources):
    S, graph = make_coupled_sources(40_000, n_sources, density=1.5 / n_sources, random_state=rng)
    return *make_mixture(sources=S, mixing="leaky", random_state=rng), graph


def draw_noisy_system(rng):
    S, graph = make_coupled_sources(40_000, 3, density=0.5, random_state=rng)
    clean = np.tanh(S @ rng.normal(0, 0.5, (3, 24)) + rng.normal(0, 0.5, 24))
    return clean + rng.normal(0, 0.05, clean.shape), S, graph


PROBLEMS = {
    "leap": draw_leap,
    "tdrl": draw_tdrl,
    "sparse3": lambda rng: draw_sparse_system(rng, 3),
    "sparse8": lambda rng: draw_sparse_system(rng, 8),
    "sparse3_in_24": draw_noisy_system,
}


def measure(name, seed):
    """The mean correlation coefficient (MCC), the graph's AUROC, and the seconds."""
    X, S, graph = PROBLEMS[name](np.random.default_rng(seed))
    ica, seconds = timed(NonlinearPathICA(d := S.shape[-1], random_state=seed).fit, X)
    correlations = abs(np.corrcoef(S.reshape(-1, d).T, ica.transform(X).reshape(-1, d).T)[:d, d:])
    matches = optimize.linear_sum_assignment(correlations, maximize=True)
    coupling, is_pair = ica.coupling_[np.ix_(matches[1], matches[1])], ~np.eye(d, dtype=bool)
    auroc = np.nan if graph is None else roc_auc_score(graph[is_pair], coupling[is_pair])
    return correlations[matches].mean(), auroc, seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    header("Problem", "MCC", "AUROC", "Seconds", "Least MCC")
    for name in args.names:
        table = np.array([in_fresh_process(measure, name, seed) for seed in range(args.seeds)])
        row(f"`{name}`", *np.median(table, axis=0), table[:, 0].min())
