"""A Kalman filter and smoother for evidence in information form, which may be zero for a row.

The state is the sources at this row and at the one before. The backward pass is the modified
Bryson-Frazier recursion, which inverts no state covariance.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._execution import run, run_directly
from .dynamics import Dynamics, StateSpace

CHUNK_VALUES = 2**18  # of state covariances
MAX_CHUNK_ROWS = 4096
CACHED_CHUNKS = 64


class Evidence(NamedTuple):
    """Each row's log-likelihood of the sources z is ``shift @ z - z @ precision @ z / 2``."""

    shift: Any  # (n_rows, n_sources)
    precision: Any  # (n_rows, n_sources, n_sources)


class Estimate(NamedTuple):
    mean: Any  # (n_rows, n_sources)
    variance: Any


class FilterState(NamedTuple):
    mean: Any
    covariance: Any


type EvidenceReader = Callable[[slice], Evidence]


def infer_sources(
    dynamics: Dynamics,
    read_evidence: EvidenceReader,
    is_start: np.ndarray,
    is_causal: bool,
    state: FilterState | None = None,
) -> tuple[Estimate, FilterState]:
    """The sources' posterior at each row, and a causal filter's state after the last row.

    `is_start` flags the rows that begin a recording. The first row continues from `state`.
    """
    space, n_rows, d = dynamics.to_state_space(), len(is_start), len(dynamics.variances)
    state = state or FilterState(np.zeros(2 * d), space.covariance)
    size = int(np.clip(CHUNK_VALUES // (4 * d * d), 1, MAX_CHUNK_ROWS))
    size = size if n_rows > size // 16 else 1 + (n_rows > 1) * (size // 16)
    chunks = [slice(k, min(k + size, n_rows)) for k in range(0, n_rows, size)]
    result, initial_states = Estimate(np.empty((n_rows, d)), np.empty((n_rows, d))), []

    @lru_cache(CACHED_CHUNKS)
    def read_chunk(where: slice) -> tuple:
        padding = (0, size - (where.stop - where.start))
        parts = *read_evidence(where), is_start[where], np.ones_like(is_start[where])
        if not any(padding):
            return parts
        return tuple(np.pad(x, [padding] + [(0, 0)] * (x.ndim - 1)) for x in parts)

    def store_chunk(where: slice, estimate: Estimate) -> None:
        for table, rows in zip(result, estimate, strict=True):
            table[where] = rows[: where.stop - where.start]

    for where in chunks:
        initial_states.append(state)
        if is_causal or where != chunks[-1]:
            call = run if size > 1 else run_directly
            state, estimate = call(_filter_chunk, space, state, read_chunk(where), x64=True)
            store_chunk(where, estimate)
    # Each chunk is filtered again, so that no covariance is stored for every row.
    adjoint = FilterState(np.zeros(2 * d), np.zeros((2 * d, 2 * d)))
    for where in () if is_causal else reversed(chunks):
        arguments = space, initial_states.pop(), adjoint, read_chunk(where)
        adjoint, estimate = run(_smooth_chunk, *arguments, x64=True)
        store_chunk(where, estimate)
    return result, state


def _multiply(a: Any, b: Any) -> Array:
    """For matrices this small, a fused loop is quicker than a call to a matrix product."""
    return (a[:, :, None] * b[None]).sum(axis=1) if len(b) <= 16 else a @ b


def _take_filter_step(space: StateSpace, state: FilterState, row: tuple) -> tuple[Any, tuple]:
    shift, precision, is_start, is_valid = row
    d, transition = len(shift), space.transition
    mean = jnp.where(is_start, 0, transition @ state.mean)
    covariance = _multiply(_multiply(transition, state.covariance), transition.T) + space.noise
    covariance = jnp.where(is_start, space.covariance, (covariance + covariance.T) / 2)
    # The inverse of the prediction error's covariance, and its product with that error.
    solved = jnp.linalg.solve(
        jnp.eye(d) + _multiply(precision, covariance[:d, :d]),
        jnp.c_[precision, shift - precision @ mean[:d]],
    )
    weight, error = solved[:, :d], solved[:, d]
    gain = _multiply(covariance[:, :d], weight)
    new = FilterState(
        mean + covariance[:, :d] @ error, covariance - _multiply(gain, covariance[:d])
    )
    new = jax.tree.map(lambda a, b: jnp.where(is_valid, a, b), new, state)
    return new, (new.mean[:d], new.covariance[:d], gain, weight, error, is_start)


@jax.jit
def _filter_chunk(space: StateSpace, state: FilterState, rows: tuple) -> tuple[Any, Estimate]:
    state, (mean, covariance, *_) = jax.lax.scan(
        lambda *a: _take_filter_step(space, *a), state, rows
    )
    return state, Estimate(mean, covariance.diagonal(axis1=1, axis2=2))


@jax.jit
def _smooth_chunk(
    space: StateSpace, state: FilterState, adjoint: FilterState, rows: tuple
) -> tuple[FilterState, Estimate]:
    def take_step(adjoint: FilterState, record: tuple) -> tuple[FilterState, Estimate]:
        (mean, covariance, gain, weight, error, is_start), (vector, matrix) = record, adjoint
        d = len(mean)
        variance = covariance.diagonal() - (_multiply(covariance, matrix) * covariance).sum(axis=1)
        estimate = Estimate(mean + covariance @ vector, variance)
        transition = jnp.where(is_start, 0, space.transition)
        carried = transition - _multiply(gain, transition[:d])
        vector = vector @ carried + error @ transition[:d]
        matrix = _multiply(_multiply(carried.T, matrix), carried)
        matrix += _multiply(_multiply(transition[:d].T, weight), transition[:d])
        return FilterState(vector, matrix), estimate

    _, records = jax.lax.scan(lambda *a: _take_filter_step(space, *a), state, rows)
    return jax.lax.scan(take_step, adjoint, records, reverse=True)
