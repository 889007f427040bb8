"""Keeping XLA from fusing a computation into its users."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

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


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def transposed(array: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    """`unfused_transpose`, with a gradient that is unfused too."""
    return unfused_transpose(array, axes)


def unfused_transpose(array: jax.Array, axes: Sequence[int]) -> jax.Array:
    return written_out(unfused(lambda array: array.transpose(axes), array))


def written_out(array: jax.Array) -> jax.Array:
    """The array, which a GPU must store. Its XLA fails on some products into which it has fused reshapes."""
    return jax.lax.optimization_barrier(array.ravel()).reshape(array.shape)


transposed.defvjp(
    lambda array, axes: (unfused_transpose(array, axes), None),
    lambda axes, _, slope: (unfused_transpose(slope, np.argsort(axes).tolist()),),
)


@jax.custom_vjp
def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """left @ right. The gradient gets a transposed copy of `left`, as XLA's fast product takes no transposed view."""
    return left @ right


def _product_backward(saved: tuple[jax.Array, jax.Array], slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    (left, right), slope = saved, written_out(slope)
    return jnp.einsum("...mn,...kn->...mk", slope, right), unfused(jnp.matrix_transpose, left) @ slope


product.defvjp(lambda left, right: (left @ right, (left, right)), _product_backward)


@jax.custom_vjp
def add_to_rows(rows: jax.Array, bias: jax.Array) -> jax.Array:
    """rows + bias, (n, m) and (m,). The gradient sums the rows by a product, which a CPU does far faster."""
    return rows + bias


add_to_rows.defvjp(
    lambda rows, bias: (rows + bias, None),
    # With one row of ones, XLA would turn the product back into a sum.
    lambda _, slope: (slope, (jnp.ones((2, len(slope)), slope.dtype) @ slope)[0]),
)


def runs(vector: jax.Array, starts: np.ndarray, length: int) -> jax.Array:
    """(start, length): vector[start : start + length] for each start. A CPU copies these far faster than it stacks."""
    numbers = jax.lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(), start_index_map=(0,))
    return jax.lax.gather(vector, starts.astype(np.int32)[:, None], numbers, (length,), mode="promise_in_bounds")
