"""Arrival times a_t^(k) for Eq 3, from a model or a trace, and where a round's time goes (Section 6.1)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from crews_jax.data.views import Views
from crews_jax.network import subsets
from crews_jax.network.settings import NetworkSettings
from sweep_jax import Mean

FASTEST, SLOWEST = 0.05, 0.2  # s: the range of compute times when none is given


class Times(NamedTuple):
    """Seconds from the start of the round, (receiver,)."""

    arrival: jax.Array
    compute: jax.Array


def for_each_receiver(values: Sequence[Any], receivers: int) -> jax.Array:
    """(receiver,) from one value for all, or one for each."""
    return jnp.broadcast_to(jnp.array(values, float), (receivers,))


def compute_times(config: NetworkSettings, receivers: int) -> jax.Array:
    if config.compute_time:
        return for_each_receiver(config.compute_time, receivers)
    return jnp.linspace(FASTEST, SLOWEST, receivers)


def modelled_times(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Times:
    """a = compute time + median link delay x exp(spread x N(0, 1)): fixed work, then a log-normal link."""
    compute = compute_times(config, data.receivers)
    median = for_each_receiver(config.link_delay, data.receivers)
    return Times(compute + median * jnp.exp(config.link_spread * jax.random.normal(key, compute.shape)), compute)


def modelled_presence(config: NetworkSettings, data: Views) -> jax.Array:
    """P(a <= W) = Phi(log((W - compute time) / median) / spread)."""
    slack = jnp.maximum(config.window - compute_times(config, data.receivers), 0)
    median = for_each_receiver(config.link_delay, data.receivers)
    return jax.scipy.special.ndtr(jnp.log(slack / median) / config.link_spread)


def modelled_law(config: NetworkSettings, data: Views) -> jax.Array:
    return subsets.independent_law(modelled_presence(config, data))


def traced_times(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Times:
    """Round t of the trace, which starts again when it ends."""
    assert data.trace is not None
    return Times(*(jnp.asarray(column)[t % len(column)] for column in data.trace[:2]))


def traced_law(config: NetworkSettings, data: Views) -> jax.Array:
    assert data.trace is not None
    return subsets.observed_law(data.trace.arrival <= config.window)


def round_parts(times: Times, end: jax.Array) -> dict[str, jax.Array]:
    """Each receiver's seconds of compute, communication and waiting in a round that ends at `end`."""
    computed, delivered = jnp.minimum(times.compute, end), jnp.minimum(times.arrival, end)
    return {"compute": computed, "communication": delivered - computed, "waiting": end - delivered}


def last_arrival(times: Times) -> jax.Array:
    """When wait-for-last goes on. It does not wait for features that never come, which flatters it."""
    return jnp.where(jnp.isfinite(times.arrival), times.arrival, 0).max()


def time_spent(times: Times, window: jax.Array | float) -> dict[str, Any]:
    """A round's seconds and their shares, with the window and under wait-for-last.

    The server goes on at W, or sooner if all have arrived.
    """
    metrics: dict[str, Any] = {}
    for prefix, end in (("", jnp.minimum(times.arrival.max(), window)), ("wait_for_last_", last_arrival(times))):
        metrics[f"{prefix}round_seconds"] = end
        for part, seconds in round_parts(times, end).items():
            metrics[f"{prefix}{part}_share"] = Mean(seconds.mean() / end, end)
    return metrics
