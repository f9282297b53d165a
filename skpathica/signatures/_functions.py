"""The public functions: they check their input, then call compiled code."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.utils import check_scalar

from .._execution import WIDE_VECTORS, get_thread_count, run, run_each
from .._input.axis_order import check_axis_order
from .._input.labels import get_row_index
from .._input.paths import as_paths, is_recording_list
from .._input.segments import Segments
from . import _unbiased
from ._algebra import (
    concatenated,
    flatten,
    in_batches,
    logarithm,
    n_words,
    signature_levels,
    steps_of,
)
from ._plain_contrast import plain_contrast, standard_scales

MAX_DEPTH = 16
MAX_WORDS = 2**20
MAX_VALUES = 2**29
LANE_BYTES = 256  # for one term of all the pieces of a long path
LONG = 1024  # points
MIN_THREADED_VALUES = 2**15  # values, for threads to be worth their start


def signature(paths: Any, depth: int) -> Any:
    """Compute the truncated signature of each path.

    Parameters
    ----------
    paths : array of shape (n_times, n_features) or (n_paths, n_times, n_features), or list
        One path, a stack, a list of paths of any lengths, or a frame indexed by (instance, time).
    depth : int
        The length of the longest words.

    Returns
    -------
    array of shape (n_words,) or (n_paths, n_words), or list
        ``n_words`` is ``1 + n_features + ... + n_features**depth``.

    Examples
    --------
    >>> signature([[0, 0], [1, 0], [1, 2]], 2)
    array([1. , 1. , 2. , 0.5, 2. , 0. , 2. ])
    """
    terms = _evaluate(_signatures, _as_stack(paths), depth)
    if is_recording_list(paths):
        return list(terms)
    is_long_format = getattr(get_row_index(paths), "nlevels", 1) > 1
    return terms if is_long_format or np.ndim(paths) == 3 else terms[0]


def expected_signature(paths: Any, depth: int) -> Any:
    """Average the signatures of a stack or list of paths (equation 77).

    Takes the arguments of `signature`, and returns an array of shape (n_words,).

    Examples
    --------
    >>> expected_signature([[[0], [1]], [[0], [3]]], 2)
    array([1. , 2. , 2.5])
    """
    return _evaluate(_expected, _as_stack(paths), depth)


def signature_cumulants(
    paths: Any, depth: int, *, standardize: bool = False, unbiased: bool = False
) -> Any:
    """Compute the logarithm of the expected signature (equation 78).

    Parameters
    ----------
    paths, depth
        As for `signature`. Each path is one sample.
    standardize : bool, default=False
        Divide each cumulant by the square root of that of the word (v, v), once for each of
        its letters v (equation 79). The result does not depend on the channels' units.
    unbiased : bool, default=False
        Use the estimators of Bonnier and Oberhauser, which matter when paths are few. For one
        channel they are Fisher's k-statistics over the factorials. They need at least `depth`
        paths, and a depth of at most 6. `standardize` takes ratios of them, which are biased.

    Returns
    -------
    array of shape (n_words,)
        The first entry, for the empty word, is 0.

    Examples
    --------
    >>> signature_cumulants([[[0], [1]], [[0], [3]]], 2)  # the mean, and half the variance
    array([0. , 2. , 0.5])
    >>> signature_cumulants([[[0], [1]], [[0], [3]]], 2, unbiased=True)
    array([0., 2., 1.])
    """
    stack = _as_stack(paths)
    if unbiased:
        _check_unbiased(len(stack), depth)
    function = partial(_cumulants, standardize=bool(standardize), unbiased=bool(unbiased))
    return _evaluate(function, _rescaled(stack) if standardize else stack, depth)


def signature_contrast(paths: Any, depth: int) -> Any:
    """Sum the squared standardised cross-cumulants of the channels (equation 81).

    Takes the arguments of `signature`; each path is one sample. The result is a scalar that
    tends to 0 for independent channels. It can also vanish for dependent ones: see
    `skpathica.metrics.independence_test` for a sharper measure.

    Examples
    --------
    >>> paths = np.random.default_rng(0).standard_normal((5000, 10, 2)).cumsum(axis=1)
    >>> bool(signature_contrast(paths, 3) < 0.05 < signature_contrast(paths @ [[1, 1], [0, 1]], 3))
    True
    """
    return _evaluate(_contrast, _rescaled(_as_stack(paths)), depth)


def _check_unbiased(n_paths: int, depth: int) -> None:
    check_scalar(depth, "depth", Integral, min_val=1)
    if depth > _unbiased.MAX_DEPTH:
        raise ValueError(
            f"The limit for unbiased cumulants is depth {_unbiased.MAX_DEPTH}, got {depth}."
        )
    if n_paths < depth:
        raise ValueError(
            f"Unbiased cumulants of depth {depth} need at least {depth} paths, got {n_paths}."
        )


def _as_stack(paths: Any) -> Any:
    """Make one array of the paths. Repeating a path's last point does not change it."""
    if is_recording_list(paths) and any(isinstance(path, Array) for path in paths):
        longest = max(map(len, paths))
        paths = jnp.stack([jnp.pad(p, ((0, longest - len(p)), (0, 0)), "edge") for p in paths])
    if isinstance(paths, Array):
        if paths.ndim not in (2, 3) or not paths.size:
            raise ValueError(f"Expected a path or a stack of paths, got shape {paths.shape}.")
        if paths.shape[-1] > paths.shape[-2] and not isinstance(paths, jax.core.Tracer):
            check_axis_order(as_paths(paths))
        return paths.astype(jnp.result_type(paths, 1.0)).reshape(-1, *paths.shape[-2:])

    data = as_paths(paths)
    check_axis_order(data)
    runs = Segments.of(data.complete_rows(), data.lengths)
    owners = data.lengths.cumsum().searchsorted(runs.starts, side="right")
    if not np.array_equal(owners, np.arange(len(data.lengths))):
        raise ValueError(
            "A path is empty or has a gap of NaN inside it, where its signature is undefined. "
            "Split it at the gap. Only NaN at either end counts as padding."
        )
    rows, longest = data.rows.astype(data.float_dtype, copy=False), runs.lengths.max()
    if len(runs.starts) * longest > MAX_VALUES:
        raise ValueError("The paths are too many and too unequal in length. Pass them in groups.")
    if (runs.lengths == len(rows) / len(runs.starts)).all():
        return rows.reshape(len(runs.starts), longest, -1)
    return rows[runs.starts[:, None] + np.minimum(np.arange(longest), runs.lengths[:, None] - 1)]


