"""Calling parts that may keep state between rounds and add metrics."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from sweep_jax.errors import InputError
from sweep_jax.kernels.lockstep import when
from sweep_jax.parts.slots import Slot, asks_for, call
from sweep_jax.types import Mean, Metrics, PyTree

States = Mapping[str, PyTree]  # by the name of the slot


class Output(NamedTuple):
    """What a part returns in place of its plain value, to update its state or to report scalars.

    Attributes:
        value: What the part would otherwise return.
        state: Its next state, with the shapes that its method `init` gave. None for a part without one.
        metrics: Scalars by name, each of which becomes a curve.

    Examples:
        >>> from sweep_jax import Output
        >>> def zero_fill(heard, previous):
        ...     return Output(heard.value, metrics={"heard_share": heard.received.mean()})
    """

    value: Any
    state: PyTree = None
    metrics: Metrics = {}


def initial_states(config: object, slots: Iterable[Slot], **offered: object) -> States:
    """What `init` gives, for those of the config's parts that have one."""
    parts = {slot.name: slot.of(config) for slot in slots}
    states = {name: call(part.init, config=config, **offered) for name, part in parts.items() if hasattr(part, "init")}
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), states)


def joined(first: Metrics, second: Metrics) -> dict[str, Any]:
    if twice := sorted(first.keys() & second.keys()):
        raise InputError(f"A part reports the metric {twice[0]}, and so does another. Give it a name of its own.")
    return {**first, **second}


def pooled(metrics: Metrics, weights: jax.Array) -> Metrics:
    """The weighted means of metrics that have a leading axis of devices."""
    means = {}
    for name, metric in metrics.items():
        values, counts = metric if isinstance(metric, Mean) else (metric, 1)
        shares = weights * counts
        means[name] = Mean(jnp.where(shares > 0, shares * values, 0).sum() / shares.sum(), shares.sum())
    return means


class Scope:
    """One round's calls for a run or for one device. It collects the parts' new states and their metrics."""

    def __init__(self, config: object, states: States | None = None, key: jax.Array | None = None, **offered: object):
        self.config, self.states, self._key, self._offered = config, dict(states or {}), key, offered
        self.metrics: dict[str, Any] = {}

    def call(self, slot: Slot, *arguments: object, **offered: object) -> Any:
        return self._keep(slot, self._output(slot, *arguments, **offered))

    def copy(self) -> "Scope":
        """A scope that gives the same answers, and whose calls leave this one as it is."""
        return Scope(self.config, self.states, self._key, **self._offered)

    def call_when(self, is_due: jax.Array, slot: Slot, value: PyTree, *arguments: object) -> PyTree:
        """Change `value` only in the rounds in which that is due. The part's metrics are means over those rounds."""

        def changed(before: Output) -> Output:
            return self._output(slot, before.value, *arguments)

        before = Output(value, self.states.get(slot.name))
        blanks = jax.tree.map(jnp.zeros_like, jax.eval_shape(changed, before).metrics)
        after = when(is_due, changed, before._replace(metrics=blanks))
        means = {name: each if isinstance(each, Mean) else Mean(each, is_due) for name, each in after.metrics.items()}
        return self._keep(slot, after._replace(metrics=means))

    def _output(self, slot: Slot, *arguments: object, **more: object) -> Output:
        part, offered = slot.of(self.config), {"config": self.config, **self._offered, **more}
        if slot.name in self.states:
            offered["state"] = self.states[slot.name]
        if self._key is not None and "key" in asks_for(part, len(arguments)):
            offered["key"] = jax.random.fold_in(self._key, zlib.crc32(slot.name.encode()))  # a stream of its own
        result = call(part, *arguments, **offered)
        output = result if isinstance(result, Output) else Output(result)
        if (output.state is None) == (slot.name in self.states):
            raise InputError(
                "it has a method init, so it must return sweep_jax.Output(value, state)"
                if output.state is None
                else "it returns a state, but has no method init that gives the first one"
            )
        return output

    def _keep(self, slot: Slot, output: Output) -> Any:
        if output.state is not None:
            self.states[slot.name] = output.state
        self.metrics = joined(self.metrics, output.metrics)
        return output.value
