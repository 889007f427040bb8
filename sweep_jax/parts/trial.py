"""What an algorithm needs to try a part on abstract arrays.

A trial is `(config, data) -> anything that the part computed`. It runs under tracing, so nothing is compiled. It should
call everything of the part that training will, gradients included, since what it traces is the part's identity.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from sweep_jax.errors import InputError
from sweep_jax.parts.scope import Output, Scope, initial_states
from sweep_jax.parts.slots import Slot
from sweep_jax.types import Mean, Metrics, PyTree

Trial = Callable[[Any, Any], PyTree]

_COLUMNS = ("run", "round", "run_id", "status", "note", "ignored", "code")


def unknown(shape: Sequence[int] = (), dtype: DTypeLike = float) -> jax.Array:
    """An array of which tracing knows only the shape, and which it tells from every other."""
    return jax.lax.optimization_barrier(jnp.zeros(shape, dtype))


def unknown_like(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: unknown(jnp.shape(leaf), jnp.result_type(leaf)), tree)


def unknown_key() -> jax.Array:
    return jax.random.wrap_key_data(unknown((2,), jnp.uint32), impl="threefry2x32")


def expect(value: PyTree, like: PyTree, what: str = "it gives", same_type: bool = False) -> PyTree:
    """Refuse a value whose shapes are not those of `like`. A wrong one would often broadcast, and train in silence."""
    if isinstance(value, Output):
        raise InputError("this kind of part keeps no state and reports no metrics, so it must return its plain value")
    found, wanted = (_described(tree, same_type) for tree in (value, like))
    if found != wanted:
        raise InputError(f"{what} {found}, where {wanted} is needed")
    return value


def _described(tree: PyTree, with_type: bool) -> str:
    def one(leaf: PyTree) -> str:
        if not isinstance(leaf, int | float) and not hasattr(leaf, "shape"):
            return f"a {type(leaf).__name__}"
        return f"{jnp.result_type(leaf) if with_type else 'shape'} {jnp.shape(leaf)}"

    return str(jax.tree.map(one, tree)).replace("'", "")


def expect_metrics(config: object, metrics: Metrics) -> Metrics:
    if not isinstance(metrics, dict):
        raise InputError(f"its metrics must be a dict of scalars, not a {type(metrics).__name__}")
    for name, metric in metrics.items():
        if not str(name).isidentifier() or name in _COLUMNS or hasattr(config, name):
            raise InputError(f"its metric {name!r} needs a name of letters, digits and _ that no setting or column has")
        expect(metric.value if isinstance(metric, Mean) else metric, 0.0, f"its metric {name} has")
    return metrics


def with_state(
    config: object, slot: Slot, arguments: Sequence[object], for_init: dict[str, object], **offered: object
) -> tuple[Any, PyTree]:
    """Try a part that may keep state and report metrics. Returns its value, and all else that it computed."""
    first = initial_states(config, [slot], **for_init)
    scope = Scope(config, unknown_like(first), unknown_key(), t=unknown(dtype=int), **offered)
    value = scope.call(slot, *arguments)
    expect(scope.states.get(slot.name), first.get(slot.name), "its new state is", same_type=True)
    return value, (first, scope.states, expect_metrics(config, scope.metrics))


def optimizer_step(optimizer: PyTree, params: PyTree) -> PyTree:
    """Try an Optax transformation."""
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(f"it gives a {type(optimizer).__name__}, where an optax.GradientTransformation is needed")
    first = optimizer.init(params)
    updates, state = optimizer.update(unknown_like(params), unknown_like(first), params)
    return first, expect(updates, params, "its updates have"), expect(state, first, "its new state has")
