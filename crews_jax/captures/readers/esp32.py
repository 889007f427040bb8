"""ESP32 CSV logs: a row for each packet, with its CSI as a list of whole numbers in brackets."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from crews_jax.captures.readers.capture import Capture, CaptureError, cut_off, data_subcarriers, unwrap_clock

_MARKER = b"CSI_DATA"
_END_OF_ROW = re.compile(rb'( \]|(,-?\d+){4}\]"?)$')
_MAX_DAMAGED_SHARE = 0.2  # serial links garble a row now and then
_LEGACY_COUNTS = (128, 256, 376, 380, 384, 612)  # the legacy training field, with or without the HT ones
_CONSOLE_COUNT = 104  # that field without its nulls


class _Layout(NamedTuple):
    """The number of columns, and the places of those that matter."""

    width: int
    mac: int
    clock: int
    secondary: int | None  # the ESP32-C5 and C6 have no such column, and no fixed first field
    length: int | None = None


_WITHOUT_HEADER = {
    layout.width: layout
    for layout in (
        _Layout(15, 2, 9, None, 12),  # esp-csi on a C5 or C6
        _Layout(25, 2, 18, 17),  # esp-csi on the others
        _Layout(26, 2, 18, 17),  # ESP32-CSI-Tool
        _Layout(28, 5, 21, 20),  # esp-csi's console, without and with its two gains
        _Layout(30, 5, 21, 20),
    )
}


class _Row(NamedTuple):
    mac: str
    clock: int
    secondary: int | None
    values: np.ndarray


def is_esp32(data: bytes) -> bool:
    return _MARKER in data[: 2**20]


def read_esp32(data: bytes, allow_cut_off: bool) -> Capture:
    """Of the older chips, the legacy training field, which every kind of packet has. Of the newer, the whole row."""
    rows, remarks = _rows(data, allow_cut_off)
    count, kept = Counter(len(row.values) for row in rows).most_common(1)[0]
    if kept < len(rows):
        remarks.append(
            f"{len(rows) - kept:,} of {len(rows):,} rows have another number of subcarriers and were left out"
        )
    rows = [row for row in rows if len(row.values) == count]
    values, secondary = np.array([row.values for row in rows]), np.array([row.secondary or 0 for row in rows])
    csi = values[:, 1::2] + 1j * values[:, ::2]
    if rows[0].secondary is None:
        name, (subcarriers, carries_data) = "ESP32-C5 or C6", _by_nulls(csi)
    elif count == _CONSOLE_COUNT:
        name, subcarriers = "ESP32 console", np.r_[-26:0, 1:27]
        carries_data = data_subcarriers(subcarriers, 64)
    else:
        name, (csi, subcarriers, carries_data) = "ESP32", _legacy_field(csi, secondary)
    csi, macs = csi[:, :, None, None], np.array([row.mac for row in rows])
    return Capture(
        csi=csi,
        time=unwrap_clock(np.array([row.clock for row in rows])),
        format=f"{name}, {40 if 64 < len(subcarriers) <= 128 else 20} MHz",
        measured=csi[:, carries_data].any(axis=1),
        subcarriers=subcarriers,
        carries_data=carries_data,
        link=3 * np.unique(macs, return_inverse=True)[1] + secondary,
        gain=np.ones((len(rows), 1, 1)),
        remarks=tuple(remarks),
        transmitter=macs,
    )


def _legacy_field(csi: np.ndarray, secondary: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Subcarriers come in FFT order, but by rising frequency beside a secondary channel. The majority's is kept."""
    in_fft_order = secondary == 0
    centred = np.arange(64) - 32
    subcarriers = np.fft.ifftshift(centred) if in_fft_order.mean() > 0.5 else centred
    minority = in_fft_order != (in_fft_order.mean() > 0.5)
    csi[minority] = np.fft.fftshift(csi[minority], axes=1)
    carries_data = data_subcarriers(subcarriers, 64) & (np.abs(subcarriers) <= 26)
    carries_data[:2] = False  # the hardware overwrites the first four bytes
    return csi, subcarriers, carries_data


