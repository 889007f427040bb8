"""Keeping XLA from fusing a computation into its users."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def unfused(function: Callable[[jax.Array], jax.Array], operand: jax.Array) -> jax.Array:
    """`function(operand)`, computed once and on its own.

    On a CPU, XLA repeats a fused computation for each user, and stops vectorising where a transpose meets a reshape.
    It drops `optimization_barrier` before it fuses, so the barrier here is a branch that is always taken.
    """
    never = jnp.square(operand.ravel()[0].real.astype(jnp.float32)) < -1
    result = jax.eval_shape(function, operand)
    return jax.lax.cond(never, lambda _: jnp.zeros_like(result), function, operand)
