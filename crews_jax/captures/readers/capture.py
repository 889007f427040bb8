"""What every reader returns, and what the readers share."""

from dataclasses import dataclass, replace

import numpy as np

from sweep_jax import InputError

# For each FFT size of 802.11n/ac: the innermost and outermost subcarrier in use, and the pilots.
_OFDM_LAYOUTS = {64: (1, 28, (7, 21)), 128: (2, 58, (11, 25, 53)), 256: (2, 122, (11, 39, 75, 103))}
COUNTER_SECONDS = 2**32 / 1e6  # after which a card's clock wraps: 72 minutes
UNIX_TIMES = 1e9  # a reading past this is a time of day, since 2001


class CaptureError(InputError):
    """A fault of one capture, which need not stop the work on others."""

    def __init__(self, cause: str, path: object = None) -> None:
        super().__init__(cause if path is None else f"{path}: {cause}.")
        self.cause = cause


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    """The channel state that one receiver logged.

    Attributes:
        csi: Complex (packet, subcarrier, receive antenna, stream), in the order and units of the
            extractor's own MATLAB tools. Zero where `measured` is false.
        time: Seconds since the earliest packet, (packet,).
        format: What the file turned out to be, in words.
        measured: Bool (packet, receive antenna, stream): what each packet reported.
        subcarriers: Int (subcarrier,): each one's signed distance from the centre of the channel.
        carries_data: Bool (subcarrier,): false for nulls and pilots.
        link: Int (packet,). Packets with one number share their transmitter and mode, so they can be compared.
        gain: (packet, receive antenna, stream). `csi` times this undoes the rescaling of each packet by those tools.
        calibrated: Whether amplitudes are corrected for the receiver's automatic gain control.
        remarks: What was left out while reading.
        transmitter: Text (packet,): each packet's MAC address, as in 02:00:00:00:4f:01. None if the format has none.
        ports: Int (packet, receive antenna): the socket behind each, where a format lists receive chains instead.
        origin: What the logger's clock read at time 0, in seconds.
        clock_is_shared: Whether other receivers keep that clock too, as with Unix time. If not, it is the card's
            counter of microseconds, which wraps.
    """

    csi: np.ndarray
    time: np.ndarray
    format: str
    measured: np.ndarray
    subcarriers: np.ndarray
    carries_data: np.ndarray
    link: np.ndarray
    gain: np.ndarray
    calibrated: bool = False
    remarks: tuple[str, ...] = ()
    transmitter: np.ndarray | None = None
    ports: np.ndarray | None = None
    origin: float = 0.0
    clock_is_shared: bool = False

    def __repr__(self) -> str:
        shape = "{:,} packets x {} subcarriers x {} antennas x {} streams".format(*self.csi.shape)
        return f"Capture({'; '.join([self.format, shape, f'{self.time.max():.2f} s', *self.remarks])})"

    def only(self, kept: np.ndarray) -> "Capture":
        """The packets that the bool (packet,) marks, with their times from 0."""
        names = ("csi", "measured", "link", "gain", "transmitter", "ports")
        arrays = {name: array[kept] for name in names if (array := getattr(self, name)) is not None}
        first = self.time[kept].min()
        return replace(self, time=self.time[kept] - first, origin=self.origin + first, **arrays)


def data_subcarriers(index: np.ndarray, fft_size: int) -> np.ndarray:
    """Which of the signed subcarrier numbers in `index` are neither null nor pilot."""
    inner, outer, pilots = _OFDM_LAYOUTS[fft_size]
    distance = np.abs(index)
    return (distance >= inner) & (distance <= outer) & (distance[:, None] != pilots).all(axis=1)


def unwrap_clock(microseconds: np.ndarray) -> tuple[np.ndarray, float]:
    """Seconds since the earliest reading of a 32-bit microsecond counter, and that reading in seconds."""
    steps = np.diff(microseconds.astype(np.uint32)).view(np.int32)
    ticks = np.concatenate([[0], np.cumsum(steps, dtype=np.int64)])
    return (ticks - ticks.min()) / 1e6, int(microseconds[ticks.argmin()]) / 1e6


def cut_off(unit: str, whole: int, allowed: bool) -> str:
    """Refuse a file that ends inside a record, or, if that is allowed, return the remark to make."""
    if not whole:
        raise CaptureError(f"cut off inside its first {unit}")
    if not allowed:
        raise CaptureError(f"cut off inside {unit} {whole + 1:,} (--allow_cut_off keeps what comes before)")
    return f"its last {unit} is cut off and was left out"
