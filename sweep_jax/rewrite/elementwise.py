"""The rules for operations that do not care in which order an array lies."""

import functools

import jax

from sweep_jax.rewrite.laid import Laid, Step
from sweep_jax.rewrite.program import Operation

_ELEMENTWISE = frozenset(
    """abs add add_any and atan clamp convert_element_type copy cos div eq erf erfc exp exp2 expm1 floor ge gt
    integer_pow is_finite le log log1p logistic lt max min mul name ne neg not or pow round rsqrt select_n sign sin sqrt
    square stop_gradient sub tanh""".split()  # noqa: SIM905
)


def elementwise(operation: Operation) -> Step | None:
    """It takes the order of its largest input that a convolution has laid out."""
    if operation.name not in _ELEMENTWISE and not is_relu(operation):
        return None

    def run(*inputs: Laid) -> Laid:
        order = max(inputs, key=lambda each: (jax.numpy.size(each.array), not each.is_plain, len(each.order))).order
        arrays = [each.view(order) for each in inputs]
        return Laid(operation(*arrays)[0] if operation.name in _ELEMENTWISE else jax.nn.relu(*arrays), order)

    return Step(run, operation.inputs)


def transpose(operation: Operation) -> Step | None:
    """Only the names of the axes change."""
    if operation.name != "transpose":
        return None
    permutation = operation.params["permutation"]
    return Step(lambda x: Laid(x.array, tuple(map(permutation.index, x.order))), operation.inputs)


def is_relu(operation: Operation | None) -> bool:
    """By its value and its derivative, since a user's own function of that name may have another."""
    if operation is None or operation.name != "custom_jvp_call" or operation.params["call_jaxpr"].consts:
        return False
    return len(operation.inputs) == 1 and _is_relu(operation)


@functools.lru_cache(maxsize=8)  # several rules ask about one operation
def _is_relu(operation: Operation) -> bool:
    like = operation.inputs[0].aval
    x = jax.ShapeDtypeStruct(like.shape, like.dtype, weak_type=like.weak_type)
    if not jax.numpy.issubdtype(x.dtype, jax.numpy.floating):
        return False
    theirs, known = (
        str(jax.make_jaxpr(lambda x, tangent, f=function: jax.jvp(f, (x,), (tangent,)))(x, x))
        for function in (operation, jax.nn.relu)
    )
    return theirs == known
