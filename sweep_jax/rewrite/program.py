"""A traced program as one flat graph, in which a pattern can look at what made each value."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from jax.extend import core


@dataclasses.dataclass(eq=False)
class Value:
    aval: Any
    maker: Operation | None = None  # None for an input or a constant
    uses: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.aval.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def made_by(self, *names: str) -> Operation | None:
        return self.maker if self.maker and self.maker.name in names else None

    def only_made_for_this(self, *names: str) -> Operation | None:
        """Its maker, if that has one of these names and nothing else reads the value."""
        return self.made_by(*names) if self.uses == 1 else None


@dataclasses.dataclass(eq=False)
class Operation:
    equation: core.JaxprEqn
    inputs: list[Value]
    outputs: list[Value]

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    def __call__(self, *arrays: Any) -> list[Any]:
        """Compute it as it was traced."""
        primitive = self.equation.primitive
        with self.equation.ctx.manager:
            results = primitive.bind(*arrays, **primitive.get_bind_params(self.params))
        return results if primitive.multiple_results else [results]


class Program(NamedTuple):
    inputs: list[Value]
    constants: dict[Value, Any]
    operations: list[Operation]
    outputs: list[Value]


def flattened(closed: core.ClosedJaxpr) -> Program:
    """The graph, with the body of each `jit` in its caller's place."""
    constants: dict[Value, Any] = {}
    operations: list[Operation] = []

    def constant(aval: Any, array: Any) -> Value:
        constants[value := Value(aval)] = array
        return value

    def inlined(closed: core.ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        values = {each: constant(each.aval, array) for each, array in zip(jaxpr.constvars, closed.consts, strict=True)}
        values |= zip(jaxpr.invars, arguments, strict=True)

        def read(atoms: Sequence[Any]) -> list[Value]:
            return [constant(atom.aval, atom.val) if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            if equation.primitive.name == "jit":
                results = inlined(equation.params["jaxpr"], read(equation.invars))
            else:
                operations.append(operation := Operation(equation, read(equation.invars), []))
                results = operation.outputs = [Value(each.aval, operation) for each in equation.outvars]
            values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    inputs = [Value(aval) for aval in closed.in_avals]
    outputs = inlined(closed, inputs)
    for value in [*outputs, *(value for operation in operations for value in operation.inputs)]:
        value.uses += 1
    return Program(inputs, constants, operations, outputs)
