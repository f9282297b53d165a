"""Losses on a demixer's outputs. Importing a module here registers its objective."""

from . import info_nce, likelihood, plain_contrast  # noqa: F401
