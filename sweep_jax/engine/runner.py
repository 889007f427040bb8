"""A sweep from end to end: plan, compile, train and collect."""

import contextlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from sweep_jax import identity
from sweep_jax.algorithm import Algorithm
from sweep_jax.engine import compiler, devices, extension, hosts
from sweep_jax.engine.execute import Training
from sweep_jax.engine.groups import Group
from sweep_jax.engine.ledger import Ledger, Watcher
from sweep_jax.engine.plan import compile_groups, distinct, pause_round, plan_runs, warnings_of
from sweep_jax.engine.same_data import check_files_unchanged
from sweep_jax.engine.tensorboard import TensorBoard
from sweep_jax.errors import InputError, warn
from sweep_jax.reports.tables import write_tables
from sweep_jax.settings import RunConfig
from sweep_jax.store import checkpoint, damage, joining, results
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.listing import Run
from sweep_jax.types import PyTree

if TYPE_CHECKING:
    import xarray as xr

Progress = Callable[[str, int, int], None]

CHECKPOINT_SECONDS = 120.0
KEEP_GIB = 1.0
_REFRESH_SECONDS = 60.0


class Compiled(NamedTuple):
    groups: list[Group]
    workers: list[jax.Device]
    data_bytes: int
    budget: int


class Limits(NamedTuple):
    chunk_size: int | None
    budget: int  # bytes
    repeatable: bool
    pauses: bool = False  # it is one of many sweeps that take the same runs further


def no_progress(phase: str, done: int, total: int) -> None:
    """The default: a library call prints nothing."""


