"""The channels and samples of a `Raw` or `Epochs` that a fit may use."""

from typing import Any

import numpy as np

from .._input.labels import LabelledArray, attach_labels


def pick_good_channels(inst: Any, picks: Any) -> list[str]:
    """The names of the picked channels that are not bad, in the order of `inst`."""
    import mne

    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"Expected MNE's Raw or Epochs, got {type(inst).__name__}.")
    info = inst.info.copy()
    info["comps"].clear()  # compensation would forbid dropping the reference channels
    # A recording of one sample resolves the picks without copying the data.
    stand_in = mne.io.RawArray(np.zeros((info["nchan"], 1)), info, verbose=False)
    chosen = stand_in.pick("data" if picks is None else picks, verbose=False)
    # As in MNE's ICA, a reference channel is used only if it is asked for by name, index or type.
    is_group = picks is None or {*np.ravel(picks)} & {"data", "meg", "all"}
    excluded = {*inst.info["bads"]}
    if is_group and "ref_meg" not in {*np.ravel(picks)}:
        excluded |= {inst.ch_names[k] for k in mne.pick_types(inst.info, ref_meg=True, exclude=())}
    if not (good := {*chosen.ch_names} - excluded):
        raise ValueError("Every picked channel is marked as bad.")
    return [name for name in inst.ch_names if name in good]


def read_samples(inst: Any, names: list[str], use_annotations: bool = True) -> LabelledArray:
    """The channels `names` as paths, with NaN where annotations exclude a sample."""
    X = inst.get_data(names, verbose=False).swapaxes(-1, -2)
    if not len(X):
        raise ValueError("All epochs were dropped. See epochs.drop_log for the reasons.")
    if X.ndim == 2 and use_annotations:
        X[_find_annotated_samples(inst, names)] = np.nan
    return attach_labels(X, tuple(names))


def _find_annotated_samples(raw: Any, names: list[str]) -> np.ndarray:
    """Flag ``BAD_`` annotations of these channels, and one sample where recordings were joined."""
    is_excluded = np.zeros(raw.n_times, dtype=bool)
    for annotation in raw.annotations:
        kind, channels = annotation["description"].lower(), annotation.get("ch_names")
        if kind.startswith(("bad", "edge")) and (not channels or {*channels} & {*names}):
            onset = annotation["onset"] - raw.first_time
            times = onset, onset + annotation["duration"] * kind.startswith("bad")
            start, stop = raw.time_as_index(times, use_rounding=True).clip(0)
            is_excluded[start : max(stop, start + 1)] = True
    if is_excluded.all():
        raise ValueError("Annotations mark the whole recording as bad.")
    return is_excluded


def check_channels_present(inst: Any, names: Any) -> None:
    if missing := [name for name in names if name not in inst.ch_names]:
        raise ValueError(f"The fit used channels {missing}, which these data do not have.")


def make_projection(info: Any, names: Any, projectors: list) -> np.ndarray:
    """The matrix by which MNE applies `projectors` to the channels `names`."""
    import mne

    info = info.copy()
    info["projs"].clear()
    info["comps"].clear()
    info = mne.pick_info(info, [info.ch_names.index(name) for name in names], verbose=False)
    identity = mne.EvokedArray(np.eye(len(names)), info, verbose=False)
    return identity.add_proj(projectors, verbose=False).apply_proj(verbose=False).data


def apply_projectors(X: np.ndarray, info: Any) -> np.ndarray:
    """Apply the active projectors of `info` to paths of its channels, as MNE's ICA does."""
    if not (active := [projector for projector in info["projs"] if projector["active"]]):
        return X
    projected = np.asarray(X) @ make_projection(info, info.ch_names, active).T
    return attach_labels(projected, tuple(info.ch_names))
