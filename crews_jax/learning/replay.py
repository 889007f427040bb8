"""Staleness-aware feature replay (Eq 10-15)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from crews_jax.learning.batches import Batch
from crews_jax.learning.settings import LearningSettings
from crews_jax.models.architecture import Networks, weighted_mean
from sweep_jax.parts.scope import Scope
from sweep_jax.parts.slots import Slot


class Participation(NamedTuple):
    """Each (receiver,)."""

    counts: jax.Array  # c(k): the rounds in which k was present
    age: jax.Array  # age(k): the rounds since the last of them

    def after(self, present: jax.Array) -> "Participation":
        return Participation(self.counts + present, jnp.where(present, 0, self.age + 1))


class Cache(NamedTuple):
    """The last features that each receiver sent for each class, since Eq 14 replays those of the current label."""

    z: jax.Array  # (receiver, class, ...)
    valid: jax.Array  # (receiver, class)


class Replay(NamedTuple):
    """One round's draw. All but `weight` are (receiver,)."""

    freshness: jax.Array  # w_t of Eq 10; 0 for a receiver that has never been present
    probability: jax.Array  # p_t of Eq 13; 0 for a receiver that is present or has no cache
    replayed: jax.Array  # R_t
    weight: jax.Array  # lambda_t of Eq 15; 0 if there is nothing to replay


def remember(cache: Cache, z: jax.Array, batch: Batch) -> Cache:
    """Store each present receiver's features (receiver, sample, ...) for the batch's last sample of each class."""
    of_class = batch.label == jnp.arange(cache.valid.shape[1])[:, None]
    last = jnp.where(of_class & batch.present[:, None], jnp.arange(len(batch.label)), -1).max(axis=-1)
    latest = jax.vmap(lambda features, rows: features[rows])(z, last)
    seen = last >= 0
    return Cache(jnp.where(jnp.expand_dims(seen, range(2, z.ndim)), latest, cache.z), cache.valid | seen)


def freshness(config: LearningSettings, participation: Participation) -> jax.Array:
    """Eq 10: w(k) = exp(-gamma age(k))."""
    return jnp.where(participation.counts > 0, jnp.exp(-config.staleness_decay * participation.age), 0)


def selection_probability(config: LearningSettings, earlier_count: jax.Array, freshness: jax.Array) -> jax.Array:
    """Eq 11-13: p = sigmoid(kappa (u - mean u)), with u = log r + eta_s sqrt(w) and r ~ (c_{t-1} + xi)^-beta.

    The mean is over all K receivers, so the normaliser of r cancels.
    """
    log_rarity = -config.rarity_power * jnp.log(earlier_count + config.rarity_smoothing)
    priority = log_rarity + config.freshness_weight * jnp.sqrt(freshness)
    return jax.nn.sigmoid(config.replay_sharpness * (priority - priority.mean()))


def replay_weight(config: LearningSettings, age: jax.Array, replayed: jax.Array) -> jax.Array:
    """Eq 15: lambda_t = lambda_0 ^ (the mean age in R_t), and 0 for an empty R_t."""
    return jnp.where(replayed.any(), config.replay_weight ** weighted_mean(age, replayed), 0)


def by_priority(participation: Participation, present: jax.Array, config: LearningSettings) -> jax.Array:
    """Eq 10-13: each receiver's chance of being replayed, (receiver,). `participation` already counts this round."""
    return selection_probability(config, participation.counts - present, freshness(config, participation))


REPLAYS: Slot[Callable[..., jax.Array]] = Slot(
    "replay",
    "(participation, present (receiver,)) -> each absent receiver's chance of being replayed (receiver,)",
    {"priority": by_priority},
)


def draw(
    config: LearningSettings,
    participation: Participation,
    cache: Cache,
    batch: Batch,
    key: jax.Array,
    parts: Scope | None = None,
) -> Replay:
    """Lines 7-12 of Algorithm 1. `participation` already counts this round. An empty S_t replays nothing."""
    present = batch.receivers
    w = freshness(config, participation)
    missed = ~present & (participation.counts > 0) & present.any()
    p = jnp.where(missed, (parts or Scope(config)).call(REPLAYS, participation, present), 0.0)
    replayed = jax.random.bernoulli(key, p)
    has_features = (replayed[:, None] & cache.valid[:, batch.label]).any()
    return Replay(w, p, replayed, jnp.where(has_features, replay_weight(config, participation.age, replayed), 0))


def replay_loss(networks: Networks, server: dict, cache: Cache, replayed: jax.Array, label: jax.Array) -> jax.Array:
    """Eq 14, averaged over the samples whose label some receiver in R_t has cached.

    Samples of one class replay the same features, so each class is scored once and weighted by its samples.
    """
    receivers, classes = cache.valid.shape
    if classes <= len(label):
        label, samples = jnp.arange(classes), (label == jnp.arange(classes)[:, None]).sum(axis=1)
    else:
        cache, samples = Cache(cache.z[:, label], cache.valid[:, label]), jnp.ones_like(label)
    pooled = cache.valid & replayed[:, None]
    logits = networks.fuse(server, cache.z, pooled, jnp.arange(receivers))
    return weighted_mean(networks.loss(logits, label), samples * pooled.any(axis=0))
