"""Recover a streak's position and tilt from a noisy video, without saying how many sources."""

import matplotlib.pyplot as plt
import numpy as np

from skpathica import NonlinearPathICA
from skpathica.datasets import make_video
from skpathica.metrics import concordance_matrix, monomial_discordance

SIDE = 20
X, S, _ = make_video(15_000, SIDE, noise=25, random_state=0)
ica = NonlinearPathICA(n_components="auto", random_state=0).fit(X)
sources = ica.transform(X)
print(f"{ica.n_components_} sources, with a discordance of {monomial_discordance(S, sources):.3f}")

figure, axes = plt.subplot_mosaic(
    "ccttt;01234;56789", figsize=(9, 6), layout="constrained", height_ratios=[2, 1, 1]
)
axes["c"].semilogy(ica.residual_memory_, "o-")
axes["c"].set(
    xlabel="Components", ylabel="Signal left unexplained", xticks=range(len(ica.residual_memory_))
)

# A source is recovered up to a monotone map, so compare ranks.
ranks = sources.argsort(axis=0).argsort(axis=0) / len(sources)
for k, match in enumerate(concordance_matrix(S, sources).argmax(axis=1)):
    rising = np.corrcoef(S[:, k], ranks[:, match])[0, 1] > 0
    found = ranks[:200, match] if rising else 1 - ranks[:200, match]
    axes["t"].plot(S[:200, k] + 1.1 * k, color="silver", linewidth=3, label="True" * (k == 0))
    axes["t"].plot(found + 1.1 * k, color="C0", linewidth=1, label="Recovered" * (k == 0))
axes["t"].set(xlabel="Frame", yticks=[0.5, 1.6, 2.7], yticklabels=["Row", "Column", "Tilt"])
axes["t"].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)

frames = np.r_[X[:200:40], ica.inverse_transform(sources[:200:40])]
for k, frame in enumerate(frames):
    axes[str(k)].imshow(frame.reshape(SIDE, SIDE), cmap="gray", vmin=0, vmax=255)
    axes[str(k)].set(xticks=[], yticks=[], ylabel={0: "Recorded", 5: "Decoded"}.get(k))
figure.savefig("video.png", dpi=85)
