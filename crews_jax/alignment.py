"""Elastic parameter alignment (EPA, Eq 9)."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from crews_jax.options.starved import by_starvation

if TYPE_CHECKING:
    from crews_jax.config import CrewsConfig


def uniformly(count: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The paper's rule: every receiver has an equal share of the consensus, and feels the whole pull."""
    return jnp.full(count.shape, 1 / len(count)), jnp.ones(count.shape)


# From the participation counts to each receiver's share of the consensus, and the share of mu that pulls it.
ALIGNMENTS = {"uniform": uniformly, "starved": by_starvation}


def align(config: "CrewsConfig", encoders: Any, count: jax.Array, t: jax.Array) -> Any:
    """Eq 9 after every T_align-th round: theta_k <- (1 - mu) theta_k + mu mean_j theta_j.

    `encoders` maps each layer's name to its parameters, with a leading axis of receivers. Rounds count from t = 0.
    """
    share, pull = ALIGNMENTS[config.alignment](count)
    mu = config.align_strength * pull

    def towards_consensus(theta: jax.Array) -> jax.Array:
        rows = theta.reshape(len(theta), -1)
        consensus = (share[:, None] * rows).sum(axis=0)
        return (rows + mu[:, None] * (consensus - rows)).reshape(theta.shape).astype(theta.dtype)

    def aligned(encoders: Any) -> Any:
        layers = sorted(encoders)[: config.align_layers]
        return encoders | {layer: jax.tree.map(towards_consensus, encoders[layer]) for layer in layers}

    return jax.lax.cond((t + 1) % config.align_every == 0, aligned, lambda encoders: encoders, encoders)
