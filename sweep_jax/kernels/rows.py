"""Moving and mixing whole rows by a table, which a CPU does at nearly the speed of a copy.

Patches, pooling windows, Winograd's transforms and all their gradients are this one operation, with another table.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax.kernels.barriers import stored, stored_as
from sweep_jax.kernels.gradients import linear

ABSENT = -1
_MOST_UNROLLED = 25


class Mixture(NamedTuple):
    """A sparse matrix from rows (blocks, n) to rows (blocks', n'). Both fields are (terms, blocks', n')."""

    sources: np.ndarray  # block * n + row
    weights: np.ndarray

    @classmethod
    def of_entries(
        cls, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
    ) -> "Mixture":
        """From flat lists of its entries. `shape` is (blocks', n')."""
        kept = np.flatnonzero(weights)
        kept = kept[np.argsort(targets[kept], kind="stable")]
        term = np.arange(len(kept)) - np.searchsorted(targets[kept], targets[kept])
        fields = [np.zeros((term.max(initial=0) + 1, shape[0] * shape[1]), each.dtype) for each in (sources, weights)]
        for field, values in zip(fields, (sources, weights), strict=True):
            field[term, targets[kept]] = values[kept]
        return cls(*(field.reshape(-1, *shape) for field in fields))

    def transposed(self, shape: tuple[int, int]) -> "Mixture":
        """`shape` is (blocks, n)."""
        targets = np.tile(np.arange(self.sources[0].size), len(self.sources))
        return Mixture.of_entries(self.sources.ravel(), targets, self.weights.ravel(), shape)


def mix_rows(x: jax.Array, mixture: Mixture) -> jax.Array:
    """(blocks, outer, n, inner) to (blocks', outer, n', inner). The gradient is another mixture, and so no scatter."""
    rows = x.shape[0], x.shape[2]
    return linear(lambda x: _mixed(x, mixture), lambda slope: _mixed(slope, mixture.transposed(rows)))(x)


def add_rows(x: jax.Array, table: np.ndarray) -> jax.Array:
    """y[:, r] = sum over i of x[:, table[i, r]]: (outer, n, inner) to (outer, rows, inner). `ABSENT` adds nothing."""
    if np.array_equal(table, np.arange(x.shape[1])[None]):
        return x
    return mix_rows(x[None], Mixture(table.clip(0)[:, None], (table != ABSENT)[:, None]))[0]


def pick_rows(x: jax.Array, table: np.ndarray) -> jax.Array:
    """y[:, r] = x[:, table.flat[r]], or 0 where that is `ABSENT`: (outer, n, inner) to (outer, table.size, inner)."""
    return add_rows(x, table.reshape(1, -1))


@jax.jit
def rows_to_mix(x: jax.Array) -> jax.Array:
    """x in memory. `engine.compiler` looks for this name in a program."""
    return stored_as(x, x.shape)


def _mixed(x: jax.Array, mixture: Mixture) -> jax.Array:
    x = rows_to_mix(x)
    if len(mixture.sources) > _MOST_UNROLLED:
        terms = _term(x, *(field.reshape(-1, field.shape[2]) for field in mixture))
        return stored(terms).reshape(len(mixture.sources), -1, *terms.shape[1:]).sum(0)
    return stored(functools.reduce(jnp.add, [_term(x, *each) for each in zip(*mixture, strict=True)]))


def _term(x: jax.Array, sources: np.ndarray, weights: np.ndarray) -> jax.Array:
    blocks, outer, count, inner = x.shape
    starts = np.stack(np.divmod(sources, count), axis=-1).astype(np.int32)
    numbers = jax.lax.GatherDimensionNumbers((1, 3), (0, 2), (0, 2) if blocks > 1 else (2,))
    taken = jax.lax.gather(
        x, starts if blocks > 1 else starts[..., 1:], numbers, (1, outer, 1, inner), mode="promise_in_bounds"
    )
    if weights.dtype != bool:
        return taken * jax.lax.broadcast_in_dim(weights.astype(x.dtype), taken.shape, (0, 2))
    if weights.all():
        return taken
    return jax.lax.select(jax.lax.broadcast_in_dim(weights, taken.shape, (0, 2)), taken, jnp.zeros_like(taken))
