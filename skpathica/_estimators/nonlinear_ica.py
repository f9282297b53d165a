"""Nonlinear separation, as a scikit-learn estimator."""

from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._demixers.base import DemixerOptions
from .._diagnostics.stability import compare_refits, compute_stability
from .._diagnostics.statistics import compute_statistics
from .._input.paths import Paths
from .._nonlinear.candidates import MIN_GAIN, FitOptions
from .._nonlinear.counting import MAX_SOURCES, count_sources
from .._nonlinear.fitting import NonlinearFit, fit_nonlinear
from .._nonlinear.local_rank import count_shared_sources
from .._nonlinear.warm_start import check_channel_ranges, continue_fit
from .._preprocessing.counting import Count
from .._preprocessing.patterns import Patterns
from .._preprocessing.recordings import Recordings, reduce_components
from .._statistics import as_random_state
from .._training.loop import LEARNING_RATE, TrainingOptions
from .nonlinear_options import (
    check_options,
    check_smoothing,
    get_component_limit,
    parse_layer_sizes,
)
from .nonlinear_warnings import check_count_found, check_rank, warn_about_fit
from .path_transformer import is_frame_list
from .separator import Separator, get_diagnostic_inputs
from .stream import SourceStream

REFIT_STEP_FRACTION = 0.8  # half of the data allows less precision


class NonlinearPathICA(Separator):
    """Nonlinear ICA for time series, by signature cumulants (Schell and Oberhauser).

    Learns a map whose outputs are independent as processes, which recovers each source up to a
    monotone map. The candidates are the linear solution, a normalising flow and, for redundant
    sensors, an autoencoder. The signature contrast selects among them. Sources come out with zero
    mean and unit variance, the slowest first, each positively correlated with the channel that it
    resembles most.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default=None
        The number of sources. None means the rank of the data, and "auto" counts them. A float is
        the share of the standardised channels' variance to keep, as in PCA.
    depth : int, default=3
        The signatures' truncation depth, at most 8, in the initialisation, the loss and the
        selection.
    window : int, default=2
        How many points make one path for the contrast. They lie `lag_` rows apart.
    contrast : {"lifted", "plain"}, default="lifted"
        "lifted" takes signatures that also hold each source's value and the time, and adds a model
        of each source given its own past. "plain" is the paper's equation 81 with nothing added.
    dynamics : {"auto", "independent", "coupled"}, default="auto"
        "coupled" sources drive each other, and only their innovations are independent. "auto" also
        trains that model if the independent one leaves outputs that predict each other.
    smoothing : {None, "causal", "two-sided"}, default=None
        Whether `transform` also reads earlier rows, or earlier and later ones. The data set the
        amount for each source. It bridges missing rows, and never joins two recordings. It does
        not affect the fit, so `set_params` can change it afterwards.
    demixer : None, "flow", "autoencoder", "mlp", "linear" or (function, parameters), default=None
        None selects, and any other value forces that model. "mlp" is an ordinary MLP, as in the
        paper. Your own ``function(parameters, X)`` is written in JAX and maps samples
        (n_samples, n_features), in their own units, to (n_samples, n_components). `parameters`
        holds the initial values: an array or a tree of arrays, of order 1.
    hidden_layer_sizes : "auto" or tuple of int, default="auto"
        One entry for each layer. For the flow, "auto" is 8 layers of `n_components` units, from 12
        to 128; fewer than 6 layers separate much less well. For "mlp" and the encoder it is two
        layers of 64. With ``demixer=None``, any other value than "auto" leaves only the linear
        solution and the flow with its likelihood as candidates.
    activation : {"tanh", "leaky_relu"}, default="tanh"
        For ``demixer="mlp"``.
    learning_rate : float, default=0.04
    max_iter : int, default=30000
        The most gradient steps, summed over all candidates, for each restart. That includes the
        learning-rate decay, and the slower repetition of a run that diverges.
    tol : float, default=0.025
        The learning rate starts to decay when 1,000 steps gain less than this, in nats for each
        source on validation data. Lower is slower and a little more accurate.
    n_init : int, default=1
        How many times to train each candidate. The restart with the least validation loss is kept.
    n_jobs : int or None, default=None
        How many of them to train at once, through joblib.
    warm_start : bool, default=False
        Update the last fit, in proportion to the new data's size. The whitening and the sources'
        order and signs stay.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    selection_results_ : dict of ndarray
        One entry for each candidate, in the order of training, as in ``cv_results_``. The columns
        are "candidate", "contrast", its "null_mean" and "null_std" under independence, the outputs'
        "autocorrelation", the "criterion" that is minimised, "n_iter" and "selected".
    nonlinear_gain_ : float
        How much better than the linear solution the selected model predicts validation data, in
        nats for each sample. 0 if the result is linear. For the plain contrast, how much that fell.
    coupling_ : ndarray of shape (n_components, n_components)
        Entry [i, j] is how much the past of source j improves the prediction of source i, in nats
        on held-out data. That is predictive (Granger) influence, not instantaneous effect.
    is_coupled_ : bool
        Whether the selected model lets the sources drive each other.
    is_linear_ : bool
        Whether the result is linear.
    stability_ : ndarray of shape (n_components,)
        Each source's concordance with its match in fresh fits to each half of the data, as in
        `diagnose`. NaN if ``n_init=1``, which saves those two fits.
    patterns_ : ndarray of shape (n_features, n_components)
        What one standard deviation of each source adds to each channel, on average over the data.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The share of the channels' total variance that each source predicts alone. What the
        sources explain only together is in nobody's share.
    lag_ : int
        The time scale chosen from the data, in rows.
    residual_memory_ : ndarray or None
        With ``n_components="auto"``, how much signal 0, 1, 2, ... components leave unexplained,
        relative to the first entry. It drops sharply at the number of sources.
    ignored_rows_ : ndarray of int
        The rows without NaN that the last fit did not learn from: artifacts, sentinels and
        repeated measurements. Rows are counted through all recordings.
    n_iter_ : int
        The gradient steps of all candidates together, at most `max_iter`.
    loss_curve_ : ndarray of shape (n_steps,)
        The candidates' training losses, one candidate after another.
    demixer_params_ : object
        The fitted parameters of your own demixer; None for the others.
    n_components_, n_features_in_ : int
    channel_names_in_ : tuple of str or None
        The channels' labels, from a data frame or from `interop.mne_data`.
    feature_names_in_ : ndarray of str
        Only if the channels had names.

    Examples
    --------
    >>> from skpathica.datasets import make_mixture
    >>> from skpathica.metrics import monomial_discordance
    >>> X, S = make_mixture(mixing="henon", random_state=0)
    >>> monomial_discordance(S, NonlinearPathICA(random_state=0).fit_transform(X)) < 0.05
    True
    """

    nonlinear_gain_: float

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        depth: int = 3,
        window: int = 2,
        contrast: str = "lifted",
        dynamics: str = "auto",
        smoothing: str | None = None,
        demixer: Any = None,
        hidden_layer_sizes: Any = "auto",
        activation: str = "tanh",
        learning_rate: float = LEARNING_RATE,
        max_iter: int = 30_000,
        tol: float = 0.025,
        n_init: int = 1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.depth = depth
        self.window = window
        self.contrast = contrast
        self.dynamics = dynamics
        self.smoothing = smoothing
        self.demixer = demixer
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state

    def _fit(self, X: Any, y: Any) -> None:
        check_options(self.get_params(deep=False))
        sizes = parse_layer_sizes(self.hidden_layer_sizes)
        training = TrainingOptions(
            self.max_iter,
            self.learning_rate,
            self.tol,
            int(self.depth),
            MIN_GAIN,
            False,
            bool(self.verbose),
        )
        options = FitOptions(
            DemixerOptions(self.demixer, sizes, self.activation),
            self.contrast,
            self.dynamics,
            int(self.depth),
            int(self.window),
            training,
            as_random_state(self.random_state).randint(2**31, size=self.n_init).tolist(),
            self.n_jobs,
        )
        is_warm = self.warm_start and hasattr(self, "model_")
        paths = self._read(X, reset=not is_warm)
        data, fit = self._fit_warm(paths, options) if is_warm else self._fit_cold(paths, options)
        warn_about_fit(fit, options.training)
        self._set_model(fit.model, data, paths)
        self.nonlinear_gain_ = fit.gain + (self.nonlinear_gain_ if is_warm else 0)
        self.selection_results_, self.loss_curve_ = fit.selection_results, fit.losses
        self.coupling_ = fit.coupling
        self.patterns_, self.explained_variance_ratio_ = fit.patterns
        self.stability_ = np.full(self.n_components_, np.nan)
        if self.n_init > 1:
            model, paths, refit = get_diagnostic_inputs(self, paths)
            statistics = compute_statistics(
                model, paths, rng := np.random.RandomState(options.seeds[0])
            )
            agreement = compare_refits(model, paths, refit, rng, self.n_jobs, bool(self.verbose))
            self.stability_ = compute_stability(agreement, statistics)

    def _fit_cold(self, paths: Paths, options: FitOptions) -> tuple[Recordings, NonlinearFit]:
        has_own_outputs = isinstance(self.demixer, tuple)
        n_components = None if has_own_outputs else self.n_components
        data = self._prepare(paths, n_components, get_component_limit(options))
        if self.n_components is None and self.demixer is None:
            check_rank(paths, data)
        fit = fit_nonlinear(paths, data, options)
        if has_own_outputs and self.n_components not in (None, "auto", n := fit.model.n_components):
            raise ValueError(f"n_components={self.n_components}, but the demixer has {n} outputs.")
        return data, fit

    def _fit_warm(self, paths: Paths, options: FitOptions) -> tuple[Recordings, NonlinearFit]:
        get_component_limit(options).check(self.n_components_)
        check_channel_ranges(self.model_, paths)
        data = self.model_.preprocessor.prepare(paths)
        n_components = self.n_components if isinstance(self.n_components, Integral) else None
        is_same = self.model_.stages[0].demixer.can_continue(options.architecture, data)
        is_same &= self.dynamics != ("independent" if self.is_coupled_ else "coupled")
        is_same &= self.contrast == "lifted" or not self.is_coupled_
        if not is_same or n_components not in (None, self.n_components_):
            raise ValueError(
                "warm_start cannot change n_components, demixer or hidden_layer_sizes, or the "
                "dynamics that were selected. Set warm_start=False to fit afresh."
            )
        patterns = Patterns(self.patterns_, self.explained_variance_ratio_)
        return data, continue_fit(self.model_, patterns, paths, data, options)

    def _count_sources(self, data: Recordings, paths: Paths) -> Count:
        linear = super()._count_sources(data, paths)
        if self.demixer == "linear" or linear.n_components - linear.n_white < 2:
            return linear
        if count := count_shared_sources(paths, data.ignored):
            return count
        reduced = reduce_components(data, paths, min(linear.n_components, MAX_SOURCES))
        count = count_sources(reduced, linear, as_random_state(self.random_state).randint(2**31))
        check_count_found(count, data)
        return count

    is_linear_ = property(lambda self: self.model_.is_linear)
    is_coupled_ = property(lambda self: self.model_.is_coupled)
    lag_ = property(lambda self: self.model_.preprocessor.lag)
    n_iter_ = property(lambda self: len(self.loss_curve_))

    @property
    def demixer_params_(self) -> Any:
        demixer, _, params = self.model_.stages[0]
        return demixer.export_params(params.demixer)

    def _transform(self, X: Any) -> Any:
        paths = self._read(X)
        check_smoothing(self.smoothing)
        if not self.smoothing:
            return paths.restore(self.model_.transform(paths))
        estimate, _ = self.model_.smooth(paths, self.smoothing == "causal")
        return paths.restore(estimate.mean.astype(paths.float_dtype))

    def estimate_std(self, X: Any) -> Any:
        """The standard error of each value of ``transform(X)``, in the same form and units.

        It is the distance from the best monotone map of the true source. It covers sensor noise,
        missing measurements and the usual error of a good fit, but not a failed separation.
        """
        if is_frame_list(X):
            return list(map(self.estimate_std, X))
        paths = self._read(X)
        check_smoothing(self.smoothing)
        std = paths.restore(self.model_.estimate_std(paths, self.smoothing))
        is_table = paths.form in ("recording", "long")
        return self._wrap_like(X, std, list(self.get_feature_names_out())) if is_table else std

    def make_stream(self) -> SourceStream:
        """An object whose ``transform(rows)`` smooths one recording causally, as its rows arrive.

        Its results, joined, equal those of ``smoothing="causal"``. Each row costs the same.
        """
        check_is_fitted(self)
        return SourceStream(self.model_, copy(self)._read)

    def innovations(self, X: Any) -> Any:
        """Subtract from each point's sources their prediction from the past, `lag_` rows apart.

        The result has the form and units of ``transform(X)``. A coupled model predicts from all
        sources, and any other from the source's own past. Where the past reaches beyond the start
        of a recording, or into a gap, the first point after that stands in for it.
        """
        paths = self._read(X)
        return paths.restore(self.model_.compute_innovations(paths))

    def score(self, X: Any, y: Any = None) -> float:
        """Say how well independent sources explain `X`. Higher is better; `y` is ignored.

        This is the log-likelihood of a point given its past, in nats above that of white noise,
        less a lifted contrast of fixed depth and window. So it compares fits with any depth,
        window, contrast or flow, and a demixer that discards signal scores badly. For noisy data
        a lower bound stands in for the likelihood, so compare such fits only with each other.
        """
        paths = self._read(X)
        return self.model_.score(self.model_.preprocessor.prepare(paths))

    def _get_refit_params(self) -> dict[str, Any]:
        n_steps = self.max_iter if self.warm_start else int(REFIT_STEP_FRACTION * self.n_iter_) + 1
        dynamics = "coupled" if self.is_coupled_ else "independent"
        return {
            "n_init": 1,
            "warm_start": False,
            "verbose": 0,
            "max_iter": n_steps,
            "dynamics": dynamics,
        }
