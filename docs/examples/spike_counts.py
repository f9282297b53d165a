"""Recover an animal's position, with error bands, from sparse spike counts."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.isotonic import IsotonicRegression

from skpathica import NonlinearPathICA
from skpathica.datasets import make_place_cells
from skpathica.metrics import concordance_matrix, monomial_discordance

counts, position, _ = make_place_cells(12_000, 80, peak=0.7, random_state=0)
ica = NonlinearPathICA(2, smoothing="two-sided", random_state=0).fit(counts)
sources, std = ica.transform(counts), ica.estimate_std(counts)
print(f"Discordance {monomial_discordance(position, sources):.3f}")

figure, axes = plt.subplots(3, figsize=(9, 5.5), sharex=True, layout="constrained")
axes[0].plot(*counts[:300].nonzero(), "k|", markersize=2)
axes[0].set(ylabel="Neuron", title=f"{counts.mean():.2f} spikes in a bin")
for k, match in enumerate(concordance_matrix(position, sources).argmax(axis=0)):
    # The true coordinate, through the monotone map that separation leaves open.
    truth = IsotonicRegression(increasing="auto").fit_transform(position[:, match], sources[:, k])
    ax, estimate, margin = axes[1 + k], sources[:300, k], 1.645 * std[:300, k]
    ax.fill_between(
        np.arange(300), estimate - margin, estimate + margin, alpha=0.3, label="90% band"
    )
    ax.plot(estimate, label="Estimate")
    ax.plot(truth[:300], "k:", label="True position")
    ax.set(ylabel=f"Source {k}", xlim=(0, 300))
axes[2].set(xlabel="Bin")
figure.legend(*axes[2].get_legend_handles_labels(), loc="outside lower center", ncols=3)
figure.savefig("spike_counts.png", dpi=85)
