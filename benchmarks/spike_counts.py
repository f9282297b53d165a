"""Sparse spike counts, against GPFA, CEBRA and smoothing followed by PCA. Each fit runs cold."""

import argparse

import numpy as np
from common import discordance, header, in_fresh_process, row, timed
from count_problems import draw_counts
from population_problems import predict_supervised
from scipy import ndimage, special
from scipy.stats import gmean
from sklearn.decomposition import PCA, FastICA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import cross_val_score

from skpathica import InnovationICA, NonlinearPathICA

WIDTHS = 2, 3, 4.5, 7
TRIAL_LENGTH = 50  # GPFA's cost is cubic in it, so it gets one recording in pieces


def flatten(x):
    return x.reshape(-1, x.shape[-1])


def smooth(X, width):
    return flatten(ndimage.gaussian_filter1d(X.astype(float), width, axis=-2))


def fit_pca(X, d, width):
    return PCA(d).fit_transform(smooth(X, width))


def fit_gpfa(X, d, exponent):
    from elephant.gpfa import gpfa_core

    trials = X.reshape(-1, TRIAL_LENGTH, X.shape[-1]).mT ** exponent
    sequences = np.array([(TRIAL_LENGTH, y) for y in trials], [("T", int), ("y", object)])
    params, _ = gpfa_core.fit(sequences, d, em_max_iters=100, em_tol=1e-4)
    latents = gpfa_core.exact_inference_with_ll(sequences, params)[0]["latent_variable"]
    return np.hstack(list(latents)).T


def fit_cebra(X, d, setting):
    """Longer or faster training overfits: 1,000 steps at a rate of 0.003 gave a negative R²."""
    import cebra
    import torch

    torch.manual_seed(0)
    width, learning_rate, n_steps = setting
    model = cebra.CEBRA(
        "offset10-model-mse",
        distance="euclidean",
        conditional="time",
        output_dimension=d,
        time_offsets=10,
        batch_size=256,
        learning_rate=learning_rate,
        max_iterations=n_steps,
    )
    return model.fit_transform(np.float32(smooth(X, width) if width else flatten(X)))


def fit_ours(X, d):
    return flatten(NonlinearPathICA(d, smoothing="two-sided", random_state=0).fit_transform(X))


# Each peer gets the best of these settings, and of three rotations, by the true sources.
PEERS = {
    "Smoothing, PCA": (fit_pca, WIDTHS),
    "GPFA": (fit_gpfa, (0.5, 1.0)),
    "CEBRA": (fit_cebra, ((0, 1e-3, 150), (2, 3e-4, 400))),
}


def score_latents(S, Y):
    return discordance(S, Y), cross_val_score(LinearRegression(), Y, flatten(S)).mean()


def measure_peer(X, S, fit, settings):
    results = []
    for setting in settings:
        Y, seconds = in_fresh_process(timed, fit, X, S.shape[-1], setting)
        rotated = (ica(random_state=0).fit_transform(Y) for ica in (FastICA, InnovationICA))
        results += [(*score_latents(S, Z), seconds) for Z in (Y, *rotated)]
    errors, r2, seconds = np.transpose(results)
    return errors.min(), r2.max(), seconds[errors.argmin()]


def compute_bits_per_spike(counts, rates, mean_rates):
    gains = special.xlogy(counts, rates / mean_rates) - rates + mean_rates
    return gains.sum() / counts.sum() / np.log(2)


def predict_held_out_neurons(X, d):
    """Bits per spike for every fourth neuron, in the last quarter of the data."""
    training, test = np.split(X, [3 * len(X) // 4])
    is_held_out = np.arange(X.shape[-1]) % 4 == 0
    known, counts = flatten(training)[:, is_held_out], flatten(test)[:, is_held_out]
    ica = NonlinearPathICA(d, smoothing="two-sided", random_state=0).fit(training)
    rates = ica.inverse_transform(ica.transform(np.where(is_held_out, np.nan, test)))
    predictions = [flatten(rates)[:, is_held_out]]
    for width in WIDTHS:
        x, x_test = (smooth(part[..., ~is_held_out], width) for part in (training, test))
        predictions += [
            np.maximum(Ridge(alpha).fit(x, known).predict(x_test), known.mean(axis=0) / 10)
            for alpha in (1, 30, 300)
        ]
    ours, *ridge = (compute_bits_per_spike(counts, p, known.mean(axis=0)) for p in predictions)
    return max(ridge), ours


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, nargs="?", default=9)
    parser.add_argument("stop", type=int, nargs="?", default=12)
    args, table, bits = parser.parse_args(), [], []
    header("Index", "Supervised", "Method", "Discordance", "R²", "Seconds")
    for index in range(args.start, args.stop):
        X, S, _ = draw_counts(index)
        d, estimates = S.shape[-1], (predict_supervised(smooth(X, w), flatten(S)) for w in WIDTHS)
        reference = min(discordance(S, Y) for Y in estimates)
        results = [measure_peer(X, S, *peer) for peer in PEERS.values()]
        Y, seconds = in_fresh_process(timed, fit_ours, X, d)
        results.append((*score_latents(S, Y), seconds))
        for name, result in zip([*PEERS, "Ours"], results, strict=True):
            row(index, reference, name, *result)
        table.append(np.array(results) / [reference, 1, 1])
        bits.append(predict_held_out_neurons(X, d))
    header("Method", "Regret", "R²", "Seconds")
    for name, result in zip([*PEERS, "Ours"], gmean(table), strict=True):
        row(name, *result)
    header("Bits per spike: smoothing and ridge regression", "Ours")
    for result in bits:
        row(*result)
