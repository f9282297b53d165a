"""Settings shared by the tests, the docstrings and the examples in the docs."""

import os
import tempfile
import warnings

import jax
import matplotlib.pyplot as plt
import pytest

plt.switch_backend("agg")
jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_addoption(parser):
    parser.addoption("--require-esig", action="store_true", help="fail, not skip, without esig")


def pytest_configure(config):
    """Compiling takes most of the time, so all processes of one run share what they compile."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        directory = tempfile.TemporaryDirectory()
        config.add_cleanup(directory.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = directory.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.3"
        jax.config.update("jax_compilation_cache_dir", directory.name)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Let examples write files and open figures without leaving any behind."""
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture
def short_training():
    """For tests that set a low `max_iter` on purpose. Elsewhere, not converging is an error."""
    warnings.filterwarnings("ignore", r"Training had not converged in \d{1,4} steps")


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the markers
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name == "guide.md":  # its search sets a low `max_iter`
            item.add_marker(pytest.mark.filterwarnings("ignore:Training had not converged in 800"))
            item.add_marker(pytest.mark.slow)
