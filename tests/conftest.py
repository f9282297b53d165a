import importlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from skpathica import InnovationICA, NonlinearPathICA
from skpathica.datasets import make_mixture, ornstein_uhlenbeck

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def esig(request):
    """The reference implementation of signatures."""
    if request.config.getoption("--require-esig"):
        return importlib.import_module("esig")
    reason = "esig needs RoughPy, which has no build for Python 3.15 or for Linux on aarch64"
    return pytest.importorskip("esig", reason=reason)


@pytest.fixture(scope="session")
def mixture():
    return make_mixture(10_000, 3, sources="clayton", mixing="leaky", random_state=0)


@pytest.fixture(scope="session")
def fitted(mixture):
    """A default fit to `mixture`. Tests must not change it."""
    return NonlinearPathICA(random_state=0).fit(mixture[0])


@pytest.fixture(params=["linear", "nonlinear"])
def quick(request, short_training):
    """Each estimator, with few enough steps to test its handling of input."""
    if request.param == "linear":
        return InnovationICA(random_state=0)
    return NonlinearPathICA(max_iter=60, random_state=0)


@pytest.fixture(scope="session")
def rotated_ou():
    """Gaussian sources with steps of equal size, and their rotation by 45 degrees."""
    S = ornstein_uhlenbeck(50_000, [0.2, 0.05], random_state=0)
    S /= np.diff(S, axis=0).std(axis=0)
    return S, S @ [[1, 1], [-1, 1]] / np.sqrt(2)


@pytest.fixture(scope="session")
def recordings():
    """The directory of real recordings, which are other people's and so not in the repository."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real recordings are not here")
    return directory
