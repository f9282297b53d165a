"""Threads, processes, a cluster and several devices all give the results of a plain run."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import (
    OpenBLASController,
    ThreadpoolController,
    threadpool_info,
    threadpool_limits,
)

from skpathica import InnovationICA, NonlinearPathICA, diagnose
from skpathica._execution import get_thread_count, one_blas_thread, run
from skpathica.cluster import RecoveringClient

pytestmark = pytest.mark.usefixtures("short_training")


def test_threads(quick, mixture):
    def fit(seed):
        return clone(quick).set_params(random_state=seed).fit_transform(mixture[0])

    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(fit, [0, 1])), [fit(0), fit(1)])


MANY_SOURCES = """
import numpy as np
from scipy import signal
from skpathica import NonlinearPathICA
X = np.tanh(signal.lfilter([1], [1, -0.7], np.random.default_rng(0).laplace(size=(3000, 32)), 0))
NonlinearPathICA(max_iter=20).fit(X + X[:, ::-1] ** 2)
"""


@pytest.mark.slow
def test_the_replicas_of_a_large_flow_do_not_wait_for_each_other():
    subprocess.run([sys.executable, "-c", MANY_SOURCES], check=True, timeout=180)


@pytest.mark.slow
def test_other_processes(quick, mixture):
    (elsewhere,) = joblib.Parallel(2)([joblib.delayed(quick.fit_transform)(mixture[0])])
    assert_allclose(elsewhere, quick.fit_transform(mixture[0]), atol=1e-9)


@pytest.mark.slow
def test_restarts_do_not_depend_on_n_jobs(mixture):
    fits = [
        NonlinearPathICA(n_init=2, n_jobs=n, max_iter=60, random_state=0).fit(mixture[0])
        for n in (1, 2)
    ]
    assert_array_equal(fits[0].stability_, fits[1].stability_)
    assert_array_equal(*(fit.transform(mixture[0]) for fit in fits))


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as workers:
        yield workers


def while_losing_a_worker(client, job):
    def kill_a_busy_worker():
        for _ in range(1200):
            if busy := [worker for worker, tasks in client.processing().items() if tasks]:
                time.sleep(0.5)
                os.kill(pids[busy[0]], 9)
                return not finished.is_set()
            time.sleep(0.05)
        return False

    client.wait_for_workers(2)
    pids, finished = client.run(os.getpid), threading.Event()
    with ThreadPoolExecutor(1) as pool, joblib.parallel_config(backend="dask"):
        killed = pool.submit(kill_a_busy_worker)
        result = job()
        finished.set()
        assert killed.result()
    return result


@pytest.mark.slow
def test_restarts_and_diagnose_survive_a_worker_with_an_ordinary_client(cluster, mixture):
    X, ica = mixture[0], NonlinearPathICA(n_init=2, n_jobs=2, max_iter=60, random_state=0)
    local = clone(ica).set_params(n_jobs=1).fit(X)
    with Client(cluster) as client:
        while_losing_a_worker(client, lambda: ica.fit(X))
        result = while_losing_a_worker(client, lambda: diagnose(ica, X, 0))
    assert_allclose(ica.stability_, local.stability_)
    assert_allclose(result.stability, diagnose(local, X, 0).stability)


@pytest.mark.slow
def test_a_search_survives_a_worker(cluster, mixture):
    X, ica = mixture[0].reshape(10, -1, 3), NonlinearPathICA(max_iter=60, random_state=0)
    search = GridSearchCV(
        ica, {"learning_rate": [0.01, 0.02, 0.03]}, cv=2, n_jobs=2, refit=False, error_score="raise"
    )
    local = clone(search).set_params(n_jobs=1).fit(X).cv_results_["mean_test_score"]
    with RecoveringClient(cluster) as client:
        while_losing_a_worker(client, lambda: search.fit(X))
    assert_allclose(search.cv_results_["mean_test_score"], local, atol=1e-6)


def test_the_recovering_client_scatters_a_list(cluster, mixture):
    X = mixture[0]
    with RecoveringClient(cluster), joblib.parallel_config(backend="dask", scatter=[X]):
        assert_array_equal(joblib.Parallel(2)(joblib.delayed(np.copy)(X) for _ in "ab"), [X, X])


FOUR_DEVICES = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
WATCHED = """
import sys, jax, numpy as np
from skpathica import NonlinearPathICA
from skpathica._nonlinear import model
from skpathica._training import step
seen = {}
def watch(module, name):
    function = getattr(module, name)
    def watched(*args):
        result = function(*args)
        arrays = [x for x in jax.tree.leaves((args[1:], result)) if isinstance(x, jax.Array)]
        seen.setdefault(name, set()).update(d.id for x in arrays for d in x.devices())
        seen["arguments", name] = args
        return result
    setattr(module, name, watched)
