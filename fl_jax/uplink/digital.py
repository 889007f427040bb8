"""Each device in slots of its own, coded at R bits a slot. The server combines its M antennas by maximum ratio.

A device meets the channel that opened its round, and an outage loses all that it sent.
"""

import jax
import jax.numpy as jnp

from fl_jax.uplink.signals import Received, Sent, UplinkSettings, power_of


def digital(sent: Sent, key: jax.Array, config: UplinkSettings) -> Received:
    """A vector arrives if log2(1 + P beta_k ||h_k||^2) >= R. It takes its bits over R slots either way."""
    arrived = jnp.log2(1 + power_of(config) * sent.gains) >= config.uplink_rate
    return Received(
        jnp.where(arrived[:, None], sent.vectors, 0), arrived * sent.weights, sent.bits.sum() / config.uplink_rate
    )


def outage(config: UplinkSettings, path_gains: jax.Array) -> jax.Array:
    """P(Gamma(M, 1) < (2^R - 1) / (P beta_k)) for each device, under Rayleigh fading."""
    return jax.scipy.special.gammainc(config.antennas, (2**config.uplink_rate - 1) / (power_of(config) * path_gains))


def combined_snr(config: UplinkSettings, h: jax.Array, path_gains: jax.Array) -> jax.Array:
    """The SNR of a symbol after the combiner h^H, (..., K), from the channels (..., K, M): signal over noise power."""
    signal = jnp.sum(h.conj() * jnp.sqrt(power_of(config) * path_gains)[:, None] * h, axis=-1)
    return jnp.abs(signal) ** 2 / jnp.sum(jnp.abs(h) ** 2, axis=-1)
