import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skpathica._dependence.batch_contrast import _compute_gradient, compute_batch_contrast
from skpathica._dependence.contrast import compute_contrast, correlate_terms, estimate_dependence
from skpathica._dependence.terms import RIDGE, compute_lifted_terms
from skpathica._input.segments import Segments
from skpathica.datasets import copula_chain
from skpathica.signatures import signature_contrast


def draw_walks(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).cumsum(axis=-2) / 2


def test_the_contrast_is_a_sum_of_squared_canonical_correlations(monkeypatch):
    monkeypatch.setattr("skpathica._dependence.contrast.RIDGE", 0)
    rng = np.random.default_rng(0)
    values, increments = rng.uniform(-1, 1, (2, 2, 5000))
    values[1] += values[0] * increments[0]
    bases = []
    for value, increment in zip(values, increments, strict=True):
        terms = np.array(
            [value**i * increment**j for i in range(4) for j in range(4 - i) if i + j]
        ).T
        bases.append(np.linalg.qr(terms - terms.mean(axis=0))[0])
    expected = np.sum(np.linalg.svdvals(bases[0].T @ bases[1]) ** 2)
    terms = compute_lifted_terms(values, increments[None], 3)
    blocks = correlate_terms(terms - terms.mean(axis=2, keepdims=True))
    assert np.sum(blocks[0, 1] ** 2) == pytest.approx(expected, rel=0.01)


def test_variances_that_grow_together_in_many_paths_are_no_dependence():
    paths = np.random.default_rng(0).normal(size=(2, 400, 40)).cumsum(axis=2)
    paths, lengths = (paths * np.linspace(0.2, 2, 40)).reshape(2, -1), np.full(400, 40)
    joined = Segments.packed(lengths.sum(keepdims=True))
    assert compute_contrast(paths, Segments.packed(lengths)) < compute_contrast(paths, joined) / 3


def test_dependence_rises_with_the_angle_that_only_the_decorrelation_rates_show(rotated_ou):
    S = rotated_ou[0].T
    segments = Segments.packed(np.array([S.shape[1]]))
    rotations = [np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in (0, 0.3, 0.7)]
    none, some, more = (compute_contrast(rotation @ S, segments) for rotation in rotations)
    assert 5 * none < some < more


def test_only_the_lift_sees_a_gaussian_rotation(rotated_ou):
    windows = [x.reshape(-1, 4, 2) for x in rotated_ou]
    plain = [signature_contrast(w, 3) for w in (x.reshape(-1, 2, 2) for x in rotated_ou)]
    lifted = [
        compute_batch_contrast(jnp.transpose(w[:4000], (1, 2, 0)), jnp.zeros(4000), 3)
        for w in windows
    ]
    assert max(plain) < 0.005
    assert abs(lifted[0]) < 0.03 < 0.2 < lifted[1]


def test_the_lifted_gradient_is_that_of_the_squared_canonical_correlations():
    terms = draw_walks(0, 400, 3, 4).transpose(1, 2, 0).astype(np.float32)
    own = np.array([np.cov(channel, bias=True) for channel in terms])
    roots = np.linalg.inv(np.linalg.cholesky(own * (1 + RIDGE * np.eye(4))[None]))

    def contrast(terms):
        halves = jnp.split(roots @ (terms - terms.mean(axis=2, keepdims=True)), 2, axis=2)
        first, second = (jnp.einsum("ain,bjn->ijab", half, half) / 200 for half in halves)
        return jnp.sum((first * second).sum(axis=(0, 1)) * (1 - np.eye(3))) / 2

    assert_allclose(_compute_gradient(terms, jnp.zeros(400)), jax.grad(contrast)(terms), atol=1e-4)


def test_a_shared_clock_is_not_dependence():
    elapsed = np.random.default_rng(0).uniform(-1, 1, 4000).astype(np.float32)
    windows = jnp.asarray(draw_walks(1, 4000, 4, 2).transpose(1, 2, 0) * (1.2 + elapsed))
    assert (
        abs(compute_batch_contrast(windows, elapsed, 3))
        < 0.02
        < 0.1
        < compute_batch_contrast(windows, 0 * elapsed, 3)
    )


def test_the_null_distribution_is_that_of_independent_sources():
    segments, results = Segments.packed(np.array([4000])), []
    for seed in range(20):
        S = copula_chain(4000, [1, 3], random_state=seed).T
        results.append(estimate_dependence(S, segments, 3))
    contrasts, null_means, null_stds = np.transpose(results)
    assert np.mean(contrasts) == pytest.approx(np.mean(null_means), rel=0.15)
    assert 0.5 < np.std(contrasts) / np.sqrt(np.mean(null_stds**2)) < 2
    mixed = estimate_dependence([[1, 0.2], [0, 1]] @ S, segments, 3)
    assert mixed.excess > 6 * mixed.null_std


@pytest.mark.parametrize("n_times", [2, 3])
def test_padding_changes_neither_the_batch_contrast_nor_its_gradient(n_times):
    windows = (draw_walks(0, 400, n_times, 2) @ [[1, 0.5], [0, 1]]).transpose(1, 2, 0)
    evaluate = jax.value_and_grad(compute_batch_contrast)
    expected = jax.jit(evaluate, static_argnums=2)(windows, np.zeros(400), 2)
    actual = jax.jit(evaluate, static_argnums=3)(windows, np.zeros(400), 2, 4)
    assert expected[0] > 0.1
    for pair in zip(actual, expected, strict=True):
        assert_allclose(*pair, atol=1e-5)
