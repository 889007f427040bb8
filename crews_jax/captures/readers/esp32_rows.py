"""The text of an ESP32 log: a row for each packet, with its CSI as a list of whole numbers in brackets."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from crews_jax.captures.readers.capture import CaptureError, cut_off

MARKER = b"CSI_DATA"
_LIST = b"\0list"  # stands for the brackets while a row is cut into cells
_END_OF_ROW = re.compile(rb'( \]|(,-?\d+){4}\]"?)(,[\d.]+)?$')
_UNIX_TIME = re.compile(rb"[12]\d{9}\.\d+")  # from a board whose time was set, or added by the computer that logs it
_MAX_DAMAGED_SHARE = 0.2  # serial links garble a row now and then


class _Columns(NamedTuple):
    """The places of the columns that matter."""

    data: int
    mac: int
    clock: int
    secondary: int | None  # the ESP32-C5 and C6 have no such column
    length: int | None


# By the list's distance from the marker. What a logger adds before the one or after the other makes no difference.
_OF_FIRMWARE = {
    columns.data: columns
    for columns in (
        _Columns(14, 2, 9, None, 12),  # esp-csi on a C5 or C6
        _Columns(24, 2, 18, 17, 22),  # esp-csi on the others
        _Columns(25, 2, 18, 17, 24),  # ESP32-CSI-Tool
        _Columns(27, 5, 21, 20, 25),  # esp-csi's console, without and with its two gains
        _Columns(29, 5, 21, 20, 27),
    )
}


class Row(NamedTuple):
    mac: str
    clock: int
    secondary: int | None
    length: int | None  # how many values the firmware had
    values: np.ndarray
    unix_time: float  # NaN if the row has none


class _Line(NamedTuple):
    cells: list[bytes]
    numbers: bytes
    columns: _Columns | None


def read_rows(data: bytes, allow_cut_off: bool) -> tuple[list[Row | None], list[str]]:
    """Each row, or None for one that is garbled, and remarks."""
    header, last_is_open = None, False
    lines: list[_Line | None] = []
    for text in data.splitlines():
        if b"local_timestamp" in text.lower():
            header = _header(text)
        elif MARKER in text or _END_OF_ROW.search(text[-60:]) or (text.strip() and MARKER.startswith(text)):
            lines.append(_line(text, header))  # anything else is the board's own logging
            last_is_open = b"]" not in text

    if len(lines) > 1 and b"[" not in data[data.index(MARKER) :]:
        raise CaptureError(
            "an ESP32 log whose CSI is not a list in brackets; let the console write decimal, not base64"
        )
    remarks = [cut_off("row", len(lines) - 1, allow_cut_off)] if last_is_open else []
    lines = lines[: len(lines) - last_is_open]
    if not lines:
        raise CaptureError("an ESP32 log without a row of CSI")

    # A row that lost or gained a comma may fit another firmware's columns, so the commonest count for all.
    shapes = Counter((line.columns, line.cells.index(_LIST)) for line in lines if line)
    columns, place = max(shapes, key=shapes.__getitem__, default=(None, None))
    if place is not None and columns is None:
        raise CaptureError(
            f"an ESP32 log with its list in column {place + 1}, as neither a header nor a known firmware has it; "
            "put a header above it that names mac, local_timestamp, len, data and any secondary_channel"
        )
    return [
        _row(line.cells, line.numbers, columns) if line and columns and line.columns == columns else None
        for line in lines
    ], remarks


def whole(data: bytes) -> tuple[int, int]:
    header = re.search(rb"(?i)local_timestamp.*\n", data)
    return header.end() if header and header.start() < data.find(b"[", data.find(MARKER)) else 0, data.rfind(b"\n") + 1


def garbling(garbled: int, total: int) -> list[str]:
    """Refuse a log with so many garbled rows, or return the remarks to make."""
    if garbled > _MAX_DAMAGED_SHARE * total:
        raise CaptureError(f"damaged: {garbled:,} of its {total:,} rows are garbled")
    return [f"{garbled:,} of {total:,} rows are garbled and were left out"] if garbled else []


def _cells(text: bytes) -> list[bytes]:
    separator = max(b",", b";", b"\t", key=text.count)
    return [cell.strip(b' "').lower() for cell in text.rstrip(separator + b" ").split(separator)]


def _header(text: bytes) -> _Columns:
    cells = _cells(text)
    places = {name.decode(errors="replace"): place for place, name in enumerate(cells)}
    secondary = places.get("secondary_channel", places.get("channel_secondary"))
    for name in ("mac", "local_timestamp", *(["len"] if secondary is None else [])):
        if name not in places:
            raise CaptureError(f"an ESP32 log without the column {name}")
    if secondary is None and "sig_mode" in places:
        raise CaptureError("an ESP32 log without the column secondary_channel")
    data = places.get("csi_data", places.get("data", len(cells) - 1))
    return _Columns(data, places["mac"], places["local_timestamp"], secondary, places.get("len"))


def _line(text: bytes, header: _Columns | None) -> _Line | None:
    """A row that does not fit its header has its firmware's columns: esp-csi's logger has one header for all chips."""
    start, end = text.rfind(b"["), text.rfind(b"]")
    if not 0 <= start < end or text.count(MARKER) != 1:
        return None
    cells = [_LIST if _LIST in cell else cell for cell in _cells(text[:start] + _LIST + text[end + 1 :])]
    if header and cells.index(_LIST) == header.data:
        return _Line(cells, text[start + 1 : end], header)
    marker = next((at for at, cell in enumerate(cells[: cells.index(_LIST)]) if MARKER.lower() in cell), 0)
    return _Line(cells[marker:], text[start + 1 : end], _OF_FIRMWARE.get(cells.index(_LIST) - marker))


def _row(cells: list[bytes], numbers: bytes, columns: _Columns) -> Row | None:
    try:
        mac, clock = cells[columns.mac], int(cells[columns.clock].removesuffix(b".0"))
        secondary, length = (None if at is None else int(cells[at].removesuffix(b".0")) for at in columns[3:])
        values = np.array(numbers.replace(b",", b" ").split(), dtype=np.int16)
    except (ValueError, OverflowError, IndexError):
        return None
    if len(mac) > 17 or secondary not in (None, 0, 1, 2):
        return None
    stamps = (float(cell) for cell in reversed(cells[columns.data - 2 :]) if _UNIX_TIME.fullmatch(cell))
    return Row(mac.decode(errors="replace"), clock % 2**32, secondary, length, values, next(stamps, np.nan))
