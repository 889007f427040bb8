"""The toolkit's default networks and those of `benchmarks.plain_models`, in PyTorch. Nothing here imports JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def load_tensors(job: Any) -> dict[str, Tensor]:
    """The job's arrays, already standardised, on its device."""
    torch.set_num_threads(job.threads)
    with np.load(job.data) as arrays:
        return {name: torch.from_numpy(array).to(job.device) for name, array in arrays.items()}


@torch.no_grad()
def accuracy(model: nn.Module, x: Tensor, label: Tensor) -> float:
    predicted = torch.cat([model(block).argmax(1) for block in x.split(250)])
    return (predicted == label).float().mean().item()


def compiled_if_asked(job: Any, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Networks of one shape share the compiled code if they are arguments of `function`."""
    return torch.compile(function) if getattr(job, "compile", False) else function


def mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))


def cnn() -> nn.Sequential:
    features = [nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(10, 20, 5), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10))


def _started_as_in_flax(model: nn.Sequential) -> nn.Sequential:
    for layer in model:
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            nn.init.zeros_(layer.get_parameter("bias"))
    return model


def small() -> nn.Module:
    return _started_as_in_flax(cnn())


def padded() -> nn.Module:
    """Flax pads a strided layer on one side only, which here would cost a copy of its input."""
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((1, 16, 1), (16, 32, 2), (32, 32, 2)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(2, outputs, 1e-6), nn.ReLU(inplace=True)]
    return _started_as_in_flax(nn.Sequential(*layers, nn.Flatten(), nn.Linear(7 * 7 * 32, 10)))


def _conv_norm(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.GroupNorm(2, outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, stride: int) -> None:
        super().__init__()
        outputs = inputs * stride
        self.path = nn.Sequential(_conv_norm(inputs, outputs, 3, stride), nn.ReLU(), _conv_norm(outputs, outputs, 3, 1))
        nn.init.zeros_(self.path.get_parameter("2.1.weight"))
        self.shortcut = nn.Identity() if stride == 1 else _conv_norm(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.path(x) + self.shortcut(x)).relu()


def resnet18() -> nn.Module:
    blocks = map(Block, (64, 64, 64, 128, 128, 256, 256, 512), (1, 1, 2, 1, 2, 1, 2, 1))
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)]
    return nn.Sequential(_conv_norm(3, 64, 3, 1), nn.ReLU(), *blocks, *head)


CLASSIFIERS = {"mlp": mlp, "cnn": cnn, "resnet18": resnet18, "Small": small, "Padded": padded}


def encoder(features: int, frames: int) -> nn.Sequential:
    """(sample, feature, time) to (sample, 32)."""
    convolutions = [nn.Conv1d(features, 32, 3, 2, 1), nn.ReLU(), nn.Conv1d(32, 32, 3, 2, 1), nn.ReLU()]
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(32 * -(-frames // 4), 32))


def plain_encoder(features: int, frames: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, stride in ((features, 1), (32, 2), (32, 2)):
        layers += [nn.Conv1d(inputs, 32, 5, stride, 2), nn.ReLU(inplace=True)]
    return _started_as_in_flax(nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * -(-frames // 4), 32)))


ENCODERS = {"conv": encoder, "Encoder": plain_encoder}


class Aggregator(nn.Module):
    """Eq 6 of the CREWS paper."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.psi = nn.Sequential(nn.Linear(32, 48), nn.ReLU(), nn.Linear(48, 128), nn.ReLU())
        self.phi = nn.Sequential(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, classes))

    def forward(self, z: Tensor, weights: Tensor | None = None) -> Tensor:
        """z is (receiver, sample, 32). `weights` (receiver, sample) leave some out of the mean."""
        if weights is None:
            return self.phi(self.psi(z).mean(0))
        return self.phi((self.psi(z) * (weights / weights.sum(0).clamp(min=1))[..., None]).sum(0))
