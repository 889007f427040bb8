"""Train chunks of runs: one thread for each worker, each taking the next chunk from a queue."""

import collections
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import jax

from sweep_jax.engine import compiler
from sweep_jax.engine.chunks import Chunk, chunks_of
from sweep_jax.engine.course import Course
from sweep_jax.engine.groups import Group, Shape, halved
from sweep_jax.engine.ledger import Ledger
from sweep_jax.engine.plan import pause_round
from sweep_jax.store.listing import Run
from sweep_jax.store.status import UNFINISHED
from sweep_jax.types import PyTree

_NEWS_SECONDS, _NEWS_SHARE = (
    2.0,
    0.01,
)  # the least time between two showings of a chunk, and the most time spent on them


class Training:
    """The mutable side of a sweep: the queue, the data on each device, and how far each run has come."""

    def __init__(self, groups: Sequence[Group], ledger: Ledger, checkpoint_seconds: float, until: float) -> None:
        self._ledger, self._checkpoint_seconds, self._until = ledger, checkpoint_seconds, until
        self._queue = collections.deque(chunk for each in groups for chunk in self._cut(each, each.runs, each.shape))
        self._goals = {run.id: pause_round(run.config, until) for group in groups for run in group.runs}
        self._left = {
            run.id: max(0, self._goals[run.id] - ledger.round_of(run)) for group in groups for run in group.runs
        }
        self._total = sum(self._left.values())
        self._data: dict[object, PyTree] = {}
        self._lock = threading.Lock()
        self._stop = threading.Event()

    def progress(self) -> tuple[int, int]:
        """The rounds that are done or no longer needed, and all that were to do, summed over the runs."""
        return self._total - sum(self._left.values()), self._total

    def stop(self) -> None:
        """Make each worker save its chunk at the next evaluation, and end."""
        self._stop.set()

    def run(self, workers: Sequence[jax.Device], on_tick: Callable[[], None]) -> None:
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

    def _cut(self, group: Group, runs: Sequence[Run], shape: Shape) -> list[Chunk]:
        in_step = collections.defaultdict(list)
        for run in runs:
            in_step[run.config.rounds, run.config.eval_every, self._ledger.origin_of(run)].append(run)
        return [chunk for peers in in_step.values() for chunk in chunks_of(group, peers, shape)]

    def _work(self, device: jax.Device) -> None:
        while not self._stop.is_set():
            with self._lock:
                if not self._queue:
                    return
                chunk = self._queue.popleft()
            try:
                with chunk.group.numerics():
                    self._train(chunk, device)
            except compiler.MEMORY_ERRORS as error:
                runs = [run for run in chunk.runs if run.id not in self._ledger.records]
                with self._lock:
                    self._queue.extendleft(self._cut(chunk.group, runs, halved(chunk.shape, error)))

    def _data_on(self, device: jax.Device, group: Group) -> PyTree:
        with self._lock:
            if (group.source, device) not in self._data:
                self._data[group.source, device] = jax.device_put(group.source.data, device)
            return self._data[group.source, device]

    def _train(self, chunk: Chunk, device: jax.Device) -> None:
        ledger, live, goal = self._ledger, chunk.runs, self._goals[chunk.runs[0].id]
        course = Course(chunk, device, self._data_on(device, chunk.group), ledger.restore(chunk, device))
        saved_at = time.monotonic()
        shown_by = saved_at + _NEWS_SECONDS
        while live:
            began, first = time.monotonic(), course.round
            course.advance()
            pace = (time.monotonic() - began) / max(1, course.round - first)
            ended = [run for run in live if course.status(run) != UNFINISHED]
            ledger.finish(course, ended)
            live = [run for run in live if run.id not in ledger.records]
            self._left.update({run.id: 0 for run in ended} | {run.id: max(0, goal - course.round) for run in live})

            pauses, now = self._stop.is_set() or course.round >= goal, time.monotonic()
            is_due = pauses or now - saved_at >= self._checkpoint_seconds
            if live and (is_due or now >= shown_by):
                ledger.show(course, live)
                shown_by = now + max(_NEWS_SECONDS, (time.monotonic() - now) / _NEWS_SHARE)
            if live and is_due:
                ledger.save(course, live)
                saved_at = time.monotonic()
            if pauses:
                return
            if ended and live and (shape := _narrower(course.chunk, len(live), pace * (goal - course.round))):
                course = course.moved_to(chunks_of(chunk.group, live, shape)[0])


def _narrower(chunk: Chunk, live: int, seconds_left: float) -> Shape | None:
    """A half, a quarter and so on of the chunk, if its `live` runs fit and that saves more time than it compiles.

    The shape changes the rounding, so a repeatable sweep must not choose it by the clock.
    """
    size, group = chunk.shape.size, chunk.group
    while size > 1 and math.ceil(size / 2) >= live:
        size = math.ceil(size / 2)
    saved = seconds_left * (1 - size / chunk.shape.size)
    return Shape(size) if saved > group.compile_seconds and not group.goals.repeatable else None
