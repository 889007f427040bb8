"""What the formats share that log each packet's occupied tones, by rising frequency, in a record of its own."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crews_jax.captures.readers.capture import Capture, CaptureError, cut_off, unwrap_clock
from crews_jax.captures.readers.intel import grouped_subcarriers

IN_ORDER = (0, 1, 2, 3)
_MAX_PADDING = 8  # the array of all packets, over the values that they hold


class Tones(NamedTuple):
    megahertz: int
    inner: int
    outer: int
    pilots: tuple[int, ...]
    halves_at: int = 0  # 160 MHz is two channels of 80, with their centres this far out


_VHT_80, _HE_80 = Tones(80, 2, 122, (11, 39, 75, 103)), Tones(80, 3, 500, (24, 92, 158, 226, 266, 334, 400, 468))
_LAYOUTS = {  # by the number of tones, and whether the packet is of 802.11ax
    (52, False): Tones(20, 1, 26, (7, 21)),
    (56, False): Tones(20, 1, 28, (7, 21)),
    (114, False): Tones(40, 2, 58, (11, 25, 53)),
    (242, False): _VHT_80,
    (484, False): _VHT_80._replace(megahertz=160, halves_at=128),
    (242, True): Tones(20, 2, 122, (22, 48, 90, 116)),
    (484, True): Tones(40, 3, 244, (10, 36, 78, 104, 144, 170, 212, 238)),
    (996, True): _HE_80,
    (1992, True): _HE_80._replace(megahertz=160, halves_at=512),
}


class Packet(NamedTuple):
    microseconds: int
    csi: np.ndarray  # (tone, receive antenna, stream)
    address: bytes  # of the transmitter; empty if the record holds none
    is_ax: bool = False
    megahertz: int = 0  # needed only for the Intel 5300, whose 30 tones do not tell it
    ports: tuple[int, ...] = IN_ORDER  # the antenna of each receive chain


def records(
    data: bytes, start: int, prefix: int, length_of: Callable[[bytes], int], allow_cut_off: bool, remarks: list[str]
) -> Iterator[bytes]:
    """Each whole record. `length_of` checks its first `prefix` bytes and gives its length, or 0 if they are wrong."""
    count = 0
    while start + prefix <= len(data):
        if (length := length_of(data[start : start + prefix])) < prefix:
            raise CaptureError(f"damaged: the header of packet {count + 1:,} contradicts itself")
        if start + length > len(data):
            break
        yield data[start : start + length]
        start, count = start + length, count + 1
    if start != len(data):
        remarks.append(cut_off("packet", count, allow_cut_off))


def end_of_records(data: bytes, start: int, prefix: int, length_of: Callable[[bytes], int]) -> int:
    """Where the last whole record ends, with the arguments of `records`."""
    while start + prefix <= len(data):
        if not (length := length_of(data[start : start + prefix])):
            raise CaptureError("damaged: the header of a packet contradicts itself")
        if start + length > len(data):
            break
        start += length
    return start


def int16_csi(payload: bytes, tones: int, antennas: int, streams: int) -> np.ndarray:
    """The values of Intel's AX cards: real and imaginary int16, with the tone fastest and the antenna slowest."""
    values = np.frombuffer(payload, "<i2").astype(np.float32).view(np.complex64)
    return values.reshape(antennas, streams, tones).transpose(2, 0, 1)


def as_capture(packets: Sequence[Packet], name: str, remarks: Sequence[str]) -> Capture:
    """The packets of the commonest bandwidth and standard."""
    if not packets:
        raise CaptureError(f"a log of {name} without a CSI record")
    kinds = [(len(packet.csi), packet.is_ax, packet.megahertz) for packet in packets]
    kind, count = Counter(kinds).most_common(1)[0]
    if count < len(kinds):
        remarks = [
            *remarks,
            f"{len(kinds) - count:,} of {len(kinds):,} frames have another bandwidth and were left out",
        ]
    packets = [packet for packet, own in zip(packets, kinds, strict=True) if own == kind]
    megahertz, subcarriers, carries_data = _layout(*kind)

    shapes = np.array([packet.csi.shape for packet in packets])
    if count * shapes.max(axis=0).prod() > _MAX_PADDING * shapes.prod(axis=1).sum() + 2**24:
        raise CaptureError("damaged: a few packets claim far more antennas than the others")
    csi = np.zeros((count, *shapes.max(axis=0)), complex)
    for row, packet in zip(csi, packets, strict=True):
        row[:, : packet.csi.shape[1], : packet.csi.shape[2]] = packet.csi
    measured = np.asarray(csi.any(axis=1))
    addresses = np.array([packet.address.hex(":") for packet in packets])
    ports = np.array([packet.ports for packet in packets])[:, : csi.shape[2]]
    wiring = np.where(measured.any(axis=2), ports, 0) @ 4 ** np.arange(csi.shape[2])
    time, origin = unwrap_clock(np.array([packet.microseconds % 2**32 for packet in packets]))
    return Capture(
        csi=csi,
        time=time,
        origin=origin,
        format=f"{name}, {megahertz} MHz",
        measured=measured,
        subcarriers=subcarriers,
        carries_data=carries_data,
        link=np.unique(addresses, return_inverse=True)[1] << 16 | wiring << 8 | shapes[:, 2],
        gain=np.ones(measured.shape),
        remarks=tuple(remarks),
        transmitter=addresses if any(addresses) else None,
        ports=ports,
    )


def _layout(tones: int, is_ax: bool, megahertz: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The bandwidth, the signed numbers of the tones, and which carry data."""
    if tones == 30 and megahertz in (20, 40):
        return megahertz, *grouped_subcarriers(megahertz)
    if (layout := _LAYOUTS.get((tones, is_ax))) is None:
        raise CaptureError(f"its packets have {tones:,} tones, which fits no bandwidth of 802.11a/g/n/ac/ax")
    upper = np.arange(layout.inner, layout.outer + 1)
    numbers = np.r_[-upper[::-1], upper]
    carries_data = ~np.isin(np.abs(numbers), layout.pilots)
    if layout.halves_at:
        return layout.megahertz, np.r_[numbers - layout.halves_at, numbers + layout.halves_at], np.tile(carries_data, 2)
    return layout.megahertz, numbers, carries_data
