"""The curvature of a loss, by Lanczos iteration on Hessian-vector products."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jax.flatten_util import ravel_pytree

from sweep_jax.types import PyTree

# On a CPU a batched LAPACK call waits for helpers from the thread pool that it runs in. When every worker of a sweep
# makes one, none is left to help and the sweep hangs. So under vmap these take one matrix at a time.
eigh = sequential_vmap(lambda matrix: tuple(jnp.linalg.eigh(matrix)))
orthonormal = sequential_vmap(lambda matrix: jnp.linalg.qr(matrix)[0])


def lanczos(multiply: Callable[[jax.Array], jax.Array], start: jax.Array, steps: int) -> jax.Array:
    """Ritz values of a symmetric operator, in rising order, from the Krylov space of `start` (size,).

    Returns min(steps, size) values. The outer ones approach the extreme eigenvalues from within. If the space is
    exhausted early, the values left over are 0.
    """
    steps = min(steps, start.size)
    rounding = 100 * jnp.finfo(start.dtype).eps

    def extend(carry: tuple[jax.Array, jax.Array], index: jax.Array) -> tuple[Any, Any]:
        basis, vector = carry
        basis = basis.at[index].set(vector)
        product = residual = multiply(vector)
        for _ in range(2):  # one pass of Gram-Schmidt leaves enough rounding error to repeat eigenvalues
            residual -= (basis @ residual) @ basis
        length = jnp.linalg.norm(residual)
        length = jnp.where(length <= rounding * jnp.linalg.norm(product), 0, length)
        return (basis, residual / jnp.where(length == 0, jnp.inf, length)), (vector @ product, length)

    first = jnp.zeros((steps, start.size), start.dtype), start / jnp.linalg.norm(start)
    diagonal, beside = jax.lax.scan(extend, first, jnp.arange(steps))[1]
    return eigh(jnp.diag(diagonal) + jnp.diag(beside[:-1], 1) + jnp.diag(beside[:-1], -1))[0]


def smoothness(loss: Callable[[Any], jax.Array], params: PyTree, key: jax.Array, steps: int = 20) -> jax.Array:
    """The largest absolute eigenvalue of the Hessian of `loss` at the pytree `params`.

    This is the local Lipschitz constant of the gradient, approached from below in `steps` Hessian-vector products.
    """
    point, unravel = ravel_pytree(params)
    with jax.default_matmul_precision("highest"):
        _, multiply = jax.linearize(jax.grad(lambda flat: loss(unravel(flat))), point)
        return jnp.abs(lanczos(multiply, jax.random.normal(key, point.shape, point.dtype), steps)).max()
