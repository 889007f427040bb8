"""Compile a group of runs for a chunk size that fits the memory budget."""

import contextlib
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np

from sweep_jax import segment
from sweep_jax.algorithm import Algorithm
from sweep_jax.devices import format_bytes, tree_bytes
from sweep_jax.errors import InputError
from sweep_jax.layout import is_wide
from sweep_jax.plan import Run


class Group:
    """Runs that share data and static settings, with their compiled programs."""

    def __init__(self, algorithm: Algorithm, runs: Sequence[Run]) -> None:
        self.algorithm = algorithm
        self.runs = runs
        self.source = runs[0].source
        self.chunk_size = 1
        self.chunk_bytes = 0
        self._float64 = algorithm.float64 or jax.enable_x64.value
        self._matmul_precision = jax.default_matmul_precision.value
        self._compiled: dict[tuple[int, int, Any], Any] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def numerics(self) -> Iterator[None]:
        """The caller's precision settings, which JAX keeps for each thread and a worker would not inherit."""
        with jax.enable_x64(self._float64), jax.default_matmul_precision(self._matmul_precision):
            yield

    def data_bytes(self) -> int:
        return tree_bytes(jax.tree.map(np.asarray, self.source.data))

    def state_shapes(self, size: int, device: Any) -> Any:
        with self.numerics():
            return segment.programs(self.algorithm).start.eval_shape(*self._inputs(size, device))

    def programs(self, size: int, device: Any, pool: Executor | None = None) -> segment.Programs:
        """The executables for chunks of `size` runs on `device`. With a pool, they are compiled side by side."""
        with self._lock:
            keys = [(index, size, device) for index in range(2)]
            if keys[0] not in self._compiled:
                compiled = (pool.map if pool else map)(self._compile, self._lower(size, device))
                self._compiled.update(zip(keys, list(compiled), strict=True))
            return segment.Programs(*(self._compiled[key] for key in keys))

    def _inputs(self, size: int, device: Any) -> Any:
        inputs = (segment.stack_configs([self.runs[0].config] * size), self.source.data)
        return _shapes_on(device, inputs)

    def _lower(self, size: int, device: Any) -> Iterator[Any]:
        start, advance = segment.programs(self.algorithm)
        with self.numerics():
            inputs = self._inputs(size, device)
            lowered = start.lower(*inputs)
        yield lowered
        with self.numerics():
            states, t = _shapes_on(device, (self.state_shapes(size, device), np.int32(0)))
            lowered = advance.lower(*inputs, states, t, t)
        yield lowered

    def _compile(self, lowered: Any) -> Any:
        with self.numerics():
            if self.algorithm.cpu_options and jax.default_backend() == "cpu":
                with contextlib.suppress(jax.errors.JaxRuntimeError):  # a fault of the program is raised again below
                    return lowered.compile(dict(self.algorithm.cpu_options))
            return lowered.compile()

    def check_state_fits(self, budget: int, device: Any) -> None:
        """Refuse, without compiling, a run whose state alone is past the budget."""
        self._refuse_past(budget, tree_bytes(self.state_shapes(1, device)))

    def fit(self, budget: int, workers: Sequence[Any], requested: int | None, pool: Executor) -> None:
        """Choose the chunk size and compile for it. `budget` is what one device has left beside the data."""
        device = workers[0]
        share = budget // workers.count(device)
        if device.platform == "cpu":  # the same memory holds the libraries, the compiler and a checkpoint's copies
            share //= 2
        each_worker = math.ceil(len(self.runs) / len(workers))
        # One run at a time loses nothing in the serial layout, and keeps every worker busy to the end.
        size = min(requested, len(self.runs)) if requested else each_worker if is_wide(self.runs[0].config) else 1
        size = min(size, max(1, share // max(1, tree_bytes(self.state_shapes(1, device)))))
        while True:
            size = math.ceil(len(self.runs) / math.ceil(len(self.runs) / size))  # equal chunks need least padding
            needed = max(_working_bytes(program) for program in self.programs(size, device, pool))
            if needed <= share or size == 1:
                break
            size = max(1, size * share // needed)
        self._refuse_past(budget, needed)
        self.chunk_size, self.chunk_bytes = size, needed

    def _refuse_past(self, budget: int, needed: int) -> None:
        if needed > budget:
            raise InputError(
                f"One run needs at least {format_bytes(needed)} of memory, but the budget leaves "
                f"{format_bytes(max(budget, 0))} beside the data. Choose a smaller setting, or raise --memory_gib."
            )


def _shapes_on(device: Any, tree: Any) -> Any:
    sharding = jax.sharding.make_single_device_sharding(device)
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), jax.dtypes.result_type(leaf), sharding=sharding), tree
    )


def _working_bytes(executable: Any) -> int:
    """Outputs and temporaries. The data is counted apart, and a donated state shares the output's memory."""
    memory = executable.memory_analysis()
    return int(memory.output_size_in_bytes + memory.temp_size_in_bytes)