def sweep(
    algorithm: Algorithm,
    configs: Sequence[RunConfig],
    *,
    data: PyTree = None,
    out: str | Path | None = None,
    chunk_size: int | None = None,
    memory_gib: float | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    progress: Progress = no_progress,
    flags: Sequence[str] | None = None,
    repeatable: bool = False,
    keep_gib: float = KEEP_GIB,
    tensorboard: bool = False,
    until: float | None = None,
    watchers: Sequence[Watcher] = (),
) -> "xr.Dataset":
    """Train one run for each config, and return their curves over the dimensions `run` and `round`.

    Args:
        algorithm: What to train.
        configs: The runs, such as from `grid`.
        data: Data to use in place of what `algorithm.load` would read.
        out: A result folder. Runs that it already holds are kept. Unfinished ones go on from their checkpoints, and
            longer ones from where the same run ended with fewer rounds.
        chunk_size: The most runs in one compiled call. It changes results by rounding only.
        memory_gib: Memory for data and chunks, on the host for a CPU and on each device otherwise.
        checkpoint_seconds: The least time between two checkpoints of a chunk.
        progress: Called with the phase ("compiling" or "training"), the work done and the total.
        flags: The command line, for the manifest.
        repeatable: Make a repeated or resumed sweep equal to the last bit on a GPU, at some cost in speed.
        keep_gib: The room in `out` for the last states of runs, from which longer ones go on.
        tensorboard: Write the curves under `out`/tensorboard while they grow.
        until: Pause each run at its first evaluation past this share of its rounds, as a search that prunes does.
            It needs `out`, whose tables and report are then left as they are.
        watchers: Each is called with a run and its record so far, every few seconds and when the run ends.

    Returns:
        A row for each config, with every setting, `run_id` and `status` as coordinates. The status is "ok", "diverged",
        "stopped" at the target, or under `until` "unfinished" or "pruned".
        Its coordinate `warnings` holds what was raised as a `ResultWarning`, a line for each.

    Raises:
        InputError: A setting, file or folder cannot be used. Nothing has been trained or overwritten.

    Examples:
        >>> from fl_jax import FL, FLConfig
        >>> from sweep_jax import grid, sweep
        >>> results = sweep(FL, grid(FLConfig(clients=4, rounds=2), snr_db=[0, 20], seed=range(2)))
        >>> dict(results["test_accuracy"].sizes)
        {'run': 4, 'round': 1}
    """
    check_chunk_size(chunk_size)
    if not checkpoint_seconds >= 0:
        raise InputError(f"--checkpoint_seconds={checkpoint_seconds}: must be at least 0.")
    if not 0 <= keep_gib < 1e9:
        raise InputError(f"--keep_gib={keep_gib}: must be a finite number of at least 0.")
    if until is not None and not 0 < until <= 1:
        raise InputError(f"until={until}: must be above 0 and at most 1.")
    if out is None and jax.process_count() > 1:
        raise InputError("--out is needed on several hosts: name a folder that all of them can write.")
    if out is None and (tensorboard or until):
        raise InputError(f"{'tensorboard' if tensorboard else 'until'} needs a result folder, as out.")
    runs = plan_runs(algorithm, configs, data, flags)
    if hosts.is_first():
        warn(*warnings_of(runs))
    limits = Limits(chunk_size, memory_budget(memory_gib), repeatable, until is not None)
    if out is None:
        compiled = compile_runs(algorithm, distinct(runs), distinct(runs), limits, progress)
        ledger = Ledger(None, watchers)
        _train(Training(compiled.groups, ledger, checkpoint_seconds, 1), compiled.workers, None, progress)
        return _collected(algorithm, runs, ledger.records)

    folder = ResultFolder(out)
    runs = in_folder(algorithm, runs, folder, is_loaded=data is None)
    unique = distinct(runs)
    watchers = [*watchers, *([TensorBoard(folder.path / "tensorboard", unique)] if tensorboard else [])]
    _check_groups(_groups(algorithm, unfinished(runs, folder), unique, limits), limits.budget)
    relatives = joining.of_other_lengths(unique, folder.joinable_manifest(algorithm.name))
    claim = folder.claim(algorithm.name, runs, flags or (), extension.longer_runs(unique, relatives, folder))
    with claim if hosts.is_first() else contextlib.nullcontext():
        if hosts.is_first():
            damage.set_aside_all(folder, [run.id for run in unique])
        hosts.barrier("claimed")
        pending, places = unfinished(runs, folder, until or 1), checkpoint.find(folder.in_flight)
        room = (int(keep_gib * devices.GIB) - folder.kept_bytes()) // jax.process_count()
        hosts.barrier("planned")
        try:
            with hosts.stopping_together(f"{folder.path.name}-{len(folder.manifest()['invocations'])}") as must_stop:
                compiled = compile_runs(algorithm, hosts.share(pending), unique, limits, progress)
                earlier = extension.earlier_ends(compiled.groups, relatives, folder, places)
                ledger = Ledger(folder, watchers, places, earlier, room)
                to_train = {run.id for run in pending}
                for run in unique if watchers and hosts.is_first() else ():
                    if run.id not in to_train and (record := folder.record_so_far(run.id)):
                        ledger.tell(run, record)
                training = Training(compiled.groups, ledger, checkpoint_seconds, until or 1)
                _train(training, compiled.workers, folder, progress, must_stop)
        except KeyboardInterrupt:
            if hosts.is_first():
                write_tables(folder)
            raise
        if hosts.is_first():
            checkpoint.discard_unneeded(folder.in_flight, folder.has_ended)
            extension.drop_outgrown(folder, relatives)
            if until is None:
                write_report(algorithm, folder)
    return _collected(algorithm, runs, {run.id: folder.record_so_far(run.id) or {} for run in unique})


def _collected(algorithm: Algorithm, runs: Sequence[Run], records: dict[str, dict[str, Any]]) -> "xr.Dataset":
    if hosts.is_first():
        warn(*(text for record in records.values() for text in record.get("warnings", ())))
    found = results.assemble(algorithm.name, [run.row() for run in runs], records, {})
    return found.assign_attrs(data_settings=" ".join(identity.data_settings(runs[0].config)))


def in_folder(algorithm: Algorithm, runs: Sequence[Run], folder: ResultFolder, is_loaded: bool = True) -> list[Run]:
    """The runs as the folder knows them, if they can join it. `is_loaded`: their data came from `algorithm.load`."""
    runs = joining.as_stored(runs, folder, algorithm.name)
    manifest = folder.check(algorithm.name, runs)
    if is_loaded:
        check_files_unchanged(algorithm, manifest, runs, folder.path)
    return runs


