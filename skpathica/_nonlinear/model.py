"""A fitted nonlinear model: a sequence of stages, each of which reads the outputs of the last."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from sklearn.exceptions import ConvergenceWarning

from .._demixers.base import Demixer, apply_forward, apply_inverse, forward_rows
from .._dependence.contrast import CONTRAST_SAMPLES, DEFAULT_DEPTH
from .._dependence.rotation import estimate_rotation
from .._execution import map_rows, run
from .._input.paths import Paths
from .._input.segments import Segments
from .._linear.autoregression import Autoregression, map_windows
from .._model import SeparationModel
from .._objectives.base import Objective, StageParams, compute_output_contrast, demix_batch
from .._objectives.subsequences import Batch
from .._preprocessing.conventions import Scaling
from .._preprocessing.recordings import Recordings
from .._preprocessing.sensors import WIDE, get_imputer
from .._preprocessing.whitening import Whitening
from .._smoothing.kalman import Estimate
from .._smoothing.smoother import Smoother
from .._training.step import Stage
from .._warnings import emit_warning
from .dynamics import standardize_innovations

type Stages = tuple[Stage, ...]

SCORE_CONTRAST_WEIGHT = 0.25
OLD_MODEL_MESSAGE = (
    "This model was saved by a release before {}, and has no {}. Fit it again, or update it with "
    "warm_start=True."
)


@dataclass(frozen=True, eq=False)
class NonlinearModel(SeparationModel):
    stages: Stages
    scaling: Scaling
    n_samples_seen: int  # over all warm starts
    predictor: Autoregression | None  # of independent sources, each from its own past
    smoother: Smoother | None = None  # None in a model of format 5 or earlier

    @property
    def is_coupled(self) -> bool:
        return self.stages[-1].objective.is_coupled

    @property
    def n_components(self) -> int:
        return len(self.scaling.mean)

    def unmix(self, rows: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        return unmix_rows(self.stages, self.preprocessor.whitening, rows, self.scaling, dtype)

    def transform(self, paths: Paths) -> np.ndarray:
        unmix = partial(self.unmix, dtype=paths.float_dtype)
        return paths.mapped(unmix, self.n_components, get_imputer(self.preprocessor.factors))

    def unmix_whitened(self, rows: np.ndarray) -> np.ndarray:
        return self.scaling.apply(apply_stages(self.stages, rows))

    def mix(self, sources: np.ndarray) -> np.ndarray:
        if self.smoother and (self.smoother.decoder.is_poisson or self.smoother.n_refinements):
            return self.smoother.decoder.decode(sources)
        rows = self.scaling.invert(sources)
        for demixer, _, params in reversed(self.stages):
            outputs, rows = rows, apply_inverse(demixer, params.demixer, rows)
            if not demixer.has_decoder:
                _check_inverse(apply_forward(demixer, params.demixer, rows), outputs)
        return rows @ self.preprocessor.whitening.inverse.T + self.preprocessor.whitening.mean

    def estimate_std(self, paths: Paths, smoothing: str | None) -> np.ndarray:
        smoother = self._get_smoother()
        if smoothing:
            estimate, _ = self.smooth(paths, smoothing == "causal")
            variances = smoother.add_lasting_errors(estimate.variance)
        else:
            variances = smoother.estimate_variances(self.transform(paths), paths.rows)
        return np.sqrt(variances).astype(paths.float_dtype)

    def smooth(self, paths: Paths, is_causal: bool, states: Any = None) -> tuple[Estimate, Any]:
        """With the `states` that a causal call gave, `paths` continue that call's recording."""
        smoother, factors = self._get_smoother(), self.preprocessor.factors
        if factors and smoother.n_refinements:  # the outputs are then only a first estimate
            factors = factors._replace(max_posterior_variance=np.inf)
        outputs = paths.mapped(self.unmix, self.n_components, get_imputer(factors))
        is_start = (paths.recordings.ages() == 0) & (states is None)
        return smoother.smooth(outputs.astype(float), paths.rows, is_start, is_causal, states)

    def _get_smoother(self) -> Smoother:
        if not self.smoother:
            raise ValueError(OLD_MODEL_MESSAGE.format("0.8.0", "noise model"))
        return self.smoother

    def extract_independent(
        self, sources: np.ndarray, segments: Segments
    ) -> tuple[np.ndarray, Segments]:
        if not self.is_coupled:
            return sources, segments
        errors, runs = standardize_innovations(
            self.stages[-1], self.scaling.invert(sources.T).T, segments
        )
        return np.sign(self.scaling.matrix) @ errors, runs

    def compute_innovations(self, paths: Paths) -> np.ndarray:
        """Each row's sources less their prediction from the past."""
        objective: Any = self.stages[-1].objective
        if not (self.predictor or self.is_coupled):
            raise ValueError(OLD_MODEL_MESSAGE.format("0.7.0", "predictor"))

        def subtract_prediction(rows: np.ndarray, past: np.ndarray) -> np.ndarray:
            if self.predictor:
                return rows - self.predictor.predict(past.reshape(len(rows), -1))
            outputs = self.scaling.invert(past).reshape(len(rows), -1)
            return rows - self.scaling.apply(
                objective.predict(self.stages[-1].params, outputs.T)[0].T
            )

        lags = self.predictor.lags if self.predictor else np.arange(1, objective.order + 1)
        sources = replace(paths, rows=self.transform(paths))
        return map_windows(sources, (self.preprocessor.lag or 1) * lags, subtract_prediction)

    def score(self, data: Recordings) -> float:
        """The last objective's fit above that of white noise, less a contrast of fixed form.

        That includes the fraction of each output that `estimate_rotation` would replace.
        """
        *earlier, (demixer, objective, params) = self.stages
        inputs = read_outputs(tuple(earlier), data)
        sampler, white_noise_loss = objective.prepare_score(inputs, self.n_components)
        objective, batches = (
            objective.configure(DEFAULT_DEPTH, 2),
            sampler.sample_evenly(shuffle=True),
        )
        loss = float(run(_compute_score_loss, demixer, objective, params, batches))
        series, segments = data.series(CONTRAST_SAMPLES)
        sources = self.unmix_whitened(series.T).T
        rotation = None if self.is_coupled else estimate_rotation(sources, segments, DEFAULT_DEPTH)
        if rotation is not None:
            loss += SCORE_CONTRAST_WEIGHT * np.sum(1 - (rotation**2).max(axis=1))
        return float(white_noise_loss - loss) if np.isfinite(loss) else -np.inf


