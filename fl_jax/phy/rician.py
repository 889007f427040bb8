"""Fading with a line of sight."""

import jax
import jax.numpy as jnp

from fl_jax.phy import draws
from fl_jax.phy.settings import PhySettings


class Rician:
    """h = sqrt(k / (k + 1)) + CN(0, I_M) / sqrt(k + 1), where k is the direct path's power over the scattered power."""

    def __call__(self, key: jax.Array, antennas: int, config: PhySettings) -> jax.Array:
        return self.channels(key, jnp.zeros(1, int), antennas, config)[0]

    def mean(self, config: PhySettings) -> jax.Array:
        return jnp.sqrt(config.rician_factor / (config.rician_factor + 1))

    def channels(self, key: jax.Array, numbers: jax.Array, antennas: int, config: PhySettings) -> jax.Array:
        scattered = draws.scattering(key, numbers, antennas) / jnp.sqrt(config.rician_factor + 1)
        return (self.mean(config) + scattered).astype(jnp.complex64)
