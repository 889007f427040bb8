"""A JAX function as an ONNX model, for any number of samples. `onnx_rules` has a rule for each operation.

jax2onnx does this for far more operations, but it cannot be installed beside the Orbax that the checkpoints need.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper

from crews_jax.inference.onnx_rules import RULES, Graph, Value
from sweep_jax import InputError
from sweep_jax.errors import import_extra

OPSET, IR_VERSION = 18, 8
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")
_TRIAL_SAMPLES = 3


def checked_model(function: Callable[..., jax.Array], inputs: Mapping[str, jax.ShapeDtypeStruct], output: str) -> bytes:
    """The serialised model, once onnxruntime has given the function's own answer to a random input."""
    traced = jax.make_jaxpr(function)(*inputs.values())
    name, axis, samples = next(
        (name, axis, size)
        for name, like in inputs.items()
        for axis, size in enumerate(like.shape)
        if jax.export.is_symbolic_dim(size)
    )
    graph = Graph(samples, name, axis)
    (result,) = _convert(graph, traced.jaxpr, [*map(np.asarray, traced.consts), *inputs])
    graph.nodes.append(helper.make_node("Identity", [graph.name(result)], [output]))
    described = [_described(name, like) for name, like in inputs.items()], [_described(output, *traced.out_avals)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, output, *described, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="wireless-jax",
    )
    onnx.checker.check_model(model)
    content = model.SerializeToString()

    trial = {name: _random(like) for name, like in inputs.items()}
    with jax.default_matmul_precision("highest"):
        expected = np.asarray(jax.jit(function)(*trial.values()))
    (found,) = import_extra("onnxruntime", "onnx").InferenceSession(content).run(None, trial)
    if found.shape != expected.shape or not np.allclose(found, expected, atol=1e-3 * np.abs(expected).max()):
        raise InputError(f"The ONNX model that gives {output} differs from the trained one. Use --format=jax.")
    return content


def _convert(graph: Graph, jaxpr: core.Jaxpr, arguments: Sequence[Value]) -> list[Value]:
    values: dict[Any, Value] = dict(zip([*jaxpr.constvars, *jaxpr.invars], arguments, strict=True))

    def read(variable: Any) -> Value:
        return np.asarray(variable.val, variable.aval.dtype) if hasattr(variable, "val") else values[variable]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, [read(variable) for variable in equation.invars]
        if name in _CALLS:
            inner = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            consts = map(np.asarray, getattr(inner, "consts", ()))
            results = _convert(graph, getattr(inner, "jaxpr", inner), [*consts, *operands])
        elif name in RULES:
            result = RULES[name](graph, equation, *operands)
            results = result if isinstance(result, list) else [result]
        else:
            raise InputError(f"The model uses JAX's operation {name}, which has no ONNX rule here. Use --format=jax.")
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _described(name: str, like: Any) -> onnx.ValueInfoProto:
    shape = [str(size) if jax.export.is_symbolic_dim(size) else size for size in like.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(like.dtype)), shape)


def _random(like: jax.ShapeDtypeStruct) -> np.ndarray:
    """Features, a mask of arrivals, or an order of arrival."""
    shape = [_TRIAL_SAMPLES if jax.export.is_symbolic_dim(size) else size for size in like.shape]
    generator = np.random.default_rng(0)
    if like.dtype == np.int32:
        return generator.permutation(shape[0]).astype(np.int32)
    return generator.random(shape) < 0.7 if like.dtype == bool else generator.normal(size=shape).astype(like.dtype)
