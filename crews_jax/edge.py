"""The receivers' side of split learning: features go up, and their gradients come back."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from crews_jax.batches import Batch, views
from crews_jax.data.views import Samples
from crews_jax.networks import Networks
from crews_jax.optimizers import Learner, descend
from sweep_jax.layout import is_wide

if TYPE_CHECKING:
    from crews_jax.config import CrewsConfig


def for_present(config: "CrewsConfig", present: jax.Array, change: Callable[[jax.Array, Any], Any], rows: Any) -> Any:
    """Replace row k of each array by `change(k, row)` where present[k], and leave the other rows as they are.

    The serial layout visits only the present receivers. The wide one computes all, and selects.
    """
    if is_wide(config):

        def select(k: jax.Array, row: Any) -> Any:
            return jax.tree.map(lambda new, old: jnp.where(present[k], new, old), change(k, row), row)

        return jax.vmap(select)(jnp.arange(len(present)), rows)

    rank = jnp.cumsum(present)

    def visit(turn: jax.Array, rows: Any) -> Any:
        k = (rank <= turn).sum()
        changed = change(k, receiver(rows, k))
        return jax.tree.map(lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new, k, 0), rows, changed)

    return jax.lax.fori_loop(0, rank[-1], visit, rows)


def receiver(rows: Any, k: jax.Array | int) -> Any:
    """Row k of each array."""
    return jax.tree.map(
        lambda leaf: jax.lax.dynamic_index_in_dim(leaf, k, 0, False, allow_negative_indices=False), rows
    )


class Edge:
    """The encoders at work on one batch."""

    def __init__(self, config: "CrewsConfig", networks: Networks, samples: Samples, batch: Batch, key: jax.Array):
        self._config, self._batch = config, batch

        def forward(params: Any, k: jax.Array) -> tuple[jax.Array, jax.Array]:
            return networks.encode_in_training(params, views(samples, k, batch.rows), jax.random.fold_in(key, k))

        self._forward = forward

    def encode(self, encoders: Learner) -> jax.Array:
        """Eq 2 for each k in S_t: z (receiver, sample, ...), which is zero for the others."""
        encode = jax.jit(lambda k: self._forward(receiver(encoders.params, k), k)[0])  # jit: traced once, used twice
        one = encode.eval_shape(jnp.zeros((), int))
        blank = jnp.zeros((len(self._batch.present), *one.shape), one.dtype)
        return for_present(self._config, self._batch.receivers, lambda k, _: encode(k), blank)

    def update(self, encoders: Learner, z_gradient: jax.Array, t: jax.Array) -> Learner:
        """Line 14 of Algorithm 1 for each theta_k in S_t. An absent encoder and its optimiser are left untouched."""
        config, present = self._config, self._batch.present
        rate = config.learning_rate if config.encoder_learning_rate is None else config.encoder_learning_rate
        own_loss_weight = present / jnp.maximum(present.sum(), 1)

        def backward(k: jax.Array, encoder: Learner) -> Learner:
            (_, own_loss), pull_back = jax.vjp(lambda params: self._forward(params, k), encoder.params)
            (gradient,) = pull_back(receiver((z_gradient, own_loss_weight.astype(own_loss.dtype)), k))
            return descend(config, encoder, gradient, rate, t)

        return for_present(config, self._batch.receivers, backward, encoders)
