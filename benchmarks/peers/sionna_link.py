"""The part of fl-link that Sionna's blocks cover: Rayleigh fading, noisy pilots, the estimate's error and both rates.

Sionna has no product superposition, so this leaves out the data slot and the transmit power, which we measure too.
Its LMMSE matrix is a scalar here, as unitary pilots show each channel entry on its own.
"""

from collections.abc import Callable
from typing import Any

import torch
from sionna.phy import config
from sionna.phy.channel import AWGN, GenerateFlatFadingChannel
from sionna.phy.mimo import lmmse_matrix

from benchmarks.peers.harness import serve
from benchmarks.peers.numpy_link import powers


def prepare(job: Any) -> Callable[[list[dict[str, Any]]], list[float]]:
    torch.set_num_threads(job.threads)
    config.device, config.seed = "cpu" if job.device == "cpu" else f"{job.device}:0", 0
    fading, add_noise = GenerateFlatFadingChannel(job.antennas, 1), AWGN()
    overhead = job.antennas / job.coherence_slots

    def norms(rows: torch.Tensor) -> torch.Tensor:
        return torch.view_as_real(rows).square().sum((1, 2, 3))

    def dynamic_rate(pilot: float, data: float, x: float) -> float:
        channel = fading(job.realizations)
        estimate = lmmse_matrix(torch.full((1, 1), x**0.5, device=config.device)) * add_noise(x**0.5 * channel, 1.0)
        figures = [
            norms(channel - estimate),
            overhead * torch.log2(1 + pilot / job.antennas * norms(channel)),
            (1 - overhead) * torch.log2(1 + data / (1 + data * job.antennas / (x + 1)) * norms(estimate)),
        ]
        _, means = torch.std_mean(torch.stack(figures), dim=1)
        return means[-1].item()

    return lambda runs: [dynamic_rate(*powers(job, **run)) for run in runs]


if __name__ == "__main__":
    serve(prepare)
