"""`signature` and its gradient against pysiglib's, and the contrast against the same two."""

import jax
import numpy as np
import pysiglib
from common import header, row, timed
from scipy.stats import gmean

from skpathica.signatures import signature, signature_contrast

SHAPES = [(2000, 100, 3, 4), (64, 1000, 5, 4), (1, 200_000, 4, 4), (500, 50, 10, 3)]
SHAPES += [(8000, 20, 2, 4), (200, 300, 4, 5), (4, 20_000, 6, 3), (1500, 40, 5, 3)]  # not tuned to
CONTRAST_SHAPES = [(5000, 50, 2, 6), (25000, 10, 4, 5), (5000, 10, 3, 7), (2048, 16, 8, 3)]


def seconds(function, x):
    """The median of nine calls, after the one that compiles."""
    return np.median([timed(lambda: jax.block_until_ready(function(x)))[1] for _ in range(10)][1:])


def walks(shape, dtype):
    return (
        np.random.default_rng(0).standard_normal(shape).cumsum(axis=1) / shape[1] ** 0.5
    ).astype(dtype)


def their_gradient(x, depth):
    terms = pysiglib.sig(x, depth, n_jobs=-1)
    return pysiglib.sig_backprop(x, terms, np.ones_like(terms), depth, n_jobs=-1)


def values(shape, depth):
    x = walks(shape, np.float64)
    return seconds(lambda x: pysiglib.sig(x, depth, n_jobs=-1), x), seconds(
        lambda x: signature(x, depth), x
    )


def gradients(shape, depth, function=lambda x, depth: (signature(x, depth) ** 2).sum()):
    x, ours = walks(shape, np.float32), jax.jit(jax.value_and_grad(lambda x: function(x, depth)))
    return seconds(lambda x: their_gradient(x, depth), x), seconds(ours, jax.device_put(x))


def contrasts(shape, depth):
    return gradients(shape, depth, signature_contrast)


if __name__ == "__main__":
    for title, measure, shapes in [
        ("Signature, float64", values, SHAPES),
        ("With its gradient, float32", gradients, SHAPES),
        ("Contrast with its gradient, float32", contrasts, CONTRAST_SHAPES),
    ]:
        header(title, "pysiglib (ms)", "Ours (ms)", "Speed-up")
        ratios = []
        for *shape, depth in shapes:
            theirs, ours = measure(shape, depth)
            ratios.append(theirs / ours)
            row(
                str((*shape, depth)),
                f"{1e3 * theirs:.1f}",
                f"{1e3 * ours:.1f}",
                f"{ratios[-1]:.2f}",
            )
        print(f"\nGeometric mean: {gmean(ratios):.2f}")