def _rescaled(stack: Any) -> Any:
    """Bring NumPy paths to about unit size, so that no unit can overflow a standardised result."""
    if isinstance(stack, Array):
        return stack
    spread = np.ptp(stack[:, -1] - stack[:, 0], axis=0)
    if not spread.all():
        raise ValueError(
            f"Channel {spread.argmin()} has the same increment in every path, so it cannot be "
            "standardised. Pass several paths, for example the windows of a recording."
        )
    return np.ldexp(stack, -np.frexp(spread)[1])  # a power of two adds no rounding error


def _evaluate(function: Callable[[Array, int], Array], stack: Any, depth: int) -> Any:
    check_scalar(depth, "depth", Integral, min_val=1, max_val=MAX_DEPTH)
    n_paths, _, n_features = stack.shape
    reduced = function is _contrast
    size = n_words(n_features - reduced, int(depth) - reduced)
    if size * (n_features * depth if reduced else 1) > MAX_WORDS or size * n_paths > MAX_VALUES:
        raise ValueError(
            f"depth={depth} with {n_features} channels gives {size:,} terms for each of "
            f"{n_paths:,} paths. The limits are {MAX_WORDS:,} cumulants and {MAX_VALUES:,} terms "
            "in all. Lower the depth or the number of channels, and check that time is the "
            "second-last axis."
        )
    if isinstance(stack, Array):
        return function(stack, int(depth))
    if function is _signatures:
        return _on_all_cores(stack, int(depth))
    return np.array(run(function, stack, int(depth), x64=True))[()]


