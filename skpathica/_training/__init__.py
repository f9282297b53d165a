"""Gradient training of any demixer under any objective."""
