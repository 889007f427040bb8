"""Logs of PicoScenes. A record holds named segments, and then the WiFi frame.

The CSI segment holds a card's own bytes. csiread's reader of whole files picks wrong tones for the AX200 and trusts
every length, so the segments are opened here, and only the packed values go to its decoders.
"""

import struct
from collections import Counter
from collections.abc import Callable

import numpy as np

from crews_jax.captures.readers import atheros, feitcsi, intel
from crews_jax.captures.readers.capture import Capture, CaptureError
from crews_jax.captures.readers.packets import IN_ORDER, Packet, as_capture, end_of_records, int16_csi, records

MAGIC = b"\x15\x03\x15\x20"
_PREFIX = struct.Struct("<I4s2xB")  # the length of the rest, the magic, and the number of segments
_CARDS = {0x9300: "QCA9300", 0x5300: "Intel 5300", 0x2000: "AX200", 0x2100: "AX210"}
_CSI_HEADERS = {  # by version: card, packet format, MHz, tones, streams, antennas, extra streams, ports, CSI bytes
    1: struct.Struct("<HbH20xH3BBI"),
    2: struct.Struct("<HbH20xH3BB2xI"),
    3: struct.Struct("<HbH20xH3B2xB2xI"),
    4: struct.Struct("<HxbH20xH3B2xB2xI"),
}
_FIRST_AX_FORMAT = 3
_MAX_RECORD = 2**26

_Segments = dict[bytes, tuple[int, bytes]]  # each one's version and content, by its name


def _length(prefix: bytes) -> int:
    length, magic, _ = _PREFIX.unpack(prefix)
    return 4 + length if magic == MAGIC and length < _MAX_RECORD else 0


def whole(data: bytes) -> tuple[int, int]:
    return 0, end_of_records(data, 0, _PREFIX.size, _length)


def read_picoscenes(data: bytes, allow_cut_off: bool) -> Capture:
    packets, unpackers = [], (atheros.unpacker(), intel.unpacker())
    remarks: list[str] = []
    cards: Counter[str] = Counter()
    for number, record in enumerate(records(data, 0, _PREFIX.size, _length, allow_cut_off, remarks), 1):
        try:
            card, packet = _packet(*_segments(record), *unpackers)
        except (struct.error, KeyError):
            raise CaptureError(f"damaged: the segments of packet {number:,} are incomplete") from None
        packets.append(packet)
        cards[card] += 1
    if len(cards) > 1:
        raise CaptureError(f"it mixes the packets of two cards, {' and '.join(cards)}; log each to a file of its own")
    return as_capture(packets, " ".join(["PicoScenes", *cards]), remarks)


def _segments(record: bytes) -> tuple[_Segments, bytes]:
    """The segments, and the WiFi frame that follows them."""
    segments, start = {}, _PREFIX.size
    for _ in range(_PREFIX.unpack_from(record)[2]):
        length, letters = struct.unpack_from("<IB", record, start)
        name, version = struct.unpack_from(f"<{letters}sH", record, start + 5)
        segments[name.rstrip(b"\0")] = version, record[start + 7 + letters : start + 4 + length]
        start += 4 + length
    return segments, record[start:]


def _packet(
    segments: _Segments, frame: bytes, of_atheros: Callable[..., np.ndarray], of_intel: Callable[..., np.ndarray]
) -> tuple[str, Packet]:
    version, content = segments[b"CSI"]
    if version not in _CSI_HEADERS:
        raise CaptureError(f"its CSI segments have version {version}, and versions 1 to 4 can be read")
    header = _CSI_HEADERS[version]
    number, standard, megahertz, tones, streams, antennas, extra, selection, size = header.unpack_from(content)
    if (card := _CARDS.get(number)) is None:
        raise CaptureError(f"logged by device {number:#06x}; the cards that can be read: {', '.join(_CARDS.values())}")
    (payload,) = struct.unpack_from(f"{size}s", content, header.size)
    if b"MVMExtra" in segments:  # the AX cards leave the common clock at 0, and pass on the header that FeitCSI logs
        clock = feitcsi.HEADER.unpack_from(segments[b"MVMExtra"][1], 2)[5]
    else:
        (clock,) = struct.unpack_from("<Q", segments[b"RxSBasic"][1], 2)

    shape = tones, antennas, streams + extra
    if card == "QCA9300" and atheros.is_packed(size, *shape):
        csi = of_atheros(payload, *shape)
    elif card == "Intel 5300":
        csi = of_intel(payload, antennas)
    elif card.startswith("AX") and 0 < size == 4 * np.prod(shape) and max(shape[1:]) <= 4:
        csi = int16_csi(payload, *shape)
    else:
        raise CaptureError(f"damaged: {size:,} bytes of CSI are said to hold {' x '.join(map(str, shape))} values")
    ports = tuple(selection >> 2 * chain & 3 for chain in range(4)) if card == "Intel 5300" else IN_ORDER
    return card, Packet(clock, csi, frame[10:16], standard >= _FIRST_AX_FORMAT, megahertz, ports)
