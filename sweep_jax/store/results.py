"""Finished runs as an xarray Dataset, and reading a result folder back."""

import json
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from sweep_jax import user_parts
from sweep_jax.errors import InputError, warn
from sweep_jax.parts.slots import Label
from sweep_jax.presets import Applied
from sweep_jax.settings import settings_of, validated
from sweep_jax.store import files, migrations
from sweep_jax.store.algorithms import Listing, side_by_side
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.listing import Row, joined_notes, merge_into, with_versions_apart
from sweep_jax.store.status import UNFINISHED
from sweep_jax.types import Json, PyTree

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")
Variable = tuple[str | tuple[str, str], np.ndarray]  # its dimensions and its values


def assemble(
    command: str,
    rows: Sequence[Row],
    records: Mapping[str, Mapping[str, Json]],
    defaults: Mapping[str, Json],
) -> "xr.Dataset":
    """A `run` for each row that has a record. A curve is NaN at rounds where its run was not evaluated.

    `defaults` holds the settings that a row lacks, as it was stored before they existed.
    """
    import xarray as xr

    rows = with_versions_apart([row for row in rows if row["run_id"] in records])
    finished = [records[row["run_id"]] for row in rows]
    last_rounds = {row["settings"]["rounds"] for row in rows}  # which a run that was cut short does not reach
    rounds = np.array(sorted(last_rounds.union(*(record["round"] for record in finished))), np.int64)

    variables: dict[str, Variable] = {}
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
    variables |= _vectors([record.get("vectors", {}) for record in finished])

    names = list(dict.fromkeys(name for row in rows for name in (*row["settings"], *defaults)))
    columns = {name: [row["settings"].get(name, defaults.get(name)) for row in rows] for name in names}
    columns["run_id"] = [row["run_id"] for row in rows]
    columns["status"] = [record["status"] for record in finished]
    if any(row.get("longer_run") in records for row in rows):
        columns["longer_run"] = [row.get("longer_run", "") for row in rows]
    columns["ignored"] = [" ".join(_ignored(row, names)) for row in rows]
    columns["note"] = [row["note"] for row in rows]
    said = ([*row.get("warnings", ()), *record.get("warnings", ())] for row, record in zip(rows, finished, strict=True))
    columns["warnings"] = ["\n".join(" ".join(text.splitlines()) for text in dict.fromkeys(texts)) for texts in said]
    coordinates = {name: ("run", _column(values)) for name, values in columns.items()}
    attributes = {
        "format_version": files.FORMAT_VERSION,
        "command": command,
        "settings": " ".join(names),
        "note": joined_notes(dict.fromkeys(columns["note"])),
        "completed": " ".join(dict.fromkeys(name for row in rows for name in row.get("completed", ()))),
        "warnings": "",  # those of no one run
        "better": json.dumps({name: way for row in rows for name, way in row.get("better", {}).items()}),
    }
    return xr.Dataset(variables, {"run": np.arange(len(rows)), "round": rounds, **coordinates}, attributes)


def _vectors(of_runs: Sequence[Mapping[str, list]]) -> dict[str, Variable]:
    """Each over `run` and the dimension that its first word names, and NaN or empty past a run's own length."""
    lengths: Counter[str] = Counter()
    for name, values in (item for vectors in of_runs for item in vectors.items()):
        lengths |= Counter({name.partition("_")[0]: len(values)})
    variables: dict[str, Variable] = {}
    for name in dict.fromkeys(name for vectors in of_runs for name in vectors):
        is_text = any(isinstance(value, str) for vectors in of_runs for value in vectors.get(name, ())[:1])
        shape = len(of_runs), lengths[dimension := name.partition("_")[0]]
        table = np.full(shape, "", object) if is_text else np.full(shape, np.nan)
        for row, vectors in zip(table, of_runs, strict=True):
            row[: len(vectors.get(name, ()))] = vectors.get(name, ())
        variables[name] = (("run", dimension), table)
    return variables


