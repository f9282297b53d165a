import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skpathica._input.paths import as_paths
from skpathica._objectives.subsequences import Subsequences
from skpathica._preprocessing.recordings import ComponentLimit, Recordings, prepare


def test_no_subsequence_spans_a_gap_or_two_recordings():
    ramp = np.arange(3000.0)[:, None] + np.random.default_rng(0).uniform(0, 0.1, (3000, 1))
    ramp[[40, 41, 900, 2000]] = np.nan
    data = prepare(as_paths(np.split(ramp, [3, 500, 1500])), None, ComponentLimit(1))
    data = Recordings.of(data.paths, data.usable, data.whitening, lag=2)
    values = Subsequences.from_recordings(data, 5, 64).sample_evenly(shuffle=False).values
    rows = np.floor(values * data.whitening.inverse + data.whitening.mean + 0.01).reshape(-1, 5)
    assert (np.diff(rows) == 2).all()
    breaks = [3, 40, 42, 500, 900, 901, 1500, 2000, 2001]
    assert_array_equal(*np.searchsorted(breaks, rows[:, [0, -1]].T, side="right"))


def test_cached_rows_give_the_same_batches(mixture):
    X = mixture[0][:2000].copy()
    X[[0, 700, 701]] = np.nan
    sampler = Subsequences.from_recordings(prepare(as_paths(X), None, ComponentLimit(3)), 5, 8)
    cached = sampler.with_cache()
    assert cached.cache is not None
    assert_allclose(*(s.sample_evenly(shuffle=True).values for s in (cached, sampler)), atol=1e-6)


def test_held_out_subsequences_of_a_short_recording_share_no_sample_with_the_others(mixture):
    data = prepare(as_paths(mixture[0][:1000]), None, ComponentLimit(3))
    training, held_out = (
        set((part.starts.rows()[:, None] + np.arange(12)).flat)
        for part in Subsequences.from_recordings(data, 12, 64).split()
    )
    assert len(training) > 800 and len(held_out) > 100 and not training & held_out
