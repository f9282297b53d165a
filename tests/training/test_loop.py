import jax
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skpathica import InnovationICA, NonlinearPathICA
from skpathica._demixers.base import forward_rows
from skpathica._input.paths import as_paths
from skpathica._objectives.base import demix_batch
from skpathica._objectives.subsequences import Batch
from skpathica._training import step
from skpathica.datasets import make_mixture, ornstein_uhlenbeck, random_network
from skpathica.metrics import monomial_discordance
from skpathica.signatures import signature_contrast


@pytest.mark.usefixtures("short_training")
def test_other_seeds_rates_lengths_and_depths_compile_nothing(fitted, mixture):
    fitted.transform(mixture[0][:1])  # a few rows have a program of their own
    compiled = step._run_block._cache_size(), forward_rows._cache_size()
    for depth in 2, 4:
        ica = NonlinearPathICA(depth=depth, learning_rate=0.01, max_iter=77, random_state=1)
        ica.fit(mixture[0][:4321])
    assert (step._run_block._cache_size(), forward_rows._cache_size()) == compiled


def test_stopping_early_warns_and_verbose_shows_progress(mixture, capsys):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert (
            NonlinearPathICA(max_iter=123, verbose=1, random_state=0).fit(mixture[0]).n_iter_ == 123
        )
    assert "123/123" in capsys.readouterr().err


@pytest.mark.slow
def test_divergence_keeps_the_best_iterate(mixture):
    X, S = mixture
    ica = NonlinearPathICA(learning_rate=1e4, max_iter=500, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Lower learning_rate"):
        Y = ica.fit_transform(X)
    assert monomial_discordance(S, Y) < monomial_discordance(S, X)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):  # no iterate beats the first
        assert_allclose(Y, NonlinearPathICA(max_iter=1, random_state=0).fit_transform(X), atol=1e-4)
    assert ica.is_linear_ and ica.n_iter_ <= 500


def test_validation_losses_are_those_of_the_unchanged_model(fitted, mixture):
    demixer, objective, params = stage = fitted.model_.stages[0]
    data = fitted.model_.preprocessor.prepare(as_paths(mixture[0]))
    batches = objective.make_sampler(data, 3).sample_evenly(shuffle=False)
    losses = step.evaluate_batches(stage, batches)

    @jax.jit
    def compute_fit_term(batch):
        return objective.compute_terms(params, demix_batch(demixer, params.demixer, batch)).fit

    for k in 0, 24, 25, 49:
        assert_allclose(losses[k], compute_fit_term(Batch(*(x[k] for x in batches))), atol=1e-4)


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_plain_contrast_is_minimised():
    X, _ = make_mixture(10_000, mixing="henon", random_state=0)
    plain = NonlinearPathICA(
        contrast="plain", depth=4, window=4, hidden_layer_sizes=(8, 8), max_iter=250, random_state=0
    )
    before, after = (
        signature_contrast(m.fit_transform(X).reshape(-1, 4, 2), 4)
        for m in (InnovationICA(random_state=0), plain)
    )
    assert after < before / 3


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_gaussian_sources_of_similar_rates_are_not_left_rotated():
    S = ornstein_uhlenbeck(100_000, [0.05, 0.07, 0.1], random_state=0)
    X = random_network(3, n_layers=4, random_state=0).mix(S)
    ica = NonlinearPathICA(max_iter=1200, random_state=0)
    assert monomial_discordance(S, ica.fit_transform(X)) < 0.06
