"""What `NonlinearPathICA` tells its user when a fit is unreliable, and what to do about it."""

from sklearn.exceptions import ConvergenceWarning

from .._input.paths import Paths
from .._nonlinear.counting import MAX_SOURCES
from .._nonlinear.fitting import MAX_RESIDUAL, NonlinearFit
from .._nonlinear.local_rank import count_shared_sources
from .._nonlinear.selection import FAILED_EXCESS
from .._preprocessing.counting import Count, is_mostly_noise
from .._preprocessing.recordings import Recordings
from .._training.loop import LEARNING_RATE, TrainingOptions
from .._warnings import emit_warning

MIN_CHECKED_RANK = 12  # a fit to fewer components is quick


def check_rank(paths: Paths, data: Recordings) -> None:
    """With `n_components=None`, refuse to separate what is clearly the sensors' own noise."""
    count = (rank := data.n_components) >= MIN_CHECKED_RANK and count_shared_sources(
        paths, data.ignored
    )
    if count and 4 * count.n_components <= rank:
        raise ValueError(
            f"n_components=None means all {rank} components, but the channels share only about "
            f"{count.n_components} sources, and the rest is sensor noise. Set n_components, or use "
            "n_components='auto'."
        )
    if is_mostly_noise(data):
        emit_warning(
            f"Most of the {rank} components look like noise, so this fit will be slow and poor. "
            "Set n_components, or use n_components='auto'.",
        )


def check_count_found(count: Count, data: Recordings) -> None:
    """Counting every direction is right only if the faintest are no noise."""
    is_every_direction = MAX_SOURCES < count.n_components == data.n_components
    if is_every_direction and is_mostly_noise(data, fraction=1 / 8, ratio=0.85):
        raise ValueError(
            f"n_components='auto' did not find the number of sources: no count up to {MAX_SOURCES} "
            f"explains the channels, and the faintest of their {data.n_components} directions are "
            "noise. Set n_components to a number."
        )


def warn_about_fit(fit: NonlinearFit, options: TrainingOptions) -> None:
    if not fit.is_identifiable:
        kept = "the linear solution" if fit.model.is_linear else "the earlier demixer"
        emit_warning(
            "These data show no dependence between neighbouring time points, and without it "
            f"nonlinear separation is impossible. The result is {kept}. Are the rows "
            "shuffled, or too few?",
        )
    elif fit.baselines:
        emit_warning(
            f"{fit.baselines}, and the sources stay dependent without those. Baselines keep "
            "the flow from learning a nonlinear mixing, so subtract them first.",
        )
    elif fit.status != "converged":
        emit_warning(_make_advice(fit, options), ConvergenceWarning)
    elif fit.has_gaussian_innovations:
        emit_warning(
            "Two or more innovations are Gaussian, so the coupled model determines their sources "
            "only up to a rotation. Use dynamics='auto' or 'independent'."
        )
    elif fit.residual_signal:
        emit_warning(
            f"The sources leave {fit.residual_signal:.0%} of the signal that the channels share, "
            f"and most good fits leave under {MAX_RESIDUAL:.0%}. Raise n_components or n_init."
        )
    elif fit.failed_contrast:
        emit_warning(
            f"The outputs are still dependent: their excess contrast is {fit.failed_contrast:.2f}, "
            f"and most good fits stay below {FAILED_EXCESS}. Check n_components, raise n_init, "
            "or run diagnose to see which components are affected."
        )


def _make_advice(fit: NonlinearFit, options: TrainingOptions) -> str:
    if fit.status == "stopped":
        return f"Training had not converged in {options.max_iter} steps. Raise max_iter."
    if options.learning_rate > LEARNING_RATE:
        return "Training diverged; the best iterate is kept. Lower learning_rate."
    advice = fit.model.stages[-1].objective.divergence_advice
    return f"Training diverged; the best iterate is kept. {advice}"
