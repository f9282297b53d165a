import numpy as np
import pytest
from scipy import signal

from skpathica import InnovationICA
from skpathica._input.paths import as_paths
from skpathica._preprocessing.contamination import find_contaminated_readings
from skpathica.datasets import make_mixture
from skpathica.metrics import monomial_discordance

N = 20_000
ERRORS = {
    "gaussian": lambda rng: rng.normal(0, 20, N),
    "one-sided": lambda rng: rng.uniform(8, 15, N),
    "constant size": lambda rng: rng.choice([-30, 30], N),
}


@pytest.mark.parametrize("rate", [0.1, 0.3])
@pytest.mark.parametrize("draw_errors", ERRORS.values(), ids=ERRORS)
def test_dense_spikes_in_one_channel_at_most_double_the_error(rate, draw_errors):
    X, S = make_mixture(N, 3, sources="ou", mixing="linear", random_state=2)
    rng, ica = np.random.default_rng(2), InnovationICA(random_state=0)
    clean = monomial_discordance(S, ica.fit_transform(X))
    is_hit = rng.uniform(size=N) < rate
    ica.fit(X + np.outer(is_hit * draw_errors(rng), [0, X[:, 1].std(), 0]))
    assert monomial_discordance(S, ica.transform(X)) < 2 * clean
    assert is_hit[ica.ignored_rows_].mean() > 0.95


@pytest.mark.parametrize("kind", ["sparse source", "bursts", "counts", "heavy tails"])
def test_signals_with_large_values_are_not_contaminated(kind):
    rng = np.random.default_rng(0)
    X = signal.lfilter([1], [1, -0.9], rng.normal(size=(N, 3)), axis=0)
    noise = 40 * rng.normal(size=N)
    X = {
        "sparse source": X + np.outer(noise * (rng.uniform(size=N) < 0.2), [1, 0.2, 0.1]),
        "bursts": X + np.outer(noise * (np.arange(N) % 200 < 40), [1, 0, 0]),
        "counts": np.c_[X[:, :2], rng.poisson(0.2, N)],
        "heavy tails": X + np.outer(2 * rng.standard_t(3, N), [1, 0, 0]),
    }[kind]
    assert (find_contaminated_readings(as_paths(X), np.ones(N, bool)) == -1).all()
