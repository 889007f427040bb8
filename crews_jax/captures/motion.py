"""`--recipe=motion`: how strongly the channel changes, at six paces. Nothing of the room's fixed pattern is left."""

import numpy as np

from crews_jax.captures.amplitude import checked_amplitude, interval_means
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.spectrogram import Spectrogram, reach
from crews_jax.captures.streams import Stream

STEPS_IN_FRAME = 4
SMOOTHING_STEPS = (1, 2, 4, 8, 16)  # deviations of the Gaussians that part the paces
SHAPE = {"frames": 64, "bins": 2 * (len(SMOOTHING_STEPS) + 1) + 1}
_NEIGHBOURS = 2  # the deviation of the smoothing over subcarriers
_FADE_SHARE, _LEAST_POWER, _LEVEL_UNIT = 0.05, 1e-6, 0.03


def measures(change: np.ndarray) -> np.ndarray:
    """From log amplitudes less their mean over time, (4 frame, antenna, subcarrier), to (frame, 13).

    With b_j the part of the change at pace j, and means over a frame and all channels, the bins are log rms(b_j); then
    log rms(b_j smoothed over subcarriers) / rms(b_j), which is near 0 for a moving body and below it for noise; and
    the change of the mean level, with its sign.
    """
    from scipy.ndimage import gaussian_filter1d

    def of_frames(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), len(change) // STEPS_IN_FRAME, -1).mean(axis=2)

    smooth = np.stack([change, *(gaussian_filter1d(change, steps, axis=0) for steps in SMOOTHING_STEPS)])
    paces = -np.diff(smooth, axis=0, append=0)
    strength, shared = (
        np.log(of_frames(each**2) + _LEAST_POWER) / 2 for each in (paces, gaussian_filter1d(paces, _NEIGHBOURS, axis=3))
    )
    return np.concatenate([strength, shared - strength, np.arcsinh(of_frames(smooth[1:2]) / _LEVEL_UNIT)]).T


def motion(stream: Stream, recipe: Recipe) -> Spectrogram:
    (amplitude, silence, remarks), time = checked_amplitude(stream, recipe), stream.time
    span, steps = recipe.span or time[-1], STEPS_IN_FRAME * recipe.frames
    level = interval_means(np.log(amplitude + _FADE_SHARE * amplitude.mean()), time, np.linspace(0, span, steps + 1))
    x = measures((level - level.mean(axis=0)).reshape(steps, stream.csi.shape[2], -1))
    layout, reach_hz = (
        stream.layout + ", in units of the noise" * stream.calibrated,
        reach(time, silence, steps / span / 2),
    )
    return Spectrogram(x, time[-1], tuple(remarks), silence, stream.transmitter, layout, reach_hz)
