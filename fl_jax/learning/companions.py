"""Vectors that travel beside the model, over the same links: a client rule's control, and batch statistics."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from fl_jax.broadcast import Downlink, Message, Reception
from fl_jax.learning.clients import CLIENTS
from fl_jax.learning.settings import LearningSettings
from fl_jax.local import Reply
from sweep_jax.parts.slots import call

CONTROL, STATISTICS = "control", "statistics"

Vectors = Mapping[str, jax.Array]


def initial_vectors(config: LearningSettings, theta: jax.Array, statistics: jax.Array | None) -> Vectors:
    """Those that the server keeps."""
    vectors, rule = {}, CLIENTS.of(config)
    if hasattr(rule, "init_control"):
        vectors[CONTROL] = call(rule.init_control, config=config, theta=theta)
    if statistics is not None and config.batch_statistics == "shared":
        vectors[STATISTICS] = statistics
    return vectors


class Companions:
    """One round's broadcast of the server's vectors, each as a message of its own after the model."""

    def __init__(self, vectors: Vectors, downlink: Downlink, key: jax.Array, t: jax.Array) -> None:
        self._vectors = vectors
        self._sent = {name: downlink(Message(vectors[name], t, n), key) for n, name in enumerate(sorted(vectors), 1)}
        self.slots = sum(broadcast.slots for broadcast in self._sent.values())

    def hear(
        self, device: jax.Array, key: jax.Array, own: jax.Array | None
    ) -> tuple[Reception | None, jax.Array | None]:
        """The control as a device hears it, and the statistics that it starts from: its `own` where it hears none."""
        heard = {name: broadcast.hear(device, key) for name, broadcast in self._sent.items()}
        if STATISTICS in heard and own is not None:
            own = jnp.where(heard[STATISTICS].received, heard[STATISTICS].value, own)
        return heard.get(CONTROL), own

    def changes(self, result: object, before: jax.Array | None, after: jax.Array | None) -> Vectors:
        """What a device sends back, from its rule's result and its statistics before and after."""
        changes = {CONTROL: result.change} if isinstance(result, Reply) else {}
        if STATISTICS in self._vectors and before is not None and after is not None:
            changes[STATISTICS] = after - before
        return changes

    def updated(self, means: Vectors, share: jax.Array) -> Vectors:
        """Add the mean changes. The control is a mean over all devices, of whose weight only `share` was heard from."""
        return {
            name: vector + (share if name == CONTROL else 1) * means[name] for name, vector in self._vectors.items()
        }
