"""PlugVFL's party-wise dropout (Sun et al., 2024), on the CREWS backbone."""

import jax
import jax.numpy as jnp

from crews_jax.models.settings import ModelSettings


def drop_receivers(config: ModelSettings, present: jax.Array, key: jax.Array) -> jax.Array:
    """Leave each receiver that arrived out of this batch with probability `receiver_dropout`.

    A dropped receiver leaves the set, as an absent one does at test time. If none would be left, all stay.
    """
    kept = present & ~jax.random.bernoulli(key, config.receiver_dropout, present.shape)
    return jnp.where(kept.any(), kept, present)
