"""Remove eye blinks from an EEG in MNE-Python: python eye_blinks.py FILE

FILE is a recording that MNE reads, with a forehead electrode first. The public one is EEGLAB's
sample data (Delorme and Makeig, 2004).
"""

import sys

import matplotlib.pyplot as plt
import mne
import numpy as np

from skpathica.interop import fit_mne_ica

mne.set_log_level("warning")
raw = mne.io.read_raw(sys.argv[1], preload=True)
forehead = raw.ch_names[0]
ica = fit_mne_ica(raw)
_, scores = ica.find_bads_eog(raw, ch_name=forehead)
ica.exclude = [abs(scores).argmax()]
clean = ica.apply(raw.copy())

before, after = (x - np.median(x) for r in (raw, clean) for x in 1e6 * r.get_data(forehead))
peak = abs(before).argmax()
print(f"Share of the largest blink that is left: {abs(after[peak] / before[peak]):.2f}")

shown = abs(raw.times - raw.times[peak]) < 5
figure, ax = plt.subplots(figsize=(9, 3), layout="constrained")
ax.plot(raw.times[shown], np.c_[before, after][shown], linewidth=0.8, label=["Recorded", "Cleaned"])
ax.set(xlabel="Time (s)", ylabel=f"{forehead} (µV)")
ax.legend()
figure.savefig("eye_blinks.png", dpi=85)
