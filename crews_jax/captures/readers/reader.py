"""Choosing a capture's reader from its content."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from crews_jax.captures.readers import atheros, esp32_rows, feitcsi, intel, pcap, pcapng, picoscenes
from crews_jax.captures.readers.capture import Capture, CaptureError
from crews_jax.captures.readers.clock import restarts, strays
from crews_jax.captures.readers.decoded import is_npz, read_npz
from crews_jax.captures.readers.esp32 import is_esp32, read_esp32
from crews_jax.captures.readers.nexmon import CHIPS, read_nexmon
from sweep_jax import InputError

MAX_CAPTURE_MIB = 512  # 40 minutes of an Intel 5300 at 1 kHz; a gesture takes a third of a MiB

_NEAR_MISSES = {
    b"\x1f\x8b": "a gzip archive; unpack it first",
    b"PK\x03\x04": "a zip archive or a workbook, not a capture",
    b"MATLAB": "a MATLAB file, not a capture",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
}


class Format(NamedTuple):
    read: Callable[[Path, bytes], Capture]  # from a file and its content
    whole: Callable[[bytes], tuple[int, int]] | None = None  # where its header ends, and its last whole record


def read_csi(path: str | Path, chip: str | None = None, allow_cut_off: bool = False) -> Capture:
    """Read a capture of the Intel 5300, Atheros, PicoScenes, FeitCSI, Nexmon or ESP32 tools, whatever its name.

    Args:
        path: The capture, or an .npz file with the arrays `csi` (packet, subcarrier, antenna) and `time` in seconds.
        chip: The Nexmon chip, for a file whose own chip id is unknown: 4339, 43455c0, 4358 or 4366c0.
        allow_cut_off: Keep the whole packets of a file that ends inside one.

    Returns:
        A `Capture`, with `csi` (packet, subcarrier, receive antenna, stream) and `time` (packet,) in seconds.

    Raises:
        CaptureError: An `InputError` that names the file and its fault.

    Examples:
        >>> from pathlib import Path
        >>> from crews_jax import read_csi
        >>> from crews_jax.commands.example_lab import write_lab
        >>> write_lab(Path("lab"), takes=1, seconds=2.0)
        >>> capture = read_csi("lab/door/wave1.csv")
        >>> capture.format, capture.csi.shape[1:]
        ('ESP32, 20 MHz', (64, 1, 1))
    """
    path = Path(path).expanduser()
    name = None if chip is None else str(chip).lower().removeprefix("bcm")
    if name not in (None, *CHIPS):
        raise InputError(f"--chip={chip}: unknown chip; use {', '.join(CHIPS)}.")
    try:
        data = read_bytes(path)
        return checked(format_of(data, name, allow_cut_off).read(path, data))
    except CaptureError as error:
        raise CaptureError(error.cause, path) from None


def checked(capture: Capture) -> Capture:
    """Without the packets that are stamped out of time."""
    if not capture.measured.any():
        raise CaptureError("all its CSI values are zeros")
    remarks = list(capture.remarks)
    if (is_stray := strays(capture.time)).any():
        remarks.append(f"{is_stray.sum():,} of {len(is_stray):,} packets are stamped out of time and were left out")
        capture = capture.only(~is_stray)
    if len(back := restarts(capture.time)):
        step = capture.time[back[0] - 1] - capture.time[back[0]]
        remarks.append(f"its clock steps back by {step:,.2f} s after packet {back[0]:,}, as at a restart")
    return dataclasses.replace(capture, remarks=tuple(remarks))


def read_bytes(path: Path) -> bytes:
    """The content of a regular file that is neither empty nor past the size limit."""
    try:
        os.fsencode(path)  # is_file would take a name that the locale cannot encode for a missing file
        if not path.is_file():
            raise CaptureError("not a file" if path.exists() else "missing (no such file)")
        if path.stat().st_size > MAX_CAPTURE_MIB * 2**20:
            raise CaptureError(f"larger than the limit of {MAX_CAPTURE_MIB} MiB; split it into recordings")
        data = path.read_bytes()
    except UnicodeEncodeError:
        raise CaptureError("its name does not fit this locale's encoding; set PYTHONUTF8=1") from None
    except OSError as error:
        raise CaptureError(f"cannot be read ({error.strerror})") from None
    if not data:
        raise CaptureError("empty (0 bytes)")
    return data


def format_of(data: bytes, chip: str | None, allow_cut_off: bool) -> Format:
    def of_bytes(read: Callable[[bytes, bool], Capture], whole: Callable[[bytes], tuple[int, int]]) -> Format:
        return Format(lambda _, data: read(data, allow_cut_off), whole)

    if data[:4] in (*pcap.PCAP_MAGICS, pcapng.MAGIC):
        whole = pcapng.whole if data[:4] == pcapng.MAGIC else pcap.whole
        return Format(lambda _, data: read_nexmon(data, chip, allow_cut_off), whole)
    if is_npz(data):
        return Format(lambda path, _: read_npz(path))
    if data[4:8] == picoscenes.MAGIC:
        return of_bytes(picoscenes.read_picoscenes, picoscenes.whole)
    if feitcsi.is_feitcsi(data):
        return of_bytes(feitcsi.read_feitcsi, feitcsi.whole)
    if atheros.is_atheros(data):
        return of_bytes(atheros.read_atheros, atheros.whole)
    if intel.is_intel(data):
        return Format(lambda path, data: intel.read_intel(path, data, allow_cut_off), intel.whole)
    for magic, cause in _NEAR_MISSES.items():
        if data.startswith(magic):
            raise CaptureError(cause)
    if is_esp32(data):
        return of_bytes(read_esp32, esp32_rows.whole)
    if data.count(0) == len(data):
        raise CaptureError("all its bytes are zeros")
    raise CaptureError(
        "unknown format: not of the Intel 5300, Atheros, PicoScenes, FeitCSI, Nexmon or ESP32 tools; "
        "--reader takes a reader of your own"
    )
