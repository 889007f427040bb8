"""Keeping XLA from fusing a computation into its users."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.flatten_util import ravel_pytree

from sweep_jax.kernels.lockstep import false_in_batch
from sweep_jax.types import PyTree


def unfused(function: Callable[[jax.Array], jax.Array], operand: jax.Array) -> jax.Array:
    """`function(operand)`, computed once and on its own.

    On a CPU, XLA repeats a fused computation for each user, and stops vectorising where a transpose meets a reshape.
    It drops `optimization_barrier` before it fuses, so the barrier here is a branch that is always taken. Under vmap
    there is no barrier.
    """
    never = false_in_batch(jnp.square(operand.ravel()[0].real.astype(jnp.float32)) < -1)
    result = jax.eval_shape(function, operand)
    return jax.lax.cond(never, lambda _: jnp.zeros_like(result), function, operand)


def stored(array: PyTree) -> PyTree:
    """The array, written to memory, and likewise its gradient. A CPU needs `engine.compiler`'s options for that."""
    return jax.lax.optimization_barrier(array)


def stored_as(array: jax.Array, shape: Sequence[int]) -> jax.Array:
    """The array, written to memory in the order of its axes, and seen in another shape.

    Without the flat stage, XLA would leave a transpose to whatever reads the array. Without the second, that reader
    would compute each index from the flat one.
    """
    return stored(stored(array.ravel()).reshape(shape))


def joined(tree: PyTree) -> jax.Array:
    """The leaves as one vector. A CPU copies arrays that lie in memory far faster than it computes and joins them."""
    return ravel_pytree(stored([leaf.ravel() for leaf in jax.tree.leaves(tree)]))[0]


@jax.jit
def _row_major(array: jax.Array) -> jax.Array:
    return stored(with_layout_constraint(stored(array), Layout(tuple(range(array.ndim)))))


def moved(array: jax.Array, axes: Sequence[int]) -> jax.Array:
    """`jnp.transpose` as a copy of its own, for which XLA has a tiled routine. Fused, it moves one number at a time."""
    *others, last = range(array.ndim)
    # That routine is fastest on a matrix, so an axis that goes from one end to the other has a step of its own.
    if axes[-1] == 0 and list(axes[:-1]) != sorted(axes[:-1]):
        return moved(moved(array, [*others[1:], last, 0]), [*(axis - 1 for axis in axes[:-1]), last])
    if axes[0] == last and list(axes[1:]) != others:
        return moved(moved(array, [*axes[1:], last]), [last, *others])
    return _row_major(jnp.transpose(_row_major(array), axes))
