"""The schedule of a training run: each step's rates, and the steps at which it is validated.

0 .. baseline_end    only the objective's parameters learn, from the initial demixer's outputs
  .. decay_start     everything learns, at a constant rate
  .. decay_middle    the rate decays
  .. end             it reaches zero, and the validation data join the training data
"""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from .._objectives.subsequences import BLOCK_STEPS

BASELINE_STEPS = 150
BASELINE_RATE = 0.04
FIRST_CHECKPOINT = 350
MIN_FULL_RATE_STEPS = 1000  # a shorter run cannot converge from the full rate, so it gets less
MAX_DECAY_STEPS = 2000
MAX_DECAY_FRACTION = 0.6  # of the steps, if `max_iter` leaves too few
DECAY_EXPONENT = 2.5


class Rates(NamedTuple):
    """One value for each step of a block."""

    demixer: Any
    objective: Any
    annealing: Any  # the factor on the noisier loss terms
    prior: Any  # the weight of the penalties
    progress: Any  # of the decay, from 0 to 1


class Schedule(NamedTuple):
    baseline_end: int
    decay_start: int
    n_decay_steps: int
    learning_rate: float
    prior_weight: float
    duration: float  # of each phase, relative to the constants above
    decay_exponent: float = 1

    @classmethod
    def from_budget(
        cls,
        max_iter: int,
        learning_rate: float,
        prior_weight: float,
        duration: float,
        decay_fraction: float,
    ) -> Schedule:
        """Use all of `max_iter`. A run that needs so many has more to learn: decay slowly."""
        baseline_end = int(np.clip(max_iter // 5, 1, round(duration * BASELINE_STEPS)))
        available = MAX_DECAY_FRACTION * (max_iter - baseline_end)
        n_decay = round(min(round(decay_fraction * MAX_DECAY_STEPS, -2), available))
        learning_rate *= min(1, np.sqrt(max_iter / (duration * MIN_FULL_RATE_STEPS)))
        return cls(baseline_end, max_iter - n_decay, n_decay, learning_rate, prior_weight, duration)

    def start_decay(self, step: int) -> Schedule:
        return self._replace(decay_start=step, decay_exponent=self.duration * DECAY_EXPONENT)

    @property
    def decay_middle(self) -> int:
        return self.end - self.n_decay_steps // 2

    @property
    def end(self) -> int:
        return self.decay_start + self.n_decay_steps

    def get_next_checkpoint(self, step: int) -> int:
        """At the constant rate, each checkpoint comes twice as late as the last but one."""
        phases = self.baseline_end, self.decay_start, self.decay_middle, self.end
        phase_end = next(end for end in phases if end > step)
        if phase_end != self.decay_start:
            return phase_end
        first = self.duration * FIRST_CHECKPOINT / BLOCK_STEPS
        steps = (self.baseline_end + BLOCK_STEPS * round(first * 2 ** (k / 2)) for k in count())
        return min(phase_end, next(checkpoint for checkpoint in steps if checkpoint > step))

    def get_rates(self, first_step: int) -> Rates:
        """The rates for the block that begins at `first_step`."""
        steps = first_step + np.arange(BLOCK_STEPS)
        progress = np.clip((steps - self.decay_start) / max(self.n_decay_steps, 1), 0, 1)
        if first_step < self.baseline_end:
            factor = np.maximum(1 - steps / self.baseline_end, 0)
            demixer, objective = 0 * factor, BASELINE_RATE * factor
        else:
            warm_up = np.minimum((steps + 1 - self.baseline_end) / BLOCK_STEPS, 1)
            decay = (1 - progress) ** self.decay_exponent
            factor = np.where(steps < self.decay_start, warm_up, decay)
            demixer = objective = self.learning_rate * factor
        columns = demixer, objective, (1 + factor) / 2, self.prior_weight + 0 * factor, progress
        return Rates(*np.stack(columns, dtype=np.float32))
