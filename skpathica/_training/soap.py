"""SOAP (Vyas and others, 2024): Adam in the eigenbases of each weight matrix's gradients.

The bases change slowly. They are renewed between blocks of steps, so that a step only has to run
Adam on one vector of coordinates. Leaves are matrices, or stacks of them. What happens between
blocks is in NumPy: it takes a millisecond, and compiling it would take a second.
"""

from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np

MOMENT_DECAY = 0.5


class Bases(NamedTuple):
    """Orthogonal matrices for the rows and the columns of each leaf."""

    left: Any
    right: Any

    @classmethod
    def from_moments(cls, moments: tuple[Any, Any]) -> Bases:
        return cls(*jax.tree.map(lambda m: np.linalg.eigh(m)[1], moments))

    def to_coordinates(self, tree: Any) -> np.ndarray:
        rotated = jax.tree.map(lambda x, left, right: (left.mT @ x @ right).ravel(), tree, *self)
        return np.concatenate(jax.tree.leaves(rotated))

    def from_coordinates(self, coordinates: Any) -> Any:
        """The tree for a NumPy or JAX vector."""
        return jax.tree.map(lambda x, a, b: a @ x @ b.mT, self._split(coordinates), *self)

    def compute_moments(self, gradients: np.ndarray) -> tuple[Any, Any]:
        """Those of each leaf's rows and columns, from a stack of gradients in coordinates."""

        def compute_row_moments(stack: np.ndarray, basis: np.ndarray) -> np.ndarray:
            rows = np.moveaxis(stack, 0, -2).reshape(*basis.shape[:-1], -1)
            return basis @ (rows @ rows.mT) @ basis.mT

        stacks = self._split(gradients)
        rows = jax.tree.map(compute_row_moments, stacks, self.left)
        return rows, jax.tree.map(
            lambda stack, basis: compute_row_moments(stack.mT, basis), stacks, self.right
        )

    def _split(self, coordinates: Any) -> Any:
        (lefts, structure), rights = jax.tree.flatten(self.left), jax.tree.leaves(self.right)
        shapes = [(*a.shape[:-1], b.shape[-1]) for a, b in zip(lefts, rights, strict=True)]
        ends = list(accumulate(map(prod, shapes)))
        parts = coordinates.__array_namespace__().split(coordinates, ends[:-1], axis=-1)
        leaves = (x.reshape(x.shape[:-1] + shape) for x, shape in zip(parts, shapes, strict=True))
        return jax.tree.unflatten(structure, leaves)


def init_moments(params: Any) -> tuple[Any, Any]:
    rows = jax.tree.map(lambda w: 0 * w @ w.mT, params)
    return rows, jax.tree.map(lambda w: 0 * w.mT @ w, params)


def accumulate_moments(old: tuple[Any, Any], new: tuple[Any, Any]) -> tuple[Any, Any]:
    return jax.tree.map(lambda a, b: MOMENT_DECAY * a + b, old, new)
