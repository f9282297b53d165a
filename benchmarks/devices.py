"""The same work on a GPU, if JAX has one, and on the CPU: results and seconds."""

import jax
import numpy as np
from common import discordance, header, row, timed

from skpathica import NonlinearPathICA
from skpathica.datasets import make_mixture, make_video

PROBLEMS = {
    "50,000 x 3": lambda: make_mixture(50_000, 3, mixing="leaky", random_state=0),
    "262,144 x 20": lambda: make_mixture(2**18, 20, mixing="leaky", random_state=0),
    "Video, 20,000 x 4,096": lambda: make_video(20_000, 64, random_state=0)[:2],
}


def measure(X, S):
    first, cold = timed(NonlinearPathICA(S.shape[1], random_state=0).fit, X)
    second, warm = timed(NonlinearPathICA(S.shape[1], random_state=0).fit, X)
    sources, applying = timed(first.transform, X)
    with jax.default_device(jax.devices("cpu")[0]):
        difference = abs(first.transform(X) - sources).max()
    repeats = "Yes" if np.array_equal(sources, second.transform(X)) else "No"
    times = (f"{t:.1f}" for t in (cold, warm, applying))
    return discordance(S, sources), repeats, f"{difference:.0e}", *times


if __name__ == "__main__":
    results = "Discordance", "Repeats exactly", "Against the CPU's transform"
    header("Data", "Device", *results, "First fit (s)", "Second fit (s)", "Transform (s)")
    for name, draw in PROBLEMS.items():
        for device in dict.fromkeys([jax.devices()[0], jax.devices("cpu")[0]]):
            with jax.default_device(device):
                row(name, device.device_kind, *measure(*draw()))
