"""What an algorithm needs to try a part on abstract arrays.

A trial is `(config, data) -> anything that the part computed`. It runs under tracing, so nothing is compiled. It should
call everything of the part that training will, gradients included, since what it traces is the part's identity.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from sweep_jax.errors import InputError
from sweep_jax.parts.scope import Lazy, Part, Scope
from sweep_jax.tallies import Last, Mean, Metrics, Sum, Tally
from sweep_jax.types import PyTree

Trial = Callable[[Any, Any], PyTree]

_COLUMNS = ("run", "round", "run_id", "status", "note", "ignored", "code", "algorithm", "longer_run")


def unknown(shape: Sequence[int] = (), dtype: DTypeLike = float) -> jax.Array:
    """An array of which tracing knows only the shape, and which it tells from every other."""
    return jax.lax.optimization_barrier(jnp.zeros(shape, dtype))


def lazily(shape: Sequence[int] = (), dtype: DTypeLike = float) -> Lazy:
    """An `unknown` that leaves no trace unless a part asks for it."""
    return Lazy(functools.partial(unknown, shape, dtype))


def unknown_like(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: unknown(jnp.shape(leaf), jnp.result_type(leaf)), tree)


def unknown_key() -> jax.Array:
    return jax.random.wrap_key_data(unknown((2,), jnp.uint32), impl="threefry2x32")


def expect(value: PyTree, like: PyTree, what: str = "it gives", same_type: bool = False) -> PyTree:
    """Refuse a value whose shapes are not those of `like`. A wrong one would often broadcast, and train in silence."""
    import chex  # it imports JAX's testing tools, which are slow

    try:
        shapes = jax.tree.map(_shape_of, value), jax.tree.map(_shape_of, like)
        chex.assert_trees_all_equal_structs(*shapes)
        (chex.assert_trees_all_equal_shapes_and_dtypes if same_type else chex.assert_trees_all_equal_shapes)(*shapes)
    except (AssertionError, TypeError):
        raise InputError(
            f"{what} {_described(value, same_type)}, where {_described(like, same_type)} is needed"
        ) from None
    return value


def _shape_of(leaf: PyTree) -> jax.ShapeDtypeStruct:
    if not isinstance(leaf, int | float) and not hasattr(leaf, "shape"):
        raise TypeError(f"a {type(leaf).__name__}")
    return jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf))


def _described(tree: PyTree, with_type: bool) -> str:
    def one(leaf: PyTree) -> str:
        try:
            return f"{_shape_of(leaf).dtype if with_type else 'shape'} {jnp.shape(leaf)}"
        except TypeError as other:
            return str(other)

    return str(jax.tree.map(one, tree)).replace("'", "")


def expect_metrics(config: object, metrics: Metrics) -> Metrics:
    if not isinstance(metrics, dict):
        raise InputError(f"its metrics must be a dict of scalars, not a {type(metrics).__name__}")
    for name, metric in metrics.items():
        if not str(name).isidentifier() or name in _COLUMNS or hasattr(config, name):
            raise InputError(f"its metric {name!r} needs a name of letters, digits and _ that no setting or column has")
        if not isinstance(metric, Tally):
            expect(metric.value if isinstance(metric, Mean | Last | Sum) else metric, 0.0, f"its metric {name} has")
    return metrics


class Probe:
    """A part on abstract arrays. `for_init` gives what its method `init` may ask for, beside the `offers`."""

    def __init__(self, unbound: Part, for_init: Callable[[], dict[str, object]], **offers: object) -> None:
        self.config: Any = unbound.scope.offers["config"]
        self.offers, self._unbound, self._for_init, self._is_reported = offers, unbound, for_init, False

    @functools.cached_property
    def part(self) -> Any:
        """To call as a round does."""
        return self._opened(self._for_init() if self._unbound.slot.owner and self._unbound.has("init") else {})

    def in_round(self, *arguments: object, **offered: object) -> tuple[Any, PyTree]:
        """Call the part once. Returns its value, and all else that it computed."""
        self.part, self._is_reported = self._opened(self._for_init()), True
        self.part.scope.offers |= {"key": unknown_key(), "t": unknown(dtype=int), **offered}
        return self.part(*arguments), self._kept()

    def gives(self, like: PyTree, *arguments: object, same_type: bool = False, **offered: object) -> PyTree:
        """`in_round`, for a value that must be shaped as `like`."""
        value, rest = self.in_round(*arguments, **offered)
        return expect(value, like, same_type=same_type), rest

    def outcome(self, found: PyTree, **after_round: object) -> PyTree:
        """What was `found`, with any states and metrics that it lacks."""
        part = self.part
        if closes := part.slot.owner and part.has("after_round"):
            part.after_round(**after_round)
        has_more = closes or (not self._is_reported and (part.scope.states or part.scope.metrics))
        return (found, self._kept()) if has_more else found

    def _opened(self, for_init: dict[str, object]) -> Part:
        slot, given, scope = self._unbound.slot, self._unbound.given, self._unbound.scope
        offers = scope.offers | self.offers | {"key": Lazy(unknown_key)}
        self._first = Part(slot, given, Scope(**offers | for_init)).first_state()  # type: ignore[arg-type]
        return Part(slot, given, Scope(unknown_like(self._first), t=lazily(dtype=int), **offers))

    def _kept(self) -> PyTree:
        scope, name = self.part.scope, self.part.slot.name
        expect(scope.states.get(name), self._first.get(name), "its new state is", same_type=True)
        return self._first, dict(scope.states), expect_metrics(self.config, scope.metrics)


def optimizer_step(optimizer: PyTree, params: PyTree) -> PyTree:
    """Try an Optax transformation."""
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(f"it gives a {type(optimizer).__name__}, where an optax.GradientTransformation is needed")
    first = optimizer.init(params)
    updates, state = optimizer.update(unknown_like(params), unknown_like(first), params)
    return first, expect(updates, params, "its updates have"), expect(state, first, "its new state has")
