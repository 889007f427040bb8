"""The frames of a pcapng file, which Wireshark and dumpcap write by default."""

import io
from collections.abc import Iterator

from crews_jax.captures.readers.capture import CaptureError, cut_off
from crews_jax.captures.readers.pcap import Frame
from sweep_jax.errors import import_extra

MAGIC = b"\x0a\x0d\x0d\x0a"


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
