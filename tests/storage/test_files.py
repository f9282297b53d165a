import dataclasses
import io
import json
import os
import pickle
import stat
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from skpathica import InnovationICA, NonlinearPathICA, SourceCalibration, load, save
from skpathica._demixers.base import DEMIXERS
from skpathica._objectives.base import OBJECTIVES
from skpathica._preprocessing.factors import Factors
from skpathica._storage import archive, schema

RELEASED = Path(__file__).parent / "models"


def read_document(path):
    with path.open("rb") as file, archive.read(file) as document:
        return dict(document)


@pytest.mark.parametrize("seeded", [np.random.RandomState, np.random.default_rng])
def test_round_trip(quick, mixture, tmp_path, seeded):
    X = pd.DataFrame(mixture[0], columns=list("abc"))
    quick.set_params(random_state=seeded(0)).set_output(transform="pandas").fit(X)
    save(quick, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert vars(loaded).keys() == vars(quick).keys()
    for name in vars(quick).keys() - {"random_state", "model_"}:
        assert_equal(getattr(loaded, name), getattr(quick, name))
    assert_equal(vars(loaded.model_), vars(quick.model_))
    assert loaded.transform(X).equals(quick.transform(X))
    assert loaded.fit_transform(X).equals(quick.fit_transform(X))


def test_a_file_holds_every_constant_of_its_model(fitted, mixture, tmp_path):
    X, path = mixture[0][:500], tmp_path / "model"
    save(fitted, path)
    document = read_document(path)
    for part in {*DEMIXERS.values(), *OBJECTIVES.values()}:
        if part.stored_name:
            options = {"depth", "window"} if part.name == "likelihood" else set()
            constants = {field.name for field in dataclasses.fields(part)} - options
            assert set(part.stored_fields.values()) == constants
    assert {field for field, _ in schema.FACTORS.values()} | {"clusters"} == set(Factors._fields)
    for name in "flow.spline_reach", "sources.degrees_of_freedom":
        archive.write(path, document | {name: 3})
        assert abs(load(path).score(X) - fitted.score(X)) > 0.001


@pytest.mark.parametrize("name", ["linear-1", "nonlinear-1"])
def test_released_models_open_with_the_same_output(name):
    """Never regenerate these files. A new format adds files beside them."""
    model, expected = load(RELEASED / f"{name}.npz"), np.load(RELEASED / "outputs-1.npz")
    X = expected["X"]
    assert_allclose(model.transform(X), expected[name], atol=1e-9)
    assert_allclose(model.inverse_transform(expected[name]), X, atol=1e-7)
    if isinstance(model, InnovationICA):
        assert_allclose(model.innovations(X), expected["innovations"], atol=1e-9)
    else:
        assert model.score(X) == pytest.approx(expected["score"], abs=1e-3)


@pytest.mark.parametrize("name", ["linear-reduced-1", "nonlinear-reduced-1", "no-layers-reduced-1"])
def test_released_models_with_six_sources_in_eight_named_channels(name):
    model, expected = load(RELEASED / f"{name}.npz"), np.load(RELEASED / "outputs-reduced-1.npz")
    X = pd.DataFrame(expected["X"], columns=[f"sensor{k}" for k in range(8)])
    Y = expected[f"{name}.transform"]
    assert list(model.feature_names_in_) == list(X)
    assert_allclose(model.transform(X), Y, atol=1e-9)
    assert_allclose(model.inverse_transform(1.5 * Y), expected[f"{name}.inverse_transform"], 1e-7)
    if isinstance(model, InnovationICA):
        assert_allclose(model.innovations(X), expected[f"{name}.innovations"], atol=1e-9)
    else:
        assert model.score(X) == pytest.approx(expected[f"{name}.score"], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "version", "output_file"),
    [(name, 2, "outputs-2.npz") for name in ("linear", "flow", "autoencoder", "critic")]
    + [(name, 3, "outputs-3.npz") for name in ("linear", "flow", "perceptron")]
    + [(name, 3, "outputs-noisy-3.npz") for name in ("autoencoder", "critic")]
    + [(name, 4, "outputs-4.npz") for name in ("linear", "flow", "stages", "perceptron")]
    + [
        (name, 5, "outputs-5.npz")
        for name in ("linear", "flow", "autoencoder", "coupled", "coupled-mlp")
    ],
)
@pytest.mark.filterwarnings("ignore:The inverse did not converge at 1 of 40")
def test_released_models_of_later_formats(name, version, output_file):
    model, stored = load(RELEASED / f"{name}-{version}.npz"), np.load(RELEASED / output_file)
    expected = {key.split(".")[1]: stored[key] for key in stored if key.startswith(f"{name}.")}
    names = getattr(model, "feature_names_in_", None)
    gappy, whole = (pd.DataFrame(expected[key], columns=names) for key in ("X", "whole"))
    assert_allclose(model.transform(gappy), expected["transform"], atol=1e-4)
    assert_allclose(
        model.inverse_transform(expected["sources"]), expected["inverse_transform"], 1e-7
    )
    assert_equal(model.explained_variance_ratio_, expected.get("shares"))
    if version > 2:
        assert_array_equal(model.patterns_, expected["patterns"])
    if "innovations" in expected:
        assert_allclose(model.innovations(whole), expected["innovations"], atol=1e-9)
    else:
        with pytest.raises(ValueError, match="has no predictor"):
            model.innovations(whole)
    if name != "linear":
        assert model.score(whole) == pytest.approx(expected["score"], abs=1e-3)
        assert_equal(model.coupling_, expected.get("coupling"))


