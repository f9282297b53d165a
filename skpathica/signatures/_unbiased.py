"""Unbiased signature cumulants (Bonnier and Oberhauser, 2020, section 4).

The logarithm of the expected signature is a sum of its powers. A power of the sample mean is
biased, because some of its products use one path twice. The mean over products of different
paths is not. Inclusion and exclusion gives that from sums in which groups of factors share a path.
"""

from collections.abc import Iterator
from itertools import combinations, pairwise
from math import factorial, perm, prod

import jax.numpy as jnp
from jax import Array

MAX_DEPTH = 6

type Places = tuple[int, ...]


def unbiased_logarithm(signatures: Array, n_channels: int, depth: int) -> Array:
    """The cumulants, from `signatures` of shape (n_paths, n_words)."""
    n_paths = len(signatures)
    ends = [sum(n_channels**j for j in range(k + 1)) for k in range(depth + 1)]
    levels = {k + 1: signatures[:, a:b] for k, (a, b) in enumerate(pairwise(ends))}
    sums: dict[Places, Array] = {}

    def shared_path(lengths: Places) -> Array:
        """The sum over the paths of the outer product of their own levels of these lengths."""
        if lengths not in sums:
            operands = [x for axis, k in enumerate(lengths, 1) for x in (levels[k], [0, axis])]
            total = jnp.einsum(*operands, list(range(1, len(lengths) + 1)), precision="highest")
            sums[lengths] = total / n_paths
        return sums[lengths]

    def distinct_paths(lengths: Places) -> Array:
        total, m = jnp.zeros(n_channels ** sum(lengths), signatures.dtype), len(lengths)
        for groups in _partitions(tuple(range(m))):
            weight = prod((-1) ** (len(g) - 1) * factorial(len(g) - 1) for g in groups)
            operands = [x for g in groups for x in (shared_path(tuple(lengths[i] for i in g)), g)]
            product = jnp.einsum(*operands, list(range(m)), precision="highest")
            total += weight * n_paths ** len(groups) / perm(n_paths, m) * product.ravel()
        return total

    cumulants = [
        sum((-1) ** (len(cut) - 1) / len(cut) * distinct_paths(cut) for cut in _compositions(k))
        for k in range(1, depth + 1)
    ]
    return jnp.concatenate([jnp.zeros(1, signatures.dtype), *cumulants])


def _compositions(total: int) -> Iterator[Places]:
    """Every way to cut a word of `total` letters into pieces, as their lengths."""
    for n_cuts in range(total):
        for cuts in combinations(range(1, total), n_cuts):
            yield tuple(b - a for a, b in pairwise((0, *cuts, total)))


def _partitions(places: Places) -> Iterator[list[Places]]:
    if not places:
        yield []
        return
    for groups in _partitions(places[1:]):
        yield [places[:1], *groups]
        for k, group in enumerate(groups):
            yield [*groups[:k], places[:1] + group, *groups[k + 1 :]]
