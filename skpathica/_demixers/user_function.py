"""A demixer that the user wrote: a JAX function with a few unknown parameters."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax import Array

from .._execution import launch, run
from .._preprocessing.recordings import Recordings
from .base import Demixer, DemixerOptions, LinearMap, Params, apply_affine
from .jacobians import N_LANDMARKS, apply_with_log_determinant, invert_by_newton


@dataclass(frozen=True)
class UserFunction(Demixer):
    """Wraps ``function(parameters, X)``, which takes samples as rows, in the channels' units.

    `Params` hold the user's parameters as matrices. Beside them, under "fixed", are the maps from
    whitened samples to the channels and to standardised outputs.

    `jit` reuses compiled code for equal demixers. So they are compared by what the function
    computes, not by the object, which may have changed or may have no hash.
    """

    name, starts_linear = "function", False

    function: Callable[[Any, Array], Array] = field(compare=False)
    initial: Any = field(compare=False)
    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    fingerprint: str

    @classmethod
    def from_options(cls, options: DemixerOptions, data: Recordings) -> Self:
        """Take a copy of the function, which later changes to a callable object do not reach."""
        function, initial = copy.deepcopy(options.demixer)
        leaves, structure = jax.tree.flatten(initial)
        if not leaves:
            raise ValueError("The demixer has no parameters to learn.")
        shapes = tuple(np.shape(leaf) for leaf in leaves)
        X = np.zeros((N_LANDMARKS, len(data.input_whitening.mean)))
        zeros = jax.tree.unflatten(structure, map(np.zeros, shapes))
        program = launch(jax.jit(lambda p, X: function(p, X)).lower, zeros, X, x64=True)
        return cls(function, initial, structure, shapes, joblib.hash(program.as_text()))

    def can_continue(self, options: DemixerOptions, data: Recordings) -> bool:
        # Another JAX version prints the same program differently, so take both fingerprints anew.
        own = self.from_options(options._replace(demixer=(self.function, self.initial)), data)
        return isinstance(options.demixer, tuple) and self.from_options(options, data) == own

    @property
    def is_flexible(self) -> bool:
        return False

    def init_params(
        self, inputs: Recordings, linear: LinearMap, rng: np.random.Generator
    ) -> Params:
        """Check the function on the data, and standardise its outputs."""
        whitening = inputs.input_whitening
        leaves = jax.tree.leaves(self.initial)
        samples = inputs.read(inputs.segments.spread(4096)).T
        params: dict[str, Any] = {
            "parameters": [np.atleast_2d(np.asarray(leaf, dtype=float)) for leaf in leaves],
            "fixed": {"channels": np.c_[whitening.inverse, whitening.mean]},
        }
        y = np.asarray(run(lambda: self._call_function(params, jnp.asarray(samples))))
        if y.ndim != 2 or y.shape[0] != samples.shape[1] or y.shape[1] > len(samples):
            raise ValueError(
                "The demixer must map (n_samples, n_features) to (n_samples, n_components), with "
                f"at most {len(samples)} components, but it maps {samples.T.shape} to {y.shape}."
            )
        if not (np.isfinite(y).all() and np.ptp(y, axis=0).all()):
            raise ValueError(
                "The demixer's output is not finite, or is constant, at its starting parameters."
            )
        params["fixed"] |= {
            "centre": y.mean(axis=0)[:, None],
            "landmarks": samples[:, :: 4096 // N_LANDMARKS],
        }
        # The function may not be able to rescale its outputs, so the scale is learned beside it.
        params["fixed"]["scale"] = y.std(axis=0)[:, None]
        return params | {"output": np.zeros((y.shape[1], 2))}

    def export_params(self, params: Params) -> Any:
        leaves = zip(params["parameters"], self.shapes, strict=True)
        return self.structure.unflatten(leaf.reshape(shape) for leaf, shape in leaves)

    def forward(self, params: Params, x: Array) -> tuple[Array, Array]:
        return apply_with_log_determinant(partial(self._apply_standardized, params), x)

    def inverse(self, params: Params, y: Array) -> Array:
        return invert_by_newton(
            partial(self._apply_standardized, params), params["fixed"]["landmarks"], y
        )

    def rotate_outputs(self, params: Params, matrix: np.ndarray) -> Params:
        return params  # a rotation would leave the user's sensor model

    def _call_function(self, params: Params, x: Array) -> Array:
        channels = jax.lax.stop_gradient(params["fixed"]["channels"])
        return self.function(self.export_params(params), apply_affine(channels, x).T)

    def _apply_standardized(self, params: Params, x: Array) -> Array:
        fixed, output = jax.lax.stop_gradient(params["fixed"]), params["output"]
        y = (self._call_function(params, x).T - fixed["centre"]) / fixed["scale"]
        return y * jnp.exp(output[:, :1]) + output[:, 1:]
