"""Pictures of a separation, in the style of scikit-learn's displays. Needs the `plot` extra.

Build each with a ``from_...`` method, or from plain arrays and then ``plot``. Afterwards it has
``ax_`` and ``figure_``.
"""

from ._checks import DiagnosisDisplay, LossCurveDisplay, MatrixDisplay, WarpDisplay
from ._components import ComponentsDisplay
from ._coupling import CouplingDisplay

__all__ = [
    "ComponentsDisplay",
    "CouplingDisplay",
    "DiagnosisDisplay",
    "LossCurveDisplay",
    "MatrixDisplay",
    "WarpDisplay",
]
