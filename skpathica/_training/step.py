"""Compiled blocks of optimiser steps.

A step is too small to divide between cores. So replicas each take a block of steps, on their own
batches, and then continue from their mean (local SGD).
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._demixers.base import Demixer
from .._execution import WIDE_VECTORS, get_devices, run_each
from .._objectives.base import MARGINAL_WEIGHT, Objective, StageParams, demix_batch
from .._objectives.subsequences import Batch
from .schedule import Rates
from .soap import Bases, accumulate_moments, init_moments

CLIP = optax.clip_by_global_norm(5.0)
ADAM = optax.scale_by_adam(b1=0.9, b2=0.99, eps=1e-6)
AVERAGING_RATE = 0.02


class Stage(NamedTuple):
    """A demixer, the objective that trains it, and the parameters of both."""

    demixer: Demixer
    objective: Objective
    params: StageParams


class TrainingState(NamedTuple):
    params: StageParams
    average: StageParams  # an exponential moving average of `params`
    momentum: Any  # Adam's, as a tree, because the coordinates change between blocks
    variance: Any  # Adam's, in coordinates
    n_steps: int
    moments: tuple[Any, Any]  # of the gradients' rows and columns, which give the bases

    @classmethod
    def from_params(cls, params: StageParams) -> TrainingState:
        momentum = jax.tree.map(np.zeros_like, trained := params[:2])
        variance = np.zeros(optax.tree.size(trained), np.float32)
        return cls(params, params, momentum, variance, 0, init_moments(trained))


class OptimizerState(NamedTuple):
    """What a block changes, as vectors of coordinates."""

    position: Any
    average: Any
    momentum: Any
    variance: Any


def compute_loss(stage: Stage, batch: Batch, rates: Rates) -> tuple[Array, tuple[Array, Array]]:
    """The loss to minimise, then the loss for the loss curve and the objective's fit term."""
    demixer, objective, params = stage
    outputs = demix_batch(demixer, params.demixer, batch)
    terms = objective.compute_terms(params, outputs)
    annealed = terms.auxiliary + MARGINAL_WEIGHT * demixer.is_flexible * terms.marginal
    penalty = demixer.compute_penalty(params.demixer) + objective.compute_penalty(params.objective)
    loss = terms.fit + rates.annealing * annealed + rates.prior * penalty
    x, y = batch.values[..., 0], outputs.values[..., 0]
    auxiliary = demixer.compute_auxiliary_loss(params.demixer, x, y, rates.progress)
    return loss + auxiliary, (loss, terms.fit)


def take_steps(
    stage: Stage, state: TrainingState, replicas: list[Iterator[Batch]], rates: Rates, n_steps: int
) -> tuple[TrainingState, np.ndarray]:
    """Step through each replica's next block. Returns the state, and the loss before each step."""
    bases, scales = Bases.from_moments(state.moments), state.params.increment_scales
    run_block = _bind_block(stage, state, bases, rates)

    def run_replica(blocks: Iterator[Batch]) -> tuple[OptimizerState, np.ndarray, tuple[Any, Any]]:
        result, (losses, _), gradients = run_block(next(blocks), 0, n_steps)
        return result, losses[:n_steps], bases.compute_moments(gradients)

    results = run_each(run_replica, replicas)
    mean, losses, moments = jax.tree.map(lambda *leaves: sum(leaves) / len(leaves), *results)
    return TrainingState(
        StageParams._make((*bases.from_coordinates(mean.position), scales)),
        StageParams._make((*bases.from_coordinates(mean.average), scales)),
        bases.from_coordinates(mean.momentum),
        mean.variance,
        state.n_steps + n_steps,
        accumulate_moments(state.moments, moments),
    ), losses


def evaluate_batches(stage: Stage, batches: Batch) -> np.ndarray:
    """The fit term of each batch. Steps of size zero cost less than a second compiled program."""
    state, n = TrainingState.from_params(stage.params), len(batches.elapsed)
    rates = Rates(*np.zeros((len(Rates._fields), n), np.float32))
    run_block = _bind_block(stage, state, Bases.from_moments(state.moments), rates)
    halves = (0, n // 2), (n // 2, n)
    return np.concatenate(run_each(lambda h: run_block(batches, *h)[1][1][slice(*h)], halves))


def _bind_block(stage: Stage, state: TrainingState, bases: Bases, rates: Rates) -> Callable:
    """A function that steps from `state` through the batches from `first` up to `stop`."""
    trees = state.params[:2], state.average[:2], state.momentum
    initial = OptimizerState._make((*map(bases.to_coordinates, trees), state.variance))
    scales = state.params.increment_scales
    objective = stage.objective.pad_terms(len(scales))
    arguments = stage.demixer, objective, initial, np.int32(state.n_steps), bases, scales
    return lambda batches, first, stop: jax.device_get(
        _run_block(*arguments, _shard_batches(batches), rates, first, stop)
    )


def _shard_batches(batches: Batch) -> Batch:
    """Each device gets a shard of the subsequences, and the compiler sums moments across them."""
    devices = get_devices()
    mesh = Mesh(devices[: math.gcd(len(devices), batches.elapsed.shape[1])], "batch")
    specs = PartitionSpec(None, None, "batch"), PartitionSpec(None, "batch"), PartitionSpec()
    return jax.device_put(batches, Batch(*(NamedSharding(mesh, spec) for spec in specs)))


@jax.jit(static_argnums=(0, 1), compiler_options=WIDE_VECTORS)
def _run_block(
    demixer: Demixer,
    objective: Objective,
    initial: OptimizerState,
    n_steps: Array,
    bases: Bases,
    increment_scales: Array,
    batches: Batch,
    rates: Rates,
    first: int,
    stop: int,
) -> tuple[OptimizerState, tuple[Array, Array], Array]:
    """The state after those steps, and each batch's losses and gradient: 0 if it was not used."""
    n_demixer = optax.tree.size(bases.from_coordinates(initial.position)[0])
    in_demixer = np.arange(len(initial.position)) < n_demixer

    def evaluate_loss(coordinates: Array, batch: Batch, rate: Rates) -> Any:
        params = StageParams._make((*bases.from_coordinates(coordinates), increment_scales))
        return compute_loss(Stage(demixer, objective, params), batch, rate)

    def take_step(k: Array, carry: Any) -> Any:
        position, average, adam, records = carry
        batch, rate = jax.tree.map(lambda rows: rows[k], (batches, rates))
        gradient, losses = jax.grad(evaluate_loss, has_aux=True)(position, batch, rate)
        # Clipping converts an overflow to NaN.
        gradient = jnp.nan_to_num(CLIP.update(gradient, optax.EmptyState())[0])
        direction, adam = ADAM.update(gradient, adam)
        position -= jnp.where(in_demixer, rate.demixer, rate.objective) * direction
        average = optax.incremental_update(position, average, AVERAGING_RATE)
        records = jax.tree.map(lambda rows, row: rows.at[k].set(row), records, (losses, gradient))
        return position, average, adam, records

    zeros = jnp.zeros_like(rates.demixer)
    records = (zeros, zeros), jnp.outer(zeros, jnp.zeros_like(initial.position))
    carry = *initial[:2], optax.ScaleByAdamState(n_steps, *initial[2:]), records
    position, average, adam, (losses, gradients) = jax.lax.fori_loop(first, stop, take_step, carry)
    return OptimizerState(position, average, adam.mu, adam.nu), losses, gradients
