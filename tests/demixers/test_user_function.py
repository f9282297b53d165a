import pickle
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skpathica import NonlinearPathICA
from skpathica._training import step
from skpathica.datasets import copula_chain, inverse_family, make_mixture
from skpathica.metrics import monomial_discordance


@pytest.mark.slow
def test_own_demixer_finds_its_constants_and_clones_and_pickles():
    X, S = make_mixture(mixing="f1", random_state=0)
    family = inverse_family("f1")
    ica = clone(
        NonlinearPathICA(demixer=(family.function, np.array([0.8, 0.8])), random_state=0)
    ).fit(X)
    assert ica.demixer_params_[1] == pytest.approx(family.truth[1], abs=0.01)
    Y = ica.transform(X)
    assert monomial_discordance(S, Y) < 0.02
    assert_array_equal(pickle.loads(pickle.dumps(ica)).transform(X), Y)
    assert_allclose(ica.inverse_transform(Y), X, atol=1e-4)


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_inverse_says_where_it_failed(mixture):
    ica = NonlinearPathICA(demixer=(lambda w, X: jnp.tanh(X @ w), np.eye(3)), max_iter=50).fit(
        mixture[0]
    )
    with pytest.warns(ConvergenceWarning, match="1 of 2 points"):
        ica.inverse_transform([[0, 0, 0], [50, 0, 0]])


@dataclass  # which makes it unhashable
class SinhModel:
    gain: float

    def __call__(self, matrix, X):
        return jnp.sinh(self.gain * X) @ matrix


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_a_changed_callable_changes_the_next_fit_and_not_the_last():
    S = copula_chain(5000, [1, 2.5], random_state=0)
    X, sensor_model = np.arcsinh(2 * S @ [[1, 0.5], [-0.4, 1]]) / 2, SinhModel(0.1)
    ica = NonlinearPathICA(demixer=(sensor_model, np.eye(2)), max_iter=600, random_state=0)
    wrong = ica.fit_transform(X)
    sensor_model.gain = 2.0
    assert_array_equal(ica.transform(X), wrong)
    right = ica.fit_transform(X)
    assert monomial_discordance(S, right) < 0.04 < monomial_discordance(S, wrong)

    sensor_model.gain, compiled = 0.1, step._run_block._cache_size()
    assert_array_equal(ica.fit_transform(X), wrong)
    ica.set_params(demixer=(lambda w, X: jnp.sinh(2.0 * X) @ w, np.eye(2)))
    assert_array_equal(ica.fit_transform(X), right)
    assert step._run_block._cache_size() == compiled

    assert monomial_discordance(S, ica.set_params(warm_start=True).fit_transform(X)) < 0.04
    with pytest.raises(ValueError, match="warm_start cannot change"):
        ica.set_params(demixer=(sensor_model, np.eye(2))).fit(X)
