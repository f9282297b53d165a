import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skpathica._input.segments import Segments


@given(st.lists(st.booleans(), min_size=1, max_size=40).filter(any))
def test_segments_agree_with_their_flags(flags):
    flags, rows = np.array(flags), np.arange(len(flags))
    segments = Segments.of(flags, np.array([len(flags)]))
    assert_array_equal(segments.flags(len(flags)), flags)
    assert_array_equal(segments.holds(rows), flags)
    latest = np.maximum.accumulate(np.where(flags, rows, flags.argmax()))
    assert_array_equal(segments.latest(rows), latest)


@given(st.lists(st.sampled_from([1, 3, 40, 5000]), min_size=1, max_size=60), st.integers(1, 9000))
def test_thinning_keeps_enough_however_uneven_the_segments(lengths, wanted):
    segments = Segments.packed(np.array(lengths))
    kept = segments.thin(wanted, 2000)
    assert kept.n_points >= min(wanted // 2, segments.n_points)
    assert len(np.unique(kept.rows())) == kept.n_points and kept.ends.max() <= segments.n_points
