"""Blind source separation for time series, as scikit-learn estimators."""

from . import datasets, interop, metrics, plotting, signatures
from ._diagnose import diagnose
from ._diagnostics.report import Diagnosis
from ._estimators.calibration import SourceCalibration
from ._estimators.innovation_ica import InnovationICA
from ._estimators.nonlinear_ica import NonlinearPathICA
from ._estimators.pointwise import Pointwise
from ._storage.files import load, save

__all__ = [
    "Diagnosis",
    "InnovationICA",
    "NonlinearPathICA",
    "Pointwise",
    "SourceCalibration",
    "datasets",
    "diagnose",
    "interop",
    "load",
    "metrics",
    "plotting",
    "save",
    "signatures",
]
__version__ = "0.10.0"
