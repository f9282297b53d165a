"""Many sensors, or partly observed ones, as a narrow table of whole rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._input.paths import Paths, RowMap
from .factors import Factors, add_clusters, fit_factors, get_factor_sample_size
from .whitening import Whitening

WIDE = 128  # channels, beyond which a fit to fewer components starts from principal components
WIDEST = 1024  # and beyond which any fit does
FEW_GAPS = 0.01  # of the rows: so few are not worth a copy of the data


class Sensors(NamedTuple):
    paths: Paths
    factors: Factors | None = None
    reduction: Whitening | None = None  # from the input's channels to those of `paths`


def gather(paths: Paths, n_needed: int | None, n_factors: int) -> Sensors:
    """Fill the rows that determine `n_needed` components, or all, and reduce wide data."""
    n_features = paths.rows.shape[1]
    wide = n_features > (max(WIDE, n_factors) if n_needed else WIDEST)
    partial = 1 - paths.complete_rows(required=False).mean()
    if partial == 1:
        check_channels_linked(paths)
    if not wide and (partial < FEW_GAPS or n_features <= (n_needed or 1)):
        return Sensors(paths)
    factors = fit_factors(
        paths.rows[paths.recordings.sample(get_factor_sample_size(n_features))], n_factors
    )
    factors = factors._replace(n_needed=n_needed or factors.n_needed)
    if get_imputer(factors) and not wide:
        factors = add_clusters(factors, paths.rows[paths.recordings.sample(2**14)])
    return gather_like(paths, factors, factors.projection if wide else None)


def gather_like(paths: Paths, factors: Factors | None, reduction: Whitening | None) -> Sensors:
    fill = get_imputer(factors)
    if reduction:
        table = paths.mapped(reduction.apply, len(reduction.matrix), fill)
        return Sensors(replace(paths, rows=table, even_noise=True), factors, reduction)
    if fill and 1 - paths.complete_rows(required=False).mean() >= FEW_GAPS:
        table = paths.mapped(np.asarray, paths.rows.shape[1], fill)
        paths = replace(paths, rows=table)
    return Sensors(paths, factors)


def get_imputer(factors: Factors | None) -> RowMap | None:
    """What fills the gaps in rows, if any channel is redundant."""
    return factors.fill if factors and factors.n_needed < len(factors.mean) else None


def check_channels_linked(paths: Paths) -> None:
    """Refuse sets of channels that are never measured together: nothing relates their sources."""
    linked, n_linked = np.arange(paths.rows.shape[1]) == 0, 0
    while n_linked < (n_linked := int(linked.sum())):
        for _, chunk in paths.chunks():
            measured = ~np.isnan(chunk)
            linked |= measured[measured[:, linked].any(axis=1)].any(axis=0)
            if linked.all():
                return
    first, second = (paths.describe_channels(np.flatnonzero(f)) for f in (linked, ~linked))
    raise ValueError(
        f"No row links channels {first} to channels {second}: the two sets are never measured "
        "together, so no one model covers both. Fit each set of channels separately."
    )
