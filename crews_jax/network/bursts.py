"""Outages that last: each receiver's link is a chain of two states, up and down."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from crews_jax.data.views import Views
from crews_jax.network import subsets
from crews_jax.network.settings import NetworkSettings
from sweep_jax import Output


@dataclasses.dataclass(frozen=True)
class Bursts:
    """A link that is down comes back with chance 1 / L, and one that is up fails with chance (1 - p) / (p L).

    So an outage lasts L = `burst_rounds` on average, and the link is up in the share p = `presence` of the rounds.
    """

    presence: Callable[[NetworkSettings, Views], jax.Array]

    def init(self, receivers: int) -> jax.Array:
        return jnp.zeros(receivers, bool)

    def __call__(self, config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array, state: jax.Array) -> Output:
        p = self.presence(config, data)
        chance = jnp.where(state, 1 - (1 - p) / (p * config.burst_rounds), 1 / config.burst_rounds)
        is_up = jax.random.bernoulli(key, jnp.where((t == 0) | (p == 0), p, chance))
        return Output(is_up, is_up)

    def law(self, config: NetworkSettings, data: Views) -> jax.Array:
        """In any one round the links are independent, as under `loss`."""
        return subsets.independent_law(self.presence(config, data))
