"""Broadcast the change in the model, whose smaller scale means less noise. This is not in the paper.

Each device adds the changes to its own copy of the global model. Noise and missed entries pile up there, so every
`refresh_every` rounds the whole model is sent in place of its change.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp

from fl_jax.broadcast import Message, Reception
from fl_jax.learning.combine import combine
from fl_jax.learning.settings import LearningSettings


def _refreshes(config: LearningSettings, t: jax.Array) -> jax.Array:
    return (config.refresh_every > 0) & (t > 0) & (t % jnp.maximum(config.refresh_every, 1) == 0)


def message(theta: jax.Array, previous: jax.Array, t: jax.Array, config: LearningSettings) -> Message:
    """theta(t) - theta(t-1), or theta(t) in a round that refreshes."""
    # Refreshes turn the mask by their own count. By t, a period that the mask's divides would always miss the same.
    turn = jnp.where(_refreshes(config, t), t // jnp.maximum(config.refresh_every, 1), t)
    return Message(jnp.where(_refreshes(config, t), theta, theta - previous), turn)


def read(heard: Reception, copy: jax.Array, t: jax.Array, config: LearningSettings) -> tuple[Reception, jax.Array]:
    """Update the copy, and hand it to the fill rule as what was heard.

    A refresh is weighed against the copy: at a low SNR it is the worse of the two, and its noise would stay.
    """
    copy = jax.lax.cond(_refreshes(config, t), lambda: combine(heard, copy), lambda: copy + heard.value)
    return heard._replace(value=jnp.where(heard.received, copy, 0)), copy
