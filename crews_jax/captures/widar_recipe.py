"""The Doppler recipe of the Widar 3.0 authors' tools, which counts packets as 1 ms apart."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from crews_jax.captures.doppler import as_real, gaussian_window, matmul, principal_directions, project
from crews_jax.captures.recipe import WIDAR_MAX_HZ

PACKET_HZ = 1000
_HALF_WINDOW = 125  # packets
_REFERENCE_BOOST = 1000


@jax.jit
def widar_spectra(csi: ArrayLike, count: ArrayLike, centres: ArrayLike) -> Array:
    """The columns `centres` of the authors' spectrogram. Any leading axes are batched.

    The filters start on a large constant, so this needs `jax.enable_x64` to agree with the authors to float32 rounding.

    Args:
        csi: Scaled Intel 5300 CSI, (..., packet, subcarrier, antenna).
        count: How many packets are not padding, (...).
        centres: The packet at the centre of each frame, (..., frame).

    Returns:
        (..., frame, 121) from -60 to 60 Hz. Each frame sums to 1, or to 0 past the last packet.
    """

    def one(csi: Array, count: Array, centres: Array) -> Array:
        real = (jnp.arange(len(csi)) < count)[:, None]
        signal = jnp.where(real, _band_pass(as_real(_conjugate_products(csi, count))), 0)
        centred = jnp.where(real, signal - signal.sum(axis=0) / count, 0)
        component = project(signal, principal_directions(centred, 1))[:, 0]

        offsets = np.arange(-_HALF_WINDOW, _HALF_WINDOW + 1)
        segments = jnp.pad(component, _HALF_WINDOW).at[centres[:, None] + offsets + _HALF_WINDOW].get(mode="clip")
        waves = np.exp(-2j * np.pi * np.outer(offsets, np.arange(-WIDAR_MAX_HZ, WIDAR_MAX_HZ + 1)) / PACKET_HZ)
        power = jnp.abs(matmul(segments * gaussian_window(jnp.asarray(offsets / _HALF_WINDOW)), waves)) ** 2
        return jnp.where(centres[:, None] < count, power / power.sum(axis=1, keepdims=True), 0)

    return jnp.vectorize(one, signature="(p,k,a),(),(f)->(f,b)")(csi, count, centres)


def _conjugate_products(csi: Array, count: Array) -> Array:
    """(packet, channel): each other antenna, its static part lowered, times the steadiest, its static part raised."""
    packets, subcarriers, antennas = csi.shape
    real = (jnp.arange(packets) < count)[:, None]
    csi = csi.reshape(packets, -1)
    amplitude = jnp.where(real, jnp.sqrt(csi.real**2 + csi.imag**2), 0)
    mean = matmul(jnp.ones(packets, amplitude.dtype), amplitude) / count
    deviation = jnp.sqrt(matmul(real[:, 0].astype(mean.dtype), (amplitude - mean) ** 2))
    steadiest = jnp.argmax((mean / deviation).reshape(subcarriers, antennas).mean(axis=0))
    least = jnp.where(amplitude > 0, amplitude, jnp.inf).min(axis=0)

    def with_amplitude(antenna: Array, shift: Array) -> Array:
        value, size = (array.reshape(packets, subcarriers, antennas)[:, :, antenna] for array in (csi, amplitude))
        return jnp.where(size > 0, value * (1 / jnp.where(size > 0, size, 1)), 1) * jnp.abs(size + shift)

    reference = with_amplitude(steadiest, _REFERENCE_BOOST * least.mean()).conj()
    others = [(steadiest + step) % antennas for step in range(1, antennas)]
    least = least.reshape(subcarriers, antennas)
    return jnp.concatenate([with_amplitude(other, -least[:, other]) * reference for other in others], axis=1)


def _band_pass(signal: Array) -> Array:
    """Both Butterworth filters along the packets of (packet, channel), forwards and from rest."""

    def step(state: list[tuple[Array, Array]], value: Array) -> tuple[list[tuple[Array, Array]], Array]:
        updated = []
        for (b0, b1, b2, _, a1, a2), (first, second) in zip(_filter_sections(), state, strict=True):
            out = b0 * value + first
            updated.append((b1 * value - a1 * out + second, b2 * value - a2 * out))
            value = out
        return updated, value

    rest = jnp.zeros_like(signal[0])
    return jax.lax.scan(step, [(rest, rest) for _ in _filter_sections()], signal)[1]


@functools.cache
def _filter_sections() -> list[list[float]]:
    from scipy.signal import butter

    low_pass = butter(6, WIDAR_MAX_HZ, "lowpass", fs=PACKET_HZ, output="sos")
    high_pass = butter(3, 2, "highpass", fs=PACKET_HZ, output="sos")
    return np.concatenate([low_pass, high_pass]).tolist()
