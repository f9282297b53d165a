"""Each source model against its closed form, and each mixing against its inverse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.spatial import KDTree

from skpathica import datasets as ds

MANY = {"n_paths": 100_000, "random_state": 0}
T = np.arange(8.0)
LAGS = abs(T[:, None] - T)


def assert_covariances(paths, expected):
    """The sources have these covariances over time, and none with each other."""
    covariance = np.cov(paths.swapaxes(1, 2).reshape(len(paths), -1).T)
    wanted = np.block([[expected[0], 0 * LAGS], [0 * LAGS, expected[1]]])
    scale = np.sqrt(np.outer(wanted.diagonal(), wanted.diagonal())) + 1e-9
    assert abs((covariance - wanted) / scale).max() < 0.02


def test_ornstein_uhlenbeck():
    assert_covariances(
        ds.ornstein_uhlenbeck(8, [0.5, 0.1], **MANY), [np.exp(-r * LAGS) for r in (0.5, 0.1)]
    )


def test_gamma_exponential():
    expected = [np.exp(-((LAGS / 3) ** 0.7)), np.exp(-((LAGS / 10) ** 2))]
    assert_covariances(ds.gamma_exponential(8, [3, 10], [0.7, 2], **MANY), expected)


def test_fractional_brownian_motion():
    expected = [(T[:, None] ** p + T**p - LAGS**p) / 2 for p in (0.4, 1.7)]
    assert_covariances(ds.fractional_brownian_motion(8, [0.2, 0.85], **MANY), expected)


def test_brownian_and_geometric_brownian_motion():
    def volatility(t):
        return np.hstack([np.sqrt(t), 0 * t + 0.3])

    t = T / 7
    earlier = np.minimum.outer(t, t)
    plain = ds.brownian_motion(8, volatility, lambda t: 2 * t, **MANY)
    geometric = ds.geometric_brownian_motion(8, volatility, 0.5, **MANY)
    for paths in plain, np.log(geometric):
        assert_covariances(paths, [earlier**2 / 2, 0.09 * earlier])
    assert_allclose(plain.mean(axis=0).T, [t**2] * 2, atol=0.01)
    assert_allclose(geometric.mean(axis=0).T, [np.exp(t / 2)] * 2, rtol=0.01)


def frank_tau(theta):
    return 1 - 4 / theta + 4 / theta**2 * integrate.quad(lambda t: t / np.expm1(t), 0, theta)[0]


@pytest.mark.parametrize(
    ("copula", "thetas", "tau"),
    [
        ("clayton", [0.5, 2], lambda t: t / (t + 2)),
        ("fgm", [-1, 0.8], lambda t: 2 * t / 9),
        ("frank", [-4, 9], frank_tau),
    ],
)
def test_copula_chains(copula, thetas, tau):
    for chain, theta in zip(
        ds.copula_chain(200_000, thetas, copula, random_state=0).T, thetas, strict=True
    ):
        assert stats.kendalltau(chain[1:], chain[:-1]).statistic == pytest.approx(
            tau(theta), abs=0.01
        )
        assert stats.kstest(chain[::50], "norm").pvalue > 0.001


def test_a_long_chain_has_no_seams():
    chain = ds.copula_chain(2048 * 60, [25], "frank", random_state=0).ravel()
    assert np.corrcoef(chain[2047:-1:2048], chain[2048::2048])[0, 1] > 0.85


@pytest.mark.parametrize(
    ("mixing", "d"),
    [
        *((ds.paper_mixing(name), 2) for name in ("f1", "f2", "f3", "henon")),
        (ds.paper_mixing("f4"), 3),
        (ds.random_linear(4, random_state=0), 4),
        (ds.random_network(4, random_state=0), 4),
        (ds.random_network(4, activation="leaky", n_layers=5, random_state=0), 4),
        (ds.post_nonlinear(4, random_state=0), 4),
    ],
)
def test_mixings_invert(mixing, d):
    S = np.random.default_rng(0).uniform(-1, 1, (5, 40, d))
    assert abs(mixing.mix(S) - S).mean() > 0.1
    assert_allclose(mixing.unmix(mixing.mix(S)), S, atol=1e-5)


def test_paper_mixings_follow_their_formulas():
    x, y = ds._mixings.A @ [-0.4, 0.3 + 0.4**3]
    assert_allclose(ds.paper_mixing("f1").mix(np.array([0.3, 0.4])), [x**3 + y, -x / 2], atol=1e-7)
    z = (0.3 + 0.4j) / (1 + 2 * (0.3 + 0.4j))
    z = ds._mixings.C @ [z.real, z.imag] @ [1, 1j]
    assert_allclose(
        ds.paper_mixing("f3").mix(np.array([0.3, 0.4])) @ [1, 1j], z / (2 * z + 1), atol=1e-7
    )
    x, y, z = ds._mixings.D @ [0.3, 0.4, 0.5]
    expected = ds._mixings.E @ [np.exp(y) / 100, -0.2 * z**3, np.tanh(-5 * x) / 100]
    assert_allclose(ds.paper_mixing("f4").mix(np.array([0.3, 0.4, 0.5])), expected)


@pytest.mark.parametrize(
    "sources", ["clayton", "fgm", "frank", "ou", "gamma_exponential", "fbm", "brownian", "gbm"]
)
@pytest.mark.parametrize("n_paths", [None, 4])
def test_make_mixture_is_seeded(sources, n_paths):
    (X, S), (again, _), (other, _) = (
        ds.make_mixture(50, 3, sources=sources, n_paths=n_paths, random_state=s) for s in (0, 0, 1)
    )
    assert X.shape == S.shape == ((4, 50, 3) if n_paths else (50, 3))
    assert_array_equal(X, again)
    assert np.isfinite(X).all() and not np.allclose(X, other)


@pytest.mark.parametrize(
    "options", [{"sources": "x"}, {"mixing": "x"}, {"mixing": "f4"}, {"n_times": 0}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=r"must|takes"):
        ds.make_mixture(**options)


@pytest.mark.parametrize(
    ("name", "n_sources"), [("make_sensor_array", 3), ("make_place_cells", 2), ("make_video", 3)]
)
def test_sensors_read_a_function_of_the_sources_plus_white_noise(name, n_sources):
    X, S, clean = getattr(ds, name)(4000, random_state=0)
    noise = (X - clean) / (X - clean).std(axis=0)
    assert S.shape == (4000, n_sources) and abs(np.corrcoef(S.T) - np.eye(n_sources)).max() < 0.2
    assert abs(noise.mean()) < 0.01 and abs(np.mean(noise[1:] * noise[:-1])) < 0.01
    nearest = KDTree(S).query(S, 2)[1][:, 1]
    assert (clean - clean[nearest]).std() < 0.3 * (clean - clean.mean(axis=0)).std()
