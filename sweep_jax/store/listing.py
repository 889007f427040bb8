"""A planned run, and the row by which a result folder lists it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sweep_jax import identity
from sweep_jax.settings import RunConfig, ignored_settings
from sweep_jax.types import Json, PyTree

ALGORITHM = "code"  # stands among the names of settings for a user's own algorithm

Row = dict[str, Json]


class Version(NamedTuple):
    label: str  # such as Blend#1a2b3c4d, for tables and figures
    digest: str  # of what it computes in this run

    @property
    def identity(self) -> str:
        return f"{self.label.partition('#')[0]}#{self.digest}"


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """One data set, held once for all its runs."""

    name: str  # its data settings, as JSON
    data: PyTree
    fingerprint: str


@dataclasses.dataclass(frozen=True)
class Run:
    id: str
    typed: RunConfig  # the config as the user gave it
    config: RunConfig  # the config that trains: ignored settings are at their defaults
    source: Source
    versions: Mapping[str, Version] = dataclasses.field(default_factory=dict, hash=False)
    warnings: tuple[str, ...] = ()
    better: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)  # of a user's own metrics
    completed: tuple[str, ...] = ()  # the settings that were left open, and filled in from the others or the data

    def computation(self, algorithm_name: str) -> tuple[str, dict[str, Json]]:
        """The algorithm and the settings that its id hashes."""
        digests = {name: version.identity for name, version in self.versions.items() if version.digest}
        name, left_out = digests.pop(ALGORITHM, algorithm_name), identity.not_computed(type(self.config))
        values = identity.stored_values(self.config, digests)
        return name, {key: value for key, value in values.items() if key not in left_out}

    def row(self) -> Row:
        labels = {name: version.label for name, version in self.versions.items()}
        row: Row = {
            "run_id": self.id,
            "settings": identity.stored_values(self.typed, labels),
            "ignored": ignored_settings(self.typed),
            "data": self.source.fingerprint,
            "note": joined_notes([getattr(self.source.data, "note", ""), getattr(self.typed, "data_note", "")]),
        }
        optional = {"warnings": [*self.warnings], "better": {**self.better}, "completed": [*self.completed]}
        row |= {name: value for name, value in optional.items() if value}
        if self.versions:
            row |= {"versions": dict(self.versions), "group": identity.group_id(self.config, labels, row["data"])}
        return row


def joined_notes(notes: Iterable[object]) -> str:
    """Each note once."""
    return "; ".join(dict.fromkeys(part for note in notes if note for part in str(note).split("; ")))


def merge_into(row: Row, again: Row) -> None:
    """Keep all that was said of a run that is listed twice."""
    row["note"] = joined_notes([row["note"], again["note"]])
    if "warnings" in again:
        row["warnings"] = list(dict.fromkeys([*row.get("warnings", ()), *again["warnings"]]))
    row |= {name: again[name] for name in ("better", "longer_run") if name in again}


def with_versions_apart(rows: Sequence[Row]) -> list[Row]:
    """The rows with no two versions under one label, and with a setting `code` if the algorithm has several.

    A label misses an edit that has no effect among default settings. Such an edit shows as two digests in one group.
    """
    first: dict[tuple[str, ...], str] = {}
    shared = {
        (name, label)
        for row in rows
        for name, (label, digest) in row.get("versions", {}).items()
        if first.setdefault((name, label, row["group"]), digest) != digest
    }
    labels = [
        {ALGORITHM: "unrecorded"}
        | {
            name: f"{label}.{digest[:4]}" if (name, label) in shared else label
            for name, (label, digest) in row.get("versions", {}).items()
        }
        for row in rows
    ]
    if len({each[ALGORITHM] for each in labels}) == 1:
        labels = [{name: label for name, label in each.items() if name != ALGORITHM} for each in labels]
    return [row | {"settings": row["settings"] | each} for row, each in zip(rows, labels, strict=True)]
