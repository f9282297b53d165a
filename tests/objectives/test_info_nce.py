import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from skpathica._objectives.info_nce import InfoNCE, sum_distances


def test_the_bound_is_the_mean_log_odds_of_the_true_neighbour():
    rng = np.random.default_rng(0)
    objective, sizes = InfoNCE(group_size=16, relative_lags=(1,)), np.array([0.5, 0.8])
    pairs = rng.normal(size=(2, 16, 1)) + rng.normal(0, 0.4, (2, 16, 2))
    params = objective.init_params(sizes, rng)
    scores = np.zeros((16, 16))
    for (now, later), size in zip(pairs.mT, sizes, strict=True):
        scores -= np.hypot(0.5, np.subtract.outer(later, (1 - size**2 / 2) * now) / size)
    log_probabilities = [special.log_softmax(scores, axis).diagonal() for axis in (0, 1)]
    assert np.isclose(
        objective.compute_bound(params, sizes, pairs), np.mean(log_probabilities) + np.log(16), 1e-4
    )


def test_the_distances_have_the_gradient_of_their_formula():
    def compute_directly(values, gains, centres, floors):
        errors = values[..., None] * gains[:, :, None] - centres[:, :, None]
        return jnp.hypot(errors, jnp.sqrt(floors)[:, :, None]).sum(axis=0)

    rng = np.random.default_rng(0)
    values, centres, log_gains, log_floors = rng.normal(size=(4, 3, 2, 8)).astype(np.float32)
    arguments = values, np.exp(log_gains), centres, np.exp(log_floors)
    cotangent = rng.normal(size=(2, 8, 8)).astype(np.float32)
    actual, expected = (
        jax.vjp(function, *arguments)[1](cotangent)
        for function in (sum_distances, compute_directly)
    )
    assert_allclose(actual, expected, atol=1e-4)


def test_the_depth_sets_the_terms_that_predict_the_next_sample():
    """The earliest sample reaches the bound only through its window's signature terms."""
    rng, sizes = np.random.default_rng(0), np.array([0.3])
    now, increment = rng.normal(size=(2, 1, 256))
    # The increment recurs in proportion to the value: a term of depth 2.
    windows = np.stack([now - 0.3 * increment, now, now + 0.3 * increment * now], axis=2)
    gains = []
    for depth in 1, 2:
        objective = InfoNCE(depth=depth)
        params = objective.init_params(sizes, rng)
        compute_bound = jax.jit(jax.value_and_grad(objective.compute_bound))
        initial, _ = compute_bound(params, sizes, windows)
        for _ in range(200):
            bound, gradient = compute_bound(params, sizes, windows)
            params["context"][:, :, 1] += 2 * gradient["context"][:, :, 1]
        gains.append(bound - initial)
    assert gains[1] > gains[0] + 0.1
