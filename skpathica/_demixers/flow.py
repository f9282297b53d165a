"""The default demixer: a normalising flow, which is invertible whatever its params.

Each layer is a linear map, a learned increasing activation for each coordinate, and a hidden
layer through which earlier coordinates shift and scale later ones. The last two have triangular
Jacobians, so the determinant is a product and the inverse is exact.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import stats

from .._preprocessing.recordings import Recordings
from .._statistics import find_nearest_orthogonal
from .base import (
    DEMIXERS,
    Demixer,
    DemixerOptions,
    LinearMap,
    Params,
    ParamSpecs,
    apply_affine,
    compute_inverse_root,
)
from .jacobians import compute_log_volumes

N_LAYERS = 8
N_BINS = 12
UNIT_PENALTY, CURVATURE_PENALTY, KNOT_PENALTY = 30, 14, 8
# For each source, the totals at which those penalties have halved.
UNIT_SCALE, CURVATURE_SCALE = 4, 5


class Layers(NamedTuple):
    """Params in the form that the layers use, stacked on the first axis."""

    linear: Array
    bins: Array
    hidden: Array
    output: Array


@dataclass(frozen=True)
class Flow(Demixer):
    name = stored_name = "flow"
    stored_fields: ClassVar = {
        "flow.widths": "widths",
        "flow.spline_reach": "spline_bound",
        "flow.coupling_groups": "n_groups",
        "flow.coupling_gain": "output_gain",
        "flow.stretch_softness": "scale_softness",
    }
    is_automatic = True

    widths: tuple[int, ...]  # each layer's hidden units; with no layers the flow is linear
    spline_bound: float = 2.5  # the splines are linear beyond plus and minus this
    n_groups: int = 4  # a coordinate is coupled to those in earlier groups
    output_gain: float = 0.2  # slows the couplings' learning
    scale_softness: float = 2  # the larger, the later a coupling's log-scale saturates at 1

    @classmethod
    def from_options(cls, options: DemixerOptions, data: Recordings) -> Self:
        widths = () if options.demixer == "linear" else options.hidden_layer_sizes
        return cls(get_default_widths(data.n_components) if widths is None else widths)

    def can_continue(self, options: DemixerOptions, data: Recordings) -> bool:
        return (
            not self.widths if options.demixer == "linear" else super().can_continue(options, data)
        )

    @property
    def is_flexible(self) -> bool:
        return bool(self.widths)

    def get_learning_rate_factor(self, n_sources: int) -> float:
        """Every parameter moves by about the rate, so a wider layer's outputs move further."""
        return 2.5 * min(1, np.sqrt(6 / n_sources)) if self.widths else 1

    def describe_params(self, n_inputs: int, n_sources: int) -> ParamSpecs:
        d, n_layers, width = n_sources, len(self.widths), max(self.widths, default=0)
        layers: ParamSpecs = {
            "flow.linear_maps": ("linear", (n_layers, d, d + 1)),
            "flow.spline_knots": ("knots", (n_layers, d, N_BINS)),
            "flow.spline_log_slopes": ("slopes", (n_layers, d, N_BINS + 1)),
            "flow.coupling_inputs": ("hidden", (n_layers, width, d + 1)),
            "flow.coupling_outputs": ("output", (n_layers, 2 * d, width)),
        }
        return (layers if n_layers else {}) | {"flow.last_map": ("last", (d, n_inputs + 1))}

    def init_params(
        self, inputs: Recordings, linear: LinearMap, rng: np.random.Generator
    ) -> Params:
        # The first layer's axes are nearest to the channels, where the sensors' nonlinearities act.
        loadings, channels = inputs.input_whitening.inverse, np.eye(inputs.n_components)
        if len(loadings) == inputs.n_components:
            channels = find_nearest_orthogonal(loadings / abs(loadings).max(axis=1, keepdims=True))
        return self.make_linear_params(linear.unmixing, channels, rng)

    def make_linear_params(
        self, unmixing: np.ndarray, channels: np.ndarray, rng: np.random.Generator
    ) -> Params:
        """Parameters that apply `unmixing`, through the axes `channels` and then random ones."""
        d, n_layers, width = len(unmixing), len(self.widths), max(self.widths, default=0)
        axes = [
            np.eye(d),
            channels,
            *(stats.ortho_group.rvs(d, random_state=rng) for _ in self.widths[1:]),
        ]
        last = {"last": np.c_[unmixing @ axes[n_layers].T, np.zeros(d)]}
        if not n_layers:
            return last
        return last | {
            "linear": np.stack(
                [np.c_[axes[k + 1] @ axes[k].T, np.zeros(d)] for k in range(n_layers)]
            ),
            "slopes": np.zeros((n_layers, d, N_BINS + 1)),
            "knots": 0.1 * rng.standard_normal((n_layers, d, N_BINS)),
            "hidden": rng.standard_normal((n_layers, width, d + 1))
            * np.r_[[np.sqrt(2 / d)] * d, 1.5],
            "output": np.zeros((n_layers, 2 * d, width)),
        }

    def forward(self, params: Params, x: Array) -> tuple[Array, Array]:
        @jax.checkpoint
        def apply_layer(carry: tuple[Array, Array], w: Layers) -> tuple[tuple[Array, Array], None]:
            x = apply_affine(w.linear, carry[0])
            shift, log_scale = self._compute_coupling(w, x)
            knot, value, slope, curvature = _look_up_input_bin(w.bins, x)
            offset = x - knot
            y = (value + offset * (slope + offset * curvature)) * jnp.exp(log_scale) + shift
            return (y, carry[1] + jnp.log(slope + 2 * offset * curvature) + log_scale), None

        log_slopes, matrices = jnp.zeros_like(x), params["last"][None]
        if self.widths:
            (x, log_slopes), _ = jax.lax.scan(
                apply_layer, (x, log_slopes), self._build_layers(params)
            )
            matrices = jnp.concatenate([matrices, params["linear"]])
        constant = compute_log_volumes(matrices[..., :-1]).sum()
        return apply_affine(params["last"], x), log_slopes.sum(axis=0) + constant

    def inverse(self, params: Params, y: Array) -> Array:
        def apply_layer(y: Array, w: Layers) -> tuple[Array, None]:
            def solve_next_group(_: int, x: Array) -> Array:
                shift, log_scale = self._compute_coupling(w, x)
                activated = (y - shift) * jnp.exp(-log_scale)
                knot, value, slope, curvature = _look_up_bin(w.bins, 1, activated)
                rise = activated - value
                return knot + 2 * rise / (
                    slope + jnp.sqrt(jnp.maximum(slope**2 + 4 * curvature * rise, 0))
                )

            x = jax.lax.fori_loop(0, min(len(y), self.n_groups), solve_next_group, y)
            return _solve_affine(w.linear, x), None

        y = _solve_affine(params["last"], y)
        return (
            jax.lax.scan(apply_layer, y, self._build_layers(params), reverse=True)[0]
            if self.widths
            else y
        )

    def rotate_outputs(self, params: Params, matrix: np.ndarray) -> Params:
        return params | {"last": matrix.astype(np.float32) @ params["last"]}

    def compute_penalty(self, params: Params) -> Array | float:
        """A prior's cost of the flow's departure from a linear map, in nats.

        It is concave in the hidden units and in the curvature, so the data choose the kind.
        """
        if not self.widths:
            return 0.0
        d = len(params["last"])
        units = _sum_concavely((params["output"] ** 2).sum(axis=1), UNIT_SCALE * d)
        curvatures = _sum_concavely(jnp.diff(params["slopes"]) ** 2, CURVATURE_SCALE * d)
        return (
            UNIT_PENALTY * units
            + CURVATURE_PENALTY * curvatures
            + KNOT_PENALTY * (params["knots"] ** 2).sum()
        )

    def _build_layers(self, params: Params) -> Layers:
        d, width = len(params["last"]), max(self.widths)
        n_groups = min(d, self.n_groups)
        group = np.arange(d) * n_groups // d
        last_seen = np.arange(width) % max(n_groups - 1, 1)
        sees = np.c_[group <= last_seen[:, None], np.ones(width, dtype=bool)]
        exists = np.arange(width) < np.array(self.widths)[:, None, None]
        feeds = np.tile(group[:, None] > last_seen, (2, 1)) & exists
        return Layers(
            params["linear"],
            _tabulate_bins(params["knots"], params["slopes"], self.spline_bound),
            params["hidden"] * sees[None],
            params["output"] * feeds * self.output_gain,
        )

    def _compute_coupling(self, w: Layers, x: Array) -> tuple[Array, Array]:
        """The shift and the log-scale that each coordinate gets from earlier groups."""
        u = apply_affine(w.hidden, x)
        shift, raw_scale = jnp.split(
            w.output @ ((1 + u * u) * compute_inverse_root(1 + u * u) - 1), 2
        )
        return shift, raw_scale * compute_inverse_root(
            self.scale_softness**2 + raw_scale * raw_scale
        )


