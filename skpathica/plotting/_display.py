"""What the displays share."""

from typing import Any


class Display:
    def _axes(self, ax: Any, size: tuple[float, float]) -> Any:
        if ax is None:
            # Imported late, so that the package works without matplotlib.
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(figsize=size, layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        return ax
