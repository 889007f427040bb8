"""A result folder on disk: its manifest, the runs it lists, and what each finished run left."""

import contextlib
import datetime
import importlib.metadata
import itertools
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sweep_jax import identity
from sweep_jax.errors import InputError
from sweep_jax.settings import settings_of
from sweep_jax.store import files
from sweep_jax.store.listing import Run
from sweep_jax.types import Json, PyTree

_LIBRARIES = ("wireless-jax", "jax", "jaxlib", "flax", "optax", "numpy", "orbax-checkpoint", "xarray")
_LOCK = ".lock"


def default_path(command: str) -> Path:
    """A folder under results/ that does not exist yet."""
    stem = f"{command}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    candidates = (Path("results", stem if count == 1 else f"{stem}-{count}") for count in itertools.count(1))
    return next(path for path in candidates if not path.exists())


def new_folder(path: str | Path | None, command: str) -> Path:
    """Create an empty folder for a command that cannot go on from earlier results."""
    folder = Path(path).expanduser() if path else default_path(command)
    if _holds_files(folder):
        raise InputError(f"--out={folder} is not empty, and nothing in it will be overwritten. Name a new folder.")
    _make(folder)
    return folder


def environment() -> dict[str, Any]:
    """What a number depends on beside the settings and the data."""
    installed = {name: next(iter(importlib.metadata.distributions(name=name)), None) for name in _LIBRARIES}
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version()} | {name: d.version for name, d in installed.items() if d},
        "device": jax.local_devices()[0].device_kind,
        "device_count": jax.device_count(),
        "matmul_precision": jax.default_matmul_precision.value or "default",
    }


def _holds_files(folder: Path) -> bool:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out={folder} is a file; it must be a folder.")
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    return any(name != _LOCK and not name.startswith(files.PARTIAL_PREFIX) for name in names)


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out={folder} cannot be created: {error.strerror}.") from None


class ResultFolder:
    """manifest.json lists the runs; runs/ID.json marks one as finished; checkpoints/ID.npz is its model."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.in_flight = self.path / "checkpoints" / "in_flight"
        self._manifest = self.path / "manifest.json"

    def manifest(self) -> dict[str, Json]:
        if not self._manifest.is_file():
            cause = "it has no manifest.json" if self.path.is_dir() else "no such folder"
            raise InputError(f"{self.path} is not the result folder of a sweep: {cause}.")
        manifest = files.read_json(self._manifest)
        if "runs" not in manifest:
            raise InputError(f"{self.path} holds the output of {manifest.get('command')}, not the runs of a sweep.")
        return manifest

    def check(self, command: str, runs: Sequence[Run]) -> dict[str, Any]:
        """Refuse a folder that these runs cannot join. Returns its manifest, or a blank one."""
        if not _holds_files(self.path):
            return {"command": command, "data": {}, "invocations": [], "runs": []}
        if not self._manifest.exists():
            raise InputError(f"--out={self.path} holds files that no sweep wrote. Name a new or empty folder.")
        manifest = self.manifest()
        if manifest["command"] != command:
            raise InputError(f"--out={self.path} holds results of {manifest['command']}, not of {command}.")
        for source in {run.source for run in runs}:
            if manifest["data"].get(source.name, source.fingerprint) != source.fingerprint:
                raise InputError(
                    f"--out={self.path} holds runs on other data under the same name, {source.name}: "
                    "its contents have changed since. Name a new folder."
                )
        return manifest

    @contextlib.contextmanager
    def claim(self, command: str, runs: Sequence[Run], flags: Sequence[str]) -> Iterator[None]:
        """Be the folder's one writer, and add the runs to its manifest."""
        import filelock

        self.check(command, runs)
        _make(self.path)
        lock = filelock.FileLock(self.path / _LOCK)  # the system releases it however the process ends
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"--out={self.path} is being written by another sweep. Wait, or name another.") from None
        try:
            self._list_runs(self.check(command, runs), runs, flags)
            for folder in (self.path, self.path / "runs", self.path / "checkpoints"):
                folder.mkdir(exist_ok=True)
                for leftover in folder.glob(f"{files.PARTIAL_PREFIX}*"):
                    leftover.unlink()
            yield
        finally:
            lock.release()

    def _list_runs(self, manifest: dict[str, Json], runs: Sequence[Run], flags: Sequence[str]) -> None:
        of_data = {name for name, field in settings_of(runs[0].config.__class__).items() if field.data}

        def key(row: Mapping[str, Json]) -> str:
            settings = sorted((name, value) for name, value in row["settings"].items() if name not in of_data)
            return repr([row["run_id"], row["note"], settings])

        listed = {key(row) for row in manifest["runs"]}
        rows = [run.row() | {"invocation": len(manifest["invocations"])} for run in runs]
        manifest["runs"] += [row for row in rows if key(row) not in listed]
        manifest["data"] |= {run.source.name: run.source.fingerprint for run in runs}
        manifest["defaults"] = manifest.get("defaults", {}) | identity.added_defaults(runs[0].config.__class__)
        manifest["invocations"].append({"flags": list(flags), "directory": str(Path.cwd()), **environment()})
        files.write_json(self._manifest, manifest, indent=1)

    def records(self, run_ids: Sequence[str]) -> dict[str, dict[str, Json]]:
        """The records of those runs that have finished."""
        paths = {run_id: self.path / "runs" / f"{run_id}.json" for run_id in run_ids}
        return {run_id: files.read_json(path) for run_id, path in paths.items() if path.exists()}

    def is_finished(self, run_id: str) -> bool:
        return (self.path / "runs" / f"{run_id}.json").exists()

    def save_run(self, run_id: str, record: dict[str, Json], model: Mapping[str, PyTree] | None) -> None:
        """The record is written last, so a finished run always has its model."""
        if model is not None:
            leaves = jax.tree.leaves_with_path(model)
            arrays: Any = {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
            with files.atomic_write(self.model_path(run_id)) as partial:
                np.savez(partial, format_version=files.FORMAT_VERSION, **arrays)
        files.write_json(self.path / "runs" / f"{run_id}.json", record)

    def model_path(self, run_id: str) -> Path:
        return self.path / "checkpoints" / f"{run_id}.npz"

    def row(self, run_id: str) -> dict[str, Json]:
        """A run's entry in the manifest, with the `directory` that its relative paths start from."""
        manifest = self.manifest()
        for row in manifest["runs"]:
            if row["run_id"] == run_id:
                return row | {"directory": manifest["invocations"][row["invocation"]]["directory"]}
        raise InputError(f"{self.path} has no run {run_id}. Its runs.csv lists each run_id.")