def apply_stages(stages: Stages, rows: np.ndarray) -> np.ndarray:
    """The last stage's outputs for whitened `rows`."""
    for demixer, _, params in stages:
        rows = apply_forward(demixer, params.demixer, rows)
    return rows


def read_outputs(stages: Stages, data: Recordings) -> Recordings:
    """The data as the stage after `stages` reads them."""
    if not stages:
        return data
    n_outputs = len(stages[-1].params.increment_scales)
    return data.map_samples(lambda rows: apply_stages(stages, rows), n_outputs)


def unmix_rows(
    stages: Stages,
    whitening: Whitening,
    rows: np.ndarray,
    scaling: Scaling | None = None,
    dtype: Any = np.float64,
) -> np.ndarray:
    """The outputs for rows of channels. `scaling` fixes their order, sign and scale.

    The stages compute in `dtype`. The whitening removes large offsets, so it is always in float64.
    """
    if rows.shape[1] > WIDE:  # so few such rows come at a time that padding them would cost most
        outputs = apply_stages(stages, whitening.apply(rows))
        return scaling.apply(outputs) if scaling else outputs

    cast_scaling = scaling and Scaling(*(x.astype(dtype) for x in scaling))

    def unmix_chunk(weights: Any, chunk: np.ndarray) -> np.ndarray:
        # One large product would wake BLAS threads, which then compete with ours.
        y: Any = whitening.apply(chunk).astype(dtype, copy=False)
        for stage, params in zip(stages, weights, strict=True):
            y = forward_rows(stage.demixer, params, y)
        return cast_scaling.apply(np.asarray(y)) if cast_scaling else y

    return map_rows(unmix_chunk, [stage.params.demixer for stage in stages], rows, dtype)


def _check_inverse(round_trip: np.ndarray, outputs: np.ndarray) -> None:
    is_close = abs(round_trip - outputs).max(axis=1) < 1e-4 * (1 + abs(outputs).max(axis=1))
    if not is_close.all():
        emit_warning(
            f"The inverse did not converge at {np.sum(~is_close)} of {len(outputs)} points, which "
            "may lie outside the demixer's range.",
            ConvergenceWarning,
        )


@jax.jit(static_argnums=(0, 1))
def _compute_score_loss(
    demixer: Demixer, objective: Objective, params: StageParams, batches: Batch
) -> Array:
    def evaluate_batch(batch: Batch) -> Array:
        outputs = demix_batch(demixer, params.demixer, batch)
        contrast = 0 if objective.is_coupled else compute_output_contrast(outputs, DEFAULT_DEPTH, 2)
        return objective.compute_terms(params, outputs).fit + SCORE_CONTRAST_WEIGHT * contrast

    return jax.lax.map(evaluate_batch, batches).mean()
