"""Labels, by recording or by interval of time, from a table of their own or from a manifest's columns."""

import dataclasses
import datetime
import itertools
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TypeVar

from crews_jax.captures.recording import Catalogue, Interval, Recording, natural_order
from sweep_jax import InputError
from sweep_jax.store.names import NO_VALUE, likeness, plain_name
from sweep_jax.store.spreadsheet import Row, read_table

MAX_NAME_LENGTH = 200
TIMES = ("start_s", "end_s")
_OF_CAPTURES = ("recording", "receiver", "path", "label", "began_s", *TIMES)
_OF_TRAINING_FILE = "x present test note recipe norms seconds session warnings class_names receiver_names doppler_hz"
_REFORMATTED_NUMBER = re.compile(r"\d([.,]\d+)?[eE][+-]\d+|[1-9]\d{0,2}([.,' ]\d{3}){1,2}")
_ON_A_STOPWATCH = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_Key = TypeVar("_Key", bound=Hashable)


def read_labels(path: str | Path) -> Catalogue:
    """The recordings or their intervals, without receivers."""
    rows, warnings = read_table(path, ("recording", "label"), TIMES, others=is_fact)
    recordings, of_columns = labelled(rows, needs_labels=True)
    return Catalogue("raw", recordings, (), classes_of(recordings), warnings=(*warnings, *of_columns))


def is_fact(column: str) -> bool:
    """Whether a column says something of a recording, such as its room or day, that a training file can keep."""
    taken = (*_OF_CAPTURES, *_OF_TRAINING_FILE.split(), "format_version")
    return bool(re.fullmatch(r"[^\W\d]\w{0,40}", column)) and column not in taken


def classes_of(recordings: Sequence[Recording]) -> tuple[str, ...]:
    return tuple(sorted({each.label for each in recordings} - {""}, key=natural_order))


def labelled(rows: list[Row], needs_labels: bool) -> tuple[list[Recording], list[str]]:
    """A recording without captures for each name and interval, in their order, and warnings."""
    keys = list(zip(names(rows, "recording"), map(_interval, rows), strict=True))
    marked = [at for at, row in enumerate(rows) if needs_labels or row["label"]]
    labels, facts, warnings = _agreed([rows[at] for at in marked], [keys[at] for at in marked], "label"), {}, []
    for fact in [name for name in rows[0].cells if is_fact(name) and any(row[name] for row in rows)]:
        try:
            facts[fact] = _agreed(rows, keys, fact)
        except InputError as error:
            if fact == "user":
                raise
            warnings.append(f"The column {fact} is not used. {error}")  # it may hold a remark, or a receiver's place
    row_of = dict(zip(reversed(keys), reversed(rows), strict=True))
    ordered = sorted(row_of, key=lambda key: (natural_order(key[0]), key[1] or ()))
    if len({interval is None for _, interval in ordered}) > 1:
        row = next(row_of[key] for key in ordered if key[1] is None)
        raise row.error("start_s and end_s are empty, and other rows have them. Give them in every row, or in none.")
    for before, after in itertools.pairwise(ordered if needs_labels else ()):
        if before[0] == after[0] and before[1] and after[1] and after[1].start < before[1].end - 1e-6:
            raise row_of[after].error(
                f"its interval overlaps that of line {row_of[before].line}. A moment can have only one label."
            )
    return [
        Recording(key[0], labels.get(key, ""), (), {fact: of[key] for fact, of in facts.items()}, key[1])
        for key in ordered
    ], warnings


def _interval(row: Row) -> Interval | None:
    if not any(row[name] for name in TIMES):
        return None
    interval = Interval(*(seconds(row, name) for name in TIMES))
    if interval.end <= interval.start:
        raise row.error(f"end_s is {row['end_s']}, which is not after its start_s, {row['start_s']}.")
    return interval


def seconds(row: Row, column: str) -> float:
    """From a number, from 1:05 or 0:01:05, or from a date and time with its zone, as Unix time."""
    if watch := _ON_A_STOPWATCH.fullmatch(text := row[column]):
        return 3600 * int(watch[1] or 0) + 60 * int(watch[2]) + float(watch[3].replace(",", "."))
    if ":" not in text:
        return dataclasses.replace(row, cells={column: re.sub(r"(?<=\d) ?s$", "", text)}).number(column)
    try:
        if (moment := datetime.datetime.fromisoformat(text)).tzinfo:
            return moment.timestamp()
    except ValueError:
        pass
    raise row.error(
        f"{column} is {text!r}. Write seconds, minutes and seconds as in 1:05, or a time with its date and zone as in "
        "2025-03-01T14:05:00+01:00."
    )


def _agreed(rows: list[Row], keys: list[_Key], column: str) -> dict[_Key, str]:
    """A column's value for each recording or interval, on which its rows must agree."""
    first: dict[_Key, tuple[str, Row]] = {}
    for row, key, name in zip(rows, keys, names(rows, column), strict=True):
        known, earlier = first.setdefault(key, (name, row))
        if name != known:
            raise row.error(
                f"recording {row['recording']} has the {column} {row[column]!r} here and {earlier[column]!r} on line "
                f"{earlier.line}. Give each recording a name of its own, or each interval a start_s and an end_s."
            )
    return {key: name for key, (name, _) in first.items()}


def names(rows: list[Row], column: str) -> list[str]:
    found = [plain_name(row[column]) for row in rows]
    spellings: dict[str, tuple[str, int]] = {}
    for row, name in zip(rows, found, strict=True):
        if not name or NO_VALUE.fullmatch(name):
            raise row.error(f"{column} is {name!r}, which stands for a missing value. Fill it in, or remove the row.")
        if _REFORMATTED_NUMBER.fullmatch(name):  # an exponent drops digits, which can merge two recordings
            raise row.error(
                f"{column} is {name!r}, which looks like a number that a spreadsheet reformatted. "
                "Format the column as text, or start its names with a letter."
            )
        if len(name) > MAX_NAME_LENGTH:
            raise row.error(f"{column} is longer than {MAX_NAME_LENGTH} characters.")
        spelling, line = spellings.setdefault(likeness(name), (name, row.line))
        if spelling != name:
            raise row.error(
                f"{column} is {name!r} here and {spelling!r} on line {line}. "
                "Spell them alike, or make them differ by more than letter case, letter width or a final stop."
            )
    return found
