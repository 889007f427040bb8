"""JAX's operations in ONNX's. A rule takes the graph, the equation and its operands, and gives its result."""

import string
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn
from onnx import helper, numpy_helper

from sweep_jax import InputError

Value = str | np.ndarray  # a tensor's name, or a constant
Rule = Callable[..., Value | list[Value]]


class Graph:
    """The nodes so far. The symbolic size `samples` is that of axis `axis` of the input named `source`."""

    def __init__(self, samples: Any, source: str, axis: int) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._samples, self._source, self._axis = samples, source, axis

    def name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, operator: str, *operands: Value, **attributes: Any) -> str:
        result = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self.name, operands)), [result], **attributes))
        return result

    def sizes(self, sizes: Sequence[Any]) -> Value:
        """Whole numbers, some of which may be multiples of the number of samples."""
        factors = [size // self._samples if jax.export.is_symbolic_dim(size) else 0 for size in sizes]
        rests = [size - factor * self._samples for size, factor in zip(sizes, factors, strict=True)]
        if any(map(jax.export.is_symbolic_dim, factors + rests)):
            raise InputError("The model mixes the samples of a batch, which ONNX export cannot. Use --format=jax.")
        if not any(factors):
            return np.array(rests, np.int64)
        count = self.add("Shape", self._source, start=self._axis, end=self._axis + 1)
        return self.add("Add", self.add("Mul", count, np.array(factors, np.int64)), np.array(rests, np.int64))

    def reshaped(self, x: Value, shape: Sequence[Any]) -> str:
        return self.add("Reshape", x, self.sizes(shape))

    def cast(self, x: Value, dtype: Any) -> str:
        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _out(equation: JaxprEqn) -> Any:
    return equation.outvars[0].aval


def _shape(equation: JaxprEqn, operand: int = 0) -> tuple[Any, ...]:
    return equation.invars[operand].aval.shape  # type: ignore[attr-defined]


def _number(equation: JaxprEqn, value: float) -> np.ndarray:
    return np.array(value, _out(equation).dtype)


def _require(is_supported: object, equation: JaxprEqn) -> None:
    if not is_supported:
        raise InputError(f"The model uses a form of {equation.primitive.name} without an ONNX rule. Use --format=jax.")


def _broadcast(graph: Graph, equation: JaxprEqn, x: Value) -> Value:
    kept = dict(zip(equation.params["broadcast_dimensions"], _shape(equation), strict=True))
    shape = _out(equation).shape
    return graph.add("Expand", graph.reshaped(x, [kept.get(at, 1) for at in range(len(shape))]), graph.sizes(shape))


def _iota(graph: Graph, equation: JaxprEqn) -> Value:
    shape, axis = _out(equation).shape, equation.params["dimension"]
    _require(not jax.export.is_symbolic_dim(shape[axis]), equation)
    counts = np.arange(shape[axis], dtype=_out(equation).dtype).reshape(-1, *[1] * (len(shape) - 1 - axis))
    return graph.add("Expand", counts, graph.sizes(shape))


def _slice(graph: Graph, equation: JaxprEqn, x: Value) -> Value:
    starts, ends, strides = (equation.params[name] for name in ("start_indices", "limit_indices", "strides"))
    return graph.add("Slice", x, *map(graph.sizes, (starts, ends, range(len(starts)), strides or [1] * len(starts))))


def _split(graph: Graph, equation: JaxprEqn, x: Value) -> list[Value]:
    ends, axis = np.cumsum(equation.params["sizes"]).tolist(), equation.params["axis"]
    bounds = zip([0, *ends], ends, strict=False)
    return [graph.add("Slice", x, *(graph.sizes([each]) for each in (*pair, axis))) for pair in bounds]


def _pad(graph: Graph, equation: JaxprEqn, x: Value, filler: Value) -> Value:
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    _require(not any(between), equation)
    return graph.add("Pad", x, graph.sizes(before + after), filler)


def _select(graph: Graph, equation: JaxprEqn, which: Value, *cases: Value) -> Value:
    _require(len(cases) == 2, equation)
    if _out(equation).dtype != bool:
        return graph.add("Where", graph.cast(which, bool), *cases[::-1])
    return graph.cast(graph.add("Where", which, *(graph.cast(case, np.int32) for case in cases[::-1])), bool)


def _reduction(operator: str) -> Rule:
    def rule(graph: Graph, equation: JaxprEqn, x: Value) -> Value:
        is_mask = _out(equation).dtype.kind == "b"
        x = graph.cast(x, np.int32) if is_mask else x
        reduced = graph.add(operator, x, graph.sizes(equation.params["axes"]), keepdims=0, noop_with_empty_axes=1)
        return graph.cast(reduced, bool) if is_mask else reduced

    return rule


def _place_of(operator: str) -> Rule:
    return lambda g, e, x: g.cast(g.add(operator, x, axis=e.params["axes"][0], keepdims=0), _out(e).dtype)


def _dot(graph: Graph, equation: JaxprEqn, a: Value, b: Value) -> Value:
    (a_summed, b_summed), (a_batch, b_batch) = equation.params["dimension_numbers"]
    ranks = len(_shape(equation)), len(_shape(equation, 1))
    if ranks[1] == 2 and not a_batch and (*a_summed, *b_summed) == (ranks[0] - 1, 0):
        return graph.add("MatMul", a, b)
    left = string.ascii_lowercase[: ranks[0]]
    shared = {at_b: left[at_a] for at_a, at_b in zip((*a_summed, *a_batch), (*b_summed, *b_batch), strict=True)}
    right = "".join(shared.get(at, string.ascii_lowercase[ranks[0] + at]) for at in range(ranks[1]))
    result = [left[at] for at in a_batch] + [letter for letter in left + right if letter not in shared.values()]
    return graph.add("Einsum", a, b, equation=f"{left},{right}->{''.join(result)}")


def _convolution(graph: Graph, equation: JaxprEqn, x: Value, kernel: Value) -> Value:
    params, (of_x, of_kernel, of_result) = equation.params, equation.params["dimension_numbers"]
    _require(set(params["lhs_dilation"]) == {1} and params["batch_group_count"] == 1, equation)
    result = graph.add(
        "Conv",
        graph.add("Transpose", x, perm=of_x),
        graph.add("Transpose", kernel, perm=of_kernel),
        strides=params["window_strides"],
        pads=np.ravel(params["padding"], "F").tolist(),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return graph.add("Transpose", result, perm=np.argsort(of_result).tolist())


def _pool(graph: Graph, equation: JaxprEqn, x: Value) -> Value:
    """Flax's pooling: over the axes between the samples and the channels."""
    params = equation.params
    window, strides, padding = (params[name] for name in ("window_dimensions", "window_strides", "padding"))
    _require({window[0], window[-1], strides[0], strides[-1], *params["base_dilation"]} == {1}, equation)
    order = [0, len(window) - 1, *range(1, len(window) - 1)]
    x = graph.add("Transpose", x, perm=order)
    sizes = {"kernel_shape": window[1:-1], "strides": strides[1:-1], "pads": np.ravel(padding[1:-1], "F").tolist()}
    if equation.primitive.name == "reduce_window_max":
        pooled = graph.add("MaxPool", x, **sizes)
    else:
        means = graph.add("AveragePool", x, count_include_pad=1, **sizes)
        pooled = graph.add("Mul", means, _number(equation, np.prod(window)))
    return graph.add("Transpose", pooled, perm=np.argsort(order).tolist())


def _gather(graph: Graph, equation: JaxprEqn, x: Value, indices: Value) -> Value:
    """One block, as from indexing with slices; or whole slices along one axis, as from `take`."""
    numbers, places = equation.params["dimension_numbers"], _shape(equation, 1)[:-1]
    if not places:
        axes, starts = numbers.start_index_map, graph.cast(indices, np.int64)
        ends = graph.add("Add", starts, graph.sizes([equation.params["slice_sizes"][axis] for axis in axes]))
        block = graph.add("Slice", x, starts, ends, graph.sizes(axes))
        block = graph.add(
            "Slice", block, graph.sizes([0] * len(_shape(equation))), graph.sizes(equation.params["slice_sizes"])
        )
        return graph.reshaped(block, _out(equation).shape)
    axis, shape = numbers.start_index_map[0], _shape(equation)
    _require(numbers.start_index_map == numbers.collapsed_slice_dims == (axis,), equation)
    _require(_out(equation).shape == (*shape[:axis], *places, *shape[axis + 1 :]), equation)
    return graph.add("Gather", x, graph.reshaped(indices, places), axis=axis)


def _plain(operator: str) -> Rule:
    return lambda graph, equation, *operands: graph.add(operator, *operands)


_SAME_NAME = "add sub mul div max min pow neg abs sign exp log sqrt tanh erf sin cos floor ceil and or not"
_COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}

RULES: dict[str, Rule] = {
    **{name: _plain(name.capitalize()) for name in _SAME_NAME.split()},
    **{name: _plain(operator) for name, operator in (_COMPARISONS | {"logistic": "Sigmoid", "add_any": "Add"}).items()},
    **dict.fromkeys(("stop_gradient", "copy", "optimization_barrier"), lambda g, e, *operands: list(operands)),
    **dict.fromkeys(("reshape", "squeeze"), lambda g, e, x: g.reshaped(x, _out(e).shape)),
    **dict.fromkeys(("reduce_window_max", "reduce_window_sum"), _pool),
    **dict.fromkeys(("reduce_max", "reduce_or"), _reduction("ReduceMax")),
    **dict.fromkeys(("reduce_min", "reduce_and"), _reduction("ReduceMin")),
    "reduce_sum": _reduction("ReduceSum"),
    "argmax": _place_of("ArgMax"),
    "argmin": _place_of("ArgMin"),
    "ne": lambda g, e, a, b: g.add("Not", g.add("Equal", a, b)),
    "square": lambda g, e, x: g.add("Mul", x, x),
    "integer_pow": lambda g, e, x: g.add("Pow", x, _number(e, e.params["y"])),
    "rsqrt": lambda g, e, x: g.add("Reciprocal", g.add("Sqrt", x)),
    "erfc": lambda g, e, x: g.add("Sub", _number(e, 1), g.add("Erf", x)),
    "expm1": lambda g, e, x: g.add("Sub", g.add("Exp", x), _number(e, 1)),
    "log1p": lambda g, e, x: g.add("Log", g.add("Add", x, _number(e, 1))),
    "convert_element_type": lambda g, e, x: g.cast(x, _out(e).dtype),
    "transpose": lambda g, e, x: g.add("Transpose", x, perm=e.params["permutation"]),
    "concatenate": lambda g, e, *parts: g.add("Concat", *parts, axis=e.params["dimension"]),
    "broadcast_in_dim": _broadcast,
    "conv_general_dilated": _convolution,
    "dot_general": _dot,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "select_n": _select,
    "slice": _slice,
    "split": _split,
}
