"""The bridge, against MNE itself."""

import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from skpathica import InnovationICA, NonlinearPathICA, diagnose, load, save
from skpathica.interop import fit_mne_ica, mne_data, remove_mne_components
from skpathica.metrics import mean_correlation
from skpathica.plotting import ComponentsDisplay

mne.set_log_level("error")
NAMES = ["Fp1", "Fp2", "F7", "F8", "C3", "C4", "O1", "O2"]
RATE, N = 100, 12_000


def recording(n_sources=8, noise=0.0, types=("eeg",) * 8):
    """A Raw with an EOG and a trigger channel, and its sources. The first is blinks."""
    rng = np.random.default_rng(0)
    S = signal.lfilter([1], [1, -0.7], rng.laplace(size=(N, n_sources)), axis=0)
    S[:, 0] = 40 * np.convolve(rng.uniform(size=N) < 0.003, np.hanning(30), "same") + S[:, 0] / 9
    X = S @ rng.standard_normal((n_sources, 8)) + noise * rng.standard_normal((N, 8)) + 5
    X *= [{"eeg": 1e-5, "mag": 1e-13, "grad": 1e-11}[kind] for kind in types]
    info = mne.create_info([*NAMES, "EOG", "STI"], RATE, [*types, "eog", "stim"])
    raw = mne.io.RawArray(np.c_[X, 1e-5 * S[:, 0], np.zeros(N)].T, info, first_samp=500)
    with raw.info._unlock():
        raw.info["highpass"] = 1.0
    return (raw.set_montage("easycap-M1") if {*types} == {"eeg"} else raw), S


def relative(a, b):
    return np.max(abs(a.get_data() - b.get_data()).T / (b.get_data().std(axis=1) + 1e-30))


def test_the_usual_workflow(tmp_path):
    raw, S = recording()
    ica = fit_mne_ica(raw)
    sources = ica.get_sources(raw).get_data().T
    assert ica.ch_names == NAMES and mean_correlation(S, sources) > 0.995
    assert_allclose([sources.mean(axis=0), sources.std(axis=0)], [[0] * 8, [1] * 8], atol=0.01)
    assert relative(ica.apply(raw.copy()), raw) < 1e-9
    ica.exclude, _ = ica.find_bads_eog(raw, threshold=0.9, measure="correlation")
    assert ica.exclude == [0] and "skpathica" in repr(ica)
    clean = ica.apply(raw.copy())
    assert abs(np.corrcoef(S[:, 0], clean.get_data("eeg"))[0, 1:]).max() < 0.05
    assert len(ica.plot_components(show=False).axes) == 8
    ica.save(tmp_path / "blinks-ica.fif")
    again = mne.preprocessing.read_ica(tmp_path / "blinks-ica.fif")
    assert again.exclude == [0] and relative(again.apply(raw.copy()), clean) < 1e-9


@pytest.mark.parametrize("n_components", [4, "auto"])
def test_fewer_components_than_channels(n_components):
    raw, S = recording(4, noise=0.05)
    estimator = InnovationICA(n_components, random_state=0)
    ica = fit_mne_ica(raw, estimator)
    assert ica.n_components_ == 4 and not hasattr(estimator, "components_")
    assert mean_correlation(S, ica.get_sources(raw).get_data().T) > 0.995
    assert relative(ica.apply(raw.copy()), raw) < 1e-9
    clean = ica.apply(raw.copy(), exclude=[0]).get_data("eeg")
    assert abs(np.corrcoef(S[:, 0], clean)[0, 1:]).max() < 0.05


def test_mixed_channel_types():
    raw, S = recording(types=["eeg"] * 3 + ["mag"] * 2 + ["grad"] * 3)
    ica = fit_mne_ica(raw)
    assert mean_correlation(S, ica.get_sources(raw).get_data().T) > 0.995
    assert relative(ica.apply(raw.copy()), raw) < 1e-9
    assert fit_mne_ica(raw, picks="meg").ch_names == NAMES[3:]


