"""ESP32 CSV logs: a row for each packet, with its CSI as a list of bytes in brackets."""

import numpy as np

from crews_jax.captures.readers.capture import Capture, CaptureError, cut_off, data_subcarriers, unwrap_clock

_MARKER = b"CSI_DATA"
_MAX_DAMAGED_SHARE = 0.2  # serial links garble a row now and then
# Where ESP32-CSI-Tool puts the columns that matter here, for logs without a header.
_NEEDED = {b"mac": 2, b"secondary_channel": 17, b"local_timestamp": 18}
_WIDTHS_WITHOUT_HEADER = (25, 26)
_VALUE_COUNTS = (128, 256, 376, 380, 384, 612)  # the legacy training field, with or without the HT ones


def is_esp32(data: bytes) -> bool:
    return _MARKER in data[: 2**20]


def read_esp32(data: bytes, allow_cut_off: bool) -> Capture:
    """The legacy training field of each row: the only 64 subcarriers that every kind of packet has."""
    names, damaged, last_is_open = None, 0, False
    rows = []
    for line in data.splitlines():
        if b"local_timestamp" in line.lower():
            names = _header(line)
        elif _MARKER in line or line.endswith(b" ]"):  # anything else is the board's own logging
            row = _parse_row(line, names)
            last_is_open = row is None and b"]" not in line
            damaged += row is None
            rows += [row] if row else []
        elif line.strip() and _MARKER.startswith(line):
            last_is_open, damaged = True, damaged + 1

    remarks = [cut_off("row", len(rows) + damaged - 1, allow_cut_off)] if last_is_open else []
    damaged -= last_is_open
    if not rows and not damaged:
        raise CaptureError("an ESP32 log without a row of CSI")
    if damaged > _MAX_DAMAGED_SHARE * (len(rows) + damaged):
        raise CaptureError(f"damaged: {damaged:,} of its {len(rows) + damaged:,} rows do not fit ESP32's columns")
    if damaged:
        remarks.append(f"{damaged:,} of {len(rows) + damaged:,} rows are garbled and were left out")

    source, secondary, clock, values = map(np.array, zip(*rows, strict=True))
    csi = values[:, 1::2] + 1j * values[:, ::2]
    # Subcarriers come in FFT order, but by rising frequency beside a secondary channel. The majority's order is kept.
    in_fft_order = secondary == 0
    centred = np.arange(64) - 32
    subcarriers = np.fft.ifftshift(centred) if in_fft_order.mean() > 0.5 else centred
    minority = in_fft_order != (in_fft_order.mean() > 0.5)
    csi[minority] = np.fft.fftshift(csi[minority], axes=1)
    carries_data = data_subcarriers(subcarriers, 64) & (np.abs(subcarriers) <= 26)
    carries_data[:2] = False  # the hardware overwrites the first four bytes
    csi = csi[:, :, None, None]
    return Capture(
        csi=csi,
        time=unwrap_clock(clock),
        format="ESP32, 20 MHz",
        measured=csi[:, carries_data].any(axis=1),
        subcarriers=subcarriers,
        carries_data=carries_data,
        link=3 * np.unique(source, return_inverse=True)[1] + secondary,
        gain=np.ones((len(rows), 1, 1)),
        remarks=tuple(remarks),
    )


def _cells(text: bytes) -> list[bytes]:
    separator = max(b",", b";", b"\t", key=text.count)
    return [cell.strip(b' "').lower() for cell in text.rstrip(separator + b" ").split(separator)]


def _header(line: bytes) -> list[bytes]:
    names = _cells(line)
    if missing := [name.decode() for name in _NEEDED if name not in names]:
        raise CaptureError(f"an ESP32 log without the column {missing[0]}")
    return names


def _parse_row(line: bytes, names: list[bytes] | None) -> tuple[bytes, int, int, np.ndarray] | None:
    """The transmitter, secondary channel, clock and 128 values of a row, or None if it is garbled."""
    start, end = line.rfind(b"["), line.rfind(b"]")
    if not 0 <= start < end or line.count(_MARKER) != 1:
        return None
    cells = _cells(line[0 if names else line.index(_MARKER) : start] + b"list" + line[end + 1 :])
    if len(cells) not in ((len(names),) if names else _WIDTHS_WITHOUT_HEADER):
        return None
    source, *numbers = (cells[names.index(name) if names else place] for name, place in _NEEDED.items())
    try:
        secondary, clock = (int(number.removesuffix(b".0")) for number in numbers)
        values = np.array(line[start + 1 : end].replace(b",", b" ").split(), dtype=np.int8)
    except (ValueError, OverflowError):
        return None
    is_sound = len(values) in _VALUE_COUNTS and secondary in (0, 1, 2) and len(source) <= 17
    return (source, secondary, clock % 2**32, values[:128]) if is_sound else None
