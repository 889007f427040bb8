"""Nexmon CSI and its UbiLocate variant: one UDP datagram for each receive core and stream of a WiFi frame."""

from collections import Counter

import numpy as np

from crews_jax.captures.readers.capture import Capture, CaptureError, data_subcarriers
from crews_jax.captures.readers.pcap import PCAP_MAGICS, datagrams_to, pcap_frames
from crews_jax.captures.readers.pcapng import pcapng_frames
from crews_jax.captures.readers.widths import of_one_width
from sweep_jax.errors import import_extra

CHIPS = ("4339", "43455c0", "4358", "4366c0")
_CHIP_IDS = {
    0x0001: "4339",
    0x0065: "43455c0",
    0xA6DC: "43455c0",
    0x0003: "4358",
    0xDEAD: "4358",
    0x006A: "4366c0",
    0xE834: "4366c0",
}
_FLOAT_BITS = {"4358": (9, 5), "4366c0": (12, 6)}  # mantissa with its sign, and exponent; the others send int16
_PORT = 5500
_MAGIC = b"\x11\x11"
_HEADER = np.dtype(
    [("magic", "<u4"), ("source", "V6"), ("sequence", "<u2"), ("slot", "u1", 2), ("channel", "<u2"), ("chip", "<u2")]
)
_UBILOCATE_TRAILER = 128
_FFT_SIZES = {
    _HEADER.itemsize + 4 * size + trailer: size for size in (64, 128, 256) for trailer in (0, _UBILOCATE_TRAILER)
}
_CHECKSUM_BYTES = 4  # some drivers leave them on some packets
_STATUS_BINS = {("43455c0", 64): [28, 29, 30], ("43455c0", 128): [0, 1, 2], ("43455c0", 256): [0, 1, 2]}


def read_nexmon(data: bytes, chip: str | None, allow_cut_off: bool) -> Capture:
    remarks: list[str] = []
    frames = pcap_frames if data[:4] in PCAP_MAGICS else pcapng_frames
    datagrams = datagrams_to(_PORT, frames(data, allow_cut_off, remarks))
    datagrams = [d._replace(payload=_without_checksum(d.payload)) for d in datagrams]
    lengths = Counter(len(payload) for _, payload in datagrams if payload.startswith(_MAGIC))
    if not lengths:
        raise CaptureError(f"a pcap without Nexmon CSI packets (UDP to port {_PORT})")
    length, count = lengths.most_common(1)[0]
    if length not in _FFT_SIZES:
        raise CaptureError(f"its Nexmon packets have {length:,} bytes, which fits none of 20, 40 and 80 MHz")
    if count < len(datagrams):
        remarks.append(f"{len(datagrams) - count:,} packets of another size or kind were left out")
    clock, payloads = zip(*(d for d in datagrams if len(d.payload) == length and d.payload[:2] == _MAGIC), strict=True)

    size = _FFT_SIZES[length]
    layout = {"names": ["header", "words"], "formats": [_HEADER, ("<u4", size)], "itemsize": length}
    packets: np.ndarray = np.frombuffer(b"".join(payloads), np.dtype(layout))  # type: ignore[call-overload]
    headers = packets["header"]
    slot = headers["slot"][:, 0] | headers["slot"][:, 1]  # firmwares disagree on the byte order
    if length == _HEADER.itemsize + 4 * size + _UBILOCATE_TRAILER:
        # UbiLocate packs core and stream differently, and counts frames where Nexmon names the chip.
        name, chip, core, stream, counter = "UbiLocate", "4366c0", slot >> 2, slot & 3, headers["chip"]
    else:
        name, chip, core, stream, counter = "Nexmon", _chip(headers, chip), slot & 7, slot >> 3, headers["sequence"]
    if (impossible := (core > 3) | (stream > 3)).any():
        raise CaptureError(f"damaged: CSI packet {np.argmax(impossible) + 1:,} names a core or stream past the fourth")

    addresses, source = np.unique(headers["source"], return_inverse=True)
    frame = _number_frames(source << 16 | counter, 4 * core + stream)
    first = np.flatnonzero(np.diff(frame, prepend=-1))
    core, stream = (np.unique(numbers, return_inverse=True)[1] for numbers in (core, stream))
    shape = (len(first), int(core.max()) + 1, int(stream.max()) + 1)
    if np.prod(shape) > 8 * count:
        raise CaptureError("damaged: its packets do not form frames of cores and streams")

    csi, gain = np.zeros((shape[0], size, *shape[1:]), complex), np.ones(shape)
    centred = np.arange(size) - size // 2
    subcarriers = centred if name == "UbiLocate" else np.fft.ifftshift(centred)  # as each one's MATLAB reader has it
    csi[frame, :, core, stream] = _decode(payloads, chip, size)[:, subcarriers]
    if chip in _FLOAT_BITS:
        gain[frame, core, stream] = _discarded_gain(packets["words"], *_FLOAT_BITS[chip])
    nanoseconds = np.array(clock)[first]
    carries_data = data_subcarriers(subcarriers, size)
    carries_data[_STATUS_BINS.get((chip, size), [])] = False  # the Raspberry Pi's firmware writes over them
    capture = Capture(
        csi=csi,
        time=(nanoseconds - nanoseconds.min()) / 1e9,
        origin=int(nanoseconds.min()) / 1e9,
        clock_is_shared=True,
        format=f"{name} {chip}, {size * 20 // 64} MHz",
        measured=np.asarray(csi.any(axis=1)),
        subcarriers=subcarriers,
        carries_data=carries_data,
        link=(source << 16 | headers["channel"])[first],
        gain=gain,
        remarks=tuple(remarks),
        transmitter=np.array([bytes(address).hex(":") for address in addresses])[source[first]],
    )
    return of_one_width(capture)


