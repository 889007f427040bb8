"""The settings that turn a capture into samples."""

import dataclasses
import json

import numpy as np

from crews_jax.captures import own_code
from crews_jax.captures.readers.nexmon import CHIPS
from sweep_jax import config, setting
from sweep_jax.types import Json

WIDAR_MAX_HZ = 60  # Widar's own spectra have one bin for each hertz up to this
READING = ("reader", "chip", "transmitter", "packet_hz", "allow_cut_off")  # these may differ from those of training
OWN_CODE = ("recipe", "reader")


@config
class Recipe:
    """Every field is a flag of `crews-prepare`. A recipe is hashable, and static under jit."""

    recipe: str = setting(
        "ratio",
        "What a sample shows: motion, ratio or widar (Doppler spectra), amplitude, or your own FILE.py:NAME. "
        "If none is given, it is ratio for fast captures with several antennas, and motion for others.",
        free_text=True,
    )
    reader: str | None = setting(None, "FILE.py:NAME of your own reader, from a path to (csi, time).", free_text=True)
    frames: int = setting(
        32, "Time frames of a sample; 64 by default for motion and amplitudes.", static=True, at_least=1, at_most=4096
    )
    bins: int = setting(
        61, "Doppler bins around 0 Hz, or groups of subcarriers.", static=True, at_least=3, at_most=1025
    )
    max_doppler_hz: float = setting(60.0, "The outermost bins, in Hz.", static=True, at_least=1, at_most=2000)
    window_seconds: float = setting(
        0.25, "Length of a frame's window (ratio recipe).", static=True, at_least=0.02, at_most=10
    )
    seconds: float | None = setting(
        None,
        "Spread the frames over this long from each capture's first packet, not over its whole length.",
        static=True,
        above=0,
        at_most=3600,
    )
    split_seconds: float | None = setting(
        None, "Cut each recording into samples of this length.", static=True, at_least=0.05, at_most=3600
    )
    hop_seconds: float | None = setting(
        None,
        "From the start of one such sample to the next. Less than their length makes them overlap.",
        static=True,
        at_least=0.01,
        at_most=3600,
    )
    antennas_as_receivers: int | None = setting(
        None, "Take each of a capture's so many antennas as a receiver of its own.", static=True, at_least=2, at_most=16
    )
    relative: bool = setting(
        False, "Divide each amplitude by its mean over the sample, which leaves the motion and not the room."
    )
    packet_hz: float | None = setting(
        None,
        "Take packets as evenly spaced at this rate, for captures without a usable clock.",
        static=True,
        at_least=1,
        at_most=100_000,
    )
    chip: str | None = setting(None, "The chip of Nexmon captures whose own chip id is unknown.", choices=CHIPS)
    transmitter: str | None = setting(
        None,
        "The MAC address whose packets are used, or its end, such as 4f:01. Of a list, the first that a capture holds; "
        "any stands for its commonest. By default, the one that each receiver mostly hears.",
        free_text=True,
    )
    allow_cut_off: bool = setting(False, "Use the whole packets of a capture that ends inside one.")

    @property
    def doppler_hz(self) -> np.ndarray:
        """The centre of each bin, (bins,)."""
        return np.linspace(-self.max_doppler_hz, self.max_doppler_hz, self.bins)

    @property
    def span(self) -> float | None:
        """The seconds that a sample's frames cover, if all samples share that."""
        return self.split_seconds or self.seconds

    @property
    def hop(self) -> float:
        """The seconds between two windows' starts, or 0 if nothing is cut."""
        return self.hop_seconds or self.split_seconds or 0.0

    def stored(self) -> dict[str, Json]:
        """The settings, with a label in the place of a user's own code."""
        return dataclasses.asdict(self) | {name: own_code.label(getattr(self, name), name) for name in OWN_CODE}

    def as_json(self, source: str) -> str:
        """The `recipe` of a training file that was made from this kind of files."""
        return json.dumps({"source": source, **self.stored()})

    def frame_times(self, duration: float) -> np.ndarray:
        """The centre of each frame in seconds, (frames,), for a capture of this duration."""
        return (np.arange(self.frames) + 0.5) / self.frames * (self.span or duration)
