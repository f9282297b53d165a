"""Inference of sources from neighbouring rows, and its standard errors."""
