"""Logs of the Linux 802.11n CSI Tool for the Intel 5300.

A record is a big-endian 16-bit length, a code byte and a body. csiread trusts the lengths and antenna numbers in
them, and writes past its buffers when they are wrong, so it only ever sees records that were checked here.
"""

import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crews_jax.captures.readers.capture import Capture, CaptureError, cut_off, data_subcarriers, unwrap_clock
from sweep_jax.errors import import_extra

if TYPE_CHECKING:
    import csiread

_CSI_CODE, _FRAME_CODE = 0xBB, 0xC1
_MAX_RECORD = 4096  # the logger's own buffer
_HEADER = np.dtype(
    {
        "names": ["length", "antennas", "streams", "selection", "payload"],
        "formats": [">u2", "u1", "u1", "u1", "<u2"],
        "offsets": [0, 11, 12, 18, 19],
    }
)
_WIDE_CHANNEL = 0x800  # the 40 MHz bit of a packet's rate
_STREAM_POWER = np.array([0, 1, 2, 10**0.45])  # by the number of streams; the card takes a third to be -4.5 dB


def is_intel(data: bytes) -> bool:
    """Whether one of the first records has a code of this tool."""
    start = 0
    for _ in range(8):
        length = int.from_bytes(data[start : start + 2])
        if not 0 < length <= _MAX_RECORD or start + 2 >= len(data):
            break
        if data[start + 2] in (_CSI_CODE, _FRAME_CODE):
            return True
        start += 2 + length
    return False


def read_intel(path: Path, data: bytes, allow_cut_off: bool) -> Capture:
    starts, end = _find_records(data)
    headers = _checked_headers(data, starts)
    remarks = (cut_off("packet", len(starts), allow_cut_off),) if end != len(data) else ()
    if not len(starts):
        raise CaptureError("an Intel 5300 log without a CSI record")

    log = _decode(path, data, starts, headers)
    subcarrier_last = np.moveaxis(log.csi, 1, -1)
    power = np.vecdot(subcarrier_last, subcarrier_last).real
    scale = _scale(log, power.sum(axis=(1, 2)))
    parts = log.csi.reshape(len(starts), -1).view(np.float64)
    parts *= scale[:, None]
    measured = power * scale[:, None, None] > 0

    in_use = measured.any(axis=(0, 2))
    is_wide = (log.rate & _WIDE_CHANNEL) > 0
    width = 40 if is_wide.mean() > 0.5 else 20
    subcarriers, carries_data = grouped_subcarriers(width)
    time, origin = unwrap_clock(log.timestamp_low)
    return Capture(
        csi=log.csi if in_use.all() else log.csi[:, :, in_use],
        time=time,
        origin=origin,
        format=f"Intel 5300, {width} MHz",
        measured=measured[:, in_use],
        subcarriers=subcarriers,
        carries_data=carries_data,
        link=2 * log.Ntx + is_wide,
        gain=np.ones(measured[:, in_use].shape),
        calibrated=True,
        remarks=remarks,
    )


def whole(data: bytes) -> tuple[int, int]:
    return 0, _find_records(data)[1]


