"""A result folder on disk: its manifest, the runs it lists, and what each finished run left."""

import contextlib
import datetime
import importlib.metadata
import itertools
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from sweep_jax import identity
from sweep_jax.errors import InputError, warn
from sweep_jax.settings import settings_of
from sweep_jax.store import files, migrations
from sweep_jax.store.listing import Row, Run, merge_into
from sweep_jax.store.status import PRUNED, UNFINISHED
from sweep_jax.types import Json, PyTree

_LIBRARIES = ("wireless-jax", "jax", "jaxlib", "flax", "optax", "numpy", "orbax-checkpoint", "xarray")


def default_path(command: str) -> Path:
    """A folder under results/ that does not exist yet."""
    names = files.numbered(f"{command}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    return next(path for name in names if not (path := Path("results", name)).exists())


def new_folder(path: str | Path | None, command: str, flag: str = "out") -> Path:
    """Create an empty folder for a command that cannot go on from earlier results."""
    folder = Path(path).expanduser() if path else default_path(command)
    if _holds_files(folder):
        raise InputError(f"--{flag}={folder} is not empty, and nothing in it will be overwritten. Name a new folder.")
    _make(folder)
    return folder


def environment() -> dict[str, object]:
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
    return any(name != files.LOCK and not name.startswith(files.PARTIAL_PREFIX) for name in names)


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out={folder} cannot be created: {error.strerror}.") from None


class ResultFolder:
    """manifest.json lists the runs; runs/ID.json marks one as finished; checkpoints/ID.npz is its model.

    unfinished/ID.json has the curves so far of a run that is in flight or was pruned.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.in_flight = self.path / "checkpoints" / "in_flight"
        self.kept = self.path / "checkpoints" / "kept"
        self._unfinished = self.path / "unfinished"
        self._manifest = self.path / "manifest.json"
        self._earlier_records: migrations.Records | None = None

    def manifest(self) -> dict[str, Json]:
        if not self._manifest.is_file():
            cause = "it has no manifest.json" if self.path.is_dir() else "no such folder"
            raise InputError(f"{self.path} is not the result folder of a sweep: {cause}.")
        manifest = files.read_json(self._manifest)
        if "runs" not in manifest and self._has_runs():
            raise files.DamagedError(self._manifest, "it lists no runs")
        if "runs" not in manifest:
            raise InputError(f"{self.path} holds the output of {manifest.get('command')}, not the runs of a sweep.")
        return migrations.manifest(manifest)

    def joinable_manifest(self, command: str) -> dict[str, Json]:
        """The manifest, or a blank one if it has none that can be used. A folder of anything else is refused."""
        if not _holds_files(self.path) or self._manifest_damage():
            return {"command": command, "data": {}, "invocations": [], "runs": []}
        if not self._manifest.exists():
            raise InputError(
                f"--out={self.path} holds files that no sweep wrote, and no manifest.json. Name a new or empty folder."
            )
        manifest = self.manifest()
        if manifest["command"] != command:
            raise InputError(f"--out={self.path} holds results of {manifest['command']}, not of {command}.")
        return manifest

    def check(self, command: str, runs: Sequence[Run]) -> dict[str, Json]:
        """Refuse a folder that these runs cannot join. Returns its `joinable_manifest`."""
        manifest = self.joinable_manifest(command)
        for source in {run.source for run in runs}:
            if manifest["data"].get(source.name, source.fingerprint) != source.fingerprint:
                raise InputError(
                    f"--out={self.path} holds runs on other data under the same name, {source.name}: "
                    "its contents have changed since, or another release read them otherwise. Name a new folder."
                )
        return manifest

    def begin(self, command: str) -> None:
        """Make an empty folder a result folder without runs, for a program that keeps files of its own there."""
        if not _holds_files(self.path):
            _make(self.path)
            files.write_json(self._manifest, self.check(command, []), indent=1)

    @contextlib.contextmanager
    def claim(
        self, command: str, runs: Sequence[Run], flags: Sequence[str], longer: Mapping[str, str] = {}
    ) -> Iterator[None]:
        """Be the folder's one writer, and add the runs to its manifest.

        `longer` gives, by a listed run's id, that of the run which takes its place in reports, or "" for none.
        """
        self.check(command, runs)
        _make(self.path)
        with files.locked(self.path, f"--out={self.path} is being written by another sweep. Wait, or name another."):
            if damage := self._manifest_damage():
                self._set_manifest_aside(damage)
            self._list_runs(self.check(command, runs), runs, flags, longer)
            for folder in (self.path, self.path / "runs", self.path / "checkpoints"):
                folder.mkdir(exist_ok=True)
            for folder in (self.path, self.path / "runs", self.path / "checkpoints", self.kept, self._unfinished):
                for leftover in folder.glob(f"{files.PARTIAL_PREFIX}*"):
                    leftover.unlink()
            yield

    def _has_runs(self) -> bool:
        return (self.path / "runs").is_dir() and (self.path / "checkpoints").is_dir()

    def _manifest_damage(self) -> files.DamagedError | None:
        """Without the folders of a sweep beside it, an unreadable manifest.json may be another program's."""
        try:
            if self._manifest.exists():
                self.manifest()
        except files.DamagedError as error:
            if self._has_runs():
                return error
            raise InputError(f"{error.fault}, or no sweep wrote it. Name a new or empty folder.") from None
        return None

    def _set_manifest_aside(self, damage: files.DamagedError) -> None:
        """Copies, so that a crash here leaves a folder that is still known for ours. The tables may list other runs."""
        place = self.place_aside()
        for name in (self._manifest.name, "runs.csv", "results.nc"):
            if (self.path / name).exists():
                shutil.copy2(self.path / name, place)
        warn(
            f"{damage.fault}, and is now in {place} with the tables made from it. No run is lost: those of other "
            "commands in this folder are listed again, without training, when those commands are run again."
        )

    def place_aside(self) -> Path:
        """A new folder for damaged files."""
        place = next(path for n in itertools.count(1) if not (path := self.path / "damaged" / str(n)).exists())
        place.mkdir(parents=True)
        return place

    def _list_runs(
        self, manifest: dict[str, Json], runs: Sequence[Run], flags: Sequence[str], longer: Mapping[str, str]
    ) -> None:
        of_data = {name for name, field in settings_of(runs[0].config.__class__).items() if field.data}
        manifest["defaults"] = identity.defaults(runs[0].config.__class__) | manifest.get("defaults", {})

        def key(row: Row) -> str:
            settings = sorted(
                item for item in (manifest["defaults"] | row["settings"]).items() if item[0] not in of_data
            )
            return repr([row["run_id"], row["note"], settings])

        listed = {key(row): row for row in manifest["runs"]}
        rows = [run.row() | {"invocation": len(manifest["invocations"])} for run in runs]
        for row in rows:
            if key(row) in listed:
                merge_into(listed[key(row)], row)
            else:
                manifest["runs"].append(row)
        for row in manifest["runs"]:
            if longer_id := longer.get(row["run_id"], row.pop("longer_run", "")):
                row["longer_run"] = longer_id
        manifest["data"] |= {run.source.name: run.source.fingerprint for run in runs}
        manifest["invocations"].append({"flags": list(flags), "directory": str(Path.cwd()), **environment()})
        files.write_json(self._manifest, manifest, indent=1)

    def records(self, run_ids: Sequence[str]) -> dict[str, dict[str, Json]]:
        """The records of those runs that have finished."""
        return {run_id: self.record(run_id) for run_id in run_ids if self.is_finished(run_id)}

    def record(self, run_id: str) -> dict[str, Json]:
        record = self.stored_record(run_id)
        if record["format_version"] == files.FORMAT_VERSION:
            return record
        if self._earlier_records is None or run_id not in self._earlier_records.rows:
            self._earlier_records = migrations.Records(self.manifest(), self.model_arrays)
        return self._earlier_records.migrated(run_id, record)

    def stored_record(self, run_id: str) -> dict[str, Json]:
        """A record in the format that it was written in."""
        return files.read_json(self.record_path(run_id), ("status", "round", "metrics"))

    def finished_ids(self) -> list[str]:
        return [path.stem for path in (self.path / "runs").glob("r*.json")]

    def is_finished(self, run_id: str) -> bool:
        return self.record_path(run_id).exists()

    def save_run(self, run_id: str, record: dict[str, Json], model: Mapping[str, PyTree] | None) -> None:
        """The record is written last, so a finished run always has its model."""
        if model is not None:
            leaves = jax.tree.leaves_with_path(model)
            arrays = {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
            files.write_arrays(self.model_path(run_id), arrays)
            record = record | {"model_checksum": files.checksum(self.model_path(run_id))}
        files.write_json(self.record_path(run_id), record)
        (self._unfinished / f"{run_id}.json").unlink(missing_ok=True)

    def save_unfinished(self, run_id: str, record: Mapping[str, Json]) -> None:
        self._unfinished.mkdir(exist_ok=True)
        files.write_json(self._unfinished / f"{run_id}.json", record)

    def record_so_far(self, run_id: str) -> dict[str, Json] | None:
        """A run's record, whether it has finished or not. That of an unfinished one is only a copy of its curves."""
        with contextlib.suppress(FileNotFoundError, files.DamagedError):
            if not self.is_finished(run_id):
                return files.read_json(self._unfinished / f"{run_id}.json", ("status", "round", "metrics"))
        return self.record(run_id) if self.is_finished(run_id) else None

    def prune(self, run_ids: Sequence[str]) -> None:
        """Mark paused runs as given up. A sweep that asks for one again still trains it."""
        for run_id in run_ids:
            if (record := self.record_so_far(run_id)) and record["status"] == UNFINISHED:
                del record["format_version"]
                self.save_unfinished(run_id, record | {"status": PRUNED})

    def has_ended(self, run_id: str) -> bool:
        return self.is_finished(run_id) or (self.record_so_far(run_id) or {}).get("status") == PRUNED

    def model_arrays(self, run_id: str) -> dict[str, np.ndarray]:
        """A run's model by the paths of its arrays. Where no checksum is at hand, the archive's own serve."""
        path, expected = self.model_path(run_id), None
        with contextlib.suppress(FileNotFoundError, files.DamagedError):
            expected = self.stored_record(run_id).get("model_checksum")
        if expected not in (None, files.checksum(path)):
            raise files.DamagedError(path, "its contents do not match the checksum in its run's record")
        return files.read_arrays(path)[0]

    def record_path(self, run_id: str) -> Path:
        return self.path / "runs" / f"{run_id}.json"

    def model_path(self, run_id: str) -> Path:
        return self.path / "checkpoints" / f"{run_id}.npz"

    def kept_path(self, run_id: str) -> Path:
        return self.kept / f"{run_id}.npz"

    def kept_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.kept.glob("r*.npz"))

    def row(self, run_id: str) -> Row:
        """A run's entry in the manifest, with the `directory` that its relative paths start from."""
        manifest = self.manifest()
        for row in manifest["runs"]:
            if row["run_id"] == run_id:
                return row | {"directory": manifest["invocations"][row["invocation"]]["directory"]}
        raise InputError(f"{self.path} has no run {run_id}. Its runs.csv lists each run_id.")
