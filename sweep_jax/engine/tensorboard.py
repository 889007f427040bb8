"""The curves as TensorBoard's event files, with a folder for each run and the round as the step."""

import contextlib
import math
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from sweep_jax.errors import import_extra
from sweep_jax.store.listing import Run
from sweep_jax.types import Json

_LONGEST_LABEL = 150


class TensorBoard:
    """A `Watcher`. No file stays open, since a sweep may have thousands of runs in flight."""

    def __init__(self, root: Path, runs: Sequence[Run]) -> None:
        self._events = import_extra("tensorboard.compat.proto.event_pb2", "tensorboard")
        self._writer = import_extra("tensorboard.summary.writer.record_writer", "tensorboard").RecordWriter
        self._root, first = root, _used(runs[0])
        seen = ((name, first.setdefault(name, value) != value) for run in runs for name, value in _used(run).items())
        self._varied = {name for name, differs in seen if differs}
        self._folders = {path.name.rpartition("-")[2]: path for path in root.glob("*/")}
        self._written: dict[str, tuple[Path, int]] = {}

    def __call__(self, run: Run, record: Mapping[str, Json]) -> None:
        event, now, events = self._events.Event, time.time(), []
        if run.id not in self._written:
            self._written[run.id] = self._new_file(run), 0
            restart = self._events.SessionLog(status=self._events.SessionLog.START)  # viewers drop the older points
            events = [event(wall_time=now, file_version="brain.Event:2"), event(wall_time=now, session_log=restart)]
        path, done = self._written[run.id]
        curves = {name: values for name, values in record["metrics"].items() if isinstance(values, list)}
        for at, step in list(enumerate(record["round"]))[done:]:
            points = [
                {"tag": name, "simple_value": each[at]} for name, each in curves.items() if math.isfinite(each[at])
            ]
            events += [event(wall_time=now, step=step, summary={"value": points})] * bool(points)
        with contextlib.closing(self._writer(path.open("ab"))) as writer:
            for each in events:
                writer.write(each.SerializeToString())
        self._written[run.id] = path, max(done, len(record["round"]))

    def _new_file(self, run: Run) -> Path:
        """An earlier sweep's file may end in a torn event, so the run's curves are written anew."""
        label = ",".join(f"{name}={value}" for name, value in _used(run).items() if name in self._varied)
        name = re.sub(r"[^\w=,.+-]", "_", label, flags=re.ASCII)[:_LONGEST_LABEL] or "run"
        folder = self._folders.get(run.id, self._root / f"{name}-{run.id}")
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.unlink()
        return folder / f"events.out.tfevents.{time.time_ns()}"


def _used(run: Run) -> dict[str, Json]:
    row = run.row()
    return {name: value for name, value in row["settings"].items() if name not in row["ignored"]}
