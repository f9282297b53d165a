import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skpathica._training.soap import Bases, accumulate_moments, init_moments


def draw_tree(rng):
    return {"matrix": rng.normal(size=(3, 5)), "stack": rng.normal(size=(2, 4, 3))}


def fit_bases(gradients):
    moments = init_moments(gradients[0])
    bases = Bases.from_moments(moments)
    coordinates = np.array([bases.to_coordinates(gradient) for gradient in gradients])
    return Bases.from_moments(accumulate_moments(moments, bases.compute_moments(coordinates)))


@given(st.integers(0, 1000))
def test_coordinates_are_an_isometry(seed):
    rng = np.random.default_rng(seed)
    bases, tree = fit_bases([draw_tree(rng) for _ in range(9)]), draw_tree(rng)
    coordinates = bases.to_coordinates(tree)
    assert_allclose(coordinates @ coordinates, sum(np.sum(leaf**2) for leaf in tree.values()))
    jax.tree.map(assert_allclose, bases.from_coordinates(coordinates), tree)


@given(st.integers(0, 1000))
def test_the_bases_are_the_singular_vectors_of_the_gradients(seed):
    rng = np.random.default_rng(seed)
    gradients = [draw_tree(rng) for _ in range(9)]
    bases, matrices = fit_bases(gradients), [gradient["matrix"] for gradient in gradients]
    for basis, unfolded in (bases.left, np.hstack(matrices)), (bases.right, np.vstack(matrices).T):
        singular_vectors = np.linalg.svd(unfolded)[0][:, ::-1]
        assert_allclose(abs(basis["matrix"].T @ singular_vectors), np.eye(len(unfolded)), atol=1e-6)
