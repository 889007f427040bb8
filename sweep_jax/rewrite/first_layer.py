"""Cutting a network at a dense layer that reads the samples themselves, for a method that treats that layer apart."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from sweep_jax.rewrite.faster import in_form
from sweep_jax.rewrite.patterns import is_dense
from sweep_jax.rewrite.program import flattened
from sweep_jax.types import PyTree


class FirstLayer(NamedTuple):
    """network(params, x, key) = rest(leaves, x, key, inputs(x) @ leaves[place]), with the leaves of `params`."""

    place: int
    inputs: Callable[[jax.Array], jax.Array]  # (batch, features)
    rest: Callable[[list[Any], jax.Array, jax.Array, jax.Array], jax.Array]  # it never reads leaves[place]


def first_layer(network: Callable[..., jax.Array], form: str, params: PyTree, x: Any, key: Any) -> FirstLayer | None:
    """The first product of a function of x alone with a kernel that nothing else reads. Only shapes are used."""
    program = flattened(jax.make_jaxpr(lambda *arguments: network(*arguments))(params, x, key))
    *leaves, samples, _ = program.inputs
    of_samples, earlier = {samples, *program.constants}, []
    for operation in program.operations:
        if operation.equation.effects:
            return None
        if of_samples.issuperset(operation.inputs):
            of_samples.update(operation.outputs)
            earlier.append(operation)
        elif is_dense(operation):
            inputs, kernel = operation.inputs
            if inputs in of_samples and len(inputs.shape) == 2 and kernel in leaves and kernel.uses == 1:
                break
    else:
        return None

    (product,) = operation.outputs
    product.maker = None
    others = [each for each in program.operations if each is not operation]
    before = in_form(form, program._replace(inputs=[samples], operations=earlier, outputs=[inputs]))
    after = in_form(form, program._replace(inputs=[*program.inputs, product], operations=others))
    return FirstLayer(leaves.index(kernel), lambda x: before(x)[0], lambda leaves, *more: after(*leaves, *more)[0])
