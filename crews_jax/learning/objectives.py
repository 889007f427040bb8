"""The loss on the features that have just arrived."""

import jax

from crews_jax.learning.batches import Batch
from crews_jax.learning.settings import LearningSettings
from crews_jax.learning.solo import solo_loss
from crews_jax.models.architecture import Networks, weighted_mean
from sweep_jax.types import PyTree


def fused_loss(networks: Networks, server: PyTree, z: jax.Array, batch: Batch, order: jax.Array) -> jax.Array:
    """Eq 7, averaged over the samples of which some view arrived."""
    logits = networks.fuse_in_training(server, z, batch.present, order)
    return weighted_mean(networks.loss(logits, batch.label), batch.present.any(axis=0))


def separate_loss(networks: Networks, server: PyTree, z: jax.Array, batch: Batch, order: jax.Array) -> jax.Array:
    """For decision fusion, where each receiver learns to classify by itself."""
    return weighted_mean(networks.loss(networks.alone(server, z, batch.present), batch.label), batch.present)


def optional_loss(
    config: LearningSettings, networks: Networks, server: PyTree, z: jax.Array, batch: Batch, count: jax.Array
) -> jax.Array | float:
    """What the options add to Eq 15; 0 for the paper's method."""
    if config.solo_weight is None:
        return 0.0
    losses = networks.loss(networks.alone(server, z, batch.present), batch.label)
    return config.solo_weight * solo_loss(losses, batch.present, count)
