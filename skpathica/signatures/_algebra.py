"""Truncated signatures and logarithms, as pure JAX functions with the batch on the last axis.

A signature is a list of levels 1 to `depth`; level `k` has `k` axes of length `n_channels`,
then the batch.
"""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

type Levels = list[Array]

CACHE_BYTES = 2**17


def n_words(n_channels: int, depth: int) -> int:
    """How many words have at most `depth` letters, the empty one included."""
    return sum(n_channels**k for k in range(depth + 1))


def _times(a: Array, b: Array) -> Array:
    """``a * b`` where `b` may have fewer axes, whatever JAX's rule on rank promotion."""
    return a * jax.lax.broadcast_to_rank(b, a.ndim)


def _horner(levels: Levels, step: Array, k: int) -> list[Array]:
    """The partial sums of Horner's scheme. The last is level `k` after a straight step."""
    sums = [levels[0] + step * (1 / k)]
    for j in range(1, k):
        sums.append(levels[j] + _times(sums[-1][..., None, :], step * (1 / (k - j))))
    return sums


def _extend(levels: Levels, step: Array) -> Levels:
    return [_horner(levels, step, k)[-1] for k in range(1, len(levels) + 1)]


def _line(step: Array, depth: int) -> Levels:
    levels = [step]
    for k in range(2, depth + 1):
        levels.append(_times(levels[-1][..., None, :], step * (1 / k)))
    return levels


def concatenated(terms: Array, n_channels: int, depth: int) -> Array:
    """Join the pieces of paths, from signatures (n_pieces, n_words, batch) to (n_words, batch)."""
    rows = jnp.split(terms, [n_words(n_channels, k) for k in range(depth)], axis=1)[1:]
    pieces = [x.reshape(len(x), *[n_channels] * k, -1) for k, x in enumerate(rows, 1)]
    start = [jnp.zeros_like(level[0]) for level in pieces]
    return flatten(jax.lax.scan(lambda a, b: (_concatenate(a, b), None), start, pieces)[0])


def _concatenate(a: Levels, b: Levels) -> Levels:
    """The signature of one path followed by another (Chen's identity)."""

    def outer(left: Array, right: Array) -> Array:
        return _times(
            jnp.expand_dims(left, range(left.ndim - 1, left.ndim + right.ndim - 2)), right
        )

    return [sum((outer(a[j], b[k - 1 - j]) for j in range(k)), a[k] + b[k]) for k in range(len(a))]


def signature_levels(steps: Array, depth: int) -> Levels:
    """The signature of piecewise linear paths, from `steps` (n_steps, n_channels, batch)."""
    if steps.shape[1] == 1 or depth == 1 or len(steps) <= 1:
        return _line(steps.sum(axis=0), depth)
    return _scanned_levels(steps, depth)


def _scan_steps(function: Callable, carry: Any, steps: Array, reverse: bool = False) -> Any:
    """`lax.scan` that fetches each step a turn early. XLA does not vectorise a loop with the
    slicing fused into it, which costs a factor of five on the CPU."""

    def turn(state: tuple[Any, Array], upcoming: Array) -> tuple[tuple[Any, Array], Any]:
        carry, output = function(*state)
        return (carry, upcoming), output

    first, rest = steps[-1 if reverse else 0], jnp.roll(steps, 1 if reverse else -1, axis=0)
    (carry, _), outputs = jax.lax.scan(turn, (carry, first), rest, reverse=reverse)
    return carry, outputs


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _scanned_levels(steps: Array, depth: int) -> Levels:
    start = _line(jnp.zeros_like(steps[0]), depth)
    return _scan_steps(lambda levels, step: (_extend(levels, step), None), start, steps)[0]


def _forward(steps: Array, depth: int) -> tuple[Levels, tuple[Array, Levels]]:
    levels = _scanned_levels(steps, depth)
    # The top level enters no product, so the reverse pass never needs it.
    return levels, (steps, levels[:-1])


