"""Finished runs as an xarray Dataset, and reading a result folder back."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sweep_jax import own
from sweep_jax.errors import InputError
from sweep_jax.parts.slots import Label
from sweep_jax.settings import settings_of, validated
from sweep_jax.store import files
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.listing import Row, with_versions_apart
from sweep_jax.types import Json, PyTree

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")


def assemble(
    command: str,
    rows: Sequence[Row],
    records: Mapping[str, Mapping[str, Json]],
    defaults: Mapping[str, Json],
) -> "xr.Dataset":
    """A `run` for each row that has a record. A curve is NaN at rounds where its run was not evaluated.

    `defaults` holds the settings that a row leaves out.
    """
    import xarray as xr

    rows = with_versions_apart([row for row in rows if row["run_id"] in records])
    finished = [records[row["run_id"]] for row in rows]
    rounds = np.array(sorted({at for record in finished for at in record["round"]}), np.int64)

    variables: dict[str, Any] = {}
    for name in dict.fromkeys(name for record in finished for name in record["metrics"]):
        values = [record["metrics"].get(name) for record in finished]
        if any(isinstance(value, list) for value in values):
            curves = np.full((len(rows), len(rounds)), np.nan)
            for curve, record, value in zip(curves, finished, values, strict=True):
                if value is not None:
                    curve[np.searchsorted(rounds, record["round"])] = value
            variables[name] = (("run", "round"), curves)
        else:
            variables[name] = ("run", _column(values))

    names = list(dict.fromkeys(name for row in rows for name in (*row["settings"], *defaults)))
    columns = {name: [row["settings"].get(name, defaults.get(name)) for row in rows] for name in names}
    columns["run_id"] = [row["run_id"] for row in rows]
    columns["status"] = [record["status"] for record in finished]
    columns["ignored"] = [" ".join(_ignored(row, names)) for row in rows]
    columns["note"] = [row["note"] for row in rows]
    coordinates: dict[str, Any] = {name: ("run", _column(values)) for name, values in columns.items()}
    attributes = {
        "format_version": files.FORMAT_VERSION,
        "command": command,
        "settings": " ".join(names),
        "note": "; ".join(note for note in dict.fromkeys(columns["note"]) if note),
    }
    return xr.Dataset(variables, {"run": np.arange(len(rows)), "round": rounds, **coordinates}, attributes)


def _ignored(row: Row, names: Sequence[str]) -> list[str]:
    """A run also ignores the settings of a part that it lacks or does not use."""
    of_parts = [name for name in names if "." in name]
    unused = [name for name in of_parts if name not in row["settings"] or name.partition(".")[0] in row["ignored"]]
    return [*row["ignored"], *unused]


def _column(values: Sequence[Any]) -> np.ndarray:
    """Values that netCDF can hold: None becomes NaN or empty text, and a tuple becomes its flag's text."""
    if any(isinstance(value, str | list) for value in values):
        texts = [":".join(map(str, v)) if isinstance(v, list) else "" if v is None else str(v) for v in values]
        return np.array(texts, dtype=object)
    return np.array(values, dtype=float if None in values else None)


def load_results(*folders: str | Path) -> "xr.Dataset":
    """Read the finished runs of one or more result folders of the same command, even while a sweep writes them."""
    rows: dict[str, Json] = {}
    records: dict[str, Json] = {}
    commands = {}
    fingerprints: dict[str, str] = {}
    data_settings: dict[str, Any] = {}
    defaults: dict[str, Json] = {}
    for folder in map(ResultFolder, folders):
        manifest = folder.manifest()
        commands[manifest["command"]] = folder.path
        defaults |= manifest.get("defaults", {})
        records |= folder.records([row["run_id"] for row in manifest["runs"]])
        for name, fingerprint in manifest["data"].items():
            if fingerprints.setdefault(name, fingerprint) != fingerprint:
                raise InputError(f"{folder.path} and an earlier folder hold runs on different data, both named {name}.")
        for row in manifest["runs"]:
            # One data set under two paths is one setting, so that its seeds are averaged together.
            named = {name: row["settings"][name] for name in json.loads(next(iter(manifest["data"])))}
            row["settings"] |= data_settings.setdefault(row["data"], named)
            rows.setdefault(repr([row["run_id"], row["settings"]]), row)
    if len(commands) != 1:
        found = ", ".join(f"{path} is of {command}" for command, path in commands.items())
        raise InputError(f"Results can be read from folders of one command: {found or 'none was given'}.")
    return assemble(next(iter(commands)), list(rows.values()), records, defaults)


def load_config(folder: str | Path, run_id: str, config_type: type[T], **overrides: object) -> T:
    """Rebuild a run's config. A user's own part is only its label there, unless it is given again as an override."""
    return stored_config(config_type, ResultFolder(folder).row(run_id)["settings"], overrides)


def stored_config(config_type: type[T], stored: Mapping[str, Json], overrides: Mapping[str, object]) -> T:
    """The config of a row's settings. A part that is given again takes the numbers that it had in that run."""
    settings = settings_of(config_type)
    values = {name: value for name, value in stored.items() if name in settings}
    values |= {name: Label(value) for name, value in values.items() if settings[name].choices and "#" in str(value)}
    if unknown := [name for name in (*stored, *overrides) if name.partition(".")[0] not in settings]:
        raise InputError(f"{unknown[0]} is not a setting of {config_type.__name__}.")
    of_parts = {name: value for name, value in stored.items() if "." in name}
    return validated(own.with_values(config_type(**values), of_parts | dict(overrides)))


def load_model(folder: str | Path, run_id: str) -> dict[str, PyTree]:
    """The nested dict of arrays that `Algorithm.model` gave for a finished run."""
    path = ResultFolder(folder).model_path(run_id)
    if not path.exists():
        raise InputError(f"{folder} has no model of run {run_id}: it is unknown, unfinished or diverged.")
    try:
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        files.require_known_version(path, int(arrays.pop("format_version")))
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    model: dict[str, PyTree] = {}
    for name, array in arrays.items():
        *parents, leaf = name.split("/")
        branch = model
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = array
    return model
