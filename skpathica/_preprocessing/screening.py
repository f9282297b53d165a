"""Which rows a fit learns from."""

from typing import NamedTuple

import numpy as np

from .._input.paths import Paths
from .._input.segments import Segments
from .._warnings import emit_warning
from .outliers import find_outliers
from .repeats import find_repeated_measurements

MIN_NEWLY_SAMPLED = 1 / 32  # of the rows, to learn from those alone


class Screened(NamedTuple):
    paths: Paths  # the input or, if its channels have different rates, its fresh rows
    usable: Segments
    spacing: int  # about how many rows of the input each of those stands for
    ignored: np.ndarray  # the complete rows of the input that are not used


def screen(paths: Paths, n_components: int | None) -> Screened:
    """Exclude the gaps, the values that were not measured, and the artifacts."""
    complete = paths.complete_rows(required=False)
    if not complete.any():
        raise ValueError(
            "Every time point has NaN in some channel, and the other readings do not determine the "
            "sources. If there are fewer sources than channels, set n_components, or use 'auto'."
        )
    partly, wholly = find_repeated_measurements(paths, Segments.of(complete, paths.lengths))

    def is_fragmented(flags: np.ndarray) -> bool:
        def unbroken(flags: np.ndarray) -> float:
            return Segments.of(flags, paths.lengths).followed_by(8).n_points / max(flags.sum(), 1)

        return not flags.any() or unbroken(flags) < unbroken(complete) / 3

    # If only fragments would remain, standing still is what the signal does.
    usable = (
        complete & ~wholly if wholly.any() and not is_fragmented(complete & ~wholly) else complete
    )
    is_newly_sampled, spacing = usable & ~partly, 1
    kept: slice | np.ndarray = slice(None)
    if (is_newly_sampled & ~wholly).sum() < MIN_NEWLY_SAMPLED * (usable & ~wholly).sum():
        emit_warning(
            "In almost every row some channel repeats its last reading, as when channels logged at "
            "different times are forward-filled. If that is so, the sources will be poor: "
            "interpolate the channels to common times.",
        )
    elif partly.any() and is_fragmented(is_newly_sampled) and not is_fragmented(usable):
        rows = np.flatnonzero(~complete | (is_newly_sampled & ~wholly))
        spacing, paths, kept = round(len(is_newly_sampled) / len(rows)), paths.only(rows), rows
        usable = complete[rows]
    else:
        usable = is_newly_sampled

    # Among many heavy-tailed channels, few rows are free of large values. Those are no artifacts.
    clean = usable & ~find_outliers(paths, usable, n_components)
    if clean.sum() > usable.sum() / 4:
        usable = clean
    ignored = complete.copy()
    ignored[kept] &= ~usable
    return Screened(paths, Segments.of(usable, paths.lengths), spacing, np.flatnonzero(ignored))
