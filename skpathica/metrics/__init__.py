"""Scores for separated sources, with and without the true ones."""

from ._independence import IndependenceResult, independence_test
from ._recovery import (
    amari_distance,
    concordance_matrix,
    discordance_scorer,
    mean_correlation,
    monomial_discordance,
)

__all__ = [
    "IndependenceResult",
    "amari_distance",
    "concordance_matrix",
    "discordance_scorer",
    "independence_test",
    "mean_correlation",
    "monomial_discordance",
]