def check_chunk_size(chunk_size: int | None) -> None:
    if chunk_size is not None and chunk_size < 1:
        raise InputError(f"--chunk_size={chunk_size}: must be at least 1.")


def memory_budget(memory_gib: float | None) -> int:
    if memory_gib is None:
        return devices.default_budget()
    if not 0 < memory_gib < 1e6:
        raise InputError(f"--memory_gib={memory_gib}: must be above 0 and below 1,000,000.")
    return int(memory_gib * devices.GIB)


def unfinished(runs: Sequence[Run], folder: ResultFolder, until: float = 1) -> list[Run]:
    """Those that have not ended, nor done this share of their rounds."""

    def has_come(run: Run) -> bool:
        record = folder.record_so_far(run.id) if until < 1 else None
        return bool(record and record["round"][-1] >= pause_round(run.config, until))

    return [run for run in distinct(runs) if not folder.is_finished(run.id) and not has_come(run)]


def compile_runs(
    algorithm: Algorithm, runs: Sequence[Run], whole_sweep: Sequence[Run], limits: Limits, progress: Progress
) -> Compiled:
    """Compile every group before any trains, so that a setting which cannot fit is refused at the start.

    A repeatable sweep shapes its chunks for `whole_sweep`, so that it goes on with the programs that it began with.
    """
    workers, budget = devices.workers(), limits.budget
    groups = _groups(algorithm, runs, whole_sweep, limits)
    _check_groups(groups, budget)
    left = budget - _data_bytes(groups)
    members = {run.id: group for group in compile_groups(whole_sweep if limits.repeatable else runs) for run in group}

    def fit(group: Group) -> None:
        group.fit(left, workers, limits.chunk_size, compilers, shaped_for=members[group.runs[0].id])

    progress("compiling", 0, len(groups))
    # Tracing holds the GIL and compiling does not, so one group is traced while others compile.
    with ThreadPoolExecutor(len(workers)) as compilers, ThreadPoolExecutor(len(workers)) as tracers:
        for done, _ in enumerate(tracers.map(fit, groups)):
            progress("compiling", done + 1, len(groups))
    if groups and len(set(workers)) == 1:  # cores share one memory, so large runs may have to take turns
        workers = workers[: max(1, left // max(1, *(group.chunk_bytes for group in groups)))]
    return Compiled(groups, workers, budget - left, budget)


def _groups(algorithm: Algorithm, runs: Sequence[Run], whole_sweep: Sequence[Run], limits: Limits) -> list[Group]:
    fills_cores = limits.pauses or 2 * len(whole_sweep) > len(devices.workers()) * jax.process_count()
    goals = compiler.Goals(fills_cores, limits.repeatable)
    return [Group(algorithm, members, goals) for members in compile_groups(runs)]


def _data_bytes(groups: Sequence[Group]) -> int:
    return sum({group.source: group.data_bytes() for group in groups}.values())


def _check_groups(groups: Sequence[Group], budget: int) -> None:
    left = budget - _data_bytes(groups)
    for group in groups:
        group.check(left, jax.local_devices()[0])


def _train(
    training: Training,
    workers: Sequence[jax.Device],
    folder: ResultFolder | None,
    progress: Progress,
    must_stop: Callable[[], bool] = lambda: False,
) -> None:
    refresh_at = time.monotonic() + _REFRESH_SECONDS

    def on_tick() -> None:
        nonlocal refresh_at
        if must_stop():
            training.stop()
        progress("training", *training.progress())
        if folder and hosts.is_first() and (began := time.monotonic()) > refresh_at:
            write_tables(folder)
            refresh_at = began + max(_REFRESH_SECONDS, 50 * (time.monotonic() - began))  # at most 2% of the time

    progress("training", *training.progress())
    training.run(workers, on_tick)


def write_report(algorithm: Algorithm, folder: ResultFolder) -> None:
    from sweep_jax.reports import standard  # pandas and matplotlib are slow to import

    (algorithm.report or standard.write_report)(write_tables(folder), folder.path)
