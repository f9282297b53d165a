"""The contrast finds the angles that only long times show."""

import numpy as np
import pytest
from scipy import linalg

from skpathica import NonlinearPathICA
from skpathica._dependence.rotation import estimate_rotation
from skpathica._input.segments import Segments
from skpathica._statistics import make_plane_rotation
from skpathica.datasets import make_mixture
from skpathica.datasets import ornstein_uhlenbeck as ou
from skpathica.metrics import monomial_discordance

N = 50_000
WHOLE = Segments.packed(np.array([N]))
MODULATED = ou(N, [0.3] * 2, random_state=0) * np.exp(0.2 * ou(N, [0.003] * 2, random_state=1))


@pytest.mark.parametrize("angle", [0.3, 0.7, 1.2])
def test_slow_changes_of_variance_show_from_depth_two(angle):
    outputs = make_plane_rotation(angle) @ MODULATED.T
    rotation = estimate_rotation(outputs, WHOLE, 2)
    assert monomial_discordance(MODULATED, outputs.T @ rotation.T) < 0.07
    assert estimate_rotation(outputs, WHOLE, 1) is None


def test_correlated_noise_draws_no_rotation():
    noise = np.outer([0.3, 0.2], np.random.default_rng(0).standard_normal(N))
    outputs = MODULATED.T + noise
    assert estimate_rotation(outputs, WHOLE, 3) is None


@pytest.mark.slow
def test_short_slow_gaussians_are_separated_as_well_as_their_decorrelation_rates_allow():
    X, S = make_mixture(sources=ou(100_000, [0.0005, 0.002], random_state=0), random_state=0)
    amuse = S @ linalg.eigh(np.cov(np.diff(S, axis=0).T), np.cov(S.T))[1]
    ours = NonlinearPathICA(random_state=0).fit_transform(X)
    assert monomial_discordance(S, ours) < 1.3 * monomial_discordance(S, amuse)