DEMIXERS["linear"] = Flow


def get_default_widths(n_sources: int) -> tuple[int, ...]:
    return (min(128, max(12, n_sources)),) * N_LAYERS


def _sum_concavely(squares: Array, scale: float) -> Array:
    """The sum of the square roots, smoothed at zero, and growing as a logarithm beyond `scale`."""
    return scale * jnp.log1p((jnp.sqrt(squares + 1e-3) - np.sqrt(1e-3)).sum() / scale)


def _solve_affine(matrix: Array, y: Array) -> Array:
    return jnp.linalg.inv(matrix[:, :-1]) @ (y - matrix[:, -1:])


def _tabulate_bins(knots: Array, log_slopes: Array, bound: float) -> Array:
    """Tabulate quadratic splines that map [-bound, bound] onto itself and go on straight.

    The result has shape (..., 4, n_pieces + 2): each bin's knot, value, slope and curvature.
    """
    widths = jax.nn.softmax(knots) * 2 * bound
    slopes = jnp.exp(log_slopes)
    rises = widths * (slopes[..., 1:] + slopes[..., :-1]) / 2
    gain = 2 * bound / rises.sum(axis=-1, keepdims=True)
    # Constant matrices place the rows, which compiles to less than padding and summing would.
    n = widths.shape[-1]
    before = np.triu(np.ones((n, n + 2), dtype=bool), 2)
    inside = np.eye(n, n + 2, 1, dtype=bool)
    left = np.eye(n + 1, dtype=bool)[:, np.r_[0, : n + 1]]
    curvatures = gain * jnp.diff(slopes) / (2 * widths)
    return jnp.stack(
        [
            widths @ before - bound,
            gain * rises @ before - bound,
            gain * slopes @ left,
            curvatures @ inside,
        ],
        axis=-2,
    )


