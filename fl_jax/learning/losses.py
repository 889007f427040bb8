"""The loss of one sample, whose mean over a device's share is F_k (Eq 1)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from sweep_jax.parts.slots import Slot


def cross_entropy(logits: jax.Array, label: jax.Array) -> jax.Array:
    """-log softmax(logits)[label]: (batch,) from logits (batch, classes)."""
    return -jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(label, logits.shape[-1]), axis=-1)


def squared_error(predicted: jax.Array, target: jax.Array) -> jax.Array:
    """Half the mean of (predicted - target)^2 over the outputs: (batch,) from two arrays (batch, outputs)."""
    return jnp.mean((predicted - target) ** 2, axis=-1) / 2


LOSSES: Slot[Callable[..., jax.Array]] = Slot(
    "loss",
    "(logits (batch, classes), label (batch,)) -> losses (batch,)",
    {"cross_entropy": cross_entropy, "squared_error": squared_error},
)
