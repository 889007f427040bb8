"""Orbax checkpoints of chunks in flight. They are restored run by run, so the chunk size and devices may change."""

import contextlib
import hashlib
import json
import logging
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from sweep_jax.store import files, leaves, migrations
from sweep_jax.store.listing import Run
from sweep_jax.types import PyTree

_ORBAX = threading.Lock()  # its saves signal each other through process-wide counters


class Snapshot(NamedTuple):
    """Runs after `segments` evaluations. Every array has a leading axis of runs."""

    segments: int
    states: PyTree
    curves: dict[str, np.ndarray]  # (run, segments)
    healthy: np.ndarray
    round: int = 0  # the rounds that are done, where that is not the round of the last of those evaluations
    sums: Mapping[str, np.ndarray] = {}  # (run, 2) each metric's tally over the rounds since that evaluation

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Snapshot":
        arrays = {name: getattr(self, name) for name in ("states", "curves", "healthy", "sums")}
        return self._replace(**jax.tree.map(function, arrays))


class Place(NamedTuple):
    """Where a run's latest checkpoint is."""

    segments: int
    folder: Path
    row: int


def _folder(root: Path, run_ids: Sequence[str]) -> Path:
    return root / hashlib.sha256(" ".join(run_ids).encode()).hexdigest()[:16]


@contextlib.contextmanager
def _manager(folder: Path) -> Iterator[tuple[Any, Any]]:
    with _ORBAX:
        import orbax.checkpoint as ocp

        from sweep_jax.store.checkpoint_item import Item

        logging.getLogger("absl").addFilter(_not_from_orbax)
        host = jax.process_index()
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            # Each host owns its chunks, and must not wait for the others.
            multiprocessing_options=ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host}),
        )
        with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
            yield manager, Item


def _not_from_orbax(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.CRITICAL or "orbax" not in record.pathname


def save(root: Path, run_ids: Sequence[str], snapshot: Snapshot) -> dict[str, Place]:
    """Write a chunk's checkpoint in place of its last one, and return where each run now is."""
    folder = _folder(root, run_ids)
    folder.mkdir(parents=True, exist_ok=True)
    files.write_json(folder / "runs.json", {"run_ids": list(run_ids)})
    tree = {"state": leaves.by_path(snapshot.states), "curves": dict(snapshot.curves), "healthy": snapshot.healthy}
    tree["format_version"] = np.full(len(run_ids), files.FORMAT_VERSION)
    with _manager(folder) as (manager, item):
        manager.save(snapshot.segments, args=item(tree))
    return {run_id: Place(snapshot.segments, folder, row) for row, run_id in enumerate(run_ids)}


def chunks(root: Path) -> list[Path]:
    """The folder of each chunk in flight."""
    return [listing.parent for listing in sorted(root.glob("*/runs.json"))]


def _steps(chunk: Path) -> list[int]:
    """Orbax gives a step its plain number only once it is whole."""
    return [int(path.name) for path in chunk.iterdir() if path.name.isdigit()]


def _run_ids(chunk: Path) -> list[str]:
    return files.read_json(chunk / "runs.json", ["run_ids"])["run_ids"]


def verify(chunk: Path, wanted: Set[str]) -> None:
    """Raise `DamagedError` unless the chunk's checkpoint can be restored, and Orbax can write the next beside it.

    If it holds no `wanted` run, only its list of runs is read.
    """
    from sweep_jax.store import checkpoint_item

    if _folder(chunk.parent, _run_ids(chunk)) != chunk:
        raise files.DamagedError(chunk / "runs.json", "it lists other runs than its folder holds")
    for step in () if wanted.isdisjoint(_run_ids(chunk)) else _steps(chunk):
        checkpoint_item.read(chunk / str(step) / "default")
        metadata = chunk / str(step) / "_CHECKPOINT_METADATA"
        try:
            json.loads(metadata.read_bytes())
            with _manager(chunk) as (manager, item):
                manager.restore(step, args=item())
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # the arrays are whole, so whatever Orbax raises is about its own file
            raise files.DamagedError(metadata, error) from None


def find(root: Path) -> dict[str, Place]:
    """The furthest checkpoint of each run."""
    places: dict[str, Place] = {}
    for chunk in chunks(root):
        steps = _steps(chunk)
        for row, run_id in enumerate(_run_ids(chunk)):
            if steps and (run_id not in places or places[run_id].segments < max(steps)):
                places[run_id] = Place(max(steps), chunk, row)
    return places


def restore(command: str, runs: Sequence[Run], places: Sequence[Place], like: PyTree) -> Snapshot:
    """Stack runs that stopped at the same evaluation. Their states get the structure of `like`."""
    rows: dict[Place, Any] = {}
    for folder in {place.folder for place in places}:
        with _manager(folder) as (manager, item):
            tree = manager.restore(places[0].segments, args=item())
        for place, run in dict(zip(places, runs, strict=True)).items():
            if place.folder == folder:
                stored = jax.tree.map(lambda leaf, row=place.row: np.array(leaf[row]), tree)
                rows[place] = migrations.checkpoint(command, run, like, stored)
    states = [leaves.tree_like(like, rows[place]["state"], place.folder) for place in places]
    unknown = np.full(places[0].segments, np.nan)
    curves = {
        name: np.stack([rows[place]["curves"].get(name, unknown) for place in places])
        for name in dict.fromkeys(name for row in rows.values() for name in row["curves"])
    }
    healthy = np.stack([rows[place]["healthy"] for place in places])
    return Snapshot(places[0].segments, jax.tree.map(lambda *each: np.stack(each), *states), curves, healthy)


def discard_unneeded(root: Path, has_ended: Callable[[str], bool]) -> None:
    """Remove all but the furthest checkpoint of each run that may go on."""
    needed = {place.folder for run_id, place in find(root).items() if not has_ended(run_id)}
    for folder in set(root.glob("*/")) - needed:
        shutil.rmtree(folder)
    with contextlib.suppress(OSError):
        root.rmdir()
