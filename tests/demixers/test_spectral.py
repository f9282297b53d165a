import numpy as np
import pytest
from scipy import special
from sklearn.decomposition import PCA

from skpathica._demixers.spectral import estimate_sources
from skpathica.datasets import ornstein_uhlenbeck
from skpathica.metrics import monomial_discordance


@pytest.mark.parametrize("rates", [[0.03, 0.05], [0.01, 0.08]], ids=["similar", "harmonics"])
def test_a_rolled_sheet_is_unrolled(rates):
    """With rates so far apart, several harmonics of one source are slower than the other."""
    rng, S = np.random.default_rng(0), ornstein_uhlenbeck(12_000, rates, random_state=0)
    angle, height = special.ndtr(S).T * [[8], [2]]
    X = np.c_[(1 + angle / 4) * np.cos(angle), (1 + angle / 4) * np.sin(angle), 2 * height]
    X += rng.normal(0, 0.02, X.shape)
    sources = estimate_sources(np.array([X[:-1], X[1:]]), 2, 3, rng)[0]
    assert monomial_discordance(S[:-1], sources) < 0.15
    assert monomial_discordance(S, PCA(2).fit_transform(X)) > 0.4
