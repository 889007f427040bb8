"""fl-link's Monte Carlo in NumPy: float32, vectorised over the draws, with each figure's mean and standard error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.peers.harness import serve

BATCH = 1000  # draws at a time, so that the arrays stay in cache


def powers(job: Any, snr_db: float, allocation: str, pilot_gain: str) -> tuple[float, float, float]:
    """rho_p, rho_d, and the SNR at which the pilots show one channel entry."""
    antennas, data_slots = job.antennas, job.coherence_slots - job.antennas
    energy, gain = 10 ** (snr_db / 10) * job.coherence_slots, antennas if pilot_gain == "paper" else 1
    if allocation == "paper":
        share = (1 - data_slots**0.5 / energy) / (1 + data_slots**0.5)
    else:
        share = 1 / (1 + (data_slots * (1 + energy * gain / antennas) / (data_slots + energy)) ** 0.5)
    pilot = share * energy / antennas
    return pilot, (1 - share) * energy / (antennas * data_slots), gain * pilot


def norms(rows: np.ndarray) -> np.ndarray:
    parts = rows.view(np.float32)
    return np.einsum("nm,nm->n", parts, parts)


def draw(generator: np.random.Generator, count: int, antennas: int) -> tuple[np.ndarray, ...]:
    """The channel, the pilot noise, a data column and its noise; then the squared norms that no setting changes."""

    def normal(*shape: int) -> np.ndarray:
        parts = generator.standard_normal((*shape, 2), np.float32)
        parts *= 0.5**0.5
        return parts.view(np.complex64)[..., 0]

    f, w, d, p = normal(4, count, antennas)
    return f, w, d, normal(count), norms(f), norms(p), norms(p * d)


def figures(job: Any, link: tuple[float, float, float], drawn: tuple[np.ndarray, ...]) -> np.ndarray:
    """(8, draws), with the dynamic device's rate last."""
    (pilot, data, x), (f, w, d, noise, ff, pp, pdpd) = link, drawn
    antennas, overhead = job.antennas, job.antennas / job.coherence_slots
    estimate = x / (x + 1) * f + x**0.5 / (x + 1) * w
    error, strength = f - estimate, norms(estimate)
    disturbance = noise + data**0.5 * np.einsum("nm,nm->n", error, d)
    return np.stack(
        [
            pilot / antennas * pp,
            data / antennas * pdpd,
            overhead * pilot / antennas * pp + (1 - overhead) * data * pdpd,
            strength / antennas,
            norms(error),
            disturbance.real**2 + disturbance.imag**2,
            overhead * np.log2(1 + pilot / antennas * ff),
            (1 - overhead) * np.log2(1 + data / (1 + data * antennas / (x + 1)) * strength),
        ]
    )


def simulate(job: Any, runs: list[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard errors, (runs, 8). With `job.shared`, all settings use the same draws."""
    generator, links = np.random.default_rng(0), [powers(job, **run) for run in runs]
    sums, squares = np.zeros((2, len(runs), 8))
    for first in range(0, job.realizations, BATCH):
        for row, link in enumerate(links):
            if row == 0 or not job.shared:
                drawn = draw(generator, min(BATCH, job.realizations - first), job.antennas)
            values = figures(job, link, drawn).astype(float)
            sums[row] += values.sum(1)
            squares[row] += np.einsum("fn,fn->f", values, values)
    means = sums / job.realizations
    return means, np.sqrt((squares / job.realizations - means**2) / (job.realizations - 1))


def prepare(job: Any) -> Callable[[list[dict[str, Any]]], list[float]]:
    return lambda runs: simulate(job, runs)[0][:, -1].tolist()


if __name__ == "__main__":
    serve(prepare)
