"""Invertible mixings. All act on the last axis, so they take recordings and stacks alike."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

type Map = Callable[[Any], Any]

# The constants of the experiments in Schell and Oberhauser's public notebook.
A = np.array([[0.77298565, 0.63442351], [0.63442351, -0.77298565]])
B = np.array([[0.85163021, 0.54409197], [0.5233505, 0.43698513]])
C = np.array([[0.89467995, 0.44670772], [0.44670772, -0.89467995]])
D = 0.2 * np.array([[1, 2, 0], [2, 4, 1], [2, 1, 0]])
E = 100 * np.array(
    [
        [-0.07918701, -0.04009194, 0.99605324],
        [-0.59270121, 0.80528814, -0.01470672],
        [0.80152024, 0.59152654, 0.0875309],
    ]
)
M = np.array([[0.94211376, 0.14512117], [0.42407973, 0.78168134]])


class Mixing(NamedTuple):
    """A map from sources to channels, and its inverse."""

    mix: Map
    unmix: Map

    def inverted(self) -> Mixing:
        return Mixing(self.unmix, self.mix)


class InverseFamily(NamedTuple):
    """Candidate inverses ``function((p, q), X)`` of a mixing, written for NumPy and JAX alike.

    ``(family.function, start)`` serves as the `demixer` of `NonlinearPathICA`.
    """

    function: Callable[[Any, Any], Any]
    truth: tuple[float, float]
    bounds: tuple[tuple[float, float], tuple[float, float]]


def paper_mixing(name: str) -> Mixing:
    """One of Schell and Oberhauser's mixings, for sources within [-1, 1].

    "f1" and "f2" are built from Hénon maps and "f3" from Möbius maps, in the plane. "f4" mixes
    three sources. "henon" is the planar mixing of their neural experiment.

    Examples
    --------
    >>> f1 = paper_mixing("f1")
    >>> f1.unmix(f1.mix(np.array([0.5, -0.25]))).round(6)
    array([ 0.5 , -0.25])
    """
    if name == "henon":
        inner = _linear(1.1 * np.eye(2)), _henon(1).inverted(), _linear(A), _henon(0.5)
        return _chain(*inner, _henon(-0.35).inverted(), _linear(M.T), _henon(1), _linear(M))
    truth = inverse_family(name).truth
    return _FAMILIES[name][0](*truth).inverted()


def inverse_family(name: str) -> InverseFamily:
    """The two-parameter family that holds the inverse of "f1", "f2", "f3" or "f4"."""
    if name not in _FAMILIES:
        raise ValueError(f"name must be one of {sorted(_FAMILIES)}, got {name!r}.")
    candidate, truth, bounds = _FAMILIES[name]
    return InverseFamily(partial(_apply_candidate, candidate), truth, bounds)


def random_linear(n_sources: int, *, random_state: Any = None) -> Mixing:
    """A random matrix with singular values from 1 down to 0.5."""
    left, right = stats.ortho_group.rvs(
        n_sources, size=2, random_state=np.random.default_rng(random_state)
    ).reshape(2, n_sources, -1)
    return _linear(left * np.linspace(1, 0.5, n_sources) @ right)


def random_network(
    n_sources: int, *, n_layers: int = 3, activation: str = "tanh", random_state: Any = None
) -> Mixing:
    """Random matrices with an activation, "tanh" or "leaky", between them.

    The layers' gains suit sources of about unit variance.
    """
    if activation not in _ACTIVATIONS:
        raise ValueError(f"activation must be one of {sorted(_ACTIVATIONS)}, got {activation!r}.")
    rng = np.random.default_rng(random_state)
    probe = rng.standard_normal((4096, n_sources))
    layers = [random_linear(n_sources, random_state=rng)]
    for _ in range(n_layers - 1):
        x = _chain(*layers).mix(probe)
        layers += [
            _affine(1 / x.std(), 0.3 * rng.standard_normal(n_sources)),
            _ACTIVATIONS[activation],
        ]
        x = _chain(*layers).mix(probe)
        layers += [
            _affine(1 / x.std(axis=0), -x.mean(axis=0) / x.std(axis=0)),
            random_linear(n_sources, random_state=rng),
        ]
    return _chain(*layers)


def post_nonlinear(n_sources: int, *, random_state: Any = None) -> Mixing:
    """A random matrix, then sensors that saturate, expand or respond exponentially, in turn."""
    rng = np.random.default_rng(random_state)
    laws = [(np.tanh, np.arctanh), (np.sinh, np.arcsinh), (np.exp, np.log)]

    def respond(direction: int, x: np.ndarray) -> np.ndarray:
        return np.stack([laws[i % 3][direction](x[..., i]) for i in range(n_sources)], axis=-1)

    gains = _affine(rng.uniform(1, 1.5, n_sources), 0.3 * rng.standard_normal(n_sources))
    return _chain(
        random_linear(n_sources, random_state=rng),
        gains,
        Mixing(partial(respond, 0), partial(respond, 1)),
    )


def _chain(*mixings: Mixing) -> Mixing:
    """Apply the mixings from first to last."""

    def run(maps: list[Map], x: Any) -> Any:
        for function in maps:
            x = function(x)
        return x

    return Mixing(
        partial(run, [m.mix for m in mixings]), partial(run, [m.unmix for m in mixings[::-1]])
    )


def _linear(matrix: np.ndarray) -> Mixing:
    return Mixing(lambda x: x @ matrix.T, lambda x: x @ np.linalg.inv(matrix).T)


def _affine(gain: Any, offset: Any) -> Mixing:
    return Mixing(lambda x: x * gain + offset, lambda x: (x - offset) / gain)


def _by_coordinates(forward: Callable, backward: Callable) -> Mixing:
    """Build a mixing from functions of the array library and the separate coordinates."""

    def apply(function: Callable, x: Any) -> Any:
        xp = x.__array_namespace__()
        return xp.stack(function(xp, *(x[..., i] for i in range(x.shape[-1]))), axis=-1)

    return Mixing(partial(apply, forward), partial(apply, backward))


def _henon(b: Any) -> Mixing:
    return _by_coordinates(
        lambda _, x, y: (x * x * x + y, -b * x), lambda _, x, y: (-y / b, x + y * y * y / b**3)
    )


def _moebius(a: Any, c: Any) -> Mixing:
    def parts(z: Any) -> tuple[Any, Any]:
        return z.real, z.imag

    return _by_coordinates(
        lambda _, x, y: parts(a * (x + 1j * y) / (c * (x + 1j * y) + 1)),
        lambda _, x, y: parts((x + 1j * y) / (a - c * (x + 1j * y))),
    )


def _warp(p: Any, q: Any) -> Mixing:
    def backward(xp: Any, u: Any, v: Any, w: Any) -> tuple[Any, ...]:
        return xp.arctanh(100 * w) / q, xp.log(100 * u), xp.cbrt(-v / p)

    return _by_coordinates(
        lambda xp, x, y, z: (xp.exp(y) / 100, -p * z * z * z, xp.tanh(q * x) / 100), backward
    )


def _g1(p: Any, q: Any) -> Mixing:
    return _chain(_henon(q).inverted(), _linear(A), _henon(p))


def _g2(p: Any, q: Any) -> Mixing:
    return _chain(_g1(p, q), _g1(1, 0.5), _linear(B).inverted())


def _g3(p: Any, q: Any) -> Mixing:
    return _chain(_moebius(p, 2).inverted(), _linear(C), _moebius(1, q))


def _g4(p: Any, q: Any) -> Mixing:
    return _chain(_linear(D), _warp(p, q), _linear(E)).inverted()


def _apply_candidate(candidate: Callable[[Any, Any], Mixing], parameters: Any, X: Any) -> Any:
    return candidate(parameters[0], parameters[1]).mix(X)


_FAMILIES = {
    "f1": (_g1, (1.0, 0.5), ((-1.0, 1.0), (-1.0, 1.5))),
    "f2": (_g2, (-0.35, 1.0), ((-0.8, 0.0), (0.8, 1.2))),
    "f3": (_g3, (1.0, -2.0), ((-2.0, 2.0), (-3.0, 1.0))),
    "f4": (_g4, (0.2, -5.0), ((-1.1, 2.0), (-8.2, -2.2))),
}
_ACTIVATIONS = {
    "tanh": Mixing(lambda x: np.tanh(0.8 * x), lambda x: np.arctanh(x) / 0.8),
    "leaky": Mixing(lambda x: np.maximum(x, 0.2 * x), lambda x: np.minimum(x, 5 * x)),
}
