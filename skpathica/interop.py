"""The way into and out of MNE-Python. Needs the `mne` extra.

Each function takes a `Raw` or an `Epochs`, and `picks` in any form that MNE does. The default is
all data channels. Bad channels are always left out.
"""

from typing import Any

import numpy as np

from ._estimators.innovation_ica import InnovationICA
from ._input.labels import attach_labels
from ._mne.adapter import apply_fitted_projectors, get_channel_names
from ._mne.data import check_channels_present, pick_good_channels, read_samples

__all__ = ["fit_mne_ica", "mne_data", "remove_mne_components"]


def fit_mne_ica(
    inst: Any, estimator: InnovationICA | None = None, picks: Any = None, **fit_options: Any
) -> Any:
    """Fit a linear separation, and return it as a fitted `mne.preprocessing.ICA`.

    The fit leaves out ``BAD_`` annotations and never joins two epochs. It keeps the active
    projectors, as MNE does. Component `k` is component `k` of `estimator` on ``mne_data(inst)``.

    Parameters
    ----------
    inst : mne.io.Raw or mne.Epochs
    estimator : InnovationICA or None, default=None
        Gives the options, and is not changed. None means ``InnovationICA(random_state=0)``.
    picks : str, list, slice or None, default=None
    **fit_options
        The other arguments of MNE's ``ICA.fit``, such as `reject`, `flat` and `decim`.

    Returns
    -------
    mne.preprocessing.ICA
        Its `fit` method fits the estimator again.
    """
    from ._mne.ica import InnovationMNEICA

    estimator = InnovationICA(random_state=0) if estimator is None else estimator
    if not isinstance(estimator, InnovationICA):
        raise TypeError(
            f"MNE's ICA holds a matrix, so it needs an InnovationICA, not {estimator!r}. Fit "
            "others to mne_data(inst), and clean with remove_mne_components."
        )
    return InnovationMNEICA(estimator).fit(inst, picks, **fit_options)


def mne_data(inst: Any, picks: Any = None) -> np.ndarray:
    """The good channels as paths, for any estimator and for `diagnose`.

    Returns
    -------
    ndarray of shape (n_times, n_channels) or (n_epochs, n_times, n_channels)
        NaN fills the ``BAD_`` annotations of a `Raw`, and one row wherever two were joined. The
        array carries the channels' names, which an estimator keeps as `channel_names_in_`.
    """
    return read_samples(inst, pick_good_channels(inst, picks))


def remove_mne_components(inst: Any, estimator: Any, components: Any, picks: Any = None) -> Any:
    """Return a copy of `inst` without some components of an estimator, linear or not.

    Parameters
    ----------
    inst : mne.io.Raw or mne.Epochs
        Annotated segments are cleaned too. Bad and other channels stay as they are.
    estimator : NonlinearPathICA or InnovationICA
        Fitted to `mne_data` of this or another recording. Channels are matched by name. One that
        is bad or absent here is imputed if the others determine it, and is an error otherwise.
        Inactive projectors are applied first if the fit's data had them applied.
    components : int, str or list of them
    picks : str, list, slice or None, default=None
        Only for an estimator that was fitted without names, whose channels are matched in order.
    """
    names = get_channel_names(estimator) or tuple(pick_good_channels(inst, picks))
    good = [name for name in pick_good_channels(inst, inst.ch_names) if name in names]
    check_channels_present(inst, () if good else names)
    columns, missing = [names.index(name) for name in good], [n for n in names if n not in good]

    def clean_samples(data: np.ndarray) -> np.ndarray:
        X = np.full((*data.shape[:-2], data.shape[-1], len(names)), np.nan)
        X[..., columns] = data.swapaxes(-1, -2)
        X = apply_fitted_projectors(X, estimator, inst, names)
        X = attach_labels(X, names if names == get_channel_names(estimator) else None)
        if missing and np.isnan(np.asarray(estimator.transform(X))).all():
            raise ValueError(
                f"The fit used channels {missing}, which are bad or absent here, and the other "
                "channels do not determine the sources. Interpolate them, or fit without them."
            )
        cleaned = np.asarray(estimator.remove_components(X, components))
        return cleaned[..., columns].swapaxes(-1, -2)

    copy = inst.copy().load_data()
    return copy.apply_function(clean_samples, good, channel_wise=False, verbose=False)
