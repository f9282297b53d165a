"""Training a demixer to predict known targets, by least squares."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from .._demixers.base import Demixer, Params, apply_forward
from .._execution import run
from .loop import TrainingOptions

BATCH_SIZE = 256
BLOCK_STEPS = 100
RATE_FACTOR = 2.5
MAX_EPOCHS = 16  # more would learn each row's noise


def regress_outputs(
    demixer: Demixer,
    params: Params,
    inputs: np.ndarray,
    targets: np.ndarray,
    options: TrainingOptions,
    seed: int,
) -> tuple[Params, np.ndarray]:
    """The trained parameters, and the loss before each step. Rows with NaN are left out."""
    is_complete = ~np.isnan(inputs).any(axis=1)
    inputs, targets = inputs[is_complete], targets[is_complete]
    n_steps = min(options.max_iter, 1 + MAX_EPOCHS * len(inputs) // BATCH_SIZE)
    decay = np.maximum(1 - np.arange(n_steps + BLOCK_STEPS) / n_steps, 0)
    rates = RATE_FACTOR * options.learning_rate * decay
    params = jax.tree.map(np.float32, params)
    state, losses = (params, run(optax.scale_by_adam().init, params)), []
    rng = np.random.default_rng(seed)
    for first in range(0, n_steps, BLOCK_STEPS):
        rows = rng.integers(len(inputs), size=(BLOCK_STEPS, BATCH_SIZE))
        block = inputs[rows].mT, targets[rows].mT, rates[first : first + BLOCK_STEPS]
        state, block_losses = run(_run_block, demixer, state, jax.tree.map(np.float32, block))
        losses.append(block_losses)
    # A conditional mean shrinks, and borrows from other targets as far as they share noise.
    outputs = apply_forward(demixer, state[0], inputs)
    slopes = np.linalg.lstsq(targets - targets.mean(axis=0), outputs)[0].T
    correction = np.linalg.pinv(slopes) + 1e-6 * np.eye(len(slopes))
    return demixer.rotate_outputs(state[0], correction), np.concatenate(losses)[:n_steps]


@jax.jit(static_argnums=0)
def _run_block(demixer: Demixer, state: tuple, block: tuple) -> tuple[tuple, Array]:
    def take_step(state: tuple, batch: tuple) -> tuple[tuple, Array]:
        (params, adam), (x, y, rate) = state, batch

        def compute_loss(params: Any) -> Array:
            return jnp.mean((demixer.forward(params, x)[0] - y) ** 2)

        loss, gradient = jax.value_and_grad(compute_loss)(params)
        direction, adam = optax.scale_by_adam().update(gradient, adam)
        return (optax.tree.add_scale(params, -rate, direction), adam), loss

    return jax.lax.scan(take_step, state, block)
