"""Replaying a live run in which an edge died, and its encoder went back to the copy that the server had saved."""

import jax
import jax.numpy as jnp

from crews_jax.data.trace import RESTORED, RestoringTrace
from crews_jax.data.views import Views
from crews_jax.learning.optimizers import Learner


def restored(data: Views, t: jax.Array, encoders: Learner, copies: Learner | None) -> Learner:
    """The encoders before round t's alignment. `copies` is None for a run that restores none."""
    return encoders if copies is None else _where(_states(data, t) == RESTORED, copies, encoders)


def saved(data: Views, t: jax.Array, encoders: Learner, copies: Learner | None) -> Learner | None:
    """The server's copies after that alignment."""
    return None if copies is None else _where(_states(data, t) > 0, encoders, copies)


def _states(data: Views, t: jax.Array) -> jax.Array:
    assert isinstance(data.trace, RestoringTrace)
    return jnp.asarray(data.trace.encoder_state)[t % len(data.trace.encoder_state)]


def _where(rows: jax.Array, chosen: Learner, others: Learner) -> Learner:
    return jax.tree.map(lambda a, b: jnp.where(jnp.expand_dims(rows, range(1, a.ndim)), a, b), chosen, others)
