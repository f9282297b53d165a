"""The channels' expected values given the sources: radial basis functions, and a noise model."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.cluster.vq import vq
from scipy.spatial import KDTree, distance

from .._input.segments import Segments

CHUNK_VALUES = 2**17
N_CELLS = 1536
N_ITERATIONS = 25
RIDGE = 3
BANDWIDTH = 1.5  # of the squared distance between neighbouring centres
MAX_SOURCE = 8  # beyond it the decoder is constant
MAX_LOG_RATE = 16
MIN_DISPERSION = 1e-8  # of a channel's variance
MAX_MISFIT = 4  # a row's mean squared residual over the dispersion
COUNT_DISPERSIONS = 0.5, 6  # the range of a count's variance over its mean, within one row


class Decoder(NamedTuple):
    """It works on ``(x - mean) / unit``. Counts keep their values, and have a logarithmic link."""

    is_poisson: bool
    mean: np.ndarray
    unit: np.ndarray
    centres: np.ndarray
    bandwidth: float
    weights: np.ndarray  # (1 + n_sources + n_centres, n_features)
    dispersions: np.ndarray  # each channel's white noise variance; for counts, over the rate

    def standardize(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) / self.unit

    def decode(self, sources: np.ndarray) -> np.ndarray:
        return self.mean + self.unit * self.predict(sources)

    def predict(self, sources: np.ndarray) -> np.ndarray:
        return self.apply_link(self.expand_basis(sources) @ self.weights)

    def apply_link(self, predictor: np.ndarray) -> np.ndarray:
        return np.exp(predictor.clip(-60, MAX_LOG_RATE)) if self.is_poisson else predictor

    def expand_basis(self, sources: np.ndarray) -> np.ndarray:
        sources = sources.clip(-MAX_SOURCE, MAX_SOURCE)
        exponents = distance.cdist(sources, self.centres, "sqeuclidean") / (2 * self.bandwidth)
        return np.c_[np.ones(len(sources)), sources, np.exp(-np.minimum(exponents, 30))]

    def linearize(self, sources: np.ndarray, rows: np.ndarray) -> Linearization:
        """At `sources`, for `rows` of channels in which NaN is a missing measurement."""
        size = max(1, CHUNK_VALUES // sources.shape[1] // max(self.weights.shape))
        chunks = (slice(k, k + size) for k in range(0, len(rows), size))
        parts = (self._linearize_chunk(sources[where], rows[where]) for where in chunks)
        return Linearization(*map(np.concatenate, zip(*parts, strict=True)))

    def _linearize_chunk(self, sources: np.ndarray, rows: np.ndarray) -> Linearization:
        (n_rows, d), basis = sources.shape, self.expand_basis(sources)
        expected, weights = self.apply_link(basis @ self.weights), self.weights.astype(np.float32)
        clipped = sources.clip(-MAX_SOURCE, MAX_SOURCE)
        offsets = (self.centres.T - clipped[..., None]) / self.bandwidth
        gradients = (offsets * basis[:, None, 1 + d :]).astype(np.float32).reshape(n_rows * d, -1)
        slopes = (gradients @ weights[1 + d :]).reshape(n_rows, d, -1) + weights[1 : 1 + d]
        errors = self.standardize(rows) - expected
        is_measured = ~np.isnan(errors)
        errors[~is_measured] = 0
        precisions = is_measured / self.dispersions
        # Halfway to the count itself, or a burst would make a Gauss-Newton step overshoot.
        curvatures = precisions * (abs(expected + errors / 2) if self.is_poisson else 1)
        scaled = slopes * np.sqrt(curvatures, dtype=np.float32)[:, None]
        score = np.matvec(slopes, np.float32(errors * precisions)).astype(float)
        information = (scaled @ scaled.mT).astype(float)
        if self.is_poisson:
            return Linearization(score, information, np.ones(n_rows))
        # As under Student's t, a row with gross errors, such as an artifact, says less.
        misfit = np.vecdot(errors, errors * precisions) / np.maximum(is_measured.sum(axis=1), 1)
        weight = 1 / np.maximum(1, misfit / MAX_MISFIT)
        return Linearization(score * weight[:, None], information * weight[:, None, None], weight)


class Linearization(NamedTuple):
    score: np.ndarray  # the gradient of each row's log-likelihood
    information: np.ndarray  # Fisher's
    weight: np.ndarray  # the factor on both, from 0 to 1


def is_count_data(rows: np.ndarray, segments: Segments) -> bool:
    """Whether these are non-negative integers that are often 0, with about a Poisson variance."""
    pairs = segments.followed_by(1).sample(2**12)
    now, later = (np.nan_to_num(rows[pairs + k]) for k in (0, 1))
    if not now.any() or now.min() < 0 or (now % 1).any() or np.mean(rows[pairs] == 0) < 0.01:
        return False
    totals = now + later
    n_active = np.count_nonzero(totals, axis=0)
    squares = np.sum((later - now) ** 2 / np.maximum(totals, 1), axis=0)
    dispersion = np.median(squares[n_active > 0] / n_active[n_active > 0])
    return bool(COUNT_DISPERSIONS[0] < dispersion < COUNT_DISPERSIONS[1])


def make_decoder(
    sources: np.ndarray, rows: np.ndarray, is_poisson: bool, n_centres: int
) -> Decoder:
    """The basis and the units that suit these data, with no weights yet."""
    rng, (n_rows, d) = np.random.default_rng(0), sources.shape
    points = rng.permutation(sources)[: 32 * n_centres].clip(-MAX_SOURCE, MAX_SOURCE)
    centres = points[: max(2, min(n_centres, n_rows // 32))].copy()
    for _ in range(4):  # Lloyd's iteration
        members = _indicate_cells(vq(points, centres)[0], len(centres))
        centres = (members @ points + centres) / (members.sum(axis=1)[:, None] + 1)
    squares = np.sort(distance.cdist(centres, centres, "sqeuclidean"))[:, 1 : 2 * d + 1]
    mean, unit = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    if not is_poisson:
        table = np.ma.masked_invalid(rows[:: n_rows // 1024 + 1])
        mean, unit = table.mean(axis=0).filled(0), table.ptp(axis=0).filled(0) / 6
        unit[unit == 0] = unit.max() or 1
    bandwidth = BANDWIDTH * float(squares.mean()) + 1e-6
    return Decoder(is_poisson, mean, unit, centres, bandwidth, np.zeros(0), np.zeros(0))


def fit_weights(decoder: Decoder, sources: np.ndarray, rows: np.ndarray) -> Decoder:
    """Penalised maximum likelihood. Rows are pooled in small cells of the sources' space."""
    seeds = sources[np.random.default_rng(0).permutation(len(sources))[:N_CELLS]]
    # The nearest seed in many dimensions is slow to find, and an approximate one serves.
    cells = _indicate_cells(KDTree(seeds).query(sources, eps=1)[1], len(seeds))
    values, sizes = decoder.standardize(rows), cells.sum(axis=1)[:, None]
    exposures, totals = cells @ ~np.isnan(values), cells @ np.nan_to_num(values)
    # For a linear link, the mean of a cell's basis functions makes the pooling exact.
    basis = cells @ decoder.expand_basis(sources) / np.maximum(sizes, 1)

    # In these coordinates the penalty is the squared norm, and the Hessian is nearly diagonal.
    penalties = np.r_[1e-3, np.ones(sources.shape[1]), np.full(len(decoder.centres), RIDGE)]
    penalties *= 1 if decoder.is_poisson else 1e-3
    curvatures, axes = linalg.eigh(basis.T @ (sizes * basis), np.diag(penalties))
    means = (totals.sum(axis=0) + 0.5) / (exposures.sum(axis=0) + 1)
    variances = means if decoder.is_poisson else np.ones_like(means)
    scales = (np.outer(abs(curvatures), variances) + 1) ** -0.5
    basis, initial = basis @ axes, np.zeros(scales.shape)
    initial[0] = np.log(means) if decoder.is_poisson else 0

    def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        weights = params.reshape(scales.shape) * scales
        expected = decoder.apply_link(predictor := basis @ weights)
        cumulant = expected if decoder.is_poisson else predictor**2 / 2
        loss = np.vdot(exposures, cumulant) - np.vdot(totals, predictor)
        gradient = basis.T @ (exposures * expected - totals) + weights
        return loss + np.vdot(weights, weights) / 2, (gradient * scales).ravel()

    params = (np.linalg.solve(axes, initial) / scales).ravel()
    params -= 0 if decoder.is_poisson else compute_loss(params)[1]  # exact if no value is missing
    options = {"maxiter": N_ITERATIONS, "maxcor": 4}
    params = optimize.minimize(compute_loss, params, jac=True, method="L-BFGS-B", options=options).x
    return decoder._replace(weights=axes @ (params.reshape(scales.shape) * scales))


