"""MNE's objects as the estimator and the paths that `diagnose` and the displays take."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._estimators.innovation_ica import InnovationICA
from .._input.conversion import is_mne_object
from .._input.paths import as_paths
from .._linear.model import LinearModel
from .._model import Preprocessor
from .._preprocessing.patterns import compute_variance_ratios
from .._preprocessing.recordings import ComponentLimit, prepare
from .._preprocessing.whitening import Whitening
from .data import (
    apply_projectors,
    check_channels_present,
    make_projection,
    pick_good_channels,
    read_samples,
)


def convert_mne_arguments(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Convert a fitted `mne.preprocessing.ICA`, and a `Raw` or `Epochs`. Others pass through."""
    is_mne_ica = hasattr(estimator, "unmixing_matrix_")
    if is_mne_object(X):
        names = estimator.ch_names if is_mne_ica else get_channel_names(estimator)
        check_channels_present(X, names or ())
        X = read_samples(X, list(names or pick_good_channels(X, None)))
    if not is_mne_ica:
        return estimator, X
    X = apply_projectors(X, estimator.info)
    return _convert_ica(estimator, X), X


def get_channel_names(estimator: Any) -> tuple[str, ...] | None:
    """The names that an estimator, or the first step of a pipeline, was fitted with."""
    first = estimator[0] if hasattr(estimator, "steps") else estimator
    names = getattr(first, "channel_names_in_", None)
    return None if not names or names[0].isdigit() else names  # default labels are positions


def apply_fitted_projectors(X: np.ndarray, estimator: Any, inst: Any, names: Any) -> np.ndarray:
    """Apply those inactive projectors of `inst` whose effect the estimator's training data had."""
    if not (hasattr(estimator, "model_") and {*names} <= {*inst.ch_names}) or (
        estimator.n_features_in_ != len(names)
    ):
        return X
    loadings = estimator.model_.preprocessor.whitening.inverse
    sizes = np.linalg.norm(loadings, axis=1, keepdims=True)

    def was_applied(projector: Any) -> bool:
        changes = make_projection(inst.info, names, [projector]) @ loadings - loadings
        return bool((abs(changes) <= 1e-4 * sizes).all())

    applied = [p for p in inst.info["projs"] if not p["active"] and was_applied(p)]
    if not applied:
        return X
    projected = np.nan_to_num(X) @ make_projection(inst.info, names, applied).T
    return np.where(np.isnan(X), np.nan, projected)


def _convert_ica(ica: Any, X: Any) -> InnovationICA:
    """An estimator with exactly the components of `ica`, in the same order."""
    d, paths = ica.n_components_, as_paths(X)
    prewhitening = ica.pre_whitener_ if ica.noise_cov else np.diag(1 / ica.pre_whitener_[:, 0])
    axes, inverse = ica.pca_components_[:d], np.linalg.pinv(prewhitening)
    unmixing, mean = ica.unmixing_matrix_ @ axes @ prewhitening, inverse @ ica.pca_mean_
    data = prepare(paths, d, ComponentLimit(d))
    stds = np.nanstd(paths.rows[paths.recordings.sample(2**14)] @ unmixing.T, axis=0)
    unmixing, mixing = unmixing / stds[:, None], inverse @ axes.T @ ica.mixing_matrix_ * stds
    estimator = clone(getattr(ica, "estimator", InnovationICA())).set_params(n_components=d)
    preprocessor = Preprocessor(Whitening(mean, unmixing, mixing), data.factors)
    estimator.model_ = LinearModel(preprocessor, True, unmixing, mixing, mean)
    estimator.n_features_in_, estimator.channel_names_in_ = len(mean), tuple(ica.ch_names)
    estimator.explained_variance_ratio_ = compute_variance_ratios(data, mixing)
    estimator.n_iter_ = estimator.max_iter
    return estimator
