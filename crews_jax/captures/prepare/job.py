"""Making all samples of a catalogue: in parts, on every core, going on from the parts that an earlier job left."""

import contextlib
import dataclasses
import hashlib
import json
import multiprocessing
import os
import signal
import threading
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from crews_jax.captures.prepare.windows import make_rows
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import Catalogue, Fault, Kind, Recording
from sweep_jax import InputError
from sweep_jax.engine.devices import default_budget, format_bytes
from sweep_jax.store.files import FORMAT_VERSION, PARTIAL_PREFIX, atomic_write

PART_RECORDINGS = 32
_PART_PREFIX = "part-"
_FILES_WORTH_A_WORKER = {"raw": 600, "dfs": 200, "bvp": 3000}  # about as long as a worker takes to start and compile


@dataclasses.dataclass
class Samples:
    """A row for each recording of a catalogue, or each window of one, whether or not any of it could be read."""

    x: np.ndarray  # (row, receiver, frame, bin)
    present: np.ndarray  # (row, receiver)
    seconds: np.ndarray  # (row,)
    source: np.ndarray  # (row,) its recording's place in the catalogue
    faults: list[Fault]
    formats: Counter[str]
    resumed: int = 0  # recordings that an earlier job had finished

    @property
    def window(self) -> np.ndarray:
        """(row,) its place in its recording, from 0."""
        return np.arange(len(self.source)) - np.searchsorted(self.source, self.source)

    @property
    def heard(self) -> np.ndarray:
        """(recording, receiver): whether any of the capture is used."""
        return np.logical_or.reduceat(self.present, np.flatnonzero(self.window == 0))


class _Part(NamedTuple):
    start: int
    recordings: list[Recording]
    receivers: tuple[str, ...]
    kind: Kind
    recipe: Recipe
    path: Path


