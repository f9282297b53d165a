import numpy as np
import pytest
from scipy import signal

from skpathica._dependence.coupling import estimate_coupling, read_lagged, select_order
from skpathica._input.segments import Segments

N = 30_000
SEGMENTS = Segments.packed(np.array([N]))


def test_a_linear_influence_is_its_transfer_entropy():
    series = np.random.default_rng(0).normal(size=(3, N))
    series[1, 1:] += 0.5 * series[0, :-1]
    expected = np.zeros((3, 3))
    expected[1, 0] = np.log(1.25) / 2
    assert estimate_coupling(series, SEGMENTS) == pytest.approx(expected, abs=0.006)


def test_an_influence_on_the_scale_counts():
    series = np.random.default_rng(0).normal(size=(2, N))
    series[1, 1:] *= np.exp(series[0, :-1] / 2)
    coupling = estimate_coupling(series, SEGMENTS)
    assert coupling[1, 0] > 0.05 and abs(coupling[0, 1]) < 0.002


def test_no_influence_crosses_between_recordings():
    series = np.random.default_rng(0).normal(size=(2, N))
    series[1, 2::2] = series[0, 1:-1:2]
    assert estimate_coupling(series, SEGMENTS)[1, 0] > 0.1
    assert abs(estimate_coupling(series, Segments.packed(np.full(N // 2, 2)))).max() < 0.002


def test_a_sample_of_most_rows_repeats_none():
    present, past = read_lagged(np.arange(40_000)[None], Segments.packed(np.array([40_000])), 1)
    assert (np.diff(present) > 0).all() and (present - past == 1).all() and present.size > 25_000


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_order_of_an_autoregression_is_found(order):
    noise = np.random.default_rng(0).normal(size=(2, N))
    assert (
        select_order(signal.lfilter([1], [1, *[0] * (order - 1), -0.6], noise), SEGMENTS) == order
    )