def _backward(depth: int, saved: tuple[Array, Levels], cotangent: Levels) -> tuple[Array]:
    """Walk the path backwards, undoing each step, so that no signature per step is stored."""
    top = cotangent[-1]

    def undo(carry: tuple[Levels, Levels], step: Array) -> tuple[tuple[Levels, Levels], Array]:
        levels, after = _extend(carry[0], -step), [*carry[1], top]
        before = after[:-1]
        to_step = [jnp.zeros_like(level) for level in after]
        for k in range(1, depth + 1):
            sums, pulled = _horner([*levels, top], step, k), after[k - 1]
            for j in range(k - 1, 0, -1):
                to_step[j] += pulled * (sums[j - 1] * (1 / (k - j)))[..., None, :]
                pulled = sum_short_axis(_times(pulled, step), axis=-2) * (1 / (k - j))
                before[j - 1] += pulled
            to_step[0] += pulled * (1 / k)
        for j in range(depth - 1, 0, -1):
            to_step[j - 1] += sum_short_axis(to_step[j], axis=0)
        return (levels, before), to_step[0]

    steps, levels = saved
    return (_scan_steps(undo, (levels, cotangent[:-1]), steps, reverse=True)[1],)


_scanned_levels.defvjp(_forward, _backward)


def sum_short_axis(x: Array, axis: int) -> Array:
    """Sum over a short axis as plain additions, which fuse where a reduction does not."""
    return reduce(jnp.add, jnp.unstack(x, axis=axis)) if x.shape[axis] <= 16 else x.sum(axis=axis)


def flatten(levels: Levels) -> Array:
    """Stack the levels under the empty word's 1: shortest words first, then alphabetically."""
    rows = [level.reshape(-1, level.shape[-1]) for level in levels]
    return jnp.concatenate([jnp.ones_like(rows[0][:1]), *rows])


def in_batches(paths: Array, n_terms: int) -> Array:
    """Split the first axis into batches whose signatures fit the cache, padded with zeros."""
    most = int(np.clip(2 ** round(np.log2(CACHE_BYTES / n_terms / paths.dtype.itemsize)), 32, 256))
    n_batches = -(-len(paths) // most)
    size = -(-len(paths) // n_batches)
    size += -size % 16 if n_batches > 1 else 0
    padded = jnp.pad(paths, ((0, n_batches * size - len(paths)), (0, 0), (0, 0)))
    return padded.reshape(n_batches, size, *paths.shape[1:])


def steps_of(paths: Array) -> Array:
    """(n_steps, n_channels, n_paths), from paths of shape (n_paths, n_times, n_channels)."""
    # Turning a matrix is far quicker than turning three axes.
    points = jax.lax.optimization_barrier(paths.reshape(len(paths), -1).T)
    return jnp.diff(points.reshape(*paths.shape[1:], -1), axis=0)


@lru_cache(maxsize=16)
def _factorisations(n_channels: int, depth: int, n_powers: int) -> tuple[np.ndarray, ...]:
    """Index every way to write `word * z**power` as a product, where `z` commutes."""
    offsets = np.cumsum([0, *(n_channels**k for k in range(depth + 1))])
    # With `z`, words are one letter shorter than the terms, which `n_powers - 1` then bounds.
    longest = max(depth, n_powers - 1)
    tables = []
    for length in range(depth + 1):
        word = np.arange(n_channels**length)
        for cut in range(length + 1):
            head, tail = np.divmod(word, n_channels ** (length - cut))
            words = np.stack(
                [offsets[length] + word, offsets[cut] + head, offsets[length - cut] + tail]
            )
            for power in range(min(n_powers, longest - length + 1)):
                tables += [n_powers * words + [[power], [p], [power - p]] for p in range(power + 1)]
    return tuple(np.concatenate(tables, axis=1).astype(np.int32))


def logarithm(series: Array, n_channels: int, depth: int) -> Array:
    """The logarithm of series with constant term 1 and shape (n_words, n_powers, batch).

    Words have up to `depth` letters. The second axis counts powers of one more letter that
    commutes with all others; give it length 1 for the ordinary tensor algebra.
    """
    n_powers = series.shape[1]
    product, left, right = _factorisations(n_channels, depth, n_powers)
    x = series.reshape(-1, series.shape[-1]).at[0].set(0)
    factors = x[left]

    def horner(tail: Array, reciprocal: Array) -> tuple[Array, None]:
        return reciprocal * x - jax.ops.segment_sum(factors * tail[right], product, len(x)), None

    reciprocals = 1 / jnp.arange(max(depth, n_powers - 1), 0, -1, dtype=x.dtype)
    return jax.lax.scan(horner, jnp.zeros_like(x), reciprocals)[0].reshape(series.shape)
