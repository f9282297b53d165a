"""Where JAX runs: on worker threads, under the caller's settings, at a set precision.

Python raises Ctrl-C in whatever the main thread runs next. After a compilation that is often a
garbage-collection callback, which swallows it. A thread that only waits hears it at once.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
from joblib import cpu_count
from threadpoolctl import OpenBLASController, ThreadpoolController

CHUNK_ROWS = 4096
SMALL_CHUNK_ROWS = 16
ACCELERATOR_BATCHES = 4
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # XLA otherwise leaves AVX-512 unused
CARRIED_OVER = "disable_jit", "debug_nans", "debug_infs", "numpy_rank_promotion", "log_compiles"


class JaxSettings(NamedTuple):
    """The settings that JAX keeps for each thread, in a form that another process can take."""

    device: tuple[str, int] | None  # a platform, and a place among its local devices
    options: dict[str, Any]

    @classmethod
    def current(cls) -> JaxSettings:
        device = jax.default_device.value
        if isinstance(device, str):
            device = device, 0
        elif device is not None:
            device = device.platform, jax.local_devices(backend=device.platform).index(device)
        return cls(device, {name: getattr(jax.config, f"jax_{name}") for name in CARRIED_OVER})

    def call(self, function: Callable, *args: Any) -> Any:
        with ExitStack() as stack:
            for name, value in self.options.items():
                stack.enter_context(getattr(jax, name)(value))
            if self.device:
                # A worker process may see fewer devices than its caller.
                devices = jax.local_devices(backend=self.device[0])
                stack.enter_context(jax.default_device(devices[self.device[1] % len(devices)]))
            return function(*args)


def get_devices() -> list:
    """The device that the caller chose, or else all of this process's."""
    return [jax.device_put(0).device] if jax.default_device.value else jax.local_devices()


def get_batch_factor() -> int:
    """How much larger batches are than on the CPU. An accelerator's time goes into launches."""
    return 1 if get_devices()[0].platform == "cpu" else ACCELERATOR_BATCHES


class _OneBlasThread(ContextDecorator):
    """Idle BLAS threads spin against ours. Their limit is the whole process's, so overlapping
    fits share it, and the last to end restores it."""

    def __init__(self) -> None:
        self.lock, self.n_users = threading.Lock(), 0
        # Search once, at import: a search can deadlock with a thread that is loading a library.
        self.pools = ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self.lock:
            if not self.n_users:
                self.original_counts = [pool.num_threads for pool in self.pools]
                self._replace_counts(self.original_counts, [1] * len(self.pools))
            self.n_users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_users -= 1
            if not self.n_users:
                self._replace_counts([1] * len(self.pools), self.original_counts)

    def _replace_counts(self, expected: list[int], new: list[int]) -> None:
        for pool, expected_count, new_count in zip(self.pools, expected, new, strict=True):
            if pool.num_threads == expected_count:  # otherwise another thread has set its own
                pool.set_num_threads(new_count)
        # Until it is released, threadpoolctl ignores the limits that any other thread sets.
        OpenBLASController.clear_controlling_thread()


one_blas_thread = _OneBlasThread()


def get_thread_count() -> int:
    """The number of cores, within `OMP_NUM_THREADS`. That is also how joblib limits its workers."""
    limit, n_cores = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip(), cpu_count()
    return min(int(limit) or n_cores, n_cores) if limit.isdecimal() else n_cores


def map_in_threads(function: Callable, items: Iterable) -> list:
    """Map over the cores. An interrupted caller does not wait for the calls under way."""
    pool = ThreadPoolExecutor(get_thread_count())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def run_in_background(function: Callable[[], Any]) -> Iterator[Future]:
    """Call a function beside the block. Unless that is interrupted, wait for it afterwards."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(JaxSettings.current().call, function)
    pool.shutdown(wait=False)
    yield future
    future.result()


def launch(function: Callable, *args: Any, x64: bool = False) -> Any:
    """Call a JAX function. Its result stays on the device, which may still be computing it."""
    return run_each(lambda args: function(*args), [args], x64)[0]


def run(function: Callable, *args: Any, x64: bool = False) -> Any:
    """Call a JAX function, and wait for its result as NumPy arrays."""
    return launch(lambda: jax.device_get(function(*args)), x64=x64)


def run_directly(function: Callable, *args: Any, x64: bool = False) -> Any:
    """`run` in this thread, for a call that takes less time than a thread's start."""
    return jax.tree.map(np.array, _call_precisely(lambda args: function(*args), x64, args))


def run_each(function: Callable, items: Iterable, x64: bool = False) -> list:
    """Map a function that calls JAX over the cores."""
    return map_in_threads(_bind_settings(function, x64), items)


def map_rows(
    function: Callable[[Any, Any], Any], weights: Any, rows: np.ndarray, dtype: Any = None
) -> np.ndarray:
    """Apply ``function(weights, rows)`` in `dtype`, by default that of `rows`.

    Chunks have one of two shapes, so it is compiled at most twice.
    """
    dtype = np.dtype(dtype or rows.dtype)
    weights = jax.tree.map(lambda leaf: leaf.astype(dtype, copy=False), weights)
    x64 = dtype == np.float64
    size = SMALL_CHUNK_ROWS if len(rows) <= SMALL_CHUNK_ROWS else CHUNK_ROWS

    def apply(weights: Any, start: int) -> np.ndarray:
        if (n_rows := len(chunk := rows[start : start + size])) < size:
            chunk = chunk.take(np.arange(size), axis=0, mode="clip")
        return np.asarray(function(weights, chunk))[:n_rows]

    def apply_all(starts: np.ndarray) -> list[np.ndarray]:
        return list(map(partial(apply, jax.device_put(weights)), starts))

    if size == SMALL_CHUNK_ROWS:
        return run_directly(apply, weights, 0, x64=x64)
    starts = np.arange(0, len(rows), size)
    results = run_each(apply_all, np.array_split(starts, min(len(starts), get_thread_count())), x64)
    return np.concatenate([chunk for share in results for chunk in share])


def _bind_settings(function: Callable[[Any], Any], x64: bool) -> Callable[[Any], Any]:
    """Make `function` run under this thread's settings, whichever thread calls it."""
    return partial(JaxSettings.current().call, _call_precisely, function, x64)


def _call_precisely(function: Callable[[Any], Any], x64: bool, argument: Any) -> Any:
    # "highest" keeps a GPU from rounding to TF32.
    with jax.enable_x64(x64), jax.default_matmul_precision("highest"):
        return function(argument)
