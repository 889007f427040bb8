"""Network conditions: which receivers reach the server in a round (Eq 3), and in what order."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from crews_jax.data.views import Views
from crews_jax.network import latency, subsets
from crews_jax.network.bursts import Bursts
from crews_jax.network.settings import NetworkSettings
from sweep_jax.parts.scope import Scope, States, initial_states
from sweep_jax.parts.slots import Slot
from sweep_jax.types import Value

Settings = TypeVar("Settings", bound=NetworkSettings)


class Arrivals(NamedTuple):
    """What one round brings to the server.

    Attributes:
        present: (receiver,) whether each arrived.
        order: (receiver,) the receivers, from 0, from the first to arrive to the last. Absent ones are included.
        metrics: Scalars to report, such as the time that the round took.

    Examples:
        >>> import jax
        >>> from crews_jax import Arrivals
        >>> def exponential_delays(config, data, key, t):
        ...     seconds = 0.3 * jax.random.exponential(key, (data.receivers,))
        ...     return Arrivals(seconds <= config.window, seconds.argsort())
    """

    present: jax.Array
    order: jax.Array
    metrics: Mapping[str, Any] | None = None


Process = Callable[[NetworkSettings, Views, jax.Array, jax.Array], Arrivals]  # (config, data, key, t)


@dataclasses.dataclass(frozen=True)
class Condition:
    """An availability process. A user's own may have the last two attributes too.

    Attributes:
        draw: One round's arrivals.
        law: If it is known, the probability of each row of `subsets.all_subsets`, which makes evaluation exact.
        at_test: The process that follows it at test time, if that is another.
    """

    draw: Process
    law: Callable[[NetworkSettings, Views], jax.Array] | None = None
    at_test: "Callable[..., Any] | None" = None

    def __call__(self, config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
        return self.draw(config, data, key, t)


def in_order(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
    return Arrivals(jnp.ones(data.receivers, bool), jnp.arange(data.receivers))


def shuffled(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
    return Arrivals(jnp.ones(data.receivers, bool), jax.random.permutation(key, data.receivers))


def sometimes_swapped(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
    """Section 5.3: with probability `swap_rate`, two receivers picked at random change places."""
    order, draws = jnp.arange(data.receivers), jax.random.uniform(key, (data.receivers + 1,))
    pair = jnp.argsort(draws[1:])[:2]
    swapped = order.at[pair].set(pair[::-1])
    return Arrivals(jnp.ones(data.receivers, bool), jnp.where(draws[0] < config.swap_rate, swapped, order))


def independent(presence: Callable[[NetworkSettings, Views], jax.Array]) -> Condition:
    """Receiver k arrives with probability presence[k]. The order is fixed, so a lost receiver leaves a gap."""

    def draw(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
        return Arrivals(jax.random.bernoulli(key, presence(config, data)), jnp.arange(data.receivers))

    return Condition(draw, lambda config, data: subsets.independent_law(presence(config, data)))


def loss_presence(config: NetworkSettings, data: Views) -> jax.Array:
    return latency.for_each_receiver(config.presence or (1 - config.drop_rate,), data.receivers)


def straggler_presence(config: NetworkSettings, data: Views) -> jax.Array:
    """The first half of the receivers, rounded down, are reliable, and the rest straggle."""
    is_reliable = jnp.arange(data.receivers) < data.receivers // 2
    return jnp.where(is_reliable, 1 - config.straggler_presence, config.straggler_presence)


def reversed_presence(config: NetworkSettings, data: Views) -> jax.Array:
    return 1 - straggler_presence(config, data)


def within_window(times: Callable[[NetworkSettings, Views, jax.Array, jax.Array], latency.Times]) -> Process:
    """Eq 3: S_t = {k : a_t^(k) <= W}."""

    def draw(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
        drawn = times(config, data, key, t)
        present = drawn.arrival <= config.window
        return Arrivals(present, jnp.argsort(drawn.arrival), latency.time_spent(drawn, config.window))

    return draw


CONDITIONS: Slot[Callable[..., Any]] = Slot(
    "condition",
    "(config, data, key, t) -> present (receiver,), or Arrivals(present, order)",
    {
        "ideal": Condition(in_order),
        "jitter": Condition(shuffled),
        "loss": independent(loss_presence),
        "bursts": Bursts(loss_presence),
        "arrival_shift": Condition(sometimes_swapped, at_test=Condition(shuffled)),
        "straggler_reversal": dataclasses.replace(
            independent(straggler_presence), at_test=independent(reversed_presence)
        ),
        "deadline": Condition(within_window(latency.modelled_times), latency.modelled_law),
        "trace": Condition(within_window(latency.traced_times), latency.traced_law),
    },
)
LOSSLESS: tuple[Process, ...] = (in_order, shuffled, sometimes_swapped)


def as_arrivals(drawn: Arrivals | jax.Array, receivers: int) -> Arrivals:
    return drawn if isinstance(drawn, Arrivals) else Arrivals(jnp.asarray(drawn, bool), jnp.arange(receivers))


def arrive(parts: Scope, config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
    """One round of the config's condition."""
    return as_arrivals(parts.call(CONDITIONS, config, data, key, t), data.receivers)


def condition_of(choice: object) -> Condition:
    """A name's condition, or that of a user's process, whose state starts anew in each draw."""
    part = CONDITIONS.part(choice)
    if isinstance(part, Condition):
        return part

    def draw(config: NetworkSettings, data: Views, key: jax.Array, t: jax.Array) -> Arrivals:
        return arrive(Scope(config, first_states(config, data)), config, data, key, t)

    return Condition(draw, getattr(part, "law", None), getattr(part, "at_test", None))


def first_states(config: NetworkSettings, data: Views) -> States:
    """Empty, unless the condition keeps state."""
    return initial_states(config, [CONDITIONS], receivers=data.receivers)


def rounds_in_turn(config: NetworkSettings, data: Views, key: jax.Array, count: int) -> Arrivals:
    """So many rounds of a condition that keeps state, stacked along a leading axis."""

    def one(states: States, t: jax.Array) -> tuple[States, Arrivals]:
        parts = Scope(config, states)
        arrivals = arrive(parts, config, data, jax.random.fold_in(key, t), t)
        return parts.states, arrivals._replace(metrics=None)

    return jax.lax.scan(one, first_states(config, data), jnp.arange(count))[1]


def at_test(config: Settings) -> tuple[Condition, Settings]:
    """The test-time condition, and the config with it and the `test_` settings in place of the training ones."""
    choice = config.test_condition or config.condition
    choice = condition_of(choice).at_test or choice
    changes: dict[str, Value] = {"condition": choice}
    if config.test_drop_rate is not None:
        changes |= {"drop_rate": config.test_drop_rate, "presence": ()}
    if config.test_presence:
        changes["presence"] = config.test_presence
    if config.test_window is not None:
        changes["window"] = config.test_window
    return condition_of(choice), dataclasses.replace(config, **changes)  # type: ignore[type-var]


def places(config: NetworkSettings, receivers: int) -> jax.Array:
    """Relocation: where each receiver stands at test time. The first changes with the last, and so on inwards."""
    home = jnp.arange(receivers)
    mirrored = receivers - 1 - home
    return jnp.where(jnp.minimum(home, mirrored) < config.relocated_pairs, mirrored, home)