@pytest.mark.parametrize("bads", [[], ["C3"]])
def test_an_average_reference_lowers_the_rank(bads):
    raw, S = recording(7 - len(bads))
    raw.info["bads"] = bads
    ica = fit_mne_ica(raw.set_eeg_reference(projection=True).apply_proj())
    assert ica.n_components_ == 7 - len(bads) == len(ica.ch_names) - 1 and raw.info["projs"]
    assert mean_correlation(S, ica.get_sources(raw).get_data().T) > 0.995
    assert relative(ica.apply(raw.copy()), raw) < 1e-9


def test_a_channel_that_goes_bad_after_referencing_is_handled_as_in_mne():
    raw, _ = recording(7)
    raw.set_eeg_reference(projection=True).apply_proj().info["bads"] = ["C3"]
    ours, theirs = (
        fit_mne_ica(raw),
        mne.preprocessing.ICA(rng=0, method="infomax", max_iter=5).fit(raw),
    )
    assert ours.n_components_ == theirs.n_components_ == 6
    assert relative(ours.apply(raw.copy()), theirs.apply(raw.copy())) < 1e-9


def test_bad_channels_and_annotations_have_no_effect():
    raw, _ = recording(7)
    raw.info["bads"] = ["F7"]
    raw.set_annotations(mne.Annotations([20, 60, 90], [10, 5, 0], ["BAD_x", "task", "EDGE"]))
    spoilt = raw.copy()
    spoilt[:8, 2000:3000] = np.random.default_rng(0).normal(size=(8, 1000))
    spoilt[2, :] = 1
    fits = [fit_mne_ica(r, picks=NAMES) for r in (raw, spoilt)]
    assert_array_equal(*(ica.unmixing_matrix_ for ica in fits))
    assert_array_equal(np.flatnonzero(np.isnan(mne_data(raw)[:, 0])), np.r_[2000:3000, 9000])
    assert fits[0].n_samples_ == N - 1001 and "F7" not in fits[0].ch_names


def test_epochs_are_never_joined(monkeypatch):
    raw, S = recording()
    epochs, lengths = mne.make_fixed_length_epochs(raw, 0.5, preload=True), []
    real = InnovationICA._prepare
    monkeypatch.setattr(
        InnovationICA, "_prepare", lambda *a: lengths.append(a[1].lengths) or real(*a)
    )
    ica = fit_mne_ica(epochs)
    assert set(lengths[0]) == {50} and ica.current_fit == "epochs"
    assert mean_correlation(S, np.hstack(ica.get_sources(epochs).get_data()).T) > 0.99
    assert_allclose(ica.apply(epochs.copy()).get_data(), epochs.get_data(), atol=1e-12)


def test_any_estimator_cleans_a_copy(quick):
    raw, S = recording(3)
    raw.set_annotations(mne.Annotations([20], [10], ["BAD_x"])).info["bads"] = ["O2"]
    ica, before = quick.fit(mne_data(raw)), raw.get_data()
    clean = remove_mne_components(raw, ica, 0).get_data()
    assert abs(np.corrcoef(S[:, 0], clean[:7])[0, 1:]).max() < 0.1
    assert_array_equal(clean[7:], before[7:])
    assert_array_equal(raw.get_data(), before)
    epochs = mne.make_fixed_length_epochs(raw, 1)
    assert_allclose(remove_mne_components(epochs, ica, 0).get_data()[0], clean[:, :100], atol=1e-10)
    if isinstance(ica, InnovationICA):
        assert diagnose(ica, mne_data(raw), 0).reliable.all()


