"""Batching a layer the way JAX batches a convolution: side by side along the channels.

With its own weights for each client, a convolution becomes one grouped convolution on (..., clients x channels). If the
layers between two of them keep that shape, nothing is transposed on the way.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

T = TypeVar("T")


def channelwise(function: Callable[..., T]) -> Callable[..., T]:
    """Give a function that vmap rule. The last axis of its every argument and result must be that of the channels."""
    wrapped, precision = custom_vmap(function), jax.default_matmul_precision.value  # the rule is traced later

    @wrapped.def_vmap
    def side_by_side(size: int, batched: Sequence[bool], *arrays: jax.Array) -> tuple[T, T]:
        with jax.default_matmul_precision(precision):
            results = wrapped(*map(functools.partial(_merge, size), batched, arrays))
        split = jax.tree.map(lambda array: jnp.moveaxis(array.reshape(*array.shape[:-1], size, -1), -2, 0), results)
        return split, jax.tree.map(lambda _: True, results)

    # JAX's own derivative of a vmap rule that calls itself never ends, and second derivatives are rare.
    differentiable = jax.custom_jvp(wrapped)
    differentiable.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return differentiable


def _merge(size: int, is_batched: bool, array: jax.Array) -> jax.Array:
    rows = array if is_batched else jnp.broadcast_to(array, (size, *array.shape))
    return jax.lax.collapse(jnp.moveaxis(rows, 0, -2), rows.ndim - 2)
