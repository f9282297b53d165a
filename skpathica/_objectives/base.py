"""The interface of an objective, and its evaluation on a batch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._demixers.base import Demixer, Params, ParamSpecs
from .._dependence.batch_contrast import compute_batch_contrast
from .._preprocessing.recordings import Recordings
from .subsequences import Batch, Subsequences

MARGINAL_WEIGHT = 0.2  # of the term that fixes each output's free monotone map
OBJECTIVES: dict[str, type[Objective]] = {}


class StageParams(NamedTuple):
    demixer: Params
    objective: Params
    increment_scales: Any  # the objective's unit for each output's increments; never trained


class Outputs(NamedTuple):
    """A batch after the demixer."""

    values: Array  # (n_sources, n_subsequences, n_times)
    log_determinant: Array  # (n_subsequences, n_times)
    elapsed: Array  # as in `Batch`
    depth: Array


class LossTerms(NamedTuple):
    fit: Any  # the term by which checkpoints are compared on validation data
    auxiliary: Any = 0  # noisier terms, whose weight is annealed
    marginal: Any = 0  # as `auxiliary`, but only for a flexible demixer


@dataclass(frozen=True)
class Objective(ABC):
    """A loss, with its own parameters and sampling. It is hashable, as a `Demixer` is."""

    name: ClassVar[str]  # in `selection_results_`
    stored_name: ClassVar[str | None] = None  # in model files; None if it gives no `score`
    stored_fields: ClassVar[dict[str, str]] = {}  # model-file key: field
    contrast: ClassVar[str] = "lifted"  # the value of the estimator's option that it serves
    assumes_no_noise: ClassVar[bool] = False  # so its outputs should be nearly independent
    is_coupled: ClassVar[bool] = False  # only the innovations are independent, not the outputs
    needs_shuffling: ClassVar[bool] = True  # it compares the subsequences within a batch
    relative_duration: ClassVar[float] = 1  # of each phase of the schedule
    max_loss_increase: ClassVar[float] = 1  # for each source; beyond it a run has diverged
    divergence_advice: ClassVar[str] = "Lower learning_rate."

    def __init_subclass__(cls) -> None:
        OBJECTIVES[cls.name] = cls

    @classmethod
    def from_data(cls, data: Recordings, depth: int) -> Self:
        return cls()

    @abstractmethod
    def make_sampler(self, data: Recordings, n_sources: int) -> Subsequences: ...

    @abstractmethod
    def compute_terms(self, params: StageParams, outputs: Outputs) -> LossTerms: ...

    @property
    def label(self) -> str:
        return self.name

    def supports(self, demixer: Demixer) -> bool:
        return True

    def adapt_to(self, demixer: Demixer, data: Recordings) -> Self:
        """The form of this objective that suits a demixer that it supports."""
        return self

    def configure(self, depth: int, window: int) -> Self:
        """Take the estimator's options, as far as they leave the parameters' shapes unchanged."""
        return self

    def pad_terms(self, n_sources: int) -> Self:
        """A form to compile that other depths share. It has the same loss on this one's batches."""
        return self

    def get_priority(self, data: Recordings) -> int:
        """Among a demixer's objectives, the highest trains first."""
        return 0

    def init_params(self, increment_scales: np.ndarray, rng: np.random.Generator) -> Params:
        return {}

    def compute_penalty(self, params: Params) -> Array | float:
        """Minus the logarithm of the parameters' prior density, up to a constant."""
        return 0.0

    def scale_learning_rate(self, demixer_factor: float) -> float:
        """The factor on `learning_rate`, from the one that the demixer allows."""
        return demixer_factor

    def scale_tolerance(self, tol: float) -> float:
        """The gain in 1,000 steps below which the learning rate starts to decay."""
        return tol

    def get_decay_fraction(self, n_sources: int) -> float:
        """The length of the learning-rate decay, relative to the longest."""
        return self.relative_duration

    def estimate_rotation(self, demix: Any, sampler: Subsequences, n_sources: int) -> Any:
        """A matrix for the outputs of `demix` that gradients would barely find, or None."""
        return None

    def refine_params(self, demixer: Demixer, params: StageParams, data: Recordings) -> StageParams:
        """At the start and the middle of the decay, a way out of a local optimum."""
        return params

    def align_outputs(self, demixer: Demixer, params: StageParams) -> StageParams:
        """After training, equivalent parameters in which the outputs are the sources."""
        return params

    def prepare_score(self, data: Recordings, n_sources: int) -> tuple[Subsequences, float]:
        """The sampler of `score`, and the fit term's value for white noise."""
        return self.make_sampler(data, n_sources), 0.0

    def describe_params(self, n_sources: int) -> ParamSpecs:
        return {}


def demix_batch(demixer: Demixer, params: Params, batch: Batch) -> Outputs:
    y, log_determinant = demixer.forward(params, batch.values.reshape(len(batch.values), -1))
    shape = batch.elapsed.shape
    return Outputs(
        y.reshape(-1, *shape), log_determinant.reshape(shape), batch.elapsed, batch.depth
    )


def compute_moment_penalty(outputs: Outputs) -> Array:
    """Fixes each output's mean and variance, for an objective that leaves them free to drift."""
    y = outputs.values.reshape(len(outputs.values), -1)
    return 1.5 * jnp.sum(y.mean(axis=1) ** 2 + jnp.log(y.var(axis=1) + 1e-6) ** 2)


def compute_output_contrast(
    outputs: Outputs, depth: Any, window: int, padded_depth: int | None = None
) -> Array:
    """The lifted contrast over the whole windows in each subsequence."""
    n_sources, _, n_times = outputs.values.shape
    n_used = n_times - n_times % window
    windows = outputs.values[..., :n_used].reshape(n_sources, -1, window).transpose(2, 0, 1)
    elapsed = outputs.elapsed[:, :n_used:window].ravel()
    return compute_batch_contrast(windows, elapsed, depth, padded_depth)
