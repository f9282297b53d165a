"""Contiguous blocks of the input's own rows, and whether neighbouring rows add information."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._input.paths import Paths
from .._input.segments import Segments
from .._preprocessing.factors import Factors
from .decoder import is_count_data

MAX_VALUES = 2**24
WIDTHS = 0.7 * 1.5 ** np.arange(13)  # standard deviations of Gaussian kernels, in rows


class Sample(NamedTuple):
    rows: np.ndarray  # NaN for a missing measurement, and throughout a row that the fit ignored
    blocks: Segments
    is_counts: bool
    n_input_rows: int

    @classmethod
    def from_paths(cls, paths: Paths, ignored: np.ndarray, max_rows: int) -> Sample:
        max_rows = max(min(max_rows, MAX_VALUES // paths.rows.shape[1]), 2**11)
        recordings = paths.recordings.select(paths.lengths > 0)
        blocks = recordings.thin(max_rows, max_rows // 16)
        if np.isnan(paths.rows[blocks.starts + blocks.lengths // 2]).all(axis=1).mean() > 0.5:
            # Among long gaps, the sample could hold no measurement at all.
            is_measured = ~np.isnan(np.fmax.reduce(paths.rows, axis=1))
            blocks = Segments.of(is_measured, paths.lengths).thin(max_rows, max_rows // 16)
        rows = paths.rows[indices := blocks.rows()].astype(float, copy=False)
        rows[np.isin(indices, ignored)] = np.nan
        blocks = Segments.packed(blocks.lengths)
        return cls(rows, blocks, is_count_data(rows, blocks), len(paths.rows))

    @property
    def paths(self) -> Paths:
        return Paths(self.rows, self.blocks.lengths, "list")

    @property
    def n_summary_rows(self) -> int:
        """Enough for a mean over the data."""
        return int(np.clip(MAX_VALUES // 16 // self.rows.shape[1], 256, 2048))

    def find_segments(self, table: np.ndarray) -> Segments:
        """The runs of rows in which `table` has no NaN."""
        return Segments.of(np.isfinite(table).all(axis=1), self.blocks.lengths)

    def smooth(self, table: np.ndarray, width: float) -> np.ndarray:
        """Gaussian-weighted means within each block. Where only NaN is in range, the mean is 0."""
        slots = Segments.packed(self.blocks.lengths + (radius := int(3 * width + 1)))
        rows, is_known = Segments(slots.starts, self.blocks.lengths).rows(), ~np.isnan(table)

        def convolve(values: np.ndarray) -> np.ndarray:
            spaced = np.zeros((values.shape[1], slots.n_points), np.float32)
            spaced[:, rows] = values.T
            return ndimage.gaussian_filter1d(spaced, width, mode="constant", radius=radius).T[rows]

        weights = convolve(is_known[:, :1] if is_known.all() else is_known)
        return convolve(np.where(is_known, table, 0)) / (weights + np.float32(1e-6))


def estimate_context(sample: Sample, factors: Factors, n_sources: int) -> tuple[float, float]:
    """The kernel width at which one half of the channels best predicts the other.

    Also the factor by which that kernel raises the explained variance, over single rows.
    """
    values = np.nan_to_num((sample.rows - factors.mean) / factors.noise)
    axes = factors.axes[:, : 2 * n_sources]
    # Neighbouring channels share noise, as do the units of one electrode.
    is_first = np.random.default_rng(0).permutation(len(axes) // 4 + 1).repeat(4)[: len(axes)] % 2
    first, second = (values @ (axes * (is_first == side)[:, None]) for side in (0, 1))

    def explain_variance(x: np.ndarray) -> float:
        products = x.T @ second[:, :n_sources]
        return float(np.vdot(products, np.linalg.lstsq(x.T @ x, products)[0]))

    return find_best_width(sample, first, explain_variance)


def find_best_width(
    sample: Sample, table: np.ndarray, score: Callable[[np.ndarray], float]
) -> tuple[float, float]:
    """The kernel width at which the smoothed `table` scores highest, and the factor it gains."""
    width, baseline = 0.0, score(table) + 1e-300
    best = baseline
    for wider in WIDTHS[sample.blocks.typical_length() > 4 * WIDTHS]:
        if (explained := score(sample.smooth(table, wider).astype(float))) <= best:
            break
        width, best = wider, explained
    return width, best / baseline