def grouped_subcarriers(megahertz: int) -> tuple[np.ndarray, np.ndarray]:
    """The signed numbers of the card's 30 subcarriers, and which carry data."""
    subcarriers = np.arange(-58, 59, 4) if megahertz == 40 else np.r_[-28:0:2, -1, 1:28:2, 28]
    return subcarriers, data_subcarriers(subcarriers, 64 * megahertz // 20)


def unpacker() -> Callable[[bytes, int], np.ndarray]:
    """A function from one packet's payload and number of receive chains to its unscaled CSI (30, chain, stream)."""
    decoder = import_extra("csiread", "csi").Intel(None, 3, 3, if_report=False)

    def unpack(payload: bytes, antennas: int) -> np.ndarray:
        streams, rest = divmod(len(payload) - 12, 60 * max(antennas, 1))
        if rest or not 1 <= streams <= 3 or not 1 <= antennas <= 3:
            raise CaptureError("damaged: the header of a packet contradicts itself")
        in_order = 0b100100
        decoder.pmsg(struct.pack("<B8x2B5xBH2x", _CSI_CODE, antennas, streams, in_order, len(payload)) + payload)
        return decoder.csi[0, :, :antennas, :streams].copy()

    return unpack


def _find_records(data: bytes) -> tuple[np.ndarray, int]:
    """Where each whole CSI record starts, and where the last whole record of any kind ends."""
    starts, start, size = [], 0, len(data)
    stride = int.from_bytes(data[:2]) + 2
    if _HEADER.itemsize < stride <= _MAX_RECORD and size % stride == 0:  # the usual log: CSI records of one size
        openings = np.frombuffer(data, np.uint8).reshape(-1, stride)[:, :3]
        if (openings == (*data[:2], _CSI_CODE)).all():
            return np.arange(0, size, stride), size
    while start + 3 <= size:
        length = data[start] << 8 | data[start + 1]
        is_csi = data[start + 2] == _CSI_CODE
        if not (_HEADER.itemsize if is_csi else 0) < length <= _MAX_RECORD:
            raise CaptureError(f"damaged at byte {start:,}, where a record claims {length:,} bytes")
        if start + 2 + length > size:
            break
        if is_csi:
            starts.append(start)
        start += 2 + length
    return np.array(starts, dtype=np.int64), start


def _checked_headers(data: bytes, starts: np.ndarray) -> np.ndarray:
    from_each_byte = sliding_window_view(np.frombuffer(data.ljust(_HEADER.itemsize), np.uint8), _HEADER.itemsize)
    headers = from_each_byte[starts].view(_HEADER)[:, 0]
    antennas, streams = headers["antennas"].astype(int), headers["streams"].astype(int)
    payload = 60 * antennas * streams + 12
    sound = (antennas >= 1) & (antennas <= 3) & (streams >= 1) & (streams <= 3)
    sound &= (headers["payload"] == payload) & (headers["length"] == payload + 21)
    ports = sum((antennas > chain) << ((headers["selection"] >> 2 * chain) & 3).astype(int) for chain in range(3))
    sound &= np.bitwise_count(ports & 0b111) == antennas  # each chain is on its own port, A, B or C
    if not sound.all():
        raise CaptureError(f"damaged: the header of packet {np.argmin(sound) + 1:,} contradicts itself")
    return headers


def _decode(path: Path, data: bytes, starts: np.ndarray, headers: np.ndarray) -> "csiread.Intel":
    """csiread's decoding, with each receive chain under the port that it had in that packet."""
    streams = int(headers["streams"].max())
    log = import_extra("csiread", "csi").Intel(None, 3, streams, if_report=False, bufsize=len(starts))
    ends = starts + 2 + headers["length"]
    if starts[0] == 0 and np.array_equal(starts[1:], ends[:-1]) and str(path).isascii():
        log.seek(str(path), 0, len(starts))
    else:  # a logged frame can overflow csiread's buffer, and it ends the process over a name that it cannot open
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "csi.dat")
            copy.write_bytes(b"".join(data[start:end] for start, end in zip(starts, ends, strict=True)))
            log.seek(str(copy), 0, len(starts))
    return log


def _scale(log: "csiread.Intel", power: np.ndarray) -> np.ndarray:
    """The tool's `get_scaled_csi` factor for each packet. csiread's version divides by zero on a silent packet."""
    rssi = np.stack([log.rssi_a, log.rssi_b, log.rssi_c])
    received = np.where(rssi > 0, 10 ** ((rssi - 44 - log.agc) / 10), 0).sum(axis=0)
    unit = received / (np.maximum(power, 1) / 30)
    thermal = 10 ** (np.where(log.noise == -127, -92, log.noise) / 10)
    return np.sqrt(unit / (thermal + unit * log.Nrx * log.Ntx) * _STREAM_POWER[log.Ntx])