def all_warnings(results: "xr.Dataset") -> list[str]:
    """Each warning once, for a report. One that does not hold for every run says for how many it does."""
    by_run: dict[str, set[str]] = {}
    for run_id, texts in zip(results["run_id"].values, results["warnings"].values, strict=True):
        by_run.setdefault(run_id, set()).update(texts.splitlines())
    counts = Counter(text for texts in by_run.values() for text in sorted(texts))
    shares = {
        text: "" if count == len(by_run) else f" ({count:,} of {len(by_run):,} runs)" for text, count in counts.items()
    }
    return [*results.attrs["warnings"].splitlines(), *(text + share for text, share in shares.items())]


def _ignored(row: Row, names: Sequence[str]) -> list[str]:
    """A run also ignores the settings of a part that it lacks or does not use."""
    of_parts = [name for name in names if "." in name]
    unused = [name for name in of_parts if name not in row["settings"] or name.partition(".")[0] in row["ignored"]]
    return [*row["ignored"], *unused]


def _column(values: Sequence[object]) -> np.ndarray:
    """Values that netCDF can hold: None becomes NaN or empty text, and a tuple becomes its flag's text."""
    if any(isinstance(value, str | list) for value in values):
        texts = [":".join(map(str, v)) if isinstance(v, list) else "" if v is None else str(v) for v in values]
        return np.array(texts, dtype=object)
    return np.array(values, dtype=float if None in values else None)


def load_results(*folders: str | Path, unfinished: bool = False) -> "xr.Dataset":
    """Read the runs of one or more result folders, even while a sweep writes them.

    A run whose record is damaged is left out with a warning. A run that a longer one went on from is left out too, as
    that has its curves. If the folders are of several algorithms, a setting
    `algorithm` holds each run's, and a run ignores the settings that its algorithm lacks.

    Args:
        *folders: Each the `out` of a sweep.
        unfinished: Also give the curves so far of runs that are still training, with the status "unfinished".

    Returns:
        The curves over `run` and `round`, as `sweep` gives them.

    Examples:
        >>> from fl_jax import FL, FLConfig
        >>> from sweep_jax import load_results, sweep
        >>> results = sweep(FL, [FLConfig(clients=4, rounds=2)], out="first")
        >>> load_results("first")["status"].item()
        'ok'
    """
    if not folders:
        raise InputError("Name at least one result folder, as in sweep-report FOLDER [FOLDER ...].")
    damaged: list[str] = []
    listed: set[str] = set()
    records: dict[str, dict[str, Json]] = {}
    manifests: dict[str, dict[Path, dict[str, Json]]] = {}
    for folder in map(ResultFolder, folders):
        manifest = folder.manifest()
        manifests.setdefault(manifest["command"], {})[folder.path] = manifest
        listed.update(run_ids := dict.fromkeys(row["run_id"] for row in manifest["runs"]))
        for run_id in run_ids:
            try:
                record = folder.record_so_far(run_id)
            except files.DamagedError as error:
                damaged.append(f"{error.fault}, so that run is left out. Run its sweep again to compute it.")
                continue
            if record and (unfinished or record["status"] != UNFINISHED):
                records[run_id] = max(record, records.get(run_id, record), key=lambda each: len(each["round"]))
    longer = {
        row["run_id"]
        for own in manifests.values()
        for each in own.values()
        for row in each["runs"]
        if "longer_run" in row
    }
    outgrown = longer & {record.get("extends") for record in records.values()}
    listings = {command: _merged(own, records.keys() - outgrown) for command, own in manifests.items()}
    metrics = {name for record in records.values() for name in (*record["metrics"], *record.get("vectors", ()))}
    rows, defaults, of_data, said = (
        side_by_side(listings, metrics) if len(listings) > 1 else listings[manifest["command"]]
    )
    warn(*damaged, *said)
    counts = {
        "have not finished, and are left out": len(listed - records.keys() - longer),
        "have not finished, and no final mean includes them": sum(r["status"] == UNFINISHED for r in records.values()),
    }
    lacking = [f"{count:,} of the {len(listed - outgrown):,} runs {text}." for text, count in counts.items() if count]
    return assemble(", ".join(listings), rows, records, defaults).assign_attrs(
        {"algorithms": len(listings)} if len(listings) > 1 else {},
        warnings="\n".join([*damaged, *said, *lacking]),
        data_settings=" ".join(sorted(of_data)),
    )


