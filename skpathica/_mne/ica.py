"""MNE's ICA, solved by an `InnovationICA`. Importing this module imports MNE."""

from dataclasses import replace
from typing import Any, Self

import mne
import numpy as np
from scipy import optimize
from sklearn.base import clone

from .._estimators.innovation_ica import InnovationICA
from .._input.labels import attach_labels
from .._input.paths import Paths, as_paths
from .._statistics import compute_principal_axes
from .._warnings import emit_warning
from .data import apply_projectors, pick_good_channels, read_samples

PCA_SAMPLES = 2**16


class InnovationMNEICA(mne.preprocessing.ICA):
    """An `mne.preprocessing.ICA` whose `fit` runs `estimator`, and keeps its components' order."""

    def __init__(self, estimator: InnovationICA) -> None:
        super().__init__(max_iter=int(estimator.max_iter))
        self.estimator = clone(estimator)
        self.method, self.fit_params = "skpathica", {"max_iter": int(estimator.max_iter)}

    def fit(
        self,
        inst: Any,
        picks: Any = None,
        start: Any = None,
        stop: Any = None,
        decim: int | None = None,
        reject: dict | None = None,
        flat: dict | None = None,
        tstep: float = 2.0,
        reject_by_annotation: bool = True,
        verbose: Any = None,
    ) -> Self:
        """Take the arguments of MNE's `ICA.fit`. A fit that fails keeps the earlier solution."""
        names, is_raw = pick_good_channels(inst, picks), isinstance(inst, mne.io.BaseRaw)
        _warn_about_preprocessing(inst, is_raw, [start, stop, reject, flat])
        info = inst.info.copy()
        info["comps"].clear()
        info = mne.pick_info(info, [inst.ch_names.index(name) for name in names], verbose=False)
        X, dropped = np.asarray(read_samples(inst, names, reject_by_annotation)), []
        if is_raw:
            # As in MNE, an integer counts samples and a float counts seconds.
            bounds = (
                inst.time_as_index(t)[0] if isinstance(t, float) else t for t in (start, stop)
            )
            X = X[slice(*bounds)]
            dropped = _reject_blocks(X, info, reject or {}, flat or {}, tstep)
        paths = as_paths(attach_labels(X[..., ::decim, :], tuple(names)))
        paths.complete_rows()  # names an empty channel, which a projector would spread to all
        self._solve(replace(paths, rows=np.asarray(apply_projectors(paths.rows, info))), info)
        self.current_fit, self.info, self.ch_names = "raw" if is_raw else "epochs", info, names
        self.reject_, self.drop_inds_ = reject if is_raw else inst.reject, dropped
        self._update_ica_names()
        return self

    def _solve(self, paths: Paths, info: Any) -> None:
        fitted = clone(self.estimator).fit(paths)
        n_components, is_used = fitted.n_components_, paths.complete_rows()
        n_samples, mean = int(is_used.sum()), fitted.mean_
        is_used[fitted.ignored_rows_] = False
        sample = paths.rows[np.flatnonzero(is_used)[:: n_samples // PCA_SAMPLES + 1]] - mean

        types = np.array(info.get_channel_types())
        scales = np.array([sample[:, types == kind].std() or 1.0 for kind in types])
        axes, variances = _compute_axes(sample / scales, fitted.mixing_ / scales[:, None])
        projection = axes[:n_components] / scales
        unmixing = fitted.components_ * scales @ axes[:n_components].T
        if variances[n_components:].sum() > 1e-9 * variances.sum():
            # MNE can only drop the other directions at right angles, so separate what that leaves.
            labels = [f"component {k}" for k in range(n_components)]
            reduced = replace(paths, rows=(paths.rows - mean) @ projection.T, labels=labels)
            refit = clone(self.estimator).set_params(n_components=n_components).fit(reduced)
            agreement = (sample @ fitted.components_.T).T @ (
                sample @ projection.T @ refit.components_.T
            )
            matches = optimize.linear_sum_assignment(abs(agreement), maximize=True)
            unmixing = np.copysign(1, agreement[matches])[:, None] * refit.components_[matches[1]]

        self.n_components = n_components if n_components > 1 else None
        self.n_components_, self.n_samples_, self.n_iter_ = (
            n_components,
            n_samples,
            int(fitted.n_iter_),
        )
        self.pre_whitener_, self.pca_mean_ = scales[:, None], mean / scales
        self.pca_components_, self.pca_explained_variance_ = axes, variances
        self.unmixing_matrix_, self.mixing_matrix_ = unmixing, np.linalg.inv(unmixing)


def _warn_about_preprocessing(inst: Any, is_raw: bool, raw_options: list) -> None:
    if np.isclose(inst.info["highpass"], 0):
        emit_warning(
            "The data have not been high-pass filtered (info['highpass'] is 0), so slow drifts can "
            "dominate the components. Fit to a copy that is filtered at about 1 Hz.",
            RuntimeWarning,
        )
    if not is_raw and any(option is not None for option in raw_options):
        message = "start, stop, reject and flat are ignored for Epochs. Use epochs.drop_bad."
        emit_warning(message, RuntimeWarning)


def _reject_blocks(X: np.ndarray, info: Any, reject: dict, flat: dict, seconds: float) -> list:
    """Set to NaN each block whose peak-to-peak amplitude is out of bounds, and list those."""
    if not (reject or flat):
        return []
    types, length = info.get_channel_types(), int(np.ceil(seconds * info["sfreq"]))
    starts = np.arange(0, len(X), length)
    amplitudes = np.fmax.reduceat(X, starts) - np.fmin.reduceat(X, starts)
    is_bad = amplitudes > [reject.get(kind, np.inf) for kind in types]
    is_bad |= amplitudes < [flat.get(kind, 0) for kind in types]
    if (is_bad := is_bad.any(axis=1)).all():
        raise ValueError(f"reject={reject} and flat={flat} reject every block of {seconds} s.")
    X[is_bad.repeat(length)[: len(X)]] = np.nan
    return [(start, start + length) for start in starts[is_bad].tolist()]


def _compute_axes(sample: np.ndarray, mixing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal axes as rows, within the span of `mixing` and then outside it, and variances."""
    covariance, basis = sample.T @ sample / len(sample), np.linalg.svd(mixing)[0]
    parts = [part for part in np.hsplit(basis, [mixing.shape[1]]) if part.size]
    axes = np.hstack([p @ compute_principal_axes(p.T @ covariance @ p)[1] for p in parts]).T
    return axes, np.maximum(np.vecdot(axes @ covariance, axes), 0)
