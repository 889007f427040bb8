"""Six Doppler views projected from one Widar body-velocity profile. They are semi-synthetic."""

import functools

import numpy as np

from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.recipe import WIDAR_MAX_HZ

NOTE = (
    "semi-synthetic: six Doppler views projected from Widar 3.0's fused velocity profiles (BVP), not measured at "
    "the receivers. These are not Widar 3.0 results."
)
FRAME_HZ = 10

# The data set's geometry in metres, with the transmitter at the origin.
_RECEIVERS = np.array([(0.455, -0.455), (1.365, -0.455), (2, 0), (-0.455, 0.455), (-0.455, 1.365), (0, 2)])
_LOCATIONS = 0.455 * np.array([(3, 1), (1, 1), (1, 3), (3, 3), (2, 2), (5, 3), (5, 5), (3, 5)])
_ORIENTATIONS = np.radians([-90, -45, 0, 45, 90])
_WAVELENGTH = 299_792_458 / 5.825e9
_CELL_SPEEDS = (np.arange(20) - 9) / 5  # m/s
_BLUR_HZ = 2.0
_HZ = np.arange(-WIDAR_MAX_HZ, WIDAR_MAX_HZ + 1)


def project_views(profile: np.ndarray, location: int, orientation: int) -> np.ndarray:
    """(frame, vx, vy) -> (receiver, frame, 121): each cell's power goes to the bin round(a . v / wavelength).

    v is the cell's velocity in the room, and a the sum of the unit vectors from both ends of the link to the torso.
    """
    if not (1 <= location <= len(_LOCATIONS) and 1 <= orientation <= len(_ORIENTATIONS)):
        raise CaptureError(f"Widar has no location {location} with orientation {orientation}")
    return profile.reshape(len(profile), -1) @ _cells_to_bins(location, orientation)


def smooth_views(views: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Interpolate (receiver, frame, 121) to `times` in seconds, and blur it, as cells lie up to 8 Hz apart."""
    frames = np.arange(views.shape[1])
    position = np.clip(times * FRAME_HZ - 0.5, 0, frames[-1])
    blend = np.maximum(1 - np.abs(position[:, None] - frames), 0) * (times * FRAME_HZ <= len(frames))[:, None]
    blur = np.exp(-0.5 * np.minimum(((_HZ[:, None] - _HZ) / _BLUR_HZ) ** 2, 100))
    return blend @ views @ (blur / blur.sum(axis=1, keepdims=True))


@functools.cache
def _cells_to_bins(location: int, orientation: int) -> np.ndarray:
    """(receiver, cell, 121), of zeros and ones."""
    return (np.round(doppler_of_cells(location, orientation))[:, :, None] == _HZ).astype(np.float32)


def doppler_of_cells(location: int, orientation: int) -> np.ndarray:
    """a . v / wavelength in Hz, (receiver, cell)."""
    torso, angle = _LOCATIONS[location - 1], -_ORIENTATIONS[orientation - 1]
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    velocity = rotation @ np.stack(np.meshgrid(_CELL_SPEEDS, _CELL_SPEEDS, indexing="ij")).reshape(2, -1)
    outward = torso - _RECEIVERS
    direction = torso / np.linalg.norm(torso) + outward / np.linalg.norm(outward, axis=1, keepdims=True)
    return direction @ velocity / _WAVELENGTH
