"""`diagnose`, for estimators, pipelines and MNE's ICA objects."""

from typing import Any

from sklearn.pipeline import Pipeline

from ._diagnostics.report import Diagnosis, make_diagnosis
from ._estimators.separator import Separator, get_diagnostic_inputs
from ._mne.adapter import convert_mne_arguments
from ._statistics import as_random_state


def diagnose(
    estimator: Any,
    X: Any,
    random_state: Any = None,
    *,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Diagnosis:
    """Say which components of a fitted estimator to believe, without the true sources.

    It refits to each half of the data from new seeds, and looks at the components' dependence,
    autocorrelation and spectra. That takes about two fits, and leaves the estimator unchanged.
    It judges the pointwise outputs, whatever the estimator's `smoothing` is.

    Parameters
    ----------
    estimator : NonlinearPathICA, InnovationICA, a pipeline that ends in one, or MNE's ICA
    X : paths, mne.io.Raw or mne.Epochs
        The data that it was fitted to, or as much other data of that kind.
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int or None, default=None
        How many of the two refits to run at once, through joblib. None means the estimator's own.
    verbose : bool, default=True
        Show a progress bar.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from skpathica import InnovationICA
    >>> from skpathica.datasets import make_mixture
    >>> X, _ = make_mixture(mixing="leaky", random_state=0)
    >>> diagnose(InnovationICA(random_state=0).fit(X), X, random_state=0).causes
    ['nonlinear', 'nonlinear']
    """
    estimator, X = convert_mne_arguments(estimator, X)
    while isinstance(estimator, Pipeline):
        estimator, X = estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X
    if not isinstance(estimator, Separator):
        raise TypeError(
            "diagnose needs a fitted NonlinearPathICA or InnovationICA, a pipeline that ends in "
            f"one, or a fitted mne.preprocessing.ICA, not {type(estimator).__name__}."
        )
    n_jobs = getattr(estimator, "n_jobs", None) if n_jobs is None else n_jobs
    inputs = get_diagnostic_inputs(estimator, X)
    return make_diagnosis(*inputs, as_random_state(random_state), n_jobs, verbose)
