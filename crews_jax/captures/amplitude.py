"""`--recipe=amplitude`: each subcarrier's amplitude over time, for captures too slow for a Doppler spectrum."""

import numpy as np

from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.spectrogram import Spectrogram, checked_moments, checked_silence, reach
from crews_jax.captures.streams import Stream

MIN_PACKET_HZ = 1
_LONG_GAP_SECONDS, _LONG_GAP_USUAL = 0.5, 10  # a long gap exceeds both this time and so many usual gaps
_PACKETS_AVERAGED = 4  # in a frame, past which the loss of fast motion deserves a remark
DOPPLER_PACKET_HZ = 100


def interval_means(values: np.ndarray, places: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean of the straight lines through `values` (point, column) over each interval, as (interval, column).

    With sparse points this interpolates, and with dense ones it averages, so that nothing aliases. The first and last
    value hold outside the rising `places` (point,).
    """
    areas = np.cumsum(np.diff(places)[:, None] * (values[1:] + values[:-1]) / 2, axis=0)
    areas = np.concatenate([np.zeros_like(values[:1]), areas])
    inside = edges.clip(places[0], places[-1])
    left = (np.searchsorted(places, inside, side="right") - 1).clip(0, len(places) - 2)
    run, gap = (inside - places[left])[:, None], (places[left + 1] - places[left])[:, None]
    at_edge = values[left] + (values[left + 1] - values[left]) * run / np.where(gap > 0, gap, 1)
    integral = areas[left] + run * (values[left] + at_edge) / 2 + (edges - inside)[:, None] * at_edge
    return np.diff(integral, axis=0) / np.diff(edges)[:, None]


def resampled(amplitude: np.ndarray, time: np.ndarray, recipe: Recipe) -> np.ndarray:
    """(packet, channel) at rising times (packet,) to (frame, bin)."""
    frames = interval_means(amplitude, time, np.linspace(0, recipe.span or time[-1], recipe.frames + 1))
    channels = frames.shape[1]
    steps = frames.T.repeat(2, axis=0), np.arange(channels + 1).repeat(2)[1:-1]  # level across each channel
    bins = interval_means(*steps, np.linspace(0, channels, recipe.bins + 1)).T
    return bins / np.maximum(bins.mean(axis=0), 1e-3 * bins.mean()) if recipe.relative else bins


def checked_amplitude(stream: Stream, recipe: Recipe) -> tuple[np.ndarray, float, list[str]]:
    """The amplitudes (packet, channel) with the antennas side by side, the seconds in long gaps, and remarks."""
    time, packets = stream.time, len(stream.time)
    gaps = np.diff(time)
    checked_moments(time)
    if packets < MIN_PACKET_HZ * time[-1]:
        raise CaptureError(f"too sparse, or its clock jumps: {packets:,} packets in {time[-1]:,.1f} s")
    amplitude = np.abs(stream.csi).swapaxes(1, 2).reshape(packets, -1)
    if amplitude.shape[1] < 2 or not np.ptp(amplitude, axis=0).any():
        raise CaptureError("its CSI never changes")
    silence = checked_silence(time, gaps > max(_LONG_GAP_SECONDS, _LONG_GAP_USUAL * np.median(gaps)), recipe)
    bridged = [f"no packets for {gaps.max():.2f} s, which a straight line bridges"] * bool(silence)
    return amplitude, silence, [*stream.remarks, *bridged]


def amplitudes(stream: Stream, recipe: Recipe) -> Spectrogram:
    time, (packets, _, antennas) = stream.time, stream.csi.shape
    (amplitude, silence, remarks), span = checked_amplitude(stream, recipe), recipe.span or time[-1]
    if antennas > 1 and packets > DOPPLER_PACKET_HZ * time[-1]:
        remarks.append("it has several antennas and a high packet rate; --recipe=ratio would show more of a motion")
    elif np.count_nonzero(time <= span) > _PACKETS_AVERAGED * recipe.frames:
        remarks.append(f"its frames hide motion above {recipe.frames / span / 2:.1f} Hz; raise --frames")
    layout = stream.layout + ", in units of the noise" * (stream.calibrated and not recipe.relative)
    x, reach_hz = resampled(amplitude, time, recipe), reach(time, silence, recipe.frames / span / 2)
    return Spectrogram(x, time[-1], tuple(remarks), silence, stream.transmitter, layout, reach_hz)
