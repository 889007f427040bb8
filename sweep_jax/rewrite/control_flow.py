"""Loops, branches and checkpoints, built again around bodies that have been rewritten."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from sweep_jax.rewrite.program import Operation

Body = Callable[..., Sequence[Any]]
Rewrite = Callable[[core.ClosedJaxpr], Body]


def _scan(params: dict[str, Any], rewrite: Rewrite, *arrays: Any) -> list[Any]:
    body, fixed, carried = rewrite(params["jaxpr"]), params["num_consts"], params["num_carry"]

    def turn(carry: Sequence[Any], slices: Sequence[Any]) -> tuple[tuple[Any, ...], Sequence[Any]]:
        results = body(*arrays[:fixed], *carry, *slices)
        return tuple(results[:carried]), results[carried:]

    options = {name: params[name] for name in ("length", "reverse", "unroll")}
    carry, stacked = jax.lax.scan(turn, arrays[fixed : fixed + carried], arrays[fixed + carried :], **options)
    return [*carry, *stacked]


def _while(params: dict[str, Any], rewrite: Rewrite, *arrays: Any) -> Sequence[Any]:
    goes_on, body = core.jaxpr_as_fun(params["cond_jaxpr"]), rewrite(params["body_jaxpr"])
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    return jax.lax.while_loop(
        lambda carry: goes_on(*arrays[:first], *carry)[0],
        lambda carry: tuple(body(*arrays[first:second], *carry)),
        arrays[second:],
    )


def _cond(params: dict[str, Any], rewrite: Rewrite, index: Any, *arrays: Any) -> Sequence[Any]:
    return jax.lax.switch(index, list(map(rewrite, params["branches"])), *arrays)


def _checkpoint(params: dict[str, Any], rewrite: Rewrite, *arrays: Any) -> Sequence[Any]:
    body = rewrite(core.ClosedJaxpr(params["jaxpr"], ()))
    return jax.checkpoint(body, prevent_cse=params["prevent_cse"], policy=params["policy"])(*arrays)


_BUILDERS: dict[str, Callable[..., Sequence[Any]]] = {
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    "remat2": _checkpoint,
}


def rebuilt(operation: Operation, rewrite: Rewrite) -> Body | None:
    """None for any other operation, and for a branch that the compiler chooses by the kind of device."""
    if operation.name not in _BUILDERS or operation.params.get("branches_platforms"):
        return None
    return lambda *arrays: _BUILDERS[operation.name](operation.params, rewrite, *arrays)
