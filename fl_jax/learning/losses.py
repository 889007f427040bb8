"""The loss of one sample, whose mean over a device's share is F_k (Eq 1)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from sweep_jax.parts.slots import Slot


def cross_entropy(logits: jax.Array, label: jax.Array) -> jax.Array:
    """-log softmax(logits)[label]: (batch,) from logits (batch, classes)."""
    return -jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(label, logits.shape[-1]), axis=-1)


LOSSES: Slot[Callable[..., jax.Array]] = Slot(
    "loss", "(logits (batch, classes), label (batch,)) -> losses (batch,)", {"cross_entropy": cross_entropy}
)
