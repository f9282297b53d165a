"""Regret and failure rate over a population of problems, against PCL. Each fit runs cold.

Regret is the discordance over that of a regressor trained on the true sources. A fit fails if it
exceeds both twice that reference, and the reference plus 0.1.
"""

import argparse
import warnings

import numpy as np
import peers
from common import discordance, header, in_fresh_process, row, timed
from population_problems import draw_problem, predict_supervised
from scipy.stats import gmean, zscore
from sensors import contrastive, reduced

from skpathica import NonlinearPathICA


def fit_ours(X, d, seed):
    with warnings.catch_warnings(record=True, action="always") as caught:
        sources = NonlinearPathICA(d, random_state=seed).fit_transform(X)
    has_warned = any("still dependent" in str(warning.message) for warning in caught)
    return np.nan_to_num(sources), has_warned  # a row without an estimate counts as the mean


def measure(index, X, S):
    (sources, has_warned), seconds = in_fresh_process(timed, fit_ours, X, S.shape[1], index)
    is_square = X.shape == S.shape  # with nothing to reduce or impute
    pcl = peers.contrastive if is_square else contrastive
    peer, peer_seconds = in_fresh_process(timed, pcl, X, S.shape[1], index)
    components = zscore(X) if is_square else reduced(X, S.shape[1])
    estimates = predict_supervised(components, S), peer, sources
    return *(discordance(S, Y) for Y in estimates), seconds / peer_seconds, has_warned


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, nargs="?", default=30)
    parser.add_argument("stop", type=int, nargs="?", default=40)
    args, table = parser.parse_args(), []
    header("Index", "Supervised", "PCL", "Ours", "Time over PCL's", "Warned", "Problem")
    for index in range(args.start, args.stop):
        X, S, description = draw_problem(index)
        table.append(measure(index, X, S))
        row(index, *table[-1], description)
    reference, peer, ours, time_ratios, has_warned = np.transpose(table)
    header("Method", "Regret", "Failures")
    for name, errors in ("PCL", peer), ("Ours", ours):
        has_failed = errors > np.maximum(2 * reference, reference + 0.1)
        row(name, gmean(errors / reference), f"{has_failed.sum()} of {len(errors)}")
    print(f"\nTime over PCL's: {gmean(time_ratios):.2f}, and at most {time_ratios.max():.2f}")
    n_hits, n_false_alarms = has_warned @ has_failed, has_warned @ ~has_failed
    print(f"Warned of dependence: {n_hits:.0f} failed fits, and {n_false_alarms:.0f} others")
