"""Separate a generated nonlinear mixture, and draw the result: ``python -m skpathica``."""

import argparse
from importlib.util import find_spec

from sklearn.decomposition import FastICA

from . import NonlinearPathICA, diagnose
from .datasets import make_mixture
from .metrics import monomial_discordance
from .plotting import ComponentsDisplay


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m skpathica", description=__doc__)
    parser.add_argument("figure", nargs="?", default="separation.png", help="where to save it")
    path = parser.parse_args().figure
    if not find_spec("matplotlib"):
        parser.error("the figure needs matplotlib: install it, or the package's `plot` extra")
    from matplotlib.figure import Figure

    X, S = make_mixture(50_000, 3, sources="clayton", mixing="leaky", random_state=0)
    ica = NonlinearPathICA(random_state=0, verbose=1)
    estimate = ica.fit_transform(X)
    linear = FastICA(random_state=0).fit_transform(X)
    print("Discordance from the true sources (0 is perfect)")
    print(f"  NonlinearPathICA  {monomial_discordance(S, estimate):.3f}")
    print(f"  FastICA           {monomial_discordance(S, linear):.3f}")
    print(f"\nThe diagnosis, without the true sources\n{diagnose(ica, X, random_state=0)}\n")

    # Order and sign are arbitrary, so match them to the sources for the eye.
    agreement = S.T @ estimate
    match = abs(agreement).argmax(axis=1)
    matched = estimate[:, match] * (2 * (agreement[range(3), match] > 0) - 1)
    figure = Figure(figsize=(8, 6), layout="constrained")
    panels = {"Sources": S, "Mixture": X, "Estimate": matched}
    for ax, (title, signals) in zip(figure.subplots(3, sharex=True), panels.items(), strict=True):
        ComponentsDisplay(signals[:300]).plot(ax).ax_.set_title(title, loc="left")
        ax.label_outer()
    figure.savefig(path, dpi=100)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
