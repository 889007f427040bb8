"""Finding, among the runs that a folder holds, those that a sweep is about to train.

An id hashes every setting, so it changes when a config gains one. A folder's run is therefore known by what it
computes, and keeps the id under which it was stored.
"""

import collections
import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence

from sweep_jax import identity
from sweep_jax.settings import ignored_settings
from sweep_jax.store import migrations
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.listing import Row, Run, Source, Version
from sweep_jax.types import Json

_ENDS = ("rounds", "target_accuracy")


def as_stored(runs: Sequence[Run], folder: ResultFolder, command: str) -> list[Run]:
    """The runs under the folder's own ids, labels and fingerprints, where it has some for them."""
    manifest = folder.joinable_manifest(command)
    rows, config_type = manifest["runs"], type(runs[0].config)
    listed, defaults = {row["run_id"] for row in rows}, identity.defaults(config_type) | manifest.get("defaults", {})
    unlisted = set(folder.finished_ids()) - listed  # as after damage to the manifest
    labels = {(name, digest): label for row in rows for name, (label, digest) in row.get("versions", {}).items()}

    @functools.cache
    def source_in_folder(source: Source) -> Source:
        earlier = migrations.fingerprints(source.data) if rows else []
        known = next((name for name in earlier if name in manifest["data"].values()), source.fingerprint)
        return dataclasses.replace(source, fingerprint=known)

    @functools.cache
    def ids_without(left_out: frozenset[str]) -> dict[str, str]:
        finished_last = sorted(rows, key=lambda row: folder.is_finished(row["run_id"]))
        return {_computation(row, defaults, left_out): row["run_id"] for row in finished_last}

    def adopted(run: Run) -> Run:
        versions = {
            name: Version(labels.get((name, digest), label) if digest else label, digest)
            for name, (label, digest) in run.versions.items()
        }
        run = dataclasses.replace(run, source=source_in_folder(run.source), versions=versions)
        if run.id in listed:
            return run
        if unlisted and (earlier := migrations.run_id(command, run)) in unlisted:
            return dataclasses.replace(run, id=earlier)
        left_out = frozenset({*ignored_settings(run.typed), *identity.not_computed(config_type)})
        return dataclasses.replace(
            run, id=ids_without(left_out).get(_computation(run.row(), defaults, left_out), run.id)
        )

    return [adopted(run) for run in runs] if rows or unlisted else list(runs)


def of_other_lengths(runs: Sequence[Run], manifest: Mapping[str, Json]) -> dict[str, list[Row]]:
    """By a run's id, the listed runs that differ from it only in when they end."""
    rows, config_type = manifest["runs"], type(runs[0].config)
    ends = {
        tuple(each.get(name) for name in _ENDS)
        for each in (*(row["settings"] for row in rows), *(vars(run.config) for run in runs))
    }
    defaults = identity.defaults(config_type) | manifest.get("defaults", {})

    @functools.cache
    def rows_without(left_out: frozenset[str]) -> dict[str, dict[str, Row]]:
        found: dict[str, dict[str, Row]] = collections.defaultdict(dict)
        for row in rows:
            found[_computation(row, defaults, left_out)][row["run_id"]] = row
        return found

    def others(run: Run) -> list[Row]:
        left_out = frozenset({*_ENDS, *ignored_settings(run.typed), *identity.not_computed(config_type)})
        alike = rows_without(left_out).get(_computation(run.row(), defaults, left_out), {})
        return [row for run_id, row in alike.items() if run_id != run.id]

    return {run.id: others(run) for run in runs} if rows and len(ends) > 1 else {}


def _computation(row: Row, defaults: Mapping[str, Json], left_out: frozenset[str]) -> str:
    digests = {name: Version(*version).identity for name, version in row.get("versions", {}).items()}
    values = {**defaults, **row["settings"], **digests}
    used = {name: value for name, value in values.items() if name.partition(".")[0] not in left_out}
    return json.dumps([row["data"], used], sort_keys=True)
