"""Permutation-contrastive learning (Hyvärinen and Morioka, 2017), the nonlinear peer."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from skpathica._demixers.flow import Flow, get_default_widths

BATCH = 512
BLOCK = 250
N_BASIS = 8
OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


def perceptron_weights(n_inputs, d, width, rng):
    def normal(*shape):
        return rng.standard_normal(shape) / np.sqrt(shape[0])

    return {
        "skip": np.eye(n_inputs, d),
        "hidden": [
            (normal(n_inputs, width), normal(1, width) / 2),
            (normal(width, width), np.zeros(width)),
        ],
        "last": np.zeros((width, d)),
    }


def initial_weights(rho, demixer):
    d, step = len(rho), np.sqrt(1 - rho**2)
    # Start near the ideal score of an autoregression with these correlations.
    form = np.zeros((d, N_BASIS, N_BASIS))
    form[:, 0, 0], form[:, 2, 0] = 3 - np.log(step), 1
    weights = {
        "demixer": demixer,
        "basis": (
            np.ones((d, N_BASIS - 3, 1)),
            np.tile(np.linspace(-2, 2, N_BASIS - 3)[:, None], (d, 1, 1)),
        ),
        "form": form,
        "step": np.stack([rho, -np.log(step), np.full(d, 2.5)])[..., None],
    }
    return jax.tree.map(np.float32, weights)


@partial(jax.jit, static_argnums=0)
def demix(flow, weights, x):
    if flow:
        return flow.forward(weights, x.T)[0].T
    hidden = x
    for matrix, bias in weights["hidden"]:
        hidden = jax.nn.squareplus(hidden @ matrix + bias, 1)
    return x @ weights["skip"] + hidden @ weights["last"]


def loss(flow, weights, now, before):
    """Tell true neighbours from shuffled ones, by a score that is a sum over coordinates."""
    y = demix(flow, weights["demixer"], jnp.concatenate([now, before])).T
    y = ((y - y.mean(axis=1, keepdims=True)) / y.std(axis=1, keepdims=True))[:, None]
    u = weights["basis"][0] * y + weights["basis"][1]
    basis = jnp.concatenate([jnp.ones_like(y), y, y * y / 2, jnp.tanh(u)], axis=1)
    rho, log_gain, sharpness = weights["step"]
    a = weights["form"].mT @ basis[..., :BATCH]

    def score(b):
        error = (y[:, 0, :BATCH] - rho * b[:, 1]) * jnp.exp(log_gain)
        return ((a * b).sum(axis=1) - sharpness * jnp.sqrt(1 + error**2 / 2)).sum(axis=0)

    true, shuffled = (
        score(basis[..., BATCH:]),
        score(jnp.roll(basis[..., BATCH:], BATCH // 2, axis=-1)),
    )
    return jnp.mean(jax.nn.softplus(-true) + jax.nn.softplus(shuffled))


@partial(jax.jit, static_argnums=0)
def run_block(flow, weights, state, x, rows, rates, lag):
    def step(carry, inputs):
        weights, state = carry
        rows, rate = inputs
        gradient = jax.grad(loss, argnums=1)(flow, weights, x[rows + lag], x[rows])
        updates, state = OPTIMISER.update(gradient, state)
        return (optax.tree.add_scale(weights, -rate, updates), state), None

    return jax.lax.scan(step, (weights, state), (rows, rates))[0]


def pcl(start, n_steps, width, lag, seed, invertible, more=None):
    """Refine a linear solution `start`, a recording or a stack, and return the sources.

    The demixer is a perceptron with two layers of `width` units, or else our invertible flow.
    `more` holds further inputs for the perceptron.
    """
    rng = np.random.default_rng(seed)
    n_times, d = start.shape[-2:]
    x = start.reshape(-1, d).astype(np.float32)
    first = np.flatnonzero(np.arange(len(x)) % n_times < n_times - lag)
    rho = np.clip(1 - np.var(x[first + lag] - x[first], axis=0) / 2, -0.995, 0.995)
    x = x if more is None else np.c_[x, more].astype(np.float32)
    flow = Flow(get_default_widths(d)) if invertible else None
    demixer = (
        flow.make_linear_params(np.eye(d), np.eye(d), rng)
        if flow
        else perceptron_weights(x.shape[1], d, width, rng)
    )
    weights = initial_weights(np.asarray(rho), demixer)
    x, state = jnp.asarray(x), OPTIMISER.init(weights)
    rates = np.float32(0.003 * (1 + np.cos(np.pi * np.arange(n_steps) / n_steps)) / 2)
    for block in rates.reshape(-1, BLOCK):
        rows = rng.choice(first, (BLOCK, BATCH))
        if start.ndim == 3:
            # In a stack, a false neighbour comes from another path at the same time.
            rows += np.tile(rows[:, : BATCH // 2], 2) % n_times - rows % n_times
        weights, state = run_block(flow, weights, state, x, rows, block, lag)
    return np.asarray(demix(flow, weights["demixer"], x)).reshape(start.shape)
