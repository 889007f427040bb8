"""Compile a group of runs for a chunk size that fits the memory budget."""

import collections
import contextlib
import dataclasses
import functools
import importlib
import math
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import jax
import numpy as np

from sweep_jax.algorithm import Algorithm
from sweep_jax.engine import compiler, segment
from sweep_jax.engine.devices import format_bytes, tree_bytes
from sweep_jax.errors import InputError
from sweep_jax.layout import is_wide
from sweep_jax.store.listing import Run
from sweep_jax.store.status import TARGETED
from sweep_jax.tallies import Tally
from sweep_jax.types import PyTree


class Shape(NamedTuple):
    """The runs in one compiled call, and how many neighbours among them share a seed and so their random draws."""

    size: int
    per_seed: int = 1

    def at_most(self, size: int, runs: int) -> "Shape":
        """A shape of up to `size` runs, whose chunks hold `runs` with the least padding."""
        per_seed = max(count for count in range(1, min(size, self.per_seed) + 1) if self.per_seed % count == 0)
        blocks = math.ceil(runs / per_seed)
        return Shape(per_seed * math.ceil(blocks / math.ceil(blocks / (size // per_seed))), per_seed)


@dataclasses.dataclass
class _Known:
    executables: dict[tuple[Shape, jax.Device], segment.Programs] = dataclasses.field(default_factory=dict)
    facts: segment.Facts | None = None
    compile_seconds: float = 0  # of the slowest shape


@functools.lru_cache(maxsize=8)
def _known(signature: Hashable) -> _Known:
    """Spares the next sweep, as in a search, its tracing and compiling if nothing changed."""
    return _Known()


class Group:
    """Runs that share data and static settings, with their compiled programs."""

    def __init__(self, algorithm: Algorithm, runs: Sequence[Run], goals: compiler.Goals) -> None:
        self.algorithm = algorithm
        self.runs = runs
        self.source = runs[0].source
        self.goals = goals
        self.shape = Shape(1)
        self.chunk_bytes = 0
        self._float64 = algorithm.float64 or jax.enable_x64.value
        self._matmul_precision = jax.default_matmul_precision.value
        self._known = _known(self._signature())
        self._lock = threading.Lock()

    def _signature(self) -> Hashable:
        """All that the programs depend on, beside a chunk's shape and the device."""
        run, (leaves, structure) = self.runs[0], jax.tree.flatten(self.source.data)
        data = structure, tuple((np.shape(leaf), jax.dtypes.result_type(leaf)) for leaf in leaves)
        numerics = self._float64, self._matmul_precision, repr(self.algorithm.cpu_options), self.goals
        is_quick = jax.config.read("jax_disable_most_optimizations")
        return self.algorithm, jax.tree.structure(run.config), tuple(run.versions.items()), data, numerics, is_quick

    @contextlib.contextmanager
    def numerics(self) -> Iterator[None]:
        """The caller's precision settings, which JAX keeps for each thread and a worker would not inherit."""
        with jax.enable_x64(self._float64), jax.default_matmul_precision(self._matmul_precision):
            yield

    @property
    def facts(self) -> segment.Facts:
        if self._known.facts is None:
            with self.numerics():
                self._known.facts = segment.facts(self.algorithm, self.runs[0].config, self.source.data)
        return self._known.facts

    @property
    def compile_seconds(self) -> float:
        return self._known.compile_seconds

    def empty_sums(self, size: int) -> dict[str, Tally]:
        return jax.tree.map(lambda pair: np.zeros((size, *pair.shape), pair.dtype), self.facts.sums)

    def data_bytes(self) -> int:
        return tree_bytes(jax.tree.map(np.asarray, self.source.data))

    def state_shapes(self, size: int, device: jax.Device) -> Any:
        with self.numerics():
            return segment.programs(self.algorithm).start.eval_shape(*self._inputs(size, device))

    def programs(self, shape: Shape, device: jax.Device, pool: Executor | None = None) -> segment.Programs:
        """The executables for chunks of this shape on `device`. With a pool, they are compiled side by side."""

        def compile_one(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
            options = compiler.options_for(device.platform, self.algorithm.cpu_options, self.goals)
            with self.numerics():
                return compiler.compile_with(lowered, *options)

        with self._lock:
            if (shape, device) not in self._known.executables:
                began = time.monotonic()
                compiled = (pool.map if pool else map)(compile_one, self.lower(shape, device))
                if pool:  # the start compiles first, which frees a core for the slow imports of the report
                    pool.submit(importlib.import_module, "sweep_jax.reports.standard")
                self._known.executables[shape, device] = segment.Programs(*compiled)
                self._known.compile_seconds = max(self.compile_seconds, time.monotonic() - began)
            return self._known.executables[shape, device]

    def _inputs(self, size: int, device: jax.Device) -> Any:
        inputs = (segment.stack_configs([self.runs[0].config] * size), self.source.data)
        return _shapes_on(device, inputs)

    def lower(self, shape: Shape, device: jax.Device) -> Iterator[jax.stages.Lowered]:
        """The start, and then a segment."""
        start, advance = segment.programs(self.algorithm)
        with self.numerics():
            inputs = self._inputs(shape.size, device)
            lowered = start.lower(*inputs, per_seed=shape.per_seed)
        yield lowered
        with self.numerics():
            carried = self.state_shapes(shape.size, device), self.empty_sums(shape.size)
            states, sums, t = _shapes_on(device, (*carried, np.int32(0)))
            lowered = advance.lower(*inputs, states, sums, t, t, per_seed=shape.per_seed)
        yield lowered

    def check(self, budget: int, device: jax.Device) -> None:
        """Refuse, without compiling, a run whose state alone is past the budget, or whose target has no score."""
        self._refuse_past(budget, tree_bytes(self.state_shapes(1, device)))
        if (target := self.runs[0].config.target_accuracy) is not None and TARGETED not in self.facts.scores:
            raise InputError(f"--target_accuracy={target:g}: these runs have no {TARGETED}.")

    def fit(
        self,
        budget: int,
        workers: Sequence[jax.Device],
        requested: int | None,
        pool: Executor,
        shaped_for: Sequence[Run],
    ) -> None:
        """Choose the chunks' shape for the runs `shaped_for`, and compile it.

        `budget` is what one device has left beside the data.
        """
        device, count = workers[0], len(shaped_for)
        share = budget // workers.count(device)
        if device.platform == "cpu":  # the same memory holds the libraries, the compiler and a checkpoint's copies
            share //= 2
        wide = is_wide(self.runs[0].config)
        # One run at a time loses nothing in the serial layout, and keeps every worker busy to the end.
        size = min(requested, count) if requested else math.ceil(count / len(workers)) if wide else 1
        size = min(size, max(1, share // max(1, tree_bytes(self.state_shapes(1, device)))))
        whole = Shape(count, runs_per_seed(shaped_for) if wide else 1)
        while True:
            shape = whole.at_most(size, count)
            try:
                needed = max(_working_bytes(program) for program in self.programs(shape, device, pool))
            except compiler.MEMORY_ERRORS as error:  # a GPU's autotuner runs kernels at full size
                size = halved(shape, error).size
                continue
            if needed <= share or shape.size == 1:
                break
            size = max(1, shape.size * share // needed)
        self._refuse_past(budget, needed)
        self.shape, self.chunk_bytes = shape, needed

    def _refuse_past(self, budget: int, needed: int) -> None:
        if needed > budget:
            raise InputError(
                f"One run needs at least {format_bytes(needed)} of memory, but the budget leaves "
                f"{format_bytes(max(budget, 0))} beside the data. Choose a smaller setting, or raise --memory_gib."
            )


def runs_per_seed(runs: Sequence[Run]) -> int:
    """The largest blocks of one seed into which the runs that train in step divide."""
    return math.gcd(*collections.Counter((r.config.seed, r.config.rounds, r.config.eval_every) for r in runs).values())


def halved(shape: Shape, error: BaseException) -> Shape:
    """What to try once `shape` has run out of memory. Any other error is raised again."""
    if not compiler.is_out_of_memory(error):
        raise error
    if shape.size == 1:
        raise InputError("One run does not fit in memory. Choose a smaller setting, or a lower --memory_gib.")
    return shape.at_most(shape.size // 2, shape.size)


def _shapes_on(device: jax.Device, tree: PyTree) -> Any:
    sharding = jax.sharding.make_single_device_sharding(device)
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), jax.dtypes.result_type(leaf), sharding=sharding), tree
    )


def _working_bytes(executable: Any) -> int:
    """Outputs and temporaries. The data is counted apart, and a donated state shares the output's memory."""
    memory = executable.memory_analysis()
    return int(memory.output_size_in_bytes + memory.temp_size_in_bytes)
