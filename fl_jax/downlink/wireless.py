"""The wireless downlink of one round: schedule the devices, split the power, lay out the symbols, and send them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from fl_jax.broadcast import Broadcast, Downlink, Listener, Message, perfect
from fl_jax.downlink import equivalent, symbol_level
from fl_jax.downlink.transmission import Transmission
from fl_jax.phy import power, scheduling
from fl_jax.phy.frame import MASKS, plan_frame
from fl_jax.phy.schemes import SCHEMES
from fl_jax.phy.symbols import symbol_count

if TYPE_CHECKING:
    from fl_jax.config import FLConfig


class Channel(NamedTuple):
    transmit: Callable[[FLConfig, Transmission, jax.Array], Listener]
    erases: Callable[[FLConfig], bool]  # whether any device may lose any symbol
    pilot_gain: str | None = None  # the only one that it can have


CHANNELS = {
    "equivalent": Channel(equivalent.transmit, equivalent.erases),
    "symbol": Channel(symbol_level.transmit, lambda config: True, pilot_gain="physical"),
}


def draw_interleaver(config: FLConfig, parameters: int, key: jax.Array) -> jax.Array:
    """A permutation of the s symbols. Without one, a layer of small weights would fade the data that it multiplies."""
    if SCHEMES[config.scheme].noiseless:  # it is never read, and sorting a ResNet's takes seconds
        return jnp.arange(symbol_count(parameters))
    return jax.random.permutation(key, symbol_count(parameters))


def plan_transmission(
    config: FLConfig, interleaver: jax.Array, schedule: scheduling.Schedule, turn: jax.Array
) -> Transmission:
    """With no dynamic device there are no pilots, and the data has all the power."""
    scheme, antennas = SCHEMES[config.scheme], config.antennas
    has_pilots = schedule.period > 0
    slots = jnp.where(has_pilots, schedule.period, 2 * antennas).astype(float)
    gain = CHANNELS[config.channel].pilot_gain or config.pilot_gain
    link = power.allocate(antennas, slots, config.snr_db, config.allocation, gain)
    share = jnp.where(has_pilots, scheme.symbol_share(config, link), 0)
    link = link._replace(
        pilot_power=jnp.where(has_pilots, link.pilot_power, 0),
        data_power=jnp.where(has_pilots, link.data_power, 10 ** (config.snr_db / 10) / antennas),
    )
    frame = plan_frame(len(interleaver), antennas, schedule, scheme.defers, MASKS[config.mask](turn))
    return Transmission(scheme, link, share, schedule, frame, interleaver)


def wireless(config: FLConfig, interleaver: jax.Array) -> Downlink:
    """The downlink that a config describes."""

    def downlink(message: Message, key: jax.Array) -> Broadcast:
        schedule = scheduling.schedule(config, key)
        if SCHEMES[config.scheme].noiseless:
            return Broadcast(schedule.devices, perfect(message.vector), len(interleaver))
        sent = plan_transmission(config, interleaver, schedule, message.turn)
        hear = CHANNELS[config.channel].transmit(config, sent, message.vector)
        return Broadcast(schedule.devices, hear, sent.frame.slots, sent.frame.pilots / sent.frame.period)

    return downlink


def devices_that_miss(config: FLConfig) -> int:
    """How many devices can miss an entry. They are the last ones."""
    scheme, population = SCHEMES[config.scheme], scheduling.population(config)
    if "static" in scheme.missed_by or (not scheme.noiseless and CHANNELS[config.channel].erases(config)):
        return population.devices
    return population.pool if "dynamic" in scheme.missed_by else 0
