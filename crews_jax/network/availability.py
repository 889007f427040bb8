"""Network conditions: which receivers reach the server in a round (Eq 3), and in what order."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp

from crews_jax.data.views import Views
from crews_jax.network import latency, subsets

if TYPE_CHECKING:
    from crews_jax.config import CrewsConfig


class Arrivals(NamedTuple):
    """What one round brings to the server."""

    present: jax.Array  # (receiver,) bool
    order: jax.Array  # (receiver,) the receivers from the first to arrive to the last, absent ones included
    metrics: Mapping[str, Any] | None = None  # scalars to report, such as the time that the round took


Process = Callable[["CrewsConfig", Views, jax.Array, jax.Array], Arrivals]  # (config, data, key, t)


@dataclasses.dataclass(frozen=True)
class Condition:
    """An availability process.

    Attributes:
        draw: One round's arrivals.
        law: If it is known, the probability of each row of `subsets.all_subsets`, which makes evaluation exact.
        at_test: The process that follows it at test time, if that is another.
    """

    draw: Process
    law: Callable[["CrewsConfig", Views], jax.Array] | None = None
    at_test: "Condition | None" = None


def in_order(config: "CrewsConfig", data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
    return Arrivals(jnp.ones(data.receivers, bool), jnp.arange(data.receivers))


def shuffled(config: "CrewsConfig", data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
    return Arrivals(jnp.ones(data.receivers, bool), jax.random.permutation(key, data.receivers))


def sometimes_swapped(config: "CrewsConfig", data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
    """Section 5.3: with probability `swap_rate`, two receivers picked at random change places."""
    order, draws = jnp.arange(data.receivers), jax.random.uniform(key, (data.receivers + 1,))
    pair = jnp.argsort(draws[1:])[:2]
    swapped = order.at[pair].set(pair[::-1])
    return Arrivals(jnp.ones(data.receivers, bool), jnp.where(draws[0] < config.swap_rate, swapped, order))


def independent(presence: Callable[["CrewsConfig", Views], jax.Array]) -> Condition:
    """Receiver k arrives with probability presence[k]. The order is fixed, so a lost receiver leaves a gap."""

    def draw(config: "CrewsConfig", data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
        return Arrivals(jax.random.bernoulli(key, presence(config, data)), jnp.arange(data.receivers))

    return Condition(draw, lambda config, data: subsets.independent_law(presence(config, data)))


def loss_presence(config: "CrewsConfig", data: Views) -> jax.Array:
    return latency.for_each_receiver(config.presence or (1 - config.drop_rate,), data.receivers)


def straggler_presence(config: "CrewsConfig", data: Views) -> jax.Array:
    """The first half of the receivers, rounded down, are reliable, and the rest straggle."""
    is_reliable = jnp.arange(data.receivers) < data.receivers // 2
    return jnp.where(is_reliable, 1 - config.straggler_presence, config.straggler_presence)


def reversed_presence(config: "CrewsConfig", data: Views) -> jax.Array:
    return 1 - straggler_presence(config, data)


def within_window(times: Callable[["CrewsConfig", Views, jax.Array, jax.Array], latency.Times]) -> Process:
    """Eq 3: S_t = {k : a_t^(k) <= W}."""

    def draw(config: "CrewsConfig", data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
        drawn = times(config, data, key, t)
        present = drawn.arrival <= config.window
        return Arrivals(present, jnp.argsort(drawn.arrival), latency.time_spent(drawn, config.window))

    return draw


CONDITIONS = {
    "ideal": Condition(in_order),
    "jitter": Condition(shuffled),
    "loss": independent(loss_presence),
    "arrival_shift": Condition(sometimes_swapped, at_test=Condition(shuffled)),
    "straggler_reversal": dataclasses.replace(independent(straggler_presence), at_test=independent(reversed_presence)),
    "deadline": Condition(within_window(latency.modelled_times), latency.modelled_law),
    "trace": Condition(within_window(latency.traced_times), latency.traced_law),
}
LOSSLESS: tuple[Process, ...] = (in_order, shuffled, sometimes_swapped)


def condition_of(choice: Any) -> Condition:
    """Look up a name, or wrap a user's `(config, data, key, t) -> Arrivals or present (receiver,)`."""
    if isinstance(choice, str):
        return CONDITIONS[choice]

    def draw(config: "CrewsConfig", data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
        drawn = choice(config, data, key, t)
        return drawn if isinstance(drawn, Arrivals) else Arrivals(jnp.asarray(drawn, bool), jnp.arange(data.receivers))

    return Condition(draw)


def at_test(config: "CrewsConfig") -> tuple[Condition, "CrewsConfig"]:
    """The test-time condition, and the config with its `test_` settings in place of the training ones."""
    condition = condition_of(config.test_condition or config.condition)
    changes: dict[str, Any] = {}
    if config.test_drop_rate is not None:
        changes |= {"drop_rate": config.test_drop_rate, "presence": ()}
    if config.test_presence:
        changes["presence"] = config.test_presence
    if config.test_window is not None:
        changes["window"] = config.test_window
    return condition.at_test or condition, dataclasses.replace(config, **changes)


def places(config: "CrewsConfig", receivers: int) -> jax.Array:
    """Relocation: where each receiver stands at test time. The first changes with the last, and so on inwards."""
    home = jnp.arange(receivers)
    mirrored = receivers - 1 - home
    return jnp.where(jnp.minimum(home, mirrored) < config.relocated_pairs, mirrored, home)
