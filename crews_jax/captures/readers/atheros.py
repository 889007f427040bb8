"""Logs of the Atheros CSI Tool. A record is its length, a header of 25 bytes, the CSI and the WiFi frame.

The header has the byte order of the machine that logged it. Some versions put one byte before the first record.
"""

import functools
import struct
from collections.abc import Callable

import numpy as np

from crews_jax.captures.readers.capture import Capture
from crews_jax.captures.readers.packets import Packet, as_capture, end_of_records, records
from sweep_jax.errors import import_extra

_FIELDS = "HQHH4x3B4xH"  # length, clock, CSI bytes, channel, tones, antennas, streams, frame bytes
_PREFIX = struct.calcsize(f"<{_FIELDS}")
_TRANSMITTER = slice(10, 16)  # of a WiFi frame


def is_packed(size: int, tones: int, antennas: int, streams: int) -> bool:
    """Whether `size` bytes are such a packet's values, at 20 bits each, with at most a word of padding."""
    is_possible = tones in (56, 114) and 1 <= antennas <= 3 and 1 <= streams <= 3
    return is_possible and 0 <= 8 * size - 20 * tones * antennas * streams < 64


def unpacker() -> Callable[[bytes, int, int, int], np.ndarray]:
    """A function from a checked payload, with its tones, antennas and streams, to CSI (tone, antenna, stream)."""
    csiread = import_extra("csiread", "csi")
    decoders = {tones: csiread.Atheros(None, 3, 3, tones=tones, if_report=False) for tones in (56, 114)}

    def unpack(payload: bytes, tones: int, antennas: int, streams: int) -> np.ndarray:
        # The antenna runs fastest in the tool's own reader, and the stream in csiread, so it is told them swapped.
        header = struct.pack(f"<{_FIELDS}", 0, 0, len(payload), 0, tones, streams, antennas, 0)
        decoders[tones].pmsg(header[2:] + payload + bytes(4))
        return decoders[tones].csi[0, :, :streams, :antennas].swapaxes(1, 2).copy()

    return unpack


def _length(order: str, prefix: bytes) -> int:
    length, _, size, megahertz, *shape, frame = struct.unpack(order + _FIELDS, prefix)
    is_sound = 2 + length == _PREFIX + size + frame and 2000 < megahertz < 7200
    return 2 + length if is_sound and (not size or is_packed(size, *shape)) else 0


def _framing(data: bytes) -> tuple[int, str] | None:
    """Where the first record starts, and the byte order."""
    starts = [(start, order) for start in (0, 1) for order in "<>" if start + _PREFIX <= len(data)]
    return next(((start, order) for start, order in starts if _length(order, data[start : start + _PREFIX])), None)


def is_atheros(data: bytes) -> bool:
    return _framing(data) is not None


def whole(data: bytes) -> tuple[int, int]:
    start, order = _framing(data) or (0, "<")
    return start, end_of_records(data, start, _PREFIX, functools.partial(_length, order))


def read_atheros(data: bytes, allow_cut_off: bool) -> Capture:
    start, order = _framing(data) or (0, "<")
    packets, unpack, without_csi = [], unpacker(), 0
    remarks: list[str] = []
    for record in records(data, start, _PREFIX, functools.partial(_length, order), allow_cut_off, remarks):
        _, clock, size, _, *shape, _ = struct.unpack_from(order + _FIELDS, record)
        payload, frame = record[_PREFIX : _PREFIX + size], record[_PREFIX + size :]
        if size:
            packets.append(Packet(clock, unpack(payload, *shape), frame[_TRANSMITTER]))
        without_csi += not size
    if without_csi:
        remarks.append(f"{without_csi:,} records hold no CSI and were left out")
    return as_capture(packets, "Atheros", remarks)
