"""The UDP datagrams of a classic pcap file."""

import struct
from typing import NamedTuple

from crews_jax.captures.readers.capture import CaptureError, cut_off

# A file's first four bytes give its byte order and the nanoseconds in one tick of its clock.
PCAP_MAGICS = {
    b"\xd4\xc3\xb2\xa1": ("<", 1000),
    b"\xa1\xb2\xc3\xd4": (">", 1000),
    b"\x4d\x3c\xb2\xa1": ("<", 1),
    b"\xa1\xb2\x3c\x4d": (">", 1),
}
_LINK_HEADER_BYTES = {1: 14, 113: 16, 276: 20}  # Ethernet, and the two forms of `tcpdump -i any`
_MAX_PACKET = 2**18
_IPV4, _UDP = 0x45, 17


class Datagram(NamedTuple):
    nanoseconds: int
    payload: bytes


def read_datagrams(data: bytes, port: int, allow_cut_off: bool) -> tuple[list[Datagram], list[str]]:
    """The datagrams sent to `port`, and remarks. Other traffic is passed over."""
    if len(data) < 24:
        raise CaptureError("cut off inside its pcap header")
    order, tick = PCAP_MAGICS[data[:4]]
    (link_type,) = struct.unpack_from(f"{order}I", data, 20)
    if link_type not in _LINK_HEADER_BYTES:
        raise CaptureError(f"a pcap of link type {link_type}, while Nexmon sends its CSI as UDP over Ethernet")
    record = struct.Struct(f"{order}4I")

    datagrams, start, count = [], 24, 0
    while start + record.size <= len(data):
        seconds, ticks, kept, sent = record.unpack_from(data, start)
        if not 0 < kept <= sent <= _MAX_PACKET:
            raise CaptureError(f"damaged: packet {count + 1:,} claims {kept:,} of {sent:,} bytes")
        end = start + record.size + kept
        if end > len(data):
            break
        ip = data[start + record.size + _LINK_HEADER_BYTES[link_type] : end]
        if len(ip) >= 28 and ip[0] == _IPV4 and ip[9] == _UDP and int.from_bytes(ip[22:24]) == port:
            if kept < sent:
                raise CaptureError(f"cut off: packet {count + 1:,} keeps {kept} of {sent} bytes (use tcpdump -s 0)")
            datagrams.append(Datagram(seconds * 10**9 + ticks * tick, ip[28:]))
        start, count = end, count + 1
    return datagrams, [cut_off("packet", count, allow_cut_off)] if start != len(data) else []
