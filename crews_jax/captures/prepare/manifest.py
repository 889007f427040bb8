"""A user's own list of captures: a row for each recording and receiver."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

from crews_jax.captures.recording import Catalogue, Recording, natural_order
from crews_jax.data.spreadsheet import Row, read_table

MAX_RECEIVERS = 64
MAX_NAME_LENGTH = 200
_WHOLE_NUMBER = re.compile(r"0*([0-9]{1,18}?)(?:[.,]0{1,2})?")
_REFORMATTED_NUMBER = re.compile(r"\d([.,]\d+)?[eE][+-]\d+|[1-9]\d{0,2}([.,' ]\d{3}){1,2}")
_NO_VALUE = re.compile(r"n/a|nan|null|-|\?|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)


def read_manifest(path: str | Path) -> Catalogue:
    """Recordings, receivers and classes come in the order of their names, whatever the order of the rows."""
    path = Path(path).expanduser()
    rows = read_table(path, ("recording", "receiver", "path", "label"), optional=("user",))
    columns = ["recording", "receiver", "label"] + (["user"] if any(row["user"] for row in rows) else [])
    names = {column: _names(rows, column) for column in columns}

    files: dict[str, dict[str, str]] = {}
    first_row: dict[str, int] = {}
    receivers: set[str] = set()
    for index, row in enumerate(rows):
        recording, receiver = names["recording"][index], names["receiver"][index]
        first = first_row.setdefault(recording, index)
        for column in columns[2:]:
            if names[column][index] != names[column][first]:
                raise row.error(
                    f"recording {recording} has the {column} {row[column]!r} here and {rows[first][column]!r} on line "
                    f"{rows[first].line}. Give each recording a name of its own."
                )
        file = str(path.absolute().parent / _relative_path(row))
        if files.setdefault(recording, {}).setdefault(receiver, file) != file:
            raise row.error(f"recording {recording} already has another capture for receiver {receiver}.")
        receivers.add(receiver)
        if len(receivers) > MAX_RECEIVERS:
            raise row.error(f"more than {MAX_RECEIVERS} receivers. A receiver keeps its name in every recording.")

    ordered = tuple(sorted(receivers, key=natural_order))
    recordings = [
        Recording(
            name,
            names["label"][first_row[name]],
            tuple(map(files[name].get, ordered)),
            {"user": names["user"][first_row[name]]} if "user" in names else {},
        )
        for name in sorted(files, key=natural_order)
    ]
    uses = Counter(file for captures in files.values() for file in captures.values())
    repeated = [file for file, count in uses.items() if count > 1]
    warnings = (f"{len(repeated):,} captures are listed more than once, such as {repeated[0]}.",) if repeated else ()
    classes = tuple(sorted(set(names["label"]), key=natural_order))
    return Catalogue("raw", recordings, ordered, classes, warnings=warnings)


def plain_name(text: str) -> str:
    """`3`, `03` and `3.0` are one name, since spreadsheets turn each into the others."""
    number = _WHOLE_NUMBER.fullmatch(unicodedata.normalize("NFKC", text))
    return number[1] if number else " ".join(text.split())


def _names(rows: list[Row], column: str) -> list[str]:
    names = [plain_name(row[column]) for row in rows]
    spellings: dict[str, tuple[str, int]] = {}
    for row, name in zip(rows, names, strict=True):
        if not name or _NO_VALUE.fullmatch(name):
            raise row.error(f"{column} is {name!r}, which stands for a missing value. Fill it in, or remove the row.")
        if _REFORMATTED_NUMBER.fullmatch(name):  # an exponent drops digits, which can merge two recordings
            raise row.error(
                f"{column} is {name!r}, which looks like a number that a spreadsheet reformatted. "
                "Format the column as text, or start its names with a letter."
            )
        if len(name) > MAX_NAME_LENGTH:
            raise row.error(f"{column} is longer than {MAX_NAME_LENGTH} characters.")
        spelling, line = spellings.setdefault(_likeness(name), (name, row.line))
        if spelling != name:
            raise row.error(
                f"{column} is {name!r} here and {spelling!r} on line {line}. "
                "Spell them alike, or make them differ by more than letter case, letter width or a final stop."
            )
    return names


def _likeness(name: str) -> str:
    """Equal for names that are more likely one name mistyped than two."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".,;: ")


def _relative_path(row: Row) -> str:
    text = row["path"].replace("\\", "/")
    return str(Path.home() / text[2:]) if text.startswith("~/") else text
