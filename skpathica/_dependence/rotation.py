"""The rotation of outputs that minimises the lifted contrast over several time scales.

An objective sees a few samples back. Sources that look alike and Gaussian over so short a time can
be rotated into each other at no cost to it, though they differ over hundreds of samples. A block's
mean signature terms show that: slow rhythms at depth 1, and slow changes of variance or
decorrelation rate from depth 2.
"""

from itertools import combinations

import numpy as np
from scipy import stats

from .._input.segments import Segments
from .._statistics import (
    MIN_EFFECTIVE_SAMPLE_SIZE,
    estimate_effective_sample_size,
    estimate_noise_fraction,
    is_approximately_gaussian,
    make_plane_rotation,
)
from .contrast import correlate_terms, make_segment_trend
from .surrogates import shift_channels
from .terms import compute_lifted_terms, remove_trend, soft_clip

BLOCK_LENGTHS = 1, 6, 18, 54, 162
MAX_BLOCKS = 2**13
OVERLAP = 3  # blocks that hold each sample
MIN_BLOCKS_PER_TERM = 12
MAX_DEPTH = 4  # deeper terms add only noise at these scales
GAUSSIAN_TOLERANCE = 0.03  # the objective separates increments that are further from Gaussian
MAX_SCALE_RATIO = 1.2  # and increments whose standard deviations differ more
MAX_NOISE_FRACTION = 0.02  # with more, the best outputs are slightly mixed, to suppress it
N_ANGLES = 6
MAX_PAIRS = 40  # to examine in one call
MIN_Z_SCORE = 4  # of a rotation's gain, under the null distribution


def estimate_rotation(outputs: np.ndarray, segments: Segments, depth: int) -> np.ndarray | None:
    """A rotation that significantly lowers the contrast of the standardised rows of `outputs`."""
    is_valid = np.isfinite(outputs).all() and np.ptp(outputs, axis=1).all()
    if not is_valid or segments.followed_by(3).n_points < MIN_EFFECTIVE_SAMPLE_SIZE:
        return None
    outputs = stats.zscore(outputs, axis=1)
    pairs = _find_similar_pairs(outputs, segments)
    contrast = _PairContrast(segments, min(depth, MAX_DEPTH))
    matrix, pending = np.eye(len(outputs)), pairs.copy()
    for _ in range(min(MAX_PAIRS, 3 * len(pending))):
        if not (pending and contrast.blocks):
            break
        pair = list(pending.pop(0))
        if angle := contrast.find_best_angle(matrix[pair] @ outputs):
            matrix[pair] = make_plane_rotation(angle) @ matrix[pair]
            pending += [p for p in pairs if len({*p} & {*pair}) == 1 and p not in pending]
    return None if np.array_equal(matrix, np.eye(len(matrix))) else matrix


def _find_similar_pairs(outputs: np.ndarray, segments: Segments) -> list[tuple]:
    """Pairs of outputs whose increments are Gaussian, equally large and nearly free of noise."""
    rows = segments.followed_by(3).rows()
    increments = [outputs[:, rows + lag] - outputs[:, rows] for lag in (1, 2, 3)]
    variances = np.var(increments, axis=2)
    is_eligible = (
        is_approximately_gaussian(increments[0], GAUSSIAN_TOLERANCE)
        & (estimate_effective_sample_size(outputs, increments[0]) > MIN_EFFECTIVE_SAMPLE_SIZE)
        & (estimate_noise_fraction(1 - variances / 2) < MAX_NOISE_FRACTION)
    )
    is_similar = abs(np.log(variances[0, :, None] / variances[0])) < 2 * np.log(MAX_SCALE_RATIO)
    return [pair for pair in combinations(np.flatnonzero(is_eligible), 2) if is_similar[pair]]


class _PairContrast:
    """The contrast of two series, at each block length and each depth up to the given one."""

    def __init__(self, segments: Segments, depth: int) -> None:
        starts, self.depth = segments.followed_by(1), depth
        self.rows, self.n_terms = starts.rows(), np.arange(2, depth + 2).cumsum()
        packed, self.blocks = Segments.packed(starts.lengths), []
        for length in BLOCK_LENGTHS:
            # Noise makes even the best outputs dependent, unless their blocks share no sample.
            eligible = packed.followed_by(2 * length)
            if eligible.n_points >= length * MIN_BLOCKS_PER_TERM * self.n_terms[-1]:
                first = eligible.sample(min(MAX_BLOCKS, OVERLAP * eligible.n_points // length))
                trend = make_segment_trend(packed, first)
                self.blocks.append(((first, first + length + 1), length, trend))

    def find_best_angle(self, pair: np.ndarray) -> float:
        """0 unless another angle lowers the contrast by `MIN_Z_SCORE` null standard deviations."""
        angles = np.arange(N_ANGLES) * np.pi / 2 / N_ANGLES
        means = [self._average_blocks(make_plane_rotation(angle) @ pair) for angle in angles]
        shifts = enumerate(np.linspace(0.1, 0.9, 3 * N_ANGLES))
        null = np.array([self._sum_squares(means[k % N_ANGLES], shift) for k, shift in shifts])
        # Each depth counts in its own standard deviations, or the deepest would outweigh the rest.
        weights = self.n_terms / null.mean(axis=0)
        totals = np.sum(list(map(self._sum_squares, means)) * weights, axis=(1, 2))
        # The contrast has period pi / 2 and flat minima, so its first harmonic locates them.
        harmonic = 2 * np.mean(totals * np.exp(4j * angles)) / np.sum(null * weights, (1, 2)).std()
        return np.angle(-harmonic) / 4 if harmonic.real + abs(harmonic) > MIN_Z_SCORE else 0.0

    def _average_blocks(self, pair: np.ndarray) -> list[np.ndarray]:
        """For each block length, the mean terms as (2, n_terms, n_blocks)."""
        now, later = (pair.astype(np.float32).take(self.rows + k, axis=1) for k in (0, 1))
        terms = compute_lifted_terms(soft_clip(now), soft_clip(later - now)[None], self.depth)
        totals = np.zeros((*terms.shape[:2], terms.shape[2] + 1))
        np.cumsum(terms, axis=2, dtype=float, out=totals[..., 1:])
        averages = []
        for starts, length, trend in self.blocks:
            start, middle, end = (
                np.array([totals[c].take(starts[c] + k * length // 2, axis=1) for c in (0, 1)])
                for k in range(3)
            )
            means = (end - start) / length
            if length > 1:
                # The mean increment rests on two samples. The difference of the halves uses all.
                means[:, 0] = (end - 2 * middle + start)[:, 1] / length
            averages.append(remove_trend(means, trend))
        return averages

    def _sum_squares(self, averages: list[np.ndarray], shift: float = 0) -> np.ndarray:
        """Squared canonical correlations, summed for each block length and depth."""
        surrogates = (shift_channels(terms, (0, shift * terms.shape[2])) for terms in averages)
        squares = (correlate_terms(terms)[0, 1] ** 2 for terms in surrogates)
        return np.array([[block[:n, :n].sum() for n in self.n_terms] for block in squares])
