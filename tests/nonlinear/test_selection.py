"""Which candidates are trained and selected, and what the user is told."""

from dataclasses import dataclass
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from skpathica import NonlinearPathICA, load, save
from skpathica._demixers.base import DEMIXERS, Demixer, apply_affine
from skpathica._dependence.contrast import Dependence
from skpathica._input.segments import Segments
from skpathica._nonlinear import fitting
from skpathica._nonlinear.candidates import Candidate
from skpathica._nonlinear.selection import is_dependent, score_candidate, select_candidate
from skpathica._objectives.base import OBJECTIVES, LossTerms, Objective, compute_output_contrast
from skpathica._objectives.subsequences import Subsequences
from skpathica._preprocessing import recordings
from skpathica._training import loop
from skpathica.datasets import copula_chain, make_mixture, ornstein_uhlenbeck
from skpathica.metrics import monomial_discordance

S = copula_chain(10_000, [2, 4], random_state=0).T


def draw_curved_array():
    rng, sources = np.random.default_rng(0), copula_chain(10_000, [0.7, 1.5, 2.5], random_state=0)
    X = np.tanh(np.tanh(sources @ rng.normal(size=(3, 12))) @ rng.normal(0, 0.4, (12, 12)))
    return X + 0.03 * rng.normal(size=X.shape), sources


def score_outputs(name, outputs, first=None, lag=1):
    segments = Segments.packed(np.array([outputs.shape[1]]))
    inputs = SimpleNamespace(segments=segments, lag=lag)
    candidate = Candidate(name, (), inputs, (outputs, segments), name == "linear")
    return score_candidate(candidate, 3, first)


def select_name(linear, **others):
    first = score_outputs("linear", linear)
    scored = [first, *(score_outputs(*item, first) for item in others.items())]
    return select_candidate(scored).candidate.name


def get_selected_name(ica):
    (name,) = ica.selection_results_["candidate"][ica.selection_results_["selected"]]
    return name


def test_the_least_dependent_candidate_is_selected():
    slight, strong = ([[1, leak], [leak, 1]] @ S for leak in (0.1, 0.3))
    assert select_name(linear=strong, first=S, second=slight) == "first"
    assert is_dependent(score_outputs("", slight)) and not is_dependent(score_outputs("", S))


def test_a_slow_source_twice_does_not_displace_a_fast_one():
    slow, other, fast = ornstein_uhlenbeck(20_000, [0.02, 0.02, 0.4], random_state=0).T
    assert (
        select_name(linear=np.array([slow, slow**2 + other]), encoder=np.array([slow, fast]))
        == "encoder"
    )


def test_the_linear_candidate_wins_a_tie():
    assert select_name(linear=S, network=-2 * S[::-1]) == "linear"


def test_a_few_dozen_increments_cannot_justify_a_network():
    for lag, expected in (1, "network"), (200, "linear"):
        linear = score_outputs("linear", [[1, 0.3], [0.3, 1]] @ S, lag=lag)
        scored = [linear, score_outputs("network", S, linear, lag)]
        assert select_candidate(scored).candidate.name == expected
        assert is_dependent(linear) == (expected == "network")


def test_outputs_that_stay_dependent_draw_a_warning(mixture):
    with pytest.warns(UserWarning, match=r"still dependent: their excess contrast is 0\.\d\d"):
        NonlinearPathICA(demixer="linear", random_state=0).fit(mixture[0])


def test_noise_does_not_pass_for_independence():
    mixed = [[1, 0.15], [0.15, 1]] @ S
    noisy = mixed + 2 * np.random.default_rng(0).normal(size=S.shape)
    assert (
        score_outputs("", noisy).dependence.excess < score_outputs("", mixed).dependence.excess / 4
    )
    assert select_name(linear=mixed, network=noisy) == "linear"


@pytest.mark.parametrize("seed", range(4))
def test_slow_diffusions_are_compared_by_their_increments(seed):
    slow = ornstein_uhlenbeck(30_000, [0.0005, 0.0002], random_state=seed).T
    slow /= slow.std(axis=1, keepdims=True)
    curved = slow + 0.3 * np.sin(2 * slow[::-1])
    assert is_dependent(score_outputs("linear", curved))
    assert select_name(linear=curved, network=slow) == "network"