def _without_checksum(payload: bytes) -> bytes:
    return payload[:-_CHECKSUM_BYTES] if len(payload) - _CHECKSUM_BYTES in _FFT_SIZES else payload


def _chip(headers: np.ndarray, fallback: str | None) -> str:
    number = Counter(headers["chip"].tolist()).most_common(1)[0][0]
    chip = _CHIP_IDS.get(number, fallback)
    if chip is None:
        raise CaptureError(f"unknown Nexmon chip id {number:#06x}; name the chip with --chip={'|'.join(CHIPS)}")
    return chip


def _number_frames(identity: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """The frame of each packet. A frame ends when its transmitter or counter changes, or a slot comes again."""
    # Injected frames may all carry one sequence number. Then only the lowest slot marks a frame's start.
    opening = slot.min() if len(np.unique(identity)) == 1 else None
    frames, frame, current = [], -1, None
    filled: set[int] = set()
    for this, place in zip(identity.tolist(), slot.tolist(), strict=True):
        if this != current or place in filled or place == opening:
            frame, current, filled = frame + 1, this, set()
        filled.add(place)
        frames.append(frame)
    return np.array(frames)


def _decode(payloads: tuple[bytes, ...], chip: str, size: int) -> np.ndarray:
    """(packet, subcarrier) in FFT order. csiread gets one checked packet at a time, under the stock magic."""
    decoder = import_extra("csiread", "csi").Nexmon(None, chip, size * 20 // 64, if_report=False)
    values = np.empty((len(payloads), size), complex)
    for index, payload in enumerate(payloads):
        decoder.pmsg(2 * _MAGIC + payload[4:])
        values[index] = decoder.csi[0]
    return values


def _discarded_gain(words: np.ndarray, mantissa_bits: int, exponent_bits: int) -> np.ndarray:
    """The power of two that the decoder divides a packet by, to put its largest value at bit 10."""
    half = 1 << exponent_bits - 1
    exponent = ((words & 2 * half - 1).astype(np.int32) ^ half) - half
    magnitude = (words >> exponent_bits | words >> exponent_bits + mantissa_bits) & (1 << mantissa_bits - 1) - 1
    top = np.where(magnitude > 0, exponent + np.frexp(magnitude)[1] - 1, -half).max(axis=1)
    return 2.0 ** (top - 10)
