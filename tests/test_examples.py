"""Run the scripts in docs/examples, on simulated recordings and, if they are here, real ones."""

import runpy
import sys
from pathlib import Path

import mne
import numpy as np
import pytest
from scipy import signal

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def printed_number(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert Path(f"{name}.png").stat().st_size > 10_000
        return float(capsys.readouterr().out.split()[-1])

    return printed_number


def simulate(*pulses):
    """Write a mixture of noise and pulse trains, each given by its period, width and height."""
    rng = np.random.default_rng(0)
    S = signal.lfilter([1], [1, -0.5], rng.laplace(size=(5000, 4)), axis=0)
    for source, (period, width, height) in zip(S.T, pulses, strict=False):
        source += height * np.exp(-(((np.arange(5000) % period - period / 2) / width) ** 2))
    np.savez("simulated.npz", X=S @ (np.eye(4) + 0.3 * rng.uniform(size=(4, 4))))
    return "simulated.npz"


def as_raw(path):
    with np.load(path) as file:
        raw = mne.io.RawArray(1e-6 * file["X"].T, mne.create_info(file["X"].shape[1], 128, "eeg"))
    raw.save("eeg_raw.fif")
    return "eeg_raw.fif"


@pytest.mark.slow
def test_getting_started(run):
    assert run("getting_started") < 0.04


@pytest.mark.slow
def test_coupled_sources(run):
    assert run("coupled_sources") > 0.99


@pytest.mark.slow
def test_spike_counts(run):
    assert run("spike_counts") < 0.17


@pytest.mark.slow
def test_video(run):
    assert run("video") < 0.05


def test_simulated_recordings(run):
    assert run("foetal_ecg", simulate((185, 4, 60), (112, 2, 15))) == 134
    assert run("eye_blinks", as_raw(simulate((600, 15, 80)))) < 0.1


@pytest.mark.slow
def test_real_recordings(run, recordings):
    assert run("foetal_ecg", recordings / "foetal_ecg.npz") == pytest.approx(134, abs=2)
    assert run("eye_blinks", as_raw(recordings / "eeg_eeglab.npz")) < 0.15
