"""The lifted contrast of one batch of windows, as a differentiable JAX function."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._statistics import compute_ridge_whitener, map_matrices
from .terms import RIDGE, compute_window_terms, get_word_lengths, make_trend_basis, remove_trend


def compute_batch_contrast(
    windows: Array, elapsed: Array, depth: Any, padded_depth: int | None = None
) -> Array:
    """Squared joint cumulants between the channels' lifted signatures, weighted by their noise.

    `windows` is (n_times, n_channels, n_windows), and `elapsed` holds each window's time in its
    recording, from -1 to 1. The result estimates the sum of squared canonical correlations
    between two channels' terms, summed over the pairs and divided by ``(n_channels - 1) / 2``.

    With `padded_depth`, `depth` may be traced: the terms beyond it are computed, and set to zero.
    """
    n_windows = windows.shape[2] // 2 * 2
    terms = compute_window_terms(windows[..., :n_windows], padded_depth or depth)
    terms *= get_word_lengths(len(windows), padded_depth or depth)[None, :, None] <= depth
    # The contrast is of degree 4 in the terms, so its gradient gives its value too.
    gradient = _compute_gradient(jax.lax.stop_gradient(terms), jnp.asarray(elapsed[:n_windows]))
    total = jnp.vdot(gradient, terms)
    return total - 3 / 4 * jax.lax.stop_gradient(total)


def _compute_gradient(terms: Array, elapsed: Array) -> Array:
    """That of the contrast in its terms, at fixed weights. `grad` would need twice the products."""
    n_channels, n_terms, n_windows = terms.shape
    terms = remove_trend(terms, trend := make_trend_basis(elapsed))
    roots = map_matrices(partial(compute_ridge_whitener, ridge=RIDGE), terms @ terms.mT / n_windows)
    # A square estimated as the product of two halves has almost no bias.
    first, second = jnp.split((roots @ terms).reshape(-1, n_windows), 2, axis=1)
    channels = np.repeat(np.arange(n_channels), n_terms)
    weights = (channels[:, None] != channels) * (8 / n_windows**2 / max(2, n_channels - 1))
    halves = [(weights * (b @ b.T)) @ a for a, b in [(first, second), (second, first)]]
    return remove_trend(roots.mT @ jnp.concatenate(halves, axis=1).reshape(terms.shape), trend)
