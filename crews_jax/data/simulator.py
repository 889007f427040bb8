"""A small physical simulator of gestures: moving reflectors, the channel of Eq 1, and its Doppler spectra.

A transmitter and the receivers stand around a person in a plane. Each link measures one projection of the hand's
velocity, so no link alone tells the gestures apart well.
"""

import numpy as np

WAVELENGTH = 0.0515  # m, at 5.825 GHz
PACKET_RATE = 125.0  # Hz
FRAMES, WINDOW, HOP = 16, 24, 10  # of the short-time Fourier transform, in packets
DOPPLER_HZ = np.linspace(-50.0, 50.0, 21)
TRANSMITTER = -3.0 + 0j  # points of the plane are complex numbers, in metres
NOTE = "synthetic: simulated gestures"

# The hand's path over a gesture, for s from 0 to 1. The real axis points where the person faces.
GESTURES = {
    "push": lambda s: np.sin(np.pi * s) ** 2 + 0j,
    "sweep": lambda s: 1j * np.sin(np.pi * s) ** 2,
    "circle left": lambda s: (1 - np.exp(-2j * np.pi * s)) / 2,
    "circle right": lambda s: (1 - np.exp(2j * np.pi * s)) / 2,
    "slide": lambda s: np.exp(0.25j * np.pi) * np.sin(np.pi * s) ** 2,
    "zigzag": lambda s: np.sin(np.pi * s) ** 2 + 0.25j * np.sin(4 * np.pi * s),
}
# Hand, forearm and upper arm: the share of the hand's motion, and the reflection's amplitude.
REFLECTORS = ((1.0, 1.0), (0.6, 0.7), (0.25, 0.5))


def receiver_positions(receivers: int) -> np.ndarray:
    """On a circle of 2.5 m, a golden angle apart, so that adding a receiver moves none of the others."""
    return 2.5 * np.exp(1j * (1.2 + np.pi * (3 - np.sqrt(5)) * np.arange(receivers)))


def channel(reflectors: np.ndarray, amplitudes: np.ndarray, receiver: complex) -> np.ndarray:
    """Eq 1 at the carrier: H(t) = sum_i alpha_i exp(-2 pi j f tau_i(t)), with f tau = path length / wavelength.

    Takes positions (path, ..., time) and amplitudes that broadcast to them. Returns (..., time).
    """
    phase = (2 * np.pi / WAVELENGTH * (np.abs(reflectors - TRANSMITTER) + np.abs(reflectors - receiver))).astype("f4")
    return (amplitudes * (np.cos(phase) - 1j * np.sin(phase))).sum(axis=0)


def doppler_spectrum(csi: np.ndarray) -> np.ndarray:
    """The magnitude of the short-time Fourier transform, less the static paths: (..., time) to (..., frame, bin)."""
    moving = csi - csi.mean(axis=-1, keepdims=True)
    frames = np.lib.stride_tricks.sliding_window_view(moving, WINDOW, axis=-1)[..., ::HOP, :]
    tones = np.exp(-2j * np.pi * np.outer(np.arange(WINDOW) / PACKET_RATE, DOPPLER_HZ))
    return np.abs(frames @ (np.hanning(WINDOW)[:, None] * tones)) / np.hanning(WINDOW).sum()


def simulate(receivers: int = 6, samples: int = 2400, seed: int = 0) -> dict[str, np.ndarray]:
    """The arrays of a training file. Place, heading, reach, pace and start vary from sample to sample."""
    generator = np.random.default_rng(seed)
    label = np.arange(samples) % len(GESTURES)

    def uniform(low: float, high: float) -> np.ndarray:
        return generator.uniform(low, high, (samples, 1))

    seconds = np.arange(WINDOW + HOP * (FRAMES - 1)) / PACKET_RATE
    progress = np.clip((seconds - uniform(0.0, 0.3)) / uniform(0.8, 1.2), 0, 1)
    hand = np.empty(progress.shape, complex)
    for index, gesture in enumerate(GESTURES.values()):
        hand[label == index] = gesture(progress[label == index])
    hand *= uniform(0.15, 0.35) * np.exp(1j * uniform(-0.45, 0.45))
    body = uniform(-0.7, 0.7) + 1j * uniform(-0.7, 0.7)
    reflectors = np.stack([body + uniform(0, WAVELENGTH) + share * hand for share, _ in REFLECTORS])
    amplitudes = np.array([amplitude for _, amplitude in REFLECTORS])[:, None, None]

    views = []
    for position in receiver_positions(receivers):
        shadowing = uniform(0.3, 1.0)
        noise = generator.normal(0, 0.5, (*hand.shape, 2)) @ [1, 1j]
        line_of_sight = 10 * np.exp(-2j * np.pi * abs(position - TRANSMITTER) / WAVELENGTH)
        views.append(doppler_spectrum(line_of_sight + shadowing * channel(reflectors, amplitudes, position) + noise))
    x = np.stack(views, axis=1).astype(np.float16)
    return {"x": x, "label": label, "class_names": np.array(list(GESTURES)), "note": np.array(NOTE)}
