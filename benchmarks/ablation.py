"""What the signature contrast contributes, in each of its roles: geometric mean errors."""

import argparse
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from common import discordance, header, row
from everyday import error
from everyday_signals import TUNED as EVERYDAY
from peers import ours
from population_problems import draw_problem
from scipy.stats import gmean, zscore
from suites import LONG_MEMORY, TUNED

from skpathica import InnovationICA
from skpathica._demixers import spectral
from skpathica._linear import fitting as linear_fitting
from skpathica._linear import separation
from skpathica._nonlinear import fitting, search
from skpathica._objectives import info_nce, likelihood
from skpathica._training import loop

PROBLEMS = {
    n: TUNED[n] for n in ("henon2_clayton", "tanh4_ou", "leaky4_ar", "tanh3_gbm_paths")
} | LONG_MEMORY
NO_ROTATION = loop, "estimate_rotation", lambda *_: None
# Options, then the private constants and functions to replace.
VARIANTS = {
    "Default": ({}, []),
    "Depth 1": ({"depth": 1}, []),
    "No contrast": ({}, [(likelihood, "CONTRAST_WEIGHT", 0), NO_ROTATION]),
}
# Otherwise the likelihood decides: the first linear candidate, and any network that gains on it.
NO_SELECTION = [
    (separation, "_is_identified_by_innovations", lambda *_: True),
    (linear_fitting, "remove_baselines", lambda *_: None),
    (fitting, "select_candidate", lambda scored: scored[-1]),
    (search, "select_candidate", lambda scored: scored[-1]),
    (search, "is_dependent", lambda scored, **_: not scored.candidate.stages),
]
ROLES = {
    "Default": [],
    "Not in the start": [(spectral, "find_rotation", lambda pairs, _: np.eye(pairs.shape[1]))],
    "Not in training": [
        (info_nce.InfoNCE, "from_data", classmethod(lambda cls, *_: cls(depth=0))),
        *VARIANTS["No contrast"][1],
    ],
    "Not in selection": NO_SELECTION[2:],
}


def call_patched(patches, function, *args, **options):
    with ExitStack() as stack:
        for change in patches:
            stack.enter_context(patch.object(*change))
        return function(*args, **options)


def ablate_loss(names, n_seeds):
    header("Problem", *VARIANTS)
    for name in names:
        draws = list(enumerate(map(PROBLEMS[name], range(n_seeds))))
        errors = [
            [
                discordance(S, call_patched(patches, ours, X, S.shape[-1], seed, **options))
                for seed, (X, S) in draws
            ]
            for options, patches in VARIANTS.values()
        ]
        row(f"`{name}`", *gmean(errors, axis=1))


def ablate_roles(n_problems):
    header("Population index", *ROLES)
    table = []
    for index in range(n_problems):
        X, S, _ = draw_problem(index)
        fits = (call_patched(patches, ours, X, S.shape[1], index) for patches in ROLES.values())
        table.append([discordance(S, np.nan_to_num(sources)) for sources in fits])
        row(index, *table[-1])
    row("Over the default", *gmean(table) / gmean(table)[0])


def ablate_selection(n_seeds):
    def linear(X, d, seed):
        return InnovationICA(d, random_state=seed).fit_transform(X)

    header("Everyday signals", "Default", "No selection")
    for name, method, seeds in ("InnovationICA", linear, n_seeds), ("NonlinearPathICA", ours, 1):
        draws = [
            (s, *draw(np.random.default_rng(s))) for draw in EVERYDAY.values() for s in range(seeds)
        ]
        errors = [
            [error(S, call_patched(patches, method, zscore(X), S.shape[1], s)) for s, X, S in draws]
            for patches in ([], NO_SELECTION)
        ]
        row(f"`{name}`", *gmean(errors, axis=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*PROBLEMS, "selection", "roles"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--problems", type=int, default=5, help="of the population")
    args = parser.parse_args()
    ablate_loss([name for name in args.names if name in PROBLEMS], args.seeds)
    if "selection" in args.names:
        ablate_selection(args.seeds)
    if "roles" in args.names:
        ablate_roles(args.problems)
