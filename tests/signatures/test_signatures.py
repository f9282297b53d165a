"""The signature functions, against esig, explicit shuffles and algebraic identities."""

from collections import defaultdict
from functools import reduce
from itertools import product
from math import factorial, prod

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import stats

from skpathica._dependence.terms import compute_lifted_terms
from skpathica.signatures import (
    expected_signature,
    signature,
    signature_contrast,
    signature_cumulants,
)

seeds = st.integers(0, 2**32 - 1)


def walks(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).cumsum(axis=-2) / 2


def words(d, depth):
    return [word for k in range(depth + 1) for word in product(range(d), repeat=k)]


def by_word(terms, d, depth):
    return dict(zip(words(d, depth), terms, strict=True))


def shuffles(u, v):
    if not u or not v:
        return [u + v]
    return [u[:1] + w for w in shuffles(u[1:], v)] + [v[:1] + w for w in shuffles(u, v[1:])]


def multiply(a, b):
    return {w: sum(a[w[:k]] * b[w[k:]] for k in range(len(w) + 1)) for w in a}


def reference_cumulants(moments, depth):
    x = moments | {(): 0}
    power, log = x, defaultdict(float)
    for k in range(1, depth + 1):
        for word in x:
            log[word] += (-1) ** (k + 1) * power[word] / k
        power = multiply(power, x)
    return log


def compute_reference_signature(path, depth):
    """Chen's product of the increments' tensor exponentials, word by word."""
    all_words = words(path.shape[1], depth)
    segments = (
        {w: prod(increment[v] for v in w) / factorial(len(w)) for w in all_words}
        for increment in np.diff(path, axis=0).tolist()
    )
    return list(reduce(multiply, segments).values())


@pytest.fixture(params=["esig", "chen"])
def reference_signature(request):
    if request.param == "esig":
        return request.getfixturevalue("esig").stream2sig
    return compute_reference_signature


@pytest.mark.parametrize(("d", "depth"), [(2, 6), (3, 4), (4, 3), (5, 2)])
def test_everything_agrees_with_references_and_explicit_shuffles(reference_signature, d, depth):
    paths = walks(d, 300, 7, d) @ (np.eye(d) + 0.3) + 0.1 * np.arange(7)[:, None]
    reference = np.array([reference_signature(path, depth) for path in paths])
    kappa = reference_cumulants(by_word(reference.mean(axis=0), d, depth), depth)
    standard = {w: kappa[w] / np.prod([np.sqrt(kappa[v, v]) for v in w]) for w in words(d, depth)}
    contrast = sum(
        sum(standard[w] for w in shuffles(u, (k,) * m)) ** 2
        for k in range(1, d)
        for u in words(k, depth - 1)[1:]
        for m in range(1, depth - len(u) + 1)
    )
    close = {"rtol": 1e-10, "atol": 1e-10}
    assert_allclose(signature(paths, depth), reference, **close)
    assert_allclose(expected_signature(paths, depth), reference.mean(axis=0), **close)
    assert_allclose(signature_cumulants(paths, depth), list(kappa.values()), **close)
    assert_allclose(
        signature_cumulants(paths, depth, standardize=True), list(standard.values()), **close
    )
    assert_allclose(signature_contrast(paths, depth), contrast, **close)


def test_lifted_terms_are_the_signature_of_the_lifted_path(reference_signature):
    level, steps = 0.7, np.array([0.3, -1.1, 0.5])
    moves = [[0, 0, 0], [level, 0, 0], *([0, 1 / 3, step] for step in steps)]
    full = by_word(reference_signature(np.cumsum(moves, axis=0), 3), 3, 3)
    expected_words = [w for w in words(3, 3)[1:] if w[-1] != 1 and 0 not in w[w.count(0) :]]
    expected_words.sort(key=lambda w: (len(w), w.count(0), w))
    terms = compute_lifted_terms(jnp.full((1, 1), level), jnp.reshape(steps, (3, 1, 1)), 3)
    assert_allclose(terms.ravel(), [full[w] for w in expected_words], atol=1e-6)


