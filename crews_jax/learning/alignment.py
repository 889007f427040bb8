"""Elastic parameter alignment (EPA, Eq 9)."""

from collections.abc import Callable

import jax

from crews_jax.learning.replay import Participation
from crews_jax.learning.settings import LearningSettings
from sweep_jax.parts.scope import Scope
from sweep_jax.parts.slots import Slot
from sweep_jax.types import PyTree


def elastic(encoders: PyTree, participation: Participation, config: LearningSettings) -> PyTree:
    """Eq 9: theta_k <- (1 - mu) theta_k + mu mean_j theta_j.

    `encoders` maps each layer's name to its parameters, with a leading axis of receivers.
    """

    def towards_consensus(theta: jax.Array) -> jax.Array:
        rows = theta.reshape(len(theta), -1)
        consensus = (1 / len(rows) * rows).sum(axis=0)
        return (rows + config.align_strength * (consensus - rows)).reshape(theta.shape).astype(theta.dtype)

    layers = sorted(encoders)[: config.align_layers]
    return encoders | {layer: jax.tree.map(towards_consensus, encoders[layer]) for layer in layers}


ALIGNMENTS: Slot[Callable[..., PyTree]] = Slot(
    "alignment",
    "(the encoders' parameters, each (receiver, ...), participation) -> new parameters of the same shapes",
    {"elastic": elastic},
)


def align(
    config: LearningSettings,
    encoders: PyTree,
    t: jax.Array,
    participation: Participation | None = None,
    parts: Scope | None = None,
) -> PyTree:
    """Align after every T_align-th round. Rounds count from t = 0."""
    return (parts or Scope(config)).call_when((t + 1) % config.align_every == 0, ALIGNMENTS, encoders, participation)
