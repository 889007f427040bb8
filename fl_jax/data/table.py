"""A CSV or Parquet table: a row for each sample, with a label, perhaps a device, and features in the other columns."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fl_jax.data.archive import LIKE_A_PARTITION, Found
from sweep_jax import InputError
from sweep_jax.errors import some_of
from sweep_jax.store import spreadsheet
from sweep_jax.store.names import NO_VALUE, require_one_spelling

MAX_FILE_GIB = 4
MAX_CATEGORIES = 100
_ROW_NUMBERS = re.compile(r"|id|index|row|(sample|row|record)_(id|number)|unnamed:_\d+")
_LIKE_A_SPLIT = re.compile(r"(is_?)?(train|training|val|validation)|(data_?)?(split|set|subset)|fold")
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def read_table(path: Path, label_column: str, client_column: str) -> Found:
    if path.stat().st_size > MAX_FILE_GIB * 2**30:
        raise InputError(f"{path} is larger than {MAX_FILE_GIB} GiB, the limit for a table. Save it as .npz.")
    label, client = spreadsheet.column_name(label_column), spreadsheet.column_name(client_column)
    frame, warnings = (_parquet(path), []) if path.suffix.lower() in (".parquet", ".pq") else _csv(path, label)
    if twice := [name for name in frame.columns[frame.columns.duplicated()] if name]:
        raise InputError(f"{path}: the column {twice[0]} appears twice.")
    for flag, name in (("label", label), ("client", client)):
        if name not in frame and name != "client":
            raise InputError(f"{path} has no column {name} for --{flag}_column; it has {some_of(frame.columns, 20)}.")
    if frame.empty:
        raise InputError(f"{path} has no rows under its header.")
    cells = _Cells(path, frame)

    roles = {"label": label, "client": client, "recording": "recording"}
    roles["test"] = next((name for name in ("test", "is_test") if name in frame), "test")
    arrays = {
        role: cells.values(name, is_name=role in ("client", "recording"))
        for role, name in roles.items()
        if name in frame
    }
    others = [name for name in dict.fromkeys(frame.columns) if name not in roles.values()]
    for name in filter(_LIKE_A_SPLIT.fullmatch, others):
        if set(sides := np.char.lower(cells.values(name).astype(str))) == {"train", "test"} and "test" not in arrays:
            arrays["test"] = sides == "test"
            others = [other for other in others if other != name]
        elif "test" not in arrays:
            raise InputError(
                f"{path}: the column {name} looks like a split. Let it say train or test in each row, or rename it."
            )

    unread = [name for name in others if _ROW_NUMBERS.fullmatch(name) or _is_about_rows(name) or cells.is_empty(name)]
    columns, coded = [], []
    for name in (name for name in others if name not in unread):
        values = cells.values(name)
        if values.dtype.kind != "U":
            columns.append(values[:, None])
        elif len(kinds := np.unique(values)) <= min(MAX_CATEGORIES, len(values) // 2):
            require_one_spelling(kinds, f"{path}: {name}")
            columns.append(values[:, None] == kinds)
            coded.append(name)
        else:
            unread.append(name)
    if not columns:
        raise InputError(f"{path} has no column of features beside {some_of(frame.columns, 20)}.")
    if named := [name or "one without a name" for name in unread if not cells.is_empty(name)]:
        warnings.append(f"{path}: these columns are not used: {some_of(named, 20)}.")
    if coded:
        warnings.append(f"{path}: these columns hold text, and became a feature for each value: {some_of(coded, 20)}.")
    return Found({"x": np.hstack(columns), **arrays}, warnings, next(filter(LIKE_A_PARTITION.fullmatch, unread), ""))


def _is_about_rows(name: str) -> bool:
    """user_id says whose a row is, and user_age is a feature."""
    is_partition = LIKE_A_PARTITION.fullmatch(name) and re.fullmatch(r"[a-z]+(_(id|name|number))?", name)
    return bool(is_partition or _LIKE_A_SPLIT.fullmatch(name))


class _Cells:
    """A frame whose index is each row's line, and whose columns hold numbers or text."""

    def __init__(self, path: Path, frame: pd.DataFrame) -> None:
        self._path, self._frame = path, frame
        self._decimal_comma = _has_decimal_comma(frame)

    def is_empty(self, name: str) -> bool:
        return bool(self._frame[[name]].isna().all(axis=None))

    def values(self, name: str, is_name: bool = False) -> np.ndarray:
        """Numbers if most cells are, and otherwise text. Names are text unless all are numbers."""
        column = self._frame[name]
        if (missing := column.isna()).any():
            raise InputError(
                f"{self._path}, line {missing.idxmax()}: nothing is given for {name}. Fill it, or remove the row."
            )
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(np.int64 if pd.api.types.is_integer_dtype(column) else float)
        if isinstance(column.iloc[0], list | np.ndarray | dict):
            raise InputError(
                f"{self._path}: the column {name} holds lists. Give each number a column, or save an .npz."
            )
        codes, texts = pd.factorize(column.astype(str).map(spreadsheet.trimmed))
        lines = column.index[np.unique(codes, return_index=True)[1]]
        if all(text.lower() in _TRUTH for text in texts):
            texts = [_TRUTH[text.lower()] for text in texts]
        looks = np.array(
            [bool(re.match(r"[-+\u2212$\u20ac\xa3(]?\s?[.,]?\d", text) or NO_VALUE.fullmatch(text)) for text in texts]
        )
        numbers = np.array([bool(spreadsheet.NUMBER.fullmatch(text.replace("\u2212", "-"))) for text in texts])
        is_date = all(re.match(r"\d+[-/:.]\d+[-/:.]\d", text) for text in texts)
        if (
            not numbers.all()
            if is_name
            else is_date or looks[codes].mean() <= 0.5 or (name == "label" and not numbers.any())
        ):
            return np.array(texts, str)[codes]
        rows = (
            spreadsheet.Row(self._path, line, {name: text}, self._decimal_comma)
            for line, text in zip(lines, texts, strict=True)
        )
        return np.array([row.number(name) for row in rows])[codes]


