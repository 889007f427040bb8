"""Where training finds each run's last state, and leaves its records, checkpoints and model."""

import operator
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence

import jax

from sweep_jax.engine.chunks import Chunk
from sweep_jax.engine.course import Course
from sweep_jax.engine.records import record_of
from sweep_jax.store import checkpoint, kept
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.listing import Run
from sweep_jax.store.status import DIVERGED, UNFINISHED
from sweep_jax.types import Json

Watcher = Callable[[Run, Mapping[str, Json]], None]  # gets a run's record so far, now and then and when it ends


class Ledger:
    """Without a folder, it holds the records of ended runs and nothing else.

    Args:
        folder: The sweep's.
        watchers: They are called by one thread at a time.
        places: The checkpoint of each run in flight.
        earlier: For a run without one, the kept state of another that it can go on from.
        room: The bytes that this host may still keep of ended runs' states.
    """

    def __init__(
        self,
        folder: ResultFolder | None,
        watchers: Sequence[Watcher],
        places: Mapping[str, checkpoint.Place] = {},
        earlier: Mapping[str, kept.Kept] = {},
        room: int = 0,
    ) -> None:
        self.records: dict[str, dict[str, Json]] = {}
        self._folder, self._watchers, self._earlier, self._room = folder, watchers, earlier, room
        self._places = dict(places)
        self._lock = threading.Lock()

    def round_of(self, run: Run) -> int:
        """The rounds that the run need not train again."""
        return self.origin_of(run)[1]

    def origin_of(self, run: Run) -> tuple[bool, int]:
        """Equal for runs that can be restored together: whether it has a checkpoint, and its round."""
        if place := self._places.get(run.id):
            return True, place.segments * run.config.eval_every
        return False, self._earlier[run.id].round if run.id in self._earlier else 0

    def restore(self, chunk: Chunk, device: jax.Device) -> checkpoint.Snapshot | None:
        has_checkpoint, done = self.origin_of(chunk.slots[0])
        if not done:
            return None
        like = chunk.group.state_shapes(chunk.shape.size, device)
        if has_checkpoint:
            places = [self._places[run.id] for run in chunk.slots]
            return checkpoint.restore(chunk.group.algorithm.name, chunk.slots, places, like)
        return kept.restore([self._earlier[run.id].path for run in chunk.slots], like)

    def show(self, course: Course, runs: Sequence[Run]) -> None:
        """Pass on the curves so far of runs that are still training."""
        for run in runs if self._folder or self._watchers else ():
            record = _record(course, run, UNFINISHED)
            if self._folder:
                self._folder.save_unfinished(run.id, record)
            self.tell(run, record)

    def tell(self, run: Run, record: Mapping[str, Json]) -> None:
        with self._lock:
            for watcher in self._watchers:
                watcher(run, record)

    def save(self, course: Course, runs: Sequence[Run]) -> None:
        if self._folder:
            self._move(runs, checkpoint.save(self._folder.in_flight, [run.id for run in runs], course.snapshot(runs)))

    def finish(self, course: Course, runs: Sequence[Run]) -> None:
        if not runs:
            return
        group = course.chunk.group
        algorithm, may_keep = group.algorithm, self._room > 0 and not group.facts.reads_rounds
        ends = course.snapshot(runs, before_evaluation=True) if self._folder and (algorithm.model or may_keep) else None
        for at, run in enumerate(runs):
            record, model = _record(course, run, course.status(run)), None
            if course.vectors and record["status"] != DIVERGED:
                row = course.chunk.rows[run.id]
                labels = {name: list(texts) for name, texts in algorithm.labels(run.config, run.source.data).items()}
                record["vectors"] = labels | {name: values[row].tolist() for name, values in course.vectors.items()}
            if earlier := self._earlier.get(run.id):
                record["extends"] = earlier.path.stem
            if self._folder and ends and record["status"] != DIVERGED:
                end = ends.map(operator.itemgetter(at))
                model = algorithm.model and algorithm.model(end.states)
                if may_keep and self._takes_room(kept.size_of(end) - (earlier.size if earlier else 0)):
                    kept.save(self._folder.kept_path(run.id), end)
            if self._folder:
                self._folder.save_run(run.id, record, model)
            self.records[run.id] = record
            self.tell(run, record)
        self._move(runs, {})

    def _takes_room(self, size: int) -> bool:
        with self._lock:
            self._room -= size * (fits := size < self._room)
            return fits

    def _move(self, runs: Sequence[Run], places: Mapping[str, checkpoint.Place]) -> None:
        """Give the runs new checkpoints or none, and delete those that no run is left in."""
        with self._lock:
            left = {self._places.pop(run.id).folder for run in runs if run.id in self._places}
            self._places |= places
            for folder in left and left - {place.folder for place in self._places.values()}:
                shutil.rmtree(folder, ignore_errors=True)


def _record(course: Course, run: Run, status: str) -> dict[str, Json]:
    curves = {name: curve[course.chunk.rows[run.id]] for name, curve in course.curves.items()}
    return record_of(course.chunk.group.algorithm, run, curves, status, course.done)
