"""The objective for noisy data: InfoNCE between each sample and its successor.

A likelihood has to explain the noise as well, and distorts the demixer to do so. White noise
carries no information on which samples are neighbours, so this loss ignores it. The critic is a sum
over the outputs, and so is highest when they are independent (Hyvärinen and Morioka, 2017).
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._demixers.base import Demixer, Params, ParamSpecs
from .._dependence.terms import compute_lifted_terms
from .._execution import get_batch_factor
from .._preprocessing.recordings import Recordings
from .._preprocessing.sensor_noise import has_sensor_noise
from .._preprocessing.time_scale import estimate_hold_length
from ..signatures._algebra import sum_short_axis
from .base import LossTerms, Objective, Outputs, StageParams, compute_moment_penalty
from .subsequences import Subsequences

N_BASIS = 8
LAG_FACTORS = 0.2, 1.5  # of the signal's time scale


@dataclass(frozen=True)
class InfoNCE(Objective):
    name, stored_name = "infonce", "critic"
    stored_fields: ClassVar = {
        "critic.candidates": "group_size",
        "critic.basis_reach": "basis_bound",
        "critic.rounding": "smoothing",
        "critic.form_gain": "bilinear_gain",
        "critic.drift_gain": "drift_gain",
        "critic.depth": "depth",
        "critic.lags": "relative_lags",
    }
    relative_duration = 2 / 3  # its batches are larger, and noise limits the precision
    divergence_advice = "The network overfitted the few independent samples. Record for longer."

    group_size: int = 128  # one positive sample, and the negative ones
    basis_bound: float = 2  # the basis functions rise between minus this and this
    smoothing: float = 0.5  # of the absolute prediction error at 0, in typical increments
    bilinear_gain: float = 0.3
    drift_gain: float = 0.1
    depth: int = 0  # of the signature terms of the past window; with 0 there is no such window
    relative_lags: tuple[float, ...] = field(default=(1, 1), compare=False)  # in `data.lag`

    @classmethod
    def from_data(cls, data: Recordings, depth: int) -> Self:
        return cls(depth=depth * (data.segments.typical_length() > 2))

    def adapt_to(self, demixer: Demixer, data: Recordings) -> Self:
        """An encoder averages noise out, so it can use a shorter lag, and a longer one as well."""
        if not demixer.has_decoder:
            return self
        lag = data.estimate_signal_lag(data.n_components)
        short = max(round(LAG_FACTORS[0] * lag), estimate_hold_length(data.paths, data.usable))
        long = max(round(LAG_FACTORS[1] * lag), 2 * short)
        lags = np.clip([short, long], 1, max(1, data.segments.typical_length() // 4)) / data.lag
        return replace(self, relative_lags=tuple(lags.tolist()))

    def supports(self, demixer: Demixer) -> bool:
        return demixer.is_flexible

    def get_priority(self, data: Recordings) -> int:
        return 1 if has_sensor_noise(data) else -1

    def make_sampler(self, data: Recordings, n_sources: int) -> Subsequences:
        """Slow sensor noise would pass for a source. White noise of its size masks it."""
        sampler, rows = self._sample(data), data.segments.followed_by(1).sample(2**13)
        # Beyond these components, the manifold's curvature is small beside the noise.
        autocovariances = np.mean(data.read(rows) * data.read(rows + 1), axis=0)[3 * n_sources :]
        variance = autocovariances.min() if len(autocovariances) else 0
        if variance <= 0:
            return sampler
        return sampler._replace(dither=np.sqrt(12 * variance) * np.eye(data.n_components))

    def prepare_score(self, data: Recordings, n_sources: int) -> tuple[Subsequences, float]:
        return self._sample(data), 0.0

    def _sample(self, data: Recordings) -> Subsequences:
        n_times, batch_size = 2 + bool(self.depth), 2 * self.group_size * get_batch_factor()
        longest = max(1, (data.segments.lengths.max() - 1) // (n_times - 1))
        lags = tuple(int(np.clip(round(k * data.lag), 1, longest)) for k in self.relative_lags)
        sampler = Subsequences.from_recordings(data._replace(lag=max(lags)), n_times, batch_size)
        return sampler._replace(lags=lags)

    def init_params(self, increment_scales: np.ndarray, rng: np.random.Generator) -> Params:
        """A first-order autoregression for outputs of unit variance."""
        specs = self.describe_params(len(increment_scales)).values()
        params = {name: np.zeros(shape) for name, shape in specs}
        params["transition"][..., 1] = -0.5 * np.log(self.relative_lags)
        return params

    def describe_params(self, n_sources: int) -> ParamSpecs:
        shape = n_sources, len(self.relative_lags)
        n_context = N_BASIS + self.depth * (self.depth + 3) // 2
        return {
            "critic.form": ("bilinear", (*shape, n_context, N_BASIS)),
            "critic.steps": ("transition", (*shape, 4)),
            "critic.context": ("context", (*shape, 2, n_context)),
        }

    def scale_learning_rate(self, demixer_factor: float) -> float:
        return 0.6 * demixer_factor

    def compute_terms(self, params: StageParams, outputs: Outputs) -> LossTerms:
        """The lifted contrast is no term here: noise makes even the best outputs dependent."""
        bound = self.compute_bound(params.objective, params.increment_scales, outputs.values)
        return LossTerms(-bound, marginal=compute_moment_penalty(outputs))

    def compute_bound(self, params: Params, increment_scales: Array, windows: Array) -> Array:
        """A lower bound, in nats, on what the rest of each window says about its last sample.

        `windows` is (n_sources, n_windows, n_times), with an equal share for each lag.
        """
        d, n_lags = len(windows), len(self.relative_lags)
        *past, now, later = jnp.unstack(
            windows.reshape(d, -1, self.group_size, windows.shape[2]), axis=3
        )
        params = jax.tree.map(lambda x: x.repeat(now.shape[1] // n_lags, axis=1), params)
        drift, log_gain, slope, log_weight = jnp.split(params["transition"], 4, axis=2)
        scales = increment_scales[:, None, None]
        bounded = now * jax.lax.rsqrt(self.basis_bound**2 + now * now)
        log_gain += slope * bounded
        expected = (1 - scales**2 / 2 + self.drift_gain * drift) * now
        context = self._expand_basis(now)
        if self.depth:
            increment = now - past[0]
            mean_square = jax.lax.stop_gradient(jnp.mean(increment**2, 2, keepdims=True)) + 1e-9
            increment *= jax.lax.rsqrt(mean_square + increment**2 / 4)
            values, increments = (x.reshape(-1, self.group_size) for x in (2 * bounded, increment))
            terms = compute_lifted_terms(values, increments[None], self.depth)
            context = jnp.concatenate(
                [context, terms.reshape(d, now.shape[1], -1, self.group_size)], 2
            )
            shifts = self.bilinear_gain * params["context"] @ context
            log_gain += shifts[:, :, 0]
            expected += jnp.sqrt(mean_square) * shifts[:, :, 1]
        gain = jnp.exp(log_gain + log_weight) / scales
        floor = jnp.broadcast_to((self.smoothing * jnp.exp(log_weight)) ** 2, gain.shape)
        distances = sum_distances(later, gain, expected * gain, floor)
        queries = self.bilinear_gain * params["bilinear"] @ self._expand_basis(later)
        scores = jnp.einsum("dgai,dgaj->gij", queries, context) - distances
        # One table of odds serves both directions in time.
        odds = jnp.exp(scores - jax.lax.stop_gradient(scores.max())) + 1e-20
        normalizers = jnp.log(odds.mean(axis=1)) + jnp.log(odds.mean(axis=2))
        return jnp.mean(jnp.log(jnp.diagonal(odds, axis1=1, axis2=2)) - normalizers / 2)

    def _expand_basis(self, y: Array) -> Array:
        y, centres = y[:, :, None], np.linspace(-self.basis_bound, self.basis_bound, N_BASIS - 3)
        u = y - centres[None, None, :, None]
        terms = jnp.ones_like(y), y, jnp.sqrt(1 + y * y), u * jax.lax.rsqrt(1 + u * u)
        return jnp.concatenate(terms, axis=2)


@jax.custom_vjp
def sum_distances(values: Array, gains: Array, centres: Array, floors: Array) -> Array:
    """Entry (i, j) is ``sqrt(floors[j] + (values[i] * gains[j] - centres[j])**2)``, summed over
    the sources. The arguments are (n_sources, n_groups, group_size)."""
    return sum_short_axis(jnp.sqrt(_compute_squares(values, gains, centres, floors)), axis=0)


def _compute_squares(values: Array, gains: Array, centres: Array, floors: Array) -> Array:
    errors = values[..., None] * gains[:, :, None] - centres[:, :, None]
    return floors[:, :, None] + errors * errors


def _compute_distance_gradients(arguments: tuple, cotangent: Array) -> tuple[Array, ...]:
    """All four follow from the moments of one table, where `grad` would store six tables."""
    values, gains, centres, _ = arguments
    table = cotangent[None] * jax.lax.rsqrt(_compute_squares(*arguments))
    powers = jnp.stack([jnp.ones_like(values), values, values * values], axis=2)
    total, first, second = jnp.unstack(powers @ table, axis=2)
    products = jnp.stack([gains * gains, gains * centres], axis=2)
    slopes, offsets = jnp.unstack(products @ table.mT, axis=2)
    return (
        values * slopes - offsets,
        gains * second - centres * first,
        centres * total - gains * first,
        total / 2,
    )


sum_distances.defvjp(lambda *args: (sum_distances(*args), args), _compute_distance_gradients)
