"""Trained CREWS models under every subset of receivers, in PyTorch, with the weights that `crews-sweep` saved."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers.harness import serve
from benchmarks.peers.torch_models import Aggregator, encoder, load_tensors


def load_networks(path: str, x: Tensor) -> tuple[list[Any], Aggregator]:
    """Flax keeps a kernel as (tap and input, output), and flattens time before channels."""
    with np.load(path) as stored:
        saved = {name: torch.from_numpy(array) for name, array in stored.items()}
    encoders = [encoder(*x.shape[2:]) for _ in x]
    aggregator = Aggregator(len(saved["server/phi_2/bias"]))
    for k, network in enumerate(encoders):
        for layer, name in zip(
            (network[0], network[2], network[5]), ("conv_1/taps", "conv_2/taps", "linear"), strict=True
        ):
            kernel = saved[f"encoders/{name}/kernel"][k].unflatten(0, (-1, 32) if name == "linear" else (3, -1))
            weight = kernel.permute(2, 1, 0).reshape(layer.state_dict()["weight"].shape)
            layer.load_state_dict({"weight": weight, "bias": saved[f"encoders/{name}/bias"][k]})
    psi, phi = aggregator.psi, aggregator.phi
    for name, layer in {"psi_1": psi[0], "psi_2": psi[2], "phi_1": phi[0], "phi_2": phi[2]}.items():
        layer.load_state_dict({"weight": saved[f"server/{name}/kernel"].T, "bias": saved[f"server/{name}/bias"]})
    return [network.to(x.device) for network in encoders], aggregator.to(x.device)


@torch.inference_mode()
def mean_accuracy(job: Any, x: Tensor, label: Tensor, run_id: str) -> float:
    encoders, aggregator = load_networks(f"{job.models}/{run_id}.npz", x)

    def embed(k: int) -> Tensor:
        return aggregator.psi(encoders[k](x[k]))

    everyone = range(len(x))
    cached = torch.stack([embed(k) for k in everyone]) if job.cached else None
    scores = []
    for members in itertools.chain.from_iterable(itertools.combinations(everyone, size + 1) for size in everyone):
        if cached is None:
            pooled = torch.stack([embed(k) for k in members]).mean(0)
        else:
            pooled = torch.tensordot(x.new_tensor([(k in members) / len(members) for k in everyone]), cached, 1)
        scores.append((aggregator.phi(pooled).argmax(1) == label).float().mean())
    return torch.stack(scores).mean().item()


def prepare(job: Any) -> Callable[[list[dict[str, Any]]], list[float]]:
    data = load_tensors(job)
    return lambda runs: [mean_accuracy(job, data["test_x"], data["test_label"], **settings) for settings in runs]


if __name__ == "__main__":
    serve(prepare)
