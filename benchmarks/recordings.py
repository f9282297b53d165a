"""Real recordings: faces, audio, a foetal ECG and an EEG. Pass the files that you have."""

import argparse

import numpy as np
from common import header, row
from picard import Picard
from sklearn.decomposition import FastICA

from skpathica import InnovationICA, NonlinearPathICA
from skpathica.metrics import amari_distance

LINEAR = FastICA, Picard, InnovationICA


def mixed(S, rng):
    mixing = rng.standard_normal((S.shape[1], S.shape[1]))
    return S @ mixing.T, mixing * S.std(axis=0)


def faces(path):
    images = np.load(path)
    rng, pixels = np.random.default_rng(0), images.reshape(len(images), -1).astype(float)
    draws = [mixed(rng.choice(pixels, 4, replace=False).T, rng) for _ in range(20)]
    header("Four faces, 20 draws", "Median Amari distance")
    recipe = InnovationICA(order=1, predictor="var", random_state=0)
    for ica in *(method(random_state=0) for method in LINEAR), recipe:
        error = np.median([amari_distance(ica.fit(X).components_, mixing) for X, mixing in draws])
        row(
            "The paper's AR(1) innovations" if ica is recipe else type(ica).__name__, f"{error:.4f}"
        )


def audio(path):
    X, mixing = mixed(np.load(path)["S"].astype(float), np.random.default_rng(0))
    header("Audio", "Amari distance")
    for method in LINEAR:
        fits = (method(random_state=seed).fit(X) for seed in range(3))
        error = np.median([amari_distance(ica.components_, mixing) for ica in fits])
        row(method.__name__, f"{error:.4f}")


def foetal_rhythm(source):
    """Autocorrelation of the smoothed square at 125 to 143 beats a minute, for 250 Hz."""
    power = np.convolve(source**2, np.ones(5), "same")
    power -= power.mean()
    return max(power[lag:] @ power[:-lag] for lag in range(105, 121)) / (power @ power)


def ecg(path):
    X = np.load(path)["X"]
    header("Foetal ECG", "Foetal rhythm")
    for method in *LINEAR, NonlinearPathICA:
        row(method.__name__, max(map(foetal_rhythm, method(random_state=0).fit_transform(X).T)))


def eeg(path):
    file = np.load(path)
    X, names = file["X"] * file["uV_per_unit"], list(file["names"])
    front = X[:, 0] - np.median(X[:, 0])
    blinks, back = abs(front) > 150, names.index("Oz")
    header("EEG", "Blink left at FPz", "Correlation at Oz")
    for method in *LINEAR, NonlinearPathICA:
        ica = method(random_state=0).fit(X)
        sources = ica.transform(X)
        sources[:, abs(front @ sources / sources.std(axis=0)).argmax()] = 0
        clean = ica.inverse_transform(sources)
        left = abs(clean[blinks, 0] - np.median(clean[:, 0])).mean() / abs(front[blinks]).mean()
        row(method.__name__, f"{left:.1%}", np.corrcoef(clean[:, back], X[:, back])[0, 1])


if __name__ == "__main__":
    jobs = {
        faces: ".npy of (n_images, height, width)",
        audio: ".npz with separate clips as the columns of S",
        ecg: ".npz with X at 250 Hz",
        eeg: ".npz with X (FPz first), names and uV_per_unit",
    }
    parser = argparse.ArgumentParser(description=__doc__)
    for job, layout in jobs.items():
        parser.add_argument(f"--{job.__name__}", metavar="FILE", help=layout)
    args = vars(parser.parse_args())
    for job in jobs:
        if args[job.__name__]:
            job(args[job.__name__])
