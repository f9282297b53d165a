"""The likelihood for sources that drive each other: only their innovations are independent.

This is Hyvärinen's innovation model behind a nonlinear demixer, as in Yao and others (2022).
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg, optimize

from .._demixers.base import Demixer, Params, ParamSpecs, apply_affine, apply_forward
from .._dependence.contrast import CONTRAST_SAMPLES
from .._dependence.coupling import read_lagged, select_order
from .._execution import get_batch_factor
from .._linear.fixed_point import separate_values
from .._preprocessing.recordings import Recordings
from .base import LossTerms, Objective, Outputs, StageParams, compute_moment_penalty
from .likelihood import (
    BATCH_SIZE,
    N_MIXTURE_COMPONENTS,
    Likelihood,
    evaluate_mixture,
    make_dithered_sampler,
    select_lags,
)
from .subsequences import Subsequences

NETWORK_WIDTH = 64
MIN_ALIGNMENT = 0.97  # the cosine between an innovation's direction and FastICA's


@dataclass(frozen=True)
class CoupledLikelihood(Objective):
    """A vector autoregression, plus an MLP for its mean and its scales unless `width` is 0.

    The innovations have an unmixing matrix of their own. A rotation of the outputs would need the
    whole transition to turn with it, which gradients find very slowly.
    """

    name = stored_name = "coupled"
    stored_fields: ClassVar = {
        "time.excerpt_points": "n_times",
        "coupled.order": "order",
        "coupled.width": "width",
        "coupled.output_gain": "output_gain",
        "sources.degrees_of_freedom": "degrees",
        "sources.smallest_scale": "min_scale",
        "sources.log_share_limit": "log_weight_limit",
    }
    is_coupled, needs_shuffling = True, False
    divergence_advice = Likelihood.divergence_advice

    n_times: int
    order: int
    width: int = 0
    output_gain: float = 0.2  # slows the MLP's learning
    degrees: float = 4
    min_scale: float = 0.003
    log_weight_limit: float = 5

    @classmethod
    def from_data(cls, data: Recordings, depth: int) -> Self:
        n_times = Likelihood.from_data(data, depth).n_times
        return cls(n_times, select_order(*data.series(CONTRAST_SAMPLES)))

    @property
    def label(self) -> str:
        return "coupled_mlp" if self.width else "coupled_linear"

    def supports(self, demixer: Demixer) -> bool:
        return demixer.is_injective

    def make_sampler(self, data: Recordings, n_sources: int) -> Subsequences:
        n_times = np.clip(-(-data.segments.lengths.max() // data.lag), self.order + 1, self.n_times)
        return make_dithered_sampler(data, int(n_times), BATCH_SIZE * get_batch_factor())

    def prepare_score(self, data: Recordings, n_sources: int) -> tuple[Subsequences, float]:
        return self.make_sampler(data, n_sources), n_sources * (1 + np.log(2 * np.pi)) / 2

    def scale_learning_rate(self, demixer_factor: float) -> float:
        return demixer_factor * (0.4 if self.width else 0.5)

    def scale_tolerance(self, tol: float) -> float:
        """Gradient noise limits the transition at a constant rate, so a long decay gains more."""
        return tol * (4 if self.width else 2)

    def get_decay_fraction(self, n_sources: int) -> float:
        return 4 if self.width else float(np.clip(n_sources / 3, 1, 2.5))

    def describe_params(self, n_sources: int) -> ParamSpecs:
        d, n_inputs = n_sources, self.order * n_sources + 1
        specs: ParamSpecs = {
            "coupled.transition": ("transition", (d, n_inputs)),
            "coupled.unmixing": ("unmixing", (d, d)),
            "coupled.mixture": ("mixture", (d, 3 * N_MIXTURE_COMPONENTS)),
        }
        network: ParamSpecs = {
            "coupled.first_layer": ("first", (self.width, n_inputs)),
            "coupled.second_layer": ("second", (self.width, self.width + 1)),
            "coupled.mean_layer": ("mean", (d, self.width)),
            "coupled.scale_layer": ("scale", (d, self.width + 1)),
        }
        return specs | network if self.width else specs

    def init_params(self, increment_scales: np.ndarray, rng: np.random.Generator) -> Params:
        """A first-order autoregression of each output, for outputs of unit variance."""
        d, n = len(increment_scales), N_MIXTURE_COMPONENTS
        params = {name: np.zeros(shape) for name, shape in self.describe_params(d).values()}
        params["transition"][:, :d], params["unmixing"] = np.diag(-increment_scales / 2), np.eye(d)
        params["mixture"][:, : 2 * n] = np.r_[np.linspace(-0.1, 0.1, n), np.linspace(-0.7, 0.2, n)]
        for name in ("first", "second") if self.width else ():
            shape = params[name].shape
            params[name] = rng.normal(0, shape[1] ** -0.5, shape)
        return params

    def compute_terms(self, params: StageParams, outputs: Outputs) -> LossTerms:
        present, *lagged = select_lags(outputs.values, self.order)
        mean, log_scale = self.predict(params, jnp.concatenate(lagged))
        unmixing = params.objective["unmixing"] / params.increment_scales[None]
        mixture = tuple(params.objective["mixture"].T[..., None])
        errors = unmixing @ (present - mean) * jnp.exp(-log_scale)
        log_density = (evaluate_mixture(self, mixture, errors) - log_scale).sum(axis=0).mean()
        log_volume = (
            jnp.linalg.slogdet(unmixing)[1] + outputs.log_determinant[:, self.order :].mean()
        )
        return LossTerms(-log_density - log_volume, marginal=compute_moment_penalty(outputs))

    def predict(self, params: StageParams, past: Any) -> tuple[Any, Any]:
        """The outputs' mean and their innovations' log-scales, for NumPy or JAX arrays.

        `past` is (order * n_sources, n_samples), with the latest outputs first.
        """
        weights, scales = params.objective, params.increment_scales[:, None]
        change = apply_affine(weights["transition"], past)
        if not self.width:
            return past[: len(scales)] + scales * change, 0 * change
        hidden = _apply_squareplus(apply_affine(weights["first"], past))
        hidden = _apply_squareplus(apply_affine(weights["second"], hidden) / 3)
        change += self.output_gain * weights["mean"] @ hidden
        log_scale = 3 * self.output_gain * apply_affine(weights["scale"], hidden)
        return past[: len(scales)] + scales * change, log_scale

    def refine_params(self, demixer: Demixer, params: StageParams, data: Recordings) -> StageParams:
        """The scales adapt to a mixed pair of innovations, and hold it. FastICA separates that."""
        if not self.width:
            return params
        series, segments = data.series(CONTRAST_SAMPLES)
        outputs = apply_forward(demixer, params.demixer, series.T).T
        present, *lagged = read_lagged(outputs, segments, self.order)
        unmixing = params.objective["unmixing"]
        errors = (
            unmixing
            / params.increment_scales
            @ (present - self.predict(params, np.vstack(lagged))[0])
        )
        if not (np.isfinite(errors).all() and np.ptp(errors, axis=1).all()):
            return params
        stds = errors.std(axis=1, keepdims=True)
        matrix = separate_values(errors / stds, 0, 50, 0.01).unmixing
        matrix = matrix[optimize.linear_sum_assignment(abs(matrix).T, maximize=True)[1]]
        is_mixed = abs(matrix.diagonal()) < MIN_ALIGNMENT * np.linalg.norm(matrix, axis=1)
        unmixing = np.where(is_mixed[:, None], stds * matrix / stds.T @ unmixing, unmixing)
        return params._replace(objective=params.objective | {"unmixing": np.float32(unmixing)})

    def align_outputs(self, demixer: Demixer, params: StageParams) -> StageParams:
        """Move the innovations' unmixing into the demixer. The likelihood stays the same."""
        weights, scales = dict(params.objective), params.increment_scales
        unmixing = weights["unmixing"]
        matrix = unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True)
        weights["unmixing"] = unmixing @ np.linalg.inv(matrix)
        rotation = scales[:, None] * matrix / scales
        inverse = linalg.block_diag(*[np.linalg.inv(rotation)] * self.order, 1)
        weights["transition"] = matrix @ weights["transition"] @ inverse
        if self.width:
            weights |= {"first": weights["first"] @ inverse, "mean": matrix @ weights["mean"]}
        weights = {name: value.astype(np.float32) for name, value in weights.items()}
        return StageParams(demixer.rotate_outputs(params.demixer, rotation), weights, scales)


def _apply_squareplus(u: Array) -> Array:
    return (u + u.__array_namespace__().sqrt(u * u + 0.25)) / 2
