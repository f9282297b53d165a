"""Data as the estimators learn from it: checked, with gaps and spikes set aside, and whitened."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._input.axis_order import check_time_series
from .._input.paths import Paths, RowMap
from .._input.segments import Segments
from .._statistics import compute_principal_axes
from .baselines import detrend
from .factors import N_FACTORS, Factors, fit_factors, get_factor_sample_size
from .screening import screen
from .sensors import WIDE, Sensors, gather, gather_like, get_imputer
from .time_scale import choose_lag, estimate_signal_lag, find_readable_segments
from .whitening import Whitening, estimate_min_rank, fit_whitening, make_identity

INPUT_SIZE = 0.25  # of an encoder's inputs in root mean square, so that it starts nearly linear


class Recordings(NamedTuple):
    """The usable parts of some paths, and how to read them."""

    paths: Paths
    usable: Segments
    whitening: Whitening
    lag: int
    segments: Segments  # where the fit may read: `usable`, perhaps with its briefest gaps closed
    spacing: int = 1  # about how many rows of the input each row of `paths` stands for
    ignored: np.ndarray = np.zeros(
        0, dtype=int
    )  # the complete rows of the input that are set aside
    factors: Factors | None = None  # of the input's channels, if there are more than components
    reduction: Whitening | None = None  # from the input's channels to those of `paths`

    @classmethod
    def of(cls, paths: Paths, usable: Segments, whitening: Whitening, lag: int) -> Recordings:
        return cls(
            paths, usable, whitening, lag, find_readable_segments(paths, usable, whitening, lag)
        )

    @property
    def n_components(self) -> int:
        return len(self.whitening.matrix)

    @property
    def input_whitening(self) -> Whitening:
        return self.whitening.after(self.reduction)

    def read_as(self, other: Recordings) -> Recordings:
        """These rows, with the axes and the lag of `other`."""
        whitening = other.whitening._replace(mean=self.whitening.mean)
        segments = find_readable_segments(self.paths, self.usable, whitening, other.lag)
        return self._replace(whitening=whitening, lag=other.lag, segments=segments)

    def add_discarded_components(self) -> Recordings:
        """Add the components that were left out, and weigh all by their signal over noise."""
        mean, matrix, inverse = self.whitening
        noise = self.factors.noise if self.factors and not self.reduction else np.ones(len(mean))
        left = np.eye(len(mean)) - inverse @ matrix
        rest = (self.channels(self.usable.sample(2**14)) - mean) @ left.T / noise
        sizes = np.linalg.norm(inverse / noise[:, None], axis=0)
        deviations, axes = compute_principal_axes(rest.T @ rest / len(rest))
        n_more = min(
            np.sum(deviations > 1e-5 * sizes.max()), max(N_FACTORS - len(sizes), len(sizes))
        )
        axes, squares = axes[:, :n_more], np.r_[sizes, deviations[:n_more]] ** 2
        gain = INPUT_SIZE / np.sqrt(squares.mean())
        matrix = np.r_[sizes[:, None] * matrix, axes.T / noise @ left] * gain
        inverse = np.c_[inverse / sizes, axes * noise[:, None]] / gain
        return self._replace(whitening=Whitening(mean, matrix, inverse))

    def map_samples(self, function: RowMap, n_outputs: int) -> Recordings:
        """The same rows, with `function` of the whitened samples in place of the channels."""
        rows = self.paths.mapped(lambda x: function(self.whitening.apply(x)), n_outputs)
        paths, whitening = replace(self.paths, rows=rows, labels=None), make_identity(n_outputs)
        return self._replace(paths=paths, whitening=whitening, factors=None, reduction=None)

    def channels(self, rows: np.ndarray) -> np.ndarray:
        """The samples at these rows. In a closed gap, the last sample before it stands in."""
        if len(self.segments.starts) < len(self.usable.starts):
            rows = self.usable.latest(rows)
        return self.paths.rows[rows].astype(np.float64, copy=False)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The whitened samples at these row numbers."""
        return self.whitening.apply(self.channels(rows))

    def estimate_signal_lag(self, n_sources: int) -> int:
        """The time scale of the leading components, which noise does not shorten."""
        return estimate_signal_lag(lambda r: self.read(r)[:, :n_sources], self.segments, self.lag)

    def series(self, n_points: int) -> tuple[np.ndarray, Segments]:
        """About `n_points` whitened samples for a linear fit, as (n_components, n), and segments.

        Neighbours lie `lag` rows apart, so each segment gives several interleaved segments.
        """
        # The phases of one segment are near copies, so cover more time before adding phases.
        blocks = self.segments.thin(n_points * self.lag, 2048 * self.lag)
        n_phases = min(self.lag, max(1, self.lag * n_points // blocks.n_points))
        phases = np.arange(n_phases) * self.lag // n_phases
        lengths = (-(-(blocks.lengths[:, None] - phases) // self.lag)).ravel()
        starts = (blocks.starts[:, None] + phases).ravel()
        rows = Segments(starts, lengths).rows(self.lag)
        return self.read(rows).T, Segments.packed(lengths[lengths > 0])


class ComponentLimit(NamedTuple):
    """The most components that fit in memory, and the options that set that number."""

    most: int
    options: str = "n_components"

    def check(self, n_components: int) -> None:
        if n_components > self.most:
            raise ValueError(
                f"With these options the limit is {self.most} components, and there are "
                f"{n_components} or more. Lower {self.options}. With n_components='auto', the data "
                "choose the number of sources."
            )


def prepare(paths: Paths, n_components: int | None, limit: ComponentLimit) -> Recordings:
    """Check training data, then find their whitening and their time scale.

    If possible, too many components are refused before the data are read in full.
    """
    check_time_series(paths)
    limit.check(n_components or estimate_min_rank(paths, limit.most))
    n_factors = max(N_FACTORS, 4 * n_components) if n_components else limit.most + 1
    data = _prepared(gather(paths, n_components, n_factors), n_components)
    limit.check(data.n_components)
    return _add_factors(data, n_factors)


def prepare_all(paths: Paths, max_components: int) -> Recordings:
    """Prepare to count the components, with all of them or at least `max_components`."""
    check_time_series(paths)
    return _prepared(gather(paths, 1, max_components), None)


def reduce_components(data: Recordings, paths: Paths, n_components: int) -> Recordings:
    """Keep `n_components` of `data`, the result of ``prepare_all(paths)``."""
    usable, factors = data.usable, data.factors and data.factors._replace(n_needed=n_components)
    if factors and len(paths.rows) == len(data.paths.rows):
        # A row that determines one component may not determine more.
        first_channel = paths.mapped(lambda rows: rows[:, :1], 1, get_imputer(factors))[:, 0]
        is_usable = usable.flags(len(paths.rows)) & ~np.isnan(first_channel)
        usable = Segments.of(is_usable, paths.lengths) if is_usable.any() else usable
    whitening = fit_whitening(data.paths, usable, n_components)
    reduced = Recordings.of(
        data.paths, usable, whitening, choose_lag(data.paths, usable, whitening)
    )
    data = Recordings(*reduced[:5], data.spacing, data.ignored, factors, data.reduction)
    return _add_factors(data, max(N_FACTORS, 4 * n_components))


def _add_factors(data: Recordings, n_factors: int) -> Recordings:
    """Model redundant channels, so that later missing values can be imputed."""
    n_features = data.paths.rows.shape[1]
    if data.factors or data.n_components == n_features:
        return data
    sample = data.channels(data.usable.sample(get_factor_sample_size(n_features)))
    return data._replace(
        factors=fit_factors(sample, n_factors)._replace(n_needed=data.n_components)
    )


def _prepared(
    sensors: Sensors,
    n_components: int | None,
    whitening: Whitening | None = None,
    lag: int | None = None,
) -> Recordings:
    paths, usable, spacing, ignored = screen(sensors.paths, n_components)
    if usable.lengths.max() < 2:
        raise ValueError("No two neighbouring time points are free of NaN, so there is no path.")
    whitening = whitening or fit_whitening(paths, usable, n_components)
    lag = max(1, round(lag / spacing)) if lag else choose_lag(paths, usable, whitening)
    data = Recordings.of(paths, usable, whitening, lag)
    return data._replace(
        spacing=spacing, ignored=ignored, factors=sensors.factors, reduction=sensors.reduction
    )


def remove_baselines(data: Recordings) -> tuple[Recordings, str] | None:
    """A sample of the data less what may be their baselines, and what kind those are."""
    if not (flat := detrend(data.paths, data.usable, data.whitening)):
        return None
    paths, d = flat.paths, len(data.whitening.matrix)
    usable = Segments.of(paths.complete_rows(), paths.lengths)
    if len(fit_whitening(paths, usable, None).matrix) < d:
        return None  # a channel that only says which session it is would lose its component
    whitening = fit_whitening(paths, usable, d)
    return Recordings.of(paths, usable, whitening, choose_lag(paths, usable, whitening)), flat.cause


def prepare_like(
    paths: Paths, factors: Factors | None, whitening: Whitening, lag: int | None, n_extra: int = 0
) -> Recordings:
    """Check new data, to be read as an earlier fit read its own.

    `lag` is in rows of the input. With None, these data choose it. The last `n_extra` components
    of `whitening` are read too, but have no say in which rows are used.
    """
    check_time_series(paths)
    n_read, n_features = whitening.matrix.shape
    d = n_read - n_extra
    sensors = gather_like(paths, factors, whitening if n_features > max(WIDE, 2 * d) else None)
    if sensors.reduction:
        whitening = make_identity(n_read)
    own = Whitening(whitening.mean, whitening.matrix[:d], whitening.inverse[:, :d])
    return _prepared(sensors, d, own, lag)._replace(whitening=whitening)
