"""A chunk on its device, from one evaluation to the next."""

import collections
from collections.abc import Sequence

import jax
import numpy as np

from sweep_jax.engine.chunks import Chunk
from sweep_jax.engine.plan import evaluation_rounds
from sweep_jax.engine.segment import stack_configs
from sweep_jax.store import leaves
from sweep_jax.store.checkpoint import Snapshot
from sweep_jax.store.listing import Run
from sweep_jax.store.status import DIVERGED, OK, STOPPED, TARGETED, UNFINISHED, meets
from sweep_jax.tallies import Tally
from sweep_jax.types import PyTree


class Course:
    """The states and curves of a chunk's runs. Every array has a row for each of its slots.

    Attributes:
        round: The rounds that are done.
        done: The evaluations that are done.
        rounds: The round of each evaluation.
    """

    def __init__(self, chunk: Chunk, device: jax.Device, data: PyTree, saved: Snapshot | None = None) -> None:
        self.chunk, self._device, self._data = chunk, device, data
        size = chunk.shape.size
        start, self._advance = chunk.group.programs(chunk.shape, device)
        self._configs = jax.device_put(stack_configs([run.config for run in chunk.slots]), device)
        self._empty = jax.device_put(chunk.group.empty_sums(size), device)
        self.rounds = evaluation_rounds(chunk.slots[0].config).astype(np.int32)
        self.curves: dict[str, np.ndarray] = collections.defaultdict(lambda: np.full((size, len(self.rounds)), np.nan))
        self.vectors: dict[str, np.ndarray] = {}
        self._last_sums: dict[str, np.ndarray] = {}
        self._open = self._empty
        if saved is None:
            self.done, self.round, self._healthy = 0, 0, np.ones(size, bool)
            self._states = start(self._configs, data)
            return
        self.done, self._healthy = saved.segments, saved.healthy
        self.round = saved.round or int(self.rounds[self.done - 1])
        self._states = leaves.on_device(saved.states, chunk.group.state_shapes(size, device), device)
        for name, curve in saved.curves.items():
            self.curves[name][:, : self.done] = curve
        sums = {name: Tally(pair, self._empty[name].kind) for name, pair in saved.sums.items()}
        self._open = self._empty | jax.device_put(sums, device)

    def advance(self) -> None:
        """Train up to the next evaluation, and make it."""
        done, end = self.done, self.rounds[self.done]
        self._states, *measured = self._advance(
            self._configs, self._data, self._states, self._open, np.int32(self.round), end
        )
        metrics, finite = jax.device_get(measured)
        self._healthy = self._healthy & finite
        for name, values in metrics.items():
            if isinstance(values, Tally):
                if name in self._empty:
                    self._last_sums[name] = np.asarray(values.pair)
                before = self.curves[name][:, done - 1] if done else None
                values = Tally(values.pair.astype(float), values.kind).point(before)
            if values.ndim > 1:
                self.vectors[name] = values
            else:
                self.curves[name][:, done] = np.where(self._healthy, values, np.nan)
        self.done, self.round, self._open = done + 1, int(end), self._empty

    def status(self, run: Run) -> str:
        row, target = self.chunk.rows[run.id], run.config.target_accuracy
        if not self._healthy[row]:
            return DIVERGED
        if self.done == len(self.rounds):
            return OK
        return (
            STOPPED if target is not None and meets(self.curves[TARGETED][row, self.done - 1], target) else UNFINISHED
        )

    def snapshot(self, runs: Sequence[Run], before_evaluation: bool = False) -> Snapshot:
        """Copies of these runs' rows on the host.

        A longer run may not be evaluated at this round. `before_evaluation` therefore leaves the last point out, and
        holds the sums of its rounds instead.
        """
        rows, done = [self.chunk.rows[run.id] for run in runs], self.done - before_evaluation
        states = leaves.on_host(self._states, rows)
        curves = {name: curve[rows, :done] for name, curve in self.curves.items()}
        sums = {name: pair[rows] for name, pair in self._last_sums.items() if before_evaluation}
        return Snapshot(done, states, curves, self._healthy[rows], self.round, sums)

    def moved_to(self, chunk: Chunk) -> "Course":
        """Go on with just the runs of a smaller chunk."""
        saved, self._states = self.snapshot(chunk.slots), None
        return Course(chunk, self._device, self._data, saved)