def _has_decimal_comma(frame: pd.DataFrame) -> bool:
    texts = frame.select_dtypes(exclude=["number", "bool"])
    return any(
        spreadsheet.has_decimal_comma(cell.strip())
        for _, column in texts.items()
        for cell in column
        if isinstance(cell, str) and "," in cell
    )


def _parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path, engine="pyarrow")
    except ImportError:
        raise InputError(f'{path}: Parquet needs pyarrow. Install the extra: pip install ".[parquet]"') from None
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis([spreadsheet.column_name(str(name)) for name in frame], axis=1).set_axis(
        range(1, len(frame) + 1)
    )


def _csv(path: Path, label: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows under the header, by their lines, without the blank ones, comments and repeats of the header."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = file.read(spreadsheet.HEAD_CHARACTERS)
        try:
            separator, line, names = spreadsheet.find_header(path, head, [label])
        except InputError as error:
            raise InputError(f"{error} --label_column names another.") from None

        def read(dtype: type | None) -> pd.DataFrame:
            options = {"skip_blank_lines": False, "skipinitialspace": True, "keep_default_na": False, "na_values": [""]}
            exact = {"low_memory": False, "float_precision": "round_trip", "encoding": "utf-8-sig"}
            return pd.read_csv(
                path, sep=separator, skiprows=line, names=range(len(names) + 1), dtype=dtype, **options, **exact
            )

        frame = read(None)
        if _has_decimal_comma(frame):  # then 1.234 may be a thousand, which only its text can tell
            frame = read(str)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except pd.errors.ParserError as error:
        raise InputError(f"{path} is not valid CSV: {str(error).strip()}") from None
    is_plain = isinstance(frame.index, pd.RangeIndex)
    frame.index = pd.RangeIndex(line + 1, line + 1 + len(frame))
    frame = frame.dropna(how="all")
    starts = frame[0].dropna().astype(str).map(spreadsheet.trimmed)
    fillers = starts.index[starts.str.startswith("#") | (starts == "")]
    comments = [at for at in fillers if starts[at] and (starts[at].startswith("# ") or frame.loc[at].count() == 1)]
    blank = [at for at in fillers if not starts[at] and frame.loc[at].count() == 1]
    repeats = frame.index[frame[names.index(label)].map(lambda cell: spreadsheet.column_name(str(cell))) == label]
    like_data = [at for at in comments if frame.loc[at].count() >= len(names)]
    frame = frame.drop(index=[*comments, *blank, *repeats])
    if not is_plain or (longer := frame[len(names)].notna()).any():
        at = longer.idxmax() if is_plain else line + 1
        raise InputError(
            f"{path}, line {at}: more cells than its {len(names)} column names. Quote any that holds {separator!r}."
        )
    warnings = [f"{path}: these lines are not used, as they start with #: {some_of(like_data)}."] * bool(like_data)
    return frame.drop(columns=len(names)).set_axis(names, axis=1), warnings