def _look_up_bin(bins: Array, row: int, x: Array) -> tuple[Array, ...]:
    """The entries of the bin that holds each `x`, among the knots (row 0) or the values (row 1)."""
    # A chain of selections fuses into the loop that uses its result, which a gather does not.
    entries = [
        [jax.lax.broadcast_in_dim(entry, x.shape, [0]) for entry in jnp.unstack(column, axis=1)]
        for column in jnp.unstack(bins, axis=2)
    ]
    found = entries[0]
    for candidate in entries[1:]:
        is_beyond = x > candidate[row]
        found = [jax.lax.select(is_beyond, *pair) for pair in zip(candidate, found, strict=True)]
    return tuple(found)


@jax.custom_vjp
def _look_up_input_bin(bins: Array, x: Array) -> tuple[Array, ...]:
    return _look_up_bin(bins, 0, x)


def _compute_bin_gradient(
    saved: tuple[Array, Array], rows: tuple[Array, ...]
) -> tuple[Array, None]:
    """A row at a time: on the CPU, XLA would share one product among threads, at a loss."""
    bins, x = saved
    edges = jnp.pad(
        bins[:, 0, 1:, None], ((0, 0), (1, 1), (0, 0)), constant_values=(-np.inf, np.inf)
    )
    inside = ((edges[:, :-1] < x[:, None]) & (x[:, None] <= edges[:, 1:])).astype(x.dtype)
    return jnp.stack([jnp.einsum("dkn,dn->dk", inside, row) for row in rows], axis=1), None


_look_up_input_bin.defvjp(
    lambda bins, x: (_look_up_bin(bins, 0, x), (bins, x)), _compute_bin_gradient
)
