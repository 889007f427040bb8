"""The receivers' side of split learning: features go up, and their gradients come back."""

import functools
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


def for_present(config: "CrewsConfig", present: jax.Array, compute: Callable[[jax.Array], Any]) -> Any:
    """Stack `compute(k)` over the receivers, with zeros for those that are not present.

    The serial layout visits only the present receivers. The wide one computes all, and masks.
    """
    if is_wide(config):

        def masked(k: jax.Array) -> Any:
            return jax.tree.map(lambda leaf: jnp.where(present[k], leaf, 0), compute(k))

        return jax.vmap(masked)(jnp.arange(len(present)))

    rank = jnp.cumsum(present)
    once = jax.jit(compute)  # traced once, for its shapes and for the loop

    def visit(turn: jax.Array, rows: Any) -> Any:
        k = (rank <= turn).sum()
        return jax.tree.map(lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new, k, 0), rows, once(k))

    blank = jax.tree.map(lambda one: jnp.zeros((len(present), *one.shape), one.dtype), once.eval_shape(rank[-1]))
    return jax.lax.fori_loop(0, rank[-1], visit, blank)


def receiver(rows: Any, k: jax.Array | int) -> Any:
    """Row k of each array."""
    row = functools.partial(jax.lax.dynamic_index_in_dim, index=k, keepdims=False, allow_negative_indices=False)
    return jax.tree.map(row, rows)


class Edge:
    """The encoders at work on one batch."""

    def __init__(self, config: "CrewsConfig", networks: Networks, samples: Samples, batch: Batch, key: jax.Array):
        self._config, self._batch = config, batch

        def forward(params: Any, k: jax.Array) -> tuple[jax.Array, jax.Array]:
            return networks.encode_in_training(params, views(samples, k, batch.rows), jax.random.fold_in(key, k))

        self._forward = forward

    def encode(self, encoders: Learner) -> jax.Array:
        """Eq 2 for each k in S_t: z (receiver, sample, ...), which is zero for the others."""
        present = self._batch.receivers
        return for_present(self._config, present, lambda k: self._forward(receiver(encoders.params, k), k)[0])

    def update(self, encoders: Learner, z_gradient: jax.Array, t: jax.Array) -> Learner:
        """Line 14 of Algorithm 1 for each theta_k in S_t. An absent encoder and its optimiser are left untouched.

        The forward pass is made again, which on a CPU is faster than storing its activations.
        """
        config, batch = self._config, self._batch
        rate = config.learning_rate if config.encoder_learning_rate is None else config.encoder_learning_rate
        own_loss_weight = batch.present.astype(float) / jnp.maximum(batch.present.sum(), 1)

        def backward(k: jax.Array) -> Any:
            _, pull_back = jax.vjp(lambda params: self._forward(params, k), receiver(encoders.params, k))
            return pull_back(receiver((z_gradient, own_loss_weight), k))[0]

        gradients = for_present(config, batch.receivers, backward)
        return jax.vmap(functools.partial(descend, config, rate, t))(encoders, gradients, batch.receivers)