@pytest.mark.parametrize("function", [signature, signature_cumulants, signature_contrast])
@pytest.mark.parametrize("d", [2, 3])
def test_gradients_agree_with_finite_differences(function, d):
    with jax.enable_x64(True):
        paths = jnp.asarray(walks(0, 20, 5, d))
        check_grads(
            jax.jit(lambda x: function(jnp.asarray(x), 4)), (paths,), 1, ["rev"], 1e-5, 1e-5, 1e-6
        )


def test_reverse_pass_stores_no_signature_per_step():
    gradient = jax.jit(jax.grad(lambda x: signature(x, 5).sum()))
    memory = gradient.lower(jnp.zeros((32, 500, 4))).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 0.05 * 4 * 32 * 500 * len(words(4, 5))


@given(seeds)
def test_chens_identity(seed):
    path = walks(seed, 9, 3)
    first, second, whole = (by_word(s, 3, 4) for s in signature([path[:4], path[3:], path], 4))
    assert_allclose(list(multiply(first, second).values()), list(whole.values()), atol=1e-10)


@given(seeds, st.sampled_from(words(3, 2)), st.sampled_from(words(3, 2)))
def test_shuffle_identity(seed, u, v):
    terms = by_word(signature(walks(seed, 9, 3), 4), 3, 4)
    assert terms[u] * terms[v] == pytest.approx(sum(terms[w] for w in shuffles(u, v)), abs=1e-10)


@given(seeds, st.lists(st.integers(-100, 100), min_size=3, max_size=3))
def test_standardised_results_ignore_units(seed, exponents):
    paths, units = walks(seed, 30, 5, 3), 10.0 ** np.array(exponents)
    assert signature_contrast((paths + 5) * units, 3) == pytest.approx(signature_contrast(paths, 3))
    assert_allclose(
        *(signature_cumulants(x, 3, standardize=True) for x in (paths * units, paths)), atol=1e-9
    )


@given(seeds)
def test_straight_paths_give_classical_cumulants(seed):
    z = np.random.default_rng(seed).exponential(size=(40, 2))
    kappa = by_word(signature_cumulants(np.stack([0 * z, z / 3, z], axis=1), 4), 2, 4)
    x, y = (z - z.mean(axis=0)).T
    assert factorial(4) * kappa[0, 0, 0, 0] == pytest.approx(stats.kurtosis(x) * x.var() ** 2)
    assert kappa[0, 1] + kappa[1, 0] == pytest.approx(np.mean(x * y))
    assert 2 * sum(kappa[w] for w in shuffles((0, 0), (1,))) == pytest.approx(np.mean(x * x * y))


def test_a_long_path_is_the_product_of_its_halves():
    path = walks(0, 3001, 2) / 30
    first, second = (by_word(signature(part, 4), 2, 4) for part in (path[:1501], path[1500:]))
    assert_allclose(signature(path, 4), list(multiply(first, second).values()), atol=1e-12)


def test_a_path_shared_among_threads_keeps_every_step():
    corners = walks(0, 6, 2)
    times = np.linspace(0, 5, 5 * 4001 + 1)
    path = np.stack([np.interp(times, np.arange(6), channel) for channel in corners.T], axis=1)
    assert_allclose(signature(path, 4), signature(corners, 4), atol=1e-10)


def test_one_point_one_channel_and_integers():
    assert_allclose(signature([[3, 4]], 2), [1, 0, 0, 0, 0, 0, 0])
    assert_allclose(signature(np.array([[200], [7], [0]], dtype=np.uint8), 2), [1, -200, 20000])
    assert signature_contrast(walks(0, 5, 4, 1), 3) == 0


def test_dtypes_are_kept_without_touching_jax_settings():
    paths = walks(0, 6, 5, 2)
    single = signature(paths.astype(np.float32), 3)
    assert single.dtype == np.float32
    assert isinstance(signature(jnp.asarray(paths), 3), jax.Array)
    assert_allclose(single, signature(paths, 3), atol=1e-5)
    assert not jax.config.jax_enable_x64