def estimate_dispersions(
    decoder: Decoder, sources: np.ndarray, rows: np.ndarray, starts: np.ndarray, taps: np.ndarray
) -> np.ndarray:
    """The dispersion of the residuals in the windows at `starts`, through the filter `taps`."""
    windows = starts[:, None] + np.arange(len(taps))
    expected = decoder.predict(sources[windows.ravel()]).reshape(*windows.shape, -1)
    errors = taps / np.linalg.norm(taps) @ (decoder.standardize(rows[windows]) - expected)
    exposures = ~np.isnan(errors) * (expected.mean(axis=1) if decoder.is_poisson else 1)
    # One pseudo-observation covers a channel that is never measured here.
    dispersions = (np.nansum(errors**2, axis=0) + 1e-3) / (exposures.sum(axis=0) + 1e-3)
    if decoder.is_poisson:
        return np.maximum(dispersions, 1)
    # A source can copy one channel, whose residuals then vanish.
    return np.maximum(dispersions, np.median(dispersions) / 10 + MIN_DISPERSION)


def _indicate_cells(labels: np.ndarray, n_cells: int) -> sparse.csr_array:
    entries = np.ones(len(labels)), (labels, np.arange(len(labels)))
    return sparse.csr_array(entries, shape=(n_cells, len(labels)))
