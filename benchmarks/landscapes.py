"""Figure 3 of Schell and Oberhauser: contrast and discordance over each family of inverses."""

import jax
import matplotlib.pyplot as plt
import numpy as np
from common import PICTURES, header, row

from skpathica import datasets as ds
from skpathica._dependence.batch_contrast import compute_batch_contrast
from skpathica.metrics import monomial_discordance
from skpathica.signatures import signature_contrast

GRID = 21
lifted = jax.jit(compute_batch_contrast, static_argnums=2)


def landscape(name):
    """The axes, and the plain contrast, the lifted one and the discordance at each grid point."""
    family, planar = ds.inverse_family(name), name != "f4"
    n_times, depth, window = (10_000, 6, 100) if planar else (50_000, 7, 10)
    rates = np.array([250, 120] if planar else [250, 120, 200]) / n_times
    sources = ds.ornstein_uhlenbeck(n_times, rates, random_state=0)
    X, S = ds.make_mixture(sources=sources, mixing=name)
    axes = [np.linspace(*bounds, GRID) for bounds in family.bounds]
    values = np.full((3, GRID, GRID), np.nan)
    for i, j in np.ndindex(GRID, GRID):
        with np.errstate(all="ignore"):
            Y = family.function((axes[0][i], axes[1][j]), X)
        if not (np.isfinite(Y).all() and (Y.std(axis=0) > 1e-9 * abs(Y).mean()).all()):
            continue
        Y = (Y - np.median(Y, axis=0)) / Y.std(axis=0)
        windows = Y.reshape(-1, window, Y.shape[1])
        if name in ("f3", "f4"):
            # The authors remove outliers first for these two.
            sizes = abs(windows).max(axis=(1, 2))
            windows = windows[sizes.argsort()[: int(0.95 * len(sizes))]]
        # The lifted contrast multiplies two halves, which must both cover the whole recording.
        pairs = Y.reshape(-1, 2, Y.shape[1])
        pairs = np.r_[pairs[::2], pairs[1::2]].transpose(1, 2, 0)
        stride = n_times // 5000
        values[:, i, j] = (
            signature_contrast(windows, depth),
            lifted(pairs, np.zeros(pairs.shape[-1]), 3),
            monomial_discordance(S[::stride], Y[::stride]),
        )
    return axes, values, family.truth


if __name__ == "__main__":
    figure, panels = plt.subplots(3, 4, figsize=(11, 7), layout="constrained")
    header(
        "Mixing", "Least discordance", "At the least plain contrast", "At the least lifted contrast"
    )
    for name, column in zip(["f1", "f2", "f3", "f4"], panels.T, strict=True):
        axes, values, truth = landscape(name)
        best = [np.unravel_index(np.nanargmin(v), v.shape) for v in values]
        row(name, *(values[2][best[k]] for k in (2, 0, 1)))
        titles = "log10 plain contrast", "log10 lifted contrast", "discordance"
        shown = *np.log10(np.maximum(values[:2], 1e-4)), values[2]
        for ax, title, image, (i, j) in zip(column, titles, shown, best, strict=True):
            figure.colorbar(ax.pcolormesh(*axes, image.T), ax=ax)
            ax.plot(*truth, "wo", fillstyle="none", clip_on=False)
            ax.plot(axes[0][i], axes[1][j], "rx")
            ax.set_title(f"{name}: {title}", size=9)
    figure.supxlabel(
        "p across, q up. Circle: the true inverse. Cross: the panel's minimum.", size=10
    )
    plt.savefig(PICTURES / "landscapes.png", dpi=80)
