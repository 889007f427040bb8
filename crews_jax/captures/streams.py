"""The packets of a capture that can be compared with each other, on one rising clock."""

import re
from typing import NamedTuple

import numpy as np

from crews_jax.captures.readers.capture import Capture, CaptureError, restarts
from crews_jax.captures.recipe import Recipe
from sweep_jax.errors import some_of

_MAX_CHANNELS = 96  # past this, neighbouring subcarriers are thinned out


class Stream(NamedTuple):
    csi: np.ndarray  # (packet, data subcarrier, antenna)
    time: np.ndarray  # (packet,) seconds
    transmitter: str
    remarks: tuple[str, ...]

    def between(self, start: float, end: float) -> "Stream":
        """The packets of a window, with times from its start."""
        rows = slice(*np.searchsorted(self.time, [start, end]))
        return self._replace(csi=self.csi[rows], time=self.time[rows] - start)


def stream_of(capture: Capture, recipe: Recipe) -> Stream:
    kept, time, transmitter, remarks = _comparable_packets(capture, recipe)
    return Stream(_channels(capture, kept, recipe), time, transmitter, tuple(remarks))


def _first_stream(capture: Capture) -> int:
    return int(np.argmax(capture.measured.any(axis=(0, 1))))


def _comparable_packets(capture: Capture, recipe: Recipe) -> tuple[np.ndarray, np.ndarray, str, list[str]]:
    """The packets of the commonest link and set of antennas, their rising times from 0, their address, and remarks."""
    measured = capture.measured[:, :, _first_stream(capture)]
    kind = capture.link * 2 ** measured.shape[1] + measured @ 2 ** np.arange(measured.shape[1])
    kinds, counts = np.unique(
        kind[_of_transmitter(capture, recipe, np.asarray(measured.any(axis=1)))], return_counts=True
    )
    kept = np.flatnonzero(kind == kinds[counts.argmax()])
    remarks, transmitter, own = list(capture.remarks), "", len(kind)
    if capture.transmitter is not None:
        transmitter = str(capture.transmitter[kept[0]])
        own = int(np.count_nonzero(capture.transmitter == transmitter))
    if own < len(kind) and not recipe.transmitter:
        remarks.append(
            f"the packets of {transmitter} were kept and {len(kind) - own:,} packets of other transmitters left out; "
            "--transmitter chooses"
        )
    if len(kept) < 0.9 * own:
        remarks.append(f"{own - len(kept):,} packets of other modes or antennas were left out")
    if not recipe.packet_hz and len(back := restarts(capture.time[kept])):
        kept = max(np.split(kept, back), key=len)
        remarks.append(f"only packets {kept[0] + 1:,} to {kept[-1] + 1:,}, its longest stretch on one clock, are used")
    time = kept / recipe.packet_hz if recipe.packet_hz else capture.time[kept]
    order = np.argsort(time, kind="stable")
    return kept[order], time[order] - time.min(), transmitter, remarks


def _of_transmitter(capture: Capture, recipe: Recipe, usable: np.ndarray) -> np.ndarray:
    if not recipe.transmitter:
        return usable
    if capture.transmitter is None:
        raise CaptureError("its format holds no addresses for --transmitter to choose from")
    end = re.sub(r"[-:.\s]", "", recipe.transmitter.lower())
    addresses = np.unique(capture.transmitter[usable]).tolist()
    if len(chosen := [address for address in addresses if address.replace(":", "").endswith(end)]) != 1:
        raise CaptureError(
            f"--transmitter={recipe.transmitter} fits {len(chosen)} of its addresses: {some_of(addresses)}"
        )
    return usable & (capture.transmitter == chosen[0])


def _channels(capture: Capture, kept: np.ndarray, recipe: Recipe) -> np.ndarray:
    """CSI (packet, data subcarrier, antenna) of these packets."""
    stream = _first_stream(capture)
    antennas = np.flatnonzero(capture.measured[kept[0], :, stream])
    if capture.ports is not None:  # the strongest antenna takes the first chain, which changes between captures
        antennas = antennas[np.argsort(capture.ports[kept[0], antennas], kind="stable")]
    subcarriers = np.flatnonzero(capture.carries_data)
    if recipe.recipe == "amplitude":  # its bins join neighbours, so they must rise in frequency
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
