"""What an order-sensitive server sees."""

import jax
import jax.numpy as jnp


def in_arrival_order(z: jax.Array, present: jax.Array, order: jax.Array) -> jax.Array:
    """Concatenate the features as they arrived, with zeros in the slot of an absent receiver.

    Takes z (receiver, sample, time, channel), and returns (sample, time, receiver x channel).
    """
    z = jnp.where(present[..., None, None], z, 0)
    slots = jnp.tensordot(jax.nn.one_hot(order, len(z), dtype=z.dtype), z, axes=1)  # z[order], with a faster gradient
    return jax.lax.collapse(jnp.moveaxis(slots, 0, 2), 2)
