"""Recover three sources that drive each other from curved sensors, and draw their graph."""

import matplotlib.pyplot as plt

from skpathica import NonlinearPathICA, plotting
from skpathica.datasets import make_coupled_sources, make_mixture
from skpathica.metrics import mean_correlation

S, graph = make_coupled_sources(20_000, 3, density=0.5, random_state=0)
X, S = make_mixture(sources=S, mixing="leaky", random_state=0)
ica = NonlinearPathICA(dynamics="coupled", random_state=0).fit(X)
sources = ica.transform(X)
print(f"Mean correlation with the true sources {mean_correlation(S, sources):.3f}")

figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for ax, signals, title in zip(axes, (X, sources), ("Sensors", "Sources"), strict=False):
    ax.plot(signals[:150] / signals.std(axis=0) - [0, 6, 12])
    ax.set(title=title, xlabel="Sample", yticks=[0, -6, -12], yticklabels=range(3))
plotting.CouplingDisplay.from_estimator(ica, ax=axes[2])
figure.savefig("coupled_sources.png", dpi=85)