def test_refusals():
    raw, _ = recording()
    with pytest.raises(TypeError, match="remove_mne_components"):
        fit_mne_ica(raw, NonlinearPathICA())
    with pytest.raises(TypeError, match="Raw or Epochs"):
        fit_mne_ica(raw.get_data())
    with pytest.raises(ValueError, match="whole recording"):
        fit_mne_ica(raw.copy().set_annotations(mne.Annotations([0], [N / RATE], ["BAD"])))
    raw.info["bads"] = NAMES
    with pytest.raises(ValueError, match="marked as bad"):
        fit_mne_ica(raw)


def get_blink_correlation(inst, S, picks="eeg"):
    return abs(np.corrcoef(S[:, 0], inst.get_data(picks, verbose=False))[0, 1:]).max()


def test_components_are_removed_by_channel_name(quick, tmp_path):
    raw, S = recording(3)
    save(quick.fit(mne_data(raw)), tmp_path / "model")
    ica = load(tmp_path / "model")
    expected = remove_mne_components(raw, ica, 0).get_data(NAMES)
    reordered = raw.copy().reorder_channels(raw.ch_names[::-1])
    assert_allclose(remove_mne_components(reordered, ica, 0).get_data(NAMES), expected, atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        ica.transform(mne_data(reordered))

    with_bad = raw.copy()
    with_bad[2, :], with_bad.info["bads"] = 1, ["F7"]
    good = [name for name in NAMES if name != "F7"]
    for other in with_bad, raw.copy().drop_channels("F7"):
        clean = remove_mne_components(other, ica, 0)
        assert get_blink_correlation(clean, S, good) < 0.1
        assert_allclose(clean.get_data(good), np.delete(expected, 2, axis=0), atol=1e-7)
    assert (remove_mne_components(with_bad, ica, 0).get_data("F7") == 1).all()


def test_a_missing_channel_that_cannot_be_imputed_is_named():
    raw, _ = recording()
    raw.info["bads"] = ["O1"]
    ica = InnovationICA(random_state=0).fit(mne_data(raw))
    raw.info["bads"] = ["C3"]
    with pytest.raises(ValueError, match=r"channels \['C3'\]"):
        remove_mne_components(raw, ica, 0)


@pytest.mark.parametrize("bads", [[], ["C3"]])
def test_the_projectors_of_the_fit_are_applied_as_in_mne(bads):
    raw, S = recording(6)
    raw.info["bads"] = bads
    epochs = mne.make_fixed_length_epochs(raw.set_eeg_reference(projection=True), 1, preload=True)
    assert epochs.proj and not raw.proj
    reference = mne.preprocessing.ICA(6, rng=0, max_iter=2000).fit(epochs)
    ours, theirs = (
        ica.apply(
            raw.copy(), exclude=ica.find_bads_eog(raw, threshold=0.9, measure="correlation")[0]
        )
        for ica in (fit_mne_ica(epochs), reference)
    )
    good = [name for name in NAMES if name not in bads]
    assert get_blink_correlation(ours, S, good) < 0.05
    assert (
        abs(ours.get_data(good) - theirs.get_data(good)).mean() < 0.05 * theirs.get_data(good).std()
    )


@pytest.mark.parametrize(("n_sources", "noise"), [(8, 0), (4, 0.3)])
def test_components_have_one_order_everywhere(n_sources, noise):
    raw, _ = recording(n_sources, noise)
    estimator = InnovationICA(n_sources, random_state=0)
    ica, Y = fit_mne_ica(raw, estimator), estimator.fit_transform(mne_data(raw))
    sources = ica.get_sources(raw).get_data()
    assert (np.corrcoef(Y.T, sources).diagonal(n_sources) > 0.99).all()
    ours, theirs = (diagnose(fit, raw, 0, verbose=False) for fit in (ica, estimator))
    assert_allclose(ours.n_stretches, theirs.n_stretches, rtol=0.1)
    assert ours.reliable.tolist() == theirs.reliable.tolist() and ours.reliable.any()
    traces = ComponentsDisplay.from_estimator(ica, raw).lines_
    for trace, source in zip(traces, sources, strict=True):
        assert np.corrcoef(trace.get_ydata(), source[:1000])[0, 1] > 0.9999


def test_mnes_own_ica_can_be_diagnosed():
    raw, _ = recording(4, 0.01)
    ica = mne.preprocessing.ICA(4, rng=0).fit(raw)
    assert diagnose(
        ica, raw.copy().reorder_channels(raw.ch_names[::-1]), 0, verbose=False
    ).reliable.all()


def test_the_ica_object_fits_again():
    raw, S = recording()
    ica = fit_mne_ica(raw.copy().crop(0, 5), InnovationICA(max_iter=77, random_state=0))
    assert ica.max_iter == ica.fit_params["max_iter"] == 77
    assert mean_correlation(S, ica.fit(raw).get_sources(raw).get_data().T) > 0.995
    with pytest.raises(ValueError, match="every block"):
        ica.fit(raw, reject={"eeg": 1e-9})
    assert ica.n_samples_ == N and ica.copy().fit(raw, decim=2, stop=60.0).n_samples_ == 3000


def test_reject_and_flat_drop_the_blocks_that_mne_drops():
    raw, _ = recording()
    raw[3, 4010:4020], raw[5, 7000:7400] = 1e-2, 0
    options = {"reject": {"eeg": 5e-3}, "flat": {"eeg": 1e-9}}
    ours, theirs = fit_mne_ica(raw, **options), mne.preprocessing.ICA(3, rng=0).fit(raw, **options)
    assert ours.drop_inds_ == theirs.drop_inds_ == [(4000, 4200), (7000, 7200), (7200, 7400)]
    assert ours.n_samples_ == theirs.n_samples_ and ours.reject_ == theirs.reject_


def test_only_unfiltered_data_draw_a_warning():
    raw, _ = recording(3)
    with warnings.catch_warnings(action="error"):
        fit_mne_ica(raw)
    with pytest.warns(RuntimeWarning, match="high-pass"):
        fit_mne_ica(mne.io.RawArray(raw.get_data("eeg"), mne.create_info(NAMES, RATE, "eeg")))


def test_reference_channels_are_used_only_on_request():
    raw, _ = recording(types=["mag"] * 8)
    raw.set_channel_types({"O2": "ref_meg"}, on_unit_change="ignore")
    for picks in None, "data", "meg":
        assert mne_data(raw, picks).channel_names == tuple(NAMES[:7])
    assert mne_data(raw, NAMES).shape == (N, 8)


def test_an_empty_channel_is_named_and_annotations_of_unused_channels_are_ignored():
    raw, _ = recording(7)
    raw.info["bads"] = ["F7"]
    channels = [["F7"], ["EOG"], ["C3", "F7"]]
    raw.set_annotations(mne.Annotations([10, 30, 50], 5, "BAD_x", ch_names=channels))
    assert_array_equal(np.flatnonzero(np.isnan(mne_data(raw)[:, 0])), np.r_[5000:5500])
    raw[4, :] = np.nan
    for fit in fit_mne_ica, lambda raw: InnovationICA().fit(mne_data(raw)):
        with pytest.raises(ValueError, match="'C3' is all NaN"):
            fit(raw)


@pytest.mark.parametrize("is_fit_projected", [True, False])
def test_an_estimator_cleans_a_raw_with_the_projectors_of_its_fit(is_fit_projected):
    raw, S = recording(6)
    projected = raw.set_eeg_reference(projection=True).copy().apply_proj()
    training = projected if is_fit_projected else raw
    ica = InnovationICA(random_state=0).fit(mne_data(training))
    clean = remove_mne_components(raw, ica, 0)
    assert get_blink_correlation(clean, S) < 0.05
    assert relative(clean, remove_mne_components(training, ica, 0)) < 1e-9
    with pytest.raises(ValueError, match=r"Fp1.*do not have"):
        remove_mne_components(raw.rename_channels(lambda name: f"EEG {name}"), ica, 0)