def test_smoother_outputs_that_are_as_dependent_do_not_replace_the_linear_ones():
    linear = score_outputs("linear", [[1, 0.2], [0.2, 1]] @ S)
    assert select_candidate([linear, linear._replace(autocorrelation=0.98)]) is linear


def test_outputs_that_are_not_finite_or_constant_are_never_selected():
    assert (
        select_name(linear=[[1, 1], [0, 1]] @ S, nan=S * np.nan, constant=S * [[0], [1]])
        == "linear"
    )


def test_the_table_has_a_row_for_each_candidate(fitted):
    table = fitted.selection_results_
    assert table["candidate"].tolist() == ["linear", "flow/likelihood"]
    assert table["selected"].tolist() == [False, True] and table["n_iter"].sum() == fitted.n_iter_
    assert table["contrast"][0] > 10 * table["contrast"][1] > 5 * table["null_mean"][1] > 0


@pytest.mark.usefixtures("short_training")
def test_a_rejected_network_leaves_the_linear_solution(mixture, monkeypatch):
    monkeypatch.setattr(fitting, "select_candidate", lambda scored: scored[0])
    ica = NonlinearPathICA(max_iter=100, random_state=0).fit(mixture[0])
    assert ica.is_linear_ and ica.nonlinear_gain_ == 0 and get_selected_name(ica) == "linear"
    X = mixture[0][:2]
    assert_allclose(
        ica.transform(X.mean(axis=0)[None])[0], ica.transform(X).mean(axis=0), atol=1e-5
    )


@pytest.mark.usefixtures("short_training")
def test_the_depth_sets_the_contrast_of_the_selection():
    X, _ = make_mixture(10_000, 3, mixing="linear", random_state=0)
    fits = [NonlinearPathICA(depth=k, max_iter=5, random_state=0).fit(X) for k in (1, 3)]
    shallow, deep = (fit.selection_results_["null_mean"][0] for fit in fits)
    assert 10 * shallow < deep


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("demixer", ["flow", "autoencoder"])
def test_a_named_demixer_is_forced(demixer):
    X, S = make_mixture(10_000, 3, mixing="linear", random_state=0)
    ica = NonlinearPathICA(demixer=demixer, max_iter=100, random_state=0).fit(X)
    assert (
        get_selected_name(ica).startswith(demixer) and ica.model_.stages[0].demixer.name == demixer
    )
    assert monomial_discordance(S, ica.transform(X)) < 0.05


@pytest.fixture(scope="module")
def staged_fit():
    X, S = draw_curved_array()
    step_counts, take_steps = [], loop.take_steps
    with pytest.MonkeyPatch.context() as patch, pytest.warns(ConvergenceWarning):
        patch.setattr(loop, "take_steps", lambda *a: step_counts.append(a[-1]) or take_steps(*a))
        return NonlinearPathICA(3, max_iter=2500, random_state=0).fit(X), X, S, step_counts


@pytest.mark.slow
def test_two_stages_approach_the_supervised_bound():
    X, S = draw_curved_array()
    ica = NonlinearPathICA(3, random_state=0).fit(X)
    assert get_selected_name(ica) == "autoencoder/infonce + flow/likelihood"
    assert monomial_discordance(S, ica.transform(X)) < 0.05


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_several_candidates_share_max_iter_and_stages_are_saved(staged_fit):
    ica, X, S, step_counts = staged_fit
    assert sum(step_counts) == ica.n_iter_ == len(ica.loss_curve_) == 2500
    assert get_selected_name(ica) == "autoencoder/infonce + flow/likelihood"
    Y = ica.transform(X)
    assert monomial_discordance(S, Y) < 2 * 0.032  # kernel ridge regression on the true sources
    save(ica, "model")
    loaded = load("model")
    assert_array_equal(loaded.transform(X), Y)
    assert_array_equal(loaded.inverse_transform(Y), ica.inverse_transform(Y))
    assert loaded.score(X) == ica.score(X) > loaded.score(X[np.argsort(X[:, 0] * 1e4 % 1)])
    loaded.set_params(warm_start=True, max_iter=200).fit(X[:2000])
    assert len(loaded.model_.stages) == 2 and monomial_discordance(Y, loaded.transform(X)) < 0.02


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_auto_screens_the_data_once(mixture, monkeypatch):
    calls, screen = [], recordings.screen
    monkeypatch.setattr(recordings, "screen", lambda *a: calls.append(a) or screen(*a))
    assert NonlinearPathICA("auto", max_iter=5, random_state=0).fit(mixture[0]).n_components_ == 3
    assert len(calls) == 1


