"""Who takes part in a round, and the pilot period that they need (Section III).

Devices are numbered with the static ones first, then the pool of dynamic ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fl_jax.phy.settings import MAX_BLOCK_SLOTS, PhySettings
from sweep_jax.parts.scope import Scope
from sweep_jax.parts.slots import Slot
from sweep_jax.types import Numbers


class Population(NamedTuple):
    static: int  # K', all of which take part in every round, unless there is a `population` to choose from
    places: int  # K - K', the places for dynamic devices
    pool: int  # the dynamic devices that compete for them

    @property
    def devices(self) -> int:
        return self.static + self.pool


class Schedule(NamedTuple):
    devices: jax.Array  # (K,) the round's devices
    period: jax.Array  # T_K, the shortest coherence time among them; 0 if none needs pilots
    offset: jax.Array  # the slots of that device's block that have passed when the broadcast begins
    coherence: jax.Array  # (all devices,) T_k; 0 for a channel that holds through the round
    offsets: jax.Array  # (all devices,)


def population(config: PhySettings) -> Population:
    assert config.clients is not None, "the config has not been completed"
    if config.population is not None:
        pool = math.floor(config.population * config.dynamic_fraction + 0.5)
        return Population(config.population - pool, min(pool, config.clients), pool)
    places = math.floor(config.clients * config.dynamic_fraction + 0.5)
    return Population(config.clients - places, places, places if config.dynamic_pool is None else config.dynamic_pool)


def block_slots(antennas: int, overhead: Numbers) -> Numbers:
    """T_K = M / lambda to the nearest slot, or 0 for lambda = 0. Takes a NumPy or a traced float32."""
    # The nudge rounds a half such as 1 / 0.4 up, whichever way float32 has rounded lambda.
    return (overhead > 0) * (antennas / (overhead + (overhead == 0)) * (1 + 2e-7) + 0.5).astype("int32")


def spread(values: tuple[int, ...], count: int) -> np.ndarray:
    """One value for each of `count` devices, evenly spaced along the list from its first entry to its last."""
    return np.array(values, np.int32)[np.floor(np.linspace(0, len(values) - 1, count) + 0.5).astype(int)]


SCHEDULERS: Slot[Callable[..., jax.Array]] = Slot(
    "scheduler",
    "(the candidates' coherence times (pool,), key) -> priorities (pool,), of which the highest take part",
    {
        "random": lambda coherence, key: jax.random.uniform(key, coherence.shape),
        "longest": lambda coherence, key: coherence,
        "round_robin": lambda coherence, key, t, places: -((jnp.arange(len(coherence)) - t * places) % len(coherence)),
        "best_channel": lambda coherence, key, gains: gains,
    },
)


def schedule(
    config: PhySettings,
    key: jax.Array,
    parts: Scope | None = None,
    gains_of: Callable[[jax.Array], jax.Array] = jnp.ones_like,
) -> Schedule:
    """Take every static device, and fill the other places from the dynamic pool; or choose all from a `population`.

    `gains_of` gives the channel gains of some devices as the round opens.
    """
    static, _, pool = population(config)
    if config.coherence_slots:
        coherence = jnp.asarray(spread(config.coherence_slots, pool))
    else:
        coherence = jnp.full(pool, block_slots(config.antennas, jnp.float32(config.pilot_overhead)))
    offsets = spread(config.coherence_offsets or (0,), pool) % jnp.maximum(coherence, 1)

    coherence, offsets = jnp.pad(coherence, (static, 0)), jnp.pad(offsets, (static, 0))
    lasting = jnp.where(jnp.arange(static + pool) < static, MAX_BLOCK_SLOTS + 1, coherence)

    certain = static if config.population is None else 0
    candidates, wanted = jnp.arange(certain, static + pool), int(config.clients or 0) - certain
    chosen = jnp.arange(wanted)
    if len(candidates) > wanted:
        offered = {"places": wanted, "gains": gains_of(candidates)}
        priorities = (parts or Scope(config, t=0)).call(SCHEDULERS, lasting[certain:], key, **offered)
        chosen = jnp.sort(jax.lax.top_k(priorities.astype(float), wanted)[1])
    devices = jnp.concatenate([jnp.arange(certain), certain + chosen])
    fastest = devices[jnp.argmin(lasting[devices])]
    return Schedule(devices, coherence[fastest], offsets[fastest], coherence, offsets)
