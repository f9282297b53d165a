import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skpathica import NonlinearPathICA, load, save
from skpathica._demixers.jacobians import apply_with_log_determinant, invert_by_newton
from skpathica.datasets import make_mixture
from skpathica.metrics import monomial_discordance
from skpathica.signatures import signature_contrast

X, S = make_mixture(20_000, mixing="henon", random_state=0)


@pytest.mark.slow
def test_it_separates_inverts_and_saves():
    ica = NonlinearPathICA(demixer="mlp", hidden_layer_sizes=(16, 16), random_state=0).fit(X)
    Y = ica.transform(X)
    assert monomial_discordance(S, Y) < 0.06 and not ica.is_linear_
    assert_allclose(ica.inverse_transform(Y[:50]), X[:50], atol=1e-5)
    save(ica, "model")
    assert_array_equal(load("model").transform(X), Y)
    with pytest.raises(ValueError, match="warm_start cannot change"):
        ica.set_params(warm_start=True, activation="leaky_relu").fit(X)


@pytest.mark.slow
def test_it_separates_three_sources_under_a_piecewise_linear_mixing(mixture):
    ica = NonlinearPathICA(demixer="mlp", random_state=0).fit(mixture[0])
    assert monomial_discordance(mixture[1], ica.transform(mixture[0])) < 0.09


def test_the_determinant_and_the_inverse_of_a_known_map():
    matrix, x = np.array([[2, 1, 0], [0, 1, 3], [1, 0, 1.0]]), np.linspace(-1, 1, 15).reshape(3, 5)
    y, log_jacobian = apply_with_log_determinant(lambda x: matrix @ jnp.sinh(x), jnp.asarray(x))
    expected = np.linalg.slogdet(matrix)[1] + np.log(np.cosh(x)).sum(axis=0)
    assert_allclose(log_jacobian, expected, atol=1e-5)
    assert_allclose(invert_by_newton(lambda x: matrix @ jnp.sinh(x), 0 * y, y), x, atol=1e-5)


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_it_minimises_the_printed_contrast():
    options = {"contrast": "plain", "depth": 4, "window": 10, "activation": "leaky_relu"}
    ica = NonlinearPathICA(demixer="mlp", hidden_layer_sizes=8, max_iter=300, random_state=0)
    Y = ica.set_params(**options).fit_transform(X)
    ours, true = (signature_contrast(Z.reshape(-1, 10, 2), 4) for Z in (Y, S))
    assert ours < 1.5 * true < ica.loss_curve_[0] / 2
    assert np.isfinite(ica.score(X))
