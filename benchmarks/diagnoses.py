"""Whether `diagnose` can be believed: its result beside each component's true concordance."""

import argparse

import numpy as np
from common import header, row, timed
from diagnosis_cases import HELD_OUT, TUNED
from scipy.stats import spearmanr

from skpathica import InnovationICA, diagnose
from skpathica.metrics import concordance_matrix

LINEAR_SEEDS = 3


def true_concordance(S, Y):
    """Each component's best tau. Ties cap that of a source at rest, so its correlation counts."""
    S, Y = (x.reshape(-1, x.shape[-1]) for x in (S, Y))
    rows = np.flatnonzero(np.isfinite(Y).all(axis=1))
    some = rows[:: len(rows) // 10_000 + 1]
    taus, d = concordance_matrix(S[some], Y[some]), S.shape[1]
    implied = np.arcsin(abs(np.corrcoef(S[rows].T, Y[rows].T)[:d, d:])) * 2 / np.pi
    return np.maximum(taus, implied).max(axis=0)


def runs(cases, first_seed):
    for name, (cause, build) in cases.items():
        for seed in range(first_seed, first_seed + LINEAR_SEEDS):
            estimator, X, S = build(seed)
            yield name, cause, seed, estimator, X, S
            if not isinstance(estimator, InnovationICA):
                break


def report(title, cases, first_seed):
    truths, classifications, estimates, named, ratios = [], [], [], [], {}
    for _, cause, seed, estimator, X, S in runs(cases, first_seed):
        fit = timed(estimator.fit, X)[1]
        result, seconds = timed(diagnose, estimator, X, seed, verbose=False)
        ratios.setdefault(type(estimator).__name__, []).append(seconds / fit)
        truths += list(true_concordance(S, estimator.transform(X)))
        classifications += list(result.reliable)
        estimates += list(np.c_[result.concordance, result.concordance_interval])
        named += [found == cause for found in result.causes if found and cause]
    truths, classifications = np.array(truths), np.array(classifications)
    header(f"{title}: true concordance", "Components", "Called reliable")
    for label, low, high in (
        ("Under 0.75", -1, 0.75),
        ("Between", 0.75, 0.95),
        ("Over 0.95", 0.95, 2),
    ):
        chosen = classifications[(low < truths) & (truths <= high)]
        row(label, len(chosen), f"{chosen.mean():.1%}")
    estimate, low, high = np.transpose(estimates)
    print(f"\nThe estimate's rank correlation is {spearmanr(estimate, truths).statistic:.2f}.")
    print(f"Its interval covers {np.mean((low <= truths) & (truths <= high)):.0%}.")
    print(f"The cause that was built in is named for {np.mean(named):.0%} of {len(named)}.")
    for method, costs in ratios.items():
        print(f"{method}: a median of {np.median(costs):.1f} fits' time, {max(costs):.1f} at most.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"tuned": ("Tuned", TUNED, 0), "held-out": ("Held out", HELD_OUT, 6)}
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for part in [only] if only else parts:
        report(*parts[part])