@pytest.mark.parametrize("name", ["counts", "sensors"])
@pytest.mark.parametrize("smoothing", [None, "causal", "two-sided"])
def test_released_models_with_a_noise_model(name, smoothing):
    model, stored = load(RELEASED / f"{name}-6.npz"), np.load(RELEASED / "outputs-6.npz")
    X, (sources, std) = stored[f"{name}.X"], stored[f"{name}.{smoothing}"]
    assert_allclose(model.set_params(smoothing=smoothing).transform(X), sources, atol=1e-4)
    assert_allclose(model.estimate_std(X), std, rtol=1e-3)
    decoded = model.inverse_transform(stored[f"{name}.two-sided"][0])
    assert_allclose(decoded, stored[f"{name}.inverse_transform"], rtol=1e-6, atol=1e-9)


def test_an_earlier_model_says_that_it_cannot_smooth():
    model, X = load(RELEASED / "flow-5.npz"), np.load(RELEASED / "outputs-5.npz")["flow.whole"]
    frame = pd.DataFrame(X, columns=getattr(model, "feature_names_in_", None))
    with pytest.raises(ValueError, match="has no noise model"):
        model.set_params(smoothing="causal").transform(frame)


@pytest.mark.usefixtures("short_training")
def test_a_released_model_can_be_trained_further():
    model, X = load(RELEASED / "nonlinear-1.npz"), np.load(RELEASED / "outputs-1.npz")["X"]
    flow, before = model.model_.stages[0].demixer, model.score(X)
    model.set_params(warm_start=True, hidden_layer_sizes="auto", max_iter=10).fit(X)
    assert model.model_.stages[0].demixer == flow and model.score(X) > before
    assert model.n_iter_ == 10


def test_own_code_is_refused_and_the_old_file_stays(mixture, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with pytest.raises(TypeError, match="pickle"):
        save(InnovationICA(predictor=Ridge()).fit(mixture[0]), path)
    with pytest.raises(NotFittedError):
        save(NonlinearPathICA(), path)
    assert path.read_bytes() == b"old"


def test_a_failed_write_leaves_the_old_file(fitted, tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"part")
        raise OSError("no space")

    path = tmp_path / "model"
    save(fitted, path)
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="no space"):
        save(fitted, path)
    assert list(tmp_path.iterdir()) == [path]
    assert_array_equal(load(path).loss_curve_, fitted.loss_curve_)


