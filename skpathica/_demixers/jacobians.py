"""Determinants of Jacobians, and the inverse of a demixer that has no closed form for it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

N_LANDMARKS = 256
N_NEWTON_STEPS = 40

type Map = Callable[[Array], Array]  # of samples as columns


def apply_with_log_determinant(function: Map, x: Array) -> tuple[Array, Array]:
    y, jacobian = _linearize(function, x)
    return y, compute_log_volumes(jacobian)


@jax.custom_jvp
def compute_log_volumes(matrices: Array) -> Array:
    """The logarithms of the absolute determinants. A wide matrix counts along its rows' span."""
    return _log_volumes_and_gradients(matrices)[0]


@compute_log_volumes.defjvp
def _log_volumes_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values, gradients = _log_volumes_and_gradients(*primals)
    return values, (gradients * tangents[0]).sum(axis=(1, 2))


def _log_volumes_and_gradients(matrices: Array) -> tuple[Array, Array]:
    pivots, rows = _eliminate(jnp.concatenate([matrices @ matrices.mT, matrices], axis=2))
    return jnp.log(abs(pivots)).sum(axis=0) / 2, rows[..., matrices.shape[1] :]


def invert_by_newton(function: Map, landmarks: Array, y: Array) -> Array:
    """Newton's method with backtracking, from the landmark whose output is nearest."""
    known = function(landmarks)
    start = landmarks[:, jnp.argmax(y.T @ known - (known**2).sum(axis=0)[None] / 2, axis=1)]

    def step(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        x, length = carry
        now, jacobian = _linearize(function, x)
        system = jnp.concatenate([jacobian @ jacobian.mT, (y - now).T[..., None]], axis=2)
        move = jacobian.mT @ _eliminate(system)[1][..., -1:]
        trial = x + length[None] * move[..., 0].T
        better = ((function(trial) - y) ** 2).sum(axis=0) < ((now - y) ** 2).sum(axis=0)
        length = jnp.where(better, jnp.minimum(2 * length, 1), length / 2)
        return jnp.where(better[None], trial, x), length

    return jax.lax.fori_loop(0, N_NEWTON_STEPS, step, (start, jnp.ones_like(y[0])))[0]


def _eliminate(systems: Array) -> tuple[Array, Array]:
    """Gauss-Jordan elimination of positive definite systems: the pivots, and the reduced rows.

    LAPACK can deadlock on a stack, as `map_matrices` says, and there are too many for a loop.
    """

    def clear(rows: Array, k: Array) -> tuple[Array, Array]:
        pivots = rows[:, k, k]
        row = rows[:, k] / pivots[:, None]
        cleared = rows - rows[:, :, k, None] * row[:, None]
        return jnp.where(indices[None, :, None] == k, row[:, None], cleared), pivots

    indices = jnp.arange(systems.shape[1])
    rows, pivots = jax.lax.scan(clear, systems, indices)
    return pivots, rows


def _linearize(function: Map, x: Array) -> tuple[Array, Array]:
    """The outputs, and the Jacobians as (n_points, n_outputs, n_inputs)."""
    y, push = jax.linearize(function, x)
    directions = jnp.broadcast_to(jnp.eye(len(x), dtype=x.dtype)[..., None], (len(x), *x.shape))
    return y, jax.vmap(push)(directions).T
