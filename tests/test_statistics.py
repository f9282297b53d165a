import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg

from skpathica._statistics import compute_whitening_matrix, is_approximately_gaussian


@given(st.integers(0, 1000), st.integers(1, 6))
def test_the_whitening_matrix_is_the_inverse_square_root(seed, d):
    root = np.random.default_rng(seed).standard_normal((d, d + 3))
    assert_allclose(
        compute_whitening_matrix(root @ root.T) @ linalg.sqrtm(root @ root.T), np.eye(d), atol=1e-8
    )


def test_only_the_gaussian_looks_gaussian():
    rng, n = np.random.default_rng(0), 10_000
    draws = [rng.normal(3, 2, n), rng.laplace(size=n), rng.uniform(size=n), rng.gamma(30, size=n)]
    assert is_approximately_gaussian(np.array(draws), 1 / np.sqrt(n)).tolist() == [
        True,
        False,
        False,
        False,
    ]
