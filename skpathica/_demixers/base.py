"""The interface of a demixer. In the JAX methods, samples are columns."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from .._execution import WIDE_VECTORS, map_rows
from .._preprocessing.recordings import Recordings

type Params = dict[str, Any]  # matrices or stacks of matrices, as the optimiser needs
type ParamSpecs = dict[str, tuple[str, tuple[int, ...]]]  # model-file key: name and shape

CACHED_ROWS = 1024  # so few keep a layer's activations in the cache
DEMIXERS: dict[str, type[Demixer]] = {}


class DemixerOptions(NamedTuple):
    """The options of the estimator that describe a demixer."""

    demixer: Any
    hidden_layer_sizes: tuple[int, ...] | None  # None is "auto"
    activation: str


class LinearMap(NamedTuple):
    """The linear solution, between a demixer's inputs and sources of unit variance."""

    unmixing: np.ndarray
    mixing: np.ndarray


@dataclass(frozen=True)
class Demixer(ABC):
    """An architecture. It is hashable, so compiled code is shared between equal ones."""

    name: ClassVar[str]  # in the `demixer` option and in `selection_results_`
    stored_name: ClassVar[str | None] = None  # in model files; None if they cannot hold it
    stored_fields: ClassVar[dict[str, str]] = {}  # model-file key: field
    is_automatic: ClassVar[bool] = False  # a candidate when `demixer` is None
    is_injective: ClassVar[bool] = True  # so that a likelihood can use its Jacobian
    starts_linear: ClassVar[bool] = True  # `init_params` reproduces the linear solution
    has_decoder: ClassVar[bool] = False  # `inverse` is learned, and only approximate

    def __init_subclass__(cls) -> None:
        DEMIXERS[cls.name] = cls

    @classmethod
    @abstractmethod
    def from_options(cls, options: DemixerOptions, data: Recordings) -> Self: ...

    @abstractmethod
    def init_params(
        self, inputs: Recordings, linear: LinearMap, rng: np.random.Generator
    ) -> Params:
        """The parameters at which training starts."""

    @abstractmethod
    def forward(self, params: Params, x: Array) -> tuple[Array, Array]:
        """The outputs, and the logarithm of the Jacobian's determinant at each sample."""

    @abstractmethod
    def inverse(self, params: Params, y: Array) -> Array: ...

    @abstractmethod
    def rotate_outputs(self, params: Params, matrix: np.ndarray) -> Params:
        """The parameters whose outputs are `matrix` times those of `params`, if there are any."""

    @property
    def is_flexible(self) -> bool:
        """Whether it can give each output any distribution, and any rotation."""
        return True

    def improve_params(
        self, params: Params, inputs: Recordings, depth: int, rng: np.random.Generator
    ) -> Params:
        """A better start that needs no training, or else `params` themselves."""
        return params

    def is_applicable(self, data: Recordings) -> bool:
        """Whether it is an automatic candidate for these data."""
        return self.is_automatic

    def prepare_inputs(self, data: Recordings) -> Recordings:
        """`data` has one whitened component for each source. A demixer may read more."""
        return data

    def get_learning_rate_factor(self, n_sources: int) -> float:
        return 1

    def compute_penalty(self, params: Params) -> Array | float:
        """Minus the logarithm of the parameters' prior density, up to a constant."""
        return 0.0

    def compute_auxiliary_loss(self, params: Params, x: Array, y: Array, progress: Array) -> Any:
        """A loss beside the objective's. `progress` of the learning-rate decay is 0 to 1."""
        return 0.0

    def describe_params(self, n_inputs: int, n_sources: int) -> ParamSpecs:
        return {}

    def export_params(self, params: Params) -> Any:
        """The value of `demixer_params_`."""
        return None

    def can_continue(self, options: DemixerOptions, data: Recordings) -> bool:
        """Whether a warm start with `options` describes this architecture."""
        if options.hidden_layer_sizes is None and options.demixer in (None, self.name):
            # "auto" continues any width, such as one that another release chose.
            return self.is_flexible and (self.is_automatic or options.demixer == self.name)
        return options.demixer in (None, self.name) and self == self.from_options(options, data)


def apply_affine(matrix: Any, x: Any) -> Any:
    """Apply matrices whose last column is the bias."""
    return matrix[..., :-1] @ x + matrix[..., -1:]


def compute_inverse_root(x: Array) -> Array:
    """In float64, a Newton step from the float32 value is good to 1e-13, and far quicker."""
    rough = jax.lax.rsqrt(x.astype(np.float32)).astype(x.dtype)
    return rough if x.dtype == np.float32 else rough * (1.5 - 0.5 * x * rough * rough)


def apply_forward(demixer: Demixer, params: Params, rows: np.ndarray) -> np.ndarray:
    """The outputs for whitened `rows`, in float64."""
    return map_rows(partial(forward_rows, demixer), params, rows.astype(np.float64, copy=False))


def apply_inverse(demixer: Demixer, params: Params, rows: np.ndarray) -> np.ndarray:
    """The whitened rows that have these outputs."""
    return map_rows(partial(inverse_rows, demixer), params, rows)


@jax.jit(static_argnums=0, compiler_options=WIDE_VECTORS)
def forward_rows(demixer: Demixer, params: Params, rows: Array) -> Array:
    blocks = rows.reshape(-1, math.gcd(len(rows), CACHED_ROWS), rows.shape[1])
    outputs = jax.lax.map(lambda block: demixer.forward(params, block.T)[0].T, blocks)
    return outputs.reshape(len(rows), -1)


@jax.jit(static_argnums=0)
def inverse_rows(demixer: Demixer, params: Params, rows: Array) -> Array:
    return demixer.inverse(params, rows.T).T