def test_padding_with_nan_is_a_shorter_path():
    paths = walks(0, 2, 6, 2)
    ragged = [paths[0], paths[1, :4].copy()]
    paths[1, 4:] = np.nan
    assert_allclose(signature(paths, 3), [signature(path, 3) for path in ragged])
    paths[0, 2] = np.nan
    with pytest.raises(ValueError, match="gap"):
        signature(paths, 3)


@pytest.mark.parametrize(
    ("paths", "depth", "message"),
    [
        (walks(0, 4, 5, 64), 8, "Lower the depth"),
        (walks(0, 4, 5, 2), 0, "depth"),
        (walks(0, 5, 2), 2, "several paths"),
    ],
)
def test_refusals(paths, depth, message):
    with pytest.raises(ValueError, match=message):
        signature_contrast(paths, depth)


@given(seeds, st.integers(4, 12))
def test_unbiased_cumulants_of_one_channel_are_k_statistics(seed, n_paths):
    paths = walks(seed, n_paths, 3, 1) ** 2
    expected = [stats.kstat(paths[:, -1] - paths[:, 0], k) / factorial(k) for k in (1, 2, 3, 4)]
    assert_allclose(signature_cumulants(paths, 4, unbiased=True), [0, *expected], atol=1e-9)


@pytest.mark.parametrize("depth", [4, 6])
@pytest.mark.slow
def test_the_mean_over_all_draws_of_six_paths_is_the_population_value(depth):
    population, chances = walks(0, 3, 4, 2), np.array([0.5, 0.3, 0.2])
    moments = by_word(chances @ signature(population, depth), 2, depth)
    expected = [reference_cumulants(moments, depth)[word] for word in words(2, depth)]
    draws = [counts for counts in product(range(7), repeat=3) if sum(counts) == 6]
    unbiased, biased = (
        stats.multinomial.pmf(draws, 6, chances)
        @ [signature_cumulants(population.repeat(c, axis=0), depth, unbiased=u) for c in draws]
        for u in (True, False)
    )
    assert_allclose(unbiased, expected, atol=1e-10)
    assert abs(biased - expected).max() > 0.01


def test_unbiased_cumulants_standardise_and_have_limits():
    paths = walks(0, 5, 4, 2)
    terms = by_word(signature_cumulants(paths, 2, standardize=True, unbiased=True), 2, 2)
    assert_allclose([terms[0, 0], terms[1, 1]], 1)
    with pytest.raises(ValueError, match="at least 6 paths"):
        signature_cumulants(paths, 6, unbiased=True)
    with pytest.raises(ValueError, match="depth 6"):
        signature_cumulants(walks(0, 9, 4, 2), 7, unbiased=True)


@pytest.mark.parametrize("as_array", [np.asarray, jnp.asarray])
def test_float32_cumulants_survive_a_large_mean_increment(as_array):
    paths = (walks(0, 2000, 2, 2) ** 2 + 100 * np.arange(2)[:, None]).astype(np.float32)
    for function in signature_cumulants, signature_contrast:
        single = function(as_array(paths), 4)
        assert single.dtype == np.float32
        assert_allclose(single, function(paths.astype(float), 4), rtol=1e-4, atol=1e-6)


def test_float32_gradients_are_those_of_float64():
    paths = walks(0, 50, 3, 2) + 20 * np.arange(3)[:, None]
    single = jax.jit(jax.grad(lambda x: signature_contrast(x, 3)))(jnp.asarray(paths))
    with jax.enable_x64(True):
        double = jax.grad(lambda x: signature_contrast(x, 3))(jnp.asarray(paths))
    assert single.dtype == np.float32
    assert_allclose(single, double, atol=1e-3 * abs(np.asarray(double)).max())


@pytest.mark.parametrize(
    "function", [signature, expected_signature, signature_cumulants, signature_contrast]
)
def test_channels_before_time_are_refused(function):
    white = np.random.default_rng(0).normal(size=(5, 3, 100))
    for paths in white, jnp.asarray(white), walks(0, 60, 40, 3).mT:
        with pytest.raises(ValueError, match="axis order"):
            function(paths, 2)
