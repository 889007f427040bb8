"""One capture to one spectrogram: checking its clock and calling a recipe."""

from typing import NamedTuple

import jax
import numpy as np

from crews_jax.captures.doppler import doppler_spectra
from crews_jax.captures.readers.capture import Capture, CaptureError
from crews_jax.captures.recipe import WIDAR_MAX_HZ, Recipe
from crews_jax.captures.streams import Stream
from crews_jax.captures.widar_recipe import PACKET_HZ, widar_spectra

MIN_PACKETS = 8
MIN_PACKET_HZ = 25  # on average; fewer leave a window nearly empty
MAX_PACKETS_TIMES_FRAMES = 2**26  # a minute at 1 kHz in 1,000 frames; about 3 GiB of working memory
_MOST_SILENCE = 0.5  # of the time that a sample's frames cover
_MAX_GAPS_BRIDGED = 4  # a packet stands for at most this many usual gaps


class Spectrogram(NamedTuple):
    x: np.ndarray  # (frame, bin)
    seconds: float  # how long the capture lasts
    remarks: tuple[str, ...] = ()
    silence: float = 0.0  # the part of `seconds` in gaps longer than a window
    transmitter: str = ""  # whose packets were used
    layout: str = ""  # what its bins stand for, where that depends on the capture
    reach_hz: float = 0.0  # the fastest change that both its packets and the recipe can show

    @property
    def power(self) -> np.ndarray:
        """Of a Doppler spectrum, whose x is the square root."""
        return self.x**2


def ratio_spectra(stream: Stream, recipe: Recipe) -> Spectrogram:
    """Doppler spectra by the ratio recipe, or a `CaptureError` if the packets cannot give any."""
    csi, time, transmitter, remarks = stream.csi, stream.time, stream.transmitter, list(stream.remarks)
    usual_gap = _usual_gap(time)
    gaps = np.diff(time)
    bridged = np.minimum(gaps, _MAX_GAPS_BRIDGED * usual_gap)
    weight = np.r_[bridged[0], bridged] + np.r_[bridged, bridged[-1]]
    frame_times = recipe.frame_times(time[-1])
    _check_size(len(time), recipe)
    silence = checked_silence(time, gaps > recipe.window_seconds, recipe)

    packets = _padded(csi, np.complex64), _padded(time, np.float32), _padded(weight, np.float32)
    power = np.array(doppler_spectra(*packets, frame_times.astype(np.float32), recipe))
    nyquist = 0.5 / usual_gap
    aliased = np.abs(recipe.doppler_hz) > 1.001 * nyquist
    power[:, aliased] = 0
    power[frame_times > time[-1]] = 0
    if not power.any():
        raise CaptureError("its CSI never changes")

    if csi.shape[2] == 1:
        remarks.append("one antenna, so its spectra come from amplitude and show no direction; try --recipe=motion too")
    if aliased.any():
        remarks.append(f"bins past {nyquist:.0f} Hz, half its packet rate, are left at 0")
    if gaps.max() > recipe.window_seconds:
        remarks.append(f"no packets for {gaps.max():.2f} s")
    if 2 * frame_times[0] > recipe.window_seconds:
        remarks.append(f"frames are {2 * frame_times[0]:.2f} s apart and miss what lies between; raise --frames")
    layout = "speed, from one antenna" if csi.shape[2] == 1 else "speed and direction, from several antennas"
    reach_hz = reach(time, silence, recipe.max_doppler_hz)
    return Spectrogram(np.sqrt(power), time[-1], tuple(remarks), silence, transmitter, layout, reach_hz)


def widar_spectrogram(capture: Capture, recipe: Recipe, length: int | None = None) -> Spectrogram:
    """By the Widar authors' recipe, as if cut or padded to `length` packets, which they take from receiver 1."""
    if not capture.format.startswith("Intel") or capture.csi.shape[2] < 2:
        raise CaptureError("the widar recipe needs an Intel 5300 with two or three antennas; use --recipe=ratio")
    count = len(capture.time)
    _check_size(count, recipe)
    remarks = (*capture.remarks, *([] if recipe.packet_hz else _checked_widar_rate(capture.time)))
    centres = (recipe.frame_times((length or count) / PACKET_HZ) * PACKET_HZ).astype(np.int32)
    with jax.enable_x64(True):
        power = np.array(widar_spectra(_padded(capture.csi[..., 0], np.complex128), count, centres))
    power[centres >= (length or count)] = 0
    if not np.isfinite(power).all():
        raise CaptureError("one of its subcarriers is always zero, which the widar recipe cannot take")
    return Spectrogram(np.sqrt(rebin(power, recipe)), count / PACKET_HZ, remarks)


