"""Maps from whitened samples to sources. Importing a module here registers its demixer."""

from . import autoencoder, flow, mlp, user_function  # noqa: F401
