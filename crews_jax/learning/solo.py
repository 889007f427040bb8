"""`--solo_weight`: a loss on each present receiver alone, which trains the starved encoders harder."""

import jax
import jax.numpy as jnp


def rarity_weights(count: jax.Array) -> jax.Array:
    """The inverse of how often each receiver has been present, as a share of the most frequent: max_j c_j / c_k."""
    return count.max() / jnp.maximum(count, 1)


def solo_loss(losses: jax.Array, present: jax.Array, count: jax.Array) -> jax.Array:
    """(1 / K) sum over k in S of (max_j c_j / c_k) L(g({z_k}), y), from `losses` and `present` (receiver, sample).

    In expectation over S, every receiver then weighs the same, however seldom it arrives.
    """
    return (rarity_weights(count)[:, None] * jnp.where(present, losses, 0)).mean()
