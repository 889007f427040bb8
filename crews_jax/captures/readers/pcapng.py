"""The frames of a pcapng file, which Wireshark and dumpcap write by default."""

import io
import struct
from collections.abc import Iterator

from crews_jax.captures.readers.capture import CaptureError, cut_off
from crews_jax.captures.readers.packets import end_of_records
from crews_jax.captures.readers.pcap import Frame
from sweep_jax.errors import import_extra

MAGIC = b"\x0a\x0d\x0d\x0a"
_LITTLE_ENDIAN, _PACKET_BLOCK = b"\x4d\x3c\x2b\x1a", 6


def whole(data: bytes) -> tuple[int, int]:
    """Each block starts with its type and its length. Those before the first packet describe the interfaces."""
    block = struct.Struct("<2I" if data[8:12] == _LITTLE_ENDIAN else ">2I")

    def unless_packet(prefix: bytes) -> int:
        kind, length = block.unpack(prefix)
        return len(data) + 1 if kind == _PACKET_BLOCK else length

    start = end_of_records(data, 0, block.size, unless_packet)
    return start, end_of_records(data, start, block.size, lambda prefix: block.unpack(prefix)[1])


def pcapng_frames(data: bytes, allow_cut_off: bool, remarks: list[str]) -> Iterator[Frame]:
    pcapng = import_extra("pcapng", "csi")
    stream, count, end = io.BytesIO(data), 0, 0
    try:
        for block in pcapng.FileScanner(stream):
            end = stream.tell()
            if isinstance(block, pcapng.blocks.EnhancedPacket):
                ticks = block.timestamp_high << 32 | block.timestamp_low
                nanoseconds = ticks * 10**9 // round(1 / block.timestamp_resolution) % 2**63
                count += 1
                yield Frame(nanoseconds, block.interface.link_type, block.packet_data, block.packet_len)
    except pcapng.exceptions.TruncatedFile:
        pass
    except Exception:  # a damaged block can fail anywhere in the library
        raise CaptureError(f"damaged: a pcapng block after packet {count:,} cannot be read") from None
    if end != len(data):
        remarks.append(cut_off("packet", count, allow_cut_off))