def _merged(manifests: Mapping[Path, Mapping[str, Json]], finished: Container[str]) -> Listing:
    """The finished runs in the folders of one algorithm, each once."""
    rows: dict[str, Row] = {}
    fingerprints: dict[str, str] = {}
    data_settings: dict[str, dict[str, Json]] = {}
    for path, manifest in manifests.items():
        of_data = {name for source in manifest["data"] for name in json.loads(source)}
        for name, fingerprint in manifest["data"].items():
            if not migrations.may_be_same_data(fingerprints.setdefault(name, fingerprint), fingerprint):
                raise InputError(f"{path} and an earlier folder hold runs on different data, both named {name}.")
        for row in manifest["runs"]:
            # One data set under two paths is one setting, so that its seeds are averaged together.
            named = {name: value for name, value in row["settings"].items() if name in of_data}
            first = data_settings.setdefault(row["data"], named)
            row["settings"] = {k: v for k, v in row["settings"].items() if k in first or k not in named} | first
            merge_into(rows.setdefault(repr([row["run_id"], sorted(row["settings"].items())]), row), row)
    return Listing(
        [row for row in rows.values() if row["run_id"] in finished],
        {name: value for manifest in manifests.values() for name, value in manifest.get("defaults", {}).items()},
        {name for source in fingerprints for name in json.loads(source)},
    )


def load_config(folder: str | Path, run_id: str, config_type: type[T], **overrides: object) -> T:
    """Rebuild a run's config. A user's own part is only its label there, unless it is given again as an override.

    Args:
        folder: The `out` of a sweep.
        run_id: From its results or its `runs.csv`.
        config_type: The algorithm's config class.
        **overrides: Settings to change, and your own parts.

    Examples:
        >>> from fl_jax import FL, FLConfig
        >>> from sweep_jax import load_config, sweep
        >>> results = sweep(FL, [FLConfig(clients=4, rounds=2)], out="first")
        >>> load_config("first", results["run_id"].item(), FLConfig).clients
        4
    """
    return stored_config(config_type, ResultFolder(folder).row(run_id)["settings"], overrides)


def stored_config(config_type: type[T], stored: Mapping[str, Json], overrides: Mapping[str, object]) -> T:
    """The config of a row's settings. A part that is given again takes the numbers that it had in that run."""
    settings = settings_of(config_type)
    values = {name: value for name, value in stored.items() if name in settings}
    values |= {name: Label(value) for name, value in values.items() if settings[name].choices and "#" in str(value)}
    if "preset" in values and hasattr(config_type, "preset_reads"):
        values["preset"] = Applied(values["preset"])
    if unknown := [name for name in (*stored, *overrides) if name.partition(".")[0] not in settings]:
        raise InputError(f"{unknown[0]} is not a setting of {config_type.__name__}.")
    of_parts = {name: value for name, value in stored.items() if "." in name}
    return validated(user_parts.with_values(config_type(**values), of_parts | dict(overrides)))


def load_model(folder: str | Path, run_id: str) -> dict[str, PyTree]:
    """The nested dict of arrays that `Algorithm.model` gave for a finished run.

    Args:
        folder: The `out` of a sweep.
        run_id: From its results or its `runs.csv`.

    Examples:
        >>> from fl_jax import FL, FLConfig
        >>> from sweep_jax import load_model, sweep
        >>> results = sweep(FL, [FLConfig(clients=4, rounds=2)], out="first")
        >>> load_model("first", results["run_id"].item())["theta"].shape
        (4810,)
    """
    if not ResultFolder(folder).model_path(run_id).exists():
        raise InputError(f"{folder} has no model of run {run_id}: it is unknown, unfinished or diverged.")
    model: dict[str, PyTree] = {}
    for name, array in ResultFolder(folder).model_arrays(run_id).items():
        *parents, leaf = name.split("/")
        branch = model
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = array
    return model
