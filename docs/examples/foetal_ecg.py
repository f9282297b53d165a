"""Find the foetus's heartbeat: python foetal_ecg.py FILE

FILE is an .npz with the electrodes as the columns of X, at 250 Hz. The public recording is
L. De Lathauwer's, in the DaISy database (ed. B. De Moor, KU Leuven).
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from skpathica import InnovationICA
from skpathica.plotting import ComponentsDisplay

RATE = 250
X = np.load(sys.argv[1])["X"]
sources = InnovationICA(random_state=0).fit_transform(X)

# A heartbeat repeats in the squared signal. Look for one between 110 and 160 a minute.
power = sources**2 - 1
periods = np.arange(60 * RATE // 160, 60 * RATE // 110)
rhythm = np.array([(power[lag:] * power[:-lag]).sum(axis=0) for lag in periods])
rhythm /= (power**2).sum(axis=0)
best, component = np.unravel_index(rhythm.argmax(), rhythm.shape)
print(f"Component {component} has beats a minute: {60 * RATE / periods[best]:.0f}")

figure, axes = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
for ax, title, signals in zip(axes, ["Electrodes", "Components"], [X, sources], strict=True):
    ComponentsDisplay(signals[: 5 * RATE], sampling_rate=RATE).plot(ax).ax_.set_title(title)
figure.savefig("foetal_ecg.png", dpi=85)
