"""Separation leaves the sources' order, sign and scale open. These are fixed here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .recordings import Recordings

type Unmixing = Callable[[np.ndarray], np.ndarray]


class Scaling(NamedTuple):
    """Sources are ``(outputs - mean) @ matrix.T``, where `matrix` is a scaled permutation."""

    mean: np.ndarray
    matrix: np.ndarray

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs - self.mean) @ self.matrix.T

    def invert(self, sources: np.ndarray) -> np.ndarray:
        return sources @ np.linalg.inv(self.matrix).T + self.mean


def fit_scaling(
    data: Recordings, unmix: Unmixing, like: Unmixing | None = None
) -> tuple[Scaling, np.ndarray]:
    """Zero mean and unit variance, slowest first, and positive towards the closest channel.

    With `like`, the order and signs are those of its sources. Also returns the channels' means.
    """
    rows = data.segments.followed_by(data.lag).sample(2**14)
    channels = data.channels(rows)
    now, later = unmix(channels), unmix(data.channels(rows + data.lag))
    origin = now.mean(axis=0)
    mean, deviation, channel_means = _moments(data, unmix, origin)
    if not (np.isfinite(deviation).all() and deviation.all()):
        raise ValueError(
            "The demixer gives a constant output, or one that is not finite, on these data."
        )

    resemblance = _resemblance(data, now - origin, channels)
    signs = np.where(resemblance.max(axis=1) >= -resemblance.min(axis=1), 1, -1)
    order = np.argsort(
        ((later - now) ** 2).mean(axis=0) / (now.var(axis=0) + 1e-300), kind="stable"
    )
    if like:
        agreement = like(data.channels(rows)).T @ ((now - origin) / deviation)
        _, order = optimize.linear_sum_assignment(abs(agreement), maximize=True)
        signs[order] = np.where(agreement[:, order].diagonal() < 0, -1, 1)
    permutation = np.diag(signs)[order]
    return Scaling(mean, permutation / deviation), channel_means


def _resemblance(data: Recordings, outputs: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The outputs' correlations with the input's channels, up to a factor for each output."""
    channels = channels - channels[0]
    if data.reduction and data.factors:
        return outputs.T @ channels @ data.reduction.inverse.T / data.factors.channel_deviations
    channels /= np.where(channels.any(axis=0), abs(channels).max(axis=0), 1)
    return outputs.T @ channels / (channels.std(axis=0) + 1e-12)


def _moments(data: Recordings, unmix: Unmixing, origin: np.ndarray) -> tuple[np.ndarray, ...]:
    """The outputs' mean and standard deviation, and the channels' mean.

    They cover all complete rows, unless those set aside would change a deviation by an eighth.
    """

    def totals(chunk: np.ndarray) -> np.ndarray:
        if not len(chunk):
            return np.zeros(1 + 2 * d + chunk.shape[1])
        y = unmix(chunk) - origin
        sums = [np.einsum("ij->j", x) for x in (y, y * y, chunk - data.whitening.mean)]
        return np.concatenate([[len(chunk)], *sums])

    def moments(sums: np.ndarray) -> tuple[np.ndarray, ...]:
        mean, square, channels = np.split(sums[1:] / sums[0], [d, 2 * d])
        return origin + mean, np.sqrt(square - mean**2), data.whitening.mean + channels

    d, usable = len(origin), data.usable.flags(len(data.paths.rows))
    kept = aside = totals(data.paths.rows[:0])
    with np.errstate(over="ignore", invalid="ignore"):
        for where, chunk in data.paths.chunks():
            others = chunk[~usable[where]]
            kept = kept + totals(chunk[usable[where]] if len(others) else chunk)
            aside = aside + totals(others[~np.isnan(others).any(axis=1)])
        clean, whole = moments(kept), moments(kept + aside)
    return whole if np.allclose(whole[1], clean[1], rtol=1 / 8, atol=0) else clean
