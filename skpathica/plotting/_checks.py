"""Pictures that show how well a fit went."""

import textwrap
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._diagnose import diagnose
from .._diagnostics.concordance import MIN_CONCORDANCE
from .._diagnostics.report import Diagnosis
from .._input.paths import as_paths
from ..metrics import concordance_matrix, independence_test
from ._display import Display


class DiagnosisDisplay(Display):
    """Each component's estimated concordance, its stability and dependence, and its cause.

    Parameters
    ----------
    diagnosis : Diagnosis
    """

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, random_state: Any = None, ax: Any = None
    ) -> Self:
        """Run `diagnose`, and draw its result."""
        return cls(diagnose(estimator, X, random_state)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure.

        The two sets of bars are kept in ``bars_``, and the concordances in ``errorbar_``.
        """
        result, indices = self.diagnosis, np.arange(len(self.diagnosis.reliable))
        ax = self._axes(ax, (9, 1.3 + (0.38 if len(indices) <= 12 else 0.22) * len(indices)))
        self.bars_ = [
            ax.barh(indices + shift, values, 0.3, label=label, alpha=0.35)
            for shift, values, label in [
                (-0.15, result.stability, "Stability"),
                (0.15, result.strongest_dependence, "Dependence"),
            ]
        ]
        errors = abs(result.concordance_interval.T - result.concordance)
        label = f"Concordance (reliable from {MIN_CONCORDANCE})"
        self.errorbar_ = ax.errorbar(
            result.concordance,
            indices,
            xerr=errors,
            fmt="ko",
            ms=4,
            lw=1,
            label=label,
            clip_on=False,
        )
        ax.axvline(MIN_CONCORDANCE, color="k", linestyle=":", zorder=0)
        for k, (cause, reason) in enumerate(zip(result.causes, result.reasons, strict=True)):
            text = textwrap.fill(reason, 48) if len(indices) <= 12 else cause
            style = {"color": "C3" if cause else "C2", "va": "center", "size": 9}
            ax.annotate(text or "Reliable", (1.02, k), annotation_clip=False, **style)
        ax.set(yticks=indices, ylabel="Component", xlim=(0, 1), ylim=(len(indices) - 0.4, -0.6))
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=9)
        return self


class MatrixDisplay(Display):
    """A concordance or dependence matrix, with entries from 0 to 1.

    Parameters
    ----------
    matrix : ndarray of shape (n_rows, n_columns)
    name, row_name, column_name : str
        Labels for the colour bar and the axes.
    """

    def __init__(
        self,
        matrix: np.ndarray,
        *,
        name: str = "",
        row_name: str = "Component",
        column_name: str = "Component",
    ) -> None:
        self.matrix = matrix
        self.name = name
        self.row_name = row_name
        self.column_name = column_name

    @classmethod
    def from_concordance(cls, S_true: Any, S_estimated: Any, *, ax: Any = None) -> Self:
        """Draw how well each estimate matches each true source."""
        matrix = concordance_matrix(S_true, S_estimated)
        return cls(matrix, name="Concordance", row_name="True source").plot(ax)

    @classmethod
    def from_dependence(cls, Y: Any, *, random_state: Any = None, ax: Any = None) -> Self:
        """Draw which pairs of components are still mixed, by `metrics.independence_test`."""
        return cls(
            independence_test(Y, random_state=random_state).dependence, name="Dependence"
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure. The image is kept in ``image_``."""
        ax = self._axes(ax, (4.5, 3.7))
        self.image_ = ax.imshow(self.matrix, vmin=0, vmax=1, cmap="Blues")
        ax.figure.colorbar(self.image_, ax=ax, label=self.name)
        if max(self.matrix.shape) <= 10:
            for (row, column), value in np.ndenumerate(self.matrix):
                colour = "white" if value > 0.5 else "black"
                ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, size=8)
        ax.locator_params(integer=True)
        ax.set(xlabel=self.column_name, ylabel=self.row_name)
        return self


class LossCurveDisplay(Display):
    """The loss at each training step, under its mean over 50 steps.

    Parameters
    ----------
    losses : ndarray of shape (n_steps,)
    """

    def __init__(self, losses: np.ndarray) -> None:
        self.losses = losses

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the ``loss_curve_`` of a fitted `NonlinearPathICA`."""
        check_is_fitted(estimator)
        return cls(estimator.loss_curve_).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure. The mean is kept in ``line_``."""
        ax, width = self._axes(ax, (5, 3.2)), min(50, len(self.losses))
        means = np.convolve(self.losses, np.ones(width) / width, "valid")
        (self.line_,) = ax.plot(np.arange(len(means)) + (width - 1) / 2, means)
        ax.plot(self.losses, color=self.line_.get_color(), alpha=0.2, linewidth=0.5)
        ax.set(xlabel="Step", ylabel="Training loss")
        return self


class WarpDisplay(Display):
    """A square grid of two sources, drawn where the fitted model puts it among two channels.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2)
    lines : ndarray of shape (2, n_lines, n_steps, 2)
        For each source, the curves along which it is constant.
    """

    def __init__(self, points: np.ndarray, lines: np.ndarray) -> None:
        self.points = points
        self.lines = lines

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, n_lines: int = 11, ax: Any = None) -> Self:
        """Draw the warp learned by an estimator or pipeline with two channels and two sources."""
        paths, sources = as_paths(X), as_paths(estimator.transform(X)).rows
        if paths.rows.shape[1] != 2 or sources.shape[1] != 2:
            raise ValueError("A warp can be drawn only for 2 channels and 2 components.")
        low, high = np.nanquantile(sources, [0.01, 0.99], axis=0)
        coarse, fine = np.linspace(low, high, n_lines).T, np.linspace(low, high, 200).T
        first = np.stack(np.meshgrid(coarse[0], fine[1], indexing="ij"), axis=-1)
        second = np.stack(np.meshgrid(fine[0], coarse[1]), axis=-1)
        lines = np.asarray(estimator.inverse_transform(np.reshape([first, second], (-1, 2))))
        points = paths.rows[:: max(1, len(paths.rows) // 5000)]
        return cls(points, lines.reshape(2, n_lines, -1, 2)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure. The curves are kept in ``lines_``."""
        ax, self.lines_ = self._axes(ax, (4.8, 4.2)), []
        for source, curves in enumerate(self.lines):
            self.lines_ += ax.plot(*curves.T, color=f"C{source}", linewidth=0.8)
            self.lines_[-1].set_label(f"Source {source} constant")
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="Channel 0", ylabel="Channel 1")
        ax.scatter(*self.points.T, s=2, color="0.75", linewidths=0, zorder=0)
        ax.legend(fontsize=8)
        return self
