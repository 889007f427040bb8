"""ESP32 logs: which training fields a row's numbers hold, by the tables in ESP-IDF's guide to its WiFi driver."""

from collections import Counter

import numpy as np

from crews_jax.captures.readers.capture import Capture, CaptureError, data_subcarriers, unwrap_clock
from crews_jax.captures.readers.esp32_rows import MARKER, Row, garbling, read_rows

_LEGACY = 128  # values of the legacy training field
_LEGACY_COUNTS = (_LEGACY, 256, 376, 380, 384, 612)  # that field, with or without the HT ones
_CONSOLE = 104  # esp-csi's console leaves out the nulls of each field
_CONSOLE_COUNTS = (_CONSOLE, 216, 328, 552)
_PACKED, _UNPACKED = 106, 52  # the bytes of a C5's legacy field of 12 bits, and its values
_TWO_FIELD_COUNTS = (228, 468)  # an STBC packet has a field for each of its two streams


def is_esp32(data: bytes) -> bool:
    return MARKER in data[: 2**20]


def read_esp32(data: bytes, allow_cut_off: bool) -> Capture:
    """Of the older chips, the legacy training field, which every kind of packet has. Of the newer, the whole row."""
    listed, remarks = read_rows(data, allow_cut_off)
    whole = [row for row in listed if row and _is_whole(row)]
    remarks += garbling(len(listed) - len(whole), len(listed))
    count, kept = Counter(counts := [_count_in_use(row) for row in whole]).most_common(1)[0]
    if not count:
        length = len(whole[counts.index(0)].values)
        raise CaptureError(f"its rows have {length:,} values, which fits no known training field of an ESP32")
    if kept < len(whole):
        remarks.append(
            f"{len(whole) - kept:,} of {len(whole):,} rows have another number of subcarriers and were left out"
        )
    rows = [row for row, own in zip(whole, counts, strict=True) if own == count]
    values, secondary = np.array([row.values[:count] for row in rows]), np.array([row.secondary or 0 for row in rows])
    if rows[0].secondary is None:
        name, (csi, subcarriers, carries_data) = "ESP32-C5 or C6", _whole_rows(values)
    elif count == _CONSOLE:
        name, csi, subcarriers = "ESP32 console", _complex(values)[..., None], np.r_[-26:0, 1:27]
        carries_data = data_subcarriers(subcarriers, 64)
    else:
        name, (csi, subcarriers, carries_data) = "ESP32", _legacy_field(_complex(values), secondary)
    csi, macs = csi[:, :, None], np.array([row.mac for row in rows])
    time, origin = unwrap_clock(np.array([row.clock for row in rows]))
    origins = np.array([row.unix_time for row in rows]) - time  # a computer's stamps jitter, so they only set the start
    is_stamped = bool(np.isfinite(origins).mean() > 0.5)
    return Capture(
        csi=csi,
        time=time,
        origin=float(np.nanmedian(origins)) if is_stamped else origin,
        clock_is_shared=is_stamped,
        format=f"{name}, {40 if 64 < len(subcarriers) <= 128 else 20} MHz",
        measured=np.asarray(csi[:, carries_data].any(axis=1)),
        subcarriers=subcarriers,
        carries_data=carries_data,
        link=3 * np.unique(macs, return_inverse=True)[1] + secondary,
        gain=np.ones((len(rows), *csi.shape[2:])),
        remarks=tuple(remarks),
        transmitter=macs,
    )


def _is_whole(row: Row) -> bool:
    count, is_older = len(row.values), row.secondary is not None
    # ESP32-CSI-Tool may print the legacy field alone, after the length of them all.
    is_complete = count == row.length or (is_older and count in (_CONSOLE, *_LEGACY_COUNTS))
    return is_complete and not _has_stray_digit(row.values[4 : _LEGACY if is_older else None])


