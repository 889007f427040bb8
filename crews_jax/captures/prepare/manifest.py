"""A user's own list of captures: a row for each recording and receiver."""

import contextlib
import dataclasses
import functools
import os
import unicodedata
from collections.abc import Callable
from pathlib import Path

from crews_jax.captures.prepare import labels
from crews_jax.captures.recording import Catalogue, natural_order
from sweep_jax import InputError
from sweep_jax.errors import some_of
from sweep_jax.store.names import NO_VALUE
from sweep_jax.store.spreadsheet import Row, read_table

MAX_RECEIVERS = 64


def read_manifest(path: str | Path, needs_labels: bool = True, labels_path: str | None = None) -> Catalogue:
    """Recordings, receivers and classes come in the order of their names, whatever the order of the rows.

    Unless it `needs_labels`, a recording may have none, and its label is then empty. Recordings may then share a
    capture, since nothing is trained on it. `labels_path` names a table that holds the labels in its place.
    """
    path = Path(path).expanduser()
    columns = ("recording", "receiver", "path", "label", "began_s", *labels.TIMES)
    required = 3 + (needs_labels and not labels_path)
    rows, warnings = read_table(path, columns[:required], columns[required:], others=labels.is_fact)
    recordings, of_columns = labels.labelled(rows, needs_labels and not labels_path)
    files, began = _captures(path, rows, may_share=not needs_labels)
    if labels_path:
        if any(each.label or each.interval for each in recordings):
            raise InputError(f"--labels={labels_path}: {path} has labels or intervals too. Keep them in one file.")
        table, facts = labels.read_labels(labels_path), {each.name: each.facts for each in recordings}
        if strangers := sorted({each.name for each in table.recordings} - files.keys()):
            raise InputError(f"--labels={labels_path}: {path} has no recording named {some_of(strangers)}.")
        recordings = [dataclasses.replace(each, facts=facts[each.name] | each.facts) for each in table.recordings]
        warnings += table.warnings
        if idle := sorted(files.keys() - {each.name for each in recordings}):
            warnings.append(f"{labels_path} has no label for these recordings, which are not used: {some_of(idle)}.")

    receivers = tuple(sorted({receiver for own in files.values() for receiver in own}, key=natural_order))
    recordings = [
        dataclasses.replace(
            each,
            paths=tuple(map(files[each.name].get, receivers)),
            began=tuple(map(began[each.name].get, receivers)) if each.name in began else (),
        )
        for each in recordings
    ]
    return Catalogue("raw", recordings, receivers, labels.classes_of(recordings), warnings=(*warnings, *of_columns))


def _captures(
    path: Path, rows: list[Row], may_share: bool
) -> tuple[dict[str, dict[str, str]], dict[str, dict[str, float]]]:
    """Each capture's file, and when it began, by recording and receiver."""
    files: dict[str, dict[str, str]] = {}
    began: dict[str, dict[str, float]] = {}
    receivers: set[str] = set()
    first_use: dict[str, tuple[str, str, Row]] = {}
    listing = functools.cache(_entries_by_likeness)
    named = list(zip(rows, labels.names(rows, "recording"), labels.names(rows, "receiver"), strict=True))
    for row, recording, receiver in named:
        file = str(_as_on_disk(path.absolute().parent / _relative_path(row), listing))
        if files.setdefault(recording, {}).setdefault(receiver, file) != file:
            raise row.error(f"recording {recording} already has another capture for receiver {receiver}.")
        if row["path"] and not NO_VALUE.fullmatch(row["path"]):  # those stand for no capture
            other_recording, other_receiver, other = first_use.setdefault(file, (recording, receiver, row))
            if other_receiver != receiver or (not may_share and other_recording != recording):
                raise row.error(
                    f"{row['path']} is listed twice, here and on line {other.line}. A capture belongs to one recording "
                    "and one receiver, so correct or remove one of the rows. The intervals of a capture share their "
                    "recording's name."
                )
        if row["began_s"]:
            start = labels.seconds(row, "began_s")
            if began.setdefault(recording, {}).setdefault(receiver, start) != start:
                raise row.error(f"an earlier row has another began_s for {row['path']}.")
        receivers.add(receiver)
        if len(receivers) > MAX_RECEIVERS:
            raise row.error(f"more than {MAX_RECEIVERS} receivers. A receiver keeps its name in every recording.")
    for row, recording, receiver in named:
        if recording in began and receiver not in began[recording] and not NO_VALUE.fullmatch(row["path"]):
            raise row.error(f"began_s is empty, and other captures of recording {recording} have one. Fill it in.")
    return files, began


def _as_on_disk(path: Path, listing: Callable[[Path], dict[str, list[Path]]]) -> Path:
    """macOS and Windows find a file in any letter case, and macOS with its accents in either Unicode form."""
    if os.path.exists(path) or path.parent == path:  # noqa: PTH110  (unlike Path.exists, it never raises)
        return path
    alike = listing(_as_on_disk(path.parent, listing)).get(_loosely(path.name), [])
    exact = [entry for entry in alike if unicodedata.normalize("NFC", entry.name) == path.name]
    return found[0] if len(found := exact or alike) == 1 else path


def _entries_by_likeness(folder: Path) -> dict[str, list[Path]]:
    entries: dict[str, list[Path]] = {}
    with contextlib.suppress(OSError, ValueError):  # the reader names a missing file
        for entry in folder.iterdir():
            entries.setdefault(_loosely(entry.name), []).append(entry)
    return entries


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _relative_path(row: Row) -> str:
    text = row["path"].replace("\\", "/")
    return str(Path.home() / text[2:]) if text.startswith("~/") else text
