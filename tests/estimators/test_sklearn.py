"""The scikit-learn contract."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.utils import estimator_checks as checks

from skpathica import InnovationICA, NonlinearPathICA, Pointwise
from skpathica.metrics import discordance_scorer

# The checks fit tiny tables of independent rows, which rightly draw warnings.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ESTIMATORS = [NonlinearPathICA(max_iter=10), InnovationICA(), Pointwise(StandardScaler())]
FORMS = {
    "recording": lambda X: X,
    "stack": lambda X: X.reshape(10, -1, X.shape[1]),
    "list": lambda X: np.split(X, [700, 2500, 3100, 6000, 8000]),
}


@checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
    ],
)
def test_output_and_name_checks(estimator, check):
    check(type(estimator).__name__, estimator)


def pipeline(ica):
    return Pipeline([("scale", Pointwise(StandardScaler())), ("ica", ica)])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_pipelines_give_back_the_form_they_got(quick, mixture, form):
    X, model = form(mixture[0]), pipeline(quick)
    Y = model.fit_transform(X)
    assert type(Y) is type(X) and [y.shape for y in Y] == [x.shape for x in X]
    assert_allclose(np.vstack(Y), model.transform(mixture[0]), atol=1e-9)
    assert_allclose(np.vstack(model.inverse_transform(Y)), mixture[0], atol=1e-6)


def test_set_output_on_lists_and_stacks(quick, mixture):
    frames = [
        pd.DataFrame(x, columns=list("abc"), index=5 + np.arange(len(x)))
        for x in FORMS["list"](mixture[0])
    ]
    model = pipeline(quick).set_output(transform="pandas")
    for Y, frame in zip(model.fit_transform(frames), frames, strict=True):
        assert Y.index.equals(frame.index) and list(Y) == list(model.get_feature_names_out())
    assert clone(model).fit_transform(FORMS["stack"](mixture[0])).shape == (10, 1000, 3)


def test_pointwise_equals_its_transformer(mixture):
    Y = Pointwise(PCA(2)).fit_transform(FORMS["list"](mixture[0]))
    assert_allclose(np.vstack(Y), PCA(2).fit_transform(mixture[0]), atol=1e-9)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_pointwise_passes_on_a_target_for_each_point(mixture, form):
    X = mixture[0].copy()
    y, X[::50, 0] = X[:, 1:2] + X[:, 2:] / 10, np.nan
    fitted = Pointwise(PLSRegression(1)).fit(form(X), form(y)).transformer_
    complete = ~np.isnan(X[:, 0])
    assert_allclose(fitted.coef_, PLSRegression(1).fit(X[complete], y[complete]).coef_)


def test_pointwise_repeats_a_label_for_each_recording(mixture):
    labels = pd.Series(list("ababababab"), index=np.arange(10)[::-1])
    stack = FORMS["stack"](mixture[0]) + np.outer(labels == "a", [0, 0, 5])[:, None]
    assert Pointwise(SelectKBest(k=1)).fit(stack, labels).transformer_.get_support()[2]
    with pytest.raises(ValueError, match="y must have one entry"):
        Pointwise(SelectKBest(k=1)).fit(stack, labels[:7])


@pytest.mark.parametrize(("form", "supervised"), [("stack", True), ("list", False)])
@pytest.mark.slow
def test_grid_search_over_depth(mixture, form, supervised):
    X, S = map(FORMS[form], mixture)
    search = GridSearchCV(
        pipeline(NonlinearPathICA(max_iter=300 if supervised else 60, random_state=0)),
        {"ica__depth": [2, 3, 4]},
        scoring=discordance_scorer if supervised else None,
        cv=2,
        n_jobs=None if supervised else 2,
        refit=not supervised,
        error_score="raise",
    ).fit(X, S if supervised else None)
    scores = search.cv_results_["mean_test_score"]
    assert len(set(scores)) == 3
    assert (scores > (-0.08 if supervised else 0.5)).all()


def test_the_sources_are_not_routable_metadata(quick):
    assert not hasattr(quick, "set_inverse_transform_request")


def test_pointwise_takes_transformers_without_names_or_with_sparse_output(mixture):
    frame = pd.DataFrame(mixture[0], columns=list("abc"))
    for function, names in [(np.tanh, list("abc")), (lambda X: X[:, :1], ["pointwise0"])]:
        adapter = Pointwise(FunctionTransformer(function)).set_output(transform="pandas")
        result = adapter.fit_transform(frame)
        assert list(result) == names
        assert_allclose(result, function(mixture[0]))
    binner = KBinsDiscretizer(4)
    assert_allclose(Pointwise(binner).fit_transform(frame), binner.fit_transform(frame).toarray())
