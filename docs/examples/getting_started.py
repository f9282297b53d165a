"""Separate a planar mixture, and look at the result."""

import matplotlib.pyplot as plt

from skpathica import NonlinearPathICA, plotting
from skpathica.datasets import make_mixture
from skpathica.metrics import monomial_discordance

X, S = make_mixture(50_000, mixing="leaky", random_state=1)
ica = NonlinearPathICA(random_state=0).fit(X)
sources = ica.transform(X)
print(f"Discordance {monomial_discordance(S, sources):.3f}")

figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
plotting.WarpDisplay.from_estimator(ica, X, ax=axes[0, 0])
plotting.LossCurveDisplay.from_estimator(ica, ax=axes[0, 1])
plotting.MatrixDisplay.from_concordance(S, sources, ax=axes[1, 0])
plotting.MatrixDisplay.from_dependence(sources, random_state=0, ax=axes[1, 1])
figure.savefig("getting_started.png", dpi=85)
