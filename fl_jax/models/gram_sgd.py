"""Plain SGD on the MLP that reads and writes its first kernel once in several steps, for an accelerator.

After steps s with inputs X_s and error signals D_s, the kernel is W = W_0 - eta sum_s X_s^T D_s. So a later step's
X W = X W_0 - eta sum_s (X X_s^T) D_s needs only one product with W_0 for all the batches, and their small Gram matrix.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from fl_jax.local import Trained
from fl_jax.models.mlp import after_first_product
from sweep_jax.kernels.lockstep import greatest_in_batch

MOST_STEPS = 5
MOST_SAMPLES = 320  # the Gram matrix grows with their square


def steps_at_once(batch_size: int) -> int:
    return min(MOST_STEPS, MOST_SAMPLES // batch_size)


def gram_sgd(
    params: dict,
    batch: Callable[[jax.Array], tuple[jax.Array, jax.Array, jax.Array]],
    loss: Callable[[jax.Array, jax.Array], jax.Array],
    rate: float,
    steps: jax.Array,
    at_once: int,
    theta: jax.Array,
) -> Trained:
    """Eq 2 from `params`. `batch(step)` gives the samples (batch, ...), their labels and their weights (batch,)."""

    def with_kernel(params: dict, kernel: jax.Array | None) -> dict:
        return params | {"hidden": params["hidden"] | {"kernel": kernel}}

    def some_steps(index: jax.Array, carry: tuple[dict, jax.Array, jax.Array]) -> tuple[dict, jax.Array, jax.Array]:
        params, losses, drifts = carry
        kernel, rest = params["hidden"]["kernel"], with_kernel(params, None)
        numbers = index * at_once + jnp.arange(at_once)
        x, labels, weights = jax.vmap(batch)(numbers)
        size, x = x.shape[1], x.reshape(-1, len(kernel))
        products, gram = x @ kernel, x @ x.T
        moves = jnp.zeros((0, kernel.shape[1]), kernel.dtype)  # eta D_s of the steps so far

        for step in range(at_once):
            earlier, own, taken = slice(step * size), slice(step * size, (step + 1) * size), numbers[step] < steps

            def batch_loss(rest: dict, product: jax.Array, step: int = step) -> jax.Array:
                return jnp.sum(weights[step] * loss(after_first_product(rest, product), labels[step]))

            value, slopes = jax.value_and_grad(batch_loss, (0, 1))(rest, products[own] - gram[own, earlier] @ moves)
            drift = jnp.sum((ravel_pytree(with_kernel(rest, kernel - x[earlier].T @ moves))[0] - theta) ** 2)
            change, move = jax.tree.map(lambda slope, taken=taken: jnp.where(taken, rate * slope, 0), slopes)
            rest, moves = jax.tree.map(jnp.subtract, rest, change), jnp.concatenate([moves, move])
            losses, drifts = losses + jnp.where(taken, value, 0), drifts + jnp.where(taken, drift, 0)
        return with_kernel(rest, kernel - x.T @ moves), losses, drifts

    zero = jnp.zeros((), theta.dtype)
    turns = greatest_in_batch(-(-steps // at_once))
    params, losses, drifts = jax.lax.fori_loop(0, turns, some_steps, (params, zero, zero))
    return Trained(ravel_pytree(params)[0], losses / steps, drifts / steps)
