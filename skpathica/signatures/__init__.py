"""Path signatures, signature cumulants and the contrast of Schell and Oberhauser.

Paths are piecewise linear, with time on the second-last axis and channels on the last. JAX
arrays give JAX arrays and work under ``jit`` and ``grad``. Other input gives NumPy arrays, in
float32 if it was float32 and in float64 otherwise. Words are ordered as in esig: the empty
word, then by length, then alphabetically.
"""

from ._functions import expected_signature, signature, signature_contrast, signature_cumulants

__all__ = ["expected_signature", "signature", "signature_contrast", "signature_cumulants"]
