"""The equivalent-noise channel (Section V-A): Gaussian noise at the SNR that fading and estimation leave.

A received parameter has noise of variance a^2 / SNR, where a is the message's RMS and SNR is the scheme's mean SNR
times G / M. The gain G = ||h||^2, which is Gamma(M, 1) under Rayleigh fading, is drawn for each round at a static
device, and for each coherence block at a dynamic one.
"""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from fl_jax.broadcast import Listener, Reception, with_noise
from fl_jax.downlink.settings import DownlinkSettings
from fl_jax.downlink.transmission import ERASE_BELOW, Transmission
from fl_jax.phy import draws, symbols
from fl_jax.phy.schemes import mean_snrs
from sweep_jax.kernels.barriers import unfused


def erases(config: DownlinkSettings) -> bool:
    """With one antenna, E[1 / G] is infinite. Another fading than Rayleigh's may have a gain of 0."""
    return config.antennas == 1 or config.fading != "rayleigh"


def block_snrs(
    config: DownlinkSettings, sent: Transmission, device: jax.Array, key: jax.Array, block: jax.Array
) -> jax.Array:
    """The SNR in the data phase and in the pilot phase of some sub-blocks, (blocks, 2); 0 where nothing is heard."""
    mean = mean_snrs(sent.scheme, sent.link_of(device), sent.symbol_share)
    draw = sent.draw_of(device, block)
    knows_channel = sent.schedule.coherence[device] == 0
    if config.reuse_csi:
        knows_channel |= (block > 0) & (draw == sent.draw_of(device, block - 1))
    data = jnp.where(knows_channel, mean.static_data, mean.dynamic_data)
    pilot = jnp.where(knows_channel, mean.static_pilot, 0)
    gain = sent.propagation.gains(key, device, draw) / config.antennas
    snr = jnp.stack([data * gain, pilot * gain], axis=1)
    return jnp.where(snr < ERASE_BELOW, 0, snr) if config.antennas == 1 else snr


def missed_share(
    config: DownlinkSettings, sent: Transmission, parameters: int
) -> Callable[[jax.Array], jax.Array] | None:
    """Each device's share of missed entries where it misses all pilot slots or none, which spares counting them."""
    if erases(config) or config.reuse_csi or not isinstance(config.scheme, str):
        return None
    in_pilots = symbols.for_parameters(sent.frame.locate(sent.interleaver)[1] < sent.frame.pilots, parameters).mean()
    return lambda device: jnp.where((sent.schedule.coherence[device] > 0) | (sent.symbol_share <= 0), in_pilots, 0)


def transmit(config: DownlinkSettings, sent: Transmission, vector: jax.Array) -> Listener:
    """Send `vector`, (d,)."""
    count, power = len(sent.interleaver), jnp.mean(vector**2)
    block, slot = sent.frame.locate(sent.interleaver)
    phase = 2 * block + (slot < sent.frame.pilots)
    # The number of sub-blocks is traced, so they are visited in batches. One batch is enough up to lambda = 0.2.
    batch = count // (5 * config.antennas) + 2

    def hear(device: jax.Array, key: jax.Array) -> Reception:
        def add_batch(index: jax.Array, variances: jax.Array) -> jax.Array:
            snr = block_snrs(config, sent, device, key, index * batch + jnp.arange(batch))
            return variances.at[index].set(jnp.where(snr > 0, power / snr, jnp.inf).astype(vector.dtype))

        most = count + 1 if sent.scheme.defers else count // (config.antennas + 1) + 2
        variances = jnp.zeros((-(-most // batch), batch, 2), vector.dtype)
        variances = lax.fori_loop(0, -(-sent.frame.blocks // batch), add_batch, variances)
        variance = variances.ravel().at[phase].get(mode="promise_in_bounds", wrap_negative_indices=False)
        variance = unfused(lambda each: symbols.for_parameters(each, len(vector)), variance)
        noise = draws.complex_normal(key, jnp.arange(count), sent.noise_stream)
        return with_noise(vector, variance, unfused(lambda each: symbols.from_symbols(each, 1, len(vector)), noise))

    return hear
