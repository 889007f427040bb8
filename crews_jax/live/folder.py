"""A live run's result folder. Until the run has finished, all that it needs to go on is in `live/`."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from crews_jax.config import CrewsConfig
from crews_jax.data.trace import RestoringTrace, Trace, read_trace
from crews_jax.data.views import Views
from crews_jax.inference.evaluation import accuracies
from crews_jax.inference.trained import TRACE
from crews_jax.live.gathering import blank_trace, trace_table
from crews_jax.live.held_out import HeldOut
from crews_jax.network import latency
from crews_jax.state import State, init
from crews_jax.training import CREWS, model
from sweep_jax import InputError, identity
from sweep_jax.engine import segment
from sweep_jax.engine.compiler import jit_networks
from sweep_jax.engine.plan import evaluation_rounds, plan_runs
from sweep_jax.engine.records import record_of
from sweep_jax.engine.runner import write_report
from sweep_jax.store import files, leaves, migrations
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.listing import Run
from sweep_jax.store.status import OK
from sweep_jax.tallies import Tally, tallies
from sweep_jax.types import PyTree

MAX_TRACE_ROWS = 2_000_000
MAX_EVALUATIONS = 10_000
_LEAF = "leaf"


def _starting(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def require_free(path: Path) -> None:
    """Refuse a folder that is neither new nor that of an unfinished live run."""
    (results := ResultFolder(path)).check(CREWS.name, [])
    if not (results.path / "live").is_dir() and (results.path / "runs").exists():
        raise InputError(f"--out={path} holds finished runs, and nothing in it will be overwritten.")


class Progress(NamedTuple):
    rounds: int
    state: State
    trace: RestoringTrace  # with a row for every round, of which the first `rounds` count
    sums: dict[str, Tally]  # of the metrics since the last evaluation


class LiveFolder:
    """Planning `run` checks it as a sweep would. Its trace is not known yet, so its id serves only to go on."""

    def __init__(self, path: Path, config: CrewsConfig, data: Views, flags: Sequence[str]) -> None:
        self._results, self._data, self._flags = ResultFolder(path), data, flags
        self.path = self._results.path
        self._live, self._checkpoint = self.path / "live", self.path / "live" / "checkpoint.npz"
        self._typed = dataclasses.replace(config, condition="trace", trace=str(self.path / TRACE))
        self.run = self._planned(Trace(*np.zeros((2, 1, data.receivers), np.float32)))
        self.config = config = cast(CrewsConfig, self.run.config)
        if config.rounds * data.receivers > MAX_TRACE_ROWS:
            raise InputError(f"--rounds={config.rounds}: the limit is {MAX_TRACE_ROWS // data.receivers:,} here.")
        if config.rounds > MAX_EVALUATIONS * config.eval_every:
            raise InputError(f"--eval_every={config.eval_every} gives over {MAX_EVALUATIONS:,} evaluations.")
        require_free(path)

    def _planned(self, trace: Trace | RestoringTrace) -> Run:
        algorithm = dataclasses.replace(CREWS, load=lambda config: dataclasses.replace(self._data, trace=trace))
        return plan_runs(algorithm, [self._typed], flags=self._flags)[0]

    @contextlib.contextmanager
    def opened(self) -> Iterator[Progress]:
        """Be the folder's one server, and get its checkpoint or the start."""
        self._results.begin(CREWS.name)
        self._live.mkdir(exist_ok=True)
        with files.locked(self._live, f"--out={self.path} is being written by another crews-server."):
            config, data = self.config, self.run.source.data
            start = jit_networks(lambda config: init(config, data, segment.start_key(config)))
            state = start(identity.as_arrays(config))
            progress = Progress(0, jax.device_get(state), blank_trace(config.rounds, data.receivers), {})
            yield self._resumed(progress) if self._checkpoint.exists() else progress

    def write_checkpoint(self, progress: Progress) -> None:
        if progress.rounds:
            rows = [column[: progress.rounds] for column in progress.trace]
            self._write(self._checkpoint, (progress.state, rows), progress.sums)

    def write_evaluation(self, rounds: int, weights: PyTree, sums: Mapping[str, Tally]) -> None:
        self._write(self._live / f"round_{rounds}.npz", weights, sums)

    def _resumed(self, start: Progress) -> Progress:
        (state, rows), sums = self._read(self._checkpoint, (start.state, list(start.trace)))
        for column, earlier in zip(start.trace, rows, strict=True):
            column[: len(earlier)] = earlier
        for rounds in evaluation_rounds(self.run.config):
            if rounds <= len(rows[0]):
                self._read(self._live / f"round_{rounds}.npz", model(state))  # damage shows now, not at the end
        return Progress(len(rows[0]), state, start.trace, sums)

    def _write(self, path: Path, tree: PyTree, sums: Mapping[str, Tally]) -> None:
        named: dict[str, Any] = {f"sum_{name}": each.pair for name, each in sums.items()}
        named |= {f"kind_{name}": each.kind for name, each in sums.items()}
        named |= {f"{_LEAF}{name}": leaf for name, leaf in leaves.by_path(tree).items()}
        files.write_arrays(path, {"run": self.run.id, **named})

    def _read(self, path: Path, like: PyTree) -> tuple[PyTree, dict[str, Tally]]:
        try:
            arrays, version = files.read_arrays(path)
        except files.DamagedError as error:
            raise InputError(f"{error.fault}. Name a new --out to train from the start.") from None
        if str(arrays.get("run")) not in (self.run.id, migrations.run_id(CREWS.name, self.run)):
            raise InputError(f"--out={self.path} holds an unfinished run with other settings or data. Name a new one.")
        by_path = _starting(arrays, _LEAF)
        if version == 1:
            by_path = migrations.by_path(CREWS.name, _starting(arrays, "arr_"), like)
        kinds: dict[str, Any] = {name: str(kind) for name, kind in _starting(arrays, "kind_").items()}
        sums = {name: Tally(pair, kinds.get(name, "Mean")) for name, pair in _starting(arrays, "sum_").items()}
        return leaves.tree_like(like, by_path, path), sums

    def finish(self, progress: Progress, warnings: Sequence[str], held_out: HeldOut | None = None) -> Run:
        """Write trace.csv, and the run as `crews-sweep --condition=trace` would with that trace, under the same id."""
        files.write_csv(self.path / TRACE, trace_table(progress.trace))
        run = self._planned(read_trace(self.path / TRACE, self._data.receivers))
        config, data = identity.as_arrays(self.config), jax.device_put(run.source.data)
        times = latency.Times(*data.trace[:2])
        spent = jax.device_get(jax.vmap(lambda row: tallies(latency.time_spent(row, config.window)))(times))
        ends = evaluation_rounds(run.config)
        points: list[dict[str, Any]] = []
        score = jit_networks(accuracies)
        for start, end in zip([0, *ends], ends, strict=False):
            weights, sums = self._read(self._live / f"round_{end}.npz", model(progress.state))
            sums |= {name: Tally(each.pair[start:end].sum(axis=0), each.kind) for name, each in spent.items()}
            means = {name: each.point(points[-1][name] if points else None) for name, each in sums.items()}
            points.append(
                means
                | score(config, held_out(data, weights) if held_out else data, weights, segment.evaluation_key(config))
            )
        record = record_of(CREWS, run, {name: np.array([at[name] for at in points]) for name in points[0]}, OK)
        record["warnings"] = [*record.get("warnings", ()), *warnings, *(held_out.warnings if held_out else ())]
        with self._results.claim(CREWS.name, [run], self._flags):
            self._results.save_run(run.id, record, model(progress.state))
            write_report(CREWS, self._results)
        shutil.rmtree(self._live, ignore_errors=True)
        return run
