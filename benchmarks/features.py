"""Seconds for each feature beside a plain fit, on small, usual and ten times the usual data."""

from copy import copy

import mne
import numpy as np
from common import header, row, timed

from skpathica import InnovationICA, NonlinearPathICA, SourceCalibration, diagnose
from skpathica.datasets import make_sensor_array
from skpathica.interop import fit_mne_ica

SIZES = 3000, 30_000, 300_000


def measure(n_times):
    X, S, _ = make_sensor_array(n_times, random_state=0)
    rng = np.random.default_rng(0)
    patchy = np.where(rng.uniform(size=X.shape) < 0.1, np.nan, X)
    references = np.where((np.arange(n_times) % (n_times // 20) == 0)[:, None], S, np.nan)
    raw = mne.io.RawArray(X.T, mne.create_info(X.shape[1], 100, "eeg"), verbose=False)
    linear, ica = InnovationICA(3, random_state=0), NonlinearPathICA(3, random_state=0)
    jobs = {
        "`InnovationICA(3).fit`": lambda: linear.fit(X),
        "`diagnose`, linear": lambda: diagnose(linear, X, 0, verbose=False),
        "`fit_mne_ica`, 3 components": lambda: fit_mne_ica(raw, linear),
        '`InnovationICA("auto").fit`': lambda: InnovationICA("auto", random_state=0).fit(X),
        "`NonlinearPathICA(3).fit`": lambda: ica.fit(X),
        "`diagnose`, nonlinear": lambda: diagnose(ica, X, 0, verbose=False),
        '`NonlinearPathICA("auto").fit`': lambda: NonlinearPathICA("auto", random_state=0).fit(X),
        "`transform`": lambda: ica.transform(X),
        "`transform`, a tenth of the readings missing": lambda: ica.transform(patchy),
        "`transform`, two-sided": lambda: copy(ica).set_params(smoothing="two-sided").transform(X),
        "`estimate_std`": lambda: ica.estimate_std(X),
        "`inverse_transform`": lambda: ica.inverse_transform(S),
        "`SourceCalibration`, 20 references": lambda: SourceCalibration().fit_transform(
            S, references
        ),
    }
    return {name: timed(job)[1] for name, job in jobs.items()}


if __name__ == "__main__":
    measure(SIZES[1])  # to compile
    columns = [measure(n_times) for n_times in SIZES]
    header("24 channels", *(f"{n_times:,} rows" for n_times in SIZES))
    for name in columns[0]:
        row(name, *(f"{column[name]:.2f}" for column in columns))
