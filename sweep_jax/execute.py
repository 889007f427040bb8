"""Train chunks of runs: one thread for each worker, each taking the next chunk from a queue."""

import collections
import dataclasses
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np

from sweep_jax import checkpoint
from sweep_jax.chunks import Group
from sweep_jax.errors import InputError
from sweep_jax.folder import ResultFolder
from sweep_jax.plan import Run, evaluation_rounds
from sweep_jax.segment import stack_configs


@dataclasses.dataclass
class Chunk:
    """Runs of one group that are evaluated at the same rounds and have come equally far."""

    group: Group
    runs: Sequence[Run]
    size: int  # of the compiled program; the last run is repeated to fill it
    rounds_done: int = 0

    def split(self, size: int) -> list["Chunk"]:
        return [Chunk(self.group, self.runs[at : at + size], size) for at in range(0, len(self.runs), size)]


class Training:
    """The mutable side of a sweep: the queue, the data on each device, and the records of finished runs."""

    def __init__(
        self,
        groups: Sequence[Group],
        folder: ResultFolder | None,
        places: Mapping[str, checkpoint.Place],
        checkpoint_seconds: float,
    ) -> None:
        self.records: dict[str, dict[str, Any]] = {}
        self._folder = folder
        self._places = dict(places)
        self._checkpoint_seconds = checkpoint_seconds
        self._chunks = [chunk for group in groups for chunk in self._cut(group, group.runs, group.chunk_size)]
        self._queue = collections.deque(self._chunks)
        self._data: dict[Any, Any] = {}
        self._lock = threading.Lock()
        self._stop = threading.Event()

    def rounds_done(self) -> int:
        """Summed over the runs."""
        return sum(chunk.rounds_done * len(chunk.runs) for chunk in self._chunks)

    def run(self, workers: Sequence[Any], on_tick: Callable[[], None]) -> None:
        """Train every chunk. On an interrupt or an error, each worker saves its chunk at the next evaluation."""
        with ThreadPoolExecutor(len(workers)) as pool:
            try:
                waiting = {pool.submit(self._work, device) for device in workers}
                while waiting:
                    finished, waiting = wait(waiting, timeout=0.5, return_when=FIRST_EXCEPTION)
                    for worker in finished:
                        worker.result()
                    on_tick()
            finally:
                self._stop.set()

    def _cut(self, group: Group, runs: Sequence[Run], size: int) -> list[Chunk]:
        in_step = collections.defaultdict(list)
        for run in runs:
            segments = self._places[run.id].segments if run.id in self._places else 0
            in_step[run.config.rounds, run.config.eval_every, segments].append(run)
        return [chunk for peers in in_step.values() for chunk in Chunk(group, peers, size).split(size)]

    def _work(self, device: Any) -> None:
        while not self._stop.is_set():
            with self._lock:
                if not self._queue:
                    return
                chunk = self._queue.popleft()
            try:
                with chunk.group.numerics():
                    self._train(chunk, device)
            except (jax.errors.JaxRuntimeError, MemoryError) as error:
                if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                self._halve(chunk)

    def _halve(self, chunk: Chunk) -> None:
        if chunk.size == 1:
            raise InputError("One run does not fit in memory. Choose a smaller setting, or a lower --memory_gib.")
        with self._lock:
            halves = self._cut(chunk.group, [run for run in chunk.runs if run.id not in self.records], chunk.size // 2)
            chunk.rounds_done = 0
            self._chunks.extend(halves)
            self._queue.extendleft(halves)

    def _data_on(self, device: Any, group: Group) -> Any:
        with self._lock:
            if (group.source, device) not in self._data:
                self._data[group.source, device] = jax.device_put(group.source.data, device)
            return self._data[group.source, device]

    def _train(self, chunk: Chunk, device: Any) -> None:
        count = len(chunk.runs)
        padded = [*chunk.runs, *[chunk.runs[-1]] * (chunk.size - count)]
        start, advance = chunk.group.programs(chunk.size, device)
        configs = jax.device_put(stack_configs([run.config for run in padded]), device)
        data = self._data_on(device, chunk.group)
        edges = np.append(0, evaluation_rounds(padded[0].config)).astype(np.int32)
        curves: dict[str, np.ndarray] = collections.defaultdict(lambda: np.full((chunk.size, len(edges) - 1), np.nan))

        if padded[0].id in self._places:
            structure = jax.tree.structure(chunk.group.state_shapes(chunk.size, device))
            done, leaves, earlier, healthy = checkpoint.restore([self._places[run.id] for run in padded])
            states = jax.device_put(jax.tree.unflatten(structure, leaves), device, may_alias=False)
            for name, curve in earlier.items():
                curves[name][:, :done] = curve
        else:
            done, states, healthy = 0, start(configs, data), np.ones(chunk.size, bool)

        saved_at = time.monotonic()
        while done < len(edges) - 1 and healthy.any():
            states, *measured = advance(configs, data, states, edges[done], edges[done + 1])
            metrics, finite = jax.device_get(measured)
            healthy = healthy & finite
            for name, values in metrics.items():
                curves[name][:, done] = np.where(healthy, values, np.nan)
            done += 1
            chunk.rounds_done = int(edges[done])
            stopping = self._stop.is_set()
            if done < len(edges) - 1 and (stopping or time.monotonic() - saved_at >= self._checkpoint_seconds):
                self._save(chunk, done, states, curves, healthy)
                saved_at = time.monotonic()
                if stopping:
                    return

        self._finish(chunk, states, curves, healthy)
        chunk.rounds_done = int(edges[-1])

    def _save(self, chunk: Chunk, done: int, states: Any, curves: Mapping[str, np.ndarray], healthy: Any) -> None:
        if self._folder:
            count = len(chunk.runs)
            leaves = [np.array(leaf)[:count] for leaf in jax.tree.leaves(states)]  # a view would block the donation
            so_far = {name: curve[:count, :done] for name, curve in curves.items()}
            snapshot = checkpoint.Snapshot(done, leaves, so_far, healthy[:count])
            places = checkpoint.save(self._folder.in_flight, [run.id for run in chunk.runs], snapshot)
            self._places.update(places)

    def _finish(self, chunk: Chunk, states: Any, curves: Mapping[str, np.ndarray], healthy: np.ndarray) -> None:
        algorithm = chunk.group.algorithm
        states = jax.device_get(states) if self._folder and algorithm.model else None
        for row, run in enumerate(chunk.runs):
            measured: Mapping[str, Any] = {name: curve[row] for name, curve in curves.items()}
            if algorithm.finish:
                measured = algorithm.finish(run.config, run.source.data, dict(measured))
            record = {
                "status": "ok" if healthy[row] else "diverged",
                "round": evaluation_rounds(run.config).tolist(),
                "metrics": {name: np.asarray(values).tolist() for name, values in measured.items()},
            }
            if self._folder:
                model = None
                if algorithm.model and healthy[row]:
                    model = algorithm.model(jax.tree.map(lambda leaf, row=row: leaf[row], states))
                self._folder.save_run(run.id, record, model)
            self.records[run.id] = record
        if self._folder:
            checkpoint.discard(self._folder.in_flight, [run.id for run in chunk.runs])
