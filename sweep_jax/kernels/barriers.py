"""Keeping XLA from fusing a computation into its users."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from sweep_jax.kernels.lockstep import false_in_batch


def unfused(function: Callable[[jax.Array], jax.Array], operand: jax.Array) -> jax.Array:
    """`function(operand)`, computed once and on its own.

    On a CPU, XLA repeats a fused computation for each user, and stops vectorising where a transpose meets a reshape.
    It drops `optimization_barrier` before it fuses, so the barrier here is a branch that is always taken. Under vmap
    there is no barrier.
    """
    never = false_in_batch(jnp.square(operand.ravel()[0].real.astype(jnp.float32)) < -1)
    result = jax.eval_shape(function, operand)
    return jax.lax.cond(never, lambda _: jnp.zeros_like(result), function, operand)


def stored(array: jax.Array) -> jax.Array:
    """The array, written to memory, and likewise its gradient. A CPU needs `engine.compiler`'s options for that."""
    return jax.lax.optimization_barrier(array)


def stored_as(array: jax.Array, shape: Sequence[int]) -> jax.Array:
    """The array, written to memory in the order of its axes, and seen in another shape.

    Without the flat stage, XLA would leave a transpose to whatever reads the array. Without the second, that reader
    would compute each index from the flat one.
    """
    return stored(stored(array.ravel()).reshape(shape))
