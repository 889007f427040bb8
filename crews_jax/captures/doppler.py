"""Doppler spectra from packets at any times, as pure JAX functions.

A reflector whose path shortens at v m/s adds D exp(2j pi f t), f = v / wavelength, to the static channel S.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from crews_jax.captures.recipe import Recipe
from sweep_jax.kernels.circle import on_circle

COMPONENTS = 3  # principal components whose spectra are added
STATIC_SECONDS = 0.08  # deviation of the smoothing that finds the static paths; about 2 Hz and below go with them
WINDOW_EDGE = 0.005  # a Gaussian window's height at its nominal ends, as in Widar
QUIET_SHARE = 0.01  # a frame with less of the mean frame's power is scaled down, so stillness stays dark
_FADE_SHARE = 1e-3  # of the reference's mean power: keeps the ratio finite in a fade

matmul = functools.partial(jnp.matmul, precision="highest")


@jax.jit
def doppler_spectra(
    csi: ArrayLike, time: ArrayLike, weight: ArrayLike, frame_times: ArrayLike, recipe: Recipe
) -> Array:
    """P(t, f) = sum_c |sum_p weight_p g(time_p - t) x_pc exp(-2j pi f time_p)|^2, scaled frame by frame.

    g is a Gaussian window, and x_c are the leading principal components of `motion_signal` less its static part.
    Any leading axes, such as recording and receiver, are batched.

    Args:
        csi: Complex (..., packet, subcarrier, antenna), without nulls and pilots.
        time: Seconds, (..., packet).
        weight: The time that each packet stands for, (..., packet), and 0 for finite padding.
        frame_times: The centre of each frame in seconds, (..., frame).
        recipe: Gives the bins f and the length of g.

    Returns:
        (..., frame, bin). A frame sums to about 1, or to less when little moves.
    """

    def one(csi: Array, time: Array, weight: Array, frame_times: Array) -> Array:
        weight = weight / weight.sum()
        lag = time - frame_times[:, None]
        window = gaussian_window(2 * lag / recipe.window_seconds) * weight
        moving = _without_static(as_real(motion_signal(csi, weight)), lag, weight)
        directions = principal_directions(moving * jnp.sqrt(window.sum(axis=0))[:, None], COMPONENTS)
        power = _windowed_power(project(moving, directions), time, window, recipe.doppler_hz)
        total = power.sum(axis=1, keepdims=True)
        return power / jnp.maximum(total + QUIET_SHARE * total.mean(), jnp.finfo(power.dtype).tiny)

    return jnp.vectorize(one, signature="(p,k,a),(p),(p),(f)->(f,b)")(csi, time, weight, frame_times)


def motion_signal(csi: Array, weight: Array) -> Array:
    """(packet, subcarrier, antenna) -> complex (packet, channel), free of each packet's random phase.

    The ratio H_a / H_r to the strongest antenna also cancels gain control. Where the static path of H_r outweighs the
    moving one, it is a power series in exp(2j pi f t), so it has no mirror image at -f as H_a conj(H_r) has.
    One antenna leaves only |H|, whose spectrum is the same at f and -f.
    """
    packets, subcarriers, antennas = csi.shape
    if antennas == 1:
        return jnp.abs(csi[:, :, 0]).astype(csi.dtype)
    power = csi.real**2 + csi.imag**2
    mean_power = matmul(weight, power.reshape(packets, -1)).reshape(subcarriers, antennas)
    strongest = jnp.argmax(mean_power.sum(axis=0))
    reference = csi[:, :, strongest]
    # Each ratio is weighted by the reference's mean power, so that empty subcarriers add no noise.
    level = mean_power[:, strongest] / mean_power.mean()
    floor = _FADE_SHARE * mean_power[:, strongest] + 1e-9 * mean_power.mean()
    inverse = reference.conj() * (level / (reference.real**2 + reference.imag**2 + floor))
    return jnp.concatenate([csi[:, :, (strongest + step) % antennas] * inverse for step in range(1, antennas)], axis=1)


def gaussian_window(position: Array) -> Array:
    """A window whose nominal ends are at positions -1 and 1. Its far tails are 0, as subnormal numbers are slow."""
    return jnp.where(jnp.abs(position) < 1.75, jnp.exp(jnp.log(WINDOW_EDGE) * position**2), 0)


def as_real(signal: Array) -> Array:
    """Complex (packet, channel) as (packet, 2 channel), real parts first. XLA multiplies real matrices much faster."""
    return jnp.concatenate([signal.real, signal.imag], axis=1)


def principal_directions(signal: Array, count: int) -> Array:
    """The leading right singular vectors, complex (channel, count), of a matrix in the form of `as_real`."""
    half = signal.shape[1] // 2
    gram = matmul(signal.T, signal)
    covariance = gram[:half, :half] + gram[half:, half:] + 1j * (gram[:half, half:] - gram[half:, :half])
    return jnp.linalg.eigh(covariance)[1][:, -count:]


def project(signal: Array, directions: Array) -> Array:
    """Complex (packet, count): a matrix in the form of `as_real`, times complex (channel, count)."""
    real, imaginary = jnp.split(matmul(signal, as_real(jnp.concatenate([directions, 1j * directions]))), 2, axis=1)
    return real + 1j * imaginary


def _without_static(signal: Array, lag: Array, weight: Array) -> Array:
    """Subtract the local mean around each frame, blended between frames."""
    nearness = -0.5 * (lag / STATIC_SECONDS) ** 2
    around_frame = _shares(jnp.where(weight > 0, nearness, -jnp.inf), weight, axis=1)
    signal = signal - signal[0]  # a constant channel then gives exact zeros, and not rounding noise
    return signal - matmul(_shares(nearness, 1.0, axis=0).T, matmul(around_frame, signal))


def _shares(logarithm: Array, weight: ArrayLike, axis: int) -> Array:
    relative = logarithm - logarithm.max(axis, keepdims=True)
    share = jnp.where(relative > -20, jnp.exp(relative), 0) * weight
    return share / share.sum(axis, keepdims=True)


def _windowed_power(components: Array, time: Array, window: Array, doppler_hz: np.ndarray) -> Array:
    """The Fourier sum over packets at their own times: no interpolation, so no rate loses its high frequencies."""
    below_zero = len(doppler_hz) // 2
    turns = time * doppler_hz[below_zero:, None].astype(time.dtype)  # f and -f share their cosines and sines
    waves = jnp.concatenate(on_circle(turns - jnp.round(turns))).T
    parts = jax.lax.optimization_barrier(as_real(components).T)[:, None, :] * window
    sums = matmul(parts.reshape(-1, len(time)), waves).reshape(2, components.shape[1], len(window), 2, -1)
    cosine, sine = (sums[0, :, :, part] + 1j * sums[1, :, :, part] for part in (0, 1))
    spectra = jnp.concatenate([(cosine + 1j * sine)[..., ::-1][..., :below_zero], cosine - 1j * sine], axis=-1)
    return (spectra.real**2 + spectra.imag**2).sum(axis=0)
