"""Elastic parameter alignment (EPA, Eq 9)."""

from typing import TYPE_CHECKING, Any

import jax

from sweep_jax.kernels.lockstep import when

if TYPE_CHECKING:
    from crews_jax.config import CrewsConfig


def align(config: "CrewsConfig", encoders: Any, t: jax.Array) -> Any:
    """Eq 9 after every T_align-th round: theta_k <- (1 - mu) theta_k + mu mean_j theta_j.

    `encoders` maps each layer's name to its parameters, with a leading axis of receivers. Rounds count from t = 0.
    """
    mu = config.align_strength

    def towards_consensus(theta: jax.Array) -> jax.Array:
        rows = theta.reshape(len(theta), -1)
        consensus = (1 / len(rows) * rows).sum(axis=0)
        return (rows + mu * (consensus - rows)).reshape(theta.shape).astype(theta.dtype)

    def aligned(encoders: Any) -> Any:
        layers = sorted(encoders)[: config.align_layers]
        return encoders | {layer: jax.tree.map(towards_consensus, encoders[layer]) for layer in layers}

    return when((t + 1) % config.align_every == 0, aligned, encoders)
