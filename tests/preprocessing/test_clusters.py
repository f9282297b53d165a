import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skpathica import InnovationICA, load, save
from skpathica._preprocessing.clusters import Clusters
from skpathica._preprocessing.factors import add_clusters, fit_factors
from skpathica.datasets import make_sensor_array


def test_one_cluster_gives_the_gaussian_conditional_mean():
    rng = np.random.default_rng(0)
    covariance, (mean, point) = np.cov(rng.normal(size=(5, 9))), rng.normal(size=(2, 5))
    clusters = Clusters(mean[None], np.linalg.inv(covariance)[None])
    expected = mean[:2] + covariance[:2, 2:] @ np.linalg.solve(
        covariance[2:, 2:], (point - mean)[2:]
    )
    assert_allclose(
        clusters.impute(point[None], np.arange(5)[None] < 2)[0], [*expected, *point[2:]]
    )


def test_clusters_impute_curved_channels_better_and_are_saved():
    X, _, clean = make_sensor_array(10_000, 2, 10, noise=0.03, random_state=0)
    is_missing = np.random.default_rng(1).uniform(size=X.shape) < 0.15
    gappy = np.where(is_missing, np.nan, X)
    factors = fit_factors(gappy, 48)._replace(n_needed=2)
    linear, local = (f.fill(gappy) - clean for f in (factors, add_clusters(factors, gappy)))
    assert np.nanmean(local[is_missing] ** 2) < np.nanmean(linear[is_missing] ** 2) / 3
    save(ica := InnovationICA(2, random_state=0).fit(gappy), "model")
    assert ica.model_.preprocessor.factors.clusters
    assert_array_equal(load("model").transform(gappy), ica.transform(gappy))


def test_gaussian_channels_get_no_clusters():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(8000, 2)) @ rng.normal(size=(2, 10)) + rng.normal(0, 0.1, (8000, 10))
    assert add_clusters(fit_factors(X, 48)._replace(n_needed=2), X).clusters is None
