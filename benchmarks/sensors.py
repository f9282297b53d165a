"""Many noisy sensors, against nonlinear peers. Each timed fit runs in a fresh process."""

import argparse

import numpy as np
from common import discordance, header, in_fresh_process, row, timed
from pcl import pcl
from scipy.stats import gmean
from sensor_problems import HELD_OUT
from sklearn.decomposition import PCA, FastICA

from skpathica import InnovationICA, NonlinearPathICA
from skpathica._preprocessing.factors import N_FACTORS, fit_factors, get_factor_sample_size

# CEBRA gets the best of these on each problem, chosen by the true sources.
CEBRA_SETTINGS = [
    {"time_offsets": 1, "learning_rate": 3e-3},
    {"time_offsets": 5, "learning_rate": 1e-3},
]


def reduced(X, d):
    """Our own filling and noise-weighted principal components, so that only the methods differ."""
    sample = X[:: len(X) // get_factor_sample_size(X.shape[1]) + 1]
    factors = fit_factors(sample, N_FACTORS)._replace(n_needed=d, max_posterior_variance=np.inf)
    components = factors.projection.apply(factors.fill(X.astype(float)))
    return components / components.std()


def fastica(X, d, seed):
    return FastICA(d, random_state=seed).fit_transform(PCA(d).fit_transform(reduced(X, d)))


def contrastive(X, d, seed):
    components = reduced(X, d)
    start = InnovationICA(random_state=seed).fit_transform(components[:, :d])
    return pcl(start, 20_000, 64, 1, seed, False, more=components[:, d:])


def cebra(X, d, seed, settings):
    import cebra  # slow, and only its own processes need it
    import torch

    torch.manual_seed(seed)
    model = cebra.CEBRA(
        "offset1-model-mse",
        distance="euclidean",
        conditional="time",
        output_dimension=d,
        num_hidden_units=64,
        batch_size=512,
        max_iterations=2000,
        **settings,
    )
    embedding, seconds = timed(model.fit_transform, reduced(X, d))
    return FastICA(d, random_state=seed).fit_transform(embedding), seconds


def ours(X, d, seed):
    ica = NonlinearPathICA(d, random_state=seed)
    return ica, ica.fit_transform(X)


def decibels(readings, clean):
    return 10 * np.log10(clean.var(axis=0).mean() / np.nanmean((readings - clean) ** 2))


def measure(draw, seed):
    X, S, clean = draw(seed)
    task = X, S.shape[1], seed
    embeddings = [in_fresh_process(cebra, *task, settings) for settings in CEBRA_SETTINGS]
    (ica, sources), seconds = in_fresh_process(timed, ours, *task)
    fits = [
        min(embeddings, key=lambda fit: discordance(S, fit[0])),
        in_fresh_process(timed, contrastive, *task),
        (sources, seconds),
    ]
    errors = [discordance(S, Y) for Y in (fastica(*task), *(Y for Y, _ in fits))]
    quality = [decibels(Z, clean) for Z in (X, ica.inverse_transform(sources))]
    return *errors, *(seconds for _, seconds in fits), *quality


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    n_seeds, table = parser.parse_args().seeds, []
    header("Problem", "FastICA", "CEBRA", "PCL", "Ours", "Seconds, last three", "dB in, decoded")
    for name, draw in HELD_OUT.items():
        table.append(cells := np.median([measure(draw, seed) for seed in range(n_seeds)], axis=0))
        times, quality = (", ".join(f"{x:.1f}" for x in part) for part in (cells[4:7], cells[7:]))
        row(f"`{name}`", *cells[:4], times, quality)
    errors, times = np.array(table)[:, :4], np.array(table)[:, 4:7]
    print(
        f"\nOurs: {gmean(errors[:, 3] / errors[:, :3].min(axis=1)):.2f} of the best peer's error, "
        f"in {gmean(times[:, 2] / times[:, 1]):.2f} of PCL's time (geometric means)"
    )