def _has_stray_digit(values: np.ndarray) -> bool:
    """Firmware that undoes the gain takes a whole row past a byte. Garbling takes one value there."""
    second, first = np.sort(np.abs(np.r_[0, 0, values.astype(int)]))[-2:]
    return bool(first > max(128, 3 * second))


def _count_in_use(row: Row) -> int:
    """How many of the row's first values are read, or 0 if there is no telling what they hold."""
    count = len(row.values)
    if row.secondary is None:
        return count if count == _UNPACKED or (count >= _CONSOLE and count % 2 == 0) else 0
    if count in _LEGACY_COUNTS or (count > _LEGACY and _begins_with_nulls_in_place(row)):
        return _LEGACY
    return _CONSOLE if count in _CONSOLE_COUNTS else 0


def _begins_with_nulls_in_place(row: Row) -> bool:
    """Whether the first 64 subcarriers have the guard band of a legacy field."""
    amplitude = np.abs(_complex(row.values[:_LEGACY]))
    guard = np.fft.fftshift(amplitude)[27:38] if row.secondary else amplitude[27:38]
    return bool(np.median(guard) < 0.1 * np.median(amplitude))


def _complex(values: np.ndarray) -> np.ndarray:
    return values[..., 1::2] + 1j * values[..., ::2]


def _legacy_field(csi: np.ndarray, secondary: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Subcarriers come in FFT order, but by rising frequency beside a secondary channel. The majority's is kept."""
    in_fft_order = secondary == 0
    centred = np.arange(64) - 32
    subcarriers = np.fft.ifftshift(centred) if in_fft_order.mean() > 0.5 else centred
    minority = in_fft_order != (in_fft_order.mean() > 0.5)
    csi[minority] = np.fft.fftshift(csi[minority], axes=1)
    carries_data = data_subcarriers(subcarriers, 64) & (np.abs(subcarriers) <= 26)
    carries_data[:2] = False  # the hardware overwrites the first four bytes
    return csi[..., None], subcarriers, carries_data


def _whole_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """CSI (packet, subcarrier, stream) of a C5 or C6, the subcarriers' numbers, and which carry data."""
    if values.shape[1] == _PACKED and (values[:, 1 : 2 * _UNPACKED : 2] >> 4 == 0).all(axis=1).mean() > 0.9:
        low, high = values[:, : 2 * _UNPACKED : 2], values[:, 1 : 2 * _UNPACKED : 2]
        values = ((high & 0xF ^ 8) - 8) * 256 + (low & 0xFF)
    if values.shape[1] == _UNPACKED:  # every second subcarrier, so no pilot
        return _complex(values)[..., None], np.r_[-26:0:2, 2:27:2], np.ones(_UNPACKED // 2, bool)
    csi = _complex(values).reshape(len(values), 1 + (values.shape[1] in _TWO_FIELD_COUNTS), -1).swapaxes(1, 2)
    size, in_use = csi.shape[1], (csi[..., 0] != 0).mean(axis=0) > 0.5
    centred = np.arange(size) - size // 2
    subcarriers = np.fft.ifftshift(centred) if _is_in_fft_order(np.abs(csi[..., 0]), in_use) else centred
    if size <= 128:
        in_use &= data_subcarriers(subcarriers, 64 if size <= 64 else 128)
    return csi, subcarriers, in_use & (subcarriers != 0)


def _is_in_fft_order(amplitude: np.ndarray, in_use: np.ndarray) -> bool:
    """The order depends on the firmware. In FFT order the first bin is the centre's, and the last is in use."""
    middle = len(in_use) // 2
    if in_use[0] and in_use[middle]:  # an STBC packet has an angle in the centre's bin, which then stands out
        at_start, in_middle = np.abs(amplitude[:, [0, middle]] - amplitude[:, [2, middle - 2]]).mean(axis=0)
        return bool(len(in_use) % 2 and at_start > in_middle)
    return bool(not in_use[0] and in_use[-1])
