"""Users' CSV files, as spreadsheets save them and as people type them.

pandas reads every row of data. It can neither find a header nor tell a row's line, for which `csv` looks at the text.
"""

import contextlib
import csv
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sweep_jax.errors import InputError, some_of

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 256 * 2**20  # for `read_table`; a manifest of all 260,000 Widar captures takes 25 MB
MAX_TITLE_ROWS = 50
SEPARATORS = ",;\t|"

_NUMBER = re.compile(r"[+\N{MINUS SIGN}-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_FRACTION_WITH_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True, slots=True)
class Row:
    """One row under the header. `row["label"]` is a cell's trimmed text, empty for an absent optional column."""

    path: Path
    line: int
    cells: dict[str, str]  # every column of the file, in its order, under the names `column_name` gives
    decimal_comma: bool  # some cell of the file can only be read with a decimal comma

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, cause: str) -> InputError:
        """An error to raise, which names the file and this line."""
        return InputError(f"{self.path}, line {self.line}: {cause}")

    def number(self, column: str) -> float:
        """The cell as a finite number, with a decimal point or comma. An ambiguous `1,234` is refused."""
        text = self[column].replace("\N{MINUS SIGN}", "-")
        if not is_number(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise self.error(f"{column} is {text!r}, which is not a plain number such as 12 or 0.25.")
        grouped = _MAYBE_THOUSANDS.fullmatch(text)
        if grouped and (grouped[1] == ",") != self.decimal_comma:
            raise self.error(
                f"{column} is {text!r}, where {grouped[1]!r} may mark decimals or thousands. "
                "Save the file with decimal points and no thousands separators."
            )
        return value

    def integer(self, column: str) -> int:
        """The cell as a whole number; `3.0` counts."""
        value = self.number(column)
        if not value.is_integer():
            raise self.error(f"{column} is {self[column]!r}, which is not a whole number.")
        return int(value)


class Table(NamedTuple):
    rows: list[Row]
    warnings: list[str]  # of the rows and columns that are not used


class Sheet(NamedTuple):
    path: Path
    titles: list[str]  # of the columns, as they are written
    cells: "pd.DataFrame"  # by line and by the column's place; numbers or text, and NaN where empty
    decimal_comma: bool
    warnings: list[str]


class _Header(NamedTuple):
    separator: str
    line: int
    titles: list[str]
    above: dict[int, list[str]]  # the rows before it, by line
    below: dict[int, list[str]]  # those after it, as far as the first that holds data


def read_table(
    path: str | Path, required: Sequence[str], optional: Sequence[str] = (), others: Callable[[str], bool] | None = None
) -> Table:
    """The rows of `read_sheet`, each with text in every `required` column. `others` says which more are used."""
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB for a table.")
    sheet = read_sheet(path, required)
    names, asked = list(map(column_name, sheet.titles)), (*required, *optional)
    asked += tuple(name for name in names if others and others(name) and names.count(name) == 1)
    if twice := [name for name in asked if names.count(name) > 1]:
        raise InputError(f"{path}: the column {twice[0]} appears {names.count(twice[0])} times.")
    texts, rows = _texts(sheet.cells), []
    for line, cells in texts.items():
        rows.append(row := Row(path, line, dict(zip(names, cells, strict=True)), sheet.decimal_comma))
        if empty := [name for name in required if not row[name]]:
            raise row.error(f"nothing is given for {', '.join(empty)}.")
    filled = [at for at in range(len(names)) if any(cells[at] for cells in texts.values())]
    unread = [names[at] or f"number {at + 1}" for at in filled if names[at] not in asked]
    return Table(rows, [f"{path}: these columns are not used: {some_of(unread, 20)}."] * bool(unread) + sheet.warnings)


def read_sheet(path: Path, required: Sequence[str], as_text: Collection[str] | None = None, advice: str = "") -> Sheet:
    """A UTF-8 CSV file with at least one row. Its header is the first row that names every `required` column.

    A title, blank rows, `#` comments and repeats of the header are skipped. Those that could be data are named in the
    warnings. With `as_text`, every column counts as data, and one that it does not name may be read as numbers.
    `advice` ends the refusal of a file without that header.
    """
    import pandas as pd

    try:
        header = _find_header(path, required, advice)
        names, first = list(map(column_name, header.titles)), next(reversed(header.below.values()), [])
        if as_text is None:
            needed, enough = [names.index(name) for name in required], len(required)
        else:
            needed = [at for at, cell in enumerate(first[: len(names)]) if cell]
            enough = len(needed) // 2 + 1
        used = [line for line, row in header.above.items() if needed and _is_like(row, first, needed)]
        cells = _cells(path, header, used, [at for at, name in enumerate(names) if as_text is None or name in as_text])
        fillers = _fillers(path, cells, header.titles, names.index(required[0]))
        decimal_comma = has_decimal_comma(cells := cells.drop(index=list(fillers)))
        if decimal_comma and as_text is not None:  # then 1.234 may be a thousand, which only its text can tell
            del cells
            cells = _cells(path, header, used, range(len(names))).drop(index=list(fillers))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except pd.errors.ParserError as error:
        raise InputError(f"{path} is not valid CSV: {str(error).strip()}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if cells.empty:
        raise InputError(f"{path} has no rows under its header.")
    wide = {line: row for line, row in (header.above | fillers).items() if _filled(row) >= max(2, enough)}
    lines = [line for line, row in wide.items() if line not in used and not _is_header(row, header.titles)]
    text = f"{path}: these lines are not used, as they start with # or are a title above the header: {some_of(lines)}."
    return Sheet(path, header.titles, cells, decimal_comma, [text] * bool(lines))


def _cells(path: Path, header: _Header, used: list[int], texts: Iterable[int]) -> "pd.DataFrame":
    """The rows `used` above the header and those below it, but for empty ones. The columns `texts` stay text."""
    import pandas as pd

    width, types = len(header.titles), dict.fromkeys(texts, str)
    exact = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}  # later, the default
    starts = [*header.above, header.line]
    top = starts.index(used[0]) if used else len(starts)

    def read(columns: int, usecols: range | None = None) -> pd.DataFrame:
        with path.open(encoding="utf-8-sig") as file:
            list(islice(_split(path, file, header.separator, strict=False), top))  # skiprows miscounts wrapped titles
            return pd.read_csv(
                file,
                sep=header.separator,
                skiprows=[at for at, line in enumerate(starts[top:]) if line not in used],
                names=range(columns),
                usecols=usecols,
                dtype=types,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                **exact,
            ).copy()  # which joins the columns into blocks, as wide tables need

    cells, lines = None, list(header.below)
    if all(len(row) <= width + 1 for row in [*map(header.above.__getitem__, used), *header.below.values()]):
        with contextlib.suppress(pd.errors.ParserError):
            cells = read(width + 1)  # of a longer first row, pandas would take the first cells for an index
    if cells is None or cells.pop(width).notna().any() or cells.empty or any(_holding(cells, "\n")):
        lines = _checked_lines(path, header)
        cells = read(width, range(width)) if cells is None else cells
    onwards = max([header.line, *lines]) + 1 + np.arange(len(cells))  # where each row takes one line
    cells.index = pd.Index(np.r_[used, lines, onwards][: len(cells)], int)
    return cells.dropna(how="all")


def _checked_lines(path: Path, header: _Header) -> list[int]:
    """The first line of each row under the header. A stray quote is refused, and so are cells beyond the last name."""
    lines, width = [], len(header.titles)
    with path.open(encoding="utf-8-sig") as file:
        for line, cells in _split(path, file, header.separator, strict=True):
            if line > header.line and any(map(trimmed, cells[width:])) and not trimmed(cells[0]).startswith("# "):
                raise InputError(
                    f"{path}, line {line}: more cells than column names (line {header.line}: {width} names, line "
                    f"{line}: {len(cells)} cells). Quote any cell that holds {header.separator!r}."
                )
            lines += [line] * (line > header.line)
    return lines


def _split(path: Path, lines: Iterable[str], separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line number and cells."""
    # Spaces after a closing quote are harmless, but the strict mode that catches an unclosed quote refuses them.
    spaces = re.compile(rf'" +(?=[{re.escape(separator)}\n]|\Z)')
    closed = (spaces.sub('"', text) for text in lines)
    reader, line = csv.reader(closed, delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:  # under the wrong separator a wide row is one overlong cell
            raise InputError(f"{path}, line {line}: not valid CSV ({error}). Check its quotes.") from None


def _find_header(path: Path, required: Sequence[str], advice: str) -> _Header:
    """The first row that names every required column. One with a single cell may be a title, and comes last."""
    with path.open(encoding="utf-8-sig") as file:
        head = list(islice(file, MAX_TITLE_ROWS + 10))

    def missing(titles: list[str]) -> list[str]:
        return [name for name in required if name not in map(column_name, titles)]

    def candidates(separator: str) -> Iterator[_Header]:
        above: dict[int, list[str]] = {}
        for line, cells in _split(path, head, separator, strict=False):
            if any(titles := list(map(trimmed, cells))):
                yield _Header(separator, line, titles, above, {})
                if _filled(titles) > 1 and not missing(titles):
                    return
            above = above | {line: titles}

    if not (found := [each for separator in SEPARATORS for each in candidates(separator)]):
        raise InputError(f"{path} is empty.")
    header = min(
        found, key=lambda each: (len(missing(each.titles)), _filled(each.titles) < 2, each.line, -len(each.titles))
    )
    names = list(map(column_name, header.titles))
    if absent := missing(header.titles):
        raise InputError(
            f"{path} has no column named {', '.join(absent)}. It needs a header row with {', '.join(required)}, "
            f"separated by commas, semicolons or tabs; line {header.line} has {', '.join(names)[:200]!r}.{advice}"
        )
    for line, cells in islice(_split(path, head, header.separator, strict=False), len(header.above) + 1, None):
        header.below[line] = row = list(map(trimmed, cells))
        if _filled(row) > 1 and not _is_note(row) and not _is_header(row, header.titles):
            break
    return header


def _fillers(path: Path, cells: "pd.DataFrame", titles: list[str], key: int) -> dict[int, list[str]]:
    """The blank rows, the comments, and the headers of files that were joined. Rows of data fill the column `key`."""
    header = list(map(_as_title, titles))
    words = {title for title in header if isinstance(title, str)} | {header[key]}
    lines = cells.index
    for at in (key, 0, len(titles) - 1):  # they leave few rows to look at one by one
        column, allowed = cells[at].loc[lines], words | {header[at]}
        odd = [cell for cell in column.unique() if (text := _text(cell))[:1] in "#" or _as_title(text) in allowed]
        lines = lines[column.isin(odd) | column.isna()]  # in pandas 2, isin may miss NaN
    comments = [text for text in _holding(cells[[0]], "#") if trimmed(text).startswith("# ")]
    rows = _texts(cells.loc[lines.union(cells.index[cells[0].isin(comments)])])
    for line, row in rows.items():
        if set(found := list(map(_as_title, row))) == set(header) and found != header:
            raise InputError(f"{path}, line {line}: the header comes again in another order. Give all rows one order.")
    return {line: row for line, row in rows.items() if _is_note(row) or _is_header(row, titles)}


def _is_note(row: Sequence[str]) -> bool:
    """Whether it is blank or a comment. `#3` beside other cells is a name."""
    return row[0].startswith("# ") or (row[0][:1] in "#" and not any(row[1:]))


def _is_header(row: Sequence[str], titles: Sequence[str]) -> bool:
    return list(map(_as_title, row)) == list(map(_as_title, titles))


def _as_title(text: str) -> str | float:
    """The title of a numbered column has become a number where it comes again."""
    return float(text.replace(",", ".")) if text.isascii() and is_number(text) else column_name(text)


def _is_like(cells: Sequence[str], row: Sequence[str], needed: Iterable[int]) -> bool:
    """Whether cells above the header are data like `row`, as in a sheet that was sorted with its header."""
    pairs = dict(enumerate(zip(cells, row, strict=False)))
    fits = (at in pairs and pairs[at][0] and (is_number(pairs[at][0]) or not is_number(pairs[at][1])) for at in needed)
    return _filled(cells) > 1 and not any(cells[len(row) :]) and not cells[0].startswith("#") and all(fits)


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _text(cell: object) -> str:
    return "" if cell != cell else trimmed(str(cell))


def _texts(cells: "pd.DataFrame") -> dict[int, list[str]]:
    return {line: list(map(_text, row)) for line, row in zip(cells.index, cells.to_numpy(object), strict=True)}


def _holding(cells: "pd.DataFrame", mark: str) -> Iterator[str]:
    """The cells of text in which the mark occurs."""
    for _, column in cells.select_dtypes(exclude=["number", "bool"]).items():
        if column.dtype != "str" or column.str.contains(mark, regex=False).any():  # far faster, where pandas has it
            yield from (cell for cell in column.to_numpy(object) if isinstance(cell, str) and mark in cell)


def has_decimal_comma(cells: "pd.DataFrame") -> bool:
    """Whether some cell can only be read with one."""
    texts = map(trimmed, _holding(cells, ","))
    return any(_FRACTION_WITH_COMMA.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text) for text in texts)


def column_name(title: str) -> str:
    """`Arrival Time`, `arrival-time` and `ARRIVAL_TIME` are all `arrival_time`, and `arrival (s)` is `arrival_s`."""
    return re.sub(r"[\s_(\[-]+", "_", title.casefold().lstrip("#").strip().rstrip(")]"))


def trimmed(cell: str) -> str:
    if cell.isascii():
        return cell.strip(" \t\n\x1a")
    visible = re.sub("[\u200b\u2060\ufeff]", "", cell).replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", visible).strip()


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))
