"""One round's uplink: each device compresses what it has to send, and the server estimates the weighted means."""

import dataclasses
import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from fl_jax.compression import COMPRESSORS, Compressed, uncompressed
from fl_jax.phy.propagation import Propagation
from fl_jax.phy.symbols import symbol_count
from fl_jax.uplink import analog, blind
from fl_jax.uplink.digital import digital
from fl_jax.uplink.over_the_air import OverTheAir
from fl_jax.uplink.signals import Received, Sent, UplinkSettings
from sweep_jax.parts.slots import Slot, call
from sweep_jax.types import Mean, Scalar

MODEL = "model"  # among the names of the vectors that a device sends

UPLINKS: Slot[Callable[..., Received]] = Slot(
    "uplink",
    "(sent: fl_jax.Sent, key) -> fl_jax.Received; the attribute superposes says that all devices send at once",
    {
        "perfect": lambda sent, key: Received(sent.vectors, sent.weights, 0),
        "analog": OverTheAir(analog.variances, analog.estimate),
        "blind": OverTheAir(blind.variances, blind.estimate),
        "digital": digital,
    },
)


def superposes(config: object) -> bool:
    return getattr(UPLINKS.of(config), "superposes", False)


class Estimate(NamedTuple):
    vectors: jax.Array  # (rows, d)
    weights: jax.Array  # (rows,), which sum to 1 unless nothing arrived
    share: Scalar = 1.0  # of the round's weight that arrived

    @property
    def mean(self) -> jax.Array:
        return jnp.matmul(self.weights, self.vectors, precision="highest")


class UplinkRecord(NamedTuple):
    slots: ArrayLike = 0.0
    airtime: ArrayLike = 0.0  # the slots in which each device sent, summed over the devices
    bits: ArrayLike = 0.0
    error: ArrayLike | Mean = 0.0  # ||estimate - mean update||^2 / ||mean update||^2
    outage: ArrayLike = 0.0  # the share of the round's weight that was lost


@dataclasses.dataclass(frozen=True)
class Uplink:
    """`compressed` names the vectors that are compressed. Others, such as a few batch statistics, go whole."""

    config: UplinkSettings
    propagation: Propagation
    channel_keys: jax.Array  # (all devices,)
    key: jax.Array
    compressed: tuple[str, ...]

    def prepare(
        self, device: jax.Array, vectors: Mapping[str, jax.Array], residuals: Mapping[str, jax.Array]
    ) -> tuple[dict[str, Compressed], dict[str, jax.Array]]:
        """A device's compressed vectors, and under error feedback what each has left out so far."""
        owed = {name: vector + residuals[name] if name in residuals else vector for name, vector in vectors.items()}
        sent = {name: uncompressed(vector) for name, vector in owed.items()}
        for name in sent.keys() & set(self.compressed):
            key = self._key(f"compress {name}")  # over the air, all devices share one pattern
            sent[name] = COMPRESSORS.call(
                self.config, owed[name], key if superposes(self.config) else jax.random.fold_in(key, device)
            )
        return sent, {name: owed[name] - sent[name].vector for name in residuals}

    def deliver(
        self, uploads: Mapping[str, Compressed], devices: jax.Array, weights: jax.Array, update: jax.Array, as_sum: bool
    ) -> tuple[dict[str, Estimate], UplinkRecord]:
        """What the server has of each vector. `uploads` has a leading axis of the `devices`, (K,).

        `update` is the true weighted mean of the model's updates. With `as_sum` their estimate is one row.
        """
        config, estimates, slots = self.config, {}, jnp.zeros(())
        gains = self.propagation.path_gain(devices), self.propagation.opening_gains(self.channel_keys[devices], devices)
        for name, (vectors, bits) in uploads.items():
            sent = Sent(vectors, weights, bits, self._in_use(name, vectors.shape[1]), *gains)
            received = UPLINKS.call(config, sent, self._key(f"uplink {name}"))
            share, slots = received.weights.sum(), slots + received.slots
            estimates[name] = Estimate(received.vectors, received.weights / share.clip(1e-30), share)
        bits = 0.0 if superposes(config) else sum(upload.bits.sum() for upload in uploads.values())
        record = UplinkRecord(slots, slots * (len(devices) if superposes(config) else 1), bits)

        if (config.uplink, config.compress) == ("perfect", "none"):  # the sum is at hand, so no K updates are held
            exact = Estimate(update[None], jnp.ones(1)) if as_sum else Estimate(uploads[MODEL].vector, weights)
            return estimates | {MODEL: exact}, record
        mean, size = estimates[MODEL].mean, jnp.sum(update**2)
        if as_sum:
            estimates[MODEL] = estimates[MODEL]._replace(vectors=mean[None], weights=jnp.ones(1))
        lost = jnp.where(
            estimates[MODEL].share > 1 - 1e-6, 0, 1 - estimates[MODEL].share
        )  # the weights' sum is rounded
        return estimates, record._replace(error=Mean(jnp.sum((mean - update) ** 2) / size, size != 0), outage=lost)

    def _in_use(self, name: str, size: int) -> jax.Array:
        compressor = COMPRESSORS.of(self.config)
        if name in self.compressed and superposes(self.config) and hasattr(compressor, "pattern"):
            return call(compressor.pattern, symbol_count(size), self._key(f"compress {name}"), config=self.config)
        return jnp.ones(symbol_count(size), bool)

    def _key(self, purpose: str) -> jax.Array:
        return jax.random.fold_in(self.key, zlib.crc32(purpose.encode()))
