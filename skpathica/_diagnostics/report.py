"""The result of `diagnose`, and how it is printed."""

import html
import textwrap
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._execution import run_in_background
from .._input.paths import Paths
from .._model import SeparationModel
from .concordance import estimate_errors
from .reliability import classify_component
from .stability import Refit, compare_refits, compute_stability
from .statistics import MIN_WINDOWS, compute_statistics

HEADINGS = "Component", "Reliable", "Concordance (90%)", "Stability", "Dependence", "Effective size"


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """Which components to believe, and why. Print it, or draw it with `DiagnosisDisplay`.

    Attributes
    ----------
    reliable : ndarray of bool, shape (n_components,)
        Whether `concordance` is at least 0.87.
    concordance : ndarray of shape (n_components,)
        An estimate of Kendall's tau between each component and its true source.
    concordance_interval : ndarray of shape (n_components, 2)
        Its 90% interval, as calibrated on problems with known sources.
    causes : list of str
        "" for a reliable component. Otherwise "mixed", "gaussian", "too_short", "more_sources",
        "nonlinear", "no_memory", "noisy", "changing", "not_instantaneous" or "unstable".
    reasons, advice : list of str
        The cause in words, and what to do.
    stability : ndarray of shape (n_components,)
        The least concordance among a component and its matches in fits to each half of the data.
    dependence : ndarray of shape (n_components, n_components)
        On the scale of `metrics.independence_test`: 0 for independence, 1 for a copy.
    n_stretches : ndarray of shape (n_components,)
        Each component's effective sample size: the length over its autocorrelation time.
    noise : ndarray of shape (n_components,)
        For a slow component, the fraction of its variance that is white noise.
    """

    reliable: np.ndarray
    causes: list[str]
    reasons: list[str]
    advice: list[str]
    stability: np.ndarray
    dependence: np.ndarray
    n_stretches: np.ndarray
    noise: np.ndarray
    concordance: np.ndarray
    concordance_interval: np.ndarray

    @property
    def strongest_dependence(self) -> np.ndarray:
        """Each component's dependence on the one that it is most mixed with."""
        return np.max(self.dependence - np.eye(len(self.reliable)), axis=1)

    def __repr__(self) -> str:
        lines = [self._summary(), "", "  ".join(HEADINGS)]
        for cells, reason in zip(self._rows(), self.reasons, strict=True):
            aligned = [cell.rjust(len(name)) for cell, name in zip(cells, HEADINGS, strict=True)]
            lines.append("  ".join([*aligned, reason]).rstrip())
        remedies = [textwrap.fill(text, 100, subsequent_indent="  ") for text in self._remedies()]
        return "\n".join([*lines, "", *remedies]).rstrip()

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Any) -> str:
            style = "text-align: left"
            parts = (f'<{tag} style="{style}">{html.escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(parts)}</tr>"

        rows = zip(self._rows(), self.reasons, self.advice, strict=True)
        body = "".join(row("td", (*cells, reason, advice)) for cells, reason, advice in rows)
        head = row("th", (*HEADINGS, "Cause", "What to do"))
        return f"<p>{self._summary()}</p><table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def _summary(self) -> str:
        return f"Reliable components: {self.reliable.sum()} of {len(self.reliable)}."

    def _rows(self) -> list[tuple[str, ...]]:
        estimates = zip(self.concordance, self.concordance_interval, strict=True)
        columns = (
            map(str, range(len(self.reliable))),
            ("yes" if good else "NO" for good in self.reliable),
            (f"{value:.2f} ({low:.2f}-{high:.2f})" for value, (low, high) in estimates),
            map("{:.2f}".format, self.stability),
            map("{:.2f}".format, self.strongest_dependence),
            map("{:,.0f}".format, self.n_stretches),
        )
        return list(zip(*columns, strict=True))

    def _remedies(self) -> list[str]:
        """Each advice once, with the components that it concerns."""
        return [
            f"For {', '.join(str(k) for k, own in enumerate(self.advice) if own == text)}: {text}"
            for text in dict.fromkeys(filter(None, self.advice))
        ]


def make_diagnosis(
    model: SeparationModel,
    paths: Paths,
    refit: Refit,
    rng: np.random.RandomState,
    n_jobs: int | None,
    verbose: bool,
) -> Diagnosis:
    measure = partial(compute_statistics, model, paths, np.random.RandomState(rng.randint(2**31)))
    with run_in_background(measure) as future:
        agreement = compare_refits(model, paths, refit, rng, n_jobs, verbose)
    if not (statistics := future.result()):
        raise ValueError(f"diagnose needs at least {MIN_WINDOWS} windows of 4 points with no gap.")
    errors = estimate_errors(statistics, agreement)
    findings = [classify_component(k, statistics, errors) for k in range(model.n_components)]
    causes, reasons, advice = map(list, zip(*findings, strict=True))
    return Diagnosis(
        np.array([not cause for cause in causes]),
        causes,
        reasons,
        advice,
        compute_stability(agreement, statistics),
        statistics.dependence + np.eye(len(causes)),
        statistics.n_stretches,
        statistics.noise,
        errors.concordance,
        errors.interval,
    )
