"""Timing and reporting, shared by the benchmarks."""

import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from skpathica.metrics import monomial_discordance

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"

# Short runs and linear peers on Gaussian sources warn by design.
warnings.simplefilter("ignore", UserWarning)


def timed(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def in_fresh_process(function, *args):
    """Call `function` in a process that has done its imports and compiled nothing."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["skpathica"])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(function, *args).result()


def discordance(S, estimate):
    """On about 10,000 evenly spaced points, which is quick and adds a floor of about 0.006."""
    S, estimate = (x.reshape(-1, x.shape[-1]) for x in (S, estimate))
    stride = max(1, len(S) // 10_000)
    return monomial_discordance(S[::stride], estimate[::stride])


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )
