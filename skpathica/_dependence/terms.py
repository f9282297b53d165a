"""Lifted signature terms and their detrending, for NumPy and JAX arrays alike."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from .._statistics import compute_ridge_whitener
from ..signatures._algebra import signature_levels

RIDGE = 1e-2  # of each term's variance, added before the terms are whitened


def soft_clip(x: Any) -> Any:
    """Standardise each channel (axis -2) and bound its tails. Neither affects independence."""
    xp, axes = x.__array_namespace__(), (*range(x.ndim - 2), x.ndim - 1)
    x = x - x.mean(axis=axes, keepdims=True)
    squares = x * x
    return x / xp.sqrt(squares.mean(axis=axes, keepdims=True) + squares / 4 + 1e-20)


def compute_lifted_terms(values: Any, increments: Any, depth: int) -> Any:
    """Signature terms of each channel's lifted path, as (n_channels, n_terms, n_windows).

    The path leaves the origin along a value axis, by `values` (n_channels, n_windows), and then
    follows time and `increments` (n_increments, n_channels, n_windows). By Chen's identity its
    terms are powers of the value times terms of the second part. Words that end in time are left
    out: all windows last equally long, so these are linear in the others. Shorter words come first.
    """

    def expand_exponential(x: Any) -> list:
        series = [x[:, None]]
        for k in range(2, depth + 1):
            series.append(series[-1] * (series[0] * (1 / k)))
        return series

    if len(increments) == 1:  # along one straight line, time only rescales a shorter word
        words = expand_exponential(increments[0])
    else:
        flat = increments.reshape(len(increments), -1)
        timed = jnp.stack([jnp.full_like(flat, 1 / len(increments)), flat], axis=1)
        words = [
            level[..., 1, :].reshape(-1, *values.shape).swapaxes(0, 1)
            for level in signature_levels(timed, depth)
        ]
    powers, terms = expand_exponential(values), []
    for k in range(depth):
        terms += [words[k], *(powers[j] * words[k - 1 - j] for j in range(k)), powers[k]]
    return values.__array_namespace__().concatenate(terms, axis=1)


def compute_window_terms(windows: Any, depth: int) -> Any:
    """The lifted terms of `windows` (n_times, n_channels, n_windows), after soft clipping."""
    increments = soft_clip(windows[1:] - windows[:-1]) / math.sqrt(len(windows) - 1)
    return compute_lifted_terms(soft_clip(windows[0]), increments, depth)


def get_word_lengths(n_times: int, depth: int) -> np.ndarray:
    """The length of the word of each of `compute_window_terms`."""
    lengths = np.arange(1, depth + 1)
    return lengths.repeat(lengths + 1 if n_times == 2 else 2**lengths)


def make_trend_basis(elapsed: Any) -> Any:
    """Orthonormal rows that span the cubics in `elapsed`, the time since each path's start.

    If `elapsed` is 0 throughout, they span only the constant.
    """
    xp = elapsed.__array_namespace__()
    powers = xp.stack([xp.ones_like(elapsed), elapsed, elapsed**2, elapsed**2 * elapsed])
    return compute_ridge_whitener(powers @ powers.T, RIDGE / 1000) @ powers


def remove_trend(x: Any, basis: Any) -> Any:
    """What follows the elapsed time in two channels is no dependence between them."""
    return x - (x.reshape(-1, x.shape[-1]) @ basis.T @ basis).reshape(x.shape)
