import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skpathica._demixers.base import compute_inverse_root, forward_rows, inverse_rows
from skpathica._demixers.flow import Flow
from skpathica._demixers.jacobians import compute_log_volumes


@given(st.integers(0, 1000), st.sampled_from([1, 5]))
def test_any_weights_give_an_invertible_flow_with_the_stated_determinant(seed, d):
    rng, flow = np.random.default_rng(seed), Flow((7, 3))
    params = jax.tree.map(
        lambda w: w + 0.3 * rng.standard_normal(w.shape),
        flow.make_linear_params(np.eye(d), np.eye(d), rng),
    )
    x = 3 * rng.standard_normal((10, d))
    with jax.enable_x64(True):
        assert_allclose(inverse_rows(flow, params, forward_rows(flow, params, x)), x, atol=1e-6)
        assert_allclose(*compute_determinants(flow, params, x[:1].T), atol=1e-8)


@jax.jit(static_argnums=0)
def compute_determinants(flow, params, x):
    jacobian, stated = jax.jacrev(flow.forward, argnums=1, has_aux=True)(params, x)
    return jnp.linalg.slogdet(jacobian[:, 0, :, 0])[1], stated[0]


def test_round_trip(fitted, mixture):
    X = np.r_[mixture[0], 3 * mixture[0][:100]]
    assert_allclose(fitted.inverse_transform(fitted.transform(X)), X, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (3, 7)])
def test_log_volumes_and_their_gradients(shape):
    matrices = np.random.default_rng(0).normal(size=(4, *shape))
    with jax.enable_x64():
        values, gradients = (
            compute_log_volumes(matrices),
            jax.grad(lambda m: compute_log_volumes(m).sum())(matrices),
        )
    assert_allclose(values, np.log(np.linalg.svdvals(matrices)).sum(axis=1))
    assert_allclose(gradients, np.linalg.pinv(matrices).mT)


def test_inverse_root_has_nearly_full_precision():
    x = np.geomspace(1, 1e30, 1000)
    with jax.enable_x64():
        assert_allclose(jax.jit(compute_inverse_root)(x), x**-0.5, rtol=2e-13)
