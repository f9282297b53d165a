"""The demixer for more sensors than sources: an encoder, and a decoder that inverts it.

Each is a linear map plus an MLP. The inputs are the sensors' principal components, in units that
make their noise about isotropic.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from .._preprocessing.recordings import Recordings
from .base import (
    Demixer,
    DemixerOptions,
    LinearMap,
    Params,
    ParamSpecs,
    apply_affine,
    compute_inverse_root,
)
from .spectral import N_PAIRS, estimate_sources

# On the decoder's gradient where it reaches the encoder, before and after the learning-rate decay.
RECONSTRUCTION_WEIGHTS = 0.8, 0.05
MAX_SPECTRAL_SOURCES = 8  # the kernels cannot cover more dimensions
RIDGE = 1e-3


@dataclass(frozen=True)
class Autoencoder(Demixer):
    name = stored_name = "autoencoder"
    stored_fields: ClassVar = {
        "encoder.widths": "encoder_widths",
        "decoder.widths": "decoder_widths",
        "autoencoder.linear_gain": "linear_gain",
        "autoencoder.bias_gain": "bias_gain",
        "autoencoder.output_gain": "output_gain",
    }
    is_automatic, is_injective, has_decoder = True, False, True

    encoder_widths: tuple[int, ...] = (64, 64)
    decoder_widths: tuple[int, ...] = (96, 96)
    # Factors on the parameters, which set how fast each kind learns.
    linear_gain: float = 0.2
    bias_gain: float = 0.5
    output_gain: float = 2

    @classmethod
    def from_options(cls, options: DemixerOptions, data: Recordings) -> Self:
        return cls(options.hidden_layer_sizes or cls.encoder_widths)

    def is_applicable(self, data: Recordings) -> bool:
        return self.prepare_inputs(data).n_components > data.n_components

    def prepare_inputs(self, data: Recordings) -> Recordings:
        return data.add_discarded_components()

    def init_params(
        self, inputs: Recordings, linear: LinearMap, rng: np.random.Generator
    ) -> Params:
        params = {}
        for (network, widths), matrix in zip(self._networks.items(), linear, strict=True):
            params[f"{network}/linear"] = np.c_[matrix, np.zeros(len(matrix))] / self.linear_gain
            params[f"{network}/output"] = np.zeros((len(matrix), widths[-1]))
            for k, (n_in, n_out) in enumerate(pairwise((matrix.shape[1], *widths))):
                params[f"{network}/{k}"] = rng.normal(0, [1.4] * n_in + [1], (n_out, n_in + 1))
        return params

    def improve_params(
        self, params: Params, inputs: Recordings, depth: int, rng: np.random.Generator
    ) -> Params:
        """Fit both output layers to the spectral estimate of the sources, by ridge regression."""
        lag = inputs.estimate_signal_lag(n_sources := len(params["encoder/linear"]))
        rows = inputs.segments.followed_by(lag).sample(N_PAIRS)
        if (
            n_sources > min(MAX_SPECTRAL_SOURCES, inputs.n_components - 1)
            or len(rows) < N_PAIRS // 16
        ):
            return params
        pairs = inputs.read(np.array([rows, rows + lag]))
        x, y = pairs[0].T, estimate_sources(pairs, n_sources, depth, rng)[0].T
        for network, source, target in [("encoder", x, y), ("decoder", y, x)]:
            hidden = self._compute_hidden(params, network, source)
            features = np.vstack([source, np.ones(len(rows)), hidden])
            moments = features @ features.T + RIDGE * len(rows) * np.eye(len(features))
            weights = np.linalg.solve(moments, features @ target.T).T
            linear, output = np.split(weights, [len(source) + 1], axis=1)
            params = params | {
                f"{network}/linear": linear / self.linear_gain,
                f"{network}/output": output,
            }
        return params

    def forward(self, params: Params, x: Array) -> tuple[Array, Array]:
        y = self._apply_network(params, "encoder", x)
        if "mask" in params:  # while the sources are counted, some outputs are disabled
            y *= jax.lax.stop_gradient(params["mask"])
        return y, jnp.zeros_like(x[0])

    def inverse(self, params: Params, y: Array) -> Array:
        return self._apply_network(params, "decoder", y)

    def rotate_outputs(self, params: Params, matrix: np.ndarray) -> Params:
        inverse = linalg.block_diag(np.linalg.inv(matrix), 1)
        new = {name: matrix @ params[name] for name in ("encoder/linear", "encoder/output")}
        new |= {name: params[name] @ inverse for name in ("decoder/linear", "decoder/0")}
        return params | {name: value.astype(np.float32) for name, value in new.items()}

    def get_learning_rate_factor(self, n_sources: int) -> float:
        return 5

    def compute_auxiliary_loss(self, params: Params, x: Array, y: Array, progress: Array) -> Array:
        # Early on it keeps the encoder from following slow noise. Later it would bias the encoder.
        early, late = RECONSTRUCTION_WEIGHTS
        weight = early + (late - early) * jnp.minimum(2 * progress, 1)
        errors = self.inverse(params, weight * y + (1 - weight) * jax.lax.stop_gradient(y)) - x
        return jnp.log(jnp.mean(errors**2) + 1e-8)

    def describe_params(self, n_inputs: int, n_sources: int) -> ParamSpecs:
        specs: ParamSpecs = {}
        for network, widths in self._networks.items():
            n_in, n_out = (n_inputs, n_sources) if network == "encoder" else (n_sources, n_inputs)
            specs[f"{network}.linear_map"] = f"{network}/linear", (n_out, n_in + 1)
            specs[f"{network}.output_map"] = f"{network}/output", (n_out, widths[-1])
            for k, (n_columns, n_rows) in enumerate(pairwise((n_in, *widths))):
                specs[f"{network}.hidden_map.{k}"] = f"{network}/{k}", (n_rows, n_columns + 1)
        return specs

    @property
    def _networks(self) -> dict[str, tuple[int, ...]]:
        return {"encoder": self.encoder_widths, "decoder": self.decoder_widths}

    def _apply_network(self, params: Params, network: str, x: Array) -> Array:
        linear = apply_affine(self.linear_gain * params[f"{network}/linear"], x)
        return linear + params[f"{network}/output"] @ self._compute_hidden(params, network, x)

    def _compute_hidden(self, params: Params, network: str, u: Any) -> Any:
        """The last hidden layer, for a NumPy or JAX array."""
        for layer in (params[f"{network}/{k}"] for k in range(len(self._networks[network]))):
            u = layer[:, :-1] / len(u) ** 0.5 @ u + self.bias_gain * layer[:, -1:]
            u *= (
                (1 + u * u) ** -0.5
                if isinstance(u, np.ndarray)
                else compute_inverse_root(1 + u * u)
            )
        return self.output_gain / len(u) ** 0.5 * u
