"""Equation 81 of Schell and Oberhauser, as a pure JAX function."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ._algebra import flatten, in_batches, logarithm, n_words, signature_levels, steps_of


def standard_scales(paths: Array) -> Array:
    """For each channel, the factor that makes its cumulant of (v, v) equal 1 (equation 79)."""
    return jax.lax.rsqrt((paths[:, -1] - paths[:, 0]).var(axis=0) / 2)


def plain_contrast(paths: Array, depth: int) -> Array:
    """Equation 81 for `paths` of shape (n_paths, n_times, n_channels).

    Summing over the shuffles of a word with the repeated letter `k` is the same as letting `k`
    commute, and that map commutes with the logarithm. So it is enough to know the moments of
    the last channel's increment against a signature with one channel and one level fewer.
    """
    n_paths, _, n_channels = paths.shape
    if n_channels == 1 or depth == 1:
        return jnp.zeros((), paths.dtype)

    scales = standard_scales(paths)[None, :, None]

    def summed_moments(batch: Array) -> Array:
        steps = steps_of(batch) * scales  # cheaper than on the paths, whose last axis is short
        words = flatten(signature_levels(steps[:, :-1], depth - 1))
        totals = steps[:, 1:].sum(axis=0)
        powers = jnp.stack([totals**m * (1 / math.factorial(m)) for m in range(depth + 1)])
        return jnp.einsum("wp,mkp->wmk", words, powers, precision="highest")

    batches = in_batches(paths, n_words(n_channels - 1, depth - 1))
    moments = jax.lax.map(summed_moments, batches).sum(axis=0) / n_paths
    cumulants = logarithm(moments, n_channels - 1, depth - 1)
    return jnp.sum(jnp.where(_cross_terms(n_channels, depth), cumulants, 0) ** 2)


def _cross_terms(n_channels: int, depth: int) -> np.ndarray:
    """Flag the (word, power, channel) of equation 81: the word uses only earlier channels."""
    letters = np.arange(n_channels - 1)
    largest = [np.zeros(1, dtype=int)]
    for _ in range(depth - 1):
        largest.append(np.maximum.outer(largest[-1], letters).ravel())
    length = np.repeat(np.arange(depth), [len(level) for level in largest])[:, None, None]
    power = np.arange(depth + 1)[:, None]
    earlier = np.concatenate(largest)[:, None, None] <= letters
    return earlier & (length >= 1) & (power >= 1) & (length + power <= depth)
