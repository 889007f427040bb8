"""The packets of a capture that can be compared with each other, on one rising clock."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from crews_jax.captures.readers.capture import Capture, CaptureError
from crews_jax.captures.readers.clock import lone_ends, restarts
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.timeline import Clock
from sweep_jax.errors import some_of

_MAX_CHANNELS = 96  # past this, neighbouring subcarriers are thinned out


class Stream(NamedTuple):
    csi: np.ndarray  # (packet, data subcarrier, antenna)
    time: np.ndarray  # (packet,) seconds
    transmitter: str
    remarks: tuple[str, ...]
    band: str = ""  # in words, such as "20 MHz, subcarriers -26 to 26"
    calibrated: bool = False
    start: float = 0.0  # what the logger's clock read at time 0
    clock_is_shared: bool = False

    @property
    def clock(self) -> Clock:
        return Clock(float(self.start), float(self.time[-1]), self.clock_is_shared)

    @property
    def layout(self) -> str:
        return f"{self.band}, {(antennas := self.csi.shape[2])} antenna{'s' * (antennas > 1)}"

    def between(self, start: float, end: float) -> "Stream":
        """The packets of a window, with times from its start."""
        rows = slice(*np.searchsorted(self.time, [start, end]))
        return self._replace(csi=self.csi[rows], time=self.time[rows] - start, start=self.start + start)


def stream_of(capture: Capture, recipe: Recipe, usual: str = "", receiver: str = "") -> Stream:
    """`usual` is the address whose packets are used, unless the recipe names any. Without both, the commonest is.

    If antennas are receivers, the name of the `receiver` says which antenna is kept.
    """
    kept, time, transmitter, remarks = _comparable_packets(capture, recipe, usual)
    csi, in_use = _channels(capture, kept, recipe), capture.subcarriers[capture.carries_data]
    band = f"{capture.format.rpartition(', ')[2]}, subcarriers {in_use.min()} to {in_use.max()}"
    if count := recipe.antennas_as_receivers:
        if csi.shape[2] != count:
            raise CaptureError(f"it has {csi.shape[2]} antennas, where {count} are to be receivers")
        csi = csi[:, :, [int(receiver.rpartition("/")[2]) - 1]]
    clock = capture.origin + capture.time[kept].min(), capture.clock_is_shared and not recipe.packet_hz
    return Stream(csi, time, transmitter, tuple(remarks), band, capture.calibrated, *clock)


def packets_by_transmitter(capture: Capture) -> dict[str, int]:
    """How many usable packets each address sent, the commonest first. It is empty if the format has no addresses."""
    if capture.transmitter is None:
        return {}
    return dict(
        Counter(capture.transmitter[capture.measured[:, :, _first_stream(capture)].any(axis=1)].tolist()).most_common()
    )


def _first_stream(capture: Capture) -> int:
    return int(np.argmax(capture.measured.any(axis=(0, 1))))


def _comparable_packets(capture: Capture, recipe: Recipe, usual: str) -> tuple[np.ndarray, np.ndarray, str, list[str]]:
    """The packets of the commonest link and set of antennas, their rising times from 0, their address, and remarks."""
    measured = capture.measured[:, :, _first_stream(capture)]
    kind = capture.link * 2 ** measured.shape[1] + measured @ 2 ** np.arange(measured.shape[1])
    usable = measured.any(axis=1)
    if address := _chosen_address(capture, recipe, usual):
        usable &= capture.transmitter == address
    kinds, counts = np.unique(kind[usable], return_counts=True)
    kept = np.flatnonzero(kind == kinds[counts.argmax()])
    remarks, transmitter, own = list(capture.remarks), "", len(kind)
    if capture.transmitter is not None:
        transmitter = str(capture.transmitter[kept[0]])
        own = int(np.count_nonzero(capture.transmitter == transmitter))
    elif recipe.transmitter:
        remarks.append("its format holds no addresses for --transmitter to choose from, so all its packets are used")
    if own < len(kind) and not (address and recipe.transmitter):
        remarks.append(
            f"the packets of {transmitter} were kept and {len(kind) - own:,} packets of other transmitters left out; "
            "--transmitter chooses"
        )
    if len(kept) < 0.9 * own:
        remarks.append(f"{own - len(kept):,} packets of other modes or antennas were left out")
    if not recipe.packet_hz and len(back := restarts(capture.time[kept])):
        kept = max(np.split(kept, back), key=len)
        remarks.append(f"only packets {kept[0] + 1:,} to {kept[-1] + 1:,}, its longest stretch on one clock, are used")
    if not recipe.packet_hz and (is_lone := lone_ends(capture.time[kept])).any():
        kept = kept[~is_lone]
        remarks.append(f"{is_lone.sum():,} packets at an end lie far from the others and were left out")
    time = kept / recipe.packet_hz if recipe.packet_hz else capture.time[kept]
    order = np.argsort(time, kind="stable")
    return kept[order], time[order] - time.min(), transmitter, remarks


def _chosen_address(capture: Capture, recipe: Recipe, usual: str) -> str:
    """Empty if any will do."""
    if not (addresses := list(packets_by_transmitter(capture))):
        return ""
    if not recipe.transmitter:
        if usual and usual not in addresses:
            raise CaptureError(
                f"it has no packets of {usual}, its receiver's usual transmitter, but of {some_of(addresses)}; "
                "if that has been replaced, name the new one with --transmitter"
            )
        return usual
    for end in filter(None, re.sub(r"[-:.\s]", "", recipe.transmitter.lower()).split(",")):
        if end == "any":
            return ""
        if len(fitting := [address for address in addresses if address.replace(":", "").endswith(end)]) == 1:
            return fitting[0]
        if fitting:
            raise CaptureError(f"--transmitter={recipe.transmitter} fits several addresses: {some_of(fitting)}")
    raise CaptureError(f"--transmitter={recipe.transmitter} fits 0 of its addresses: {some_of(addresses)}")


def _channels(capture: Capture, kept: np.ndarray, recipe: Recipe) -> np.ndarray:
    """CSI (packet, data subcarrier, antenna) of these packets."""
    stream = _first_stream(capture)
    antennas = np.flatnonzero(capture.measured[kept[0], :, stream])
    if capture.ports is not None:  # the strongest antenna takes the first chain, which changes between captures
        antennas = antennas[np.argsort(capture.ports[kept[0], antennas], kind="stable")]
    subcarriers = np.flatnonzero(capture.carries_data)
    if recipe.recipe != "ratio":  # which ignores their order, and whose trained models know them thinned as logged
        subcarriers = subcarriers[np.argsort(capture.subcarriers[subcarriers])]
    subcarriers = subcarriers[:: -(-len(subcarriers) * max(len(antennas) - 1, 1) // _MAX_CHANNELS)]
    csi = capture.csi[..., stream].take(subcarriers, axis=1)
    if not np.array_equal(antennas, np.arange(csi.shape[2])):
        csi = csi.take(antennas, axis=2)
    if not np.array_equal(kept, np.arange(len(csi))):
        csi = csi[kept]
    if not capture.calibrated:
        # Gain control would drown the motion. All antennas share one divisor, so their ratios are untouched.
        scaled = csi * capture.gain[kept][:, None, antennas, stream]
        level = np.sqrt(np.mean(np.abs(scaled) ** 2, axis=(1, 2), keepdims=True))
        csi = scaled / np.where(level > 0, level, 1)
    if not csi.any():
        raise CaptureError("all its data subcarriers are zeros")
    return csi
