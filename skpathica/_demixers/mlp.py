"""An ordinary MLP, as in Schell and Oberhauser's experiments. It need not be injective."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._preprocessing.recordings import Recordings
from .base import Demixer, DemixerOptions, LinearMap, Params, ParamSpecs, apply_affine
from .jacobians import N_LANDMARKS, apply_with_log_determinant, invert_by_newton

ACTIVATIONS = "tanh", "leaky_relu"
WEIGHT_PENALTY = 5


@dataclass(frozen=True)
class MLP(Demixer):
    name, stored_name = "mlp", "perceptron"
    stored_fields: ClassVar = {
        "perceptron.widths": "widths",
        "perceptron.activation": "activation",
        "perceptron.leak": "negative_slope",
    }
    is_injective, starts_linear = False, False

    widths: tuple[int, ...]
    activation: str
    negative_slope: float = 0.01

    @classmethod
    def from_options(cls, options: DemixerOptions, data: Recordings) -> Self:
        return cls(options.hidden_layer_sizes or (64, 64), options.activation)

    def can_continue(self, options: DemixerOptions, data: Recordings) -> bool:
        return options.demixer == self.name and self == self.from_options(options, data)

    def init_params(
        self, inputs: Recordings, linear: LinearMap, rng: np.random.Generator
    ) -> Params:
        """Random hidden layers, and a last one regressed on the linear solution."""
        x = hidden = inputs.read(inputs.segments.spread(4096)).T
        params = {"landmarks": x[:, :: x.shape[1] // N_LANDMARKS]}
        for k, (n_in, n_out) in enumerate(pairwise((len(x), *self.widths))):
            params[f"layer/{k}"] = rng.uniform(-1, 1, (n_out, n_in + 1))
            hidden = self._activate(_apply_layer(params[f"layer/{k}"], hidden))
        hidden = np.r_[hidden, np.ones_like(hidden[:1])] / len(hidden) ** 0.5
        moments = hidden @ hidden.T + 1e-3 * x.shape[1] / len(hidden) * np.eye(len(hidden))
        last = np.linalg.solve(moments, hidden @ (linear.unmixing @ x).T).T
        return params | {f"layer/{len(self.widths)}": last}

    def forward(self, params: Params, x: Array) -> tuple[Array, Array]:
        return apply_with_log_determinant(partial(self._apply_network, params), x)

    def inverse(self, params: Params, y: Array) -> Array:
        return invert_by_newton(partial(self._apply_network, params), params["landmarks"], y)

    def rotate_outputs(self, params: Params, matrix: np.ndarray) -> Params:
        last = f"layer/{len(self.widths)}"
        return params | {last: matrix.astype(np.float32) @ params[last]}

    def get_learning_rate_factor(self, n_sources: int) -> float:
        return 5

    def compute_penalty(self, params: Params) -> Array | float:
        layers = (params[f"layer/{k}"] for k in range(len(self.widths) + 1))
        return WEIGHT_PENALTY * sum(jnp.sum(layer**2) / (layer.shape[1] - 1) for layer in layers)

    def describe_params(self, n_inputs: int, n_sources: int) -> ParamSpecs:
        sizes = enumerate(pairwise((n_inputs, *self.widths, n_sources)))
        specs: ParamSpecs = {
            f"perceptron.map.{k}": (f"layer/{k}", (n, m + 1)) for k, (m, n) in sizes
        }
        return specs | {"perceptron.landmarks": ("landmarks", (n_inputs, N_LANDMARKS))}

    def _apply_network(self, params: Params, x: Array) -> Array:
        for k in range(len(self.widths)):
            x = self._activate(_apply_layer(params[f"layer/{k}"], x))
        return _apply_layer(params[f"layer/{len(self.widths)}"], x)

    def _activate(self, u: Any) -> Any:
        xp = u.__array_namespace__()
        return xp.tanh(u) if self.activation == "tanh" else xp.maximum(u, self.negative_slope * u)


def _apply_layer(matrix: Any, x: Any) -> Any:
    """Weights are of order 1 at any width, so that one learning rate suits them all."""
    return apply_affine(matrix / len(x) ** 0.5, x)
