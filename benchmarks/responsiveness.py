"""How long users wait for Ctrl-C to stop a fit, and for an impossible request to be refused."""

import signal
import time

import numpy as np
from common import header, in_fresh_process, row

from skpathica import InnovationICA, NonlinearPathICA
from skpathica.signatures import signature_cumulants


def walks(n, d):
    return np.random.default_rng(0).laplace(size=(n, d)).astype(np.float32).cumsum(axis=0)


def wait_after_ctrl_c(ica, shape, delay):
    X = walks(*shape)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    pressed = time.perf_counter() + delay
    # Press again after 5 seconds, so that a lost press shows as a long wait.
    signal.setitimer(signal.ITIMER_REAL, delay, 5)
    try:
        while True:
            ica.fit(X)
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
        return time.perf_counter() - pressed


def wait_for_refusal(call, shape):
    X, start = walks(*shape), time.perf_counter()
    try:
        call(X)
    except ValueError:
        return time.perf_counter() - start
    raise AssertionError("The request was not refused.")


# The moments fall in the preparation, the compilation and the training.
INTERRUPTED = [
    (NonlinearPathICA(), (50_000, 4), (0.5, 1, 1.5, 2.5, 4)),
    (NonlinearPathICA(), (800_000, 64), (1, 3, 5, 7, 10)),
    (NonlinearPathICA(), (100_000, 256), (2, 6, 12)),
    (InnovationICA(), (800_000, 64), (0.5, 1, 1.5)),
    (InnovationICA(), (100_000, 512), (1, 3, 6)),
]
REFUSED = {
    "`depth=30`": (NonlinearPathICA(depth=30).fit, (10**7, 8)),
    "A million units": (NonlinearPathICA(hidden_layer_sizes=(10**6,)).fit, (10**7, 8)),
    "Plain contrast, `depth=8`": (NonlinearPathICA(contrast="plain", depth=8).fit, (10**7, 8)),
    "`depth=8, window=1000`": (NonlinearPathICA(depth=8, window=1000).fit, (800_000, 64)),
    "Too many components": (NonlinearPathICA().fit, (200_000, 300)),
    "Too many components, linear": (InnovationICA().fit, (100_000, 1000)),
    "Too high an order": (InnovationICA(order=100).fit, (800_000, 64)),
    "Too many channels": (InnovationICA().fit, (50_000, 2000)),
    "Cumulants at depth 12": (lambda X: signature_cumulants(X, 12), (10**7, 8)),
}

if __name__ == "__main__":
    header("Ctrl-C during a fit of", "Points, channels", "Longest wait (s)")
    for ica, shape, delays in INTERRUPTED:
        waits = [in_fresh_process(wait_after_ctrl_c, ica, shape, delay) for delay in delays]
        row(type(ica).__name__, "{:,} x {}".format(*shape), f"{max(waits):.1f}")
    header("Refusal", "Points, channels", "Wait (s)")
    for name, (call, shape) in REFUSED.items():
        row(name, "{:,} x {}".format(*shape), f"{wait_for_refusal(call, shape):.2f}")
