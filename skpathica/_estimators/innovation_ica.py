"""Linear separation by innovations, as a scikit-learn estimator."""

from numbers import Integral, Real
from typing import Any

from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from .._linear.autoregression import MAX_REGRESSORS
from .._linear.fitting import fit_linear
from .._linear.separation import SolverOptions
from .._preprocessing.patterns import compute_variance_ratios
from .._preprocessing.recordings import ComponentLimit
from .._statistics import as_random_state
from .._warnings import emit_warning
from .separator import Separator

MAX_COMPONENTS = 512


class InnovationICA(Separator):
    """Linear ICA of what each time point adds to its past (Hyvärinen, 1998).

    Innovations are mixed by the same matrix as the sources, and are often more independent and
    less Gaussian. Sources come out with zero mean and unit variance, the slowest first, each
    positively correlated with the channel that it resembles most.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default=None
        How many principal components to separate, with each channel weighted by its signal over
        its noise. None means the rank of the data, and "auto" counts the directions that are not
        white noise. A float is the share of the standardised channels' variance to keep.
    order : int or "auto", default="auto"
        How many past points the predictor sees; 0 gives ordinary ICA. "auto" chooses up to 8 by
        Schwarz's criterion, and adds the lags round a strong period.
    predictor : None, "var", "difference" or regressor, default=None
        None predicts each source from its own past, which also separates Gaussian sources with
        different spectra. It changes to ordinary ICA where that leaves the sources more
        independent, and to "var" where they clearly drive each other.
        "var" is a vector autoregression, and "difference" predicts the previous point. A
        scikit-learn regressor predicts the whitened channels from their past.
    max_iter : int, default=200
        The most quasi-Newton steps.
    tol : float, default=2e-3
        Stop when the relative change of the unmixing matrix, in root mean square, is below this.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The sources are ``(X - mean_) @ components_.T``.
    mixing_ : ndarray of shape (n_features, n_components)
    mean_ : ndarray of shape (n_features,)
    patterns_ : ndarray of shape (n_features, n_components)
        The same as `mixing_`: what one standard deviation of each source adds to each channel.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each source's share of the channels' total variance, in their own units.
    lags_ : ndarray of int
        How many rows back the predictor looks.
    residual_memory_ : ndarray or None
        With ``n_components="auto"``, the fraction of the data's autocovariance that 0, 1, 2, ...
        components leave unexplained.
    ignored_rows_ : ndarray of int
        The rows without NaN that the fit did not learn from: artifacts, sentinels and
        repeated measurements. Rows are counted through all recordings.
    predictor_ : object
        The fitted predictor behind `innovations`.
    n_components_, n_features_in_, n_iter_ : int
    channel_names_in_ : tuple of str or None
        The channels' labels, from a data frame or from `interop.mne_data`.
    feature_names_in_ : ndarray of str
        Only if the channels had names.

    Examples
    --------
    >>> from skpathica.datasets import make_mixture
    >>> from skpathica.metrics import monomial_discordance
    >>> X, S = make_mixture(20_000, mixing="linear", random_state=0)
    >>> monomial_discordance(S, InnovationICA(random_state=0).fit_transform(X)) < 0.03
    True
    """

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        order: int | str = "auto",
        predictor: Any = None,
        max_iter: int = 200,
        tol: float = 2e-3,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.order = order
        self.predictor = predictor
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit(self, X: Any, y: Any) -> None:
        self._check_parameters()
        seed = as_random_state(self.random_state).randint(2**31)
        paths = self._read(X, reset=True)
        data = self._prepare(paths, self.n_components, self._get_component_limit())
        options = SolverOptions(seed, self.max_iter, self.tol)
        model, separation = fit_linear(data, self.order, self.predictor, options)
        if not separation.converged:
            message = f"InnovationICA did not converge in {self.max_iter} steps."
            emit_warning(f"{message} Raise max_iter or tol.", ConvergenceWarning)
        self._set_model(model, data, paths)
        self.explained_variance_ratio_ = compute_variance_ratios(data, model.mixing)
        self.n_iter_ = separation.n_iter

    components_ = property(lambda self: self.model_.unmixing)
    mixing_ = patterns_ = property(lambda self: self.model_.mixing)
    mean_ = property(lambda self: self.model_.mean)
    lags_ = property(lambda self: self.model_.lags)
    predictor_ = property(lambda self: self.model_.predictor)

    def score(self, X: Any, y: Any = None) -> float:
        """Say how independent the sources of `X` are. Higher is better; `y` is ignored.

        This is minus their lifted signature contrast, which assumes no model of the sources. So
        it compares any orders and predictors, for one number of components. The best is 0.
        """
        paths = self._read(X)
        return self.model_.score(self.model_.preprocessor.prepare(paths))

    def innovations(self, X: Any) -> Any:
        """Subtract from each point its prediction from the past.

        The result has the form, channels and units of `X`. Where the past reaches beyond the
        start of a recording, or into a gap, the first point after that stands in for it.
        """
        paths = self._read(X)
        return paths.restore(self.model_.compute_innovations(paths))

    def _get_refit_params(self) -> dict[str, Any]:
        return {"max_iter": min(self.max_iter, 20 + self.n_iter_)}

    def _check_parameters(self) -> None:
        if not (self.order == "auto" or (isinstance(self.order, Integral) and self.order >= 0)):
            raise ValueError(f"order must be 'auto' or an integer from 0 up, got {self.order!r}.")
        named = self.predictor is None or (
            isinstance(self.predictor, str) and self.predictor in ("var", "difference")
        )
        if not (
            named or (hasattr(self.predictor, "__sklearn_tags__") and is_regressor(self.predictor))
        ):
            raise ValueError(
                "predictor must be None, 'var', 'difference' or a scikit-learn regressor, got "
                f"{self.predictor!r}."
            )
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)

    def _get_component_limit(self) -> ComponentLimit:
        if self.order in ("auto", 0) or self.predictor == "difference":
            return ComponentLimit(MAX_COMPONENTS)
        most = min(MAX_COMPONENTS, MAX_REGRESSORS // int(self.order))
        return ComponentLimit(most, "order or n_components")
