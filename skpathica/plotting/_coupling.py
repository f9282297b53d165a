"""A picture of which source drives which."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._display import Display

NODE_SIZE = 700  # in square points


class CouplingDisplay(Display):
    """A directed graph, with an arrow from each source to those that its past helps to predict.

    Parameters
    ----------
    coupling : ndarray of shape (n_components, n_components)
        As `NonlinearPathICA.coupling_`: entry [i, j] is the influence of j on i, in nats.
    threshold : float, default=0.005
        Smaller influences are not drawn.
    """

    def __init__(self, coupling: np.ndarray, *, threshold: float = 0.005) -> None:
        self.coupling = coupling
        self.threshold = threshold

    @classmethod
    def from_estimator(cls, estimator: Any, *, threshold: float = 0.005, ax: Any = None) -> Self:
        """Draw the `coupling_` of a fitted `NonlinearPathICA`."""
        check_is_fitted(estimator)
        if getattr(estimator, "coupling_", None) is None:
            raise ValueError("coupling_ needs a NonlinearPathICA fitted by release 0.7.0 or later.")
        return cls(estimator.coupling_, threshold=threshold).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure. ``arrows_`` maps each (cause, effect) to its arrow."""
        ax, n = self._axes(ax, (4.5, 4.5)), len(self.coupling)
        angles = 2 * np.pi * np.arange(n) / n
        nodes = np.c_[-np.sin(angles), np.cos(angles)]
        ax.scatter(*nodes.T, s=NODE_SIZE, color="white", edgecolor="black", zorder=2)
        for k, node in enumerate(nodes):
            ax.text(*node, str(k), ha="center", va="center")
        influence, self.arrows_ = np.nan_to_num(self.coupling) * (1 - np.eye(n)), {}
        for effect, cause in np.argwhere(influence > self.threshold).tolist():
            value, start, end = influence[effect, cause], nodes[cause], nodes[effect]
            style = {"arrowstyle": "-|>", "color": "C0", "lw": 0.5 + 3 * value / influence.max()}
            style |= {"connectionstyle": "arc3,rad=0.2", "shrinkA": 15, "shrinkB": 15}
            self.arrows_[cause, effect] = ax.annotate("", end, start, arrowprops=style)
            # The middle of the arc, which bends to the right of its direction.
            middle = (start + end) / 2 + 0.1 * (end - start)[::-1] * [1, -1]
            ax.text(*middle, f"{value:.2g}", ha="center", size=8, backgroundcolor="white")
        ax.set(xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect="equal", title="Influence (nats)")
        ax.set_axis_off()
        return self
