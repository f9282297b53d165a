"""Tables between the keys of a model file and the fields of objects, and checked reading."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import options
from .archive import Document

# Each key has a field and a shape: a letter or a length for each axis, or None for a JSON value.
type Table = dict[str, tuple[str, Any]]

OPTIONAL_KEYS = "report.", "sentinels", "ceiling"  # prefixes of those that may be None or NaN


def describe_fields(table: Table, source: Any, prefix: str = "") -> dict[str, Any]:
    return {prefix + key: getattr(source, field) for key, (field, _) in table.items()}


class Reader:
    """Reads tables from a document. Axes with the same letter must have the same length."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.sizes: dict[str, int] = {}

    def read(self, table: Mapping[str, tuple[str, Any]], prefix: str = "") -> dict[str, Any]:
        fields = {}
        for key, (field, axes) in table.items():
            fields[field] = value = options.decode(self.document[prefix + key])
            is_optional = key.startswith(OPTIONAL_KEYS)
            if axes is not None and not (is_optional and value is None):
                self._check_shape(prefix + key, value.shape, axes)
            if not (is_optional or isinstance(value, str) or np.isfinite(value).all()):
                raise ValueError(f"{prefix + key} is not finite.")
        return fields

    def _check_shape(self, key: str, shape: tuple[int, ...], axes: Any) -> None:
        pairs = zip(axes, shape, strict=False)
        expected = tuple(self.sizes.setdefault(a, n) if isinstance(a, str) else a for a, n in pairs)
        if len(axes) != len(shape) or shape != expected:
            raise ValueError(f"{key} has shape {shape}, which disagrees with the other arrays.")
