"""Warnings that point at the caller's line, and that one thread can suppress for itself alone."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import sklearn

_LIBRARY_DIRECTORIES = tuple(os.path.dirname(f) + os.sep for f in (__file__, sklearn.__file__))
_is_suppressed = ContextVar("is_suppressed", default=False)


def emit_warning(message: str, category: type[Warning] = UserWarning) -> None:
    if not _is_suppressed.get():
        warnings.warn(message, category, skip_file_prefixes=_LIBRARY_DIRECTORIES)


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Silence `emit_warning` in this thread. `warnings.catch_warnings` would act on all threads."""
    with _is_suppressed.set(True):
        yield
