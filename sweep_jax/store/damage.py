"""Finding the damaged files of a result folder and setting them aside, so that only their runs are computed again."""

from collections.abc import Sequence
from pathlib import Path

from sweep_jax.errors import warn
from sweep_jax.store import checkpoint, files
from sweep_jax.store.folder import ResultFolder


def of_run(folder: ResultFolder, run_id: str, with_model: bool = True) -> files.DamagedError | None:
    """The damage to a finished run's record or model. A model that was deleted to save space is none."""
    try:
        expected = folder.stored_record(run_id).get("model_checksum")
        path = folder.model_path(run_id)
        if with_model and path.exists() and (expected is None or expected != files.checksum(path)):
            folder.model_arrays(run_id)
    except files.DamagedError as error:
        return error
    return None


def set_aside_all(folder: ResultFolder, run_ids: Sequence[str]) -> None:
    """Check every record, and the models and checkpoints of the runs in `run_ids`, which are about to be trained."""
    wanted = set(run_ids)
    for run_id in dict.fromkeys(row["run_id"] for row in folder.manifest()["runs"]):
        if folder.is_finished(run_id) and (damage := of_run(folder, run_id, with_model=run_id in wanted)):
            when = "" if run_id in wanted else " when its own command is run"
            paths = [folder.record_path(run_id), folder.model_path(run_id)]  # the record first: it marks a finished run
            _set_aside(folder, damage, paths, f"That run is computed again{when}.")
    for chunk in checkpoint.chunks(folder.in_flight):
        try:
            checkpoint.verify(chunk, wanted)
        except files.DamagedError as error:
            _set_aside(folder, error, [chunk], "Its runs start again.")


def _set_aside(folder: ResultFolder, damage: files.DamagedError, paths: Sequence[Path], outcome: str) -> None:
    place = folder.place_aside()
    for path in paths:
        if path.exists():
            path.rename(place / path.name)
    warn(f"{damage.fault}, and is now in {place}. {outcome}")
