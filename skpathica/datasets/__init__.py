"""Source models, invertible mixings and ready-made problems with known answers."""

from ._coupled import make_coupled_sources
from ._mixings import (
    InverseFamily,
    Mixing,
    inverse_family,
    paper_mixing,
    post_nonlinear,
    random_linear,
    random_network,
)
from ._mixture import make_mixture
from ._sensors import make_place_cells, make_sensor_array, make_video
from ._sources import (
    brownian_motion,
    copula_chain,
    fractional_brownian_motion,
    gamma_exponential,
    geometric_brownian_motion,
    ornstein_uhlenbeck,
)

__all__ = [
    "InverseFamily",
    "Mixing",
    "brownian_motion",
    "copula_chain",
    "fractional_brownian_motion",
    "gamma_exponential",
    "geometric_brownian_motion",
    "inverse_family",
    "make_coupled_sources",
    "make_mixture",
    "make_place_cells",
    "make_sensor_array",
    "make_video",
    "ornstein_uhlenbeck",
    "paper_mixing",
    "post_nonlinear",
    "random_linear",
    "random_network",
]
