"""The frames of a classic pcap file, and the UDP datagrams in them."""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.readers.packets import end_of_records, records

# A file's first four bytes give its byte order and the nanoseconds in one tick of its clock.
PCAP_MAGICS = {
    b"\xd4\xc3\xb2\xa1": ("<", 1000),
    b"\xa1\xb2\xc3\xd4": (">", 1000),
    b"\x4d\x3c\xb2\xa1": ("<", 1),
    b"\xa1\xb2\x3c\x4d": (">", 1),
}
_LINK_HEADER_BYTES = {1: 14, 113: 16, 276: 20}  # Ethernet, and the two forms of `tcpdump -i any`
_FILE_HEADER, _FRAME_HEADER = 24, 16  # bytes
_MAX_PACKET = 2**18
_IPV4, _UDP = 0x45, 17


class Frame(NamedTuple):
    nanoseconds: int
    link_type: int
    kept: bytes
    sent: int  # its length on the wire


class Datagram(NamedTuple):
    nanoseconds: int
    payload: bytes


def _other_link(link_type: int) -> CaptureError:
    return CaptureError(f"a pcap of link type {link_type}, while Nexmon sends its CSI as UDP over Ethernet")


def _length(order: str, prefix: bytes) -> int:
    kept, sent = struct.unpack_from(f"{order}2I", prefix, 8)
    return _FRAME_HEADER + kept if 0 < kept <= sent <= _MAX_PACKET else 0


def whole(data: bytes) -> tuple[int, int]:
    length_of = functools.partial(_length, PCAP_MAGICS[data[:4]][0])
    return _FILE_HEADER, end_of_records(data, _FILE_HEADER, _FRAME_HEADER, length_of)


def pcap_frames(data: bytes, allow_cut_off: bool, remarks: list[str]) -> Iterator[Frame]:
    if len(data) < _FILE_HEADER:
        raise CaptureError("cut off inside its pcap header")
    order, tick = PCAP_MAGICS[data[:4]]
    (link_type,) = struct.unpack_from(f"{order}I", data, 20)
    if link_type not in _LINK_HEADER_BYTES:
        raise _other_link(link_type)
    for record in records(data, _FILE_HEADER, _FRAME_HEADER, functools.partial(_length, order), allow_cut_off, remarks):
        seconds, ticks, _, sent = struct.unpack_from(f"{order}4I", record)
        yield Frame(seconds * 10**9 + ticks * tick, link_type, record[_FRAME_HEADER:], sent)


def datagrams_to(port: int, frames: Iterable[Frame]) -> list[Datagram]:
    """Other traffic is passed over."""
    datagrams, other_link = [], None
    for number, (nanoseconds, link_type, kept, sent) in enumerate(frames, 1):
        if link_type not in _LINK_HEADER_BYTES:
            other_link = link_type
            continue
        ip = kept[_LINK_HEADER_BYTES[link_type] :]
        if len(ip) >= 28 and ip[0] == _IPV4 and ip[9] == _UDP and int.from_bytes(ip[22:24]) == port:
            if len(kept) < sent:
                raise CaptureError(f"cut off: packet {number:,} keeps {len(kept)} of {sent} bytes (use tcpdump -s 0)")
            datagrams.append(Datagram(nanoseconds, ip[28:]))
    if other_link is not None and not datagrams:
        raise _other_link(other_link)
    return datagrams