def test_saving_again_keeps_the_permissions(fitted, tmp_path):
    path = tmp_path / "model"
    path.touch(0o600)
    before = path.stat().st_mode
    save(fitted, path)
    assert path.stat().st_mode == before


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a directory")
def test_the_file_and_then_its_directory_reach_the_disk(fitted, tmp_path, monkeypatch):
    path, synced = tmp_path / "model", []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists()))
    )
    save(fitted, path)
    assert synced == [(False, False), (True, True)]


def test_a_missing_directory_is_named(fitted, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent does not exist"):
        save(fitted, tmp_path / "absent" / "model")


@pytest.mark.parametrize("checksum", ["stale", "right"])
@pytest.mark.parametrize(
    ("good", "bad"),
    [(b"'shape': (", b"'shape':(("), (b"{'descr'", b"\"'descr'"), (b"(3, 3)", b"(2, 3)")],
)
def test_a_damaged_array_header(fitted, tmp_path, checksum, good, bad):
    path = tmp_path / "model"
    save(fitted, path)
    if checksum == "stale":
        path.write_bytes(path.read_bytes().replace(good, bad))
    else:
        with (
            zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old,
            zipfile.ZipFile(path, "w") as new,
        ):
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(good, bad))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_damaged_foreign_and_newer_files(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    good, path = (RELEASED / "nonlinear-1.npz").read_bytes(), tmp_path / "model.npz"
    np.savez(path, description=np.array([Marker()]))
    middle = len(good) // 2
    for content in (
        path.read_bytes(),
        pickle.dumps(Marker()),
        b"",
        good[:middle],
        good[:middle] + bytes(400) + good[middle + 400 :],
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a skpathica model file, or it is damaged"):
            load(path)
    assert not (tmp_path / "ran").exists()
    np.savez(path, description=json.dumps({"format": "skpathica", "version": 99}))
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        load(path)


def test_a_calibration_round_trips(tmp_path):
    sources = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=list("abc"))
    references = pd.DataFrame({"molar": np.exp(sources["c"]), "volts": -(sources["a"] ** 3)})[::25]
    calibration = SourceCalibration().set_output(transform="pandas").fit(sources, references)
    save(calibration, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_equal(vars(loaded), vars(calibration))
    assert loaded.transform(9 * sources).equals(calibration.transform(9 * sources))


def test_a_released_calibration():
    stored, calibration = np.load(RELEASED / "outputs-4.npz"), load(RELEASED / "calibration-4.npz")
    assert_allclose(calibration.transform(stored["calibration.X"]), stored["calibration.transform"])
    assert_array_equal(calibration.held_out_error_, stored["calibration.held_out_error"])


def test_a_large_unused_member_is_never_read(fitted, tmp_path):
    for compression in zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED:
        save(fitted, path := tmp_path / "model")
        with zipfile.ZipFile(path, "a", compression) as file, file.open("extra.npy", "w") as member:
            np.save(member, np.zeros(2**22))
        tracemalloc.start()
        if compression == zipfile.ZIP_STORED:
            assert load(path).n_iter_ == fitted.n_iter_
        else:
            with pytest.raises(ValueError, match="would expand"):
                load(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**22


@pytest.mark.parametrize(
    "name",
    ["linear-4", "stages-4", "perceptron-4", "calibration-4", "autoencoder-5", "coupled-mlp-5"],
)
def test_any_array_with_nan_or_a_wrong_shape_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    document, path = read_document(RELEASED / f"{name}.npz"), tmp_path / "model"
    for key, array in document.items():
        if isinstance(array, np.ndarray) and not key.startswith(("report.", "selection.", "sent")):
            for damaged in array * np.nan, np.concatenate([array, array], axis=-1):
                archive.write(path, document | {key: damaged})
                with pytest.raises(ValueError, match=r"not finite|shape"):
                    load(path)
