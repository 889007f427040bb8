"""Making all samples of a catalogue: in parts, on every core, going on from the parts that an earlier job left."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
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
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from crews_jax.captures.norms import Norm
from crews_jax.captures.prepare.agreement import NO_NORMS, Norms, Seen, with_layout, with_reach, with_transmitter
from crews_jax.captures.prepare.windows import make_rows
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import Catalogue, Fault, Kind, Recording
from sweep_jax import InputError
from sweep_jax.engine.devices import cores, default_budget, format_bytes
from sweep_jax.store.files import PARTIAL_PREFIX, write_arrays

PART_RECORDINGS = 32
_PART_PREFIX = "part-"
_ARRAYS = ("x", "present", "seconds", "start")
_FILES_WORTH_A_WORKER = {"raw": 600, "dfs": 200, "bvp": 3000}  # about as long as a worker takes to start and compile


@dataclasses.dataclass
class Samples:
    """A row for each recording of a catalogue, or each window of one, whether or not any of it could be read."""

    x: np.ndarray  # (row, receiver, frame, bin)
    present: np.ndarray  # (row, receiver)
    seconds: np.ndarray  # (row,)
    start: np.ndarray  # (row,) in seconds
    source: np.ndarray  # (row,) its recording's place in the catalogue
    faults: list[Fault]
    formats: Counter[str]
    norms: Norms  # what each receiver's rows have in common
    resumed: int = 0  # recordings that an earlier job had finished

    @property
    def heard(self) -> np.ndarray:
        """(recording, receiver): whether any of the capture is used."""
        return np.logical_or.reduceat(self.present, np.unique(self.source, return_index=True)[1])


class _Part(NamedTuple):
    start: int
    recordings: list[Recording]
    receivers: tuple[str, ...]
    kind: Kind
    recipe: Recipe
    norms: Norms
    path: Path


def make_samples(
    catalogue: Catalogue,
    recipe: Recipe,
    parts_folder: Path,
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    norms: Norms = NO_NORMS,
) -> Samples:
    """Read every recording. `workers` is the number of processes; by default, as many cores as the job can use.

    `norms` are those of a model's training samples. What they leave open is settled by these captures.
    """
    total = len(catalogue.recordings)
    _check_fits(total, catalogue, recipe)
    norms = {receiver: norms.get(receiver, Norm()) for receiver in catalogue.receivers}
    part_at = functools.partial(_part, catalogue, recipe, parts_folder, _code_digest())
    firsts = np.cumsum([0, *map(len, sessions(catalogue.recordings))])[:-1:PART_RECORDINGS].tolist()
    places = [slice(*ends) for ends in itertools.pairwise([*firsts, total])]
    parts = [part_at(place, norms) for place in places]
    resumed = _write_parts(parts, workers, progress)

    # Only all captures together show what is usual. The few parts that then turn out to depart from it are made again.
    seen = [_seen(part) for part in parts]
    for settle in [with_transmitter] * (not recipe.transmitter) + [with_layout]:
        norms = _settled(settle, norms, seen, parts_folder)
        stale = [at for at, own in enumerate(seen) if any(each.departs_from(norms[each.receiver]) for each in own)]
        for at in stale:
            parts[at] = part_at(places[at], norms)
        if stale:
            _write_parts([parts[at] for at in stale], workers, progress)
            seen = [_seen(part) for part in parts]

    samples = _gathered(parts, catalogue, recipe, _settled(with_reach, norms, seen, parts_folder))
    samples.resumed = resumed
    return samples


def sessions(recordings: list[Recording]) -> list[list[Recording]]:
    """The intervals of each recording together, so that its captures are read once."""
    runs = itertools.groupby(recordings, lambda each: each.name if each.interval else object())
    return [list(intervals) for _, intervals in runs]


def _write_parts(parts: list[_Part], workers: int | None, progress: Callable[[int, int], None]) -> int:
    """Returns how many of their recordings an earlier job had finished."""
    pending, total = [part for part in parts if not _is_whole(part.path)], sum(len(part.recordings) for part in parts)
    resumed = done = total - sum(len(part.recordings) for part in pending)
    if workers is None:
        files = sum(len(recording.paths) for part in pending for recording in part.recordings)
        workers = min(len(cores()), files // _FILES_WORTH_A_WORKER[parts[0].kind])
    progress(done, total)
    with _running(pending, min(workers, len(pending))) as finished:
        for count in finished:
            done += count
            progress(done, total)
    return resumed


def _seen(part: _Part) -> list[Seen]:
    with np.load(part.path) as stored:
        return [Seen(*entry) for entry in json.loads(stored["log"].tobytes())[2]]


def _settled(
    settle: Callable[[Norm, list[Seen]], Norm], norms: Norms, seen: list[list[Seen]], parts_folder: Path
) -> Norms:
    captures: dict[str, list[Seen]] = {receiver: [] for receiver in norms}
    for each in itertools.chain(*seen):
        captures[each.receiver].append(each)
    try:
        return {receiver: settle(norm, captures[receiver]) for receiver, norm in norms.items()}
    except InputError:
        remove_parts(parts_folder)  # the way on is another flag, for which they are of no use
        raise


def _gathered(parts: list[_Part], catalogue: Catalogue, recipe: Recipe, norms: Norms) -> Samples:
    counts = []
    for part in parts:
        with np.load(part.path) as stored:
            counts += stored["counts"].tolist()
    source = np.repeat(np.arange(len(counts)), counts)
    _check_fits(len(source), catalogue, recipe)
    x = np.zeros((len(source), len(catalogue.receivers), recipe.frames, recipe.bins), np.float32)
    present, seconds = np.zeros(x.shape[:2], bool), np.zeros(len(x), np.float32)
    start = np.zeros(len(x))
    samples = Samples(x, present, seconds, start, source, list(catalogue.faults), Counter(), norms)
    for part in parts:
        with np.load(part.path) as stored:
            rows = slice(*np.searchsorted(source, [part.start, part.start + len(part.recordings)]))
            x[rows], present[rows], seconds[rows], start[rows] = (stored[name] for name in _ARRAYS)
            faults, formats, _ = json.loads(stored["log"].tobytes())
        samples.faults += [Fault(*fault) for fault in faults]
        samples.formats.update(formats)
    return samples


def remove_parts(parts_folder: Path) -> None:
    for prefix in (_PART_PREFIX, PARTIAL_PREFIX):
        for path in parts_folder.glob(f"{prefix}*.npz"):
            path.unlink()


def _check_fits(rows: int, catalogue: Catalogue, recipe: Recipe) -> None:
    shape = (rows, len(catalogue.receivers), recipe.frames, recipe.bins)
    if (size := 4 * np.prod(shape, dtype=float)) > (budget := default_budget()):
        raise InputError(
            f"{rows:,} samples take {format_bytes(size)}, and {format_bytes(budget)} of memory is free, so take fewer "
            f"recordings; or lower --frames={recipe.frames} or --bins={recipe.bins}."
        )


def _code_digest() -> str:
    """A hash of the readers and recipes, so that no part outlives a change to them."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _part(catalogue: Catalogue, recipe: Recipe, folder: Path, code: str, place: slice, norms: Norms) -> _Part:
    """A part's file is named for all that it depends on, so a changed flag or capture never meets a stale one."""
    recordings = catalogue.recordings[place]
    files = [(each.name, [(path, _stamp(path)) for path in each.paths]) for each in recordings]
    times = [(each.interval, each.began, each.is_steady) for each in recordings]
    inputs = json.dumps([code, recipe.as_json(catalogue.kind), norms, files, times])
    path = folder / f"{_PART_PREFIX}{hashlib.sha256(inputs.encode()).hexdigest()[:24]}.npz"
    return _Part(place.start, recordings, catalogue.receivers, catalogue.kind, recipe, norms, path)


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
        made = [
            make_rows(each, part.receivers, part.kind, part.recipe, part.norms) for each in sessions(part.recordings)
        ]
    arrays = {name: np.concatenate([getattr(rows, name) for rows in made]) for name in (*_ARRAYS, "counts")}
    log = [[entry for rows in made for entry in getattr(rows, name)] for name in ("faults", "formats", "seen")]
    write_arrays(part.path, {**arrays, "log": np.frombuffer(json.dumps(log).encode(), np.uint8)})
    return len(part.recordings)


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


def _start_worker(started: "Synchronized[int]", workers: int) -> None:
    """Give a new process its own share of the cores, so that the thread pools of all of them do not compete."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")  # ours travel as faults, and no library's belong on the terminal
    jax.config.update("jax_platforms", "cpu")
    with started.get_lock():
        rank, started.value = started.value, started.value + 1
    if hasattr(os, "sched_setaffinity") and (share := cores()[rank::workers]):
        os.sched_setaffinity(0, share)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