def _by_nulls(csi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The subcarriers' numbers and which carry data, for chips whose order depends on their firmware.

    The nulls tell the order: in FFT order the first bin is the centre's, and the last is in use.
    """
    size, in_use = csi.shape[1], (csi != 0).mean(axis=0) > 0.5
    centred = np.arange(size) - size // 2
    subcarriers = np.fft.ifftshift(centred) if not in_use[0] and in_use[-1] else centred
    if size <= 128:
        in_use &= data_subcarriers(subcarriers, 64 if size <= 64 else 128)
    return subcarriers, in_use


def _rows(data: bytes, allow_cut_off: bool) -> tuple[list[_Row], list[str]]:
    layout, damaged, last_is_open = None, 0, False
    rows = []
    for line in data.splitlines():
        if b"local_timestamp" in line.lower():
            layout = _header(line)
        elif _MARKER in line or _END_OF_ROW.search(line[-40:]):  # anything else is the board's own logging
            row = _parse_row(line, layout)
            last_is_open = row is None and b"]" not in line
            damaged += row is None
            rows += [row] if row else []
        elif line.strip() and _MARKER.startswith(line):
            last_is_open, damaged = True, damaged + 1

    if damaged > 1 and b"[" not in data[data.index(_MARKER) :]:
        raise CaptureError(
            "an ESP32 log whose CSI is not a list in brackets; let the console write decimal, not base64"
        )
    remarks = [cut_off("row", len(rows) + damaged - 1, allow_cut_off)] if last_is_open else []
    damaged -= last_is_open
    if not rows and not damaged:
        raise CaptureError("an ESP32 log without a row of CSI")
    if damaged > _MAX_DAMAGED_SHARE * (len(rows) + damaged):
        raise CaptureError(f"damaged: {damaged:,} of its {len(rows) + damaged:,} rows do not fit ESP32's columns")
    if damaged:
        remarks.append(f"{damaged:,} of {len(rows) + damaged:,} rows are garbled and were left out")
    return rows, remarks


def _cells(text: bytes) -> list[bytes]:
    separator = max(b",", b";", b"\t", key=text.count)
    return [cell.strip(b' "').lower() for cell in text.rstrip(separator + b" ").split(separator)]


def _header(line: bytes) -> _Layout:
    places = {name.decode(errors="replace"): place for place, name in enumerate(_cells(line))}
    secondary = places.get("secondary_channel", places.get("channel_secondary"))
    for name in ("mac", "local_timestamp", *(["len"] if secondary is None else [])):
        if name not in places:
            raise CaptureError(f"an ESP32 log without the column {name}")
    if secondary is None and "sig_mode" in places:
        raise CaptureError("an ESP32 log without the column secondary_channel")
    length = places["len"] if secondary is None else None
    return _Layout(len(_cells(line)), places["mac"], places["local_timestamp"], secondary, length)


def _parse_row(line: bytes, header: _Layout | None) -> _Row | None:
    """None if the row is garbled."""
    start, end = line.rfind(b"["), line.rfind(b"]")
    if not 0 <= start < end or line.count(_MARKER) != 1:
        return None
    cells = _cells(line[0 if header else line.index(_MARKER) : start] + b"list" + line[end + 1 :])
    layout = header or _WITHOUT_HEADER.get(len(cells))
    if layout is None or len(cells) != layout.width or len(cells[layout.mac]) > 17:
        return None
    try:
        clock = int(cells[layout.clock].removesuffix(b".0"))
        secondary, length = (None if at is None else int(cells[at].removesuffix(b".0")) for at in layout[3:])
        values = np.array(line[start + 1 : end].replace(b",", b" ").split(), dtype=np.int16)
    except (ValueError, OverflowError):
        return None
    if secondary is None:
        fits = len(values) == length and len(values) >= _CONSOLE_COUNT and len(values) % 2 == 0
    else:
        fits, values = secondary in (0, 1, 2) and len(values) in (_CONSOLE_COUNT, *_LEGACY_COUNTS), values[:128]
    if not fits or _has_stray_digit(values):
        return None
    return _Row(cells[layout.mac].decode(errors="replace"), clock % 2**32, secondary, values)


def _has_stray_digit(values: np.ndarray) -> bool:
    """Firmware that undoes the gain takes a whole row past a byte. Garbling takes one value there."""
    second, first = np.sort(np.abs(values[4:].astype(int)))[-2:]
    return bool(first > max(128, 3 * second))
