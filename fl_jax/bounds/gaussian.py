"""The downlink as Theorem 1 sees it: a mask A_k, and noise of a set power whatever the size of the model."""

import jax
import jax.numpy as jnp

from fl_jax.bounds.config import FLBoundConfig, training_config
from fl_jax.broadcast import Broadcast, Downlink, Message, Reception, with_noise
from fl_jax.phy.frame import MASKS
from fl_jax.phy.scheduling import population


def gaussian_downlink(config: FLBoundConfig) -> Downlink:
    """Dynamic devices miss a run of lambda d entries: the first ones, or under a rotating mask the next in turn."""
    devices = population(training_config(config))

    def downlink(message: Message, key: jax.Array) -> Broadcast:
        size = len(message.vector)
        missed = jnp.round(config.pilot_overhead * size).astype(int)
        in_pilots = (jnp.arange(size) - missed * MASKS.call(config, message.turn)) % size < missed

        def hear(device: jax.Array, key: jax.Array) -> Reception:
            variance = jnp.where(in_pilots & (device >= devices.static), jnp.inf, config.noise_power / size)
            return with_noise(message.vector, variance, jax.random.normal(key, (size,)))

        return Broadcast(jnp.arange(devices.devices), hear)

    return downlink