@pytest.mark.usefixtures("short_training")
@pytest.mark.slow
def test_a_new_demixer_and_a_new_objective_need_only_their_classes(request):
    request.addfinalizer(lambda: (DEMIXERS.pop("sinh"), OBJECTIVES.pop("batch_contrast")))

    @dataclass(frozen=True)
    class Sinh(Demixer):
        name, starts_linear = "sinh", False

        @classmethod
        def from_options(cls, options, data):
            return cls()

        def init_params(self, inputs, linear, rng):
            return {"matrix": np.eye(2, 3)}

        def forward(self, params, x):
            z = apply_affine(params["matrix"], x)
            return jnp.sinh(z / 4), jnp.zeros_like(x[0])

        def inverse(self, params, y):
            return jnp.linalg.solve(
                params["matrix"][:, :2], 4 * jnp.arcsinh(y) - params["matrix"][:, 2:]
            )

        def rotate_outputs(self, params, matrix):
            return params

    @dataclass(frozen=True)
    class BatchContrast(Objective):
        name, contrast = "batch_contrast", "batch"

        def make_sampler(self, data, n_sources):
            return Subsequences.from_recordings(data, 2, 512)

        def compute_terms(self, params, outputs):
            return LossTerms(compute_output_contrast(outputs, 2, 2))

    ica = NonlinearPathICA(demixer="sinh", contrast="batch", max_iter=500, random_state=0)
    assert monomial_discordance(S.T, ica.fit_transform(S.T @ [[1, 0.4], [0.3, 1]])) < 0.05
    assert get_selected_name(ica) == "sinh/batch_contrast"


def test_a_large_contrast_is_dependence_even_under_a_wide_null_distribution():
    scored = score_outputs("linear", S)
    assert is_dependent(scored._replace(dependence=Dependence(1.0, 0.65, 0.2)))
    assert not is_dependent(scored._replace(dependence=Dependence(0.05, 0.03, 0.02)))


def test_dependent_surrogates_do_not_excuse_a_dependent_candidate():
    scored = score_outputs("linear", S)
    scores = [(1.0, 0.65, 0.2), (0.05, 0.035, 0.004), (0.56, 0.63, 0.1)]
    linear, good, excused = (scored._replace(dependence=Dependence(*score)) for score in scores)
    assert select_candidate([linear, good, excused]) is good


def test_smoothness_does_not_excuse_gross_dependence():
    scored = score_outputs("linear", S)
    linear, smooth, independent = (
        scored._replace(dependence=Dependence(contrast, 0.01, 0.001), autocorrelation=value)
        for contrast, value in [(1.0, 0.9), (0.6, 0.94), (0.07, 0.89)]
    )
    assert select_candidate([linear, smooth, independent]) is independent


def test_a_likelihood_that_leaves_most_of_the_dependence_is_rejected(fitted):
    linear = score_outputs("linear", S)._replace(dependence=Dependence(0.26, 0.01, 0.001))
    flow = linear._replace(candidate=linear.candidate._replace(stages=fitted.model_.stages))
    for contrast, is_selected in (0.2, False), (0.1, True):
        flow = flow._replace(dependence=Dependence(contrast, 0.01, 0.001))
        assert (select_candidate([linear, flow]) is flow) == is_selected
