"""Arrays that lie in memory in another order of axes than the program names, and the steps that work on them.

A convolution leaves its result in the order that suits it. The operations that follow keep that order if they can, so
nothing is transposed between two layers.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from sweep_jax.kernels.barriers import moved
from sweep_jax.rewrite.program import Operation, Value

Order = tuple[int, ...]


class Laid(NamedTuple):
    array: jax.Array
    order: Order  # the program's axis at each of the array's

    @classmethod
    def plain(cls, array: Any) -> "Laid":
        return cls(array, tuple(range(len(getattr(array, "shape", ())))))

    @property
    def is_plain(self) -> bool:
        return self.order == tuple(sorted(self.order))

    def places(self, axes: Sequence[int]) -> list[int]:
        """Where these axes of the program lie in the array."""
        return [self.order.index(axis) for axis in axes]

    def view(self, order: Order) -> jax.Array:
        """The array in that order, to be read once. A scalar has every order."""
        return self.array if self.order in (order, ()) else jnp.transpose(self.array, self.places(order))

    def copy(self, order: Order) -> jax.Array:
        """The same as an array of its own."""
        return self.array if self.order == order else moved(self.array, self.places(order))


class Step(NamedTuple):
    """What computes an operation's result. A pattern's step reads the inputs of the whole pattern."""

    run: Callable[..., Any]  # a `Laid` for each input -> a `Laid`, or a list of them
    inputs: Sequence[Value]


Rule = Callable[[Operation], Step | None]


class Form(NamedTuple):
    rules: Sequence[Rule]  # the first that gives a step is taken
    reorder: Callable[[Laid, Order], jax.Array]

    def in_plain_order(self, laid: Laid) -> jax.Array:
        return self.reorder(laid, tuple(sorted(laid.order)))

    def as_traced(self, operation: Operation, compute: Callable[..., Sequence[Any]] | None = None) -> Step:
        """The operation, or `compute` in its place, on arrays in the program's own order."""

        def run(*inputs: Laid) -> list[Laid]:
            return list(map(Laid.plain, (compute or operation)(*map(self.in_plain_order, inputs))))

        return Step(run, operation.inputs)
