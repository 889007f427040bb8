"""Control flow that stays control flow under vmap.

A loop or branch whose condition differs within a batch makes JAX compute both outcomes and select between two whole
states. These functions give the batch one condition, so that only the work itself has to be masked.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

T = TypeVar("T")


@custom_vmap
def greatest_in_batch(value: jax.Array) -> jax.Array:
    """The maximum of a whole or boolean scalar over every enclosing vmap. Outside any, it is the value itself."""
    return value


@greatest_in_batch.def_vmap
def _greatest(size: int, batched: Sequence[bool], values: jax.Array) -> tuple[jax.Array, bool]:
    return greatest_in_batch(values.max(axis=0)), False


@custom_vmap
def false_in_batch(value: jax.Array) -> jax.Array:
    """A boolean scalar, which a vmap over it replaces by the constant False."""
    return value


@false_in_batch.def_vmap
def _false(size: int, batched: Sequence[bool], values: jax.Array) -> tuple[jax.Array, bool]:
    return jnp.zeros((), bool), False


def when(condition: jax.Array, change: Callable[[T], T], state: T) -> T:
    """`change(state)` if `condition`, else `state`. A batch skips the work if none of its members needs it."""

    def changed(state: T) -> T:
        return jax.tree.map(lambda new, old: jnp.where(condition, new, old), change(state), state)

    return jax.lax.cond(greatest_in_batch(condition), changed, lambda state: state, state)