watch(step, "_run_block"), watch(model, "forward_rows")
X = np.load(sys.argv[1])
"""
SHARDED_FIT = f"""{WATCHED}
ica = NonlinearPathICA(contrast=sys.argv[2], max_iter=40, learning_rate=0.01, random_state=0)
ica.fit(X)
elapsed = seen["arguments", "_run_block"][6].elapsed
assert elapsed.addressable_shards[0].data.size * 4 == elapsed.size
np.savez(sys.argv[1] + ".npz", losses=ica.loss_curve_, Y=ica.transform(X))
"""
CHOSEN_DEVICE = f"""{WATCHED}
import joblib
with jax.default_device(jax.devices()[2]), joblib.parallel_config(backend="threading"):
    NonlinearPathICA(demixer="linear", max_iter=10, n_init=2, n_jobs=2).fit_transform(X)
assert seen["_run_block"] == seen["forward_rows"] == {{2}}
"""


@pytest.mark.slow
def test_a_fit_keeps_to_the_default_device(mixture, tmp_path):
    np.save(tmp_path / "X.npy", mixture[0])
    command = [sys.executable, "-c", CHOSEN_DEVICE, tmp_path / "X.npy"]
    subprocess.run(command, env=FOUR_DEVICES, check=True)


@pytest.mark.slow
def test_the_callers_debugging_settings_apply(mixture):
    traced = []

    def demixer(matrix, X):
        traced.append(isinstance(X, jax.core.Tracer))
        return X @ matrix

    ica = NonlinearPathICA(demixer=(demixer, np.eye(3)), max_iter=5).fit(mixture[0])
    with jax.disable_jit():
        assert run(lambda: jax.jit(lambda x: isinstance(x, jax.core.Tracer))(1.0)) is False
        traced.clear()
        ica.transform(mixture[0][:5])
        assert traced  # compiled code would not have called the function again
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        ica.set_params(demixer=(lambda w, X: jnp.sqrt(X - 100) @ w, np.eye(3))).fit(mixture[0])


def test_a_healthy_fit_passes_debug_nans(mixture):
    with jax.debug_nans(True):
        assert NonlinearPathICA(max_iter=60, random_state=0).fit(mixture[0]).nonlinear_gain_ > 0


def test_threads_keep_within_the_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert get_thread_count() == joblib.cpu_count()
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(get_thread_count)()]) == [1]
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert get_thread_count() == 1
    for unusable in "auto", "0", "-1", " ":
        monkeypatch.setenv("OMP_NUM_THREADS", unusable)
        assert get_thread_count() == joblib.cpu_count()


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    limits = threadpool_limits(2, "blas")
    OpenBLASController.clear_controlling_thread()
    yield
    with limits:
        pass


def test_overlapping_fits_in_two_threads_restore_the_blas_threads(two_blas_threads):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for pool in first, second:
            pool.submit(one_blas_thread.__enter__).result()
        first.submit(one_blas_thread.__exit__).result()
        assert get_blas_thread_counts() == {1}
        second.submit(one_blas_thread.__exit__).result()
        assert get_blas_thread_counts() == {2}


def test_another_thread_can_limit_blas_after_a_fit(two_blas_threads, mixture):
    def limit_blas():
        with threadpool_limits(1, "blas"):
            return get_blas_thread_counts()

    NonlinearPathICA(max_iter=5).fit(mixture[0])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limit_blas).result() == {1}
    assert get_blas_thread_counts() == {2}


def test_fits_and_diagnoses_never_replace_the_warning_filters(mixture, monkeypatch):
    X = np.tile(mixture[0], 2) + np.random.default_rng(0).normal(0, 0.1, (10_000, 6))
    X[::7, 0] = np.nan
    enter, callers = warnings.catch_warnings.__enter__, []
    monkeypatch.setattr(
        warnings.catch_warnings,
        "__enter__",
        lambda self: callers.append(sys._getframe(1).f_globals["__name__"]) or enter(self),
    )
    filters = list(warnings.filters)
    with joblib.parallel_config(backend="threading"):
        diagnose(InnovationICA(3, random_state=0).fit(X), X, 0, n_jobs=2)
    assert warnings.filters == filters
    assert not [name for name in callers if name.startswith("skpathica")]


def test_limiting_blas_searches_no_libraries_while_other_threads_may_load_some(monkeypatch):
    monkeypatch.setattr(ThreadpoolController, "__init__", lambda _: pytest.fail("it searched"))
    with one_blas_thread:
        assert one_blas_thread.n_users == 1


@pytest.mark.slow
def test_a_plain_checkout_imports():
    hidden = "import importlib.metadata as m; real = m.distribution; "
    hidden += "m.distribution = lambda name: real(name.replace('skpathica', 'absent')); "
    subprocess.run([sys.executable, "-c", hidden + "import skpathica"], check=True)


@pytest.fixture
def ctrl_c():
    # A process started in the background inherits a handler that ignores Ctrl-C.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield _thread.interrupt_main
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_stops_a_fit(fitted, mixture, ctrl_c):
    ica = clone(fitted).set_params(tol=0, max_iter=10**6)
    threading.Timer(0.5, ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        ica.fit(mixture[0])
    assert not hasattr(ica, "model_")


def test_ctrl_c_is_heard_while_jax_is_busy(mixture, ctrl_c):
    """JAX runs callbacks that swallow exceptions, as a finaliser does."""
    pressed = threading.Event()

    class Finaliser:
        def __del__(self):
            pressed.set()
            ctrl_c()

    def demixer(weights, X):
        if isinstance(X, jax.core.Tracer) and not pressed.is_set():
            Finaliser()
        return X @ weights

    with pytest.raises(KeyboardInterrupt):
        NonlinearPathICA(demixer=(demixer, np.eye(3)), max_iter=5).fit(mixture[0])


@pytest.mark.parametrize("contrast", ["lifted", "plain"])
@pytest.mark.slow
def test_four_devices_compute_the_loss_of_one(mixture, tmp_path, contrast):
    X, path = mixture[0], str(tmp_path / "X.npy")
    np.save(path, X)
    subprocess.run(
        [sys.executable, "-c", SHARDED_FIT, path, contrast], env=FOUR_DEVICES, check=True
    )
    sharded = np.load(path + ".npz")
    single = NonlinearPathICA(
        contrast=contrast, max_iter=40, learning_rate=0.01, random_state=0
    ).fit(X)
    # Rounding differences grow with each step, so only the first ones agree closely.
    assert_allclose(sharded["losses"][:10], single.loss_curve_[:10], rtol=1e-3)
    assert (np.corrcoef(sharded["Y"].T, single.transform(X).T)[:3, 3:].diagonal() > 0.99).all()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_few_rows_give_the_results_of_many_and_start_no_thread(
    fitted, mixture, monkeypatch, dtype, tolerance
):
    X = mixture[0][:100].astype(dtype)
    expected = fitted.transform(X.astype(float))
    np.testing.assert_allclose(fitted.transform(X), expected, atol=tolerance, rtol=0)
    monkeypatch.setattr("skpathica._execution.ThreadPoolExecutor", None)
    for n_rows in 1, 16:
        sources = fitted.transform(X[:n_rows])
        assert sources.dtype == dtype
        np.testing.assert_allclose(sources, expected[:n_rows], atol=tolerance, rtol=0)
