"""The likelihood of each output given its own past, plus the lifted contrast."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._demixers.base import Demixer, Params, ParamSpecs, apply_affine
from .._execution import get_batch_factor
from .._preprocessing.recordings import Recordings
from .._preprocessing.repeats import estimate_quantization_steps
from .base import LossTerms, Objective, Outputs, StageParams, compute_output_contrast
from .gaussian_rotation import estimate_gaussian_rotation
from .subsequences import Subsequences

MAX_TIMES = 12
BATCH_SIZE = 64
N_HIDDEN = 8
N_MIXTURE_COMPONENTS = 3
CONTEXT_PENALTY = 3
CONTRAST_WEIGHT = 0.05
PADDED_DEPTH = 4
MAX_PADDED_SOURCES = 4


@dataclass(frozen=True)
class Likelihood(Objective):
    """Each increment follows a mixture of Student's t, set by a small network for each output."""

    name, stored_name = "likelihood", "density"
    stored_fields: ClassVar = {
        "time.excerpt_points": "n_times",
        "time.duration": "duration",
        "sources.degrees_of_freedom": "degrees",
        "sources.smallest_scale": "min_scale",
        "sources.step_limit": "increment_limit",
        "sources.log_share_limit": "log_weight_limit",
        "sources.energy_floor": "energy_floor",
        "sources.time_gain": "time_gain",
    }
    assumes_no_noise, needs_shuffling = True, False
    divergence_advice = (
        "The usual cause is a source that is exactly predictable or nearly always constant, such "
        "as hum, a trend or pulses. Remove it first with InnovationICA's remove_components, or "
        "drop its channel."
    )

    n_times: int  # in a subsequence
    duration: int = field(compare=False)  # of `Subsequences`, so compiled code ignores it
    degrees: float = 8
    min_scale: float = 0.003  # of a mixture component, in typical increments
    increment_limit: float = 2  # where a past increment's effect on the hidden layer saturates
    log_weight_limit: float = 5  # the same for a mixture weight
    energy_floor: float = 0.01  # under the mean square of the past increments
    time_gain: float = 1.5
    depth: int = 3
    window: int = 2

    @classmethod
    def from_data(cls, data: Recordings, depth: int) -> Self:
        n_times = int(np.clip(-(-data.segments.typical_length() // data.lag), 2, MAX_TIMES))
        lengths = data.paths.lengths
        return cls(n_times, data.spacing * int(lengths.max()) if len(lengths) > 1 else 0)

    def supports(self, demixer: Demixer) -> bool:
        """A map that covers its range twice would double its density, and be rewarded for it."""
        return demixer.is_injective

    def configure(self, depth: int, window: int) -> Self:
        return replace(self, depth=depth, window=window)

    def pad_terms(self, n_sources: int) -> Self:
        """For few sources, the contrast's spare terms cost less than compiling each depth."""
        is_padded = n_sources <= MAX_PADDED_SOURCES
        return replace(self, depth=max(self.depth, PADDED_DEPTH)) if is_padded else self

    @property
    def order(self) -> int:
        """How many samples at the start of a subsequence serve only as the past of the others."""
        return max(1, self.n_times // 4)

    def make_sampler(self, data: Recordings, n_sources: int) -> Subsequences:
        return self._sample(data, max(self.n_times, self.window), BATCH_SIZE * get_batch_factor())

    def prepare_score(self, data: Recordings, n_sources: int) -> tuple[Subsequences, float]:
        n_times = np.clip(-(-data.segments.lengths.max() // data.lag), self.order + 1, self.n_times)
        entropy = n_sources * (1 + np.log(2 * np.pi)) / 2
        return self._sample(data, int(n_times), 2 * BATCH_SIZE), entropy

    def _sample(self, data: Recordings, n_times: int, batch_size: int) -> Subsequences:
        sampler = make_dithered_sampler(data, n_times, batch_size)
        return sampler._replace(duration=self.duration, depth=self.depth)

    def init_params(self, increment_scales: np.ndarray, rng: np.random.Generator) -> Params:
        """A first-order autoregression for outputs of unit variance."""
        specs, n = self.describe_params(len(increment_scales)).values(), N_MIXTURE_COMPONENTS
        params = {name: np.zeros(shape) for name, shape in specs}
        params["drift"][:, 0, 0] = -increment_scales / 2
        params["mixture"][:, n : 2 * n, -1] = np.linspace(-0.7, 0.2, n)
        return params | {"context": 0.5 * rng.standard_normal(params["context"].shape)}

    def describe_params(self, n_sources: int) -> ParamSpecs:
        return {
            "sources.drift": ("drift", (n_sources, 1, self.order)),
            "sources.context": ("context", (n_sources, N_HIDDEN, self.order + 3)),
            "sources.kernels": ("mixture", (n_sources, 3 * N_MIXTURE_COMPONENTS, N_HIDDEN + 1)),
        }

    def estimate_rotation(self, demix: Any, sampler: Subsequences, n_sources: int) -> Any:
        return estimate_gaussian_rotation(demix, sampler, n_sources)

    def compute_penalty(self, params: Params) -> Array:
        """A Gaussian prior on how far the context changes the increments' distribution."""
        slopes = params["mixture"][..., :-1], params["context"][..., :-1]
        return CONTEXT_PENALTY * (jnp.sum(slopes[0] ** 2) + jnp.sum(slopes[1] ** 2))

    def compute_terms(self, params: StageParams, outputs: Outputs) -> LossTerms:
        y, log_determinant, elapsed = (x[..., : self.n_times] for x in outputs[:3])
        log_density = self._compute_log_density(params, y, elapsed).mean()
        marginal = (
            (self.degrees + 1) / 2 * jnp.log(1 + outputs.values**2 / self.degrees).sum(axis=0)
        )
        contrast = compute_output_contrast(outputs, outputs.depth, self.window, self.depth)
        return LossTerms(
            -log_density - log_determinant[:, self.order :].mean(),
            CONTRAST_WEIGHT * contrast,
            marginal.mean() - outputs.log_determinant.mean(),
        )

    def _compute_log_density(self, params: StageParams, y: Array, elapsed: Array) -> Array:
        """Of each increment given its past, summed over the outputs."""
        order, weights, scales = self.order, params.objective, params.increment_scales
        values = select_lags(y, order)
        increment, *recent = ((a - b) / scales[:, None] for a, b in pairwise(values))
        error = increment - (weights["drift"] @ jnp.stack([values[1], *recent], axis=1))[:, 0]

        energy = sum((s * s for s in recent), jnp.zeros_like(error)) / max(len(recent), 1)
        context = [
            values[1],
            *(_saturate(s, self.increment_limit) for s in recent),
            jnp.log(self.energy_floor + energy) / 2,
            jnp.broadcast_to(self.time_gain * elapsed[:, order:].reshape(-1), error.shape),
        ]
        hidden = _saturate(apply_affine(weights["context"], jnp.stack(context, axis=1)), 1)
        mixture = jnp.unstack(apply_affine(weights["mixture"], hidden), axis=1)
        return evaluate_mixture(self, mixture, error).sum(axis=0) - jnp.log(scales).sum()

    def get_decay_fraction(self, n_sources: int) -> float:
        """A longer decay gains a little, which is worth having only while steps are cheap."""
        return float(np.clip(1.8 / np.sqrt(n_sources), 0.5, 1))


def make_dithered_sampler(data: Recordings, n_times: int, batch_size: int) -> Subsequences:
    """A likelihood would grow without bound on a grid of values, so dither fills its cells."""
    steps = estimate_quantization_steps(data.paths, data.usable)
    sampler = Subsequences.from_recordings(data, n_times, batch_size)
    return sampler._replace(dither=(data.whitening.matrix * steps).T[steps > 0])


def select_lags(y: Array, order: int) -> list[Array]:
    """For each lag up to `order`, the samples that far before those with a complete past."""
    d, _, n_times = y.shape
    # Matrices select the times, because the gradients of overlapping slices are slow to sum.
    selectors = [np.eye(n_times, n_times - order, k - order, dtype=bool) for k in range(order + 1)]
    return [(y @ selector).reshape(d, -1) for selector in selectors]


def evaluate_mixture(objective: Any, mixture: tuple[Array, ...], error: Array) -> Array:
    """The log-density of `error`, given all centres, then log-scales, then log-weights."""
    degrees, density, total = objective.degrees, jnp.zeros_like(error), jnp.zeros_like(error)
    for k in range(N_MIXTURE_COMPONENTS):
        centre, log_scale, log_weight = mixture[k::N_MIXTURE_COMPONENTS]
        precision = 1 / (jnp.exp(log_scale) + objective.min_scale)
        weight = jnp.exp(_saturate(log_weight, objective.log_weight_limit))
        shape = jax.lax.rsqrt(1 + ((error - centre) * precision) ** 2 / degrees)
        density += weight * precision * shape ** (degrees + 1)
        total += weight
    constant = math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)
    return jnp.log(density / total + 1e-15) + (constant - math.log(degrees * math.pi) / 2)


def _saturate(x: Array, limit: float) -> Array:
    return x * jax.lax.rsqrt(1 + x * x / limit**2)