def _call_in_float64(function: Callable[[Array], Array], stack: Array) -> Array:
    """Cumulants are small differences of large moments, which float32 would lose."""

    def evaluate(paths: Array) -> Array:
        with jax.enable_x64(True):
            return function(paths.astype(np.float64)).astype(paths.dtype)

    def pull_back(paths: Array, cotangent: Array) -> tuple[Array]:
        with jax.enable_x64(True):  # transposition would otherwise run outside this context
            return jax.vjp(evaluate, paths)[1](cotangent)

    if stack.dtype == np.float64:
        return function(stack)
    differentiable = jax.custom_vjp(evaluate)
    differentiable.defvjp(lambda paths: (evaluate(paths), paths), pull_back)
    return differentiable(stack)


def _on_all_cores(stack: np.ndarray, depth: int) -> np.ndarray:
    """`_signatures`, in shares of one shape. Those of many paths overlap to that end."""
    n_shares = get_thread_count() if stack.size > MIN_THREADED_VALUES else 1
    n_paths, n_times, n_features = stack.shape
    if n_paths == 1 < n_shares and n_times > n_shares * LONG:
        size = -(-(n_times - 1) // n_shares)
        path = np.pad(stack[0], ((0, n_shares * size + 1 - n_times), (0, 0)), "edge")
        parts = [path[None, k * size : (k + 1) * size + 1] for k in range(n_shares)]
        terms = np.array(
            run_each(lambda x: np.asarray(_wide_signatures(x, depth)).T, parts, x64=True)
        )
        return np.array(run(_concatenated, terms, n_features, depth, x64=True).T)
    size = -(-n_paths // n_shares)
    out = np.empty((n_paths, n_words(n_features, depth)), stack.dtype)

    def fill(first: int) -> None:
        out[first : first + size] = _wide_signatures(stack[first : first + size], depth)

    run_each(fill, np.minimum(np.arange(0, n_paths, size), n_paths - size), x64=True)
    return out


_concatenated = jax.jit(concatenated, static_argnums=(1, 2))


@partial(jax.jit, static_argnums=1)
def _signatures(stack: Array, depth: int) -> Array:
    """As (n_paths, n_words)."""
    n_paths, n_times, n_features = stack.shape
    n_terms = n_words(n_features, depth)
    if n_paths >= 16 or n_times <= LONG or n_terms > 2**14:
        batches = in_batches(stack, n_terms)
        terms = jax.lax.map(lambda b: flatten(signature_levels(steps_of(b), depth)).T, batches)
        return terms.reshape(-1, n_terms)[:n_paths]

    # A few long paths would leave the vector units idle, so their pieces make up the batch.
    n_pieces = LANE_BYTES // stack.dtype.itemsize
    steps = jnp.pad(jnp.diff(stack, axis=1), ((0, 0), (0, (1 - n_times) % n_pieces), (0, 0)))
    pieces = jax.lax.optimization_barrier(steps.reshape(n_paths * n_pieces, -1))
    levels = signature_levels(pieces.T.reshape(-1, n_features, len(pieces)), depth)
    terms = flatten(levels).reshape(n_terms, n_paths, n_pieces)
    return concatenated(jnp.moveaxis(terms, -1, 0), n_features, depth).T


# JAX allows compiler options only on the outermost `jit`, so traced paths cannot use this.
_wide_signatures = jax.jit(_signatures, static_argnums=1, compiler_options=WIDE_VECTORS)


@partial(jax.jit, static_argnums=1)
def _expected(stack: Array, depth: int) -> Array:
    return _signatures(stack, depth).mean(axis=0)


@partial(jax.jit, static_argnames=("depth", "standardize", "unbiased"))
def _cumulants(stack: Array, depth: int, standardize: bool, unbiased: bool) -> Array:
    n_paths, _, n_features = stack.shape

    def compute_cumulants(paths: Array) -> Array:
        if standardize:
            paths = paths * standard_scales(paths)[None, None] * (1 - unbiased / n_paths) ** 0.5
        if unbiased:
            return _unbiased.unbiased_logarithm(_signatures(paths, depth), n_features, depth)
        return logarithm(_expected(paths, depth)[:, None, None], n_features, depth).ravel()

    return _call_in_float64(compute_cumulants, stack)


@partial(jax.jit, static_argnums=1)
def _contrast(stack: Array, depth: int) -> Array:
    return _call_in_float64(partial(plain_contrast, depth=depth), stack)
