"""Checks on the options of `NonlinearPathICA`, and the sizes that follow from them."""

from bisect import bisect
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._demixers.base import DEMIXERS
from .._demixers.flow import get_default_widths
from .._demixers.mlp import ACTIVATIONS
from .._execution import get_batch_factor
from .._nonlinear.candidates import FitOptions
from .._objectives.base import OBJECTIVES
from .._objectives.likelihood import BATCH_SIZE, MAX_TIMES
from .._objectives.plain_contrast import get_batch_size
from .._preprocessing.recordings import ComponentLimit
from ..signatures._algebra import n_words

DYNAMICS = "auto", "independent", "coupled"
SMOOTHINGS = None, "causal", "two-sided"
MAX_DEPTH = 8
MAX_WINDOW = 1000
MAX_LAYERS = 64
MAX_WIDTH = 1024
MAX_COMPONENTS = 256
MAX_WEIGHTS = 2**21
MAX_BATCH_VALUES = 2**26


def check_options(options: dict[str, Any]) -> None:
    """Check what can be checked without the data."""
    for name, low, high in [
        ("depth", 1, MAX_DEPTH),
        ("window", 2, MAX_WINDOW),
        ("max_iter", 1, None),
        ("n_init", 1, None),
    ]:
        check_scalar(options[name], name, Integral, min_val=low)
        if high and options[name] > high:
            raise ValueError(f"{name}={options[name]} is over the limit of {high}. Lower {name}.")
    check_scalar(
        options["learning_rate"],
        "learning_rate",
        Real,
        min_val=0,
        max_val=np.inf,
        include_boundaries="neither",
    )
    check_scalar(options["tol"], "tol", Real, min_val=0)
    check_scalar(options["verbose"], "verbose", (Integral, np.bool_))
    check_scalar(options["warm_start"], "warm_start", (bool, np.bool_))
    if np.isnan([options["learning_rate"], options["tol"]]).any():
        raise ValueError("learning_rate and tol must not be NaN.")
    if options["contrast"] not in (contrasts := sorted({k.contrast for k in OBJECTIVES.values()})):
        raise ValueError(f"contrast must be one of {contrasts}, got {options['contrast']!r}.")
    if options["contrast"] == "plain" and options["depth"] < 2:
        raise ValueError("The plain contrast has no terms at depth 1. Use a depth of 2 or more.")
    demixer = options["demixer"]
    own = isinstance(demixer, tuple) and len(demixer) == 2 and callable(demixer[0])
    names = sorted(DEMIXERS.keys() - {"function"})
    if not (own or demixer is None or (isinstance(demixer, str) and demixer in names)):
        raise ValueError(
            f"demixer must be None, one of {names} or a pair (function, parameters), got "
            f"{demixer!r}."
        )
    if (dynamics := options["dynamics"]) not in DYNAMICS:
        raise ValueError(f"dynamics must be one of {DYNAMICS}, got {dynamics!r}.")
    if dynamics == "coupled" and (demixer not in (None, "flow") or options["contrast"] != "lifted"):
        raise ValueError("dynamics='coupled' needs contrast='lifted', and demixer=None or 'flow'.")
    check_smoothing(options["smoothing"])
    if options["activation"] not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {ACTIVATIONS}, got {options['activation']!r}.")
    sizes = parse_layer_sizes(options["hidden_layer_sizes"])
    if sizes is not None and demixer in ("mlp", "autoencoder"):
        if not sizes:
            raise ValueError(f"demixer={demixer!r} needs at least one entry in hidden_layer_sizes.")
        if sum(a * b for a, b in pairwise(sizes)) > MAX_WEIGHTS:
            raise ValueError(f"The limit is {MAX_WEIGHTS:,} weights. Lower hidden_layer_sizes.")


def check_smoothing(smoothing: Any) -> None:
    if smoothing not in SMOOTHINGS:
        raise ValueError(f"smoothing must be one of {SMOOTHINGS}, got {smoothing!r}.")


def parse_layer_sizes(sizes: Any) -> tuple[int, ...] | None:
    """None stands for "auto"."""
    if isinstance(sizes, str) and sizes == "auto":
        return None
    widths = np.atleast_1d(sizes)
    if widths.ndim != 1 or (widths.size and (widths.dtype.kind not in "iu" or widths.min() < 1)):
        raise ValueError(f"hidden_layer_sizes must be 'auto' or positive integers, got {sizes!r}.")
    if len(widths) > MAX_LAYERS or widths.max(initial=0) > MAX_WIDTH:
        raise ValueError(
            f"The limits are {MAX_LAYERS} layers and {MAX_WIDTH} units in each. Lower "
            "hidden_layer_sizes."
        )
    return tuple(widths.tolist())


def get_component_limit(options: FitOptions) -> ComponentLimit:
    """The most components for which the flow's weights, and one batch, fit in memory."""
    contrast, depth, window = options.contrast, options.depth, options.window
    n_points, batch_size = max(MAX_TIMES, window), BATCH_SIZE * get_batch_factor()
    if contrast == "plain":
        n_points, batch_size = window, get_batch_size(window)

    def is_too_large(d: int) -> bool:
        widths = options.architecture.hidden_layer_sizes or get_default_widths(d)
        n_weights = len(widths) * d * (d + 3 * max(widths, default=0))
        if contrast == "plain":
            per_window = n_words(d - 1, depth - 1) * max(1, d * depth**3 // batch_size)
        else:
            per_window = d * 2 ** (depth + 2)
        n_values = batch_size * (n_points // window * per_window + 64 * n_points * d)
        return n_weights > MAX_WEIGHTS or n_values > MAX_BATCH_VALUES

    most = bisect(range(1, MAX_COMPONENTS + 1), False, key=is_too_large)
    if most == MAX_COMPONENTS:
        return ComponentLimit(most)
    return ComponentLimit(most, "depth, window, hidden_layer_sizes or n_components")