def make_samples(
    catalogue: Catalogue,
    recipe: Recipe,
    parts_folder: Path,
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Samples:
    """Read every recording. `workers` is the number of processes; by default, as many cores as the job can use."""
    total = len(catalogue.recordings)
    _check_fits(total, catalogue, recipe)
    parts = [_part(catalogue, recipe, start, parts_folder) for start in range(0, total, PART_RECORDINGS)]
    pending = [part for part in parts if not _is_whole(part.path)]
    resumed = done = total - sum(len(part.recordings) for part in pending)

    if workers is None:
        files = sum(len(recording.paths) for part in pending for recording in part.recordings)
        workers = min(len(_cores()), files // _FILES_WORTH_A_WORKER[catalogue.kind])
    progress(done, total)
    with _running(pending, min(workers, len(pending))) as finished:
        for count in finished:
            done += count
            progress(done, total)

    samples = _gathered(parts, catalogue, recipe)
    samples.resumed = resumed
    return samples


def _gathered(parts: list[_Part], catalogue: Catalogue, recipe: Recipe) -> Samples:
    counts = []
    for part in parts:
        with np.load(part.path) as stored:
            counts += stored["counts"].tolist()
    source = np.repeat(np.arange(len(counts)), counts)
    _check_fits(len(source), catalogue, recipe)
    x = np.zeros((len(source), len(catalogue.receivers), recipe.frames, recipe.bins), np.float32)
    present, seconds = np.zeros(x.shape[:2], bool), np.zeros(len(x), np.float32)
    samples, traits = Samples(x, present, seconds, source, list(catalogue.faults), Counter()), []
    for part in parts:
        with np.load(part.path) as stored:
            rows = slice(*np.searchsorted(source, [part.start, part.start + len(part.recordings)]))
            x[rows], present[rows], seconds[rows] = (stored[name] for name in ("x", "present", "seconds"))
            faults, formats, own = json.loads(stored["log"].tobytes())
        samples.faults += [Fault(*fault) for fault in faults]
        samples.formats.update(formats)
        traits += own
    samples.faults += _changes(traits)
    return samples


def _changes(traits: list[list[str]]) -> Iterator[Fault]:
    """The captures that differ from most of their receiver's, such as those with a neighbour's packets."""
    counts: dict[tuple[str, str], Counter[str]] = {}
    for _, receiver, _, name, value in traits:
        counts.setdefault((receiver, name), Counter())[value] += 1
    for recording, receiver, path, name, value in traits:
        if value != (usual := counts[receiver, name].most_common(1)[0][0]):
            cause = f"the {name} changes: it is {value} here, and {usual} in other recordings of receiver {receiver}"
            advice = "choose one with --transmitter" if name == "transmitter" else "their bins cannot be compared"
            yield Fault(recording, receiver, path, f"{cause}; {advice}", skipped=False)


def remove_parts(parts_folder: Path) -> None:
    for prefix in (_PART_PREFIX, PARTIAL_PREFIX):
        for path in parts_folder.glob(f"{prefix}*.npz"):
            path.unlink()


def _check_fits(rows: int, catalogue: Catalogue, recipe: Recipe) -> None:
    shape = (rows, len(catalogue.receivers), recipe.frames, recipe.bins)
    if (size := 4 * np.prod(shape, dtype=float)) > (budget := default_budget()):
        raise InputError(
            f"{rows:,} samples at --frames={recipe.frames} and --bins={recipe.bins} take {format_bytes(size)}, "
            f"and {format_bytes(budget)} of memory is free. Lower them, or choose fewer --gestures or --users."
        )


def _part(catalogue: Catalogue, recipe: Recipe, start: int, folder: Path) -> _Part:
    """A part's file is named for all that it depends on, so a changed flag or capture never meets a stale one."""
    recordings = catalogue.recordings[start : start + PART_RECORDINGS]
    files = [(recording.name, [(path, _stamp(path)) for path in recording.paths]) for recording in recordings]
    inputs = json.dumps([FORMAT_VERSION, dataclasses.asdict(recipe), catalogue.kind, catalogue.receivers, files])
    path = folder / f"{_PART_PREFIX}{hashlib.sha256(inputs.encode()).hexdigest()[:24]}.npz"
    return _Part(start, recordings, catalogue.receivers, catalogue.kind, recipe, path)


def _stamp(path: str | None) -> tuple[int, int] | None:
    try:
        status = Path(path).stat() if path else None
    except (OSError, ValueError):
        return None
    return status and (status.st_size, status.st_ctime_ns)


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def _write_part(part: _Part) -> int:
    import scipy.linalg  # noqa: F401  (JAX's eigh runs on SciPy's BLAS, which must be loaded before it can be limited)
    import threadpoolctl

    with threadpoolctl.threadpool_limits(1):  # the matrices are small, so BLAS threads would only wait for each other
        samples = [make_rows(recording, part.receivers, part.kind, part.recipe) for recording in part.recordings]
    x, present, seconds, *logs = zip(*samples, strict=True)
    log = json.dumps([[entry for entries in lists for entry in entries] for lists in logs])
    with atomic_write(part.path) as partial:
        np.savez(
            partial,
            x=np.concatenate(x),
            present=np.concatenate(present),
            seconds=np.repeat(seconds, counts := list(map(len, x))),
            counts=counts,
            log=np.frombuffer(log.encode(), np.uint8),
        )
    return len(samples)


@contextlib.contextmanager
def _running(parts: list[_Part], workers: int) -> Iterator[Iterator[int]]:
    """Yield the size of each part as it is finished. Processes are used because csiread holds the interpreter lock."""
    if workers <= 1:
        yield map(_write_part, parts)
        return
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork
    pool = ProcessPoolExecutor(workers, context, _start_worker, (context.Value("i", 0), workers))
    try:
        yield (future.result() for future in as_completed([pool.submit(_write_part, part) for part in parts]))
    except BrokenProcessPool:
        raise OSError("A worker process was ended, perhaps for want of memory; try fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def _start_worker(started: Any, workers: int) -> None:
    """Give a new process its own share of the cores, so that the thread pools of all of them do not compete."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")  # ours travel as faults, and no library's belong on the terminal
    jax.config.update("jax_platforms", "cpu")
    with started.get_lock():
        rank, started.value = started.value, started.value + 1
    if hasattr(os, "sched_setaffinity") and (share := _cores()[rank::workers]):
        os.sched_setaffinity(0, share)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
