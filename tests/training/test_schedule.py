import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skpathica._training.schedule import Schedule


@given(st.integers(1, 40_000), st.floats(0.5, 1))
def test_a_schedule_reaches_its_end_through_every_phase(max_iter, decay_fraction):
    schedule, checkpoints = Schedule.from_budget(max_iter, 0.04, 1, 1, decay_fraction), [0]
    while checkpoints[-1] < max_iter:
        checkpoints.append(schedule.get_next_checkpoint(checkpoints[-1]))
    assert checkpoints[-1] == schedule.end == max_iter and (np.diff(checkpoints) > 0).all()
    assert {schedule.baseline_end, schedule.decay_start, schedule.decay_middle} <= set(checkpoints)


def test_the_demixer_has_a_zero_then_a_constant_then_a_decaying_rate():
    schedule = Schedule.from_budget(30_000, 0.04, 1, 1, 1).start_decay(2500)
    rates = [schedule.get_rates(first) for first in range(0, schedule.end, 50)]
    demixer, objective = np.concatenate([r[:2] for r in rates], axis=1)
    assert not demixer[:150].any() and objective[:150].all()
    assert_allclose(demixer[200:2500], 0.04)
    assert (np.diff(demixer[2500:]) < 0).all() and demixer[-1] < 1e-8