def _checked_widar_rate(time: np.ndarray) -> list[str]:
    """Lost packets deserve a remark. Packets that were sent at another rate would put every motion in a wrong bin."""
    if not time.max() or 0.8 < (rate := len(time) / time.max()) / PACKET_HZ < 1.2:
        return []
    text = f"{rate:,.0f} packets a second, but the widar recipe takes them to be {PACKET_HZ:,}"
    if 0.8 < np.median(np.diff(time)) * PACKET_HZ < 1.2:
        return [text]
    raise CaptureError(f"{text}; --recipe=ratio takes any rate; --packet_hz={PACKET_HZ} passes over the clock")


def rebin(power: np.ndarray, recipe: Recipe) -> np.ndarray:
    """(..., 121) in Widar's bins -> (..., bins). Each bin's power is shared between its two nearest new ones."""
    spacing = max(recipe.doppler_hz[1] - recipe.doppler_hz[0], 1)
    distance = np.abs(np.arange(-WIDAR_MAX_HZ, WIDAR_MAX_HZ + 1)[:, None] - recipe.doppler_hz)
    return power @ np.maximum(1 - distance / spacing, 0)


def checked_moments(time: np.ndarray) -> int:
    """The number of distinct times in the rising `time` (packet,), if they are enough for any recipe."""
    moments = int(np.count_nonzero(np.diff(time))) + 1
    if len(time) < MIN_PACKETS:
        raise CaptureError(f"too short: {len(time)} usable packets")
    if moments < MIN_PACKETS:
        raise CaptureError("its clock stands still; give the packet rate with --packet_hz")
    return moments


def checked_silence(time: np.ndarray, is_long: np.ndarray, recipe: Recipe) -> float:
    """The seconds in those gaps of the rising `time` (packet,) that are long, unless they are most of the sample."""
    gaps, covered = np.diff(time), np.minimum(time, recipe.span or time[-1])
    if np.diff(covered)[is_long].sum() > _MOST_SILENCE * (recipe.span or time[-1]):
        advice = "" if recipe.split_seconds else "; --split_seconds keeps the stretches that have some"
        raise CaptureError(f"no packets for {gaps[is_long].sum():.2f} s, which is most of a sample{advice}")
    return float(gaps[is_long].sum())


def reach(time: np.ndarray, silence: float, limit_hz: float) -> float:
    """Half the mean packet rate outside the long gaps, and at most the limit."""
    return float(min((len(time) - 1) / max(time[-1] - time[0] - silence, 1e-6) / 2, limit_hz))


def _usual_gap(time: np.ndarray) -> float:
    gaps, moments = np.diff(time), checked_moments(time)
    if moments < MIN_PACKET_HZ * time[-1]:
        raise CaptureError(
            f"too sparse, or its clock jumps: {moments:,} packets in {time[-1]:,.1f} s, "
            f"and spectra need {MIN_PACKET_HZ} a second; --recipe=motion takes slower captures"
        )
    return float(np.median(gaps[gaps > 0]))


def _check_size(packets: int, recipe: Recipe) -> None:
    if packets < MIN_PACKETS:
        raise CaptureError(f"too short: {packets} packets")
    if packets * max(recipe.frames, recipe.bins) > MAX_PACKETS_TIMES_FRAMES:
        advice = "lower --frames or --bins" if recipe.recipe == "widar" else "cut it with --split_seconds"
        raise CaptureError(f"too long: {packets:,} packets for {recipe.frames} frames of {recipe.bins} bins; {advice}")


def _padded(array: np.ndarray, dtype: type) -> np.ndarray:
    """Add zeros up to one of a few lengths, so that captures of any length share a few compiled programs."""
    step = max(256, 1 << max(len(array).bit_length() - 3, 0))
    padded: np.ndarray = np.zeros((-(-len(array) // step) * step, *array.shape[1:]), dtype)
    padded[: len(array)] = array
    return padded
