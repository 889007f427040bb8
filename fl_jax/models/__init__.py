"""The built-in models. Each entry builds a Flax module; Flax is slow to import, so that waits until one is needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fl_jax.data.dataset import Dataset
from sweep_jax.layout import FormSettings
from sweep_jax.parts.slots import Slot

if TYPE_CHECKING:
    import flax.linen as nn


class ModelSettings(FormSettings):
    width: int


def _mlp(classes: int, config: ModelSettings) -> "nn.Module":
    from fl_jax.models.mlp import MLP

    return MLP(classes, config.width)


def _cnn(classes: int, config: ModelSettings) -> "nn.Module":
    from fl_jax.models.cnn import CNN

    return CNN(classes)


def _resnet18(classes: int, config: ModelSettings) -> "nn.Module":
    from fl_jax.models.resnet import ResNet18

    return ResNet18(classes, config.width)


def _gru(classes: int, config: ModelSettings, data: Dataset) -> "nn.Module":
    from fl_jax.models.gru import GRU

    return GRU(classes, config.width, data.vocabulary, data.labels_each_position)


MODELS: Slot[Callable[..., "nn.Module"]] = Slot(
    "model",
    "a Flax module from samples (batch, ...) to logits (batch, classes), or a function (classes) that gives one",
    {"mlp": _mlp, "cnn": _cnn, "resnet18": _resnet18, "gru": _gru},
    needs=(),
)
