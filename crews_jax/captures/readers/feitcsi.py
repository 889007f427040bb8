"""Logs of FeitCSI, for the Intel AX200 and AX210. A record is the firmware's header of 272 bytes, and the CSI."""

import struct

from crews_jax.captures.readers.capture import Capture
from crews_jax.captures.readers.packets import Packet, as_capture, end_of_records, int16_csi, records

# CSI bytes, antennas, streams, tones, the transmitter, a clock in microseconds, and the rate's flags.
HEADER = struct.Struct("<I42x2B4xI12x6s14x2I176x")
_AX = 4  # in bits 8 to 10 of those flags
_MOST_TONES = 1992


def _length(prefix: bytes) -> int:
    size, antennas, streams, tones, *_ = HEADER.unpack(prefix)
    is_possible = 1 <= antennas <= 4 and 1 <= streams <= 4 and 1 <= tones <= _MOST_TONES
    return HEADER.size + size if is_possible and size == 4 * tones * antennas * streams else 0


def is_feitcsi(data: bytes) -> bool:
    return len(data) >= HEADER.size and _length(data[: HEADER.size]) > 0


def whole(data: bytes) -> tuple[int, int]:
    return 0, end_of_records(data, 0, HEADER.size, _length)


def read_feitcsi(data: bytes, allow_cut_off: bool) -> Capture:
    packets = []
    remarks: list[str] = []
    for record in records(data, 0, HEADER.size, _length, allow_cut_off, remarks):
        _, antennas, streams, tones, address, clock, rate = HEADER.unpack_from(record)
        csi = int16_csi(record[HEADER.size :], tones, antennas, streams)
        packets.append(Packet(clock, csi, address, is_ax=rate >> 8 & 7 == _AX))
    return as_capture(packets, "FeitCSI", remarks)
